"""Finds the element of a table that an element of a gather, a scatter or a slice refers to."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from jaxregret.compiler.code import Array, Code, Index, Term
from jaxregret.compiler.program import Operation, Shape
from jaxregret.compiler.scalars import Scalar

Coordinate = TypeVar("Coordinate", bound=Term)


class Windows(NamedTuple):
    """The dimension numbers that a gather and a scatter have in common, under different names.

    The windows are a gather's result, or a scatter's updates. The starts are the array of indices.

    Attributes:
        window_axes: the axes of the windows that run inside one window. The others choose a start.
        collapsed_axes: the axes of the table along which a window has one element, and no axis.
        table_batch_axes, start_batch_axes: pairs of axes that run together, as `vmap` makes them.
        started_axes: the axis of the table that each component of a start is for.
        component_axis: the axis of the starts that runs over those components.
    """

    window_axes: list[int]
    collapsed_axes: list[int]
    table_batch_axes: list[int]
    start_batch_axes: list[int]
    started_axes: list[int]
    component_axis: int

    @classmethod
    def of(cls, operation: Operation) -> "Windows":
        names = {
            "gather": "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims "
            "start_index_map index_vector_dim",
            "scatter": "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims "
            "scattered_dims_to_operand_dims index_vector_dim",
        }
        return cls(*(operation.attributes[name] for name in names[operation.name].split()))

    def within(self, coordinates: Sequence[Coordinate], rank: int, elsewhere: Coordinate) -> list[Coordinate]:
        """Take the coordinates that run inside a window, and place them on the table's axes."""
        inside = (coordinates[axis] for axis in self.window_axes)
        without = self.collapsed_axes + self.table_batch_axes
        return [elsewhere if axis in without else next(inside) for axis in range(rank)]

    def _outer(self, index: Index) -> list[Term]:
        return [i for axis, i in enumerate(index) if axis not in self.window_axes]

    def start(self, code: Code, starts: Array, index: Index, component: int) -> Scalar:
        """One component of the start of the window that an element is in."""
        outer = self._outer(index)
        return code.get(starts, (*outer[: self.component_axis], component, *outer[self.component_axis :]))

    def locate(self, code: Code, table: Shape, starts: Array, windows: Shape, index: Index) -> tuple[Index, Scalar]:
        """Return the table's index for an element of the windows, and a test that its window lies inside the table.

        A window that does not is clamped to lie inside.
        """
        lengths, corner = self.within(windows, len(table), 1), dict[int, Term]()
        tests = []
        for component, axis in enumerate(self.started_axes):
            start, room = self.start(code, starts, index, component), table[axis] - lengths[axis]
            corner[axis] = code.clamped(start, room)
            tests.append(code.is_within(start, room))
        for axis, start_axis in zip(self.table_batch_axes, self.start_batch_axes, strict=True):
            corner[axis] = self._outer(index)[start_axis - (start_axis > self.component_axis)]
        inside = self.within(index, len(table), 0)
        return tuple(code.linear((1, corner.get(axis, 0)), (1, i)) for axis, i in enumerate(inside)), code.all_of(tests)


def in_slice(code: Code, table: Shape, starts: Sequence[Array], lengths: Shape, index: Index) -> Index:
    """The index in the table of an element of a dynamic slice, which is moved inside the table if need be."""
    return tuple(
        code.linear((1, code.clamped(code.get(start), whole - length)), (1, i))
        for whole, start, length, i in zip(table, starts, lengths, index, strict=True)
    )
