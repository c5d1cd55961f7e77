import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distill.analysis.findings import Report
from distill.results.packing import pack, unpack
from distill.results.records import Condition, Outputs, Result
from distill.results.study import Study
from distill.tasks.metrics import default_metrics, find_metric
from tests.analysis.synthetic import FAILED, add, no_curve, noisy

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


@pytest.fixture
def study(tmp_path):
    return Study.create(tmp_path / "study")


@pytest.fixture
def old(tmp_path):
    return Study(shutil.copytree(FORMAT_1 / "study", tmp_path / "old"))


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@given(st.integers(2, 300), st.sampled_from([0, 1e-7, 1, 50]), st.integers(0, 100))
def test_storing_outputs_changes_no_metric(classes, spread, seed):
    generator = np.random.default_rng(seed)
    logits = (spread * generator.normal(size=(40, classes)).round(1)).astype(np.float32)
    given = Outputs(np.arange(40), generator.integers(classes, size=40), {"student-0": logits})
    condition = Condition("", "", "", "", "", "", ["class"] * classes, {})
    arrays = pack("test", given)
    read = unpack("test", arrays, condition).logits["student-0"]
    assert sum(array.nbytes for array in arrays.values()) <= 40 * 150
    assert (read.argmax(1) == logits.argmax(1)).all()
    for metric in (find_metric(name, "classification") for name in default_metrics("classification")):
        assert metric(read, given.labels) == pytest.approx(metric(logits, given.labels), abs=1e-5, rel=1e-6)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[500] ^= 255
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"), [("seed-1.npz", truncate), ("seed-1.json", truncate), ("seed-1.npz", flip_a_byte)]
)
def test_a_damaged_seed_is_named_and_is_not_finished(study, name, damage):
    condition = add(study, "direct", [0.5, 0.6, 0.7, FAILED])
    damage(study.folder / "conditions" / condition.folder / name)
    assert study.finished(condition) == {0, 2}
    assert "the files of seed 1 are damaged" in Report(study).missing[1]
    assert study.finished(add(study, "direct", {1: 0.6})) == {0, 1, 2}


def test_damaged_records_block_nothing(study, cli):
    direct, passive = (add(study, name, noisy(0.8, 0), curve=no_curve) for name in ("direct", "passive"))
    cli("report", study.folder)
    for name in "report.json", "study.json", f"conditions/{passive.folder}/condition.json":
        truncate(study.folder / name)
    run = cli("report", study.folder)
    assert run.returncode == 0
    assert "is damaged" in " ".join(run.stdout.split())
    assert [one.name for one in study.conditions()] == [direct.name]
    # Other code under the same name must not inherit the seeds that lie there.
    assert study.finished(study.register(replace(passive, identity="other", name="passive"), "")) == set()
    shutil.rmtree(study.folder / "conditions" / f"{passive.folder}-2")
    assert study.finished(study.register(passive, "")) == set(range(5))


def test_a_report_never_imports_the_code_that_a_study_names(study, cli, tmp_path, monkeypatch):
    code = "def errors(outputs, labels):\n    return (outputs.argmax(1) != labels).mean()\n"
    (tmp_path / "my_errors.py").write_text(code + "errors.higher_is_better = False\n")
    monkeypatch.syspath_prepend(tmp_path)
    add(study, "direct", noisy(0.7, 0), curve=no_curve)
    add(study, "direct", {}, metric="my_errors.errors")
    add(study, "passive", noisy(0.8, 1), metric="my_errors.errors", curve=no_curve)
    del sys.modules["my_errors"]
    assert cli("report", study.folder).returncode == 0
    assert "my_errors" not in sys.modules
    row = pd.read_csv(study.folder / "comparisons.csv").iloc[0]
    assert (row.metric, row.verdict, row.difference) == ("my_errors.errors", "better", pytest.approx(-0.1, abs=0.01))


def test_format_1_opens_with_the_same_scores(old, cli):
    assert cli("report", old.folder).returncode == 0
    for name, changed in {"results": [], "comparisons": ["note"]}.items():
        expected = pd.read_csv(FORMAT_1 / "expected" / f"{name}.csv").drop(columns=changed)
        pd.testing.assert_frame_equal(pd.read_csv(old.folder / f"{name}.csv")[expected.columns], expected)
    assert pd.read_csv(old.folder / "results.csv").test_macro_f1.notna().all()
    assert "lesson 2 was discarded in passive on" in " ".join(Report(old).notes)
    refusal = cli("report", old.folder, "--metric", "log_loss")
    assert (refusal.returncode, "stored only the predicted classes" in refusal.stderr) == (2, True)
    assert json.loads((old.folder / "study.json").read_text())["format_version"] == 1


def retrain(old, name, seeds, changes=(), flip=False, **fields):
    """Record a condition as a later release would: with other hashes, moved modules and more settings."""
    before = old.conditions()[0]
    test = old.outputs(before, 0)
    test = Outputs(test.rows, 1 - test.labels if flip else test.labels, {"student-0": np.eye(2)[test.labels]})
    settings = before.settings | {"student._target_": "distill.moved", "view": "none", "new": 1} | dict(changes)
    fields = {"identity": name, "data_digest": "new", "student": "new", "format_version": 2, "seeds": seeds, **fields}
    new = replace(before, name=name, strategy=name, settings=settings, **fields)
    condition = old.register(new, "", test_set=lambda seed: test)
    for seed in set(seeds) - old.finished(condition):
        old.record(condition, seed, [Result("student", 0, seed, version="9.9")], test)
    return condition


@pytest.mark.parametrize(
    ("changes", "flip", "paired"),
    [
        ({}, False, True),
        ({}, True, False),
        ({"dataset.labels": 5}, False, False),
        ({"view": "words"}, False, False),
        ({"optimizer.lr": 1}, False, False),
    ],
)
def test_a_new_condition_meets_format_1_controls_if_the_facts_agree(old, changes, flip, paired):
    retrain(old, "active", [0, 1], changes, flip)
    report = Report(old)
    assert (("active", "direct") in [(one.condition, one.baseline) for one in report.compared]) == paired
    assert "0.1.0 trained direct and passive; 9.9 trained active" in " ".join(report.notes)


def test_a_format_1_condition_gains_seeds_only_from_its_own_rerun(old):
    assert retrain(old, "direct", [0], {"trainer.epochs": 3}, identity="a", student="a").name != "direct"
    assert retrain(old, "direct", [0], flip=True, identity="b", data_digest="b").name != "direct"
    condition = retrain(old, "direct", [0, 1, 2])
    assert condition.name == "direct"
    assert [(one.version, one.test_accuracy) for one in old.results(condition)] == [("0.1.0", 0.5)] * 2 + [("9.9", 1)]
    assert ("passive", "direct") in [(one.condition, one.baseline) for one in Report(old).compared]
