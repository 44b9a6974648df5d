"""Builds a kernel with NVRTC, and launches it on XLA's stream through NVIDIA's driver."""

import contextlib
import ctypes
import functools
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from jaxregret.compiler.entry import THREADS_PER_BLOCK, WARP, Launch, Source, for_gpu
from jaxregret.compiler.program import UnsupportedError
from jaxregret.compiler.text import Stack
from jaxregret.core.cache import cached

# The driver reserves a stack for every thread that the card can hold, however few are launched, and outside XLA's
# memory. With 270,336 threads, as on an H100, 4 kB each come to 1.1 GB. This total leaves room for spills.
STACK = Stack(largest=512, total=3584, is_reused=False)
_MOST_FIELDS = 512  # older GPUs take 4,096 bytes of parameters
# As on the host, nothing is contracted into a fused multiply-add, and denormals are flushed to zero.
_OPTIONS: dict[str, Any] = {"std": "c++17", "fma": False, "ftz": True}
# From the enumerations of cuda.h.
_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _LOCAL_SIZE_BYTES, _LIMIT_STACK_SIZE = 75, 76, 3, 0


class Resources(NamedTuple):
    """The resources that one thread of a kernel uses, as the assembler reports them. All but `registers` are bytes."""

    registers: int
    stack: int
    spill_stores: int
    spill_loads: int


def compiler() -> str:
    """A text that identifies NVRTC."""
    return f"NVRTC {_nvrtc_version()}"


def _nvrtc_version() -> tuple[int, int]:
    try:
        import cuda.core  # noqa: F401
        from cuda.bindings import nvrtc

        return nvrtc.nvrtcVersion()[1:]
    except (ImportError, OSError, RuntimeError) as error:
        raise UnsupportedError(
            "the package cuda-core, or its NVRTC, is missing: install jaxregret[cuda13] or jaxregret[cuda12]"
        ) from error


def driver() -> str:
    """A text that identifies NVIDIA's driver."""
    with _errors_as_unsupported("NVIDIA's driver does not answer"):
        text = f"CUDA {_query('cuDriverGetVersion', ctypes.c_int)}"
    with contextlib.suppress(OSError):  # many releases share a version of CUDA, and only Linux names the release
        text += " " + Path("/proc/driver/nvidia/version").read_text()
    return text


def cubin(source: str, architecture: str) -> Path:
    """Build the kernel for an architecture such as "sm_90", and return the file's path. This needs no GPU."""

    def build(path: Path) -> None:
        path.write_bytes(_compiled(source, architecture)[0])

    with _errors_as_unsupported(f"{compiler()} could not build it for {architecture}"):
        return cached(".cubin", build, source, compiler(), architecture, str(_OPTIONS))


def resources(source: str, architecture: str) -> Resources:
    log = _compiled(source, architecture)[1]
    amounts = "registers", "bytes stack frame", "bytes spill stores", "bytes spill loads"
    return Resources(*(max(map(int, re.findall(rf"(\d+) {amount}", log))) for amount in amounts))


def _compiled(source: str, architecture: str) -> tuple[bytes, str]:
    from cuda.core import Program, ProgramOptions

    # A build from NVRTC's own cache has no report. The cache came with 12.9, and older versions reject the option.
    uncached = {"no_cache": True} if _nvrtc_version() >= (12, 9) else {}
    log, options = io.StringIO(), ProgramOptions(arch=architecture, ptxas_options="-v", **uncached, **_OPTIONS)
    return bytes(Program(source, "c++", options).compile("cubin", logs=log).code), log.getvalue()


