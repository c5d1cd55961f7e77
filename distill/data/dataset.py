"""A data set: every example under one index, and each seed's split of those indices."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Self

import torch
from torch import Tensor

UNLABELED = -1
NOISE_WIDTH = 4
GATHERED = 100_000  # values


def tensor_digest(*tensors: Tensor) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


class Inputs(ABC):
    """Examples in the form that a model reads."""

    # All that `predict` needs to bring new examples into this form, as JSON; saved with each model.
    # "kind" is "vector", "image" or "text". Vectors and images have "shape", texts "vocabulary".
    form: dict[str, Any]

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash of the content."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Tensor) -> Tensor:
        """The batch of these rows (a 1-D CPU tensor), on the device, without reading anything back from it."""

    @abstractmethod
    def to(self, device: torch.device) -> Self:
        """These inputs, giving their batches on `device`."""

    def batches(self, plan: Iterable[Tensor]) -> Iterator[Tensor]:
        """`take` for each entry in turn. Inputs on disk override this to read ahead."""
        return map(self.take, plan)


class Tensors(Inputs):
    """Examples that are the rows of one tensor."""

    def __init__(self, values: Tensor, form: dict[str, Any] | None = None) -> None:
        self.values = values
        self.form = form or {"kind": "image" if values.ndim == 4 else "vector", "shape": list(values.shape[1:])}

    @cached_property
    def digest(self) -> str:
        return tensor_digest(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Tensor) -> Tensor:
        return self.values.index_select(0, rows.to(self.values.device, non_blocking=True))

    def to(self, device: torch.device) -> Self:
        return type(self)(self.values.to(device), self.form)

    def batches(self, plan: Iterable[Tensor]) -> Iterator[Tensor]:
        """Small batches are gathered many at a time, since a call costs more than its copying."""
        plan = iter(plan)
        for first in plan:
            several = [first, *islice(plan, GATHERED // max(1, len(first) * self.values[0].numel()))]
            yield from self.take(torch.cat(several)).split([len(rows) for rows in several])


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a loader returns. Each seed's validation rows are cut from it later, by `distill.data.splits`."""

    name: str
    inputs: Inputs
    labels: Tensor  # int64, an index into `classes`, or UNLABELED
    classes: list[str]  # as the user wrote them
    test_rows: Tensor  # int64; all other rows are for training
    subset: bool = False  # fewer rows than the publisher's set
    notes: list[str] = field(default_factory=list)  # sentences for the report
    # Maps a training batch and uniform noise (batch × NOISE_WIDTH, its only randomness) to a new view.
    augment: Callable[[Tensor, Tensor], Tensor] | None = None
    # The raw texts by row, read on demand, for a teacher with its own tokenizer.
    texts: Callable[[], Sequence[str]] | None = None

    @cached_property
    def digest(self) -> str:
        parts = self.inputs.digest, tensor_digest(self.labels, self.test_rows), self.classes, bool(self.augment)
        return hashlib.sha256(repr(parts).encode()).hexdigest()
