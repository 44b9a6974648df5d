"""Uses a CPU's vector lanes in two ways: for several calls at once, or for the elements of one call's arrays."""

from collections.abc import Set

from jaxregret.compiler.costs import Access, Width, in_lanes_or_not, is_worth_interleaving
from jaxregret.compiler.scalars import Buffer, For, Scalar, Statement, Store, in_pairs, reads, walk
from jaxregret.compiler.text import Text, c_type
from jaxregret.compiler.vectors import EACH, PaddingPrinter, VectorPrinter


class CallsInLanes(VectorPrinter):
    """Gives each call a lane. A costly branch that only a few of the calls take is run for each of those alone."""

    _may_go_alone = True

    def counted_loop(self, loop: For) -> None:
        if is_worth_interleaving(loop):
            loop, copies = in_pairs(loop)
            self.varying.update(copy for original, copy in copies if original in self.varying)
        super().counted_loop(loop)

    def masked_block(self, block: list[Statement]) -> None:
        fewest = self.lanes.fewest_together(block) if self._may_go_alone else 0
        if fewest <= 1:
            self.block(block)
            return
        calls = self.text.new_name("calls")
        self.text.write(f"u64 {calls} = {self.joined(' | ', f'set_lanes({self.mask}) << {EACH} * LANES')};")
        if fewest > self.width.total:
            self._for_each_call(calls, block)
            return
        with self.text.scope(f"if (__builtin_popcountll({calls}) < {fewest})"):
            self._for_each_call(calls, block)
        self._may_go_alone = False  # otherwise each nested branch would be compiled once more for each level
        with self.text.scope("else"):
            self.block(block)
        self._may_go_alone = True

    def _for_each_call(self, calls: str, block: list[Statement]) -> None:
        text, statements = self.text, list(walk(block))
        outside = self.varying.difference(statements)
        used = dict.fromkeys(value for statement in statements for value in _reads_and_writes(statement))
        arrays = [each for each in used if each in outside and isinstance(each, Buffer) and not each.is_variable]
        numbers = [each for each in used if each in outside and each not in arrays]
        for each in numbers:  # copy these from registers to memory, where a call can index its own lane
            text.write(f"{self.type(each.dtype)} {each.name}_all[] = {{{self.joined(', ', f'{each.name}_{EACH}')}}};")
        with text.scope(f"for (; {calls}; {calls} &= {calls} - 1)"):
            text.write(f"int call = __builtin_ctzll({calls});")
            for each in numbers:
                element = c_type(self.in_lane(each.dtype))
                own = f"{element}&" if isinstance(each, Buffer) else c_type(each.dtype)
                text.write(f"{own} {each.name}_own = (({element}*){each.name}_all)[call];")
            text.names = {each: f"{each.name}_own" for each in numbers}
            for each in arrays:
                text.layouts[each] = text.layouts[each]._replace(
                    pointer=f"({each.name} + call)", stride=self.width.total
                )
            OneCall(text, self.width, outside).block(block)
            text.names = {}
        for each in numbers:
            if isinstance(each, Buffer):
                self.write(f"{each.name}_{EACH} = {each.name}_all[{EACH}];")


def _reads_and_writes(statement: Statement) -> tuple[Scalar | Buffer, ...]:
    return (*reads(statement), statement.buffer) if isinstance(statement, Store) else reads(statement)


class OneCall(PaddingPrinter):
    """Prints one call. Its parallel loops run several rounds at once in lanes, where that is cheaper."""

    def __init__(self, text: Text, width: Width, scattered: Set[Statement] = frozenset()) -> None:
        super().__init__(text, width)
        self.scattered = scattered

    def counted_loop(self, loop: For) -> None:
        if lanes := in_lanes_or_not(loop, self.width, self.scattered)[0]:
            _RoundsInLanes(self.text, lanes, f"inside_{EACH}").all_rounds()
        else:
            super().counted_loop(loop)


class _RoundsInLanes(VectorPrinter):
    """Gives a lane to each round of some nested parallel loops."""

    _ROUND = f"(round + {EACH} * LANES)"  # the round in a register's first lane

    def all_rounds(self) -> None:
        rounds, numbers = self.lanes.rounds, f"{self._ROUND} + LANE_NUMBERS"
        with self.text.scope(f"ROLLED for (i32 round = 0; round < {rounds}; round += {self.width.total})"):
            self.write(f"Mask {self.mask} = CONVERT(Flag, {numbers} < {rounds});")
            # A spare lane repeats the last round, so that its indices are in bounds.
            self.write(f"auto rounds_{EACH} = minimum(Vector<u32>({numbers}), {rounds - 1}u - Vector<u32>{{}});")
            for counter, stride in self.lanes.strides.items():
                length = counter.bounds[1] + 1
                remainder = f" % {length}u" * (stride * length < rounds)
                self.write(f"auto {self.vector(counter)} = Vector<i32>(rounds_{EACH} / {stride}u{remainder});")
            self.block(self.lanes.block)

    def _first_place(self, buffer: Buffer, access: Access) -> str:
        return f"&{self.place(buffer, f'{self.shared_offset(access)} + {access.step} * {self._ROUND}')}"

    def loaded(self, buffer: Buffer, access: Access) -> str:
        match self.lanes.method(buffer, access):
            case "contiguous":
                return f"load_vector({self._first_place(buffer, access)})"
            case "strided":
                return (
                    f"permute<{access.step} * LANES>({self._first_place(buffer, access)}, {access.step} * LANE_NUMBERS)"
                )
        return super().loaded(buffer, access)

    def store(self, store: Store) -> None:
        buffer, access = store.buffer, self.lanes.access(store.offset)
        if buffer in self.varying or not access.varying:
            super().store(store)
        elif self.lanes.method(buffer, access) == "contiguous":
            place, rounds = self._first_place(buffer, access), self.lanes.rounds
            stored = rounds if rounds < buffer.size else 0  # past a buffer's end, spare lanes do no harm
            self.write(
                f"store_vector<{stored}>({place}, {self.new_value(store, f'load_vector({place})')}, {self._ROUND});"
            )
        else:
            pointer, _, stride = self.text.layouts[buffer]
            arguments = f"{pointer}, {self.vector(store.offset)} * {stride}, {self.vector(store.value)}"
            self.write(f"scatter<{store.adds:d}>({arguments}, minimum(LANES, {self.lanes.rounds} - {self._ROUND}));")
