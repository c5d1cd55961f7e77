"""What a study records about a condition and about each of its learners."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

FORMAT_VERSION = 2


@dataclass
class Condition:
    experiment: str
    name: str  # It is unique within its experiment and data set.
    dataset: str
    strategy: str
    identity: str  # A hash of all that determines the results, less seeds and runtime settings.
    data_digest: str  # Conditions are paired only when this is equal: same examples, same splits.
    classes: list[str]
    settings: dict[str, Any]  # The flattened config, less the keys that this strategy ignores.
    student: str = ""  # A hash of the student's model, optimizer, trainer and view. A control has the same.
    baseline: str | None = None  # The condition that all others are compared with, in place of the defaults.
    baselines: list[str] = field(default_factory=list)  # These are added to the default baselines.
    task: str = "classification"
    metric: str = "accuracy"  # It chooses the epoch and gets the verdict.
    metrics: list[str] = field(default_factory=list)  # Those to report. With none, the task's defaults are.
    agreement: bool = False  # The test labels are another model's answers, so accuracy is agreement with it.
    # Each is {"learners": [{"name", "role", "model", "view"}], "terms": [{"loss", "sources", "weight"}],
    # "labelled": int, "unlabelled": int, "selection": "best" or "last"}.
    lessons: list[dict[str, Any]] = field(default_factory=list)
    unlabeled: int = 0
    subset: bool = False
    data_notes: list[str] = field(default_factory=list)
    environment: dict[str, Any] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=list)  # All that were asked for, finished or not.
    # The study fills in the rest.
    folder: str = ""  # Its name under conditions/, models/ and tensorboard/.
    order: int = 0
    # For each time that it gained seeds: how many had finished, and the `order` of the study's last condition.
    extensions: list[list[int]] = field(default_factory=list)
    lower_is_better: list[str] = field(default_factory=list)  # Such metrics, so that a reader need not import them.
    format_version: int = FORMAT_VERSION

    @property
    def section(self) -> tuple[str, str, str]:
        """Only conditions with the same section are compared."""
        return self.experiment, self.dataset, self.data_digest

    def calls(self, name: str) -> str:
        """A score's name for this condition."""
        return name.replace("accuracy", "agreement") if self.agreement else name


@dataclass
class Result:
    """One learner on one seed. A failed one has an `error` and no scores."""

    role: str  # "student", "teacher", or "reference" for a model that the study adds by itself.
    peer: int
    seed: int
    error: str | None = None
    test_accuracy: float | None = None
    test_loss: float | None = None
    validation_accuracy: float | None = None
    steps: int = 0
    train_seconds: float = 0.0
    labels: int = 0  # The labelled examples that it trained on, which is 0 for a teacher trained elsewhere.
    parameters: int = 0
    model_path: str = ""
    # A point per evaluation: "lesson" (from 0), "step" and "examples" (both counted over all its lessons),
    # "train_loss" (not at a lesson's start), and "validation_<main metric>" and "validation_loss" or, where
    # there is no validation set, "test_<main metric>" and "test_loss". Seeds stop at different steps.
    curve: list[dict[str, float]] = field(default_factory=list)
    version: str = ""  # The release of distill that trained it.
    validation_score: float | None = None  # By the main metric.
    discarded: list[int] = field(default_factory=list)  # Its lessons, from 0, whose starting weights stayed best.
    # The study fills in the test scores by metric, and `Metric.influence` for a user's own metrics.
    scores: dict[str, float] = field(default_factory=dict)
    influence: dict[str, list[float]] = field(default_factory=dict)

    @property
    def learner(self) -> str:
        return f"{self.role}-{self.peer}"


@dataclass
class Outputs:
    """One seed's test or validation examples, which may differ from another seed's."""

    rows: np.ndarray  # Their indices in the data set.
    labels: np.ndarray
    logits: dict[str, np.ndarray]  # By `Result.learner`, each (rows, outputs).
    classes_only: bool = False  # Format 1 kept only the predicted class, which `logits` then marks with a 1.
