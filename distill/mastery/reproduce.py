"""The blog post's checks and its payoff, each judged against the claims in conf/claims/mastery.yaml."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from distill.analysis.page import Page
from distill.data.csv_out import write_csv
from distill.mastery import plots
from distill.mastery.claims import Estimate, declared, judge
from distill.mastery.columns import Columns
from distill.mastery.fit import fit
from distill.mastery.intervals import intervals
from distill.mastery.payoff import BASELINES, Payoff, payoff
from distill.mastery.read import read_log, read_outcomes
from distill.mastery.recovery import Simulation
from distill.mastery.report import add_payoff, summary, with_interval

SEEDS = 20
FIRST_FEW = 3
POST_DATA = "khan_bnet/bnet.csv"
LOGS = {
    "khan_responses": ("Khan Academy", "real.responses", Columns("1", "2", "4")),
    "assistments_2009": ("ASSISTments", "responses.csv", Columns("student", "skill", "correct")),
}


def reproduce(out: Path, data_dir: Path, seeds: Sequence[int] = range(SEEDS)) -> pd.DataFrame:
    """Write claims.csv and report.html, and return the claims. Real data is used where `data_dir` has it."""
    plan = declared()
    simulation = Simulation(plan["simulation"], seeds)
    measured, payoffs = simulation.measured(), {}
    for name, (_, file, columns) in LOGS.items():
        if (data_dir / name / file).is_file():
            result = payoff(read_log(data_dir / name / file, columns), seed=seeds[0])
            payoffs[name] = result.table()
            write_csv(out / f"{name}.csv", payoffs[name])
            measured |= {f"{name}.{measure}": estimate for measure, estimate in _gains(result).items()}
    claims = pd.DataFrame([judge(claim, measured.get(claim["measure"])) for claim in plan["claims"]])
    write_csv(out / "claims.csv", claims)

    page = Page("Who has mastered the topic: the post, reproduced")
    page.table(claims_table(claims).assign(Measure=claims.measure))
    simulation.describe(page, out)
    _post_data(page, plan["reference"], data_dir / POST_DATA, out)
    for name, (title, file, _) in LOGS.items():
        page.heading(f"The payoff: {title}")
        if name in payoffs:
            add_payoff(page, payoffs[name], out / name)
        else:
            page.warning(f"Not run: {name}/{file} is not in data_dir.")
    page.write(out / "report.html")
    return claims


def claims_table(claims: pd.DataFrame) -> pd.DataFrame:
    effects = [with_interval(row.effect, row.ci_low, row.ci_high, ".4f") or "not run" for row in claims.itertuples()]
    columns = {"Effect [95 % interval]": effects, "Expected": claims.expected, "Verdict": claims.verdict}
    return pd.DataFrame({"Claim": claims.claim, **columns})


def _post_data(page: Page, reference: dict[str, float], path: Path, out: Path) -> None:
    page.heading("The post's data")
    if not path.is_file():
        page.warning(f"Not run: {POST_DATA} is not in data_dir.")
        return
    result = fit(read_outcomes(path))
    known = f"{reference['log_likelihood']:.2f}, with P(mastered) {reference['prior']:.2f}"
    page.paragraph(f"{summary(result)} The known maximum is {known}.")
    low, high = intervals(result.net, result.outcomes)
    order = np.arange(len(result.net.exercises))
    figure = plots.plot_exercises(result.net, low[:, 1:], high[:, 1:], order, out / "khan_bnet")
    page.figure(figure, "Each class's probability of doing well, with 95 % intervals.")
    result.net.save(out / "model.json", log_likelihood=result.log_likelihood, converged=result.runs[0].converged)


def _gains(result: Payoff) -> dict[str, Estimate]:
    ranges = [(0, np.inf), (0, FIRST_FEW - 1), (FIRST_FEW, np.inf)]
    gains = [result.log_loss_gain(BASELINES[0], result.between(*limits)) for limits in ranges]
    means, resampled = np.array([a.sum() / b.sum() for a, b in gains]), result.resample([[gain] for gain in gains])
    contrasts = {"gain": [1, 0, 0], "early_less_late": [0, 1, -1]}
    return {
        measure: (means @ weights, *np.percentile(resampled @ weights, [2.5, 97.5]))
        for measure, weights in contrasts.items()
    }
