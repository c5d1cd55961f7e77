"""An LSTM's time steps for one group of texts, forward and backward.

`members` holds the texts' numbers, lengths and first tokens, longest text first. `gates`, `cells` and `hiddens`
are the tape, with a row per token. Gates are in PyTorch's order (input, forget, candidate, output), each `size` wide.
"""

from typing import Any

import numpy as np

from distill.models.fast.lanes import LANES, if_greater, load, sigmoid, store, tanh
from distill.models.fast.product import PANEL, add_product
from distill.models.fast.runtime import helper, inline

Members = tuple[np.ndarray, np.ndarray, np.ndarray]


@inline
def _load_gates(matrix: np.ndarray, row: int, unit: int) -> Any:
    size = matrix.shape[1] // 4
    return (
        load(matrix, row, unit),
        load(matrix, row, unit + size),
        load(matrix, row, unit + 2 * size),
        load(matrix, row, unit + 3 * size),
    )


@inline
def _store_gates(matrix: np.ndarray, row: int, unit: int, values: Any) -> None:
    for gate in range(4):
        store(matrix, row, unit + gate * (matrix.shape[1] // 4), values[gate])


@inline
def _flushed(x: Any) -> Any:
    """Gradients vanish along a text, and would end as denormal numbers, which processors handle slowly."""
    return if_greater(1e-25, if_greater(x, 0.0, x, x * -1.0), 0.0, x)


@helper
def forward_group(
    members: Members,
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
    """Fill these texts' rows of `last` and, unless it has no rows, of the tape."""
    texts, lengths, firsts = members
    running, size = len(texts), last.shape[1]
    now = np.zeros((running, 4 * size), np.float32)
    cell, hidden = np.zeros((running, size), np.float32), np.zeros((running, size), np.float32)
    for time in range(lengths[0]):
        while lengths[running - 1] <= time:
            running -= 1
        for row in range(running):
            slot = slots[firsts[row] + stride * time]
            for column in range(0, 4 * size, LANES):
                store(now, row, column, load(projected, slot, column) + load(bias, 0, column))
        if time:
            add_product(now, hidden, running, panels)
        for row in range(running):
            token = firsts[row] + stride * time
            # Short loops, so that the processor overlaps their long chains of dependent instructions.
            for start in (0, size, 3 * size):
                for column in range(start, start + size, LANES):
                    store(now, row, column, sigmoid(load(now, row, column)))
            for column in range(2 * size, 3 * size, LANES):
                store(now, row, column, tanh(load(now, row, column)))
            for unit in range(0, size, LANES):
                i, f, g, o = _load_gates(now, row, unit)
                before = load(cell, row, unit)
                if len(gates):
                    _store_gates(gates, token, unit, (i, f, g, o))
                    store(cells, token, unit, before)
                    store(hiddens, token, unit, load(hidden, row, unit))
                after = f * before + i * g
                store(cell, row, unit, after)
                store(hidden, row, unit, o * tanh(after))
    for row in range(len(texts)):
        for unit in range(0, size, LANES):
            store(last, texts[row], unit, load(hidden, row, unit))


@helper
def backward_group(
    members: Members, stride: int, panels: np.ndarray, gradient: np.ndarray, gates: np.ndarray, cells: np.ndarray
) -> None:
    """Replace these texts' `gates` by the gradients of the gates' inputs, given the last states' `gradient`."""
    texts, lengths, firsts = members
    running, size = 0, gradient.shape[1]
    now = np.zeros((len(texts), 4 * size), np.float32)
    to_cell = np.zeros((len(texts), size), np.float32)
    to_hidden = np.zeros((len(texts), len(panels) * PANEL), np.float32)
    for row in range(len(texts)):
        for unit in range(0, size, LANES):
            store(to_hidden, row, unit, load(gradient, texts[row], unit))
    for time in range(lengths[0] - 1, -1, -1):
        while running < len(texts) and lengths[running] > time:
            running += 1
        for row in range(running):
            token = firsts[row] + stride * time
            for column in range(0, 4 * size, LANES):  # memory delivers one stream sooner than four
                store(now, row, column, load(gates, token, column))
            for unit in range(0, size, LANES):
                i, f, g, o = _load_gates(now, row, unit)
                before, dh = load(cells, token, unit), load(to_hidden, row, unit)
                squashed = tanh(f * before + i * g)
                dc = load(to_cell, row, unit) + dh * o * (1.0 - squashed * squashed)
                to_gates = (
                    _flushed(dc * g * i * (1.0 - i)),
                    _flushed(dc * before * f * (1.0 - f)),
                    _flushed(dc * i * (1.0 - g * g)),
                    _flushed(dh * squashed * o * (1.0 - o)),
                )
                _store_gates(now, row, unit, to_gates)
                _store_gates(gates, token, unit, to_gates)
                store(to_cell, row, unit, _flushed(dc * f))
            to_hidden[row] = 0
        if time:
            add_product(to_hidden, now, running, panels)
