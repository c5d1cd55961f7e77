"""What a model may offer beyond `forward`. Each part is optional, and `docs/extending.md` describes them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from torch import Tensor

from distill.data.dataset import Dataset, Inputs


@dataclass(frozen=True)
class Seen:
    """The examples that a loaded model learnt from, directly or through its teachers. It is the module's `seen`."""

    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    samples: Sequence[Sequence[int]] = ()  # Format 1 kept only a sample, hashed in the model's own input form.


@runtime_checkable
class AcceptsKinds(Protocol):
    """The class names the kinds of input that it reads, so that a misfit gets a plain message."""

    accepts: Sequence[str]


@runtime_checkable
class NamesLayers(Protocol):
    """The model says which module paths the names `pooled`, `hint` and so on stand for."""

    layers: Mapping[str, list[str]]


@runtime_checkable
class Prepares(Protocol):
    """A fresh model sets itself up from the data, for example by loading word vectors."""

    def prepare(self, data: Dataset) -> None: ...


@runtime_checkable
class OwnInputs(Protocol):
    """The model reads the examples in a form of its own, such as its own tokenizer's."""

    def own_inputs(self, data: Dataset) -> Inputs: ...


@runtime_checkable
class EncodesTexts(Protocol):
    """A text model with inputs of its own also makes them from new texts."""

    def encode(self, texts: Sequence[str]) -> Inputs: ...


@runtime_checkable
class ExportsTokenizer(Protocol):
    """A text model with inputs of its own gives a `tokenizers` file whose cut and padded ids are those inputs."""

    def tokenizer_json(self) -> str: ...


@runtime_checkable
class HasDigest(Protocol):
    """A hash of what the model was loaded from, which is quicker to get than a hash of its weights."""

    @property
    def digest(self) -> str: ...


@runtime_checkable
class CachesLogits(Protocol):
    """A slow text model has its own way to the logits that it teaches with, which outlast the study."""

    def cached_logits(self, data: Dataset, rows: Tensor) -> Tensor: ...


@runtime_checkable
class FitsItself(Protocol):
    """The model learns from labels by a method of its own, such as a linear solver, and not in the training loop."""

    def fit_to_labels(self, inputs: Inputs, rows: Tensor, labels: Tensor, unlabeled: Tensor) -> None:
        """`labels` belong to `rows`. The model may also read the `unlabeled` rows, and no others."""


@runtime_checkable
class SavesExtras(Protocol):
    """The model keeps files beside its weights, such as a tokenizer, and is rebuilt from them."""

    def save_extras(self, folder: Path) -> None: ...

    @classmethod
    def from_saved(cls, folder: Path, **arguments: Any) -> Self: ...


@runtime_checkable
class HasNotes(Protocol):
    """Sentences for the report, such as how a teacher's file was read."""

    notes: list[str]


@runtime_checkable
class LeavesGaps(Protocol):
    """A frozen teacher gives NaN for the rows that it has no answer for, and those rows teach nothing."""

    leaves_gaps: bool


@runtime_checkable
class SuggestsEpochs(Protocol):
    """The class says how many epochs it needs, for lessons whose length the user leaves open."""

    usual_epochs: int


@runtime_checkable
class SuggestsDrop(Protocol):
    """A text model's class says what share of the tokens `view=auto` should drop, however many labels there are."""

    usual_drop: float


@runtime_checkable
class LimitsTokens(Protocol):
    """A text model says how many tokens suit it in one batch for evaluation."""

    @property
    def most_tokens(self) -> int | None: ...
