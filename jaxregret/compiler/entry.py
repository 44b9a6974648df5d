"""Assembles a kernel's source: a function's statements, inside a loop that calls it for each member of a batch."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from importlib import resources

import jax
import numpy as np

from jaxregret.compiler.costs import Lanes, Width, varying_values
from jaxregret.compiler.lanes import CallsInLanes, OneCall
from jaxregret.compiler.printing import Printer
from jaxregret.compiler.program import Value
from jaxregret.compiler.scalars import Buffer, Function, reads, walk
from jaxregret.compiler.text import Layout, Stack, Text, c_type
from jaxregret.compiler.vectors import EACH, PaddingPrinter

WARP, THREADS_PER_BLOCK = 32, 64

_CUDA_KERNEL = f"""
extern "C" __global__ void __launch_bounds__({THREADS_PER_BLOCK}) kernel(const Launch launch) {{
  i64 thread = i64(blockIdx.x) * {THREADS_PER_BLOCK} + threadIdx.x;
  if (thread < launch.threads) work(launch, thread);
}}
"""


@dataclasses.dataclass(frozen=True)
class Launch:
    """A grid of calls of a function, with an axis for each `vmap` around it.

    Attributes:
        spans: for each input, the axes of the grid along which it is batched. They come before the input's own axes.
        results: the shapes of the results of all calls together.
    """

    function: Function
    grid: tuple[int, ...]
    spans: tuple[range, ...]
    results: list[jax.ShapeDtypeStruct]

    @property
    def calls(self) -> int:
        return math.prod(self.grid)

    @property
    def is_batched(self) -> list[bool]:
        return [bool(span) for span in self.spans]

    def fields(self, threads: int, addresses: Sequence[int]) -> np.ndarray:
        """The kernel's `struct Launch`, given the addresses of the inputs, the outputs and the scratch arrays."""
        fields, grid = [self.calls, threads], self.grid
        for address, span in itertools.zip_longest(addresses, self.spans):
            fields += [address]
            fields += [math.prod(grid[span.stop :]), math.prod(grid[span.start : span.stop])] if span else []
        return np.array(fields, np.uint64)


@dataclasses.dataclass(frozen=True)
class Source:
    """The text of a kernel, and the memory that a thread needs besides its stack."""

    text: str = dataclasses.field(repr=False)
    scratch: list[Value]

    @property
    def scratch_bytes(self) -> int:
        return sum(value.size * value.dtype.itemsize for value in self.scratch)


def for_gpu(function: Function, is_batched: Sequence[bool], stack: Stack) -> Source:
    """The CUDA source of a kernel in which each thread makes one call at a time.

    An input that is not batched is the same for all calls.
    """
    text, batched = Text(stack, WARP), list(itertools.compress(function.inputs, is_batched))
    with text.scope("for (i64 call = thread; call < launch.calls; call += launch.threads)"):
        for each in function.inputs + function.tables + function.outputs:
            text.write(f"{_declaration(each)} = {_address(each, 'call', batched)};")
            text.layouts[each] = Layout(each.name, each.dtype)
        Printer(text).block(function.body)
    scratch = [Value((size,), dtype) for dtype, size in text.scratch.items()]
    # The threads of a warp keep their element i side by side, so that they read it in one transaction.
    starts = [f"{{}} + thread / {WARP} * {WARP} * {each.size} + thread % {WARP}" for each in scratch]
    lines = [_header("prelude.h"), *_work_source(function, batched, text, starts), _CUDA_KERNEL]
    return Source("\n".join(lines), scratch)


