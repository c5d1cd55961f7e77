import runpy
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import torch

import distill
from distill.data import digits

EXAMPLE = Path(__file__).parents[1] / "examples" / "own_method"


def test_the_example_gets_a_verdict_against_kd_and_an_edit_is_never_stale(cli, tmp_path, monkeypatch):
    folder = Path(shutil.copytree(EXAMPLE, tmp_path / "copy"))
    command = "train", "--config-dir", "conf", "experiment=against_kd", "seeds=2", "trainer.epochs=15", "out=study"
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)

    def students(done):
        sys.modules.pop("own_method", None)
        assert done.returncode == 0, done.stderr
        return pd.read_csv(folder / "study" / "results.csv").query("role == 'student' and seed == 0")

    # The first run has a process of its own, so the later ones show that its keys hold in another.
    first = students(subprocess.run([sys.executable, "-m", "distill", *command], capture_output=True))
    assert first.test_accuracy.min() > 0.7
    comparisons = pd.read_csv(folder / "study" / "comparisons.csv").set_index("condition")
    assert comparisons.baseline["mine"] == "kd" and comparisons.verdict.notna().all()

    source = folder / "own_method.py"
    source.write_text("# A comment changes no key.\n\n" + source.read_text())
    assert students(cli(*command, "condition=mine")).condition.tolist() == first.condition.tolist()
    source.write_text(source.read_text().replace("F.smooth_l1_loss", "9 * F.smooth_l1_loss"))
    losses = students(cli(*command, "condition=mine")).set_index("condition").test_loss
    assert losses["mine"] == first.set_index("condition").test_loss["mine"] != losses["mine #2"]


def test_fixmatch_gains_from_the_unlabelled_digits(tmp_path):
    example = runpy.run_path(str(EXAMPLE.parent / "fixmatch.py"))
    quick = {"trainer": distill.Trainer(batch_size=25, max_steps=300), "optimizer": partial(torch.optim.Adam, lr=0.01)}
    strategies, few = ["direct_longer", example["fixmatch"]], distill.Splitting(labels=100)
    report = distill.compare(
        digits.load(), example["network"], None, strategies, splitting=few, seeds=2, out=tmp_path, **quick
    )
    assert report.comparisons.difference.item() > 0.01
