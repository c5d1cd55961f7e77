"""An LSTM's last state, with each distinct word projected once and no work on padding.

Texts do not depend on each other, so a thread takes a group of them through all time steps by itself.
A group runs longest first: the texts that have not ended are always its first rows.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from distill.models.fast.distinct import Texts
from distill.models.fast.gates import backward_group, forward_group
from distill.models.fast.lanes import padded
from distill.models.fast.product import PANELS, as_panels, product
from distill.models.fast.runtime import INTEGERS, MATRIX, array, kernel, scratch, threads
from distill.models.fast.sparse import sum_rows

_GROUP = 48  # texts; the gates of more would push the weights out of the cache


def last_state(vectors: Tensor, texts: Texts, lstm: nn.LSTM, reverse: bool) -> Tensor:
    """The one-layer, one-way `lstm`'s hidden state after each text, which it reads from the end if `reverse`."""
    size = lstm.hidden_size
    inward, recurrent, *biases = (padded(p.unflatten(0, (4, size)), 1).flatten(0, 1) for p in lstm.parameters())
    inputs = vectors, inward, biases[0] + biases[1], recurrent
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
        return _LastState.apply(*inputs, texts, reverse)[:, :size]
    return _run(*inputs, texts, reverse, taped=False)[0][:, :size]


def _schedule(texts: Texts, reverse: bool) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, int]:
    """How many groups there are; the texts, longest first, with their lengths and first tokens; and the stride."""
    lengths, parts = np.diff(texts.starts), threads()
    order = np.argsort(-lengths, kind="stable")
    groups = min(len(order), parts * -(-len(order) // (parts * _GROUP)))
    firsts = texts.starts[1:] - 1 if reverse else texts.starts[:-1]
    return groups, order, lengths[order], firsts[order], -1 if reverse else 1


def _run(
    vectors: Tensor, inward: Tensor, bias: Tensor, recurrent: Tensor, texts: Texts, reverse: bool, taped: bool
) -> tuple[Tensor, list[Tensor]]:
    """The last states, and the tape: each token's gates, and the cell and hidden state that it met."""
    size, tokens = len(bias) // 4, len(texts.slots) if taped else 0
    projected = product(vectors, inward.T, "projected")
    tape = [scratch("gates", tokens, 4 * size), scratch("states", tokens, size), scratch("states", tokens, size)]
    last = vectors.new_empty(len(texts.starts) - 1, size)
    weights = array(bias[None]), as_panels(recurrent.T)
    _forward(*_schedule(texts, reverse), texts.slots, *weights, *map(array, (projected, *tape, last)))
    return last, tape


class _LastState(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, inward: Tensor, bias: Tensor, recurrent: Tensor, texts: Texts, reverse: bool
    ) -> Tensor:
        ctx.save_for_backward(vectors, inward, bias, recurrent)
        ctx.texts, ctx.reverse = texts, reverse
        last, ctx.tape = _run(vectors, inward, bias, recurrent, texts, reverse, taped=True)
        return last

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        vectors, inward, bias, recurrent = ctx.saved_tensors
        # The gates' gradients overwrite the gates, so a second pass through this graph records them anew.
        gates, cells, hiddens = ctx.tape or _run(vectors, inward, bias, recurrent, ctx.texts, ctx.reverse, True)[1]
        ctx.tape = None
        _backward(*_schedule(ctx.texts, ctx.reverse), as_panels(recurrent), *map(array, (gradient, gates, cells)))
        tokens = np.arange(len(gates))
        to_projected = sum_rows(gates, tokens, ctx.texts.slots, np.ones(len(gates), np.float32), len(vectors))
        to_vectors = product(to_projected, inward, "word gradients")
        to_inward = product(to_projected.T, vectors, "weight gradients")
        to_recurrent = product(hiddens[:, : recurrent.shape[1]].T, gates, "weight gradients").T
        return to_vectors, to_inward, to_projected.sum(0), to_recurrent, None, None


_SCHEDULE = numba.int64, INTEGERS, INTEGERS, INTEGERS, numba.int64


@kernel((*_SCHEDULE, INTEGERS, MATRIX, PANELS, *[MATRIX] * 5), parallel=True)
def _forward(
    groups: int,
    order: np.ndarray,
    lengths: np.ndarray,
    firsts: np.ndarray,
    stride: int,
    slots: np.ndarray,
    bias: np.ndarray,
    panels: np.ndarray,
    projected: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    hiddens: np.ndarray,
    last: np.ndarray,
) -> None:
    for group in numba.prange(groups):
        members = order[group::groups], lengths[group::groups], firsts[group::groups]
        forward_group(members, stride, slots, bias, panels, projected, gates, cells, hiddens, last)


@kernel((*_SCHEDULE, PANELS, MATRIX, MATRIX, MATRIX), parallel=True)
def _backward(
    groups: int,
    order: np.ndarray,
    lengths: np.ndarray,
    firsts: np.ndarray,
    stride: int,
    panels: np.ndarray,
    gradient: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
) -> None:
    for group in numba.prange(groups):
        members = order[group::groups], lengths[group::groups], firsts[group::groups]
        backward_group(members, stride, panels, gradient, gates, cells)
