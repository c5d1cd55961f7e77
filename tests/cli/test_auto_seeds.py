import pandas as pd
import torch
from torch import nn

import distill
from distill import api
from distill.analysis import stopping


def test_the_command_adds_seeds_until_the_comparisons_are_decided(cli, tmp_path, monkeypatch):
    real = stopping.all_decided
    monkeypatch.setattr(stopping, "all_decided", lambda study, seeds: real(study, seeds) or seeds == 8)
    common = ["train", "-m", "seeds=auto", "view=none", "student.hidden=4", "dataset.labels=100"]
    run = cli(*common, "optimizer.lr=0.05,0.06", "trainer.max_steps=3", f"out={tmp_path}")
    assert run.returncode == 0, run.stderr
    row = pd.read_csv(tmp_path / "comparisons.csv").iloc[0]
    assert (row.seeds, row.sequential) == (8, True)
    assert "Going on to 8" in run.stdout


def test_compare_adds_seeds_too(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "all_decided", lambda study, seeds: seeds == 8)
    inputs = torch.randn(60, 2, generator=torch.Generator().manual_seed(0))
    data = distill.from_tensors(inputs, (inputs[:, 0] > 0).long())
    options = {"seeds": "auto", "trainer": distill.Trainer(max_steps=2), "out": tmp_path}
    report = distill.compare(data, lambda: nn.Linear(2, 2), strategies=["direct", "direct_longer"], **options)
    assert report.comparisons[["condition", "seeds", "sequential"]].to_numpy().tolist() == [["direct_longer", 8, True]]
