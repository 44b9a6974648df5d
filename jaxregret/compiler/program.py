"""A program as the compiler sees it: StableHLO in plain Python, with no calls."""

import dataclasses
import math
from typing import Any

import numpy as np

Shape = tuple[int, ...]


class UnsupportedError(Exception):
    """Raised if no kernel can be made. The message names the cause, such as an operation or a missing compiler.

    Callers put the message after "because", in a sentence about the kernel. So "it" in a message is the kernel.
    """


@dataclasses.dataclass(eq=False)
class Value:
    """An array that is assigned once. If all its elements are one known number, that is its `fill`."""

    shape: Shape
    dtype: np.dtype
    fill: np.generic | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclasses.dataclass(eq=False)
class Operation:
    """One operation. Its name and its attributes are those of StableHLO."""

    name: str
    inputs: list[Value]
    outputs: list[Value]
    attributes: dict[str, Any]
    blocks: list["Block"]

    @property
    def captured(self) -> set[Value]:
        """The values that the operation's blocks read from the enclosing blocks."""
        return set().union(*(block.captured for block in self.blocks))

    @property
    def needs(self) -> set[Value]:
        return set(self.inputs) | self.captured


@dataclasses.dataclass(eq=False)
class Block:
    """A function's or a loop's body, a branch, or a reducer. `simplify.prune` fills in what it captures."""

    arguments: list[Value]
    operations: list[Operation]
    results: list[Value]
    captured: set[Value] = dataclasses.field(default_factory=set)


# Operations in which an element depends only on the operands' elements at the same index. See `arithmetic`.
ELEMENTWISE = frozenset(
    """
    abs add and any_lane atan2 bitcast_convert cbrt ceil clamp compare convert cosine count_leading_zeros divide
    exponential exponential_minus_one floor fma is_finite log log_plus_one maximum minimum multiply negate not or
    popcnt power remainder round_nearest_afz round_nearest_even rsqrt select shift_left shift_right_arithmetic
    shift_right_logical sign sine sqrt subtract tan tanh xor
    """.split()  # noqa: SIM905
)
# Operations in which an element is found by arithmetic on its index, so that storing the result would save nothing.
VIEWS = frozenset({"broadcast_in_dim", "constant", "iota", "reshape", "reverse", "slice", "transpose"})
# Operations whose elements cannot be computed one at a time.
STATEMENTS = frozenset({"case", "dynamic_update_slice", "prefix_scan", "scatter", "sort", "while"})
