"""The benchmark runs. Its timings are not judged here."""

from scripts.benchmarks import cuda
from scripts.benchmarks.__main__ import shown
from scripts.benchmarks.bench import Bench, row


def test_the_gpus_comparison_runs_on_a_cpu(shared, tmp_path):
    rows = cuda.compare(Bench(tmp_path, quick=True, data_dir=shared / "data", yardstick=None), "cpu")
    assert [found["work"].split()[0] for found in rows] == ["mlp", "textcnn"]
    assert all(found["ours"] > 0 and found["baseline"] > 0 for found in rows)


def test_a_missed_goal_is_shown_as_missed():
    assert [shown(row("work", 1.0, "other", baseline, "s", 2))["met"] for baseline in (1.9, 2.1)] == ["NO", "yes"]
