"""Keeps jaxregret's compiled programs on disk, so that a later process need not compile them.

JAX's own cache is one setting for a whole process, so it would hold the user's other programs too, and JAX's public
way to save one program uses pickle. So `kept` marks a program by its name, and a wrapper around JAX's call of XLA looks
for the mark. Any other program passes through untouched. A kept one is still traced and lowered, so an edit is never
missed, and a lowering rule can register what the program calls.
"""

import contextlib
import functools
import inspect
import os
import platform
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax._src import compiler

from jaxregret.core.cache import cached

_MARK, _UNOPTIMISED = "jaxregret_", "unoptimised_"
_PARAMETERS = ["backend", "module", "executable_devices", "options", "host_callbacks"]
_OF_PROCESSOR = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU ", "isa")  # lines of /proc/cpuinfo


def kept(function: Callable[..., Any], *, is_optimised: bool = True, **options: Any) -> Any:
    """Like `jax.jit(function, **options)`, but keeps the programs on disk unless it is called inside a user's jit.

    With `is_optimised=False` the program compiles sooner on a CPU. It also rounds differently, so no run may depend on
    it.
    """
    marked = functools.wraps(function)(lambda *arguments, **keywords: function(*arguments, **keywords))
    marked.__name__ = _MARK + _UNOPTIMISED * (not is_optimised) + function.__name__
    return jax.jit(marked, **options)


def _with_cache(compile_and_load: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(compile_and_load)
    def wrapped(backend: Any, module: Any, executable_devices: Any, options: Any, host_callbacks: Sequence[Any]) -> Any:
        compiled = functools.cache(
            functools.partial(compile_and_load, backend, module, executable_devices, options, host_callbacks)
        )
        name = module.operation.attributes["sym_name"].value
        if name.startswith(f"jit_{_MARK}{_UNOPTIMISED}") and backend.platform == "cpu":
            _turn_optimiser_off(options)
        # A program with a callback holds an address in this process, so it cannot be kept.
        if not name.startswith(f"jit_{_MARK}") or host_callbacks or not _should_keep_programs():
            return compiled()

        def write(path: Path) -> None:
            path.write_bytes(zlib.compress(compiled().serialize(), 1))

        # If the cache fails in any way, the program is compiled as usual, which raises any error of XLA's again.
        with contextlib.suppress(OSError, zlib.error, jax.errors.JaxRuntimeError):
            text = module.operation.get_asm(enable_debug_info=False)
            path = cached(".xla", write, text, options.SerializeAsString().hex(), *_target(backend, executable_devices))
            if not compiled.cache_info().currsize:
                return backend.deserialize_executable(zlib.decompress(path.read_bytes()), executable_devices, options)
        return compiled()

    return wrapped


def _turn_optimiser_off(options: Any) -> None:
    """Edit XLA's options in place. The `compiler_options` of `jax.jit` would be an error inside a user's jit."""
    options.executable_build_options.debug_options.xla_backend_optimization_level = 0
    if jax.__version_info__ < (0, 11):  # these versions have an older emitter, which is more than twice as quick
        options.env_option_overrides += [("xla_cpu_use_fusion_emitters", False)]


def _should_keep_programs() -> bool:
    """Whether to keep programs. False if JAX's own cache is turned off, or is set up and so keeps them already."""
    settings = jax.config.values
    return settings["jax_enable_compilation_cache"] and not settings["jax_compilation_cache_dir"]


def _target(backend: Any, devices: Any) -> list[str]:
    """All that a compiled program depends on, besides its text and its options."""
    software = jax.__version__, jaxlib.__version__, backend.platform, backend.platform_version
    flags = (os.environ.get(name, "") for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS"))
    kinds = (f"{device.device_kind} {getattr(device, 'compute_capability', '')}" for device in devices)
    return [*software, *flags, *kinds, _processor()]


@functools.cache
def _processor() -> str:
    """A description of this CPU. XLA compiles for it, and machines that share a home folder may have other CPUs."""
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        if found := sorted({line for line in lines if line.startswith(_OF_PROCESSOR)}):
            return "\n".join([platform.machine(), *found])
    return f"{platform.machine()} {platform.node()}"


def _install() -> None:
    """Wrap JAX's call of XLA. If a version of JAX makes that call in another way, no program is kept."""
    original = getattr(compiler, "backend_compile_and_load", None)
    if original and list(inspect.signature(original).parameters) == _PARAMETERS:
        compiler.backend_compile_and_load = _with_cache(original)


_install()
