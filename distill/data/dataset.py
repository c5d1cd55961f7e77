"""A data set: every example under one index, in the form that a model reads."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from distill.errors import UserError
from distill.tasks.task import CLASSIFICATION, REGRESSION, Task
from distill.tasks.task import UNLABELED as UNLABELED

# A pair of texts is one string with the separator between them, and the sign stands for it among words.
PAIR_SEPARATOR, PAIR_SIGN = "\x1e", "␞"
GATHERED_VALUES, GATHERED_BATCHES = 100_000, 25
ModelInput = Any  # A batch of examples: a tensor, or a dictionary of tensors.


def each(function: Callable[[Tensor], Any], batch: ModelInput) -> ModelInput:
    """Apply a function to a batch's tensor, or to each of its tensors."""
    return function(batch) if isinstance(batch, Tensor) else {key: function(value) for key, value in batch.items()}


def tensors_of(batch: ModelInput) -> list[Tensor]:
    return [batch] if isinstance(batch, Tensor) else list(batch.values())


def tensor_digest(*tensors: Tensor) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def hashes_of(contents: Iterable[bytes]) -> np.ndarray:
    """An int64 for each example, the same in every process."""
    return np.frombuffer(b"".join(hashlib.sha256(content).digest()[:8] for content in contents), "<i8")


def standardised(data: "Dataset") -> "Dataset":
    """A regression's labels scaled by their mean and spread outside the test set. Other tasks stay as they are."""
    if data.task is not REGRESSION:
        return data
    known = data.labels.double().index_fill(0, data.test_rows, torch.nan)
    known = known[~known.isnan()]
    if len(known) < 2 or not known.std() > 0:
        raise UserError(f"The training labels of {data.name} are all the same number, so there is nothing to predict.")
    scale, shift = float(known.std()), float(known.mean())
    return replace(data, labels=((data.labels.double() - shift) / scale).float(), units=(scale, shift))


class Inputs(ABC):
    """Examples in the form that a model reads."""

    # All that `predict` needs to bring new examples into this form. It is saved with each model, as JSON.
    # "kind" is "vector", "image" or "text". Vectors and images have a "shape", and texts a "vocabulary".
    form: dict[str, Any]
    # Each example's length, where batches are padded. Evaluation uses it to batch like with like.
    lengths: Tensor | None = None

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the content."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Tensor) -> ModelInput:
        """The batch of these rows (a 1-D CPU tensor), on the device, without reading anything back from it."""

    @abstractmethod
    def to(self, device: torch.device) -> Self:
        """These inputs, giving their batches on `device`."""

    def batches(self, plan: Iterable[Tensor]) -> Iterator[ModelInput]:
        """`take` for each entry in turn. The plan may be endless. Inputs on disk override this to read ahead."""
        return map(self.take, plan)

    def hashes(self) -> np.ndarray:
        """A number for each example, equal for copies. Zeros that pad an example do not count."""
        batches = map(tensors_of, self.batches(torch.arange(len(self)).split(256)))
        examples = (parts for batch in batches for parts in zip(*(part.cpu().numpy() for part in batch), strict=True))
        return hashes_of(b"".join(part.tobytes().rstrip(b"\0") for part in parts) for parts in examples)


class Tensors(Inputs):
    """Examples that are the rows of one tensor, or of each tensor in a dictionary."""

    def __init__(self, values: Tensor | Mapping[str, Tensor], form: dict[str, Any] | None = None) -> None:
        self.values: ModelInput = values
        self.first = tensors_of(values)[0]
        self.form = form or {"kind": "image" if self.first.ndim == 4 else "vector", "shape": list(self.first.shape[1:])}

    @cached_property
    def digest(self) -> str:
        return tensor_digest(*tensors_of(self.values))

    def __len__(self) -> int:
        return len(self.first)

    def take(self, rows: Tensor) -> ModelInput:
        rows = rows.to(self.first.device, non_blocking=True)
        return each(lambda values: values.index_select(0, rows), self.values)

    def to(self, device: torch.device) -> Self:
        return type(self)(each(lambda values: values.to(device), self.values), self.form)

    def batches(self, plan: Iterable[Tensor]) -> Iterator[ModelInput]:
        """Small batches are gathered many at a time, since a call costs more than its copying."""
        plan = iter(plan)
        if not isinstance(self.values, Tensor):
            yield from map(self.take, plan)
        for first in plan:
            more = min(GATHERED_BATCHES, GATHERED_VALUES // max(1, len(first) * self.first[0].numel()))
            several = [first, *islice(plan, more)]
            yield from self.take(torch.cat(several)).split([len(rows) for rows in several])

    def hashes(self) -> np.ndarray:
        """Where the columns allow few combinations, equal rows are no copies: different examples must coincide."""
        combinations = 1
        for column in (column for values in tensors_of(self.values) for column in values.reshape(len(self), -1).T):
            if self.form["kind"] == "text" or (combinations := combinations * len(column.unique())) > 10 * len(self):
                return super().hashes()
        return hashes_of(f"{self.digest} {row}".encode() for row in range(len(self)))


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a loader returns. Each seed's validation rows are cut from it later, by `distill.data.splits`."""

    name: str
    inputs: Inputs
    labels: Tensor  # For classification, an int64 index into `classes`, or UNLABELED.
    classes: list[str]  # The names of a model's outputs, as the user wrote them.
    test_rows: Tensor  # All other rows are for training.
    subset: bool = False  # It has fewer rows than the publisher's set.
    notes: list[str] = field(default_factory=list)  # Sentences for the report.
    augment: Callable[..., Any] | None = None  # The view of learners that name none.
    texts: Callable[[], Sequence[str]] | None = None  # Reads the raw texts, for a model with its own tokenizer.
    few_labels_view: Callable[..., Any] | None = None  # It stands in for `augment` where labels are scarce.
    task: Task = CLASSIFICATION
    # For regression, `labels` are standardised, and the user's values are labels × scale + shift.
    units: tuple[float, float] = (1.0, 0.0)
    agreement: bool = False  # The labels are another model's answers, so scores measure agreement with it.
    answers: Callable[[], Sequence[str]] | None = None  # Reads each row's cell of the column that teacher=column names.
    texts_digest: str = ""  # A hash of the raw texts, which can change while their tokens stay the same.

    @cached_property
    def digest(self) -> str:
        parts = self.inputs.digest, tensor_digest(self.labels, self.test_rows), self.classes, self.task.name, self.units
        return hashlib.sha256(f"{parts}{self.texts_digest}".encode()).hexdigest()

    def in_units(self, values: Tensor) -> Tensor:
        """Labels or outputs as the user knows them."""
        return values if self.units == (1, 0) else values.double() * self.units[0] + self.units[1]

    @cached_property
    def hashes(self) -> np.ndarray:
        return self.inputs.hashes()
