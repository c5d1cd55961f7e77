import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from distill.analysis.findings import Report
from distill.analysis.report.results_csv import results_frame
from distill.analysis.stopping import all_decided
from distill.errors import UserError
from distill.plan.settings import AUTO_SEEDS
from distill.results.records import Outputs, Result
from distill.results.study import Study
from tests.analysis.synthetic import FAILED, add, noisy

STRATEGIES = ["direct", "direct_longer", "passive", "active"]


@pytest.fixture
def study(tmp_path):
    return Study.create(tmp_path)


def analyse(study, baseline=None):
    return Report(study, baseline, [])


def pairs(study, baseline=None):
    return [(one.condition, one.baseline) for one in analyse(study, baseline).compared]


def test_the_main_job_against_scipy(study):
    scores = {
        name: noisy(mean, place)
        for place, (name, mean) in enumerate(zip(STRATEGIES, [0.9, 0.9, 0.87, 0.93], strict=True))
    }
    for name in STRATEGIES:
        add(study, name, scores[name])
    table = analyse(study).comparisons
    assert table[["condition", "baseline", "verdict"]].to_numpy().tolist() == [
        ["direct_longer", "direct", "no difference detected"],
        ["passive", "direct", "worse"],
        ["passive", "direct_longer", "worse"],
        ["active", "direct", "better"],
        ["active", "direct_longer", "better"],
        ["active", "passive", "better"],
    ]
    tests = [stats.ttest_rel(scores[row.condition], scores[row.baseline]) for row in table.itertuples()]
    assert table[["ci_low", "ci_high"]].to_numpy() == pytest.approx(np.array([t.confidence_interval() for t in tests]))
    assert table.p_holm.to_numpy() == pytest.approx(multipletests(table.p, method="holm")[1])
    assert (table.p > np.array([t.pvalue for t in tests]) * 0.999).all()


def test_peers_count_as_their_mean_and_not_as_seeds(study):
    add(study, "direct", [0.80, 0.81, 0.82])
    add(study, "active", [(0.70, 0.90), (0.74, 0.90), (0.90, 0.78)])
    report = analyse(study)
    row = report.comparisons.iloc[0]
    assert (row.seeds, row.difference) == (3, pytest.approx(0.01))
    assert (row.ci_low, row.ci_high) == pytest.approx(stats.ttest_1samp([0, 0.01, 0.02], 0).confidence_interval())
    assert report.summary.test_accuracy.tolist() == pytest.approx([0.81, 0.82])


def test_seeds_pair_by_number_and_missing_ones_are_named(study):
    add(study, "direct", {0: 0.5, 3: 0.8, 7: 0.9})
    add(study, "passive", {3: 0.81, 7: 0.93, 9: 0.1}, seeds=[0, 3, 7, 9])
    report = analyse(study)
    row = report.comparisons.iloc[0]
    assert (row.seeds, row.difference, row.sequential) == (2, pytest.approx(0.02), True)
    assert row.note.startswith("seeds missing")
    assert report.missing == ["passive: 1 of 4 seeds missing (seed 0): still running, or stopped early."]
    assert report.failed == 0


@pytest.mark.parametrize(("scores", "note"), [({0: 0.99}, "one seed"), ({5: 0.9, 6: 0.8}, "no shared seed")])
def test_too_few_shared_seeds_get_no_verdict(study, scores, note):
    add(study, "direct", [0.5, 0.6])
    add(study, "passive", scores)
    row = analyse(study).comparisons.iloc[0]
    assert (row.verdict, row.note) == ("", note)
    assert np.isnan([row.ci_low, row.ci_high, row.p_holm]).all()


def test_identical_scores_and_a_chance_tie_detect_no_difference(study):
    add(study, "direct", [0.8, 0.9], luck=1)
    add(study, "direct_longer", [0.8, 0.9], luck=1)
    add(study, "passive", [0.801, 0.901], luck=1)
    table = analyse(study).comparisons
    assert set(table.verdict) == {"no difference detected"}
    assert table.p.tolist() == pytest.approx([1, 0.5, 0.5])


