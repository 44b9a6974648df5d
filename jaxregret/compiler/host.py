"""Builds a kernel with the host's C++ compiler, and gives it to XLA, which runs it on one core."""

import ctypes
import functools
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from jaxregret.compiler.entry import Launch, Source, for_host
from jaxregret.compiler.program import UnsupportedError
from jaxregret.compiler.scalars import Buffer, If, Statement, While, walk
from jaxregret.compiler.text import Stack
from jaxregret.core.cache import cached

STACK = Stack(largest=2**13, total=2**17)  # some systems give a thread only 512 kB
# With fewer calls than these limits, it is quicker to make them one after another. The second limit is for calls that
# often run a branch alone, outside the lanes, and so gain least from lanes.
FEWEST_IN_LANES, FEWEST_IF_OFTEN_ALONE = 3, 12
FEWEST_IN_TWO_WIDE_REGISTERS = 128  # two 64-byte registers gain about a tenth, and take 50% longer to compile
# A call that keeps more bytes than this does not go in lanes. Its arrays would be interleaved with those of the other
# calls, so it would read them slowly when it runs alone, as it mostly does in a branch with a loop of unknown length.
_MOST_BYTES, _MOST_BYTES_IF_OFTEN_ALONE = 2**22, 2**17
# Without contraction into fused multiply-adds, a result does not depend on the compiler's choices.
_OPTIONS = "-x c++ -std=c++17 -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing -w"


def compiler() -> str:
    """A text that identifies the compiler and the processor that it builds for."""
    if os.name == "nt":
        raise UnsupportedError("it cannot be built on Windows")
    return _predefined_macros(command())


def command() -> tuple[str, ...]:
    """The compiler and its options. It builds for this processor, unless CXX names another."""
    given = shlex.split(os.environ.get("CXX") or "c++")
    return *given, *_option_unless_given("-march=native", given, "-march=", "-mcpu="), *_OPTIONS.split()


def _option_unless_given(option: str, given: Sequence[str], *prefixes: str) -> list[str]:
    return [] if any(word.startswith(prefixes) for word in given) else [option]


@functools.cache
def _predefined_macros(command: tuple[str, ...]) -> str:
    try:
        return subprocess.run([*command, "-dM", "-E", "-"], input="", capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise UnsupportedError(
            f"the C++ compiler {command[0]} does not run: install g++, or name one in CXX"
        ) from error


def vector_bytes() -> int:
    """The size of the processor's vector registers."""
    return 64 if "__AVX512DQ__" in compiler() else 32 if "__AVX2__" in compiler() else 16


def registers(launch: Launch) -> int:
    """The number of vector registers that hold calls side by side, or 0 for one call at a time.

    The choice affects only the speed, and never a result.
    """
    body = launch.function.body
    size = sum(each.size * each.dtype.itemsize for each in body + launch.function.outputs if isinstance(each, Buffer))
    is_often_alone = any(isinstance(each, If) and not _is_brief([each]) for each in walk(body))
    is_large = size > (_MOST_BYTES_IF_OFTEN_ALONE if is_often_alone else _MOST_BYTES)
    is_few = launch.calls < (FEWEST_IF_OFTEN_ALONE if is_often_alone else FEWEST_IN_LANES)
    if is_few or is_large or _is_brief(body):
        return 0
    return 1 + (launch.calls >= (FEWEST_IN_TWO_WIDE_REGISTERS if vector_bytes() == 64 else vector_bytes() // 4 + 1))


def _is_brief(block: list[Statement]) -> bool:
    """Whether a block has no loop of unknown length. Such a block takes about as long as copying its arrays."""
    return not any(isinstance(each, While) for each in walk(block))


def source(launch: Launch) -> Source:
    return for_host(launch.function, launch.is_batched, STACK, vector_bytes(), registers(launch))


def launched(launch: Launch, inputs: Sequence[jax.Array], device: Any) -> list[jax.Array]:
    """Call the kernel through XLA's foreign function interface. XLA allocates the scratch memory too."""
    kernel, results = source(launch), launch.results
    scratch = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in kernel.scratch]
    fields = launch.fields(1, [0] * (len(inputs) + len(results + scratch)))
    try:
        name = _register(library(kernel.text, _optimisation_level(launch)))
    except OSError as error:
        raise UnsupportedError(f"it could not be built or loaded: {error}") from error
    return list(jax.ffi.ffi_call(name, results + scratch)(fields.view(np.uint32), *inputs))[: len(results)]


def _optimisation_level(launch: Launch) -> str:
    """The optimisation level. -O2 takes 50% longer to compile, and speeds up only scalar code, by a tenth or more."""
    return "-O1" if _is_brief(launch.function.body) or registers(launch) else "-O2"


def library(source: str, level: str) -> Path:
    """Build the kernel as a shared library, unless it is in the cache, and return the path."""
    # The source has its own vectors, so the compiler adds none. Built-ins are off because a compiler that knows a
    # function such as sin sometimes rounds it in its own way.
    options = (
        *command(),
        *_option_unless_given(level, command(), "-O"),
        "-fno-tree-vectorize",
        "-fno-builtin",
        "-shared",
        "-fPIC",
    )

    def build(path: Path) -> None:
        words = [*options, "-I", jax.ffi.include_dir(), "-", "-o", str(path)]
        built = subprocess.run(words, input=source, capture_output=True, encoding="utf-8", errors="replace")
        if built.returncode:
            raise UnsupportedError(f"{words[0]} could not build it: {built.stderr[:2000]}")

    return cached(".so", build, source, compiler(), jaxlib.__version__, *options)


@functools.cache
def _register(library: Path) -> str:
    """Register a library's kernel with XLA, and return its name. Equal names mean equal kernels, in any process."""
    name = f"jaxregret_{library.stem}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.CDLL(str(library)).kernel), platform="cpu")
    return name
