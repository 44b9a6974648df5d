"""Collects the scalar statements of a function. An `Array` writes those for an element only when it is read."""

import collections
import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from jaxregret.compiler import folding
from jaxregret.compiler.program import Shape, UnsupportedError
from jaxregret.compiler.scalars import BOOL, INDEX, Buffer, For, If, Scalar, Statement, Store

LARGEST_UNROLLED = 4  # rounds of a loop, with those of the loops inside it
_LARGEST_TABLE = 2**17

Term = int | Scalar  # an index that is known now, or one that the program computes
Index = tuple[Term, ...]
Known = TypeVar("Known")


@dataclasses.dataclass(frozen=True, eq=False)
class Array:
    """An array, held as a rule that computes any one of its elements.

    Attributes:
        element: a function that writes the statements for one element, and returns it. Call it through `Code.get`.
        buffer: where the elements lie in row-major order, if they are stored.
        reads: the buffers that the elements depend on.
        reads_across: the buffers in `reads` that an element reads at other offsets than its own.
        operands: the arrays that an element reads at its own index.
        depth: how deep the calls of `element` can nest.
        unless_zero: a read-only array that equals this one wherever this one is not 0, if such an array is known.
    """

    shape: Shape
    dtype: np.dtype
    element: Callable[[Index], Scalar]
    buffer: Buffer | None = None
    reads: frozenset[Buffer] = frozenset()
    reads_across: frozenset[Buffer] = frozenset()
    operands: tuple["Array", ...] = ()
    depth: int = 0
    unless_zero: "Array | None" = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def filled(shape: Shape, scalar: Scalar) -> Array:
    return Array(shape, scalar.dtype, lambda _: scalar)


