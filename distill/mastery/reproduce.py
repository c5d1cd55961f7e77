"""The blog post's checks and its payoff, each judged against the claims in conf/claims/mastery.yaml."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from distill.analysis.page import Page
from distill.data.tables.write import write_csv
from distill.mastery import plots
from distill.mastery.claims import Estimate, declared, judge
from distill.mastery.columns import Columns
from distill.mastery.fit import fit
from distill.mastery.outcomes import THRESHOLD, Log
from distill.mastery.payoff import LEAST_LEARNERS, Payoff, payoff
from distill.mastery.payoff_report import add_payoff
from distill.mastery.predictors import EXERCISE_RECORD, OVERALL_RECORD
from distill.mastery.read import read_log, read_outcomes
from distill.mastery.recovery import Simulation
from distill.mastery.report import summary, with_interval

SEEDS = 20
FIRST_FEW = 3
POST_DATA = "khan_bnet/bnet.csv"
ABSENT = "not run: its data is not in data_dir"
SITTINGS = (
    "This sample gives one pseudonym to several students, so each unbroken run of a name is taken as a learner. "
    "Hardly any of them meets an exercise twice."
)


def _khan(path: Path) -> Log:
    log = read_log(path, Columns("1", "2", "4"))
    run = np.cumsum(np.diff(log.learner, prepend=-1) != 0) - 1
    return replace(log, learners=pd.DataFrame({"learner": range(run[-1] + 1)}), learner=run, notes=[SITTINGS])


def _assistments(path: Path) -> Log:
    return read_log(path, Columns("student", "skill", "correct"))


LOGS = {
    "khan_responses": ("Khan Academy", "real.responses", _khan),
    "assistments_2009": ("ASSISTments", "responses.csv", _assistments),
}
FILES = ["claims.csv", "model.json", "report.html", *(f"{name}.csv" for name in LOGS)]
FILES += plots.files("log_likelihood", "two_exercises", "khan_bnet", *LOGS)


def reproduce(out: Path, data_dir: Path, seeds: Sequence[int] = range(SEEDS)) -> pd.DataFrame:
    """Write claims.csv and report.html, and return the claims. Real data is used where `data_dir` has it."""
    plan = declared()
    simulation = Simulation(plan["simulation"], seeds)
    measured: dict[str, Estimate | str] = {**simulation.measured()}
    payoffs, notes = {}, {}
    for name, (_, file, read) in LOGS.items():
        if (data_dir / name / file).is_file():
            result = payoff(
                read(data_dir / name / file), THRESHOLD, seed=seeds[0], baselines=[EXERCISE_RECORD, OVERALL_RECORD]
            )
            payoffs[name], notes[name] = result.table(), result.log.notes
            write_csv(out / f"{name}.csv", payoffs[name])
            measured |= {f"{name}.{measure}": estimate for measure, estimate in _gains(result).items()}
    claims = pd.DataFrame([judge(claim, measured.get(claim["measure"], ABSENT)) for claim in plan["claims"]])
    write_csv(out / "claims.csv", claims)

    page = Page("Who has mastered the topic: the post, reproduced")
    page.table(claims_table(claims).assign(Measure=claims.measure))
    simulation.describe(page, out)
    _post_data(page, plan["reference"], data_dir / POST_DATA, out)
    for name, (title, file, _) in LOGS.items():
        page.heading(f"The payoff: {title}")
        if name in payoffs:
            for note in notes[name]:
                page.paragraph(note)
            add_payoff(page, payoffs[name], out / name)
        else:
            page.warning(f"Not run: {name}/{file} is not in data_dir.")
    page.write(out / "report.html")
    return claims


def claims_table(claims: pd.DataFrame) -> pd.DataFrame:
    effects = [
        with_interval(row.effect, row.ci_low, row.ci_high, ".4f") or "not measured" for row in claims.itertuples()
    ]
    columns = {"Effect [95 % interval]": effects, "Expected": claims.expected, "Verdict": claims.verdict}
    return pd.DataFrame({"Claim": claims.claim, **columns})


def _post_data(page: Page, reference: dict[str, float], path: Path, out: Path) -> None:
    page.heading("The post's data")
    if not path.is_file():
        page.warning(f"Not run: {POST_DATA} is not in data_dir.")
        return
    result = fit(read_outcomes(path, threshold=THRESHOLD))
    known = f"{reference['log_likelihood']:.2f}, with P(mastered) {reference['prior']:.2f}"
    page.paragraph(f"{summary(result)} The known maximum is {known}.")
    low, high = result.limits
    order = np.arange(len(result.net.exercises))
    figure = plots.plot_exercises(result.net, low[:, 1:], high[:, 1:], order, out / "khan_bnet")
    page.figure(figure, "Each class's probability of doing well, with 95 % intervals.")
    result.net.save(out / "model.json", log_likelihood=result.log_likelihood, converged=result.runs[0].converged)


def _gains(result: Payoff) -> dict[str, Estimate | str]:
    ranges = [(0, np.inf), (0, FIRST_FEW - 1), (FIRST_FEW, np.inf)]
    gains = [result.log_loss_gain(EXERCISE_RECORD, "mastery", result.between(*limits)) for limits in ranges]
    means = np.array([total.sum() / max(count.sum(), 1) for total, count in gains])
    resampled = result.resample(gains)

    def contrast(*weights: int) -> Estimate:
        return means @ weights, *np.percentile(resampled @ weights, [2.5, 97.5])

    enough = np.count_nonzero(gains[-1][1]) >= LEAST_LEARNERS
    too_few = f"not measurable: under {LEAST_LEARNERS} learners did more than {FIRST_FEW} problems of an exercise"
    return {"gain": contrast(1, 0, 0), "early_less_late": contrast(0, 1, -1) if enough else too_few}
