"""Represents one call of a function as statements on single numbers, which are analysed and then printed as C++."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

BOOL, INDEX = np.dtype(bool), np.dtype(np.int32)


@dataclasses.dataclass(frozen=True, eq=False)
class Buffer:
    """Memory for some numbers. As a statement it declares that memory, which then lasts to the end of its block.

    Attributes:
        is_writable: false for the function's inputs and for constant tables.
        is_variable: whether it is one number that only the function itself sees, which can then stay in a register.
        entries: the values, if the buffer is a constant table.
    """

    name: str
    size: int
    dtype: np.dtype
    is_writable: bool = True
    entries: np.ndarray | None = None
    is_variable: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Scalar:
    """A number that is assigned once. As a statement it computes that number. A constant needs no statement.

    Attributes:
        operation: an operation that `printing.Printer` knows, or "counter" for the number of a loop's round.
        attribute: the number of a "constant", the buffer of a "load", the name of a "library" function, and for a
            "sum" its constant and then the factor of each operand.
        bounds: the least and the greatest value of an integer or a boolean, whatever the buffers hold.
    """

    name: str
    dtype: np.dtype
    operation: str
    operands: tuple["Scalar", ...] = ()
    attribute: Any = None
    bounds: tuple[int, int] = (0, 0)

    @property
    def is_constant(self) -> bool:
        return self.operation == "constant"

    @property
    def terms(self) -> tuple[int, list[tuple[int, "Scalar"]]]:
        """An index written as a sum: its constant, and its (factor, scalar) products."""
        if self.operation == "sum":
            return self.attribute[0], list(zip(self.attribute[1:], self.operands, strict=True))
        return (int(self.attribute), []) if self.is_constant else (0, [(1, self)])


@dataclasses.dataclass(eq=False)
class Store:
    """Puts a value in a buffer, or adds it to what is there."""

    buffer: Buffer
    offset: Scalar
    value: Scalar
    adds: bool = False


@dataclasses.dataclass(eq=False)
class If:
    test: Scalar
    then: list["Statement"]
    otherwise: list["Statement"]


@dataclasses.dataclass(eq=False)
class For:
    """A loop of a known length. It is parallel if no round reads what another one writes."""

    counter: Scalar
    length: int
    is_parallel: bool
    body: list["Statement"]


@dataclasses.dataclass(eq=False)
class While:
    """A loop that runs `before`, ends unless `test` holds, and runs `body`. The body sees the scalars of `before`."""

    counter: Scalar
    before: list["Statement"]
    test: Scalar
    body: list["Statement"]


Statement = Buffer | Scalar | Store | If | For | While


@dataclasses.dataclass(frozen=True, eq=False)
class Function:
    inputs: list[Buffer]
    outputs: list[Buffer]
    tables: list[Buffer]
    body: list[Statement]


def blocks_of(statement: Statement) -> list[list[Statement]]:
    match statement:
        case If():
            return [statement.then, statement.otherwise]
        case For():
            return [statement.body]
        case While():
            return [statement.before, statement.body]
    return []


def walk(block: list[Statement]) -> Iterator[Statement]:
    """The statements of a block and of all blocks inside it, in order."""
    pending = block[::-1]
    while pending:
        yield (statement := pending.pop())
        for inner in blocks_of(statement)[::-1]:
            pending += inner[::-1]


def reads(statement: Statement) -> tuple[Scalar | Buffer, ...]:
    """The scalars and buffers that a statement reads, leaving out what the statements inside it read."""
    match statement:
        case Scalar():
            return (*statement.operands, statement.attribute) if statement.operation == "load" else statement.operands
        case Store():
            return statement.offset, statement.value
        case If() | While():
            return (statement.test,)
    return ()


def in_pairs(loop: For) -> tuple[For, list[tuple[Scalar, Scalar]]]:
    """Interleave the two halves of a loop of scalars and stores. Also return each (scalar, copy) that this makes."""
    half = loop.length // 2
    counter = dataclasses.replace(loop.counter, bounds=(0, half - 1))
    halves: list[list[Statement]] = []
    pairs: list[tuple[Scalar, Scalar]] = []
    for letter, first in ("a", 0), ("b", half):
        shifted = Scalar(counter.name + letter, INDEX, "sum", (counter,), (first, 1), (first, first + half - 1))
        copies, body = {loop.counter: shifted}, list[Statement]([shifted])
        for each in loop.body:
            if isinstance(each, Store):
                offset, value = copies.get(each.offset, each.offset), copies.get(each.value, each.value)
                body.append(Store(each.buffer, offset, value, each.adds))
            elif isinstance(each, Scalar):
                operands = tuple(copies.get(operand, operand) for operand in each.operands)
                copies[each] = dataclasses.replace(each, name=each.name + letter, operands=operands)
                body.append(copies[each])
        halves.append(body)
        pairs += copies.items()
    return For(counter, half, True, [each for both in zip(*halves, strict=True) for each in both]), pairs


def remove_unused(function: Function) -> None:
    """Drop every statement that no output depends on."""
    needs: dict[Statement, list[Statement]] = {}

    def note(block: list[Statement], around: list[Statement]) -> None:
        for statement in block:
            needs.setdefault(statement, []).extend([*reads(statement), *around])
            if isinstance(statement, Store):
                needs.setdefault(statement.buffer, []).append(statement)
            for inner in blocks_of(statement):
                note(inner, [statement])

    note(function.body, [])
    used: set[Statement] = set()
    pending: list[Statement] = list(function.outputs)
    while pending:
        if (statement := pending.pop()) not in used:
            used.add(statement)
            pending += needs.get(statement, ())
    for block in [function.body, *(inner for each in walk(function.body) for inner in blocks_of(each))]:
        block[:] = filter(used.__contains__, block)
    function.tables[:] = filter(used.__contains__, function.tables)
