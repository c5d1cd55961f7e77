"""What a study records about a condition and about each of its learners."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Condition:
    experiment: str
    name: str  # unique within its experiment and data set
    dataset: str
    strategy: str
    identity: str  # a hash of all that determines the results, less seeds and runtime settings
    data_digest: str  # conditions are paired only when this is equal: same examples, same splits
    classes: list[str]
    settings: dict[str, Any]  # the flattened config, less the keys that this strategy ignores
    student: str = ""  # a hash of the student's model, optimizer, trainer and code; a control has the same
    baseline: str | None = None  # the condition that its config wants all others compared with
    subset: bool = False
    data_notes: list[str] = field(default_factory=list)
    environment: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=list)  # all that were asked for, finished or not
    folder: str = ""  # its name under conditions/, models/ and tensorboard/
    order: int = 0  # its place among the study's conditions


@dataclass
class Result:
    """One learner on one seed. A failed one has an `error` and no scores."""

    role: str  # "student" or "teacher"
    peer: int
    seed: int
    error: str | None = None
    test_accuracy: float | None = None
    test_loss: float | None = None
    validation_accuracy: float | None = None
    steps: int = 0
    train_seconds: float = 0.0
    labels: int = 0  # labelled examples that it trained on; 0 for a teacher trained elsewhere
    parameters: int = 0
    model_path: str = ""
    # A point per evaluation: "lesson" (from 0), "step" and "examples" (both counted over all its lessons),
    # "train_loss" (not at a lesson's start), and "validation_accuracy" and "validation_loss" or, where
    # there is no validation set, "test_accuracy" and "test_loss". Seeds stop at different steps.
    curve: list[dict[str, float]] = field(default_factory=list)

    @property
    def learner(self) -> str:
        return f"{self.role}-{self.peer}"


@dataclass
class Predictions:
    """One seed's test examples, which may differ from another seed's."""

    rows: np.ndarray  # their indices in the data set
    labels: np.ndarray
    predicted: dict[str, np.ndarray]  # class indices, by `Result.learner`
