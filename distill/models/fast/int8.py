"""A frozen linear layer in 8-bit integers, for x86 processors with AVX2.

The usual kernels widen every product to 32 bits, which takes a second multiplication and on many processors all of
the gain. This one adds a block of 64 products in 16 bits. Both factors are scaled so that their norms' product is
below 2**15, so by the Cauchy-Schwarz inequality the sum fits. Each input row is scaled by itself, so a row's result
does not depend on the rest of its batch.
"""

# mypy: allow-untyped-defs
# (The kernels are typed by Numba, not by Python.)

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from torch import Tensor

from distill.models.fast.lanes import LANES, intrinsic, load, spread, store
from distill.models.fast.runtime import FEATURES, MATRIX, array, helper, kernel, threads

BLOCK = 64  # products in one 16-bit sum
ROWS, COLUMNS = 4, 32  # of the tile that stays in registers
STRIP = 64  # input rows that stay in the cache while all weights pass by
NORM = 176  # of a block. Rounding adds at most 4, and 180 × 180 < 2**15.


def supports(*sizes: int) -> bool:
    """Whether this processor can run layers with these numbers of inputs and outputs."""
    return "+avx2" in FEATURES and not any(size % BLOCK for size in sizes)


class Int8Linear:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        blocks = weight.unflatten(1, (-1, BLOCK // 2, 2))
        # The instruction saturates unless two neighbouring weights sum to at most 128.
        step = torch.maximum(blocks.flatten(2).norm(dim=2).amax(1) / NORM, blocks.abs().sum(3).amax((1, 2)) / 127)
        whole = (blocks / step.clamp(min=1e-30)[:, None, None, None]).round()
        # Even and odd 16-bit lanes are taken apart at the end, so neighbouring lanes hold columns 8 apart.
        lanes = whole.unflatten(0, (-1, 2, 2, 8)).permute(0, 4, 5, 1, 3, 2, 6).flatten(3, 5)
        self.weights = array(lanes.flatten(2).to(torch.int8))
        # The inputs are made unsigned by adding 128. Each sum starts at minus what that adds, modulo 2**16.
        self.starts = array((-128 * lanes.sum((2, 4))).long().to(torch.int16))
        self.finish = array(torch.stack([step / 2**16, bias]))

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = array(inputs.flatten(0, -2))
        out = torch.empty(len(rows), self.finish.shape[1])
        _linear(threads(), rows, self.weights, self.starts, self.finish, out.numpy())
        return out.unflatten(0, inputs.shape[:-1])


@intrinsic
def _add_block(_, tile, pairs, steps, weights, starts):
    """Add one block's products to `tile`. All arguments are contiguous arrays."""

    def generate(context, builder, signature, values):
        word, real = ir.IntType(32), ir.FloatType()
        octets, shorts = ir.VectorType(ir.IntType(8), 32), ir.VectorType(ir.IntType(16), 16)
        words, reals = ir.VectorType(word, 8), ir.VectorType(real, 8)
        arrays = zip(signature.args, values, strict=True)
        tile, pairs, steps, weights, starts = (context.make_array(t)(context, builder, v).data for t, v in arrays)
        number = ir.IntType(64)
        multiply = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(shorts, [octets, octets]), "llvm.x86.avx2.pmadd.ub.sw"
        )

        def place(address, kind, index):
            index = number(index) if isinstance(index, int) else index
            return builder.gep(builder.bitcast(address, kind.as_pointer()), [index], source_etype=kind)

        def read(address, kind, index):
            return builder.load(place(address, kind, index), align=1, typ=kind)

        def repeated(value, kind):
            return builder.shuffle_vector(builder.insert_element(kind(None), value, word(0)), kind(None), words(None))

        sums = [[cgutils.alloca_once_value(builder, read(starts, shorts, i)) for i in (0, 1)] for _ in range(ROWS)]
        with cgutils.for_range(builder, number(BLOCK // 2)) as loop:
            first = builder.add(loop.index, loop.index)
            right = [read(weights, octets, builder.add(first, number(half))) for half in (0, 1)]
            for row in range(ROWS):
                pair = read(pairs, word, builder.add(loop.index, number(row * BLOCK // 2)))
                left = builder.bitcast(repeated(pair, words), octets)
                for total, factor in zip(sums[row], right, strict=True):
                    builder.store(builder.add(builder.load(total), builder.call(multiply, [left, factor])), total)
        for row in range(ROWS):
            step = repeated(read(steps, real, row), reals)
            for half in (0, 1):
                both = builder.bitcast(builder.load(sums[row][half]), words)
                parts = builder.shl(both, words([16] * 8)), builder.and_(both, words([-(2**16)] * 8))
                for index, part in enumerate(parts, 4 * row + 2 * half):
                    gain = builder.fmul(builder.sitofp(part, reals), step)
                    builder.store(builder.fadd(read(tile, reals, index), gain), place(tile, reals, index), align=1)

    return types.void(tile, pairs, steps, weights, starts), generate


@helper(fastmath=True, _nrt=False)
def _quantize(values: np.ndarray, pairs: np.ndarray) -> np.float32:
    """Write a block as unsigned bytes, each pair twice to fill a word, and return the size of one step."""
    squares = np.float32(1e-30)
    for i in range(BLOCK):
        squares += values[i] * values[i]
    highest = np.int32(0)
    for i in range(BLOCK):
        # The sizes are compared as integers, since that loop is vectorised.
        highest = max(highest, np.int32(np.float32(values[i]).view(np.int32) & 0x7FFFFFFF))
    step = max(np.sqrt(squares) / np.float32(NORM), np.int32(highest).view(np.float32) / np.float32(127))
    factor, middle = np.float32(1) / step, np.float32(128.5)
    for i in range(BLOCK // 2):
        low, high = np.int32(values[2 * i] * factor + middle), np.int32(values[2 * i + 1] * factor + middle)
        pair = low | high << 8
        pairs[i] = pair | pair << 16
    return step


@helper(_nrt=False)  # it allocates nothing, so its views need no reference counts
def _strip(inputs, weights, starts, finish, out, pairs, steps, tile):
    blocks = weights.shape[1]
    for row in range(len(inputs)):
        for block in range(blocks):
            values = inputs[row, block * BLOCK : (block + 1) * BLOCK]
            steps[row // ROWS, block, row % ROWS] = _quantize(values, pairs[row // ROWS, block, row % ROWS])
    for panel in range(len(weights)):
        for top in range(0, len(inputs), ROWS):
            for row in range(ROWS):
                for column in range(0, COLUMNS, LANES):
                    store(tile, row, column, spread(0.0))
            for block in range(blocks):
                left = pairs[top // ROWS, block], steps[top // ROWS, block]
                _add_block(tile, left[0], left[1], weights[panel, block], starts[panel, block])
            for row in range(min(ROWS, len(inputs) - top)):
                for column in range(0, COLUMNS, LANES):
                    at = panel * COLUMNS + column
                    store(out, top + row, at, load(tile, row, column) * load(finish, 0, at) + load(finish, 1, at))


@kernel((numba.int64, MATRIX, numba.int8[:, :, ::1], numba.int16[:, :, ::1], MATRIX, MATRIX), parallel=True)
def _linear(parts, inputs, weights, starts, finish, out):
    for part in numba.prange(parts):
        steps = np.zeros((STRIP // ROWS, weights.shape[1], ROWS), np.float32)
        pairs = np.zeros((STRIP // ROWS, weights.shape[1], ROWS, BLOCK // 2), np.int32)
        tile, end = np.empty((ROWS, COLUMNS), np.float32), len(inputs) * (part + 1) // parts
        for top in range(len(inputs) * part // parts, end, STRIP):
            bottom = min(top + STRIP, end)
            _strip(inputs[top:bottom], weights, starts, finish, out[top:bottom], pairs, steps, tile)
