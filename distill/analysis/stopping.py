"""`seeds=auto`: add seeds until every comparison is decided."""

from distill.analysis.baselines import find_pairs
from distill.analysis.comparisons import UNDECIDED, compare
from distill.analysis.groups import read_groups
from distill.results.study import Study


def all_decided(study: Study, seeds: int) -> bool:
    """Whether no comparison waits for more than these seeds, by the test that holds however often this is asked.

    A condition with fewer seeds is no part of the running command, so nothing waits for it.
    """
    comparisons = compare(find_pairs(read_groups(study)), sequential=True)
    growing = (one for one in comparisons if all(len(runs.condition.seeds) >= seeds for runs in (one.runs, one.other)))
    return not any(one.verdict == UNDECIDED for one in growing)
