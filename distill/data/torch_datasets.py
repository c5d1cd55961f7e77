"""A data set from a user's map-style PyTorch or Hugging Face data sets, which are read a batch at a time."""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, IterableDataset

from distill.data.arrays import labelled_dataset
from distill.data.dataset import Dataset, Inputs, ModelInput, each, hashes_of, tensors_of
from distill.errors import UserError, require
from distill.seeding import random_state_kept, seed_everything, stream

LABEL_KEYS = ("labels", "label", "target", "y")
ID_KEYS = ("id", "idx", "index")
EXAMPLES_AT_ONCE = 256
CPU = torch.device("cpu")
Collate = Callable[[list[Any]], Any]


def from_torch(
    train: Any,
    test: Any = 0.2,
    unlabeled: Any = None,
    collate_fn: Collate | None = None,
    name: str = "torch",
    task: str | None = None,
) -> Dataset:
    """An example, or what `collate_fn` makes of several, is a tuple that ends with the label or a dictionary with one.

    `test` is a data set, or the share of each class to hold out. Every example is read once here, and none is kept.
    """
    labelled = [train] if isinstance(test, float) else [train, test]
    for part in [*labelled, *([] if unlabeled is None else [unlabeled])]:
        if isinstance(part, IterableDataset) or not (hasattr(part, "__getitem__") and hasattr(part, "__len__")):
            raise UserError(f"A {type(part).__name__} has no examples by number. Pass a map-style data set.")
        require(len(part) > 0, "One of the data sets is empty.")
    inputs = TorchExamples(labelled, unlabeled, collate_fn or _collate)
    labels = inputs.survey()
    given = np.split(labels, np.cumsum([len(part) for part in labelled]))[: len(labelled)]
    return labelled_dataset(name, inputs, given, test if len(labelled) == 1 else None, task)


def as_dataset(data: Any) -> Dataset:
    """What `compare` takes: a `Dataset`, one of PyTorch's, a pair for training and test, or a dictionary of splits."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Mapping):
        require({"train", "test"} <= set(data), "A dictionary of data sets needs 'train' and 'test'. Use from_torch.")
        return from_torch(data["train"], data["test"])
    return from_torch(*data) if isinstance(data, tuple) else from_torch(data)


class TorchExamples(Inputs):
    def __init__(self, labelled: Sequence[Any], unlabeled: Any, collate: Collate) -> None:
        self.examples: Any = ConcatDataset([*labelled, *([] if unlabeled is None else [unlabeled])])
        self.labelled, self.collate, self.device = sum(map(len, labelled)), collate, CPU
        with random_state_kept(CPU):
            self.first = self.examples[0]

    def survey(self) -> np.ndarray:
        """Read every example once, for its label and its hash and for the digest of all."""
        labels, hashes, digest = [], [], hashlib.sha256()
        for rows in torch.arange(len(self)).split(EXAMPLES_AT_ONCE):
            examples, batch, own = self._read(rows)
            labels.append(np.asarray(own))
            hashes.append(hashes_of(_content(_parted(example)[0] or example) for example in examples))
            digest.update(_content(batch))
        sample = tensors_of(batch)[0]
        self.form = {"kind": "image" if sample.ndim == 4 else "vector", "shape": list(sample.shape[1:])}
        self._hashes, self._digest = np.concatenate(hashes), digest.hexdigest()
        return np.concatenate(labels)

    @property
    def digest(self) -> str:
        return self._digest

    def hashes(self) -> np.ndarray:
        return self._hashes

    def __len__(self) -> int:
        return len(self.examples)

    def take(self, rows: Tensor) -> ModelInput:
        return each(lambda values: values.to(self.device, non_blocking=True), self._read(rows)[1])

    def to(self, device: torch.device) -> Self:
        moved = copy.copy(self)
        moved.device = device
        return moved

    def _read(self, rows: Tensor) -> tuple[list[Any], ModelInput, Any]:
        """The examples, their batch of inputs and their labels."""
        # A data set's own random transforms follow from the batch, so a resumed run sees the same ones.
        with random_state_kept(CPU):
            seed_everything(stream(rows.tolist()), CPU)
            examples = [self._example(row) for row in rows.tolist()]
            inputs, labels = _parted(self.collate(examples))
        if labels is None:
            raise UserError(
                "An example must be a tuple that ends with its label, or a dictionary with one of the keys "
                f"{', '.join(LABEL_KEYS)}."
            )
        tensors = {
            key: it.float() if it.is_floating_point() else it for key, it in inputs.items() if torch.is_tensor(it)
        }
        require(
            bool(tensors), "The examples hold no tensors. Pass a collate_fn that makes some, such as by tokenizing."
        )
        return examples, tensors["0"] if list(tensors) == ["0"] else tensors, labels

    def _example(self, row: int) -> Any:
        """An unlabelled example borrows a label, which is never used, so that `collate_fn` sees one kind only."""
        example = self.examples[row]
        if row < self.labelled:
            return example
        if isinstance(example, Mapping) and isinstance(self.first, Mapping):
            return {**example, **{key: self.first[key] for key in LABEL_KEYS if key in self.first}}
        parts = example if isinstance(example, tuple | list) and len(example) >= len(self.first) - 1 else [example]
        return (*parts[: len(self.first) - 1], self.first[-1])


def _parted(item: Any) -> tuple[dict[str, Any], Any]:
    """An example or a batch as its inputs, by name or by position, and its label if it has one."""
    if isinstance(item, Mapping):
        inputs = {key: value for key, value in item.items() if key not in (*LABEL_KEYS, *ID_KEYS)}
        return inputs, next((item[key] for key in LABEL_KEYS if key in item), None)
    if not isinstance(item, tuple | list) or len(item) < 2:
        return {}, None
    *parts, label = item
    return dict(parts[0]) if isinstance(parts[0], Mapping) else {str(at): it for at, it in enumerate(parts)}, label


def _collate(items: Sequence[Any]) -> Any:
    """Stack the examples' numbers. Sequences of unlike length are padded with 0."""
    first = items[0]
    if isinstance(first, Mapping):
        return {key: _stacked([item[key] for item in items]) for key in first}
    return [_stacked(part) for part in zip(*items, strict=True)] if isinstance(first, tuple | list) else None


def _stacked(values: Sequence[Any]) -> Any:
    if isinstance(values[0], Mapping):
        return _collate(values)
    if np.asarray(values[0]).dtype.kind not in "buif":
        return values
    tensors = [value if torch.is_tensor(value) else torch.tensor(np.asarray(value)) for value in values]
    return pad_sequence(tensors, batch_first=True) if tensors[0].ndim else torch.stack(tensors)


def _content(value: Any) -> bytes:
    """Texts count without their letter case and spacing."""
    if isinstance(value, Mapping):
        return b"".join(_content(value[key]) for key in sorted(value))
    if isinstance(value, str):
        return "".join(value.lower().split()).encode()
    if isinstance(value, tuple | list) and not all(isinstance(item, int | float) for item in value):
        return b"".join(map(_content, value))
    array = np.asarray(value)
    return repr(value).encode() if array.dtype == object else array.tobytes().rstrip(b"\0")