def test_a_failed_seed_leaves_no_survivors_mean_and_no_verdict(study):
    add(study, "direct", noisy(0.5, 0))
    add(study, "passive", [0.9, 0.91, FAILED, 0.92, 0.9], teachers=noisy(0.95, 1))
    add(study, "active", [(0.9, 0.9), (0.9, FAILED), (0.9, 0.9), (0.9, 0.9), (FAILED, FAILED)])
    report = analyse(study)
    assert report.summary.test_accuracy.isna().tolist() == [False, True, False, True]
    assert set(report.comparisons.verdict) == {""}
    assert report.comparisons.difference.isna().all()
    assert report.failed == 3
    assert report.missing == [f"passive: seed 2 failed: {FAILED}", f"active: seeds 1, 4 failed: {FAILED}"]


def test_a_seed_that_failed_before_its_student_began_counts_against_the_student(study):
    add(study, "passive", {0: 0.9, 1: 0.8}, teachers=[0.9, 0.9, FAILED])
    add(study, "passive all", None, teachers=[FAILED])
    assert (
        analyse(study).summary[["role", "failed", "missing"]].to_numpy().tolist()
        == [["student", 1, 0], ["teacher", 1, 0]] * 2
    )


def test_nothing_is_paired_across_data_and_holm_spans_an_experiments_data_set(study):
    places = [{}, {"data_digest": "other"}, {"dataset": "mnist"}, {"experiment": "second"}]
    for place, fields in enumerate(places):
        add(study, f"direct {place}", noisy(0.8, 0), luck=1, **fields)
        add(study, f"passive {place}", noisy(0.82, 1), luck=1, **fields)
    report = analyse(study)
    assert pairs(study) == [(f"passive {place}", f"direct {place}") for place in range(4)]
    assert (report.comparisons.p_holm / report.comparisons.p).tolist() == pytest.approx([2, 2, 1, 1])
    assert len({group.slug for group in report.groups}) == len({group.title for group in report.groups}) == 4
    assert "2 versions of the data" in report.notes[0]


def test_a_sweep_compares_like_with_like(study):
    for strategy in ("direct", "passive", "active"):
        for hidden in (8, 64):
            extra = {} if strategy == "direct" else {"loss": "kd"}
            add(study, f"{strategy} {hidden}", noisy(0.8, hidden), settings={"hidden": hidden, **extra})
    assert pairs(study) == [
        ("direct 64", "direct 8"),
        ("passive 8", "direct 8"),
        ("passive 64", "direct 64"),
        ("active 8", "direct 8"),
        ("active 8", "passive 8"),
        ("active 64", "direct 64"),
        ("active 64", "passive 64"),
    ]


def test_plain_labels_are_the_baseline_whichever_ran_first(study):
    for name, strategy in {"smoothed_labels": "direct", "labels": "direct", "l2_5": "passive"}.items():
        add(study, name, noisy(0.8, 0), strategy=strategy)
    add(study, "n500", None, teachers=noisy(0.9, 0), strategy="teacher_only")
    assert pairs(study) == [("smoothed_labels", "labels"), ("l2_5", "labels")]


def test_without_controls_conditions_are_compared_with_the_first(study):
    for name in ("active", "passive kd", "passive mse"):
        add(study, name, noisy(0.8, 0))
    assert pairs(study) == [("active", "passive kd"), ("passive mse", "passive kd")]


def test_a_chosen_baseline(study):
    for name in STRATEGIES:
        add(study, name, noisy(0.8, 0))
    assert pairs(study, "passive") == [("direct", "passive"), ("direct_longer", "passive"), ("active", "passive")]
    with pytest.raises(UserError, match=r"no condition 'pasive'.*'passive'"):
        analyse(study, "pasive")


@pytest.mark.parametrize(("luck", "changes"), [((1, 2), True), ((1, 1), False)])
def test_a_gain_that_rests_on_these_test_examples_gets_no_verdict(study, luck, changes):
    # With unlike luck the two disagree on hundreds of examples, the same ones on every seed.
    add(study, "direct", noisy(0.70, 0, spread=0.002), luck=luck[0])
    add(study, "passive", noisy(0.72, 1, spread=0.002), luck=luck[1])
    row = analyse(study).comparisons.iloc[0]
    assert (row.verdict, row.resampling_changes_verdict) == ("no difference detected" if changes else "better", changes)
    assert row.resampled_low < row.ci_low < row.ci_high < row.resampled_high


