"""Decides what goes in the lanes of a vector and how lanes read tables, from estimated costs and never by timing."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Set
from typing import NamedTuple

import numpy as np

from jaxregret.compiler.scalars import Buffer, For, If, Scalar, Statement, Store, While, blocks_of, reads, walk

# Costs are counted in plain operations.
_ROUNDS = 8  # the number of rounds that is assumed for a loop of unknown length
_LIBRARY_CALL = 20
_ENTERING_VECTORS = 12  # a vector that is loaded from numbers which were just stored has to wait for them
_LEAST_WORTH_ALONE = 500  # a cheaper branch is not worth compiling a second time, for one call at a time
MOST_PERMUTED = 4  # the most vectors that a table may fill if lanes are to read it by a permutation
# A processor overlaps short rounds of a loop by itself. Long rounds are interleaved in pairs, if there are enough.
_LEAST_INTERLEAVED, _FEWEST_IN_TWO_REGISTERS = 60, 6


class Width(NamedTuple):
    """The number of lanes in a register, and how many registers are interleaved to hide each other's latency.

    Attributes:
        flag: the integer type that holds a boolean in a lane. It is as wide as the program's numbers.
    """

    lanes: int
    registers: int
    flag: np.dtype

    @property
    def total(self) -> int:
        return self.lanes * self.registers


class Access(NamedTuple):
    """An offset into a buffer: a constant plus products of a factor and a scalar.

    The scalars in `shared` are the same in all lanes, and those in `varying` are not.

    Attributes:
        step: by how much the offset rises from each lane to the next, if that is known.
    """

    constant: int
    shared: list[tuple[int, Scalar]]
    varying: list[tuple[int, Scalar]]
    step: int | None

    @property
    def places(self) -> int:
        """The number of different offsets that the varying products can give."""
        return math.prod(term.bounds[1] - term.bounds[0] + 1 for _, term in self.varying)

    @property
    def reach(self) -> range:
        """The values that the sum of the varying products can take."""
        low, high = (sum(end(k * bound for bound in term.bounds) for k, term in self.varying) for end in (min, max))
        return range(low, high + 1)


@dataclasses.dataclass(frozen=True)
class Lanes:
    """A block that runs in vectors. Each lane holds either one call, or one round of a call's nested loops.

    Attributes:
        varying: the scalars and buffers that differ between lanes. Each lane has its own copy of such a buffer.
        strides: for the counters of the nested loops, how many rounds lie between two of their values.
        scattered: the buffers whose elements lie far apart, since other calls' elements lie between them.
    """

    block: list[Statement]
    width: Width
    varying: set[Statement]
    strides: dict[Scalar, int] = dataclasses.field(default_factory=dict)
    scattered: Set[Statement] = frozenset()

    @property
    def rounds(self) -> int:
        return math.prod(counter.bounds[1] + 1 for counter in self.strides)

    def access(self, offset: Scalar) -> Access:
        constant, products = offset.terms
        varying = [(factor, term) for factor, term in products if term in self.varying]
        step = min((factor for factor, _ in varying), default=0)
        is_even = step > 0 and {term: factor / step for factor, term in varying} == self.strides
        return Access(constant, [each for each in products if each not in varying], varying, step if is_even else None)

    def method(self, buffer: Buffer, access: Access) -> str:
        """How the lanes read or write the buffer: "select", "contiguous", "strided", "permute" or "gather"."""
        if buffer in self.varying:
            return "select" if access.places <= self.gather_cost else "gather"
        if not access.varying:
            return "select"
        if buffer in self.scattered:
            return "gather"
        if access.step and access.step <= MOST_PERMUTED:
            return "contiguous" if access.step == 1 else "strided"
        return "permute" if len(access.reach) <= MOST_PERMUTED * self.width.lanes else "gather"

    @property
    def gather_cost(self) -> int:
        """The cost of a gather or a scatter, in which each lane accesses memory separately."""
        return max(self.width.lanes, 8)

    def cost(self, block: list[Statement]) -> float:
        """The cost of a block for one register."""
        total = 0.0
        for statement in block:
            match statement:
                case Scalar(operation="load"):
                    total += self._cost_of_access(statement.attribute, statement.operands[0], is_store=False)
                case Store():
                    total += self._cost_of_access(statement.buffer, statement.offset, is_store=True)
                case Scalar(operation="library"):
                    total += _LIBRARY_CALL * (self.width.lanes if statement in self.varying else 1)
                case Scalar():
                    total += 1.5 if statement in self.varying else 0.5
                case If():
                    total += self.cost(statement.then) + self.cost(statement.otherwise)
                case For():
                    total += statement.length * self.cost(statement.body)
                case While():  # every lane waits for the one with the most rounds
                    rounds = _ROUNDS * (1.5 if statement.test in self.varying else 1)
                    total += rounds * self.cost(statement.before + statement.body)
        return total

    def _cost_of_access(self, buffer: Buffer, offset: Scalar, *, is_store: bool) -> int:
        access = self.access(offset)
        match self.method(buffer, access):
            case "select":
                return access.places * (1 + is_store)
            case "contiguous":
                return 2
            case "strided" | "permute" if not is_store:
                return 3
        return 2 * self.gather_cost

    def fewest_together(self, block: list[Statement]) -> int:
        """The fewest calls for which a block is quicker in lanes. Fewer calls run it one after another."""
        inside = set(walk(block))
        if any(isinstance(each, Scalar) and each.operation == "any_lane" for each in inside):
            return 0
        alone = cost_alone(block, self.width, self.varying - inside)
        if alone < _LEAST_WORTH_ALONE:
            return 0
        return math.ceil(self.width.registers * self.cost(block) / alone)


def is_worth_interleaving(loop: For) -> bool:
    """Whether a loop should take two rounds at a time, alternating between their operations."""
    is_straight = all(isinstance(each, Scalar | Store) for each in loop.body)
    return loop.is_parallel and is_straight and loop.length % 2 == 0 and len(loop.body) >= _LEAST_INTERLEAVED


def cost_alone(block: list[Statement], width: Width, scattered: Set[Statement]) -> float:
    """The cost of a block for one call."""
    total = 0.0
    for statement in block:
        match statement:
            case Scalar(operation="library"):
                total += _LIBRARY_CALL
            case Scalar() | Store():
                total += 1
            case If():
                total += max(cost_alone(each, width, scattered) for each in (statement.then, statement.otherwise))
            case For():
                total += in_lanes_or_not(statement, width, scattered)[1]
            case While():
                total += _ROUNDS * cost_alone(statement.before + statement.body, width, scattered)
    return total


def in_lanes_or_not(loop: For, width: Width, scattered: Set[Statement]) -> tuple[Lanes | None, float]:
    """Decide whether one call should run a nest of parallel loops in lanes.

    Returns the `Lanes`, or None if plain code is cheaper, and the cost of that choice.
    """
    plain = loop.length * cost_alone(loop.body, width, scattered)
    if not loop.is_parallel:
        return None, plain
    nest = [loop]
    while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], For) and inner.is_parallel:
        nest.append(inner)
    strides = {each.counter: math.prod(inner.length for inner in nest[k + 1 :]) for k, each in enumerate(nest)}
    block = nest[-1].body
    lanes = Lanes(block, width._replace(registers=1), varying_values(block, strides), strides, scattered)
    vectors, each_vector = math.ceil(lanes.rounds / width.lanes), lanes.cost(block) + 3 * (len(nest) - 1)
    if vectors >= _FEWEST_IN_TWO_REGISTERS and each_vector >= _LEAST_INTERLEAVED:
        lanes = dataclasses.replace(lanes, width=width._replace(registers=2))
    cost = _ENTERING_VECTORS + vectors * each_vector
    return (lanes, cost) if cost < plain else (None, plain)


def varying_values(block: list[Statement], sources: Iterable[Statement]) -> set[Statement]:
    """The scalars and buffers that can differ between lanes. The others are computed once for all lanes.

    A value can differ if it is a source or depends on one, as an operand or through a test that decides a store.
    """
    readers: dict[Statement, list[Statement]] = collections.defaultdict(list)
    depths: dict[Buffer, int] = {}

    def note(block: list[Statement], tests: list[Scalar]) -> None:
        for statement in block:
            match statement:
                case Buffer():
                    depths[statement] = len(tests)
                case Scalar() if statement.operation != "any_lane":
                    for source in reads(statement):
                        readers[source].append(statement)
                case Store() if statement.buffer in depths:
                    # A lane that fails a test around the buffer's declaration never sees the buffer.
                    for source in (*reads(statement), *tests[depths[statement.buffer] :]):
                        readers[source].append(statement.buffer)
            for inner in blocks_of(statement):
                note(inner, [*tests, statement.test] if isinstance(statement, If | While) else tests)

    note(block, [])
    varying: set[Statement] = set()
    pending = list(sources)
    while pending:
        if (value := pending.pop()) not in varying:
            varying.add(value)
            pending += readers[value]
    return varying
