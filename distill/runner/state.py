"""Where a learner stands on one seed, and how a finished lesson is kept in the store."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from distill.plan.lessons import Learner
from distill.results.records import Result

RECORD, OUTPUTS = "record.json", "outputs.safetensors"


@dataclass(frozen=True)
class LearnerState:
    key: str = ""  # A hash of all that made it. It is empty before the first lesson.
    model: Path | None = None
    lessons: int = 0
    examples: int = 0
    outputs: dict[str, Tensor] = field(default_factory=dict)  # For the "test" and the "validation" rows.
    result: Result = field(default_factory=lambda: Result("", 0, 0))

    def failed(self, error: str) -> "LearnerState":
        earlier = self.result
        result = Result("", 0, 0, error, steps=earlier.steps, train_seconds=earlier.train_seconds, curve=earlier.curve)
        return LearnerState(result=result)


States = dict[Learner, LearnerState]  # One seed's.


def write_record(folder: Path, record: dict[str, Any], outputs: Sequence[dict[str, Tensor]]) -> None:
    """`record` has the lesson's "error" and "seconds", and an entry in "learners" for each of `outputs`."""
    (folder / RECORD).write_text(json.dumps(record))
    flat = {f"{number} {split}": own[split].clone() for number, own in enumerate(outputs) for split in own}
    (folder / OUTPUTS).write_bytes(safetensors.torch.save({name: values.contiguous() for name, values in flat.items()}))


def after_lesson(folder: Path, learners: Sequence[Learner], before: States) -> States:
    """The learners' states once the lesson that is stored in `folder` is added to their earlier ones."""
    record = json.loads((folder / RECORD).read_bytes())
    outputs = safetensors.torch.load((folder / OUTPUTS).read_bytes())
    after = {}
    for number, (learner, own) in enumerate(zip(learners, record["learners"], strict=True)):
        state = before.get(learner, LearnerState())
        earlier = state.result
        curve = earlier.curve + [
            point
            | {"lesson": state.lessons, "step": earlier.steps + point["step"]}
            | {"examples": state.examples + point["examples"]}
            for point in own["curve"]
        ]
        last = curve[-1] if curve else {"step": 0, "examples": 0}
        result = replace(
            earlier,
            curve=curve,
            steps=int(last["step"]),
            train_seconds=earlier.train_seconds + record["seconds"],
            labels=max(earlier.labels, own["labels"]),
            parameters=own["parameters"],
            discarded=earlier.discarded + [state.lessons] * own["discarded"],
        )
        logits = {name.split()[1]: values for name, values in sorted(outputs.items()) if name.split()[0] == str(number)}
        model = folder / str(number)
        state = LearnerState(f"{folder.name}/{number}", model, state.lessons + 1, int(last["examples"]), logits, result)
        after[learner] = state.failed(record["error"]) if record["error"] else state
    return after
