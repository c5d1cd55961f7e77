"""Tables of text for people to read, shared by the page, the Markdown and LaTeX files and the terminal."""

from collections import Counter
from math import inf, isnan

import pandas as pd

from distill.analysis.claims import ACCURACY, NOT_RUN, Claim
from distill.analysis.comparisons import Comparison
from distill.analysis.contrasts import Contrast
from distill.analysis.groups import Group
from distill.analysis.papers import Paper
from distill.analysis.sentences import number
from distill.results.runs import RunSet
from distill.tasks.metrics import Metric


def heading(metric: Metric) -> str:
    return metric.title[0].upper() + metric.title[1:] + (" (%)" if metric.scale > 1 else "")


def score_table(group: Group, published: dict[RunSet, str]) -> pd.DataFrame:
    """Each model's score beside what it cost. Costs are one learner's, on one seed."""
    rows = []
    for whole in group.run_sets:
        role = whole.role if whole.learners < 2 else f"{whole.learners} {whole.role}s"
        parts = {f"{whole.role} {peer}": part for peer, part in whole.unlike_peers().items()}
        for name, runs in {role: whole, **parts}.items():
            finished, asked = len(runs.by_seed), len(runs.condition.seeds)
            rows.append(
                {
                    "Condition": runs.condition.name,
                    "Model": name,
                    "Seeds": str(asked) if finished == asked else f"{finished}/{asked}",
                    heading(group.metric): score(runs, group.metric),
                    "Published": published.get(runs, ""),
                    "Test loss": _number(runs.score("test_loss")[0], ".3f"),
                    "Parameters": "" if parts and runs is whole else _number(runs.cost("parameters"), ",.0f"),
                    "Labels": _number(runs.cost("labels"), ",.0f"),
                    "Steps": _number(runs.cost("steps"), ",.0f"),
                    "Training (s)": _number(runs.cost("train_seconds"), ",.2f"),
                }
            )
    return _without_blank_columns(rows)


def comparison_table(comparisons: list[Comparison]) -> pd.DataFrame:
    rows = [
        {
            "Condition": one.condition,
            "Baseline": one.baseline,
            "Verdict": one.verdict or "no verdict",
            **_measured(one.contrast, "Difference", one.group.metric),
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
            **_measured(one.contrast, "Effect", ACCURACY),
        }
        for one in claims
    ]
    return _without_blank_columns(rows)


def published_table(paper: Paper) -> pd.DataFrame:
    """The text paper's Table 1, with our row above each of its own."""
    published, rows = paper.declared["rows"], []
    for experiment, section in paper.experiments.items():
        for name, theirs in published.items():
            run_sets = {dataset: paper.find(experiment, dataset, name) for dataset in paper.datasets}
            start = {"Model": section["title"], "Strategy": name}
            if theirs or any(run_sets.values()):
                ours = {dataset: _marked(runs) if runs else NOT_RUN for dataset, runs in run_sets.items()}
                rows.append({**start, "Source": "ours", **ours})
            if theirs == name:
                figures = {dataset: section["published"][dataset][theirs] for dataset in paper.datasets}
                rows.append({**start, "Source": "published", **figures})
    return pd.DataFrame(rows)


def tally(claims: list[Claim]) -> str:
    counts = Counter(NOT_RUN if claim.contrast.note == NOT_RUN else claim.verdict for claim in claims)
    kinds = [kind for kind in ("supported", "contradicted", "inconclusive", NOT_RUN) if counts[kind]]
    return f"{len(claims)} claims: {', '.join(f'{counts[kind]} {kind}' for kind in kinds)}."


def score(runs: RunSet, metric: Metric) -> str:
    if runs.errors:
        return f"{len(runs.errors)} failed"
    return with_margin(*runs.score(metric), metric) or "no result"


def with_margin(mean: float, margin: float, metric: Metric, sign: str = "") -> str:
    return number(mean, metric, sign) + ("" if isnan(margin) else f" ± {number(margin, metric)}")


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else _number(p, ".3f")


def _marked(runs: RunSet) -> str:
    marks = ["subset"] * runs.condition.subset + ["seeds missing"] * bool(runs.missing and runs.by_seed)
    return score(runs, ACCURACY) + (f" ({', '.join(marks)})" if marks else "")


def _measured(contrast: Contrast, name: str, metric: Metric) -> dict[str, str]:
    notes = [contrast.note, "may not hold on other test examples" if contrast.fragile else ""]
    return {
        name: number(contrast.mean, metric, "+"),
        "95 % interval": _interval(contrast.mean, contrast.margin, metric),
        "p (Holm)": _p_text(contrast.p_holm),
        "Seeds": str(contrast.seeds or ""),
        "Test examples resampled": _interval(contrast.mean, contrast.resampled_margin, metric),
        "Note": "; ".join(filter(None, notes)),
    }


def _claimed(low: float, high: float) -> str:
    start = _number(100 * low, "g")
    return f"over {start}" if high == inf else f"{start} to {100 * high:g}"


def _interval(mean: float, margin: float, metric: Metric) -> str:
    return "" if isnan(margin) else f"[{number(mean - margin, metric, '+')}, {number(mean + margin, metric, '+')}]"


def _number(value: float, form: str) -> str:
    return "" if isnan(value) else format(value, form).replace("-", "−")


def _without_blank_columns(rows: list[dict[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[name for name in rows[0] if any(row[name] for row in rows)], dtype=object)
