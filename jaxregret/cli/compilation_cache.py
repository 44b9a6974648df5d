"""The command keeps its compiled programs on disk, so that a later call need not compile them."""

import contextlib
from pathlib import Path

import jax

from jaxregret.core import cache

MOST_BYTES = 500 * 10**6


def keep_compiled_programs() -> None:
    """Unless the user has set up JAX's cache, or there is nowhere to write."""
    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return
    with contextlib.suppress(OSError):
        folder = cache.folder() / "programs"
        folder.mkdir(exist_ok=True)
        trim(folder, MOST_BYTES)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the files that were used longest ago. JAX's own limit needs file locks, which a cluster may lack."""
    files = sorted(((path.stat(), path) for path in folder.iterdir()), key=lambda file: -file[0].st_atime)
    for status, path in files:
        most_bytes -= status.st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)
