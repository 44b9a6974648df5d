"""The rules that make arrays an MDP. Each is written once, for NumPy arrays and for traced ones."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxregret.core.checks import SUM_TOLERANCE, distribution, floats, is_in_range, is_traced, namespace
from jaxregret.model.labels import Labels, shown


class Fields(NamedTuple):
    """The arrays of an MDP. Concrete ones are NumPy's, so that their values can be read."""

    successors: Any
    probabilities: Any
    rewards: Any
    start: Any
    mask: Any
    reward_range: Any


def compiled_if_traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Jit a function for traced arguments. Under a bare `grad` or `vmap`, JAX would compile operations one by one."""
    compiled = jax.jit(function)
    return functools.wraps(function)(lambda *arrays: (compiled if is_traced(arrays) else function)(*arrays))


def array(value: Any) -> Any:
    return namespace(value).asarray(value)


def shaped(successors: Any, probabilities: Any, rewards: Any, start: Any, mask: Any, reward_range: Any) -> Fields:
    """The arguments as arrays of the shapes that an MDP stores. Wrong shapes raise, traced or not."""
    probabilities, rewards = floats("probabilities", probabilities), floats("rewards", rewards)
    successors, reward_range = array(successors), floats("reward_range", reward_range)
    if probabilities.ndim != 3 or not probabilities.size:
        raise ValueError(f"probabilities must have shape [states, actions, slots], got {probabilities.shape}")
    slots, pairs = probabilities.shape, probabilities.shape[:2]
    mask = np.ones(pairs, bool) if mask is None else floats("mask", mask)
    for name, table, shapes in (
        ("successors", successors, [slots]),
        ("rewards", rewards, [pairs, slots]),
        ("mask", mask, [pairs]),
        ("reward_range", reward_range, [(2,)]),
    ):
        if table.shape not in shapes:
            raise ValueError(f"{name} must have shape {' or '.join(map(str, shapes))}, got {table.shape}")
    if successors.dtype.kind not in "iu":
        raise ValueError(f"successors must be integers, got {successors.dtype}")
    if rewards.ndim == 2:
        rewards = namespace(rewards).broadcast_to(rewards[..., None], slots)
    return Fields(successors, probabilities, rewards, distribution(start, pairs[0]), mask, reward_range)


def _faults(
    fields: Fields, state_labels: Labels = None, action_labels: Labels = None
) -> Iterator[tuple[Any, Callable[..., str]]]:
    """For each rule, yield where it is broken, and a function that gives the message for one such index."""
    successors, probabilities, rewards, start, mask, (low, high) = fields
    xp = namespace(fields)
    exists = mask != 0
    in_use, totals = exists[..., None], probabilities.sum(-1)

    def state(s: int) -> str:
        return f"state {shown(state_labels, s)}"

    def pair(s: int, a: int) -> str:
        return f"{state(s)}, action {shown(action_labels, a)}"

    def entry(s: int, a: int, slot: int) -> str:
        return f"{pair(s, a)}, next {state(successors[s, a, slot])}"

    def reward_place(s: int, a: int, slot: int) -> str:
        return pair(s, a) if len(np.unique(rewards[s, a])) == 1 else entry(s, a, slot)

    yield (
        ~(xp.isfinite(high - low) & (low < high)),
        lambda: f"reward_range must be finite with low < high, got ({low:g}, {high:g})",
    )
    yield exists & (mask != 1), lambda s, a: f"{pair(s, a)}: mask is {mask[s, a]:g}, not True or False"
    yield ~exists.any(-1), lambda s: f"{state(s)} has no action: its mask is all False"
    yield (
        exists & (rewards == -np.inf).all(-1),
        lambda s, a: f"{pair(s, a)}: reward is -inf. If that marks an action as missing, pass mask=np.isfinite(R)",
    )
    yield in_use & ~(probabilities >= 0), lambda *at: f"{entry(*at)}: probability is {probabilities[at]:.7g}"
    yield (
        exists & ~(abs(totals - 1) <= SUM_TOLERANCE),
        lambda s, a: f"{pair(s, a)}: probabilities sum to {totals[s, a]:.7g}, not 1",
    )
    possible = in_use & (probabilities > 0)
    yield (
        possible & ((successors < 0) | (successors >= len(mask))),
        lambda *at: f"{entry(*at)}: the states are 0 to {len(mask) - 1}",
    )
    yield in_use & ~xp.isfinite(rewards), lambda *at: f"{reward_place(*at)}: reward is {rewards[at]}"
    yield (
        possible & ~is_in_range(rewards, low, high),
        lambda *at: (
            f"{reward_place(*at)}: reward {rewards[at]:.9g} is outside the range [{low:.9g}, {high:.9g}]; "
            "set reward_range=(low, high)"
        ),
    )
    yield ~(start >= 0), lambda s: f"start: probability of {state(s)} is {start[s]:.7g}"
    yield ~(abs(start.sum() - 1) <= SUM_TOLERANCE), lambda: f"start: probabilities sum to {start.sum():.7g}, not 1"


def raise_first_fault(fields: Fields, state_labels: Labels, action_labels: Labels) -> None:
    with np.errstate(invalid="ignore"):
        for broken, message in _faults(fields, state_labels, action_labels):
            if broken.any():
                raise ValueError(message(*np.argwhere(broken)[0]))


@compiled_if_traced
def is_sound(fields: Fields) -> Any:
    """A scalar: whether every rule holds."""
    return ~namespace(fields).asarray([broken.any() for broken, _ in _faults(fields)]).any()


def require_range_fits(reward_range: np.ndarray) -> None:
    """Refuse a range whose ends JAX's default floats cannot tell apart, since runs report rewards in those."""
    dtype, (low, high) = jax.dtypes.canonicalize_dtype(float), reward_range
    with np.errstate(over="ignore", invalid="ignore"):
        width = np.ptp(reward_range.astype(dtype))
    if low < high and not np.finfo(dtype).tiny / np.finfo(dtype).eps < width < np.inf:
        raise ValueError(
            f"{dtype} cannot hold rewards in the range [{low:.15g}, {high:.15g}]. "
            "Shift or scale the rewards toward [0, 1], or use jax.enable_x64"
        )
