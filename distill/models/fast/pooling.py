"""Convolution and max-over-time pooling in one operation.

A convolution is linear in each word's vector, so every distinct word is multiplied once by every tap (one
position of one kernel), and a window's score is a sum of those products. Only the best window of each text
and channel has a gradient, so the backward pass is a few scaled additions instead of two matrix products.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from distill.models.fast.distinct import Texts
from distill.models.fast.lanes import LANES, if_greater, load, padded, spread, store
from distill.models.fast.product import product
from distill.models.fast.runtime import INTEGERS, MATRIX, array, helper, kernel, threads
from distill.models.fast.sparse import sum_rows


def max_over_time(vectors: Tensor, texts: Texts, convolutions: Sequence[nn.Conv1d]) -> Tensor:
    """Each convolution's largest output on each text, as (texts, channels, convolutions)."""
    taps = padded(torch.cat([conv.weight.permute(2, 0, 1) for conv in convolutions]), 1)  # tap, channel, width
    first_taps = np.cumsum([0, *(conv.kernel_size[0] for conv in convolutions)])
    biases = torch.stack([conv.bias for conv in convolutions if conv.bias is not None], 1)
    pooled = _MaxOverTime.apply(vectors, taps, texts, first_taps)
    return pooled[:, : len(biases)] + biases


class _MaxOverTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, taps: Tensor, texts: Texts, first_taps: np.ndarray) -> Tensor:
        count, kernels, channels = len(texts.starts) - 1, len(first_taps) - 1, taps.shape[1]
        weights = taps.flatten(0, 1)
        projected = product(vectors, weights.T, "projected")
        best, places = np.empty((2, count, kernels * channels), np.float32)
        _forward(threads(), projected.numpy(), texts.slots, texts.starts, first_taps, best, places)
        ctx.save_for_backward(vectors, taps)
        ctx.winners = texts.slots, texts.starts, first_taps, places
        return torch.from_numpy(best.reshape(count, kernels, channels).transpose(0, 2, 1).copy())

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        vectors, taps = ctx.saved_tensors
        weights = taps.flatten(0, 1)
        slots, rows, scales = _winners(*ctx.winners, array(gradient.transpose(1, 2).flatten(1)))
        to_vectors = sum_rows(weights, rows, slots, scales, len(vectors))
        return to_vectors, sum_rows(vectors, slots, rows, scales, len(weights)).view_as(taps), None, None


@helper
def _pool_text(
    text: int, projected: np.ndarray, slots: np.ndarray, first_taps: np.ndarray, best: np.ndarray, places: np.ndarray
) -> None:
    channels = projected.shape[1] // first_taps[-1]
    for conv in range(len(first_taps) - 1):
        first, size = first_taps[conv], first_taps[conv + 1] - first_taps[conv]
        size = min(size, len(slots))  # a short text has one window, whose missing words count as zero
        windows = len(slots) - size + 1
        for channel in range(0, channels, LANES):
            top, winner, poison = spread(-np.inf), spread(0), spread(0)
            for place in range(windows):
                score = spread(0)
                for tap in range(size):
                    score = score + load(projected, slots[np.uint64(place + tap)], (first + tap) * channels + channel)
                winner = if_greater(score, top, place, winner)
                top = if_greater(score, top, score, top)
                poison = poison + score * 0.0  # NaN wins no comparison, but a diverged model must show it
            store(best, text, conv * channels + channel, top + poison)
            store(places, text, conv * channels + channel, winner)


@kernel((numba.int64, MATRIX, INTEGERS, INTEGERS, INTEGERS, MATRIX, MATRIX), parallel=True)
def _forward(
    parts: int,
    projected: np.ndarray,
    slots: np.ndarray,
    starts: np.ndarray,
    first_taps: np.ndarray,
    best: np.ndarray,
    places: np.ndarray,
) -> None:
    for part in numba.prange(parts):
        for text in range(part, len(best), parts):
            _pool_text(text, projected, slots[starts[text] : starts[text + 1]], first_taps, best, places)


@kernel((INTEGERS, INTEGERS, INTEGERS, MATRIX, MATRIX))
def _winners(
    slots: np.ndarray, starts: np.ndarray, first_taps: np.ndarray, places: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each product in a winning window that has a gradient: its word, its row of the weights, and that gradient."""
    channels = gradient.shape[1] // (len(first_taps) - 1)
    most, count = len(gradient) * first_taps[-1] * channels, 0
    words, rows, scales = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.float32)
    for text in range(len(gradient)):
        for conv in range(len(first_taps) - 1):
            for tap in range(min(first_taps[conv + 1] - first_taps[conv], starts[text + 1] - starts[text])):
                for channel in range(channels):
                    column = conv * channels + channel
                    words[count] = slots[starts[text] + int(places[text, column]) + tap]
                    rows[count], scales[count] = (first_taps[conv] + tap) * channels + channel, gradient[text, column]
                    count += scales[count] != 0
    return words[:count], rows[:count], scales[:count]
