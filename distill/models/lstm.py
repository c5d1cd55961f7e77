"""An LSTM over word vectors that classifies a text by its last hidden state."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from distill.models import fast
from distill.models.words import TextModel, WordTable, places_and_lengths, require_positive


class TextLSTM(TextModel):
    """If `bidirectional`, a second LSTM of `hidden` units reads each text from its end."""

    layers: ClassVar = {"pooled": ["dropout:input"], "hint": ["dropout:input"], "last": ["dropout:input"]}

    def __init__(
        self,
        vocabulary_size: int,
        classes: int,
        width: int = 300,
        hidden: int = 150,
        bidirectional: bool = False,
        dropout: float = 0.0,
        vectors: str | None = None,
        encoder: str | None = None,
        separator: int | None = None,
    ) -> None:
        super().__init__(vocabulary_size, width, dropout, vectors, encoder, separator)
        require_positive(classes=classes, hidden=hidden)
        # Two modules, as nn.LSTM's own second direction would start in the padding.
        self.directions = nn.ModuleList(nn.LSTM(width, hidden, batch_first=True) for _ in range(1 + bidirectional))
        self.head = self.make_head(hidden * len(self.directions), classes)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.dropout(last_states(self.texts(tokens), self.embedding, list(self.directions))))


def last_states(tokens: Tensor, table: WordTable, directions: list[Any]) -> Tensor:
    """Each direction's hidden state after the whole text, side by side. An empty text gives zeros."""
    if fast.applies(table, *directions):
        from distill.models.fast.recurrence import last_state

        vectors, texts = table.distinct(tokens)
        return torch.cat([last_state(vectors, texts, lstm, reverse=i == 1) for i, lstm in enumerate(directions)], 1)

    places, lengths = places_and_lengths(tokens)
    found = []
    for i, lstm in enumerate(directions):
        read = tokens.gather(1, (lengths - 1 - places).clamp(min=0)) if i == 1 else tokens
        states, _ = lstm(table(read))
        last = (lengths - 1).clamp(min=0)[:, :, None].expand(-1, 1, lstm.hidden_size)
        found.append(states.gather(1, last)[:, 0])
    return torch.cat(found, 1).masked_fill(lengths == 0, 0)
