import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distill.mastery import baum_welch, tracing
from distill.mastery.baum_welch import GAP, NAMES
from distill.mastery.outcomes import Log
from distill.mastery.read import read_log
from distill.mastery.tracing import Trace, Tracer, fit_tracer

runs = st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=8)


def as_log(sequences):
    learner = np.repeat(np.arange(len(sequences)), [len(answers) for answers in sequences])
    who = pd.DataFrame({"learner": range(len(sequences))})
    correct = np.concatenate(sequences).astype(bool)
    return Log(who, ["sums"], learner, np.zeros_like(learner), correct, np.arange(len(learner)))


def draw(parameters, learners, answers, seed=0):
    prior, learn, forget, guess, slip = parameters
    random = np.random.default_rng(seed)
    mastered, columns = random.random(learners) < prior, []
    for _ in range(answers):
        columns.append(random.random(learners) < np.where(mastered, 1 - slip, guess))
        mastered = random.random(learners) < np.where(mastered, 1 - forget, learn)
    return np.column_stack(columns)


def paths(parameters, answers):
    """Every path of hidden states, with the probability of it and the answers."""
    prior, learn, forget, guess, slip = parameters
    for states in itertools.product([0, 1], repeat=len(answers)):
        mastery = [prior, *(1 - forget if state else learn for state in states[:-1])]
        chances = [*mastery, *(1 - slip if state else guess for state in states)]
        yield states, np.prod([p if seen else 1 - p for p, seen in zip(chances, [*states, *answers], strict=True)])


@given(runs)
def test_the_likelihood_and_the_last_belief_are_sums_over_every_path(sequences):
    parameters, log = np.array([0.3, 0.2, 0.1, 0.25, 0.15]), as_log(sequences)
    totals = np.array([sum(chance for _, chance in paths(parameters, answers)) for answers in sequences])
    ending = [sum(chance * states[-1] for states, chance in paths(parameters, answers)) for answers in sequences]
    trace = Trace(log, Tracer(parameters[None], np.ones(1, bool)))
    assert trace.skills.log_likelihood[0] == pytest.approx(np.log(totals).sum())
    np.testing.assert_allclose(trace.learners().p_mastered, ending / totals)


@given(runs, st.booleans(), st.sampled_from([0.0, 5.0]))
def test_mastered_always_means_likelier_to_be_right(sequences, forgets, smoothing):
    ((prior, learn, forget, guess, slip),) = fit_tracer(as_log(sequences), forgets, smoothing=smoothing).parameters
    assert 0 < prior < 1 and max(guess + slip, learn + forget) <= 1 - GAP + 1e-9
    assert (forget > 0) == forgets


def test_the_fit_is_a_maximum_of_the_likelihood_that_it_reports():
    log = as_log([row[: 1 + at % 9] for at, row in enumerate(draw([0.3, 0.2, 0.1, 0.25, 0.15], 600, 9))])
    (best,) = fit_tracer(log, smoothing=0).parameters

    def score(parameters):
        return Trace(log, Tracer(parameters[None], np.ones(1, bool))).skills.log_likelihood[0]

    assert all(score(best + step) < score(best) for step in 0.005 * np.vstack([np.eye(5), -np.eye(5)]))
    ((_, tree),) = tracing._trees(log)
    assert baum_welch.climb(tree, best, np.zeros((2, 5)), 1e-4)[1] == pytest.approx(score(best), abs=1e-3)


def test_a_very_long_run_stays_finite():
    log = as_log([[1] * 3000 + [0] * 3000, [0, 1, 1]])
    trace = Trace(log, fit_tracer(log, forgets=False, smoothing=0))
    assert np.isfinite(trace.skills.log_likelihood[0]) and np.isfinite(trace.p_mastered).all()


def test_the_log_likelihood_is_at_least_pybkts(shared):
    """pyBKT 1.4.3 reaches these with its defaults and seed 0, without and with forgetting."""
    log = read_log(shared / "data/assistments_2009/responses.csv")
    for forgets, theirs in [(False, -158648.39), (True, -157743.96)]:
        assert theirs < Trace(log, fit_tracer(log, forgets, smoothing=0)).skills.log_likelihood.sum() < theirs + 500


def write_log(path, skills):
    tables = [
        pd.DataFrame({"student": log.learner, "order": log.moment, "skill": skill, "correct": 1 * log.correct})
        for skill, log in zip(skills, map(as_log, skills.values()), strict=True)
    ]
    pd.concat(tables).sample(frac=1, random_state=0).to_csv(path, index=False)


@pytest.mark.parametrize(("forget", "options"), [(0.08, []), (0, ["--no-forget"])])
def test_trace_recovers_each_skills_parameters_from_a_shuffled_log(cli, tmp_path, forget, options):
    truth = {"easy": [0.6, 0.3, forget, 0.3, 0.05], "hard": [0.1, 0.1, forget, 0.15, 0.2]}
    write_log(tmp_path / "log.csv", {skill: draw(values, 12_000, 8) for skill, values in truth.items()})
    assert cli("mastery", "trace", tmp_path / "log.csv", "--out", tmp_path, *options).returncode == 0
    skills = pd.read_csv(tmp_path / "skills.csv", index_col="skill")
    np.testing.assert_allclose(skills.loc[list(truth), NAMES], list(truth.values()), atol=0.03)


def test_the_order_of_the_answers_decides(cli, tmp_path):
    rising = [0] * 5 + [1] * 15
    write_log(
        tmp_path / "log.csv", {"=<b>": [*draw([0.3, 0.2, 0, 0.25, 0.1], 60, 10).tolist(), rising, rising[::-1], [1]]}
    )
    cli("mastery", "trace", tmp_path / "log.csv", "--out", tmp_path)
    learners = pd.read_csv(tmp_path / "learners.csv", index_col="learner").loc[[60, 61, 62]]
    assert learners.status.tolist() == ["mastered", "not yet", "too little evidence"]
    assert learners.answers.tolist() == [20, 20, 1] and (learners.skill == "'=<b>").all()
    path = pd.read_csv(tmp_path / "trajectories.csv").query("learner == 60")
    assert (path.answer.tolist(), path.correct.tolist()) == (list(range(1, 21)), rising)
    assert path.p_mastered.iloc[4] < 0.1 and path.p_mastered.iloc[-1] == pytest.approx(
        learners.p_mastered[60], abs=1e-6
    )
    assert "<b>" not in (tmp_path / "report.html").read_text()


def test_coin_flips_give_nobody_a_status():
    log = as_log(np.random.default_rng(0).random((500, 25)) < 0.5)
    assert set(Trace(log, fit_tracer(log)).learners().status) == {"too little evidence"}