def test_a_rerun_with_edited_code_is_compared_with_its_own_controls(study):
    for rerun, student in ("", "old"), (" #2", "new"):
        for name in "direct", "passive":
            add(study, name + rerun, noisy(0.8, 0), student=student)
    assert pairs(study) == [("passive", "direct"), ("direct #2", "direct"), ("passive #2", "direct #2")]
    assert pairs(study, "passive") == [("direct", "passive"), ("direct #2", "passive #2")]


def test_a_control_with_another_student_gives_no_verdict(study):
    add(study, "direct", noisy(0.3, 0), student="small", settings={"student.hidden": 2})
    add(study, "passive", noisy(0.9, 1), student="large", settings={"student.hidden": 32})
    assert pairs(study) == []
    assert "direct differs in student.hidden" in analyse(study).notes[0]


def test_a_configs_baseline_stays_and_a_mistyped_one_costs_no_report(study):
    for name in "passive loss=mine", "passive loss=kd":
        add(study, name, noisy(0.8, 0), baseline="kd")
    assert pairs(study) == [("passive loss=mine", "passive loss=kd")]
    add(study, "direct", noisy(0.8, 0), baseline="drect")
    assert {baseline for _, baseline in pairs(study)} == {"direct"}
    assert "no condition 'drect'" in analyse(study).notes[0]


def test_peers_also_meet_self_training_and_added_baselines_join_the_defaults(study):
    for name in "direct", "self_training", "active", "linear":
        add(study, name, noisy(0.8, 0), student="linear" if name == "linear" else "")
    add(study, "mutual", [(0.8, 0.9)] * 2)
    add(study, "mine", noisy(0.8, 0), baselines=["active"])
    assert [f"{ours} {theirs}" for ours, theirs in pairs(study)] == [
        *("self_training direct", "active direct", "active self_training", "linear direct", "linear active"),
        *("mutual direct", "mutual self_training", "mutual active", "mine direct", "mine active"),
    ]


def test_references_weak_teachers_and_discarded_lessons_are_said(study, cli):
    add(study, "majority", [0.5] * 5, role="reference")
    add(study, "linear", noisy(0.8, 0), role="reference")
    add(study, "direct", noisy(0.7, 1))
    add(study, "passive", noisy(0.9, 2), teachers=[0.6] * 5, discarded=[0, 3])
    add(study, "assistant", noisy(0.9, 2), teachers=[0.95] * 5)
    terminal = " ".join(cli("report", study.folder).stdout.split())
    for text in terminal, html.unescape((study.folder / "report.html").read_text()):
        assert "every student beats the majority guess (50.00); direct does not beat the linear model" in text
        assert "lesson 2 was discarded in passive on 2 of 5 seeds" in text
        assert re.search(r"teacher \(accuracy 60.00\) is weaker than its student in passive \([\d.]+\)\.", text)
    assert pairs(study) == [("passive", "direct"), ("assistant", "direct")]
    assert set(pd.read_csv(study.folder / "results.csv").query("role == 'reference'").condition) == {
        "majority",
        "linear",
    }


def test_agreement_with_another_models_answers_is_not_called_accuracy(study, cli):
    for place, name in enumerate(["direct", "passive"]):
        add(study, name, noisy(0.8, place), agreement=True)
    terminal = cli("report", study.folder).stdout
    assert "Agreement (%)" in terminal
    assert "ccuracy (" not in terminal + (study.folder / "report.html").read_text()
    results = pd.read_csv(study.folder / "results.csv")
    assert results.test_accuracy.isna().all()
    assert results.test_agreement.tolist() == noisy(0.8, 0) + noisy(0.8, 1)


