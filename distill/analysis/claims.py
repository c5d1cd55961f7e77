"""A verdict on each of a paper's claims."""

from dataclasses import dataclass
from math import inf
from typing import Any

import pandas as pd

from distill.analysis.contrasts import Contrast, Test, correct, measure
from distill.analysis.papers import Paper
from distill.tasks.metrics import find_metric

ACCURACY = find_metric("accuracy", "classification")
NOT_RUN = "not run"
COLUMNS = [
    *("experiment", "dataset", "source", "claim", "contrast", "effect", "ci_low", "ci_high", "p_holm", "verdict"),
    *("claimed_low", "claimed_high", "subset", "seeds", "p", "resampled_low", "resampled_high"),
    *("resampling_changes_verdict", "note", "sequential"),
]


@dataclass
class Claim:
    experiment: str
    dataset: str
    source: str  # where the paper makes it
    text: str
    formula: str
    subset: bool
    contrast: Contrast
    test: Test  # Its bounds are the claimed range.

    @property
    def verdict(self) -> str:
        if not self.test.significant:
            return "inconclusive"
        return "supported" if self.test.inside else "contradicted"


def judge(paper: Paper) -> list[Claim]:
    """Every declared claim, whether or not its conditions were run."""
    claims = [
        _claim(paper, experiment, dataset, declared)
        for experiment, section in paper.experiments.items()
        for dataset in paper.datasets
        for declared in section["claims"]
    ]
    correct(((claim.experiment, claim.dataset), claim.test) for claim in claims)
    return claims


def _claim(paper: Paper, experiment: str, dataset: str, declared: dict[str, Any]) -> Claim:
    weights, over = declared["contrast"], declared.get("over", 1)
    terms = []
    for reference, weight in weights.items():
        elsewhere, _, name = reference.rpartition("/")
        if runs := paper.find(elsewhere or experiment, dataset, name):
            terms.append((weight / over, runs))
    contrast = measure(terms, ACCURACY) if len(terms) == len(weights) else Contrast(note=NOT_RUN)
    test = Test(contrast.estimate, _bounds(declared, paper.declared["margin"]))
    subset = any(runs.condition.subset for _, runs in terms)
    section = paper.experiments[experiment]
    source = f"Figure {section['figure']}" if "figure" in section else f"{section['title']}, {dataset}"
    source += " (subset)" if subset else ""
    return Claim(experiment, dataset, source, declared["claim"], _formula(weights, over), subset, contrast, test)


def _bounds(declared: dict[str, Any], margin: float) -> tuple[float, float]:
    """Where the claim puts the true value, as fractions."""
    low, high = {
        "greater": (declared.get("than", 0), inf),
        "equivalent": (-margin, margin),
        "between": declared.get("bounds", ()),
    }[declared["test"]]
    return low / 100, high / 100


def _formula(weights: dict[str, float], over: int) -> str:
    terms = (
        f"{'+' if weight > 0 else '-'} {f'{abs(weight):g} * ' if abs(weight) != 1 else ''}{name}"
        for name, weight in weights.items()
    )
    total = " ".join(terms).removeprefix("+ ")
    return total if over == 1 else f"({total}) / {over}"


def claims_frame(claims: list[Claim]) -> pd.DataFrame:
    rows = [
        {"experiment": one.experiment, "dataset": one.dataset, "source": one.source, "subset": one.subset}
        | {"claim": one.text, "contrast": one.formula, "effect": one.contrast.mean}
        | {"claimed_low": one.test.bounds[0], "claimed_high": one.test.bounds[1]}
        | one.contrast.columns(one.test, one.verdict)
        for one in claims
    ]
    return pd.DataFrame(rows, columns=COLUMNS)
