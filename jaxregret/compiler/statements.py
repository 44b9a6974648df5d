"""Writes blocks, and the operations that fill whole buffers: loops, branches, updates, scans and sorts.

Loops and branches are kept. An array that nothing reads afterwards is updated in place, also inside them.
"""

import dataclasses
import functools
from collections.abc import Callable, Container, Sequence

from jaxregret.compiler import elements
from jaxregret.compiler.arithmetic import Number, where
from jaxregret.compiler.code import Array, Code, Index, Term, filled
from jaxregret.compiler.demand import values_to_store
from jaxregret.compiler.indexing import Windows, in_slice
from jaxregret.compiler.program import ELEMENTWISE, STATEMENTS, Block, Operation, Shape, UnsupportedError, Value
from jaxregret.compiler.scalars import INDEX, Buffer, Function, Scalar, Statement, While, remove_unused
from jaxregret.compiler.simplify import counted_positions, number_of_rounds, prune

_DEEPEST = 40  # an array whose `depth` exceeds this is stored, which keeps Python's recursion within its limit


def in_scalars(program: Block) -> Function:
    """Translate a program into statements on single numbers."""
    prune(program)
    code = Code()
    inputs = [Buffer(f"in{k}", value.size, value.dtype, False) for k, value in enumerate(program.arguments)]
    outputs = [Buffer(f"out{k}", value.size, value.dtype) for k, value in enumerate(program.results)]
    writer = Writer(code, values_to_store(program))
    writer.bind(program.arguments, inputs)
    writer.block(program, set())
    writer.assign(outputs, program.results)
    remove_unused(function := Function(inputs, outputs, code.tables, code.block))
    return function


class Liveness:
    """The values that are still read after an operation.

    `later` holds all of them, and `outside` holds those that are read after the operation's block.
    """

    def __init__(self, in_block: set[Value], outside: set[Value]) -> None:
        self.later, self.outside = in_block | outside, outside


