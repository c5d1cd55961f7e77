import pytest

from distill.results.curves import MOST_POINTS, mean_curve
from distill.results.runs import read_run_sets
from distill.results.study import Study
from tests.analysis.synthetic import FAILED, add


def curve_of(tmp_path, scores, points):
    def curve(seed, score):
        return [{"lesson": lesson, "step": step, "loss": value + score} for lesson, step, value in points[seed]]

    study = Study.create(tmp_path)
    return mean_curve(read_run_sets(study, add(study, "active", scores, curve=curve))[0], "loss")


def test_lessons_are_aligned_and_a_stopped_seed_keeps_its_last_value(tmp_path):
    early = [(0, 0, 8), (0, 10, 4), (1, 10, 4), (1, 20, 2), (1, 30, 0)]
    late = [(0, 0, 8), (0, 10, 6), (0, 20, 2), (1, 20, 2), (1, 30, 1)]
    first, second = curve_of(tmp_path, [0, 0], [early, late])
    assert (first.start, first.x.tolist(), first.mean.tolist()) == (0, [0, 10, 20], [8, 5, 3])
    assert (second.start, second.x.tolist(), second.mean.tolist()) == (20, [0, 10, 20], [3, 1.5, 0.5])
    assert first.margin == pytest.approx([0, 12.706, 12.706], abs=1e-3)


def test_peers_are_not_extra_seeds(tmp_path):
    [segment] = curve_of(tmp_path, [(0, 1), (0.25, 0.75)], [[(0, 0, 0)]] * 2)
    assert (segment.mean.tolist(), segment.margin.tolist()) == ([0.5], [0])


def test_a_long_curve_is_thinned_and_keeps_its_end(tmp_path):
    [segment] = curve_of(tmp_path, [0], [[(0, step, step) for step in range(1000)]])
    assert (len(segment.x), segment.mean[-1]) == (MOST_POINTS, 999)


def test_survivors_get_no_curve(tmp_path):
    assert curve_of(tmp_path, [0, FAILED], [[(0, 0, 1)]]) == []