def for_host(function: Function, is_batched: Sequence[bool], stack: Stack, vector_bytes: int, registers: int) -> Source:
    """The C++ source of a kernel that makes a call in each lane of some registers, or one at a time if there are 0."""
    flag = np.dtype(f"i{max([4, *(each.dtype.itemsize for each in function.inputs + function.outputs)])}")
    text, width = Text(stack), Width(vector_bytes // flag.itemsize, registers, flag)
    batched, together = list(itertools.compress(function.inputs, is_batched)), width.total or 1
    printer: PaddingPrinter = OneCall(text, width)
    if registers:
        lanes = Lanes(function.body, width, varying_values(function.body, batched + function.outputs))
        printer = CallsInLanes(text, lanes, f"active_{EACH}")

    # The function works on copies, which have the layout and the padding that its vectors need.
    used = {value for statement in walk(function.body) for value in reads(statement)}
    for each in function.inputs + function.tables:
        if each in used and each not in batched:
            printer.declare(each)
            text.write(f"copy_in({each.name}, {_address(each, '', batched)}, {each.size}, 1);")
    with text.scope(f"for (i64 first = 0; first < launch.calls; first += {together})"):
        text.write(f"int calls = minimum<i64>(launch.calls - first, {together});")
        for register in range(registers):
            text.write(f"Mask active_{register} = CONVERT(Flag, {register} * LANES + LANE_NUMBERS < calls);")
        for each in filter(used.__contains__, batched):
            printer.declare(each)
            row = _address(each, "(first + minimum(call, calls - 1))", batched)  # a spare lane repeats the last call
            text.write(f"ROLLED for (int call = 0; call < {together}; call++)")
            text.write(f"  copy_in({each.name} + call, {row}, {each.size}, {together});")
        for each in function.outputs:
            printer.declare(each)
        printer.block(function.body)
        for each in function.outputs:
            text.write(f"copy_out({_address(each, 'first', batched)}, {each.name}, {each.size}, {together}, calls);")

    scratch = [Value((size + 64,), dtype) for dtype, size in text.scratch.items()]  # with room to align it
    pointers = [each.name for each in function.inputs + function.outputs] + _scratch_names(text)
    lines = [
        _header("prelude.h"),
        f"constexpr int LANES = {width.lanes};",
        f"using Flag = {c_type(flag)};",
        f"#define LANE_NUMBERS Vector<i32>{{{', '.join(map(str, range(width.lanes)))}}}",
        _header("vectors.h"),
        *_work_source(function, batched, text, ["aligned({})"] * len(scratch)),
        "template <class Addresses> FUNCTION void fill(Launch& launch, Addresses address) {",
        *(f"  launch.{name} = decltype(launch.{name})(address({k}));" for k, name in enumerate(pointers, 1)),
        "}",
        _header("host.h"),
    ]
    return Source("\n".join(lines), scratch)


def _header(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _declaration(buffer: Buffer) -> str:
    return f"{'const ' * (not buffer.is_writable)}{c_type(buffer.dtype)}* __restrict__ {buffer.name}"


def _address(buffer: Buffer, call: str, batched: list[Buffer]) -> str:
    """The address at which a call finds an input, a table or an output."""
    field = f"launch.{buffer.name}"
    if buffer.entries is not None:
        return f"(const {c_type(buffer.dtype)}*){buffer.name}_bits"
    if buffer in batched:
        return f"{field} + {call} / {field}_repeats % {field}_rows * {buffer.size}"
    return f"{field} + {call} * {buffer.size}" if buffer.is_writable else field


def _scratch_names(text: Text) -> list[str]:
    return [f"scratch_{c_type(dtype)}" for dtype in text.scratch]


def _work_source(function: Function, batched: list[Buffer], text: Text, starts: list[str]) -> list[str]:
    """The source of the tables, `Launch` and `work`. Each of `starts` formats the address of a thread's scratch."""
    scratch = [(f"{c_type(dtype)}*", name) for dtype, name in zip(text.scratch, _scratch_names(text), strict=True)]
    return [
        *map(_table_source, function.tables),
        "struct Launch {",
        "  i64 calls, threads;",
        *(f"  {_declaration(x)};" + f" i64 {x.name}_repeats, {x.name}_rows;" * (x in batched) for x in function.inputs),
        *(f"  {_declaration(each)};" for each in function.outputs),
        *(f"  {pointer} {name};" for pointer, name in scratch),
        "};",
        "FUNCTION void work(const Launch& launch, i64 thread) {",
        *(
            f"  {pointer} __restrict__ {name} = {start.format(f'launch.{name}')};"
            for (pointer, name), start in zip(scratch, starts, strict=True)
        ),
        *text.lines,
        "}",
    ]


def _table_source(buffer: Buffer) -> str:
    """The declaration of a constant table. It lists the entries' bits, since C++ has no literal for infinity."""
    assert buffer.entries is not None
    bits = buffer.entries.view(f"u{buffer.dtype.itemsize}")
    return f"TABLE {c_type(bits.dtype)} {buffer.name}_bits[] = {{{', '.join(f'{x}u' for x in bits.flat) or 0}}};"
