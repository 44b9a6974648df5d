"""The software and the hardware that this process runs on."""

import contextlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import jax

import jaxregret

_VERSIONS = ("jaxregret_version", "jax_version", "backend")


def versions() -> dict[str, str]:
    """The versions that results record, and the settings of jax that decide what a key draws."""
    sampler = f"{jax.default_prng_impl.value}, jax_threefry_partitionable={jax.threefry_partitionable.value}"
    values = jaxregret.__version__, jax.__version__, jax.default_backend()
    return dict(zip(_VERSIONS, values, strict=True)) | {"sampler": sampler}


def joined_versions(sources: Iterable[Mapping[Any, Any]]) -> dict[str, str]:
    """The versions in results that have several sources. Each is a list with commas, such as "0.10.2, 0.12.2"."""
    listed = list(sources)
    return {name: ", ".join(sorted({x for each in listed for x in each[name].split(", ")})) for name in _VERSIONS}


def version_changes(before: Mapping[Any, Any], after: Mapping[Any, Any]) -> str:
    """The changes of version, in words, that can alter a trace or a random draw."""
    names = {"jaxregret_version": "jaxregret", "jax_version": "jax", "sampler": "the sampler"}
    differing = (name for name in names if name in before and name in after and before[name] != after[name])
    return "; ".join(f"{names[name]} was {before[name]} and is {after[name]}" for name in differing)


def precision() -> str:
    return str(jax.dtypes.canonicalize_dtype(float))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory_limit(proc: Path = Path("/proc/self")) -> float:
    """The bytes of memory of the machine, or of the container or cluster job if that has fewer."""
    limits = [math.inf]
    with contextlib.suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError):
        for file in _cgroup_files(proc):
            with contextlib.suppress(OSError, ValueError):  # a group without a limit has no file, or "max" in it
                limits.append(int(file.read_text()))
    return min(limits)


def _cgroup_files(proc: Path) -> Iterator[Path]:
    """The files with the memory limits of the process's control group and of all above it, where SLURM sets one."""
    lines = (line.split(":", 2) for line in (proc / "cgroup").read_text().splitlines())
    groups = {controller: PurePosixPath(group) for _, listed, group in lines for controller in listed.split(",")}
    for mount in (proc / "mountinfo").read_text().splitlines():
        _, _, _, root, place, *_, kind, _, options = mount.split(" ")
        if kind == "cgroup2":
            group, name = groups.get(""), "memory.max"
        elif kind == "cgroup" and "memory" in options.split(","):
            group, name = groups.get("memory"), "memory.limit_in_bytes"
        else:
            continue
        # A container mounts its own group as the root.
        below = group.relative_to(root) if group and group.is_relative_to(root) else PurePosixPath()
        yield from (Path(place, level, name) for level in (below, *below.parents))
