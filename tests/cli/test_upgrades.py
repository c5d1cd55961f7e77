"""A study outlives edits to distill itself."""

import pandas as pd

QUICK = "trainer.epochs=1", "seeds=2"


def test_after_an_upgrade_stored_conditions_stay_and_are_compared(cli, tmp_path, monkeypatch, trained_lessons):
    assert cli("train", *QUICK, f"out={tmp_path}").returncode == 0
    before = pd.read_csv(tmp_path / "results.csv").query("condition == 'direct'").test_loss.tolist()
    monkeypatch.setattr("distill.runner.lessons.training_code", lambda: "edited")
    monkeypatch.setattr("distill.runner.record.__version__", "9.9.9")

    trained_lessons.clear()
    assert cli("train", *QUICK, f"out={tmp_path}").returncode == 0 and not trained_lessons
    assert cli("train", *QUICK, "strategy=direct_longer", f"out={tmp_path}").returncode == 0
    assert len(trained_lessons) == 2, "The store's lessons belong to the code that trained them."
    results = pd.read_csv(tmp_path / "results.csv")
    assert set(results.condition) == {"direct", "direct_longer", "majority"}
    assert results.query("condition == 'direct'").test_loss.tolist() == before
    assert pd.read_csv(tmp_path / "comparisons.csv").baseline.tolist() == ["direct"]
    assert "9.9.9" in (tmp_path / "report.html").read_text()