def threads(calls: int, scratch_bytes: int, device: Any) -> int:
    """The number of threads: one for each call, or fewer if their scratch would take over a quarter of the memory."""
    memory = (device.memory_stats() or {}).get("bytes_limit", 2**32)
    return min(calls, WARP * max(1, memory // 4 // (WARP * max(1, scratch_bytes))))


def source(launch: Launch) -> Source:
    return for_gpu(launch.function, launch.is_batched, STACK)


def launched(launch: Launch, inputs: Sequence[jax.Array], device: Any) -> list[jax.Array]:
    """Launch the kernel from a callback of XLA's. XLA also allocates the scratch memory, as further results."""
    kernel, results = source(launch), launch.results
    if len(launch.fields(0, [0] * (len(inputs) + len(results) + len(kernel.scratch)))) > _MOST_FIELDS:
        raise UnsupportedError(f"its {len(inputs)} inputs and {len(results)} outputs are too many for a launch")
    start, count = load(kernel.text, device), threads(launch.calls, kernel.scratch_bytes, device)

    def on_buffers(context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        if count:
            addresses = [buffer.__cuda_array_interface__["data"][0] for buffer in (*inputs, *outputs)]
            start(launch.fields(count, addresses), context)

    scratch = [jax.ShapeDtypeStruct((-(-count // WARP) * WARP, each.size), each.dtype) for each in kernel.scratch]
    return buffer_callback(on_buffers, results + scratch)(*inputs)[: len(results)]


def load(source: str, device: Any) -> Callable[[np.ndarray, Any], None]:
    """A function that launches the kernel, given the fields of its `Launch` and XLA's execution context.

    The kernel is made ready on the device now, and any failure of that is an `UnsupportedError`. If XLA runs the
    program on other cards too, each gets a build for its own architecture at its first launch.
    """
    with _errors_as_unsupported(f"the driver could not load it on {device.device_kind}"):
        _call("cuInit", 0)
        card = _query("cuDeviceGet", ctypes.c_int, device.local_hardware_id)
        _kernel(source, _query("cuDevicePrimaryCtxRetain", ctypes.c_void_p, card))  # the context that XLA uses

    def launch(fields: np.ndarray, context: Any) -> None:
        blocks, parameters = -(-int(fields[1]) // THREADS_PER_BLOCK), (ctypes.c_void_p * 1)(fields.ctypes.data)
        stream, owner = ctypes.c_void_p(context.stream), ctypes.c_void_p()
        _call("cuStreamGetCtx", stream, ctypes.byref(owner))
        kernel = _kernel(source, owner.value)
        with _in_context(owner.value):
            _call("cuLaunchKernel", kernel, blocks, 1, 1, THREADS_PER_BLOCK, 1, 1, 0, stream, parameters, None)

    return launch


@functools.cache
def _kernel(source: str, context: int) -> ctypes.c_void_p:
    """The kernel in the driver's context for one card, with the memory for its stacks reserved."""
    with _in_context(context):
        card = _query("cuCtxGetDevice", ctypes.c_int)
        major, minor = (
            _query("cuDeviceGetAttribute", ctypes.c_int, part, card) for part in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        )
        module = _query("cuModuleLoadData", ctypes.c_void_p, cubin(source, f"sm_{major}{minor}").read_bytes())
        kernel = ctypes.c_void_p(_query("cuModuleGetFunction", ctypes.c_void_p, ctypes.c_void_p(module), b"kernel"))
        # A launch would enlarge the stacks itself, but if memory ran out then, no other schedule could take over.
        stack = _query("cuFuncGetAttribute", ctypes.c_int, _LOCAL_SIZE_BYTES, kernel)
        if stack > _query("cuCtxGetLimit", ctypes.c_size_t, _LIMIT_STACK_SIZE):
            with _errors_as_unsupported(f"the card has no room for a stack of {stack} bytes for each of its threads"):
                _call("cuCtxSetLimit", _LIMIT_STACK_SIZE, ctypes.c_size_t(stack))
    return kernel


@contextlib.contextmanager
def _in_context(context: int | None) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", ctypes.c_void_p(context))
    try:
        yield
    finally:
        _query("cuCtxPopCurrent_v2", ctypes.c_void_p)


@contextlib.contextmanager
def _errors_as_unsupported(failure: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedError:
        raise
    except Exception as error:  # the errors of cuda-core have no public base class
        raise UnsupportedError(f"{failure}: {str(error).strip()[:2000]}") from error


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _query(function: str, kind: Any, *arguments: Any) -> Any:
    """Call a function of the driver, and return the value that it writes through its first argument."""
    answer = kind()
    _call(function, ctypes.byref(answer), *arguments)
    return answer.value


def _call(function: str, *arguments: Any) -> None:
    if code := getattr(_driver(), function)(*arguments):
        name = ctypes.c_char_p()
        _driver().cuGetErrorName(code, ctypes.byref(name))
        raise RuntimeError(f"{function} failed with {(name.value or b'an unknown error').decode()} ({code})")
