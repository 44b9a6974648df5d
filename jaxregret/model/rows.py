"""Puts successor lists in their canonical form, and sums over them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.model.outcomes import Outcomes, grouped
from jaxregret.model.validation import Fields, compiled_if_traced, is_sound, namespace


def tidy(fields: Fields, count: int) -> tuple[Fields, Outcomes | None]:
    """Rows that sum to 1 and list each successor once, in increasing order. Unsound input becomes NaN.

    If `count` is above 1, up to `count` rewards that come with one successor are returned as its outcomes.
    """
    _, _, rewards, start, mask, reward_range = fields
    xp, (low, high) = namespace(rewards, mask, reward_range), reward_range
    rewards = xp.where(mask[..., None] != 0, rewards, low)
    rewards = xp.where(rewards < low, low, xp.where(rewards > high, high, rewards))  # clip would halve gradients
    successors, probabilities, rewards, outcomes = _arranged(fields._replace(rewards=rewards), count)
    probabilities, start = _normalised(is_sound(fields), probabilities, start)
    return Fields(successors.astype(int), probabilities, rewards, start, mask != 0, reward_range), outcomes


def alongside(fields: Fields, table: Any, count: int) -> tuple[Any, Any]:
    """Arrange another [S, A, W] table as `tidy` arranges the rewards. Return it by slot and by outcome."""
    table = namespace(table, fields.mask).where(fields.mask[..., None] != 0, table, 0)
    _, _, means, outcomes = _arranged(fields._replace(rewards=table), count)
    return means, outcomes.rewards if outcomes else means[..., None]


def _arranged(fields: Fields, count: int) -> tuple[Any, Any, Any, Outcomes | None]:
    successors, probabilities, rewards, _, mask, _ = fields
    xp, exists, (states, _, width) = namespace(fields), mask[..., None] != 0, successors.shape
    # An action that does not exist is stored as a self-loop, so that no computation needs a special case.
    probabilities = xp.where(exists, probabilities, (np.arange(width) == 0)[None, None])
    successors = xp.clip(xp.where(exists, successors, np.arange(states)[:, None, None]), 0, states - 1)
    outcomes = grouped(successors, probabilities, rewards, count) if count > 1 else None
    if is_traced(successors) or (np.diff(successors) <= 0).any():
        successors, probabilities, rewards = _merged(successors, probabilities, rewards)
    if not is_traced(probabilities):
        used = np.argsort(probabilities == 0, axis=-1, stable=True)[..., : (probabilities > 0).sum(-1).max()]
        successors, probabilities, rewards = (
            xp.take_along_axis(x, used, -1) for x in (successors, probabilities, rewards)
        )
        outcomes = jax.tree.map(lambda table: xp.take_along_axis(table, used[..., None], -2), outcomes)
    return successors, probabilities, rewards, outcomes


def renormalised(chances: Any) -> Any:
    """Scale float64 distributions to sum to 1. An error too large for rounding stays, so that checks find it."""
    total = chances.sum(-1, keepdims=True)
    total = jax.lax.stop_gradient(total) if is_traced(total) else total
    return chances / namespace(total).where((abs(total - 1) > 1e-14) & (abs(total - 1) < 1e-4), total, 1)


@compiled_if_traced
def _normalised(sound: Any, *distributions: Any) -> list[Any]:
    nan_if_invalid = namespace(sound).where(sound, 1.0, np.nan)
    return [nan_if_invalid * weights / weights.sum(-1, keepdims=True) for weights in distributions]


@compiled_if_traced
def _merged(successors: Any, probabilities: Any, rewards: Any) -> tuple[Any, Any, Any]:
    """Sort each row by successor, and move all the mass of a repeated successor to its first slot."""
    xp = namespace(successors, probabilities, rewards)
    order = xp.argsort(successors, axis=-1, stable=True)
    successors, probabilities, rewards = (
        xp.take_along_axis(x, order, -1) for x in (successors, probabilities, rewards)
    )
    repeats = xp.diff(successors, prepend=-1) == 0
    first = xp.maximum.accumulate(xp.where(repeats, 0, np.arange(repeats.shape[-1])[None, None]), axis=-1)
    mass = _add_into_slots(first, probabilities)
    excess = _add_into_slots(first, probabilities * (rewards - xp.take_along_axis(rewards, first, -1)))
    return successors, mass, rewards + excess / xp.where(mass > 0, mass, 1)


def _add_into_slots(slots: Any, amounts: Any) -> Any:
    if is_traced(slots, amounts):
        return densify(slots, amounts, slots.shape[-1])
    totals = np.zeros(slots.shape)
    np.add.at(totals, (*np.indices(slots.shape, sparse=True)[:-1], slots), amounts)
    return totals


def densify(successors: jax.Array, amounts: jax.Array, states: int) -> jax.Array:
    """[..., W] amounts per slot as [..., S] amounts per state."""
    rows = jnp.indices(successors.shape, sparse=True)[:-1]
    return jnp.zeros((*successors.shape[:-1], states), amounts.dtype).at[(*rows, successors)].add(amounts)


def mean(probabilities: jax.Array, values: jax.Array) -> jax.Array:
    """The expectation over the last axis. It is exact where the values are all the same."""
    typical = jnp.take_along_axis(values, probabilities.argmax(-1, keepdims=True), -1)
    return typical[..., 0] + (probabilities * (values - typical)).sum(-1)
