"""The word vectors of the text models. A batch is (texts, longest) word numbers, padded on the right with 0."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from distill.data.dataset import Dataset
from distill.errors import UserError
from distill.models import fast

if TYPE_CHECKING:
    from distill.models.fast.distinct import Texts

PAIR_UNITS = 256
MOST_SAMPLED = 10_000  # The texts that shape a starting table.


class LazyOptimizer(Protocol):
    """An optimizer that leaves a table's rows out of date until they are read."""

    def fetch(self, words: np.ndarray) -> Tensor: ...

    def settle(self) -> None: ...


class WordTable(nn.Embedding):
    lazy: LazyOptimizer | None = None

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=0.1)

    def forward(self, input: Tensor) -> Tensor:
        if self.lazy is not None:
            self.lazy.settle()
        return super().forward(input)

    def distinct(self, tokens: Tensor) -> tuple[Tensor, "Texts"]:
        """For the fast path: the vectors of the batch's distinct words, and the texts in terms of those."""
        from distill.models.fast.distinct import distinct

        texts = distinct(tokens, len(self.weight))
        if self.lazy is not None:
            return self.lazy.fetch(texts.words), texts
        return self.weight.index_select(0, torch.from_numpy(texts.words)), texts

    def vectors(self, tokens: Tensor) -> Tensor:
        """What `forward` gives, at the cost of the batch's words alone."""
        if self.lazy is None or not fast.applies(self):
            return self(tokens)
        words, slots = tokens.long().unique(return_inverse=True)
        return nn.functional.embedding(slots, self.lazy.fetch(words.numpy()))

    def start_from(self, encoder: str, words: Sequence[str], tokens: Any, data: Dataset) -> None:
        """Give each word the encoder's vector. `tokens` are the data's texts in these words."""
        from distill.models.letters import once_per_dataset
        from distill.models.pretrained.word_table import starting_table

        def table() -> Tensor:
            rows = np.flatnonzero(training_rows(data))
            texts = [
                tokens.flat[tokens.offsets[row] : tokens.offsets[row + 1]]
                for row in rows[:: 1 + len(rows) // MOST_SAMPLED]
            ]
            return starting_table(encoder, words, texts, self.embedding_dim)

        start = once_per_dataset(data, (encoder, tuple(words), self.embedding_dim), table)
        self.weight.detach().zero_()[: len(words)] = start

    def sums(self, tokens: Tensor) -> Tensor:
        """The sum of each text's vectors. Here a 0 is no word wherever it stands."""
        if not fast.applies(self):
            return (self(tokens) * (tokens != 0)[:, :, None]).sum(1)
        from distill.models.fast import bags

        if self.lazy is None and not torch.is_grad_enabled():
            return bags.sum_table_rows(self.weight, tokens)
        return bags.sum_words(*self.distinct(tokens))


def pair_features(u: Tensor, v: Tensor) -> Tensor:
    return torch.cat([u, v, (u - v).abs(), u * v], 1)


def pair_layers(inputs: int, classes: int) -> list[nn.Module]:
    return [nn.Linear(inputs, PAIR_UNITS), nn.ReLU(), nn.Linear(PAIR_UNITS, classes)]


class PairHead(nn.Sequential):
    """Classifies a pair from its texts' features. All the first texts come before all the second ones."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__(*pair_layers(4 * features, classes))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(pair_features(*input.unflatten(0, (2, -1)).unbind()))


class TextModel(nn.Module):
    """What the text models share: a word table, which may start from a file of word vectors or from an encoder."""

    accepts = ("text",)

    def __init__(
        self,
        vocabulary_size: int,
        width: int,
        dropout: float,
        vectors: str | None,
        encoder: str | None,
        separator: int | None,
    ) -> None:
        """With a `separator`, an example is two texts with that word between them, and both are read alike."""
        super().__init__()
        require_positive(vocabulary_size=vocabulary_size, width=width)
        require_share(dropout=dropout)
        if vectors is not None and encoder is not None:
            raise UserError("A word table starts from `vectors` or from `encoder`. Set one of the two to null.")
        self.embedding = WordTable(vocabulary_size, width)
        self.dropout = nn.Dropout(dropout)
        self.vectors, self.encoder, self.separator = vectors, encoder, separator

    def make_head(self, features: int, classes: int) -> nn.Module:
        if self.separator is None:
            return nn.Linear(features, classes)
        vars(self)["layers"] = {name: ["head.2:input"] for name in ("pooled", "hint", "last")}  # One row for each pair.
        return PairHead(features, classes)

    def texts(self, tokens: Tensor) -> Tensor:
        """The batch's texts. Of pairs, all the first ones come before all the second ones."""
        if self.separator is None:
            return tokens
        places = torch.arange(tokens.shape[1], device=tokens.device)
        ends = ((tokens == self.separator).long().cumsum(1) == 0).sum(1, keepdim=True)
        second = nn.functional.pad(tokens, (0, 1)).gather(1, (places + ends + 1).clamp(max=tokens.shape[1]))
        return torch.cat([tokens * (places < ends), second])

    def prepare(self, data: Dataset) -> None:
        if self.encoder is not None:
            self.embedding.start_from(self.encoder, data.inputs.form["vocabulary"], data.inputs, data)
        if self.vectors is None:
            return
        from distill.data.text.word_vectors import read_vectors

        found, matrix = read_vectors(Path(self.vectors), data.inputs.form["vocabulary"])
        weight = self.embedding.weight.detach()
        if matrix.shape[1] != weight.shape[1]:
            raise UserError(
                f"The vectors in {self.vectors} are {matrix.shape[1]} wide, but the model's width is "
                f"{weight.shape[1]}. Give the model width={matrix.shape[1]}."
            )
        weight[torch.as_tensor(found)] = torch.as_tensor(matrix).to(weight)


def require_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        if size < 1:
            raise UserError(f"{name} must be at least 1, not {size}.")


def require_share(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share < 1:
            raise UserError(f"{name} must be at least 0 and below 1, not {share}.")


def training_rows(data: Dataset) -> np.ndarray:
    """A mask of the rows outside the test set."""
    mask = np.ones(len(data.labels), bool)
    mask[data.test_rows.numpy()] = False
    return mask


def places_and_lengths(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """0, 1, 2, ... along the batch's width, and each text's length as a column."""
    return torch.arange(tokens.shape[1], device=tokens.device), (tokens != 0).sum(1, keepdim=True)
