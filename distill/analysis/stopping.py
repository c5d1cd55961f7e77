"""`seeds=auto`: add seeds until every comparison is decided."""

from collections.abc import Callable, Iterator

from distill.analysis.baselines import find_pairs
from distill.analysis.comparisons import UNDECIDED, compare
from distill.analysis.groups import read_groups
from distill.results.study import Study

AUTO_SEEDS = (6, 8, 10, 15, 20, 30)  # The sequential test can hardly decide anything with fewer than the first.


def all_decided(study: Study) -> bool:
    """Whether no comparison waits for seeds, by the test that stays valid however often this is asked."""
    comparisons = compare(find_pairs(read_groups(study)), sequential=True)
    return not any(one.verdict == UNDECIDED for one in comparisons)


def auto_seeds(study: Callable[[], Study]) -> Iterator[int]:
    """The number of seeds for each round of training. `study` opens the study, once the first round has made it."""
    for seeds in AUTO_SEEDS:
        yield seeds
        if all_decided(study()):
            return
