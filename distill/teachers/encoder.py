"""A frozen sentence encoder as teacher. Its head reads the encoder's vector beside the text's TF-IDF."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

from distill.data.dataset import PAIR_SEPARATOR, Dataset, Inputs, tensor_digest
from distill.errors import UserError
from distill.files import read_json, write_json
from distill.models.letters import OwnTokens, dataset_letters, letters, once_per_dataset, raw_texts
from distill.models.pretrained.encoder import DEFAULT_ENCODER, SentenceEncoder, load_encoder
from distill.models.pretrained.vectors import cached_vectors
from distill.teachers.head.neighbours import neighbour_means
from distill.teachers.tfidf import TfidfTeacher

ENCODER_FILE = "encoder.json"
PAIR_NGRAM_SCALE = 0.3  # A pair's n-grams do not show how its two texts relate.


class EncodedTexts(OwnTokens):
    """Texts as their letters and their vectors. A batch has both in one row: first the vectors, then the letters."""

    def __init__(self, texts: OwnTokens, vectors: np.ndarray) -> None:
        super().__init__(texts.flat, texts.offsets)
        self.vectors = vectors
        self.neighbours: dict[bytes, sparse.csr_array] = {}  # Of the last rows fitted on, which seeds often share.

    @cached_property
    def digest(self) -> str:
        return tensor_digest(*map(torch.from_numpy, (self.flat, self.offsets, np.asarray(self.vectors))))

    def take(self, rows: Tensor) -> Tensor:
        spelling = super().take(rows)
        return torch.cat([torch.from_numpy(self.vectors[rows.numpy()]).to(spelling.device).float(), spelling], 1)


class Encoder(TfidfTeacher):
    """`name` is a model on the Hugging Face Hub or a folder. A saved teacher has only the head, and that name."""

    tokenizer_json: Any = None  # No tokenizer alone gives its inputs, so it cannot be exported.
    centre: Tensor

    def __init__(
        self,
        classes: int,
        name: str = DEFAULT_ENCODER,
        prompt: str | None = None,
        max_length: int | None = None,
        int8: bool = True,
        task: str = "classification",
        pairs: bool = False,
    ) -> None:
        super().__init__(classes, task)
        if max_length is not None and max_length < 4:
            raise UserError(f"teacher.max_length={max_length} must be at least 4.")
        self.options, self.pairs = (name, prompt, max_length, int8), pairs
        self.ngram_scale = PAIR_NGRAM_SCALE if pairs else 1.0
        self.fitted_with: str | None = None
        self.register_buffer("centre", torch.zeros(0))

    @property
    def encoder(self) -> SentenceEncoder:
        """It runs where this module is."""
        encoder = load_encoder(*self.options, device=str(self.bias.device))
        if self.fitted_with not in (None, encoder.weights_digest):
            raise UserError(f"The encoder {encoder.name} has changed since this teacher was fitted. Train it again.")
        return encoder

    @property
    def digest(self) -> str:
        return self.encoder.digest

    def own_inputs(self, data: Dataset) -> Inputs:
        key = self.digest, self.pairs
        return once_per_dataset(data, key, lambda: EncodedTexts(dataset_letters(data), self._embed(raw_texts(data))))

    def encode(self, texts: Sequence[str]) -> Inputs:
        return EncodedTexts(letters(texts), self._embed(texts))

    def forward(self, batch: Tensor) -> Tensor:
        if not len(self.centre):  # Before it is fitted it knows no class from another.
            return self.bias.expand(len(batch), -1)
        width = len(self.centre) * (1 + self.pairs)
        return self._features(batch[:, :width]) @ self.weight + super().forward(batch[:, width:].long())

    def save_extras(self, folder: Path) -> None:
        write_json(folder / ENCODER_FILE, {"digest": self.fitted_with or self.encoder.weights_digest})

    @classmethod
    def from_saved(cls, folder: Path, **arguments: Any) -> Self:
        if not (folder / ENCODER_FILE).is_file():
            raise UserError(f"{folder} is incomplete: it has no {ENCODER_FILE}.")
        teacher = cls(**arguments)
        teacher.fitted_with = read_json(folder / ENCODER_FILE)["digest"]
        return teacher

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        if not self.pairs:
            return cached_vectors(self.encoder, texts)
        halves = [half for text in texts for half in text.partition(PAIR_SEPARATOR)[::2]]
        return cached_vectors(self.encoder, halves).reshape(len(texts), -1)

    def _features(self, vectors: Tensor) -> Tensor:
        unit = F.normalize(vectors.unflatten(1, (-1, len(self.centre))) - self.centre, dim=2)
        if not self.pairs:
            return unit[:, 0]
        u, v = unit.unbind(1)
        product = u * v  # It is scaled to about the others' length, and its sum is the texts' cosine.
        parts = u / 2, v / 2, (u - v).abs(), product * len(self.centre) ** 0.5 / 4, product.sum(1, keepdim=True)
        return torch.cat(parts, 1)

    def _dense_inputs(
        self, inputs: EncodedTexts, pool: np.ndarray, neighbours: bool
    ) -> tuple[np.ndarray, sparse.csr_array | None]:
        vectors = torch.from_numpy(inputs.vectors[pool]).to(self.centre)
        self.centre = vectors.mean(0).view(1 + self.pairs, -1).mean(0)
        dense = self._features(vectors).cpu().numpy()
        if not neighbours or self.pairs:
            return dense, None
        if pool.tobytes() not in inputs.neighbours:
            inputs.neighbours.clear()
            inputs.neighbours[pool.tobytes()] = neighbour_means(dense)
        return dense, inputs.neighbours[pool.tobytes()]