class Writer:
    """Writes blocks as statements. Each operation in `STATEMENTS` has a method that returns its outputs' buffers."""

    def __init__(self, code: Code, stored: set[Value]) -> None:
        self.code, self.stored = code, stored
        self.arrays: dict[Value, Array] = {}

    def __getitem__(self, value: Value) -> Array:
        if value not in self.arrays:
            self.arrays[value] = elements.constant(self.code, value)
        return self.arrays[value]

    def bind(self, values: Sequence[Value], buffers: Sequence[Buffer]) -> None:
        for value, buffer in zip(values, buffers, strict=True):
            self.arrays[value] = self.code.in_buffer(buffer, value.shape)

    def block(self, block: Block, outside: set[Value]) -> None:
        """Write a block's statements. `outside` holds the values that are still read after the block."""
        live, liveness = set(block.results), {}
        for operation in reversed(block.operations):
            if operation.name in STATEMENTS:
                liveness[operation] = Liveness(live, outside)
            live.difference_update(operation.outputs)
            live |= operation.needs
        # Arrays of one shape are stored in one shared loop, which is put off until an operation needs one of them
        # whole. An intermediate array that only this loop reads is then never stored.
        pending: dict[Shape, list[tuple[Array, Array]]] = {}

        def store_pending(needed: Container[Buffer | None] | None = None) -> None:
            for shape, copies in list(pending.items()):
                if needed is None or any(target.buffer in needed for _, target in copies):
                    self.code.copy_together(pending.pop(shape))

        for operation in block.operations:
            if operation.name in STATEMENTS:
                store_pending()
                self.bind(operation.outputs, getattr(self, f"_{operation.name}")(operation, liveness[operation]))
                continue
            operands = [self[value] for value in operation.inputs]
            if operation.name not in ELEMENTWISE:
                store_pending(frozenset().union(*(operand.reads for operand in operands)))
            for output, array in zip(
                operation.outputs, elements.arrays_of(self.code, operation, operands), strict=True
            ):
                if output not in self.stored and array.depth <= _DEEPEST:
                    self.arrays[output] = array
                elif array.size == 1:
                    self.arrays[output] = self.code.stored(array)
                else:
                    stored = self.code.in_buffer(self.code.declare(array.shape, array.dtype), array.shape)
                    self.arrays[output] = dataclasses.replace(stored, unless_zero=array.unless_zero)
                    pending.setdefault(array.shape, []).append((array, self.arrays[output]))
        store_pending()

    def assign(self, buffers: Sequence[Buffer], values: Sequence[Value]) -> None:
        """Copy the values into the buffers as if simultaneously, since one value may read another's target buffer."""
        moves = {buffer: self[value] for buffer, value in zip(buffers, values, strict=True)}
        moves = {buffer: array for buffer, array in moves.items() if array.buffer is not buffer}

        def readers(buffer: Buffer) -> list[Buffer]:
            return [
                target
                for target, array in moves.items()
                if buffer in (array.reads_across if target is buffer else array.reads)
            ]

        while moves:
            buffer = min(moves, key=lambda buffer: sum(moves[target].size for target in readers(buffer)))
            for target in readers(buffer):
                moves[target] = self.code.stored(moves[target])
            self.code.copy(moves.pop(buffer), buffer)

    def _readers(self, buffer: Buffer, among: set[Value]) -> list[Value]:
        return [value for value, array in self.arrays.items() if buffer in array.reads and value in among]

    def _writable(self, value: Value, live: Liveness, also: Sequence[Value] = ()) -> Buffer:
        """A buffer that holds the value and may be overwritten.

        It is a copy, unless it is cheaper to store the arrays that still read the value's own buffer.
        """
        buffer = self[value].buffer
        if not buffer or not buffer.is_writable:
            return self.code.copy(self[value])
        readers = self._readers(buffer, live.later.union(also))
        # A reader from outside the block cannot be stored here, since a block's buffers end with the block.
        if any(reader.size >= value.size or reader in live.outside for reader in readers):
            return self.code.copy(self[value])
        for reader in readers:
            self.arrays[reader] = self.code.stored(self[reader])
        return buffer

    def _while(self, loop: Operation, live: Liveness) -> list[Buffer]:
        (test, body), live = loop.blocks, Liveness(live.later | loop.captured, live.outside)
        buffers = [self._writable(value, live, loop.inputs[k + 1 :]) for k, value in enumerate(loop.inputs)]
        code, firsts = self.code, {k: self.code.get(self[loop.inputs[k]]) for k in counted_positions(loop)}

        def enter(counter: Scalar) -> None:
            self.bind(body.arguments, buffers)
            # A count that is derived from the loop's own counter is the same in all lanes that are still in the loop.
            for k, first in firsts.items():
                rounds = code.compute("convert", first.dtype, counter)
                self.arrays[body.arguments[k]] = filled((), code.compute("+", first.dtype, first, rounds))

        def take_round() -> None:
            self.block(body, live.later)
            self.assign(buffers, body.results)

        if (rounds := number_of_rounds(loop)) is not None:
            with code.loop(rounds) as counter:
                enter(counter)
                take_round()
            return buffers
        counter, block = code.counter(None), list[Statement]()
        with code.inside(block):
            enter(counter)
            self.block(test, live.later.union(body.arguments))
            goes_on, tested = code.get(self[test.results[0]]), len(block)
            take_round()
        code.block.append(While(counter, block[:tested], goes_on, block[tested:]))
        return buffers

    def _case(self, case: Operation, live: Liveness) -> list[Buffer]:
        # A result reuses the buffer of an array that a branch returns or updates, so that the branch copies nothing.
        buffers: list[Buffer] = []
        for position, output in enumerate(case.outputs):
            origins = (self[value].buffer for value in _origins(case, position) if value in self.arrays)
            usable = (buffer for buffer in origins if buffer and buffer.is_writable and buffer not in buffers)
            free = next((buffer for buffer in usable if not self._readers(buffer, live.later)), None)
            buffers.append(free or self.code.declare(output.shape, output.dtype))
        code, before = self.code, self.arrays
        # A number that a branch returns unchanged is stored beforehand, so that lanes need not enter the branch for it.
        passed: dict[Buffer, Value] = {}
        for buffer, *results in zip(buffers, *(branch.results for branch in case.blocks), strict=True):
            if buffer.size == 1 and (outer := [value for value in results if value in case.captured]):
                passed[buffer] = outer[0]
        self.assign(list(passed), list(passed.values()))
        choice = Number(code, code.get(self[case.inputs[0]]))

        def take(branch: Block) -> None:
            self.arrays = dict(before)
            self.block(branch, live.later)
            moves = {
                to: value for to, value in zip(buffers, branch.results, strict=True) if passed.get(to) is not value
            }
            self.assign(list(moves), list(moves.values()))

        def take_one_from(number: int) -> None:
            if number == len(case.blocks) - 1:  # the last branch also takes any choice out of range
                return take(case.blocks[number])
            if (
                len(case.blocks) == 2
                and choice.scalar.operation == "convert"
                and choice.scalar.operands[0].dtype == bool
            ):
                return code.branch(
                    choice.scalar.operands[0], lambda: take(case.blocks[1]), lambda: take(case.blocks[0])
                )
            is_chosen = choice.equals(number).scalar
            return code.branch(is_chosen, lambda: take(case.blocks[number]), lambda: take_one_from(number + 1))

        take_one_from(0)
        self.arrays = before
        return buffers

    def _dynamic_update_slice(self, operation: Operation, live: Liveness) -> list[Buffer]:
        table, update, *starts = operation.inputs
        code, old, buffer = self.code, self[table], self._writable(table, live, [update])
        for index in code.indices(update.shape, is_parallel=True):
            position = in_slice(code, table.shape, [self[start] for start in starts], update.shape, index)
            before = code.get(old, position) if old.buffer else None
            code.store(buffer, code.offset(position, table.shape), code.get(self[update], index), before)
        return [buffer]

    def _scatter(self, scatter: Operation, live: Liveness) -> list[Buffer]:
        if len(scatter.outputs) > 1:
            raise UnsupportedError("it cannot translate a scatter into several arrays")
        table, starts, updates = scatter.inputs
        code, buffer = self.code, self._writable(table, live, [starts, updates])

        def update(index: Index, position: Index) -> None:
            term, offset = code.get(self[updates], index), code.offset(position, table.shape)
            elements.accumulate(code, scatter.blocks[0], [buffer], [term], offset)

        for index in code.indices(updates.shape):
            position, test = Windows.of(scatter).locate(code, table.shape, self[starts], updates.shape, index)
            code.branch(test, functools.partial(update, index, position))  # XLA drops a window that is partly outside
        return [buffer]

    def _prefix_scan(self, scan: Operation, live: Liveness) -> list[Buffer]:
        code, axis, (terms, start) = self.code, scan.attributes["dimension"], scan.inputs
        buffer = code.declare(terms.shape, terms.dtype)
        for row in code.indices(_set_axis(terms.shape, axis, 1)):  # type: ignore[arg-type]
            total = code.variable(code.get(self[start]))
            for (i,) in code.indices([terms.shape[axis]]):
                elements.accumulate(code, scan.blocks[0], [total], [code.get(self[terms], _set_axis(row, axis, i))])
                code.store(buffer, code.offset(_set_axis(row, axis, i), terms.shape), code.load(total))
        return [buffer]

    def _sort(self, sort: Operation, live: Liveness) -> list[Buffer]:
        code, shape, operands = self.code, sort.inputs[0].shape, [self[value] for value in sort.inputs]
        axis = sort.attributes.get("dimension", -1) % len(shape)
        buffers = [code.declare(shape, operand.dtype) for operand in operands]

        def is_less(row: Index, left: Term, right: Term) -> Scalar:
            pairs = [code.get(operand, _set_axis(row, axis, i)) for operand in operands for i in (left, right)]
            return elements.apply(code, sort.blocks[0], pairs)[0]

        for row in code.indices(_set_axis(shape, axis, 1)):  # type: ignore[arg-type]
            order = _sorted_order(code, shape[axis], functools.partial(is_less, row))
            for (i,) in code.indices([shape[axis]], is_parallel=True):
                source = _set_axis(row, axis, code.clamped(code.load(order, i), shape[axis] - 1))
                for buffer, operand in zip(buffers, operands, strict=True):
                    code.store(buffer, code.offset(_set_axis(row, axis, i), shape), code.get(operand, source))
        return buffers


