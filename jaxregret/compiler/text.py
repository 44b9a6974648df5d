"""Holds C++ source while it is printed: its lines, its names for types and numbers, and where its arrays lie."""

import collections
import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxregret.compiler.program import UnsupportedError
from jaxregret.compiler.scalars import INDEX, Buffer, Scalar

_ALIGNMENT = 64  # bytes
_LARGEST_IN_REGISTERS = 16  # bytes. An array this small mostly stays in registers, so it never goes to scratch.


class Stack(NamedTuple):
    """The most bytes that one array, and all arrays together, may take on the stack. Other arrays use scratch memory.

    Attributes:
        is_reused: whether the C++ compiler can be trusted to reuse an array's stack space after its scope ends.
    """

    largest: int
    total: int
    is_reused: bool = True


class Layout(NamedTuple):
    """Where a buffer lies: element i is at `pointer[i * stride]`. A boolean may be held in an integer, as 0 or −1."""

    pointer: str
    dtype: np.dtype
    stride: int = 1


class Text:
    """The C++ source of the body of one function.

    Attributes:
        names: for a scalar or a variable, a name to use in place of its own.
        scratch: for each type, how many elements of scratch memory a thread needs. Each type has its own, because the
            threads of a warp interleave their elements, and may be in different blocks that use the same memory.
        warp: the number of threads that interleave their elements, which is 1 on a CPU.
    """

    def __init__(self, stack: Stack, warp: int = 1) -> None:
        self.lines: list[str] = []
        self.layouts: dict[Buffer, Layout] = {}
        self.names: dict[Scalar | Buffer, str] = {}
        self.scratch: collections.Counter[np.dtype] = collections.Counter()
        self.warp = warp
        self._in_use: collections.Counter[np.dtype | None] = collections.Counter()  # None stands for the stack
        self._stack, self._depth, self._numbers = stack, 1, itertools.count()

    def write(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    def new_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    @contextlib.contextmanager
    def scope(self, header: str) -> Iterator[None]:
        self.write(f"{header} {{")
        in_use, self._depth = self._in_use.copy(), self._depth + 1
        yield
        if not self._stack.is_reused:
            in_use[None] = self._in_use[None]
        self._in_use, self._depth = in_use, self._depth - 1
        self.write("}")

    def allocate(self, buffer: Buffer, dtype: np.dtype, size: int) -> None:
        """Declare memory for a buffer, to the end of the scope."""
        element, size_in_bytes = c_type(dtype), size * dtype.itemsize
        counted = size_in_bytes * (size_in_bytes > _LARGEST_IN_REGISTERS)
        if counted <= min(self._stack.largest, self._stack.total - self._in_use[None]):
            self._in_use[None] += counted
            self.write(f"ALIGNED {element} {buffer.name}[{size}];")
            self.layouts[buffer] = Layout(buffer.name, dtype)
            return
        self.write(f"{element}* const {buffer.name} = scratch_{element} + {self._in_use[dtype] * self.warp};")
        self.layouts[buffer] = Layout(buffer.name, dtype, self.warp)
        self._in_use[dtype] += math.ceil(size_in_bytes / _ALIGNMENT) * _ALIGNMENT // dtype.itemsize
        self.scratch[dtype] = max(self.scratch[dtype], self._in_use[dtype])
        if self.scratch[dtype] > np.iinfo(INDEX).max:
            raise UnsupportedError("its arrays have over 2³¹ elements")


def c_type(dtype: np.dtype) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def literal(number: np.generic) -> str:
    dtype = number.dtype
    if dtype.kind != "f":
        return str(number) if dtype == INDEX and number.item() >= 0 else f"{c_type(dtype)}({number.item():d}ull)"
    if np.isfinite(number):
        return f"{c_type(dtype)}({number.item()!r})"
    return f"bitcast<{c_type(dtype)}>({literal(number.view(f'u{dtype.itemsize}'))})"


def linear(constant: int, products: list[tuple[int, str]]) -> str:
    parts = [term if factor == 1 else f"{factor} * {term}" for factor, term in products]
    return " + ".join(parts + [str(constant)] * bool(constant or not parts))
