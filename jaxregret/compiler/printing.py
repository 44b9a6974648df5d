"""Prints scalar statements as C++ on plain numbers. Together with `prelude.h`, the text is also valid CUDA."""

import math

import numpy as np

from jaxregret.compiler.scalars import BOOL, Buffer, For, If, Scalar, Statement, Store, While, walk
from jaxregret.compiler.text import Text, c_type, linear, literal

_LARGEST_UNROLLED = 8  # rounds of a loop, with those of the loops inside it


class Printer:
    def __init__(self, text: Text) -> None:
        self.text = text

    def block(self, block: list[Statement]) -> None:
        for statement in block:
            match statement:
                case Scalar():
                    self.define(statement)
                case Buffer():
                    self.declare(statement)
                case Store():
                    self.store(statement)
                case If():
                    self.branch(statement)
                case For():
                    self.counted_loop(statement)
                case While():
                    self.loop(statement)

    # Scalars

    def value(self, scalar: Scalar) -> str:
        return literal(scalar.attribute) if scalar.is_constant else self.text.names.get(scalar, scalar.name)

    def define(self, scalar: Scalar) -> None:
        self.text.write(f"{c_type(scalar.dtype)} {scalar.name} = {self._expression(scalar)};")

    def _expression(self, scalar: Scalar) -> str:
        operands, own = [self.value(operand) for operand in scalar.operands], c_type(scalar.dtype)
        match scalar.operation:
            case "load":
                return self.place(scalar.attribute, operands[0])
            case "bitcast" if "f" in (scalar.dtype.kind, scalar.operands[0].dtype.kind):
                return f"bitcast<{own}>({operands[0]})"
            case "any_lane" | "bitcast" | "convert":
                return f"{own}({operands[0]})"
            case "library":
                return f"{library_name(scalar)}({', '.join(operands)})"
            case "fma" | "sqrt":
                return f"EXACT({library_name(scalar)})({', '.join(operands)})"
            case "select":
                return "{} ? {} : {}".format(*operands)
        return in_operators(scalar, operands, own, _unsigned(scalar.dtype))

    # Memory

    def declare(self, buffer: Buffer) -> None:
        if buffer.is_variable:
            self.text.write(f"{c_type(buffer.dtype)} {buffer.name} = 0;")
        else:
            self.allocate(buffer)

    def allocate(self, buffer: Buffer) -> None:
        self.text.allocate(buffer, buffer.dtype, max(1, buffer.size))

    def place(self, buffer: Buffer, offset: str) -> str:
        if buffer.is_variable:
            return self.text.names.get(buffer, buffer.name)
        pointer, _, stride = self.text.layouts[buffer]
        return f"{pointer}[{offset}]" if stride == 1 else f"{pointer}[i64({offset}) * {stride}]"

    def store(self, store: Store) -> None:
        buffer, dtype = store.buffer, store.value.dtype
        place, value = self.place(buffer, self.value(store.offset)), self.value(store.value)
        if store.adds:
            value = added(dtype, place, value, c_type(dtype), _unsigned(dtype))
        self.text.write(f"{place} = {'-' * (dtype == BOOL)}{value};")  # −1 is true in a bool and in a lane's flag

    # Blocks

    def branch(self, branch: If) -> None:
        with self.text.scope(f"if ({self.value(branch.test)})"):
            self.block(branch.then)
        if branch.otherwise:
            with self.text.scope("else"):
                self.block(branch.otherwise)

    def is_unrolled(self, loop: For) -> bool:
        lengths = (getattr(each, "length", math.inf) for each in walk([loop]) if isinstance(each, For | While))
        return math.prod(lengths) <= _LARGEST_UNROLLED

    def counted_loop(self, loop: For) -> None:
        hint, name = "UNROLLED" if self.is_unrolled(loop) else "ROLLED", loop.counter.name
        with self.text.scope(f"{hint} for (i32 {name} = 0; {name} < {loop.length}; {name}++)"):
            self.block(loop.body)

    def loop(self, loop: While) -> None:
        with self.text.scope(f"for (i64 {loop.counter.name} = 0;; {loop.counter.name}++)"):
            self.block(loop.before)
            self.text.write(f"if (!{self.value(loop.test)}) break;")
            self.block(loop.body)


def _unsigned(dtype: np.dtype) -> str:
    return "u64" if dtype.itemsize == 8 else "u32"


def library_name(scalar: Scalar) -> str:
    """The name that C's library has for an operation."""
    return (scalar.attribute or scalar.operation) + "f" * (scalar.dtype == np.float32)


def in_operators(scalar: Scalar, operands: list[str], own: str, unsigned: str) -> str:
    """The C++ for an operation that is written alike for numbers and for vectors.

    `own` is the type of the result, and `unsigned` is a type whose arithmetic wraps around.
    """
    match scalar.operation, operands:
        case "sum", _:
            constant, *factors = scalar.attribute
            return linear(constant, list(zip(factors, operands, strict=True)))
        case "maximum" | "minimum", [one, other]:
            return f"{scalar.operation}<{own}>({one}, {other})"
        case "+" | "-" | "*" | "<<", [one, other] if _may_overflow(scalar):
            return f"{own}({unsigned}({one}) {scalar.operation} {unsigned}({other}))"
    return f" {scalar.operation} ".join(operands)


def _may_overflow(scalar: Scalar) -> bool:
    """Whether an operation may overflow a signed type, which C++ leaves undefined.

    C++ computes in signed integers even with unsigned types, if these have under 32 bits.
    """
    dtype = scalar.dtype
    if dtype.kind == "f" or (dtype.kind == "u" and dtype.itemsize >= 4):
        return False
    return scalar.operation == "<<" or scalar.bounds == (np.iinfo(dtype).min, np.iinfo(dtype).max)


def added(dtype: np.dtype, one: str, other: str, own: str, unsigned: str) -> str:
    return f"{one} + {other}" if dtype.kind == "f" else f"{own}({unsigned}({one}) + {unsigned}({other}))"
