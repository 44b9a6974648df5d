"""Traces the current version of a user's code.

Without this module, JAX would reuse a trace from before an edit, and would turn a draw from NumPy into a constant.
"""

import contextlib
import dataclasses
import functools
import gc
import inspect
import itertools
import operator
import pickle
import random
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src.dtypes import canonicalize_value

Result = TypeVar("Result")

_GENERATORS = np.random.BitGenerator, np.random.RandomState, random.Random

# This context is part of the key of all JAX's caches. A user's methods run with `_edition` as its value, so replacing
# `_edition` makes JAX trace the functions that they call anew.
_context = jax.make_user_context(None)
_edition = object()
_tracing = threading.RLock()
_checksums: dict[int, tuple[weakref.ref, int]] = {}  # of the NumPy arrays that JAX held after the last trace


class FrozenDrawError(ValueError):
    """A user's code drew a random number that does not come from its key."""


def is_ours(definition: Any) -> bool:
    return (getattr(definition, "__module__", None) or "").startswith("jaxregret.")


def users_parts(part: Any) -> Iterator[Any]:
    """The objects and functions in a learner, a measure or a problem that jaxregret does not define."""
    if dataclasses.is_dataclass(part):
        yield from [] if is_ours(type(part)) else [part]
        yield from users_parts([getattr(part, field.name, None) for field in dataclasses.fields(part)])
    elif isinstance(part, dict | tuple | list):
        for each in part.values() if isinstance(part, dict) else part:
            yield from users_parts(each)
    elif not (isinstance(part, str | int | float | None) or hasattr(part, "dtype") or is_ours(part)):
        yield part


def has_users_code(part: Any) -> bool:
    return any(True for _ in users_parts(part))


def never_stale(function: Callable[..., Result]) -> Callable[..., Result]:
    """Wrap a user's function, so that inside it JAX reuses no trace from before the last `trace_anew`."""

    @functools.wraps(function)
    def wrapped(*arguments: Any, **keywords: Any) -> Result:
        with _in_this_edition():
            return function(*arguments, **keywords)

    return wrapped


def _in_this_edition() -> Any:
    """The context in which a user's methods run.

    It is behind a function because cloudpickle copies the globals that a method names, and fails on JAX's context.
    """
    return _context(_edition)


def keep_methods_fresh(cls: type) -> None:
    for name, method in list(vars(cls).items()):
        is_method = inspect.isfunction(method) or isinstance(method, jax.stages.Wrapped)
        if is_method and not is_ours(method) and (name == "__call__" or not name.startswith("__")):
            setattr(cls, name, never_stale(method))


def trace_anew(trace: Callable[[], Result], whose: str) -> Result:
    """Call `trace`, which traces a user's code. Raise an error if that code draws from NumPy or from `random`."""
    global _edition
    for _ in range(2):  # a first trace may import a module that draws, or fill a table once
        with _tracing, _noting_new_seeds() as seeds:
            _edition, (generators, arrays) = object(), _generators_and_arrays()
            _clear_caches_if_edited(arrays)
            before, result = list(map(_generator_state, generators)), trace()
            _store_checksums(_generators_and_arrays()[1])
        if not seeds and before == list(map(_generator_state, generators)):
            return result
    raise FrozenDrawError(
        f"{whose} draws from numpy.random or random. JAX runs the code once, to trace it, so that one draw would serve "
        "every step of every seed: draw with jax.random, from the key that the code is given"
    )


def _generators_and_arrays() -> tuple[list[Any], list[np.ndarray]]:
    """Every live random generator, and every NumPy array that JAX holds. JAX holds them by weak references."""
    objects = gc.get_objects()
    found = list(_filter_by_type(objects, {weakref.ref, *_with_subclasses(_GENERATORS)}))
    arrays = _filter_by_type(list(map(operator.call, _filter_by_type(found, {weakref.ref}))), {np.ndarray})
    generators = _filter_by_type(found, set(_with_subclasses(_GENERATORS)))
    return [np.random, random, *generators], [array for array in arrays if array.dtype.kind in "biuf"]


def _filter_by_type(objects: list[Any], types: set[type]) -> Iterator[Any]:
    """The objects of these types. There is no Python loop, since a process with JAX has about a million objects."""
    return itertools.compress(objects, map(types.__contains__, map(type, objects)))


def _with_subclasses(types: Iterable[type]) -> Iterator[type]:
    for each in types:
        yield each
        yield from _with_subclasses(each.__subclasses__())


def _generator_state(generator: Any) -> bytes:
    if isinstance(generator, random.Random):
        return pickle.dumps(random.Random.getstate(generator))
    if isinstance(generator, np.random.BitGenerator):
        return pickle.dumps(generator.state)
    return pickle.dumps(random.getstate() if generator is random else generator.get_state(legacy=False))


@contextlib.contextmanager
def _noting_new_seeds() -> Iterator[list[int]]:
    """List the requests for a fresh seed. They are the only sign of a generator such as `default_rng().random()`."""
    module: Any = np.random.bit_generator
    seeds, original = list[int](), module.randbits

    def noted(bits: int) -> int:
        seeds.append(bits)
        return original(bits)

    module.randbits = noted
    try:
        yield seeds
    finally:
        module.randbits = original


def _clear_caches_if_edited(arrays: list[np.ndarray]) -> None:
    """Clear JAX's caches if an array that it holds was edited in place.

    JAX knows an array by its identity, so it misses an edit. It keeps a 32-bit copy of a 64-bit array, and its traces
    refer directly to any other array.
    """
    is_edited = False
    for array in arrays:
        held = np.asarray(canonicalize_value(array))
        if held.dtype != array.dtype and not np.array_equal(held, now := array.astype(held.dtype), equal_nan=True):
            held[...], is_edited = now, True
        reference, checksum = _checksums.get(id(array), (None, 0))
        is_edited |= reference is not None and reference() is array and checksum != _checksum(array)
    if is_edited:
        jax.clear_caches()


def _store_checksums(arrays: list[np.ndarray]) -> None:
    global _checksums
    _checksums = {id(array): (weakref.ref(array), _checksum(array)) for array in arrays}


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.tobytes())
