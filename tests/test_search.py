import math

import pytest

from distill.results.records import Result
from distill.runner.search import validation_score
from distill.tasks.metrics import find_metric


@pytest.mark.parametrize("failed", [None, math.nan])
@pytest.mark.parametrize(("name", "poor"), [("pearson", -0.9), ("rmse", 1e9)])
def test_a_failed_trial_loses_to_any_that_ended(name, poor, failed):
    metric = find_metric(name, "regression")
    ended, diverged = ([Result("student", 0, 0, validation_score=score)] for score in (poor, failed))
    assert validation_score(diverged, metric) < validation_score(ended, metric)
