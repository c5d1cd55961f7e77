"""What a condition is, in sentences made from its lessons."""

from typing import Any

from distill.analysis.sentences import in_prose
from distill.results.runs import RunSet, stored_metric

REFERENCES = {
    "majority": "It learns from the labels alone and gives every example the same answer.",
    "linear": "A linear model learns from the same labelled examples.",
}


def describe(runs: RunSet) -> str:
    condition = runs.condition
    if condition.strategy in REFERENCES:
        return REFERENCES[condition.strategy]
    if not condition.lessons:
        settings = condition.settings
        parts = [f"the {key} {settings[key]}" for key in ("student", "teacher", "loss") if settings.get(key)]
        chosen = any("validation_loss" in point for result in runs.results for point in result.curve[:1])
        start = f"The strategy {condition.strategy}" + (f", with {in_prose(parts)}." if parts else ".")
        return f"{start} {_epoch({'best' if chosen else 'last'}, runs)}"
    known: set[str] = set()
    sentences = [_lesson(lesson, known) for lesson in condition.lessons]
    text = " Then ".join(sentences)
    return f"{text[0].upper()}{text[1:]} {_epoch({lesson['selection'] for lesson in condition.lessons}, runs)}"


def _lesson(lesson: dict[str, Any], known: set[str]) -> str:
    """`known` holds the learners that earlier lessons have introduced."""
    learners = lesson["learners"]
    names = {one["name"] for one in learners}
    models = in_prose(dict.fromkeys(one["model"] for one in learners))
    who = f"the {learners[0]['name']}" if len(learners) == 1 else f"{len(learners)} peers"
    who += "" if names <= known else f" ({models})"
    verb = "learns" if len(learners) == 1 else "learn"
    terms = (
        in_prose(dict.fromkeys(_term(term, names, known) for term in lesson["terms"])) if lesson["terms"] else "labels"
    )
    known |= names
    examples = f"{lesson['labelled']:,} labelled"
    examples += f" and {lesson['unlabelled']:,} unlabelled" if lesson["unlabelled"] else ""
    views = [view for view in dict.fromkeys(one["view"] for one in learners) if view not in (None, "none", "clean")]
    seen = f", seen through the view {in_prose(views)}" if views else ""
    return f"{who} {verb} from {terms}, on {examples} examples{seen}."


def _term(term: dict[str, Any], learning: set[str], known: set[str]) -> str:
    sources = set(term["sources"])
    if not sources:
        source = "the labels"
    elif sources <= learning:
        source = "each other" if len(learning) > 1 else "its own predictions"
    else:
        source = in_prose(f"the {name}" for name in term["sources"])
        source += "" if sources & known else ", used as given"
    weight = "" if term["weight"] == 1 else f", weight {term['weight']:g}"
    return f"{source} ({term['loss']}{weight})"


def _epoch(selections: set[str], runs: RunSet) -> str:
    metric = stored_metric(runs.condition.metric, runs.condition)
    if "best" in selections:
        return f"The epoch with the best validation {metric.title} is kept."
    return "The last epoch is kept."
