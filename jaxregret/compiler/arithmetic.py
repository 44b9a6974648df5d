"""Writes StableHLO's elementwise operations, with XLA's meaning, in terms of a few operations on scalars.

The scalar operations round alike in one lane, in many lanes and on a GPU. They are also defined for every operand, so
a lane that is masked out can safely compute them on whatever it holds.
"""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxregret.compiler.code import Code
from jaxregret.compiler.program import Operation, UnsupportedError
from jaxregret.compiler.scalars import BOOL, INDEX, Scalar


def _operator(symbol: str, *, is_reflected: bool = False) -> Callable[["Number", Any], "Number"]:
    def apply(self: "Number", other: Any) -> "Number":
        operands = (self.like(other), self) if is_reflected else (self, self.like(other))
        return self.compute(symbol, BOOL if symbol in ("<", "<=", "==", "!=") else self.dtype, *operands)

    return apply


@dataclasses.dataclass(frozen=True, eq=False)
class Number:
    """A scalar whose Python operators write statements. A plain number takes the type of the other operand."""

    code: Code
    scalar: Scalar

    __add__ = __radd__ = _operator("+")
    __mul__ = __rmul__ = _operator("*")
    __sub__, __rsub__ = _operator("-"), _operator("-", is_reflected=True)
    __truediv__, __rtruediv__, __mod__ = _operator("/"), _operator("/", is_reflected=True), _operator("%")
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __gt__ = _operator("<"), _operator("<", is_reflected=True)
    __le__, __ge__ = _operator("<="), _operator("<=", is_reflected=True)
    equals, differs_from = _operator("=="), _operator("!=")
    # If either of two floats is NaN, these return the second one.
    at_least, at_most = _operator("maximum"), _operator("minimum")

    @property
    def dtype(self) -> np.dtype:
        return self.scalar.dtype

    @property
    def width(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    def like(self, other: Any) -> "Number":
        return other if isinstance(other, Number) else Number(self.code, self.code.constant(other, self.dtype))

    def compute(self, operation: str, dtype: np.dtype, *operands: "Number", attribute: str | None = None) -> "Number":
        scalars = (operand.scalar for operand in operands)
        return Number(self.code, self.code.compute(operation, dtype, *scalars, attribute=attribute))

    def astype(self, dtype: np.dtype) -> "Number":
        return self.compute("convert", dtype, self)

    def view(self, kind: str) -> "Number":
        """The same bits as a float, a signed or an unsigned integer: "f", "i" or "u"."""
        return self.compute("bitcast", np.dtype(f"{kind}{self.dtype.itemsize}"), self)

    def __invert__(self) -> "Number":
        return self ^ ~self.dtype.type(0)

    def __neg__(self) -> "Number":
        return (self.view("u") ^ 1 << self.width - 1).view("f") if self.is_float else 0 - self

    def __abs__(self) -> "Number":
        return (self.view("u") & (1 << self.width - 1) - 1).view("f") if self.is_float else self.at_least(-self)


def where(test: Number, one: Any, other: Any) -> Number:
    """Select `one` if the test holds, and otherwise `other`. At least one of the two must be a `Number`."""
    typed = one if isinstance(one, Number) else other
    return test.compute("select", typed.dtype, test, typed.like(one), typed.like(other))


def elementwise(code: Code, operation: Operation, scalars: list[Scalar]) -> Scalar:
    name, dtype, operands = operation.name, operation.outputs[0].dtype, [Number(code, each) for each in scalars]
    first = operands[0]
    if name == "compare":
        return _compare(operation.attributes, *operands).scalar
    if name == "convert":
        return _convert(first, dtype).scalar
    if name == "bitcast_convert":
        if dtype.itemsize != first.dtype.itemsize:
            raise UnsupportedError("it cannot translate bitcast_convert between types of different widths")
        return first.view(dtype.kind).scalar
    if dtype == BOOL:
        name = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}.get(name, name)
    if function := (_IN_FLOAT32.get(name) if dtype == np.float32 else None) or _OPERATIONS.get(name):
        return function(*operands).scalar
    if not first.is_float:
        raise UnsupportedError(f"it cannot translate the operation {name} on integers")
    return first.compute("library", dtype, *operands, attribute=_IN_LIBRARY[name]).scalar


def _compare(attributes: dict[str, Any], a: Number, b: Number) -> Number:
    if attributes.get("compare_type") == "TOTALORDER":  # −NaN < −inf < −0 < 0 < inf < NaN
        a, b = (where(bits < 0, bits ^ (1 << bits.width - 1) - 1, bits) for bits in (a.view("i"), b.view("i")))
    elif a.dtype == BOOL:
        a, b = a.astype(INDEX), b.astype(INDEX)
    relations = {"EQ": a.equals, "NE": a.differs_from, "LT": a.__lt__, "LE": a.__le__, "GT": a.__gt__, "GE": a.__ge__}
    return relations[attributes["comparison_direction"]](b)