@pytest.mark.parametrize(
    ("spread", "luck", "margin", "verdict", "note"),
    [
        (0.001, 1, 0.5, "equivalent", ""),
        (0.001, 1, 0.01, "no difference detected", "needs"),
        (0.01, 1, 0.5, "no difference detected", "needs about"),
        (0.001, 2, 0.5, "no difference detected", "the test set is too small"),
    ],
)
def test_no_difference_says_whether_the_methods_are_equal_or_the_evidence_is_thin(
    study, spread, luck, margin, verdict, note
):
    scores = noisy(0.8, 0, spread=spread)
    add(study, "direct", scores, luck=1)
    add(study, "passive", np.add(np.roll(scores, 1), [0.001, 0, 0, 0, 0]), luck=luck)
    row = Report(study, margin=margin).comparisons.iloc[0]
    assert row.verdict == verdict
    assert row.note.startswith(note)
    assert (row.seeds_needed > 5) == ("about" in row.note)


def test_only_a_comparison_that_gained_seeds_is_sequential(study):
    def train(name, key, seeds):
        add(study, name, noisy(0.8, key, seeds), luck=1)

    for seeds in 1, 3:
        train("direct", 0, seeds), train("passive", 1, seeds)
    assert not analyse(study).comparisons.sequential.any()
    train("direct", 0, 8), train("passive", 1, 8), train("mine", 1, 8)
    extended, fresh = analyse(study).comparisons.itertuples()
    assert (extended.sequential, fresh.sequential, extended.difference) == (True, False, fresh.difference)
    assert extended.resampled_high - extended.difference > 1.5 * (fresh.resampled_high - fresh.difference)


def test_seeds_are_added_until_the_sequential_test_decides(study):
    def rounds(name, gain):
        own = Study.create(study.folder / name)
        for seeds in AUTO_SEEDS:
            add(own, "direct", noisy(0.7, 0, seeds, 0.03), luck=1)
            add(own, "passive", noisy(0.7 + gain, 1, seeds, 0.03), luck=1)
            if all_decided(own, seeds):
                break
        return seeds, analyse(own).comparisons.verdict[0]

    assert rounds("clear", 0.2) == (6, "better")
    seeds, verdict = rounds("faint", 0.04)
    assert (6 < seeds < 30, verdict) == (True, "better")
    add(study, "direct", noisy(0.7, 0, 6, 0.03)), add(study, "passive", noisy(0.7, 1, 8, 0.03))
    assert (all_decided(study, 6), all_decided(study, 8)) == (False, True)


def test_a_verdict_by_the_ordinary_test_does_not_stop_the_adding_of_seeds(study):
    add(study, "direct", [0.7] * 6, luck=1)
    add(study, "passive", [0.72, 0.78] * 3, luck=1)
    assert (analyse(study).comparisons.verdict[0], all_decided(study, 6)) == ("better", False)


def test_several_baselines_replace_the_defaults_or_join_them(study):
    for name in "direct", "active", "mine", "passive":
        add(study, name, noisy(0.8, 0))
    for given, expected in [(["active", "passive"], ["active", "passive"]), (["+active"], ["direct", "active"])]:
        assert [theirs for ours, theirs in pairs(study, given) if ours == "mine"] == expected


def record(study, name, logits, labels, teacher=None, **fields):
    """A condition whose students have these outputs, by seed."""
    condition = add(study, name, [], seeds=range(len(logits)), **fields)
    for seed, own in enumerate(logits):
        outputs = {"student-0": own} | ({} if teacher is None else {"teacher-0": teacher})
        results = [Result(learner[:-2], 0, seed) for learner in outputs]
        study.record(condition, seed, results, Outputs(np.arange(len(labels)), labels, outputs))


@pytest.mark.parametrize(
    "metric", ["macro_f1", "log_loss", "ece", "agreement", "churn", "tests.analysis.synthetic.margin"]
)
def test_any_metric_gets_a_verdict_after_training(study, metric):
    generator, labels = np.random.default_rng(0), np.arange(400) % 2
    teacher = 2 * np.eye(2)[labels] + generator.normal(size=(400, 2))
    logits = {
        name: teacher + noise * generator.normal(size=(8, 400, 2)) for name, noise in [("direct", 4), ("passive", 0.3)]
    }
    record(study, "direct", logits["direct"], labels, metrics=["accuracy"])
    record(study, "passive", logits["passive"], labels, teacher, metrics=["accuracy"])
    report = Report(study, metric=metric)
    row = report.comparisons.iloc[0]
    assert (row.metric, row.verdict, row.difference < 0) == (metric, "better", metric in ("log_loss", "ece", "churn"))
    predicted = logits["direct"].argmax(2)
    expected = {"agreement": predicted == teacher.argmax(1), "churn": predicted[::2] != predicted[1::2]}
    if metric in expected:
        assert results_frame(report.groups).query("condition == 'direct'")[f"test_{metric}"].mean() == pytest.approx(
            expected[metric].mean()
        )


