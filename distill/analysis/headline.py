"""What won, by how much and over which control, on each data set and across them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from math import comb, inf, isnan

import numpy as np
import pandas as pd

from distill.analysis.baselines import CONTROLS
from distill.analysis.comparisons import Comparison, compare
from distill.analysis.groups import Group
from distill.analysis.sentences import number
from distill.analysis.statistics import ALPHA
from distill.results.runs import RunSet, mean_and_margin

LEADERS = 3
ACROSS = ["experiment", "condition", "baseline", "metric", "datasets", "wins", "losses", "gain", "ci_low", "ci_high"]


def ranked(group: Group) -> list[RunSet]:
    """The students that have a score, the best first."""
    scores = {runs: runs.score(group.metric)[0] for runs in group.students}
    scored = [runs for runs, score in scores.items() if not isnan(score)]
    return sorted(scored, key=scores.__getitem__, reverse=group.metric.higher_is_better)


def compare_leaders(group: Group, compared: Sequence[Comparison], margin: float) -> list[Comparison]:
    """The best few students against each other.

    The test scores picked them, so a pair that was not planned is corrected for all that could have been picked.
    """
    students, found = ranked(group), []
    for runs, other in combinations(students[:LEADERS], 2):
        if planned := [one for one in compared if {one.runs, one.other} == {runs, other}]:
            found.append(planned[0])
            continue
        [one], possible = compare([(group, runs, other)], margin), comb(len(students), 2)
        one.alpha = ALPHA / possible
        for test in one.differs, one.equivalent:
            test.p_holm = float(np.minimum(test.p * possible, 1))
        found.append(one)
    return found


def headline(group: Group, compared: Sequence[Comparison], leaders: Sequence[Comparison]) -> str:
    students, metric = ranked(group), group.metric
    if not students:
        return ""
    best = students[0]
    score = number(best.score(metric)[0], metric) + "\N{NO-BREAK SPACE}%" * (metric.scale == 100)
    if len(students) == 1:
        return f"{group.name(best)} has a test {metric.title} of {score}."
    parts = [f"{group.name(best)} has the best test {metric.title}, {score}."]
    trials = {runs: against_strongest_control([one for one in compared if one.runs is runs]) for runs in students}
    methods = [one for runs, one in trials.items() if one and runs.condition.strategy not in CONTROLS]
    winners = [one for one in methods if one.verdict == "better"]
    said = winners[:1] or methods[:1]
    for one in said:
        kind = "control" if _is_with_control(one) else "baseline"
        parts.append(_in_words(one, "It" if one.runs is best else group.name(one.runs), f"its strongest {kind}, "))
    if leaders and all(leaders[0] is not one for one in said):
        one, still_best = leaders[0], all(one.runs is best for one in [leaders[0], *said])
        subject = "It" if still_best else group.name(one.runs)
        parts.append(_in_words(one, subject, "the runner-up, " * (one.runs is best)))
    if methods and not winners and all(one.verdict for one in methods):
        parts.insert(0, "No method is shown to beat its controls.")
    return " ".join(parts)


def against_strongest_control(own: list[Comparison]) -> Comparison | None:
    """A condition's comparison with the control that it does worst against, or with any baseline if it has none."""
    measured = [one for one in own if one.contrast.seeds]
    controls = [one for one in measured if _is_with_control(one)]
    return min(controls or measured, key=lambda one: (one.verdict == "better", one.gain), default=None)


def _is_with_control(one: Comparison) -> bool:
    """Self-training is a method, and also the control of peers."""
    return one.other.condition.strategy in (*CONTROLS, "self_training")


def _in_words(one: Comparison, subject: str, title: str) -> str:
    other = title + one.group.name(one.other)
    metric, margin = one.group.metric, one.contrast.margin
    size = number(abs(one.gain), metric) + (f" ± {number(margin, metric)}" if margin < inf else "")
    size += " points" * (metric.scale == 100)
    verb = {"better": "beats", "worse": "loses to"}.get(one.verdict, "leads" if one.gain > 0 else "trails")
    ending = {"better": "", "worse": "", "equivalent": ", which makes them equivalent"}
    unproven = f", which is undecided ({one.advice or one.contrast.note})"
    if one.gain == 0:
        return f"{subject} ties with {other}."
    return f"{subject} {verb} {other}{',' * bool(title)} by {size}{ending.get(one.verdict, unproven)}."


def across_datasets(compared: Sequence[Comparison]) -> pd.DataFrame:
    """Each pair's wins, losses and mean gain, with the data set as the unit.

    A metric with a unit of its own gives its gain as a share of the baseline's score.
    """
    pairs = defaultdict(list)
    for one in compared:
        if one.contrast.seeds:
            metric = one.runs.condition.calls(one.group.metric.name)
            pairs[one.group.experiment, one.condition, one.baseline, metric].append(one)
    rows = []
    for key, own in pairs.items():
        if len(own) > 1:
            by = own[0].group.metric
            gains = [one.gain / (1 if by.scale == 100 else abs(one.other.score(by)[0]) or inf) for one in own]
            mean, margin = mean_and_margin(np.array(gains))
            counts = (sum(one.verdict == verdict for one in own) for verdict in ("better", "worse"))
            rows.append([*key, len(own), *counts, mean, mean - margin, mean + margin])
    return pd.DataFrame(rows, columns=ACROSS)
