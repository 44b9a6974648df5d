"""Rules for the operations whose results can be computed one element at a time."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

from jaxregret.compiler.arithmetic import Number, elementwise
from jaxregret.compiler.code import LARGEST_UNROLLED, Array, Code, Index, Term, filled
from jaxregret.compiler.indexing import Windows, in_slice
from jaxregret.compiler.program import ELEMENTWISE, VIEWS, Block, Operation, UnsupportedError, Value
from jaxregret.compiler.scalars import BOOL, Buffer, Scalar

# A long reduction keeps this many partial totals, which a vector can work on at once. The number is the same on every
# machine and with any lanes, so that sums round alike.
_PARTIAL_TOTALS = 16


def arrays_of(code: Code, operation: Operation, operands: Sequence[Array]) -> list[Array]:
    """The outputs of an operation, as `Array`s. No code is written until one of their elements is read."""
    arrays, name, source = _arrays_of(code, operation, operands), operation.name, None
    if name == "select" and operation.inputs[2].fill == 0 and not any(x.is_writable for x in operands[1].reads):
        source = operands[1]
    elif name in (*VIEWS, "dynamic_slice") and operands and operands[0].unless_zero:
        [source] = _arrays_of(code, operation, [operands[0].unless_zero, *operands[1:]])
    return [dataclasses.replace(arrays[0], unless_zero=source)] if source else arrays


def _arrays_of(code: Code, operation: Operation, operands: Sequence[Array]) -> list[Array]:
    name, [output, *_] = operation.name, operation.outputs
    if name == "constant":
        return [code.table(operation.attributes["value"])]
    if name == "reshape" and operands[0].buffer:
        return [code.in_buffer(operands[0].buffer, output.shape)]
    rules = _Rules(code, operation, operands)
    reads = frozenset().union(*(operand.reads for operand in operands))
    depth = max((operand.depth for operand in operands), default=0)
    if name in ELEMENTWISE:
        across = frozenset().union(*(operand.reads_across for operand in operands))
        return [Array(output.shape, output.dtype, rules.elementwise, None, reads, across, tuple(operands), depth)]
    elements: list[Callable[[Index], Scalar]]
    if name in ("reduce", "reduce_window"):
        elements = [functools.partial(rules.reduced, position) for position in range(len(operation.outputs))]
    elif hasattr(rules, name):
        elements = [getattr(rules, name)]
    else:
        raise UnsupportedError(f"it cannot translate the operation {name}")
    return [
        Array(output.shape, output.dtype, element, None, reads, reads, (), depth + 1)
        for output, element in zip(operation.outputs, elements, strict=True)
    ]


def constant(code: Code, value: Value) -> Array:
    if value.fill is None:
        raise UnsupportedError("it cannot translate a reducer or a comparator that reads an array from outside")
    return filled(value.shape, code.constant(value.fill, value.dtype))


def apply(code: Code, function: Block, arguments: Sequence[Scalar]) -> list[Scalar]:
    """Write the statements of a function of scalars, such as a reducer, and return its results."""
    arrays = {value: filled((), argument) for value, argument in zip(function.arguments, arguments, strict=True)}
    for operation in function.operations:
        operands = [arrays.get(value) or constant(code, value) for value in operation.inputs]
        arrays.update(zip(operation.outputs, arrays_of(code, operation, operands), strict=True))
    return [code.get(arrays.get(value) or constant(code, value)) for value in function.results]


def accumulate(code: Code, reducer: Block, totals: Sequence[Buffer], terms: Sequence[Scalar], offset: Term = 0) -> None:
    before = [code.load(total, offset) for total in totals]
    for total, old, new in zip(totals, before, apply(code, reducer, [*before, *terms]), strict=True):
        code.store(total, offset, new, old)


@dataclasses.dataclass(frozen=True, eq=False)
class _Rules:
    """The rules for one operation. The method named after the operation computes its result's element at an index."""

    code: Code
    operation: Operation
    operands: Sequence[Array]

    @property
    def output(self) -> Value:
        return self.operation.outputs[0]

    def __getitem__(self, attribute: str) -> list[int]:
        return self.operation.attributes[attribute]

    def _first_operand_at(self, index: Sequence[Term]) -> Scalar:
        return self.code.get(self.operands[0], tuple(index))

    def elementwise(self, index: Index) -> Scalar:
        return elementwise(self.code, self.operation, [self.code.get(operand, index) for operand in self.operands])

    def iota(self, index: Index) -> Scalar:
        position = self.code.scalar(index[self.operation.attributes["iota_dimension"]])
        return self.code.compute("convert", self.output.dtype, position)

    def broadcast_in_dim(self, index: Index) -> Scalar:
        return self._first_operand_at([index[axis] for axis in self["broadcast_dimensions"]])

    def transpose(self, index: Index) -> Scalar:
        return self._first_operand_at([index[self["permutation"].index(axis)] for axis in range(len(index))])

    def reshape(self, index: Index) -> Scalar:
        # Axes are matched in the smallest groups of equal size, so that most of them need no division.
        old, new = self.operands[0].shape, self.output.shape
        position: list[Term] = []
        for axis, length in enumerate(old):
            stride = math.prod(old[axis + 1 :])
            strides = [math.prod(new[other:]) for other in range(len(new) + 1)]
            first = max(other for other, size in enumerate(strides) if size % (stride * length) == 0)
            last = min(other for other, size in enumerate(strides) if stride % size == 0 and other >= first)
            offset = self.code.offset(index[first:last], new[first:last])
            divisor, wraps = stride // strides[last], strides[first] > stride * length
            if isinstance(offset, int):
                offset = offset // divisor % length
            elif length > 1 and (divisor > 1 or wraps):
                offset = (Number(self.code, offset) / divisor % length).scalar
            position.append(offset)
        return self._first_operand_at(position)

    def slice(self, index: Index) -> Scalar:
        steps = zip(self["start_indices"], self["strides"], index, strict=True)
        return self._first_operand_at([self.code.linear((1, start), (stride, i)) for start, stride, i in steps])

    def reverse(self, index: Index) -> Scalar:
        return self._first_operand_at(
            [
                self.code.linear((1, self.output.shape[axis] - 1), (-1, i)) if axis in self["dimensions"] else i
                for axis, i in enumerate(index)
            ]
        )

    def dynamic_slice(self, index: Index) -> Scalar:
        table, *starts = self.operands
        return self._first_operand_at(in_slice(self.code, table.shape, starts, self.output.shape, index))

    def gather(self, index: Index) -> Scalar:
        code, (table, starts), windows = self.code, self.operands, Windows.of(self.operation)

        def at(starts: Array) -> Scalar:
            return self._first_operand_at(windows.locate(code, table.shape, starts, self.output.shape, index)[0])

        if not (starts.unless_zero and table.buffer and len(windows.started_axes) == 1):
            return at(starts)
        # The indices are often one shared table, in which each call sets some entries to 0. Reading at 0 and at the
        # shared index, and selecting between the two, avoids a gather for each lane.
        is_zero = Number(code, windows.start(code, starts, index, 0)).equals(0).scalar
        at_zero = at(filled(starts.shape, code.constant(0, starts.dtype)))
        return code.compute("select", table.dtype, is_zero, at_zero, at(starts.unless_zero))

    def concatenate(self, index: Index) -> Scalar:
        code, axis = self.code, self.operation.attributes["dimension"]

        def among(operands: Sequence[Array], first: int) -> Scalar:
            """The element of the concatenation of these operands, which begins at the index `first`."""
            if len(operands) == 1:
                position = code.clamped(code.linear((1, index[axis]), (-1, first)), operands[0].shape[axis] - 1)
                return code.get(operands[0], (*index[:axis], position, *index[axis + 1 :]))
            lower, upper = operands[: len(operands) // 2], operands[len(operands) // 2 :]
            middle = first + sum(operand.shape[axis] for operand in lower)
            is_lower = code.is_within(index[axis], middle - 1)
            return self._either(is_lower, lambda: among(lower, first), lambda: among(upper, middle))

        return among([operand for operand in self.operands if operand.size], 0)

    def pad(self, index: Index) -> Scalar:
        shifted = [self.code.linear((1, i), (-1, low)) for i, low in zip(index, self["edge_padding_low"], strict=True)]
        position, test = self._undilated(shifted, [gap + 1 for gap in self["interior_padding"]])
        return self._either(test, lambda: self._first_operand_at(position), lambda: self.code.get(self.operands[1]))

    def _undilated(self, index: Sequence[Term], spacings: Sequence[int]) -> tuple[Index, Scalar]:
        """Find the element at an index of the first operand, after its elements have been spaced apart.

        Returns the element's own index, and a test that there is an element at that place.
        """
        code, position, tests = self.code, [], []
        for i, spacing, length in zip(index, spacings, self.operands[0].shape, strict=True):
            last = (length - 1) * spacing
            inside = Number(code, code.scalar(code.clamped(i, max(0, last))))
            position.append(code.term((inside / spacing).scalar))
            tests += [code.is_within(i, last), (inside % spacing).equals(0).scalar]
        return tuple(position), code.all_of(tests)

    def _either(self, test: Scalar, one: Callable[[], Scalar], other: Callable[[], Scalar]) -> Scalar:
        """Choose between two elements by a test, and compute only the chosen one."""
        if test.is_constant:
            return one() if test.attribute else other()
        code, chosen = self.code, self.code.declare((), self.output.dtype)
        code.branch(test, lambda: code.store(chosen, 0, one()), lambda: code.store(chosen, 0, other()))
        return code.load(chosen)

    def dot_general(self, index: Index) -> Scalar:
        code, dtype, batched = self.code, self.output.dtype, len(self["lhs_batching_dimensions"])
        total, (plus, times) = code.variable(code.constant(0, dtype)), "|&" if dtype == BOOL else "+*"
        for summed in code.indices([self.operands[0].shape[axis] for axis in self["lhs_contracting_dimensions"]]):
            factors, free = [], iter(index[batched:])
            for side, operand in zip(("lhs", "rhs"), self.operands, strict=True):
                axes = self[f"{side}_batching_dimensions"] + self[f"{side}_contracting_dimensions"]
                given = dict(zip(axes, index[:batched] + summed, strict=True))
                position = tuple(given[axis] if axis in given else next(free) for axis in range(len(operand.shape)))
                factors.append(code.compute("convert", dtype, code.get(operand, position)))
            code.store(total, 0, code.compute(plus, dtype, code.load(total), code.compute(times, dtype, *factors)))
        return code.load(total)

    def reduced(self, output: int, index: Index) -> Scalar:
        """An element of one output of `reduce` or `reduce_window`. One loop gives that element of all outputs."""
        totals = self._window_totals if self.operation.name == "reduce_window" else self._totals
        return self.code.once((self, index), lambda: totals(index))[output]

    def _totals(self, index: Index) -> list[Scalar]:
        code, count, [reducer] = self.code, len(self.operation.outputs), self.operation.blocks
        tables, axes = self.operands[:count], sorted(self["dimensions"])
        lengths, starts = [tables[0].shape[axis] for axis in axes], [code.get(each) for each in self.operands[count:]]

        def terms(inner: Index) -> list[Scalar]:
            kept, summed = iter(index), iter(inner)
            position = tuple(next(summed if axis in axes else kept) for axis in range(len(tables[0].shape)))
            return [code.get(table, position) for table in tables]

        if math.prod(lengths) <= LARGEST_UNROLLED:  # variables would lose the known bounds of the totals
            for inner in code.indices(lengths):
                starts = apply(code, reducer, [*starts, *terms(inner)])
            return starts
        totals = [code.variable(start) for start in starts]
        if max(lengths) < 2 * _PARTIAL_TOTALS:
            for inner in code.indices(lengths):
                accumulate(code, reducer, totals, terms(inner))
            return [code.load(total) for total in totals]

        partials, axis = [code.copy(filled((_PARTIAL_TOTALS,), start)) for start in starts], lengths.index(max(lengths))
        whole, rest = divmod(lengths[axis], _PARTIAL_TOTALS)

        def add_terms(inner: Index, group: Term, count: int) -> None:
            for (i,) in code.indices([count], is_parallel=True):
                position = code.linear((_PARTIAL_TOTALS, group), (1, i))
                accumulate(code, reducer, partials, terms((*inner[:axis], position, *inner[axis + 1 :])), i)

        for inner in code.indices([*lengths[:axis], 1, *lengths[axis + 1 :]]):
            with code.loop(whole) as group:
                add_terms(inner, group, _PARTIAL_TOTALS)
            add_terms(inner, whole, rest)
        with code.loop(_PARTIAL_TOTALS) as i:
            accumulate(code, reducer, totals, [code.load(partial, i) for partial in partials])
        return [code.load(total) for total in totals]

    def _window_totals(self, index: Index) -> list[Scalar]:
        code, count, [reducer] = self.code, len(self.operation.outputs), self.operation.blocks
        totals = [code.variable(code.get(start)) for start in self.operands[count:]]
        for inner in code.indices(self["window_dimensions"]):
            position, test = self._in_window(index, inner)
            terms = [code.get(table, position) for table in self.operands[:count]]
            code.branch(test, functools.partial(accumulate, code, reducer, totals, terms))
        return [code.load(total) for total in totals]

    def _in_window(self, window: Index, inner: Index) -> tuple[Index, Scalar]:
        attributes = self.operation.attributes
        strides, dilations, spacings = (
            attributes.get(name, [1] * len(window)) for name in ("window_strides", "window_dilations", "base_dilations")
        )
        lows = attributes["padding"][:, 0].tolist() if "padding" in attributes else [0] * len(window)
        steps = zip(strides, window, dilations, inner, lows, strict=True)
        padded = [self.code.linear((stride, i), (dilation, j), (-1, low)) for stride, i, dilation, j, low in steps]
        return self._undilated(padded, spacings)
