"""Checks the arguments that users pass. A traced number cannot raise an error, so a bad one becomes NaN."""

import difflib
import inspect
from collections.abc import Collection
from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.pytree import PyTree

Number: TypeAlias = float | jax.Array

SUM_TOLERANCE = 1e-5  # float32 rounding passes; thirds typed as 0.3333 do not


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def number(name: str, value: Any, interval: str) -> Number:
    """Check that `value` lies in an interval, which is written like "(0, 1]", and return it as a float."""
    array = value if is_traced(value) else np.asarray(value)
    if not is_traced(value) and (array.dtype.kind not in "iuf" or array.ndim):
        raise TypeError(f"{name} must be one number, got {value!r}")
    return numbers(name, value, interval)


def numbers(name: str, values: Any, interval: str) -> Any:
    """Like `number`, for one number or an array of them."""
    array = jnp.asarray(values) if is_traced(values) else np.asarray(values)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number or an array of numbers, got {values!r}")
    low, high = (float(end) for end in interval[1:-1].split(","))
    above = low < array if interval[0] == "(" else low <= array
    below = array < high if interval[-1] == ")" else array <= high
    if is_traced(values):
        return array * jnp.where(above & below, 1, jnp.nan)  # a product, so that its derivative is NaN too
    if not (above & below).all():
        raise ValueError(f"{name} must lie in {interval}, got {array[~(above & below)][0]}")
    return array.astype(float) if array.ndim else float(array)


def namespace(*values: Any) -> ModuleType:
    return jnp if is_traced(values) else np


def is_in_range(rewards: Any, low: Any, high: Any) -> Any:
    """Whether each reward lies in the range, allowing for rounding errors."""
    xp = namespace(low, high)
    slack = xp.minimum(1e-6 * xp.maximum(abs(low), abs(high)), 1e-3 * (high - low))
    return (low - slack <= rewards) & (rewards <= high + slack)


def floats(name: str, value: Any) -> Any:
    try:
        return namespace(value).asarray(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def distribution(start: Any, states: int) -> Any:
    array = floats("start", start)
    if array.shape == (states,):
        return array
    if array.ndim:
        raise ValueError(f"start must be a state or {states} probabilities, got shape {array.shape}")
    if not is_traced(array) and array not in range(states):
        raise ValueError(f"start state {start} does not exist: the states are 0 to {states - 1}")
    return (array == np.arange(states)).astype(float)


def exact_discount(value: Any) -> Number:
    """Check a discount γ. Exact values grow as 1 / (1 − γ), so rounding γ may change 1 − γ by at most 0.1%."""
    discount = number("discount", value, "[0, 1)")
    if is_traced(discount):
        return discount
    given = float(discount)
    if abs(float(np.asarray(given, jnp.result_type(float))) - given) > 1e-3 * (1 - given):
        raise ValueError(f"discount={discount!r} is too near 1 for float32: use a smaller one, or jax.enable_x64")
    return discount


def count(name: str, value: Any, minimum: int = 1) -> int:
    """Check that `value` is a whole number of at least `minimum`, such as 3 or 1e5, and return it as an int."""
    if is_traced(value):
        raise TypeError(f"{name} fixes the shape of arrays, so it cannot be traced: close over it or make it static")
    array = np.asarray(float(value) if type(value) is int else value)
    if array.dtype.kind not in "iuf" or array.ndim or not float(array).is_integer():
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {int(value)}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def one_of(name: str, value: Any, valid: Collection[str]) -> str:
    """Check that `value` is among the valid names, and return it. The error suggests the nearest name."""
    if isinstance(value, str) and value in valid:
        return value
    nearest = difflib.get_close_matches(str(value).lower(), valid, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"unknown {name} {value!r}.{hint} Valid: {', '.join(valid) or 'none'}")


def require_part(owner: Any, field: str, kind: type, example: str) -> None:
    """Raise a TypeError if a field surely holds the wrong kind of thing.

    JAX also fills pytrees with placeholders, so an object of an unknown type passes.
    """
    value = getattr(owner, field)
    if not isinstance(value, kind) and (
        isinstance(value, PyTree | jax.Array | np.ndarray | str) or inspect.isroutine(value) or inspect.isclass(value)
    ):
        given = f"an array of shape {value.shape}" if hasattr(value, "shape") else repr(value)
        hint = f": call it, as in {value.__name__}()" if isinstance(value, type) and issubclass(value, kind) else ""
        raise TypeError(f"the {field} of {type(owner).__name__} must be {example}, got {given}{hint}")
