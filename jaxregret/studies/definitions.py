"""A digest of how a user's code is written, with all that it names.

A trace says more exactly what is computed, but it holds only for one size of MDP and one version of jax. This lets
`merge` compare code where two studies have no trace in common.
"""

import dis
import functools
import hashlib
import inspect
import sys
import sysconfig
import uuid
from collections.abc import Mapping
from types import CodeType
from typing import Any

import jax
import numpy as np

from jaxregret.core.own_code import is_ours, users_parts
from jaxregret.core.spelling import closure_of, function_of, names_in
from jaxregret.studies.configuration import digest

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def definition_digest(parts: Any) -> str:
    """A digest of the user's code in some objects. Comments, docstrings and line numbers do not count."""
    given = list(users_parts(parts))
    own = {(getattr(part, "__module__", None) or "").partition(".")[0] for part in given} - {
        "functools",
        "jax",
        "jaxlib",
    }
    try:
        return digest(repr(_describe(given, {}, own, ())))
    except (TypeError, ValueError, RecursionError):  # code that cannot be read must match no other digest
        return uuid.uuid4().hex


def _describe(value: Any, seen: dict[int, Any], own: set[str], names: tuple[str, ...]) -> Any:
    """A value as plain data. The packages in `own` are read even if installed, and of a module only the `names`."""
    if isinstance(value, int | float | complex | str | bytes | range | None):
        return repr(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array) and value.dtype != object:
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(value) if is_key and isinstance(value, jax.Array) else value)
        return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if id(value) in seen and not inspect.ismodule(value):
        return "seen"
    seen[id(value)] = value  # kept alive, so that its id is not used again

    def each(values: Any, names: tuple[str, ...] = names) -> list[Any]:
        return [_describe(part, seen, own, names) for part in values]

    if isinstance(value, Mapping):
        return [each(item) for item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, each(value)))
    if isinstance(value, tuple | list | np.ndarray):
        return each(value.tolist() if isinstance(value, np.ndarray) else value)
    if isinstance(value, functools.partial):
        return each([value.func, value.args, value.keywords])
    if inspect.ismodule(value):
        read = [] if _is_library(value.__name__, own) else [name for name in names if name in vars(value)]
        return value.__name__, each([vars(value)[name] for name in read], tuple(x for x in names if x not in read))
    if isinstance(value, type):
        if _is_library(value.__module__, own):
            return value.__name__
        members = {name: x for name, x in vars(value).items() if _is_written(name)}
        return value.__name__, each([members]), each(value.__bases__)
    if function := function_of(value):
        if _is_library(function.__module__, own):
            return function.__name__
        used = tuple(dict.fromkeys(names_in(function.__code__)))
        outside = {
            name: function.__globals__[name] for name in _globals_in(function.__code__) if name in function.__globals__
        }
        given = [function.__defaults__, function.__kwdefaults__, getattr(value, "__self__", None)]
        return _instructions(function.__code__), each([outside, *given, *closure_of(function)], used)
    if hasattr(type(value), "__array__"):  # such as a DataFrame
        return each([np.asarray(value)])
    is_plain = is_ours(type(value)) or type(value).__name__ in ("SimpleNamespace", "Namespace")
    has_state = is_plain or not _is_library(type(value).__module__, own)
    return each([type(value), getattr(value, "__dict__", None) if has_state else getattr(value, "__name__", None)])


def _is_written(name: str) -> bool:
    """Whether a member of a class is written by the user, and not added by Python or `dataclass`."""
    return name in ("__call__", "__post_init__", "__getitem__") or not name.startswith(("__", "_abc_"))


def _is_library(module: str | None, own: set[str]) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    package = (module or "").partition(".")[0]
    return package not in own and (package in ("jaxregret", *sys.builtin_module_names) or file.startswith(_LIBRARIES))


def _globals_in(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _globals_in(each))
    return [*(each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"), *inner]


def _instructions(code: CodeType) -> list[Any]:
    def argument(value: Any) -> Any:
        return _instructions(value) if isinstance(value, CodeType) else _describe(value, {}, set(), ())

    return [(each.opname, argument(each.argval)) for each in dis.get_instructions(code) if each.opname != "NOP"]
