"""A Numba type for the float32 values in one SIMD register: sixteen with AVX-512, and otherwise eight.

Numba's own vectoriser keeps no block of sums in registers and gives up on loops that call `exp`.
Lanes support + - * / with each other and with numbers. Nothing here checks bounds.
"""

# mypy: allow-untyped-defs
# (These functions are typed by Numba, not by Python.)

import operator
from typing import Any

import torch.nn.functional as F
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from torch import Tensor

from distill.models.fast.runtime import FEATURES, inline

# An intrinsic's first parameter is Numba's typing context, which callers do not pass.
intrinsic: Any = extending.intrinsic

LANES = 16 if "+avx512f" in FEATURES else 8
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


def padded(tensor: Tensor, dimension: int, multiple: int = LANES) -> Tensor:
    """The tensor with zeros appended, so that this dimension's size is a multiple of `multiple`."""
    missing = -tensor.shape[dimension] % multiple
    return F.pad(tensor, [0, 0] * (tensor.ndim - 1 - dimension) + [0, missing]) if missing else tensor


class Lanes(types.Type):
    def __init__(self):
        super().__init__("Lanes")


lanes = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, _FLOATS)


def _lanewise(build, *kinds):
    """An intrinsic's signature and code, from `build(builder, *vectors)`. A number is copied to every lane."""

    def generate(context, builder, signature, values):
        def vector(value, kind):
            if kind == lanes:
                return value
            first = builder.insert_element(
                _FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0)
            )
            return builder.shuffle_vector(first, first, _INTEGERS(None))

        return build(builder, *map(vector, values, signature.args))

    return lanes(*kinds), generate


def _define(symbol, instruction):
    @intrinsic
    def apply(_, a, b):
        return _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]), a, b)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a, b):
        if lanes in (a, b):
            return lambda a, b: apply(a, b)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def spread(_, number):
    return _lanewise(lambda builder, vector: vector, number)


@intrinsic
def if_greater(_, a, b, then, otherwise):
    """`then` where a > b, and `otherwise` in the other lanes, those with NaN included."""
    return _lanewise(lambda code, a, b, x, y: code.select(code.fcmp_ordered(">", a, b), x, y), a, b, then, otherwise)


@intrinsic
def _shift_into_exponent(_, a):
    def build(builder, a):
        return builder.bitcast(builder.shl(builder.bitcast(a, _INTEGERS), _INTEGERS([23] * LANES)), _FLOATS)

    return _lanewise(build, a)


def _address(context, builder, signature, values):
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    return cgutils.get_item_pointer(context, builder, signature.args[0], matrix, values[1:3])


@intrinsic
def load(_, matrix, row, column):
    """matrix[row, column : column + LANES]"""

    def generate(context, builder, signature, values):
        address = builder.bitcast(_address(context, builder, signature, values), _FLOATS.as_pointer())
        return builder.load(address, align=4, typ=_FLOATS)

    return lanes(matrix, types.intp, types.intp), generate


@intrinsic
def store(_, matrix, row, column, value):
    """matrix[row, column : column + LANES] = value"""

    def generate(context, builder, signature, values):
        address = builder.bitcast(_address(context, builder, signature, values), _FLOATS.as_pointer())
        builder.store(values[3], address, align=4)

    return types.void(matrix, types.intp, types.intp, lanes), generate


# Adding this rounds a float32 to a whole number n, and leaves 127 + n, the exponent of 2**n, in its last bits.
_ROUNDER = 1.5 * 2**23 + 127


@inline
def _expm1(x):
    """exp(x) - 1 as 2**n * exp(r) - 1, with |r| <= log(2) / 2. It saturates where sigmoid and tanh long have."""
    x = if_greater(x, 40.0, 40.0, if_greater(-40.0, x, -40.0, x))
    rounded = x * 1.4426950408889634 + _ROUNDER
    n, power = rounded - _ROUNDER, _shift_into_exponent(rounded)
    r = x - n * 0.693359375 + n * 2.1219444005469057e-4  # log(2) in two parts, the first exact
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
    return power * (r + r * r * series) + (power - 1.0)


@inline
def sigmoid(x):
    return 1.0 / (_expm1(x * -1.0) + 2.0)


@inline
def tanh(x):
    grown = _expm1(x + x)
    return grown / (grown + 2.0)
