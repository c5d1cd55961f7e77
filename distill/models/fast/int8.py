"""A frozen linear layer in 8-bit integers, for x86 processors with AVX2.

Without VNNI, the usual kernels widen every product to 32 bits, which takes a second multiplication and on many
processors all of the gain. This one adds a block of 64 products in 16 bits. Both factors are scaled so that their
norms' product is below 2**15, so by the Cauchy-Schwarz inequality the sum fits. VNNI gives the same sums sooner.
Each input row is scaled by itself, so a row's result does not depend on the rest of its batch.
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
from distill.models.fast.runtime import FEATURES, MATRIX, array, helper, kernel, scratch, threads

BLOCK = 64  # products in one 16-bit sum
ROWS, COLUMNS = 4, 32  # of the tile that stays in registers
STRIP = 64  # input rows that stay in the cache while all weights pass by
NORM = 176  # of a block. Rounding adds at most 4, and 180 × 180 < 2**15.
VNNI = "+avx512vnni" in FEATURES
# One instruction adds this many products to each of 16 sums of this type.
GROUP, SUM = (4, np.int32) if VNNI else (2, np.int16)


def supports(*sizes: int) -> bool:
    """Whether this processor can run layers with these numbers of inputs and outputs."""
    return "+avx2" in FEATURES and not any(size % BLOCK for size in sizes)


class Int8Linear:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        blocks = weight.unflatten(1, (-1, BLOCK // 2, 2))
        # The instruction saturates unless two neighbouring weights sum to at most 128.
        step = torch.maximum(blocks.flatten(2).norm(dim=2).amax(1) / NORM, blocks.abs().sum(3).amax((1, 2)) / 127)
        whole = (blocks / step.clamp(min=1e-30)[:, None, None, None]).round()
        panels = whole.view(-1, COLUMNS, blocks.shape[1], BLOCK // GROUP, GROUP).permute(0, 2, 3, 1, 4)
        self.weights = array(panels.flatten(2).to(torch.int8))
        # The inputs are made unsigned by adding 128. Each sum starts at minus what that adds, which may wrap around.
        self.starts = array(-128 * panels.sum((2, 4)).long()).astype(SUM)
        self.finish = array(torch.stack([step, bias]))

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = array(inputs.flatten(0, -2))
        out = scratch(f"int8, {self.finish.shape[1]} wide", len(rows), self.finish.shape[1])
        _linear(threads(), rows, self.weights, self.starts, self.finish, out.numpy())
        return out.unflatten(0, inputs.shape[:-1])


@intrinsic
def _add_block(_, tile, groups, steps, weights, starts):
    """Add one block's products to `tile`. All arguments are contiguous arrays."""

    def generate(context, builder, signature, values):
        word, real, number = ir.IntType(32), ir.FloatType(), ir.IntType(64)
        words, reals = ir.VectorType(word, 4 * GROUP), ir.VectorType(real, 16)
        totals, octets = ir.VectorType(ir.IntType(8 * GROUP), 16), ir.VectorType(ir.IntType(8), 16 * GROUP)
        arrays = zip(signature.args, values, strict=True)
        tile, groups, steps, weights, starts = (context.make_array(t)(context, builder, v).data for t, v in arrays)

        def call(name, kind, *arguments):
            declared = ir.FunctionType(totals, [kind] * len(arguments))
            function = cgutils.get_or_insert_function(builder.module, declared, f"llvm.x86.{name}")
            return builder.call(function, [builder.bitcast(argument, kind) for argument in arguments])

        def plus_products(total, left, right):
            if VNNI:
                return call("avx512.vpdpbusd.512", words, total, left, right)
            return builder.add(total, call("avx2.pmadd.ub.sw", octets, left, right))

        def place(address, kind, index):
            index = number(index) if isinstance(index, int) else index
            return builder.gep(builder.bitcast(address, kind.as_pointer()), [index], source_etype=kind)

        def read(address, kind, index):
            return builder.load(place(address, kind, index), align=1, typ=kind)

        def repeated(value, kind):
            first = builder.insert_element(kind(None), value, word(0))
            return builder.shuffle_vector(first, kind(None), ir.VectorType(word, kind.count)(None))

        sums = [[cgutils.alloca_once_value(builder, read(starts, totals, i)) for i in (0, 1)] for _ in range(ROWS)]
        with cgutils.for_range(builder, number(BLOCK // GROUP)) as loop:
            first = builder.add(loop.index, loop.index)
            right = [read(weights, words, builder.add(first, number(half))) for half in (0, 1)]
            for row in range(ROWS):
                left = repeated(read(groups, word, builder.add(loop.index, number(row * BLOCK // GROUP))), words)
                for total, factor in zip(sums[row], right, strict=True):
                    builder.store(plus_products(builder.load(total), left, factor), total)
        for row in range(ROWS):
            step = repeated(read(steps, real, row), reals)
            for index, total in enumerate(sums[row], 2 * row):
                gain = builder.fmul(builder.sitofp(builder.load(total), reals), step)
                builder.store(builder.fadd(read(tile, reals, index), gain), place(tile, reals, index), align=1)

    return types.void(tile, groups, steps, weights, starts), generate


@helper(fastmath=True, _nrt=False)
def _quantize(values: np.ndarray, groups: np.ndarray) -> np.float32:
    """Write a block as unsigned bytes, each group repeated to fill a word, and return the size of one step."""
    squares = np.float32(1e-30)
    for i in range(BLOCK):
        squares += values[i] * values[i]
    highest = np.int32(0)
    for i in range(BLOCK):
        # The sizes are compared as integers, since that loop is vectorised.
        highest = max(highest, np.int32(np.float32(values[i]).view(np.int32) & 0x7FFFFFFF))
    step = max(np.sqrt(squares) / np.float32(NORM), np.int32(highest).view(np.float32) / np.float32(127))
    factor, middle = np.float32(1) / step, np.float32(128.5)
    for i in range(BLOCK // GROUP):
        word = np.int32(0)
        for byte in range(4):
            word = np.int32(word | np.int32(values[GROUP * i + byte % GROUP] * factor + middle) << 8 * byte)
        groups[i] = word
    return step


@helper(_nrt=False)  # it allocates nothing, so its views need no reference counts
def _strip(inputs, weights, starts, finish, out, groups, steps, tile):
    blocks = weights.shape[1]
    for row in range(len(inputs)):
        for block in range(blocks):
            values = inputs[row, block * BLOCK : (block + 1) * BLOCK]
            steps[row // ROWS, block, row % ROWS] = _quantize(values, groups[row // ROWS, block, row % ROWS])
    for panel in range(len(weights)):
        for top in range(0, len(inputs), ROWS):
            for row in range(ROWS):
                for column in range(0, COLUMNS, LANES):
                    store(tile, row, column, spread(0.0))
            for block in range(blocks):
                left = groups[top // ROWS, block], steps[top // ROWS, block]
                _add_block(tile, left[0], left[1], weights[panel, block], starts[panel, block])
            for row in range(min(ROWS, len(inputs) - top)):
                for column in range(0, COLUMNS, LANES):
                    at = panel * COLUMNS + column
                    store(out, top + row, at, load(tile, row, column) * load(finish, 0, at) + load(finish, 1, at))


@kernel((numba.int64, MATRIX, numba.int8[:, :, ::1], numba.from_dtype(SUM)[:, :, ::1], MATRIX, MATRIX), parallel=True)
def _linear(parts, inputs, weights, starts, finish, out):
    for part in numba.prange(parts):
        steps = np.zeros((STRIP // ROWS, weights.shape[1], ROWS), np.float32)
        groups = np.zeros((STRIP // ROWS, weights.shape[1], ROWS, BLOCK // GROUP), np.int32)
        tile, end = np.empty((ROWS, COLUMNS), np.float32), len(inputs) * (part + 1) // parts
        for top in range(len(inputs) * part // parts, end, STRIP):
            bottom = min(top + STRIP, end)
            _strip(inputs[top:bottom], weights, starts, finish, out[top:bottom], groups, steps, tile)
