"""What a reader must know beside the scores, in sentences that the terminal and the page share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import floor, isfinite, log10

from distill.analysis.comparisons import Comparison
from distill.analysis.groups import Group
from distill.results.settings import swept_keys
from distill.tasks.metrics import Metric
from distill.wording import listed

REFERENCES = {"majority": "the majority guess", "linear": "the linear model"}


def in_prose(words: Iterable[object], room: int = 90) -> str:
    """The words as in a sentence. Those that find no room are counted."""
    texts = [str(word) for word in words]
    fitting = max(1, sum(length <= room for length in accumulate(map(len, texts))))
    *others, last = texts if fitting >= len(texts) - 1 else [*texts[:fitting], f"{len(texts) - fitting} others"]
    return f"{', '.join(others)} and {last}" if others else last


def number(value: float, metric: Metric, sign: str = "") -> str:
    """A score, or a difference of scores, in the metric's unit."""
    if not isfinite(value):
        return ""
    # A metric with a unit of its own may be tiny, and still shows two digits.
    decimals = 2 if metric.scale == 100 else min(max(3, 1 - floor(log10(abs(value) or 1))), 9)
    return f"{metric.scale * value:{sign}z.{decimals}f}".replace("-", "−")


def incomplete(group: Group) -> Iterator[str]:
    """The seeds that failed, whose files are damaged, or that have no result yet."""
    for runs in group.judged:
        name = runs.condition.name
        for error in dict.fromkeys(runs.errors.values()):
            yield f"{name}: {_seeds([seed for seed, other in runs.errors.items() if other == error])} failed: {error}"
        if damaged := [seed for seed in runs.missing if runs.study.damaged(runs.condition, seed)]:
            yield f"{name}: the files of {_seeds(damaged)} are damaged. Rerun its training command to restore them."
        if missing := [seed for seed in runs.missing if seed not in damaged]:
            count = f"{len(missing)} of {len(runs.condition.seeds)}"
            yield f"{name}: {count} seeds missing ({_seeds(missing)}): still running, or stopped early."


def unscored(group: Group) -> Iterator[str]:
    metric = group.metric
    lacking = [(runs, seed) for runs in group.judged for seed in runs.by_seed if not runs.peer_scores(metric, seed)]
    outputs = ((runs, runs.study.outputs(runs.condition, seed)) for runs, seed in lacking if metric.needs_logits)
    if old := dict.fromkeys(runs.condition.name for runs, test in outputs if test and test.classes_only):
        yield f"{metric.name} needs outputs, and distill 0.1.0 stored only the predicted classes for {in_prose(old)}."
    elif names := [runs.condition.name for runs in group.judged if runs.by_seed and not runs.scores(metric)]:
        why = {"agreement": "a teacher's outputs", "churn": "two seeds that share test examples"}
        needed = why.get(metric.name, f"finite outputs and, if it is your own function, --metric {metric.name}")
        yield f"{in_prose(names)}: no score by {metric.name}, which needs {needed}."


def teaching(group: Group) -> Iterator[str]:
    """Lessons that were discarded, and teachers that are weaker than their students."""
    discards: dict[int, list[str]] = {}
    for runs in group.students:
        seeds = Counter(n for peers in runs.by_seed.values() for n in {n for peer in peers for n in peer.discarded})
        for lesson, count in seeds.items():
            discards.setdefault(lesson, []).append(f"{group.name(runs)} on {count} of {len(runs.by_seed)} seeds")
    for lesson, where in sorted(discards.items()):
        yield (
            f"The student's lesson {lesson + 1} was discarded in {in_prose(where, room=10**6)}: "
            "the weights from before it stayed best on validation data."
        )
    metric, weaker = group.metric, dict[str, list[str]]()
    for runs in group.students:
        if runs.teacher and runs.teacher.condition is runs.condition:
            ours, theirs = runs.score(metric)[0], runs.teacher.score(metric)[0]
            if theirs < ours if metric.higher_is_better else theirs > ours:
                weaker.setdefault(number(theirs, metric), []).append(f"{group.name(runs)} ({number(ours, metric)})")
    for score, students in weaker.items():
        yield f"The teacher ({metric.title} {score}) is weaker than its student in {in_prose(students)}."


def against_references(group: Group, comparisons: Sequence[Comparison]) -> str:
    """How the students stand against the majority guess and the linear model."""
    parts = []
    for reference in (runs for runs in group.run_sets if runs.role == "reference"):
        own = [one for one in comparisons if one.other is reference and one.contrast.seeds]
        name = REFERENCES.get(reference.condition.strategy, reference.condition.name)
        name += f" ({number(reference.score(group.metric)[0], group.metric)})"
        behind = [group.name(one.runs) for one in own if one.gain <= 0]
        unproven = [group.name(one.runs) for one in own if one.gain > 0 and one.verdict != "better"]
        if behind:
            parts.append(f"{in_prose(behind)} {'does' if len(behind) == 1 else 'do'} not beat {name}")
        if unproven:
            parts.append(
                f"{in_prose(unproven)} {'is' if len(unproven) == 1 else 'are'} ahead of {name}, with no verdict"
            )
        if ahead := [group.name(one.runs) for one in own if one.verdict == "better"]:
            everyone = len(ahead) == len(own) > 1
            verb = "beats" if everyone or len(ahead) == 1 else "beat"
            parts.append(f"{'every student' if everyone else in_prose(ahead)} {verb} {name}")
    return f"Against the references, {'; '.join(parts)}." if parts else ""


def versions(groups: Sequence[Group]) -> list[str]:
    """Which release of distill made each condition, if there were several."""
    names: dict[str, dict[str, None]] = {}
    for runs in (runs for group in groups for runs in group.judged):
        for result in runs.results:
            version = result.version or str(runs.condition.environment.get("distill"))
            names.setdefault(version, {})[runs.condition.name] = None
    made = "; ".join(f"{version} trained {in_prose(own, room=10**6)}" for version, own in names.items())
    return [f"Several versions of distill made this study: {made}."] if len(names) > 1 else []


def data_versions(groups: Sequence[Group]) -> list[str]:
    """Where conditions are kept apart by their data, though no swept setting says so."""
    places: dict[tuple[str, str], list[Group]] = {}
    for group in groups:
        places.setdefault((group.experiment, group.dataset), []).append(group)
    return [
        f"{experiment} on {dataset} ran on {len(own)} versions of the data, and no comparison crosses them."
        for (experiment, dataset), own in places.items()
        if len(own) > 1
        and not any(key.startswith("dataset.") for key in swept_keys([one.conditions[0] for one in own]))
    ]


def _seeds(seeds: list[int]) -> str:
    return f"seed{'s' * (len(seeds) > 1)} {listed(sorted(seeds), 10)}"
