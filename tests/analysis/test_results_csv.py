import pandas as pd

from distill.analysis.report import write_report
from distill.results.study import Study
from tests.analysis.synthetic import FAILED, add


def test_a_row_per_learner_and_seed_with_blank_scores_for_a_failure(tmp_path):
    study = Study.create(tmp_path)
    add(study, "active", [(0.5, 0.75), FAILED], teachers=[0.875], seeds=range(3))
    write_report(study)
    table = pd.read_csv(tmp_path / "results.csv", dtype=str, keep_default_na=False)
    assert table[["role", "peer", "seed", "test_accuracy", "steps", "status", "error"]].to_numpy().tolist() == [
        ["student", "0", "0", "0.5", "40", "ok", ""],
        ["student", "1", "0", "0.75", "40", "ok", ""],
        ["student", "0", "1", "", "0", "failed", FAILED],
        ["teacher", "0", "0", "0.875", "40", "ok", ""],
    ]