class Code:
    """The body of one function. A value that this block or an enclosing one has computed is not computed again."""

    def __init__(self) -> None:
        self.block: list[Statement] = []
        self.tables: list[Buffer] = []
        self._known: dict[Hashable, Any] = {}
        self._constants: dict[Hashable, Scalar] = {}
        self._numbers = itertools.count()

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def once(self, key: Hashable, compute: Callable[[], Known]) -> Known:
        """The result of `compute`, which is reused if this block or an enclosing one already has it under this key."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    # Scalars

    def constant(self, number: Any, dtype: np.dtype = INDEX) -> Scalar:
        typed = dtype.type(number)
        if (key := (dtype, typed.tobytes())) not in self._constants:
            bounds = (0, 0) if dtype.kind == "f" else (int(typed), int(typed))
            self._constants[key] = Scalar("", dtype, "constant", (), typed, bounds)
        return self._constants[key]

    def compute(self, operation: str, dtype: np.dtype, *operands: Scalar, attribute: Hashable = None) -> Scalar:
        def computed() -> Scalar:
            if same := folding.same_as_operand(operation, dtype, operands):
                return same
            low, high = (0, 1) if dtype.kind == "f" else folding.bounds_of(operation, dtype, operands)
            if low == high:
                return self.constant(low, dtype)
            return self._new_scalar(dtype, operation, operands, attribute, (low, high))

        return self.once((operation, dtype, operands, attribute), computed)

    def _new_scalar(self, *fields: Any) -> Scalar:
        self.block.append(scalar := Scalar(self.name("v"), *fields))
        return scalar

    def scalar(self, term: Term) -> Scalar:
        return self.constant(term) if isinstance(term, int) else term

    # Indices

    def term(self, index: Scalar) -> Term:
        return int(index.attribute) if index.is_constant else index

    def linear(self, *products: tuple[int, Term]) -> Term:
        """The sum of factor × term. The result keeps its products, which show which offsets an access can reach."""
        constant, factors = 0, collections.Counter[Scalar]()
        for factor, term in products:
            own, parts = (term, []) if isinstance(term, int) else term.terms
            constant += factor * own
            for inner, part in parts:
                factors[part] += factor * inner
        kept = {part: factor for part, factor in factors.items() if factor}
        if products_without := folding.with_a_division_undone(kept):
            return self.linear((1, constant), *products_without)
        if not kept or (not constant and list(kept.values()) == [1]):
            return next(iter(kept), constant)
        low, high = (
            constant + sum(end(factor * bound for bound in part.bounds) for part, factor in kept.items())
            for end in (min, max)
        )
        fields = INDEX, "sum", tuple(kept), (constant, *kept.values()), (low, high)
        return self.once(fields, lambda: self._new_scalar(*fields))

    def offset(self, index: Index, shape: Shape) -> Term:
        return self.linear(*((math.prod(shape[axis + 1 :]), i) for axis, i in enumerate(index) if shape[axis] > 1))

    def clamped(self, start: Term, last: int) -> Term:
        """An integer of any type as an index, clamped to the range from 0 to `last`."""
        start = self.scalar(start)
        for operation, limit in ("maximum", 0), ("minimum", min(last, np.iinfo(start.dtype).max)):
            start = self.compute(operation, start.dtype, start, self.constant(limit, start.dtype))
        return self.term(self.compute("convert", INDEX, start))

    def is_within(self, start: Term, last: int) -> Scalar:
        start = self.scalar(start)
        low, high = (self.constant(limit, start.dtype) for limit in (0, min(last, np.iinfo(start.dtype).max)))
        return self.all_of([self.compute("<=", BOOL, low, start), self.compute("<=", BOOL, start, high)])

    def all_of(self, tests: Sequence[Scalar]) -> Scalar:
        result = self.constant(True, BOOL)
        for test in tests:
            result = self.compute("&", BOOL, result, test)
        return result

    # Blocks

    @contextlib.contextmanager
    def inside(self, block: list[Statement]) -> Iterator[None]:
        outer, known = self.block, len(self._known)
        self.block = block
        yield
        self.block = outer
        while len(self._known) > known:
            self._known.popitem()

    def branch(self, test: Scalar, then: Callable[[], object], otherwise: Callable[[], object] = lambda: None) -> None:
        if test.is_constant:
            (then if test.attribute else otherwise)()
            return
        self.block.append(statement := If(test, [], []))
        for block, write in (statement.then, then), (statement.otherwise, otherwise):
            with self.inside(block):
                write()

    def counter(self, length: int | None) -> Scalar:
        """The counter of a loop. It has 64 bits if the length is unknown, since 32 bits might then overflow."""
        dtype = np.dtype(np.int64) if length is None else INDEX
        return Scalar(self.name("k"), dtype, "counter", bounds=(0, 2**63 - 1 if length is None else max(0, length - 1)))

    @contextlib.contextmanager
    def loop(self, length: int, *, is_parallel: bool = False) -> Iterator[Scalar]:
        self.block.append(statement := For(self.counter(length), length, is_parallel, []))
        with self.inside(statement.body):
            yield statement.counter

    def indices(self, shape: Sequence[int], *, is_parallel: bool = False) -> Iterator[Index]:
        """Yield every index of a small shape. For a larger one, open nested loops and yield their counters once."""
        if math.prod(shape) <= LARGEST_UNROLLED:
            yield from itertools.product(*map(range, shape))
            return
        with contextlib.ExitStack() as stack:
            yield tuple(0 if n == 1 else stack.enter_context(self.loop(n, is_parallel=is_parallel)) for n in shape)

    # Memory

    def declare(self, shape: Shape, dtype: np.dtype) -> Buffer:
        if (size := math.prod(shape)) > np.iinfo(INDEX).max:
            raise UnsupportedError("its arrays have over 2³¹ elements")
        self.block.append(buffer := Buffer(self.name("a"), size, dtype, is_variable=size == 1))
        return buffer

    def variable(self, first: Scalar) -> Buffer:
        """A buffer for one number that changes."""
        self.store(buffer := self.declare((), first.dtype), 0, first)
        return buffer

    def load(self, buffer: Buffer, offset: Term = 0) -> Scalar:
        """Read the value that a buffer holds at this point of the program."""
        return self._new_scalar(
            buffer.dtype, "load", (self.scalar(offset),), buffer, folding.widest_bounds(buffer.dtype)
        )

    def store(self, buffer: Buffer, offset: Term, value: Scalar, before: Scalar | None = None) -> None:
        """Store a value. `before` is the value that the place holds now, if the caller has it.

        If the new value is `before` plus a term, the store adds that term in place and needs no load.
        """
        adds = value.operation == "+" and before in value.operands
        value = value.operands[value.operands[0] is before] if adds else value
        self.block.append(Store(buffer, self.scalar(offset), value, adds))

    # Arrays

    def get(self, array: Array, index: Index = ()) -> Scalar:
        """The element of an array at an index, computed at most once. An array of one element needs no index."""

        def key(array: Array) -> tuple[Array, Index]:
            return array, tuple(0 if length == 1 else index[axis] for axis, length in enumerate(array.shape))

        # Operands are computed first and without recursion, since a hash is a chain of hundreds of elementwise
        # operations.
        pending = [key(array)]
        while pending:
            last, place = pending[-1]
            if (last, place) in self._known:
                pending.pop()
            elif missing := [each for each in map(key, last.operands) if each not in self._known]:
                pending += missing
            else:
                self._known[last, place] = last.element(place) if last.size else self.constant(0, last.dtype)
        return self._known[key(array)]

    def in_buffer(self, buffer: Buffer, shape: Shape) -> Array:
        """The array that a buffer holds now. A single element is read at once, so no scalar depends on a buffer."""
        if buffer.size == 1:
            return filled(shape, self.load(buffer))
        return Array(
            shape, buffer.dtype, lambda index: self.load(buffer, self.offset(index, shape)), buffer, frozenset([buffer])
        )

    def copy(self, array: Array, buffer: Buffer | None = None) -> Buffer:
        """Put every element in a buffer, by default a new one."""
        buffer = buffer or self.declare(array.shape, array.dtype)
        if source := array.buffer:
            array = self.in_buffer(source, (array.size,))  # one loop serves for all axes
        for index in self.indices(array.shape, is_parallel=True):
            self.store(buffer, self.offset(index, array.shape), self.get(array, index))
        return buffer

    def stored(self, array: Array) -> Array:
        """An array with the same elements, which are computed and stored now."""
        return (
            filled(array.shape, self.get(array)) if array.size == 1 else self.in_buffer(self.copy(array), array.shape)
        )

    def copy_together(self, copies: Sequence[tuple[Array, Array]]) -> None:
        """Fill the buffers of some stored arrays of one shape, in one loop. A source may read an earlier target."""
        for index in self.indices(shape := copies[0][0].shape, is_parallel=True):
            for source, target in copies:
                assert target.buffer is not None
                self._known[target, index] = self.get(source, index)
                self.store(target.buffer, self.offset(index, shape), self._known[target, index])

    def table(self, entries: np.ndarray) -> Array:
        """An array of constants, which are written into the kernel's source."""
        if entries.size > _LARGEST_TABLE:
            raise UnsupportedError(f"it has a constant of {entries.size:,} elements, too many to write into C++")
        self.tables.append(buffer := Buffer(self.name("table"), entries.size, entries.dtype, False, entries))

        def element(index: Index) -> Scalar:
            offset = self.offset(index, entries.shape)
            return (
                self.constant(entries.flat[offset], entries.dtype)
                if isinstance(offset, int)
                else self.load(buffer, offset)
            )

        return Array(entries.shape, entries.dtype, element)
