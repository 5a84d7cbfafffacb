"""A vector of float64 for kernels, with arithmetic, `load`, `store`, `total`, `exp` and `log`.

Left to itself, LLVM neither keeps a tile of sums in registers nor vectorises `exp`. Kernels that
work on these vectors get both, on any processor. A number next to a vector is repeated in every lane.

WIDE rows fill PARTS vectors, and `total` starts by adding a wide vector's narrow parts in turn. So a kernel
that sums every PARTS-th vector apart, and then adds those sums in turn, rounds alike at either width.
"""

import math
import operator
import os
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, overload, register_jitable, register_model

_AVX512 = "NUMBA_CPU_NAME" not in os.environ and binding.get_host_cpu_features().get("avx512f", False)
# Four vectors fill half of the processor's registers. The variable lets the tests run the other width.
NARROW, WIDE = 8, 32
LANES = int(os.environ.get("MIXLIB_LANES", WIDE if _AVX512 else NARROW))
PARTS = WIDE // LANES

_FLOATS, _INTS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_intrinsic: Any = intrinsic  # its result is called without the typing context
_LANE = ir.IntType(32)


class _Vector(types.Type):
    """numba's type for a vector."""


_vector = _Vector("vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes: of the narrow parts in turn, and then by halves."""
    for width in NARROW, NARROW // 2, 2, 1:
        lanes = [list(range(start, start + width)) for start in range(0, vector.type.count, width)]
        parts = [builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, width)(own)) for own in lanes]
        vector = reduce(builder.fadd, parts)
    return builder.extract_element(vector, _LANE(0))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _vector:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float64), _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, LANES)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    from numba.core import cgutils  # as numba's guide to extensions does, but only to compile

    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, args[0])
    integers = context.cast(builder, args[1], signature.args[1], types.UniTuple(types.intp, kind.ndim))
    index = cgutils.unpack_tuple(builder, integers)
    pointer = cgutils.get_item_pointer(context, builder, kind, array, index, wraparound=False)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The LANES numbers that start at `array[index]`. `index` is a tuple, and is not checked."""
    return _vector(array, index), lambda c, b, s, args: b.load(_address(c, b, s, args), align=8)


@_intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            _spread(context, builder, args[2], value), _address(context, builder, signature, args), 8
        )

    return types.void(array, index, value), emit


def _lanewise(emit: Callable[..., Any], returns: Any = _vector) -> Any:
    """A function of vectors or numbers, from `emit(builder, *vectors)`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, value, kind) for value, kind in pairs))

    if emit.__code__.co_argcount == 2:
        return intrinsic(lambda _, x: (returns(x), lower))
    return intrinsic(lambda _, x, y: (returns(x, y), lower))


def _extend(function: Any, instruction: str) -> None:
    """Teach a Python operator about vectors."""
    lanewise = _lanewise(lambda b, x, y: getattr(b, instruction)(x, y, flags=("contract",)))
    overload(function)(lambda x, y: (lambda x, y: lanewise(x, y)) if _vector in (x, y) else None)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _extend(getattr(operator, _name), _instruction)
    _extend(getattr(operator, "i" + _name), _instruction)

repeat = _lanewise(lambda b, x: x)
total = _lanewise(_total, types.float64)
larger = _lanewise(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
zero_where_negative = _lanewise(
    lambda b, x, y: b.select(b.fcmp_ordered("<", y, _FLOATS(None)), _FLOATS(None), x)
)
_shift = _INTS([52] * LANES)
_low_bits_as_exponent = _lanewise(lambda b, x: b.bitcast(b.shl(b.bitcast(x, _INTS), _shift), _FLOATS))
_exponent_as_low_bits = _lanewise(
    lambda b, x: b.bitcast(b.or_(b.lshr(b.bitcast(x, _INTS), _shift), _INTS([0x433 << 52] * LANES)), _FLOATS)
)

# Adding this rounds to an integer, which lands in the low bits with the exponent's bias.
_WHOLE = 2.0**52 + 1023
_LN2 = math.log(2)
_EXP = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH = tuple(2 / n for n in range(19, 0, -2))
UNDERFLOW = -300.0  # far enough from the subnormal numbers, which are slow, for products of results too


@register_jitable
def _polynomial(coefficients: Any, x: Any) -> Any:
    value = repeat(coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


@register_jitable
def exp(x: Any) -> Any:
    """exp(x) for x < 700, as 2^n exp(r) with |r| <= ln(2) / 2. It is 0 below UNDERFLOW."""
    bounded = larger(UNDERFLOW, x)  # in this order, NaN stays NaN
    whole = bounded * (1 / _LN2) + _WHOLE
    value = _polynomial(_EXP, bounded - (whole - _WHOLE) * _LN2) * _low_bits_as_exponent(whole)
    return zero_where_negative(value, x - UNDERFLOW)


@register_jitable
def log(x: Any) -> Any:
    """log(x) for positive x, as n ln(2) + 2 atanh((m - 1) / (m + 1)) with x = 2^n m and m near 1."""
    whole = _exponent_as_low_bits(x * math.sqrt(2))
    power = _low_bits_as_exponent(whole)
    s = (x - power) / (x + power)
    return (whole - _WHOLE) * _LN2 + s * _polynomial(_ATANH, s * s)
