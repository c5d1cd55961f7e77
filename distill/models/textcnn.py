"""TextCNN: convolutions over word vectors, each pooled by its maximum over the text."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distill.errors import UserError
from distill.models import fast
from distill.models.words import TextModel, WordTable, places_and_lengths, require_positive


class TextCNN(TextModel):
    """With `second_channels`, a second convolution runs across the kernels' pooled vectors, not across time."""

    layers: ClassVar = {"pooled": ["dropout:input"], "hint": ["second:input"], "last": ["second"]}

    def __init__(
        self,
        vocabulary_size: int,
        classes: int,
        width: int = 300,
        kernels: Sequence[int] = (2, 3),
        channels: int = 32,
        second_channels: int | None = None,
        second_kernel: int = 2,
        dropout: float = 0.0,
        vectors: str | None = None,
        encoder: str | None = None,
        separator: int | None = None,
    ) -> None:
        super().__init__(vocabulary_size, width, dropout, vectors, encoder, separator)
        require_positive(classes=classes, channels=channels, second_kernel=second_kernel)
        if min(kernels, default=0) < 1:
            raise UserError(f"kernels must be one or more sizes of at least 1, not {list(kernels)}.")
        self.convolutions = nn.ModuleList(nn.Conv1d(width, channels, size) for size in kernels)
        self.second: nn.Module = nn.Identity()
        features = channels * len(kernels)
        if second_channels is not None:
            require_positive(second_channels=second_channels)
            if second_kernel > len(kernels):
                raise UserError(f"second_kernel={second_kernel} exceeds the number of kernels, {len(kernels)}.")
            across = nn.Conv1d(channels, second_channels, second_kernel)
            self.second = nn.Sequential(nn.Unflatten(1, (channels, len(kernels))), across, nn.ReLU(), nn.Flatten())
            features = second_channels * (len(kernels) - second_kernel + 1)
        self.head = self.make_head(features, classes)

    @property
    def most_tokens(self) -> int | None:
        """In a batch for evaluation. The fast path pays for each distinct word, so large batches cost it less."""
        return 2**18 if fast.applies(self.embedding, *self.convolutions) else None

    def forward(self, tokens: Tensor) -> Tensor:
        pooled = max_over_time(self.texts(tokens), self.embedding, list(self.convolutions))
        return self.head(self.dropout(self.second(pooled.relu().flatten(1))))


def max_over_time(tokens: Tensor, table: WordTable, convolutions: list[Any]) -> Tensor:
    """Each convolution's maximum over the windows inside each text, as (texts, channels, convolutions).

    A text shorter than a kernel has one window, filled up with zero vectors.
    """
    if fast.applies(table, *convolutions):
        from distill.models.fast import pooling

        return pooling.max_over_time(*table.distinct(tokens), convolutions)

    places, lengths = places_and_lengths(tokens)
    vectors = table(tokens).masked_fill((places >= lengths)[:, :, None], 0).transpose(1, 2)
    pooled = []
    for convolution in convolutions:
        size = convolution.kernel_size[0]
        scores = convolution(F.pad(vectors, (0, size - 1)))
        outside = places > (lengths - size).clamp(min=0)
        pooled.append(scores.masked_fill(outside[:, None], -torch.inf).max(2).values)
    return torch.stack(pooled, 2)
