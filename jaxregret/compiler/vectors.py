"""Prints scalar statements as C++ on vectors, whose lanes go through a block together, as the threads of a warp do.

A mask says which lanes a branch or a loop applies to. The other lanes compute too, but store nothing that outlives
the branch. Each lane's result equals that of scalar code, bit for bit.
"""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np

from jaxregret.compiler.costs import MOST_PERMUTED, Access, Lanes, Width
from jaxregret.compiler.printing import Printer, added, in_operators, library_name
from jaxregret.compiler.scalars import BOOL, INDEX, Buffer, For, If, Scalar, Statement, Store, While, walk
from jaxregret.compiler.text import Text, c_type, linear

EACH = "#"  # a line with this sign is written once for each register, with the register's number in its place
_MOST_UNROLLED = 48  # statements


class PaddingPrinter(Printer):
    """Lays out arrays so that vectors can read them: booleans are integers, and there is padding after the end."""

    def __init__(self, text: Text, width: Width) -> None:
        super().__init__(text)
        self.width = width

    def in_lane(self, dtype: np.dtype) -> np.dtype:
        return self.width.flag if dtype == BOOL else dtype

    def allocate(self, buffer: Buffer) -> None:
        self.text.allocate(buffer, self.in_lane(buffer.dtype), buffer.size + 2 * MOST_PERMUTED * self.width.lanes)


