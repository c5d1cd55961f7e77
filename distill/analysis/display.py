"""Tables of text for people to read, shared by the page, the Markdown and LaTeX files and the terminal."""

from collections import Counter
from math import inf, isnan

import pandas as pd

from distill.analysis.claims import NOT_RUN, Claim
from distill.analysis.comparisons import Comparison
from distill.analysis.contrasts import Contrast
from distill.analysis.groups import Group
from distill.analysis.papers import Paper
from distill.results.cells import Cell


def accuracy_table(group: Group, published: dict[Cell, str]) -> pd.DataFrame:
    """Each model's accuracy beside what it cost. Costs are one learner's, on one seed."""
    rows = []
    for whole in group.cells:
        role = whole.role if whole.learners < 2 else f"{whole.learners} {whole.role}s"
        parts = {f"{whole.role} {peer}": part for peer, part in whole.unlike_peers().items()}
        for name, cell in {role: whole, **parts}.items():
            finished, asked = len(cell.by_seed), len(cell.condition.seeds)
            rows.append(
                {
                    "Condition": cell.condition.name,
                    "Model": name,
                    "Seeds": str(asked) if finished == asked else f"{finished}/{asked}",
                    "Accuracy (%)": accuracy(cell),
                    "Published": published.get(cell, ""),
                    "Test loss": _number(cell.score("test_loss")[0], ".3f"),
                    "Parameters": "" if parts and cell is whole else _number(cell.cost("parameters"), ",.0f"),
                    "Labels": _number(cell.cost("labels"), ",.0f"),
                    "Steps": _number(cell.cost("steps"), ",.0f"),
                    "Training (s)": _number(cell.cost("train_seconds"), ",.2f"),
                }
            )
    return _without_blank_columns(rows)


def comparison_table(comparisons: list[Comparison]) -> pd.DataFrame:
    rows = [
        {
            "Condition": one.condition,
            "Baseline": one.baseline,
            "Verdict": one.verdict or "no verdict",
            **_measured(one.contrast, "Difference"),
        }
        for one in comparisons
    ]
    return _without_blank_columns(rows)


def claim_table(claims: list[Claim]) -> pd.DataFrame:
    rows = [
        {
            "Source": one.source,
            "Claim": one.text,
            "Verdict": one.verdict,
            "Claimed": _claimed(*one.contrast.bounds),
            **_measured(one.contrast, "Effect"),
        }
        for one in claims
    ]
    return _without_blank_columns(rows)


def published_table(paper: Paper) -> pd.DataFrame:
    """The text paper's Table 1, with our row above each of its own."""
    published, rows = paper.declared["rows"], []
    for experiment, section in paper.experiments.items():
        for name, theirs in published.items():
            cells = {dataset: paper.cell(experiment, dataset, name) for dataset in paper.datasets}
            start = {"Model": section["title"], "Strategy": name}
            if theirs or any(cells.values()):
                ours = {dataset: _marked(cell) if cell else NOT_RUN for dataset, cell in cells.items()}
                rows.append({**start, "Source": "ours", **ours})
            if theirs == name:
                figures = {dataset: section["published"][dataset][theirs] for dataset in paper.datasets}
                rows.append({**start, "Source": "published", **figures})
    return pd.DataFrame(rows)


def tally(claims: list[Claim]) -> str:
    counts = Counter(NOT_RUN if claim.contrast.note == NOT_RUN else claim.verdict for claim in claims)
    kinds = [kind for kind in ("supported", "contradicted", "inconclusive", NOT_RUN) if counts[kind]]
    return f"{len(claims)} claims: {', '.join(f'{counts[kind]} {kind}' for kind in kinds)}."


def accuracy(cell: Cell) -> str:
    if cell.errors:
        return f"{len(cell.errors)} failed"
    return with_margin(*cell.score("test_accuracy")) or "no result"


def with_margin(mean: float, margin: float, sign: str = "") -> str:
    return _number(100 * mean, f"{sign}z.2f") + ("" if isnan(margin) else f" ± {100 * margin:.2f}")


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else _number(p, ".3f")


def _marked(cell: Cell) -> str:
    marks = ["subset"] * cell.condition.subset + ["seeds missing"] * bool(cell.missing and cell.by_seed)
    return accuracy(cell) + (f" ({', '.join(marks)})" if marks else "")


def _measured(contrast: Contrast, name: str) -> dict[str, str]:
    notes = [contrast.note, "may not hold on other test examples" if contrast.fragile else ""]
    return {
        name: _number(100 * contrast.mean, "+z.2f"),
        "95 % interval": _interval(contrast.mean, contrast.margin),
        "p (Holm)": _p_text(contrast.p_holm),
        "Seeds": str(contrast.seeds or ""),
        "Test examples resampled": _interval(contrast.mean, contrast.resampled_margin),
        "Note": "; ".join(filter(None, notes)),
    }


def _claimed(low: float, high: float) -> str:
    start = _number(100 * low, "g")
    return f"over {start}" if high == inf else f"{start} to {100 * high:g}"


def _interval(mean: float, margin: float) -> str:
    if isnan(margin):
        return ""
    return f"[{_number(100 * (mean - margin), '+.2f')}, {_number(100 * (mean + margin), '+.2f')}]"


def _number(value: float, form: str) -> str:
    return "" if isnan(value) else format(value, form).replace("-", "−")


def _without_blank_columns(rows: list[dict[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[name for name in rows[0] if any(row[name] for row in rows)], dtype=object)
