from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

from distill.errors import UserError
from distill.mastery.claims import post_net
from distill.mastery.features import History
from distill.mastery.logistic import RIDGE, fit_logistic
from distill.mastery.outcomes import Log
from distill.mastery.payoff import FOLDS, payoff, placements
from distill.mastery.predictors import BASELINES
from distill.mastery.tracing import TYPICAL, Tracer

LINEAR = BASELINES[:2]


def draw_log(learners, answers, weak=0.35, seed=0):
    random, names = np.random.default_rng(seed), post_net().exercises
    learner, exercise = random.integers(learners, size=answers), random.integers(len(names), size=answers)
    chance = np.where(random.random(learners) < 0.6, 0.9, weak)[learner]
    correct = random.random(answers) < chance
    return Log(pd.DataFrame({"learner": range(learners)}), names, learner, exercise, correct, np.arange(answers))


def flipped(log, rows):
    correct = log.correct.copy()
    correct[rows] ^= True
    return replace(log, correct=correct)


def features(log):
    history, tracer = History(log), Tracer(np.tile(TYPICAL, (5, 1)), np.ones(5, bool))
    nets = [history.mastery(replace(post_net(), correlation=correlation)) for correlation in (None, 0.2)]
    recent = history.recent(training=log.learner == 0)
    records = map(history.record, [history.on_exercise, history.overall])
    return np.column_stack([*records, *nets, history.tracing(tracer), *recent])


@settings(max_examples=12)
@given(st.integers(0, 59), st.integers(0, 99), st.integers(1, 9))
def test_an_answer_changes_only_the_features_of_its_learners_later_moments(at, seed, together):
    log = replace(draw_log(4, 60, seed=seed), moment=np.arange(60) // together)
    log.learner[at] = 1 + at % 3  # Learner 0 stands for the training data.
    before, after = features(log), features(flipped(log, at))
    later = (log.moment > log.moment[at]) & (log.learner == log.learner[at])
    assert ((before != after).any(axis=1) == later).all()


@pytest.mark.parametrize("correlation", [None, 0.2])
def test_the_feature_is_the_nets_prediction_from_the_earlier_answers(correlation):
    log, net = draw_log(3, 60), replace(post_net(), correlation=correlation)
    feature = History(log).mastery(net)
    for at, (learner, exercise) in enumerate(zip(log.learner, log.exercise, strict=True)):
        chance = net.posterior(log.take(np.arange(at)).outcomes())[learner] @ net.well[:, exercise]
        assert feature[at] == pytest.approx(logit(chance) - logit(net.shares @ net.well[:, exercise]))


def test_tracings_feature_is_its_prediction():
    log, tracer = draw_log(3, 60), Tracer(np.tile(TYPICAL, (5, 1)), np.ones(5, bool))
    np.testing.assert_allclose(expit(History(log).tracing(tracer)[:, 0]), tracer.follow(log)[0], 1e-5)


def test_held_out_learners_are_in_no_fit_that_predicts_them():
    log = draw_log(50, 600)
    theirs = np.flatnonzero(log.learner == 7)
    before, after = payoff(log), payoff(flipped(log, theirs[-1]))
    assert len(before.logits) == 16
    for model, logits in before.logits.items():
        same = logits == after.logits[model]
        assert same[theirs].all()
        assert len(set(log.learner[same])) == 50 // FOLDS  # Only their fold is unchanged.


def test_mastery_pays_where_it_exists_and_not_where_it_does_not():
    real = payoff(draw_log(300, 4000), baselines=LINEAR).table().set_index(["baseline", "earlier_problems"])
    overall = real.loc["exercise record", "all"]
    assert 0 < overall.log_loss_gain_low < overall.log_loss_gain < overall.log_loss_gain_high
    assert 0 < overall.auc_gain_low < overall.auc_gain < overall.auc_gain_high
    assert real.log_loss_gain["overall record", "all"] < overall.log_loss_gain
    assert real.answers["exercise record"].drop("all").sum() == overall.answers == 4000
    assert payoff(draw_log(100, 1500, weak=0.9), baselines=LINEAR[:1]).table().log_loss_gain_low[0] < 0


def test_tracing_pays_where_learners_learn_each_exercise_by_itself():
    log = draw_log(100, 6000)
    sequence = log.sequences()[0]
    random = np.random.default_rng(1)
    mastered = History(log).tried >= random.geometric(0.15, sequence.max() + 1)[sequence]
    log = replace(log, correct=random.random(6000) < np.where(mastered, 0.9, 0.2))
    row = payoff(log, baselines=["no record"]).table().iloc[0]
    assert row.tracing_log_loss_gain_low > row.log_loss_gain_high and row.auc_with_both > 0.75


def test_intervals_agree_with_a_plain_bootstrap_of_learners():
    log = draw_log(150, 1500)
    result, random = payoff(log, baselines=LINEAR[:1]), np.random.default_rng(0)
    by_learner, gains = [np.flatnonzero(log.learner == who) for who in range(150)], []
    for _ in range(400):
        rows = np.concatenate([by_learner[who] for who in random.integers(150, size=150)])
        pair = [result.logits[BASELINES[0], addition][rows] for addition in (None, "mastery")]
        losses = [-np.log(expit(np.where(log.correct[rows], logits, -logits))).mean() for logits in pair]
        aucs = [placements(logits, log.correct[rows]).mean() for logits in pair]
        gains.append([losses[0] - losses[1], aucs[1] - aucs[0]])
    row = result.table().iloc[0]
    ours = [[row.log_loss_gain_low, row.auc_gain_low], [row.log_loss_gain_high, row.auc_gain_high]]
    assert (np.abs(ours - np.percentile(gains, [2.5, 97.5], axis=0)) < 0.5 * np.std(gains, axis=0)).all()


def test_auc_counts_ties_as_half():
    assert placements(np.array([1.0, 2, 2, 3]), np.array([False, False, True, True])).mean() == 3.5 / 4


def test_the_regression_reaches_its_optimum():
    random = np.random.default_rng(0)
    exercise, inputs = random.integers(4, size=500), random.normal(size=(500, 3))
    correct = (random.random(500) < expit(inputs[:, 0] + exercise - 1)) | (exercise == 3)
    model = fit_logistic(exercise, inputs, correct, exercises=5)
    gradient = (expit(model.logits(exercise, inputs)) - correct) @ np.hstack([np.eye(5)[exercise], inputs])
    np.testing.assert_allclose(gradient + RIDGE * np.r_[model.intercepts, model.slopes], 0, atol=1e-4)


def test_too_few_learners_are_refused():
    with pytest.raises(UserError, match="at least 20"):
        payoff(draw_log(5, 100))