def _sorted_order(code: Code, length: int, is_less: Callable[[Term, Term], Scalar]) -> Buffer:
    """The indices below `length`, sorted stably by merging. No branch depends on the data, so lanes stay together."""
    order = code.copy(Array((length,), INDEX, lambda index: code.scalar(index[0])))
    with code.loop(max(0, length - 1).bit_length()) as level:
        spare, cursor = code.copy(code.in_buffer(order, (length,))), code.variable(code.constant(0))
        width = Number(code, code.constant(1)) << Number(code, level)

        def entry(position: Number) -> Term:
            return code.clamped(code.load(spare, code.clamped(position.scalar, length - 1)), length - 1)

        with code.loop(length) as counter:
            place = Number(code, counter)
            first = place & -2 * width
            middle, end = (first + width).at_most(length), (first + 2 * width).at_most(length)
            left = where(place.equals(first), first, Number(code, code.load(cursor)))
            right = middle + place - left
            takes_left = (left < middle) & ((right >= end) | ~Number(code, is_less(entry(right), entry(left))))
            code.store(order, counter, code.scalar(entry(where(takes_left, left, right))))
            code.store(cursor, 0, (left + takes_left.astype(INDEX)).scalar)
    return order


def _set_axis(index: Index, axis: int, term: Term) -> Index:
    return (*index[:axis], term, *index[axis + 1 :])


def _origins(case: Operation, position: int) -> list[Value]:
    """The values from outside a `case` that some branch returns, unchanged or updated, at this position."""
    origins = []
    for branch in case.blocks:
        producers = {output: operation for operation in branch.operations for output in operation.outputs}
        pending = [branch.results[position]]
        while pending:
            value = pending.pop()
            producer = producers.get(value)
            if producer is None:
                origins.append(value)
            elif producer.name == "case":
                pending += _origins(producer, producer.outputs.index(value))
            elif producer.name in ("dynamic_update_slice", "reshape", "scatter", "while"):
                pending.append(producer.inputs[producer.outputs.index(value)])
    return [value for value in origins if value in case.captured]
