"""Decides whether schedule="auto" may use the kernel on a GPU: only if it agrees there with "vmap" (lockstep).

A bad launch leaves a process unable to use its GPU again, so `comparison.py` runs in a process of its own. Its verdict
is kept on disk. A failure that may be temporary, such as a busy GPU, is kept only for the life of this process.
"""

import os
import re
import signal
import subprocess
import sys
import threading
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

import jax
import jaxlib

from jaxregret.compiler import cuda, host
from jaxregret.compiler.program import UnsupportedError
from jaxregret.core.cache import cached

LOCKSTEP_RAN = "Lockstep has run."  # the comparison prints this. What fails before it is not the kernel's fault.

_COMPARISON = "from jaxregret.engine.comparison import main; main()"
_MOST_SECONDS = 600
_SHORTAGE = re.compile("RESOURCE_EXHAUSTED|out.of.memory|MemoryError|UNAVAILABLE|No space left|quota", re.IGNORECASE)
_STOPPED_FROM_OUTSIDE = {-number for number in signal.Signals if number.name in ("SIGINT", "SIGKILL", "SIGTERM")}

_agrees: dict[tuple[str, str], bool] = {}
_vetting = threading.Lock()


class _NoVerdictError(Exception):
    """The comparison did not finish, for a reason that says nothing about the kernel."""


def kernel_agrees_with_lockstep(device: Any) -> bool:
    """Whether small runs in a kernel agree with lockstep on this model of GPU. If not, it warns once per process.

    It computes nothing with JAX in this process, so it may be called while JAX is tracing.
    """
    model = device.platform, device.device_kind
    with _vetting:
        if model not in _agrees:
            objection = _reason_to_avoid_kernel(device)
            _agrees[model] = not objection
            if objection:
                message = f'schedule="auto" takes "vmap" on {device.device_kind}, because {objection}'
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        return _agrees[model]


def _reason_to_avoid_kernel(device: Any) -> str:
    def note_failure(path: Path) -> None:
        path.write_text(_failure(device), "utf-8")

    try:
        path = cached(".verdict", note_failure, _COMPARISON, *_verdict_inputs(device))
        failure = path.read_text("utf-8")
    except (_NoVerdictError, OSError, UnsupportedError) as error:
        return f'the kernel could not be tried there: {error}. schedule="kernel" uses it without a trial.'
    return failure and f"the kernel failed its trial there: {failure}. To try again, delete {path}"


def _verdict_inputs(device: Any) -> list[str]:
    """All that a verdict depends on. `__init__.py` has our version, but the compiler can change within a version."""
    tools = [host.compiler()] if device.platform == "cpu" else [cuda.compiler(), cuda.driver()]
    package = resources.files("jaxregret")
    files = [package / "__init__.py", package / "engine" / "comparison.py", *(package / "compiler").iterdir()]
    sources = sorted(file.read_text("utf-8") for file in files if file.name.endswith((".py", ".h")))
    return [device.device_kind, device.client.platform_version, *tools, jax.__version__, jaxlib.__version__, *sources]


def _failure(device: Any) -> str:
    """How the kernel failed the comparison, or "" if it passed."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "JAX_PLATFORMS": "cpu" if device.platform == "cpu" else "cuda,cpu",
        "JAX_ENABLE_X64": "0",
        "JAX_TRACEBACK_FILTERING": "off",  # otherwise a note about the filter follows the error
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # this process already holds most of the card's memory
    }
    command = [sys.executable, "-P", "-c", _COMPARISON, str(device.local_hardware_id)]
    try:
        child = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace", timeout=_MOST_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise _NoVerdictError(f"it took over {_MOST_SECONDS} seconds") from error
    if not child.returncode:
        return ""
    cause = _cause(child)
    if LOCKSTEP_RAN not in child.stdout or child.returncode in _STOPPED_FROM_OUTSIDE or _SHORTAGE.search(cause):
        raise _NoVerdictError(cause)
    return cause


def _cause(child: subprocess.CompletedProcess[str]) -> str:
    """The error that ended a process, picked out of all that XLA logs, or else the last line of its stderr."""
    errors = re.findall(r"^[\w.]+(?:Error|Exception): .*", child.stderr, re.MULTILINE)
    causes = errors[-1:] or child.stderr.strip().splitlines()[-1:]
    if child.returncode < 0 or not causes:
        causes.insert(0, f"its process ended with code {child.returncode}")
    return ": ".join(causes)[:500].rstrip(".")