def test_a_lower_error_is_better_in_any_unit(study):
    generator = np.random.default_rng(0)
    labels = 1e-6 * generator.normal(size=(200, 1))
    for name, noise in ("direct", 1e-6), ("passive", 5e-7):
        record(
            study, name, labels + noise * generator.normal(size=(4, 200, 1)), labels, task="regression", metric="rmse"
        )
    report = analyse(study)
    assert report.comparisons.verdict.tolist() == ["better"]
    assert re.match(r"passive has the best test RMSE, 0.000000[45]\d\. It beats", report.headlines[0])


def test_the_headline_does_not_crown_the_luckiest_of_many(study):
    add(study, "direct", noisy(0.7, 0, 8), luck=1)
    for place in range(9):
        add(study, f"passive {place}", noisy(0.8 + 0.012 * (place == 5), place, 8), luck=1)
    report = analyse(study)
    [leaders] = report.leaders.values()
    assert leaders[0].differs.p < 0.05 < leaders[0].differs.p_holm
    assert re.fullmatch(
        r"passive 5 has the best .* It beats its strongest control, direct, by 1[01]\..* undecided .*",
        report.headlines[0],
    )


def test_across_data_sets_the_data_set_is_the_unit(study):
    gains = {"a": 0.1, "b": 0.05, "c": -0.05, "d": 0}
    for dataset, gain in gains.items():
        add(study, "direct", noisy(0.7, 0), dataset=dataset, luck=1)
        add(study, "passive", np.roll(noisy(0.7, 0), 1) + gain, dataset=dataset, luck=1)
    row = analyse(study).across_datasets.iloc[0]
    assert (row.datasets, row.wins, row.losses, row.gain) == (4, 2, 1, pytest.approx(0.025))
    assert (row.ci_low, row.ci_high) == pytest.approx(stats.ttest_1samp(list(gains.values()), 0).confidence_interval())


def test_the_headline_names_the_strongest_control(study):
    for name, mean in ("direct", 0.7), ("direct_longer", 0.8), ("passive", 0.79):
        add(study, name, noisy(mean, len(name), spread=0.02), luck=1)
    [headline] = analyse(study).headlines
    assert headline.startswith("No method is shown to beat its controls. direct_longer has the best")
    assert "passive trails its strongest control, direct_longer, by" in headline


def test_self_training_is_a_control_of_peers_in_the_headline(study):
    for name, mean in ("direct_longer", 0.7), ("self_training", 0.8), ("active", 0.9):
        add(study, name, noisy(mean, len(name), spread=0.01), luck=1)
    [headline] = analyse(study).headlines
    assert "It beats its strongest control, self_training, by" in headline


def test_agreement_is_with_the_conditions_own_teacher_on_both_sides(study):
    labels = np.arange(40) % 2
    right, wrong = np.eye(2)[labels], np.eye(2)[1 - labels]
    record(study, "direct", [right] * 2, labels)
    for name, teacher in ("passive", right), ("passive other", wrong):
        record(study, name, [teacher] * 2, labels, teacher)
    assert Report(study, metric="agreement").comparisons.difference.tolist() == [0, 1]


def test_a_large_undecided_difference_is_never_equivalent(study):
    add(study, "direct", noisy(0.8, 0), luck=1)
    add(study, "passive", noisy(0.9, 1), luck=1)
    assert analyse(study).comparisons.p_equivalent.tolist() == [1]


def test_one_odd_condition_makes_no_sweep(study):
    for name, rate in [*((name, 0.1) for name in STRATEGIES), ("direct lr=1", 1)]:
        add(study, name, [0.5], settings={"lr": rate})
    assert (analyse(study).sections[0].x, Report(study, x="lr").sections[0].x) == (None, "lr")
