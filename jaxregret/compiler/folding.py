"""Works out the bounds of an operation on scalars before the program runs, and sometimes its value."""

import operator
from collections.abc import Sequence

import numpy as np

from jaxregret.compiler.scalars import Scalar

Bounds = tuple[int, int]

RELATIONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne}
_MONOTONE = {"+": operator.add, "-": operator.sub, "*": operator.mul, "<<": operator.lshift, ">>": operator.rshift}
_MONOTONE |= {"maximum": max, "minimum": min}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def widest_bounds(dtype: np.dtype) -> Bounds:
    return (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) if dtype.kind in "iu" else (0, 1)


def bounds_of(operation: str, dtype: np.dtype, operands: Sequence[Scalar]) -> Bounds:
    """The bounds of an integer or a boolean result. If they are equal, the result is a constant."""
    least, most = widest = widest_bounds(dtype)
    if any(operand.dtype.kind == "f" for operand in operands):
        if operation in RELATIONS and all(operand.is_constant for operand in operands):
            return _bounds_around(RELATIONS[operation](*(operand.attribute for operand in operands)))
        return widest
    low, high = _bounds_without_wrapping(operation, [operand.bounds for operand in operands]) or widest
    return (low, high) if least <= low and high <= most else widest


def _bounds_without_wrapping(operation: str, bounds: list[Bounds]) -> Bounds | None:
    """The bounds that a result would have if integers never wrapped around, or None if they are unknown."""
    if operation in ("convert", "bitcast", "any_lane"):
        return bounds[0]
    if operation == "select":
        return _bounds_around(*bounds[1], *bounds[2])
    if len(bounds) != 2:
        return None
    (low, high), (other_low, other_high) = bounds
    corners = [(one, other) for one in bounds[0] for other in bounds[1]]
    are_known = low == high and other_low == other_high
    match operation:
        case "<<" | ">>" if not 0 <= other_low <= other_high < 64:
            return None
        case "==" | "!=" if not are_known and low <= other_high and other_low <= high:
            return None
        case "&" | "|" | "^" if are_known:
            return _bounds_around(_BITWISE[operation](low, other_low))
        case "&" if max(low, other_low) >= 0:
            return 0, min(most for least, most in bounds if least >= 0)
        case "|" if min(low, other_low) >= 0:
            return max(low, other_low), 2 ** max(high, other_high).bit_length() - 1
        case "/" if low >= 0 and other_low > 0:
            return low // other_high, high // other_low
        case "%" if low >= 0 and other_low > 0:
            return _bounds_around(low % other_low) if are_known else (0, min(high, other_high - 1))
    function = _MONOTONE.get(operation) or RELATIONS.get(operation)
    return _bounds_around(*(function(*corner) for corner in corners)) if function else None


def _bounds_around(*numbers: int) -> Bounds:
    return int(min(numbers)), int(max(numbers))


def as_quotient(index: Scalar) -> tuple[Scalar, int]:
    """Split an index into a dividend and a constant divisor, which is 1 if the index is not a quotient."""
    if index.operation == "/" and index.operands[1].is_constant:
        return index.operands[0], int(index.operands[1].attribute)
    return index, 1


def with_a_division_undone(factors: dict[Scalar, int]) -> list[tuple[int, Scalar]] | None:
    """Replace d·(x / d) + x % d by x in the products of a sum, or return None. A reshape makes such sums."""
    for remainder, factor in factors.items():
        if remainder.operation != "%" or not remainder.operands[1].is_constant:
            continue
        whole, modulus = remainder.operands[0], int(remainder.operands[1].attribute)
        base, divisor = as_quotient(whole)
        for quotient, its_factor in factors.items():
            if as_quotient(quotient) == (base, divisor * modulus) and its_factor == factor * modulus:
                rest = [(k, part) for part, k in factors.items() if part not in (quotient, remainder)]
                return [*rest, (factor, whole)]
    return None


def same_as_operand(operation: str, dtype: np.dtype, operands: Sequence[Scalar]) -> Scalar | None:
    """The operand that an operation gives back unchanged, if there is one."""
    if operation == "select":
        test, one, other = operands
        return (one if test.attribute else other) if test.is_constant or one is other else None
    if operation in ("convert", "bitcast"):
        return operands[0] if operands[0].dtype == dtype else None
    if dtype.kind == "f" or len(operands) != 2:
        return None
    one, other = operands
    if operation == "%":
        return one if 0 <= one.bounds[0] <= one.bounds[1] < other.bounds[0] else None
    if operation in ("maximum", "minimum"):
        ordered = [(a, b) for a, b in ((one, other), (other, one)) if a.bounds[1] <= b.bounds[0]]
        return ordered[0][operation == "maximum"] if ordered else None
    all_bits = -1 if dtype.kind == "i" else widest_bounds(dtype)[1]
    neutral = {"+": 0, "-": 0, "*": 1, "/": 1, "&": all_bits, "|": 0, "^": 0, "<<": 0, ">>": 0}.get(operation)
    if other.bounds == (neutral, neutral):
        return one
    return other if operation in ("+", "*", *_BITWISE) and one.bounds == (neutral, neutral) else None