def _convert(x: Number, dtype: np.dtype) -> Number:
    """Convert as XLA does: a float that is out of range gives the nearest integer in range, and NaN gives 0."""
    if dtype == BOOL:
        return x if x.dtype == BOOL else x.differs_from(0)
    if not x.is_float or dtype.kind == "f":
        return x.astype(dtype)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    fitting = where((x > least) & (x < most), x, 0).astype(dtype)
    return where(x >= most, most, where(x <= least, least, fitting))


def _keeping_nan(choose: Callable[[Number, Number], Number], neutral: float) -> Callable[[Number, Any], Number]:
    """Make a maximum or a minimum that returns NaN if either operand is NaN, as XLA's does."""

    def chosen(a: Number, other: Any) -> Number:
        # Only one operand needs a test for NaN. A constant is preferred, and otherwise the second operand, because in a
        # reduction the first is the running total.
        tested, kept = (a, a.like(other)) if a.scalar.is_constant else (a.like(other), a)
        if not a.is_float:
            return choose(tested, kept)
        is_neutral = tested.scalar.is_constant and tested.scalar.attribute == neutral
        return kept if is_neutral else where(tested.differs_from(tested), tested, choose(tested, kept))

    return chosen


_maximum, _minimum = _keeping_nan(Number.at_least, -np.inf), _keeping_nan(Number.at_most, np.inf)


def _clamp(low: Any, x: Number, high: Any) -> Number:
    return _minimum(_maximum(x, low), high)


def _safe_divisor(b: Number) -> Number:
    """The divisor, with 1 in place of the values on which a processor can trap."""
    return where(b.equals(0) | b.equals(-1) if b.dtype.kind == "i" else b.equals(0), 1, b)


def _divide(a: Number, b: Number) -> Number:
    if a.is_float:
        return a / b
    quotient = where(b.equals(0), ~a.like(0), a / _safe_divisor(b))
    return where(b.equals(-1), -a, quotient) if a.dtype.kind == "i" else quotient


def _remainder(a: Number, b: Number) -> Number:
    if a.is_float:
        return a.compute("library", a.dtype, a, b, attribute="fmod")
    return where(b.equals(0), a, a % _safe_divisor(b))


def _sign(x: Number) -> Number:
    return where(x > 0, 1, x if x.dtype.kind == "u" else where(x < 0, -1, x))


def _shift(shifted: Callable[[Number, Number], Number]) -> Callable[[Number, Number], Number]:
    """Make a logical shift that gives 0 if the amount is the word's width or more, as XLA's does."""

    def by_any_amount(x: Number, amount: Number) -> Number:
        bits, amount = x.view("u"), amount.view("u")
        return where(amount < x.width, shifted(bits, amount.at_most(x.width - 1)), 0).view(x.dtype.kind)

    return by_any_amount


def _shift_right_arithmetic(x: Number, amount: Number) -> Number:
    return (x.view("i") >> amount.view("u").at_most(x.width - 1).view("i")).view(x.dtype.kind)


def _count_ones(x: Number) -> Number:
    """Count the bits that are set, by adding neighbouring fields of bits until one field is the whole word."""
    counts = x.view("u")
    for field in (2**power for power in range(x.width.bit_length() - 1)):
        lower = (2**x.width - 1) // (2**field + 1)
        counts = (counts & lower) + (counts >> field & lower)
    return counts.view(x.dtype.kind)


def _count_leading_zeros(x: Number) -> Number:
    bits = x.view("u")
    for power in range(x.width.bit_length() - 1):
        bits |= bits >> 2**power
    return _count_ones(~bits).view(x.dtype.kind)


def _with_sign_of(x: Number, size: Number) -> Number:
    return (abs(size).view("u") | x.view("u") & 1 << x.width - 1).view("f")


def _round_to_even(x: Number) -> Number:
    whole = 2.0 ** np.finfo(x.dtype).nmant  # from here on floats have no fraction, so adding it rounds
    return where(abs(x) < whole, _with_sign_of(x, abs(x) + whole - whole), x)


def _floor(x: Number) -> Number:
    nearest = _round_to_even(x)
    return where(nearest > x, nearest - 1, nearest)


def _round_away(x: Number) -> Number:
    below = _floor(abs(x))
    return _with_sign_of(x, where(abs(x) - below >= 0.5, below + 1, below))


def _sqrt(x: Number) -> Number:
    return x.compute("sqrt", x.dtype, x)