class VectorPrinter(PaddingPrinter):
    """Prints what differs between lanes as vectors, and everything else as plain numbers.

    Attributes:
        mask: the C++ name of the mask that says which lanes the current block applies to.
    """

    def __init__(self, text: Text, lanes: Lanes, mask: str) -> None:
        super().__init__(text, lanes.width)
        self.lanes, self.varying, self.mask = lanes, lanes.varying, mask
        self._masks_at_declaration: dict[Buffer, str] = {}

    def write(self, line: str) -> None:
        for register in range(self.width.registers):
            self.text.write(line.replace(EACH, str(register)))

    def joined(self, separator: str, expression: str) -> str:
        return separator.join(expression.replace(EACH, str(register)) for register in range(self.width.registers))

    def type(self, dtype: np.dtype) -> str:
        return f"Vector<{c_type(self.in_lane(dtype))}>"

    def _any_set(self, mask: str) -> str:
        return f"any({self.joined(' | ', f'({mask})')})"

    def _temporary(self, dtype: np.dtype, expression: str) -> str:
        name = f"{self.text.new_name('t')}_{EACH}"
        self.write(f"{self.type(dtype)} {name} = {expression};")
        return name

    # Scalars

    def vector(self, scalar: Scalar) -> str:
        return f"{scalar.name}_{EACH}" if scalar in self.varying else self._broadcast(scalar.dtype, self.value(scalar))

    def _broadcast(self, dtype: np.dtype, number: str) -> str:
        number = f"Flag(-bool({number}))" if dtype == BOOL else number
        return f"({number} - {self.type(dtype)}{{}})"  # adding a zero vector instead would lose the sign of −0

    def where(self, mask: str, dtype: np.dtype, one: str, other: str, mask_type: np.dtype = BOOL) -> str:
        """Select between two vectors by a mask, which holds flags or the result of comparing numbers of some type."""
        return f"select({_resized(mask, self.in_lane(mask_type), self.in_lane(dtype))}, {one}, {other})"

    def define(self, scalar: Scalar) -> None:
        name, operands = self.vector(scalar), [self.vector(operand) for operand in scalar.operands]
        if scalar.operation == "any_lane" and scalar.operands[0] in self.varying:
            self.text.write(f"bool {scalar.name} = {self._any_set(f'{self.mask} & {operands[0]}')};")
        elif scalar not in self.varying:
            super().define(scalar)
        elif scalar.operation == "library":
            call = f"{library_name(scalar)}({', '.join(f'{operand}[lane]' for operand in operands)})"
            self.write(f"{self.type(scalar.dtype)} {name} = {{}};")
            self.write(f"EACH_LANE if ({self.mask}[lane]) {name}[lane] = {call};")
        else:
            self.write(f"{self.type(scalar.dtype)} {name} = {self._vector_expression(scalar, operands)};")

    def _vector_expression(self, scalar: Scalar, operands: list[str]) -> str:
        dtype, first = scalar.dtype, scalar.operands[0]
        match scalar.operation:
            case "load":
                return self.loaded(scalar.attribute, self.lanes.access(first))
            case "convert":
                return f"CONVERT({c_type(dtype)}, {operands[0]}{' & 1' * (first.dtype == BOOL)})"
            case "bitcast":
                return f"{self.type(dtype)}({operands[0]})"
            case "fma":
                return f"multiply_add({', '.join(operands)})"
            case "sqrt":
                return f"square_root({operands[0]})"
            case "select" if first not in self.varying:
                return f"{self.value(first)} ? {operands[1]} : {operands[2]}"
            case "select":
                return self.where(operands[0], dtype, operands[1], operands[2])
            case "<" | "<=" | "==" | "!=":
                return f"Mask({_resized(f' {scalar.operation} '.join(operands), first.dtype, self.width.flag)})"
        return in_operators(scalar, operands, self.type(dtype), _unsigned(dtype))

    # Memory. In a buffer that varies, the lanes keep their element i side by side.

    def declare(self, buffer: Buffer) -> None:
        self._masks_at_declaration[buffer] = self.mask
        if buffer not in self.varying:
            super().declare(buffer)
        elif buffer.is_variable:
            self.write(f"{self.type(buffer.dtype)} {buffer.name}_{EACH} = {{}};")
        else:  # the spare row takes the stores of the lanes that are masked out
            self.text.allocate(buffer, self.in_lane(buffer.dtype), (buffer.size + 1) * self.width.total)

    def shared_offset(self, access: Access, more: int = 0) -> str:
        return linear(access.constant + more, [(factor, self.value(term)) for factor, term in access.shared])

    def own_offset(self, access: Access, more: int = 0) -> str:
        return linear(more, [(factor, self.vector(term)) for factor, term in access.varying])

    def _row(self, buffer: Buffer, access: Access, more: int = 0) -> str:
        """The C++ for the vector at the part of an offset that all lanes share, plus `more`."""
        offset = self.shared_offset(access, more)
        if buffer not in self.varying:
            return self._broadcast(buffer.dtype, self.place(buffer, offset))
        if buffer.is_variable:
            return f"{buffer.name}_{EACH}"
        return f"(({self.type(buffer.dtype)}*){buffer.name})[i64({offset}) * {self.width.registers} + {EACH}]"

    def loaded(self, buffer: Buffer, access: Access) -> str:
        method, first, total = self.lanes.method(buffer, access), access.reach.start, self.width.total
        if method == "select":
            return self._load_by_selects(buffer, access, access.varying, 0)
        if buffer in self.varying:
            start = f"{buffer.name} + i64({self.shared_offset(access)}) * {total} + {EACH} * LANES"
            return f"gather({start}, ({self.own_offset(access)}) * {total} + LANE_NUMBERS)"
        start, offsets = f"&{self.place(buffer, self.shared_offset(access, first))}", self.own_offset(access, -first)
        if method == "permute":
            return f"permute<{len(access.reach)}>({start}, {offsets})"
        return f"gather({start}, ({offsets}) * {self.text.layouts[buffer].stride})"

    def _load_by_selects(self, buffer: Buffer, access: Access, products: list[tuple[int, Scalar]], more: int) -> str:
        """Load by a tree of selects. Each tests one bit of an index, so all tables at that index share the tests."""
        if not products:
            return self._row(buffer, access, more)
        factor, term = products[0]
        least, most = term.bounds

        def among(first: int, last: int) -> str:
            if first == last:
                return self._load_by_selects(buffer, access, products[1:], more + factor * (least + first))
            bit = (last - first).bit_length() - 1
            test, middle = f"has_bit<{bit}>({linear(-least, [(1, self.vector(term))])})", first + 2**bit
            test += " < 0" * (self.in_lane(buffer.dtype).itemsize < 4)  # or a narrower type would lose the highest bit
            return self.where(test, buffer.dtype, among(middle, last), among(first, middle - 1), INDEX)

        return among(0, most - least)

    def store(self, store: Store) -> None:
        buffer, dtype, access = store.buffer, store.buffer.dtype, self.lanes.access(store.offset)
        if buffer not in self.varying:
            super().store(store)
            return
        is_masked = self._masks_at_declaration[buffer] != self.mask

        def unless_masked(offset: str, otherwise: int) -> str:
            return self.where(self.mask, INDEX, offset, self._broadcast(INDEX, str(otherwise))) if is_masked else offset

        if not access.varying:
            row = self._row(buffer, access)
            new = self.new_value(store, row)
            self.write(f"{row} = {self.where(self.mask, dtype, new, row) if is_masked else new};")
        elif self.lanes.method(buffer, access) == "gather":
            offsets = f"{unless_masked(self.vector(store.offset), buffer.size)} * {self.width.total} + LANE_NUMBERS"
            arguments = f"{buffer.name} + {EACH} * LANES, {offsets}, {self.vector(store.value)}"
            self.write(f"scatter<{store.adds:d}>({arguments}, LANES);")
        else:
            own = self._temporary(INDEX, unless_masked(self.own_offset(access), access.reach.start - 1))
            choices = [[k * value for value in range(term.bounds[0], term.bounds[1] + 1)] for k, term in access.varying]
            for more in sorted(set(map(sum, itertools.product(*choices)))):
                row = self._row(buffer, access, more)
                self.write(f"{row} = {self.where(f'{own} == {more}', dtype, self.new_value(store, row), row, INDEX)};")

    def new_value(self, store: Store, old: str) -> str:
        dtype, value = store.value.dtype, self.vector(store.value)
        return added(dtype, old, value, self.type(dtype), _unsigned(dtype)) if store.adds else value

    # Blocks

    @contextlib.contextmanager
    def _using_mask(self, mask: str) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def is_unrolled(self, loop: For) -> bool:
        # A loop's overhead is small next to a long body of vector code, and unrolling would lengthen the build.
        return super().is_unrolled(loop) and loop.length * len(list(walk(loop.body))) <= _MOST_UNROLLED

    def loop(self, loop: While) -> None:
        if loop.test not in self.varying:
            super().loop(loop)
            return
        mask, counter = self._temporary(BOOL, self.mask), loop.counter.name
        with self._using_mask(mask), self.text.scope(f"for (i64 {counter} = 0;; {counter}++)"):
            self.block(loop.before)
            self.write(f"{mask} &= {self.vector(loop.test)};")
            self.text.write(f"if (!{self._any_set(mask)}) break;")
            self.block(loop.body)

    def branch(self, branch: If) -> None:
        if branch.test not in self.varying:
            super().branch(branch)
            return
        for block, sign in (branch.then, ""), (branch.otherwise, "~"):
            if block:
                mask = self._temporary(BOOL, f"{self.mask} & {sign}{self.vector(branch.test)}")
                with self._using_mask(mask), self.text.scope(f"if ({self._any_set(mask)})"):
                    self.masked_block(block)

    def masked_block(self, block: list[Statement]) -> None:
        self.block(block)


def _unsigned(dtype: np.dtype) -> str:
    return f"Vector<u{8 * dtype.itemsize}>"


def _resized(mask: str, dtype: np.dtype, to: np.dtype) -> str:
    return mask if dtype.itemsize == to.itemsize else f"CONVERT(i{8 * to.itemsize}, {mask})"
