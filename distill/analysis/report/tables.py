"""Tables of text for people to read, shared by the page, the Markdown and LaTeX files and the terminal."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from math import inf, isnan

import pandas as pd

from distill.analysis.claims import ACCURACY, NOT_RUN, Claim
from distill.analysis.comparisons import Comparison
from distill.analysis.contrasts import Contrast, Test
from distill.analysis.papers import Paper
from distill.analysis.sections import Section
from distill.analysis.sentences import number
from distill.results.runs import RunSet
from distill.tasks.metrics import Metric

INTERVAL = "95 % interval"


def heading(metric: Metric) -> str:
    title = metric.title if "." in metric.title else metric.title[0].upper() + metric.title[1:]
    return title + (" (%)" if metric.scale == 100 else "")


def score_table(section: Section, published: dict[RunSet, str]) -> pd.DataFrame:
    """Each model's score beside what it cost. Costs are one learner's, on one seed."""
    rows = []
    for start, runs in _models(section):
        finished, asked = len(runs.by_seed), len(runs.condition.seeds)
        rows.append(
            {
                **start,
                "Seeds": str(asked) if finished == asked else f"{finished}/{asked}",
                heading(section.metric): score(runs, section.metric),
                "Published": published.get(runs, "") if section.metric.name == "accuracy" else "",
                "Parameters": "" if runs.unlike_peers() else _number(runs.cost("parameters"), ",.0f"),
                "Labels seen": _number(runs.cost("labels"), ",.0f"),
                "Steps": _number(runs.cost("steps"), ",.0f"),
                "Share of training (s)": _number(runs.cost("train_seconds"), ",.2f"),
            }
        )
    return _without_blank_columns(rows)


def metric_table(section: Section) -> pd.DataFrame:
    metrics = {metric.name: metric for group in section.groups for metric in group.metrics}.values()
    rows = [
        start | {heading(metric): number(runs.score(metric)[0], metric) for metric in metrics}
        for start, runs in _models(section)
    ]
    return _without_blank_columns(rows)


def _models(section: Section) -> Iterator[tuple[dict[str, str], RunSet]]:
    """The first cells of a row for each run set, and for each of its peers if they are unlike."""
    for whole in (runs for group in section.groups for runs in group.run_sets):
        role = whole.role if whole.learners < 2 else f"{whole.learners} {whole.role}s"
        parts = {f"{whole.role} {peer}": part for peer, part in whole.unlike_peers().items()}
        for name, runs in {role: whole, **parts}.items():
            yield section.place(runs.condition) | {"Condition": section.label(runs.condition), "Model": name}, runs


def sweep_table(section: Section) -> pd.DataFrame:
    """A column for each value of the swept setting. A condition that ignores it has one score for all."""
    rows = []
    for dataset in section.datasets:
        for label, line in section.lines(dataset).items():
            start = ({"Data set": dataset} if len(section.datasets) > 1 else {}) | {"Condition": label}
            found = {x: line.get(x) or line.get("") for x in section.x_values()}
            rows.append(start | {x: score(runs, section.metric) if runs else "" for x, runs in found.items()})
    return pd.DataFrame(rows, dtype=object)


def comparison_table(section: Section, comparisons: Iterable[Comparison]) -> pd.DataFrame:
    rows = [
        {
            **section.place(one.runs.condition),
            "Condition": section.label(one.runs.condition),
            "Baseline": _baseline(section, one),
            **_measured(one.contrast, one.differs, "Difference", section.metric),
            "Verdict": one.verdict or "no verdict",
            "Note": one.note,
        }
        for one in comparisons
        if one.group in section.groups
    ]
    return _without_blank_columns(rows)


def _baseline(section: Section, one: Comparison) -> str:
    ours, theirs = (section.place(runs.condition) for runs in (one.runs, one.other))
    elsewhere = [f"{key}={value}" for key, value in theirs.items() if value not in ("", ours[key])]
    taken = {section.label(condition) for condition in one.group.conditions}
    return " ".join([_shortened(section.label(one.other.condition), one.condition, taken), *elsewhere])


def dataset_table(across: pd.DataFrame) -> pd.DataFrame:
    rows = [
        {
            "Experiment": row.experiment if across.experiment.nunique() > 1 else "",
            "Metric": row.metric if across.metric.nunique() > 1 else "",
            "Condition": row.condition,
            "Baseline": _shortened(row.baseline, row.condition, {*across.baseline, *across.condition}),
            **{"Data sets": str(row.datasets), "Wins": str(row.wins), "Losses": str(row.losses)},
            "Mean gain": number(row.gain, ACCURACY, "+"),
            INTERVAL: _interval(row.gain, row.ci_high - row.gain, ACCURACY),
        }
        for row in across.itertuples()
    ]
    return _without_blank_columns(rows)


def _shortened(baseline: str, condition: str, taken: Container[str]) -> str:
    """A baseline's name less the settings that it shares with the condition, unless that is another's name."""
    short = " ".join(word for word in baseline.split(" ") if "=" not in word or word not in condition.split(" "))
    return baseline if short in taken else short


def claim_table(claims: list[Claim]) -> pd.DataFrame:
    rows = [
        {
            "Source": one.source,
            "Claim": one.text,
            "Claimed": _claimed(*one.test.bounds),
            **_measured(one.contrast, one.test, "Effect", ACCURACY),
            "Verdict": one.verdict,
            "Note": one.contrast.note,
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
    return number(mean, metric, sign) + (f" ± {number(margin, metric)}" if margin < inf else "")


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else _number(p, ".3f")


def _marked(runs: RunSet) -> str:
    marks = ["subset"] * runs.condition.subset + ["seeds missing"] * bool(runs.missing and runs.by_seed)
    return score(runs, ACCURACY) + (f" ({', '.join(marks)})" if marks else "")


def _measured(contrast: Contrast, test: Test, name: str, metric: Metric) -> dict[str, str]:
    return {
        name: number(contrast.mean, metric, "+"),
        INTERVAL: _interval(contrast.mean, contrast.margin, metric),
        "p (Holm)": _p_text(test.p_holm),
        "Seeds": str(contrast.seeds or ""),
    }


def _claimed(low: float, high: float) -> str:
    start = _number(100 * low, "g")
    return f"over {start}" if high == inf else f"{start} to {100 * high:g}"


def _interval(mean: float, margin: float, metric: Metric) -> str:
    if margin == inf:
        return "unbounded"
    return "" if isnan(margin) else f"[{number(mean - margin, metric, '+')}, {number(mean + margin, metric, '+')}]"


def _number(value: float, form: str) -> str:
    return "" if isnan(value) else format(value, form).replace("-", "−")


def _without_blank_columns(rows: list[dict[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(
        rows, columns=[name for name in (rows or [{}])[0] if any(row[name] for row in rows)], dtype=object
    )