_OPERATIONS: dict[str, Callable[..., Number]] = {
    "abs": abs,
    "add": operator.add,
    "and": operator.and_,
    "any_lane": lambda x: x.compute("any_lane", BOOL, x),
    "ceil": lambda x: -_floor(-x),
    "clamp": _clamp,
    "count_leading_zeros": _count_leading_zeros,
    "divide": _divide,
    "floor": _floor,
    "fma": lambda a, b, c: a.compute("fma", a.dtype, a, b, c),
    "is_finite": lambda x: abs(x) < np.inf,
    "maximum": _maximum,
    "minimum": _minimum,
    "multiply": operator.mul,
    "negate": operator.neg,
    "not": operator.invert,
    "or": operator.or_,
    "popcnt": _count_ones,
    "remainder": _remainder,
    "round_nearest_afz": _round_away,
    "round_nearest_even": _round_to_even,
    "rsqrt": lambda x: 1 / _sqrt(x),
    "select": where,
    "shift_left": _shift(operator.lshift),
    "shift_right_arithmetic": _shift_right_arithmetic,
    "shift_right_logical": _shift(operator.rshift),
    "sign": _sign,
    "sqrt": _sqrt,
    "subtract": operator.sub,
    "xor": operator.xor,
}
_IN_LIBRARY = {
    **{name: name for name in ("atan2", "cbrt", "log", "tan", "tanh")},
    "cosine": "cos",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "power": "pow",
    "sine": "sin",
}

# The C library computes the next five functions one lane at a time, and each platform rounds them in its own way. So in
# float32 they are written out, with the coefficients of Moshier's Cephes and of Eigen. They give the same bits as jax
# 0.10 does on a CPU.

_LOG_2_HIGH, _LOG_2_LOW = 0.693359375, -2.12194440e-4


def _polynomial(x: Number, highest: Any, *rest: Any) -> Number:
    total = x.like(highest)
    for coefficient in rest:
        total = total * x + coefficient
    return total


def _log(a: Number) -> Number:
    bits = a.view("i")
    mantissa = (bits & 0x007FFFFF | 0x3F000000).view("f")  # in [1/2, 1)
    is_low = mantissa < 0.707106781186547524
    exponent = ((bits >> 23) - 126 - is_low.astype(bits.dtype)).astype(a.dtype)
    x = mantissa - 1 + where(is_low, mantissa, 0)
    high = _polynomial(x, 7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1)
    middle = _polynomial(x, -1.2420140846e-1, 1.4249322787e-1, -1.6668057665e-1)
    low = _polynomial(x, 2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1)
    tail = _polynomial(x * x * x, high, middle, low, _LOG_2_LOW * exponent)
    result = x - 0.5 * (x * x) + tail + _LOG_2_HIGH * exponent
    return where(a.equals(0), -np.inf, where(a.equals(np.inf), a, where(a > 0, result, np.nan)))


def _log_plus_one(a: Number) -> Number:
    above = 4.5270000862445200e-5, 0.49854102823193376, 6.5787325942061045, 29.911919328553073, 60.949667980987787
    below = 1.0, 15.062909083469192, 83.047565967967209, 221.76239823732856, 309.09872225312060, 216.42788614495948
    ratio = _polynomial(a, *above, 57.112963590585538, 20.039553499201281) / _polynomial(a, *below, 60.118660497603844)
    return where(abs(a) < 0.41421356237309505, a + (-0.5 * (a * a) + a * (a * a) * ratio), _log(a + 1))


def _exponential(a: Number) -> Number:
    x = _clamp(-87.8, a, 88.8)
    power = _floor(x * 1.44269504088896341 + 0.5).at_least(-127).at_most(127)
    x = x - _LOG_2_HIGH * power - _LOG_2_LOW * power
    tail = _polynomial(x, 1.9875691500e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 1.6666665459e-1, 0.5)
    return (1 + (x + tail * (x * x))) * ((power.astype(INDEX) + 127) << 23).view("f")


def _tanh(a: Number) -> Number:
    x = _clamp(-7.99881172180175781, a, 7.99881172180175781)
    highest = -2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-8
    above = _polynomial(x * x, *highest, 1.48572235717979e-5, 6.37261928875436e-4, 4.89352455891786e-3)
    below = _polynomial(x * x, 1.19825839466702e-6, 1.18534705686654e-4, 2.26843463243900e-3, 4.89352518554385e-3)
    return where(abs(a) < 4e-4, a, where(abs(a) >= 20, _sign(a), x * above / below))


def _exponential_minus_one(a: Number) -> Number:
    power = _exponential(a)
    return where(abs(a) > 0.5, power - 1, _tanh(a / 2) * (power + 1))


_IN_FLOAT32: dict[str, Callable[..., Number]] = {
    "exponential": _exponential,
    "exponential_minus_one": _exponential_minus_one,
    "log": _log,
    "log_plus_one": _log_plus_one,
    "tanh": _tanh,
}
