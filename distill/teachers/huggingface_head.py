"""A frozen Hugging Face classifier whose last layer is fitted anew to the study's labels."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from distill.data.dataset import Dataset, Inputs, Tensors
from distill.errors import UserError, require
from distill.files import read_json, write_json
from distill.models.letters import once_per_dataset, raw_texts
from distill.teachers.huggingface import HuggingFace
from distill.teachers.tfidf import CONSTANT

NETWORK_FILE = "network.json"


class HuggingFaceHead(nn.Module):
    """`name` is a model on the Hub or a folder. A saved teacher has only the new layer, and that name."""

    accepts = ("text",)
    weight: Tensor
    bias: Tensor

    def __init__(
        self,
        classes: int,
        name: str | None = None,
        max_length: int = 256,
        int8: bool = True,
        task: str = "classification",
        pairs: bool = False,
    ) -> None:
        super().__init__()
        self.options, self.task = (name, max_length, pairs, int8), task
        body = _classifier(*self.options)
        require("pooled" in body.layers, f"{name} does not classify from one vector for each text. Use teacher=hf.")
        self.digest = body.digest
        if "seen" in vars(body):
            self.seen = body.seen
        self.register_buffer("weight", torch.zeros(body.network.get_submodule(body.head).in_features, classes))
        self.register_buffer("bias", torch.zeros(classes))

    def own_inputs(self, data: Dataset) -> Inputs:
        return once_per_dataset(data, (self.digest, self.options), lambda: self.encode(raw_texts(data)))

    def encode(self, texts: Sequence[str]) -> Inputs:
        body = _classifier(*self.options).to(self.weight.device)
        vectors = body.frozen().outputs(texts, body.encode(texts), torch.arange(len(texts)), body.head)
        return Tensors(torch.from_numpy(vectors), {"kind": "text", "tokenizer": "own"})

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors.float() @ self.weight + self.bias

    def fit_to_labels(self, inputs: Inputs, rows: Tensor, labels: Tensor, unlabeled: Tensor) -> None:
        from distill.teachers.head.fit import fit_head
        from distill.teachers.head.solver import Features

        vectors = inputs.take(rows).float().cpu()
        centre = vectors.mean(0)
        whiten = _whitening(vectors - centre)
        dense = np.column_stack([(vectors - centre) @ whiten, np.full(len(rows), CONSTANT, np.float32)])
        features = Features(sparse.csr_array((len(rows), 0), dtype=np.float32), np.ascontiguousarray(dense))
        fitted = fit_head(features, np.arange(len(rows)), labels.cpu().numpy(), len(self.bias), self.task, None)
        found = torch.as_tensor(fitted.solver.weights[1] * fitted.scale).float()
        self.weight.copy_(weight := whiten @ found[:-1])
        self.bias.copy_(found[-1] * CONSTANT + torch.as_tensor(fitted.offset) - centre @ weight)

    def save_extras(self, folder: Path) -> None:
        write_json(folder / NETWORK_FILE, {"digest": _classifier(*self.options).weights_digest})

    @classmethod
    def from_saved(cls, folder: Path, **arguments: Any) -> Self:
        require((folder / NETWORK_FILE).is_file(), f"{folder} is incomplete: it has no {NETWORK_FILE}.")
        teacher = cls(**arguments)
        if read_json(folder / NETWORK_FILE)["digest"] != _classifier(*teacher.options).weights_digest:
            raise UserError(f"{teacher.options[0]} has changed since this teacher was fitted. Train it again.")
        return teacher


@cache
def _classifier(name: str | None, max_length: int, pairs: bool, int8: bool) -> HuggingFace:
    """One network for all seeds of a process."""
    return HuggingFace(None, name, max_length=max_length, pairs=pairs, int8=int8)


def _whitening(centred: Tensor) -> Tensor:
    """A matrix that evens out the vectors' directions, and gives them a mean squared length of 1.

    Training has put nearly all of their variance into the few directions that tell the old classes apart.
    """
    variances, directions = torch.linalg.eigh((centred.T @ centred).double() / len(centred))
    # Directions with far less than the mean variance are mostly noise, and stay small.
    scales = (variances + variances.mean() + 1e-12).rsqrt()
    return (directions * scales / (variances * scales**2).sum().clamp_min(1e-6).sqrt()).float()
