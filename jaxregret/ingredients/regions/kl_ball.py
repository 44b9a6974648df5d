"""Balls in Kullback-Leibler divergence, and the largest expected value that each allows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import rel_entr

from jaxregret.core.derivatives import implicit, snap
from jaxregret.core.tables import gather, row_sum
from jaxregret.ingredients.regions.region import InBlocks, Region, require_center_and_radius, slack
from jaxregret.ingredients.rows import Rows

_MAX_STEPS = 64  # Newton's method takes about 4; bisection, which backs it up, would take 20


class KLBall(Region):
    """The distributions q with KL(centre ‖ q) ≤ an [S, A] radius. A centre of all zeros allows any distribution."""

    center: Rows
    radius: jax.Array

    def __post_init__(self) -> None:
        require_center_and_radius(self)

    def maximize(self, values: jax.Array) -> jax.Array:
        def in_block(rows: Rows, radius: jax.Array) -> jax.Array:
            in_slots = values[None, None] if rows.successors is None else gather(values, rows.successors)
            return max_kl(rows.probabilities, in_slots, values.max(), radius)

        return self.center.blocks.map(in_block, self.radius).joined()

    def _for_sweeps(self) -> Region:
        return InBlocks(self.center.blocks.map(KLBall, self.radius)) if type(self) is KLBall else self

    def maximizer(self, values: jax.Array) -> jax.Array:
        successors, probabilities = self.center
        _, weights = _solve(probabilities, gather(values, successors), values.max(), self.radius)
        is_seen = row_sum(probabilities) > 0
        tilted = weights / jnp.where(is_seen, row_sum(weights), 1)[..., None]
        # If reweighting the seen states uses less than the radius, the rest moves mass to the best state of all.
        spent = jnp.maximum(row_sum(rel_entr(probabilities, tilted)), 0)
        kept = jnp.where(is_seen, jnp.exp(jnp.minimum(spent - self.radius, 0)), 0)[..., None]
        best = jax.nn.one_hot(values.argmax(), len(values))[None, None]
        return Rows(successors, kept * tilted).dense() + (1 - kept) * best

    def contains(self, transitions: jax.Array) -> jax.Array:
        return rel_entr(self.center.dense(), transitions).sum(-1) <= self.radius + slack()


def max_kl(probabilities: jax.Array, values: jax.Array, top: jax.Array, radius: jax.Array) -> jax.Array:
    """[...] the largest q·values subject to KL(probabilities ‖ q) ≤ radius: MaxKL (Filippi, Cappé and Garivier 2010).

    By duality it is the minimum over ν ≥ top of ν − exp(Σ p log(ν − values) − radius). Every such ν gives an upper
    bound, so an inexact search errs toward optimism, and only to second order.

    Args:
        probabilities: [..., W] a distribution, or all zeros to allow any q. Slots of probability 0 are ignored.
        values: [..., W] the value of each slot.
        top: [...] or [] the highest value of any state on which q may put mass, listed or not.
        radius: [...] at least 0.
    """
    return _solve(probabilities, values, top, radius)[0]


def _solve(
    probabilities: jax.Array, values: jax.Array, top: jax.Array, radius: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """[...] the maximum, and [..., W] weights to which the maximiser is proportional on the seen slots."""
    seen = probabilities > 0
    best = jnp.where(seen.any(-1), jnp.where(seen, values, -jnp.inf).max(-1), top)
    drops = jnp.where(seen, best[..., None] - values, 0)
    mean = row_sum(probabilities * drops)
    # Dividing by the mean drop below the best value avoids overflow. If all seen values are equal, the best ν is `top`.
    is_flat = mean < jnp.finfo(mean.dtype).tiny ** 0.5
    unit = jnp.where(is_flat, 1, mean)
    problem = probabilities, drops / unit[..., None], (top - best) / unit, radius, is_flat
    gain, y = _with_derivatives(*_gain_over_mean(*lax.stop_gradient(problem)), *problem)
    gain = jnp.where(is_flat, (best - top) * jnp.expm1(-radius), unit * gain)
    weights = probabilities / jnp.where(is_flat[..., None], 1, y[..., None] + drops / unit[..., None])
    return jnp.minimum(best - mean + jnp.where(radius > 0, gain, 0), top), weights


def _with_derivatives(gain: jax.Array, y: jax.Array, *problem: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The results of `_gain_over_mean` as they are, with derivatives taken at the solution."""
    probabilities, drops, headroom, radius, skip = problem

    def log_mean(y: jax.Array, probabilities: jax.Array, drops: jax.Array) -> jax.Array:
        offsets = (drops - 1) / (y + 1)[..., None]
        return row_sum(probabilities * (jnp.log1p(offsets) - offsets))

    def residual(y: jax.Array, probabilities: jax.Array, drops: jax.Array, radius: jax.Array) -> jax.Array:
        excess = row_sum(probabilities * (drops - 1) ** 2 / (y[..., None] + drops)) / (y + 1)
        return log_mean(y, probabilities, drops) + jnp.log1p(excess) - radius

    is_inside = ~skip & (y > jnp.maximum(headroom, 2 * jnp.finfo(y.dtype).eps))
    y = implicit(residual, snap(headroom, True, jnp.where(skip, 1, y)), is_inside, probabilities, drops, radius)
    return snap(-(y + 1) * jnp.expm1(log_mean(y, probabilities, drops) - radius), True, gain), y


class _Newton(NamedTuple):
    """Newton's method, with an interval around the root for when a step would leave it."""

    y: jax.Array
    low: jax.Array
    high: jax.Array
    log_mean: jax.Array  # Σ p log((y + drops) / (y + 1))
    following: jax.Array  # the y that the next step would reach
    is_open: Any
    steps: Any


def _gain_over_mean(
    probabilities: jax.Array, drops: jax.Array, headroom: jax.Array, radius: jax.Array, skip: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The minimum over y ≥ headroom of y + 1 − exp(Σ p log(y + drops) − radius), for drops of mean 1 and minimum 0.

    The slope is zero where f(y) = Σ p log(y + drops) + log Σ p / (y + drops) equals the radius. f falls from ∞ to 0
    and is below log(1 + Var(drops) / (y (y + 1))). The search is Newton's method on log f against log y.
    The second result is the minimiser, which needs one step more than the minimum does.
    """
    epsilon = jnp.finfo(drops.dtype).eps
    target = jnp.clip(radius, 100 * epsilon**2, 40)
    variance = row_sum(probabilities * (drops - 1) ** 2)
    floor = jnp.maximum(headroom, 2 * epsilon)

    def root_of_bound(level: jax.Array) -> jax.Array:
        product = variance / jnp.expm1(level)
        return jnp.maximum(product / (0.5 + jnp.sqrt(0.25 + product)), floor)

    def refine(state: _Newton) -> _Newton:
        y, low, high = state.y, state.low, state.high
        offsets, inverses = (drops - 1) / (y + 1)[..., None], (y + 1)[..., None] / (y[..., None] + drops)
        log_mean = row_sum(probabilities * (jnp.log1p(offsets) - offsets))
        excess = row_sum(probabilities * inverses * offsets**2)
        f = jnp.maximum(log_mean + jnp.log1p(excess), epsilon**3)
        spread = row_sum(probabilities * (offsets * inverses + excess[..., None]) ** 2)
        slope = y * spread / ((y + 1) * (1 + excess) * f)
        low, high = jnp.where(f > target, y, low), jnp.where(f > target, high, y)
        newton = jnp.maximum(y * jnp.exp(jnp.log(f / target) / slope), floor)
        following = jnp.where((low < newton) & (newton <= high), newton, jnp.sqrt(jnp.maximum(low, floor) * high))
        # Moving y changes the result by about |f − radius| times the distance.
        distance = abs(following - y)
        is_open = ~skip & ((abs(f - target) * distance > 4 * epsilon) | (distance > y / 8))
        return _Newton(jnp.where(is_open, following, y), low, high, log_mean, following, is_open.any(), state.steps + 1)

    zeros = jnp.zeros_like(variance)
    start = _Newton(root_of_bound(2 * target), zeros, root_of_bound(target), zeros, zeros, True, 0)
    end = lax.while_loop(lambda state: state.is_open & (state.steps < _MAX_STEPS), refine, start)
    return -(end.y + 1) * jnp.expm1(end.log_mean - radius), end.following


def newton_start(p: jax.Array, room: jax.Array, radius: jax.Array) -> jax.Array:
    """An upper bound on u = log((1 − p) / (1 − q)) where kl(p, q) = radius, given `room` = 1 − p."""
    # kl is at least (q − p)² / (2 q), (q − p)² / (2 (1 − p)) and p log p + (1 − p) u.
    reach = jnp.minimum(radius + jnp.sqrt(radius * (radius + 2 * p)), jnp.sqrt(2 * radius * room))
    return jnp.minimum(-jnp.log1p(-jnp.minimum(reach / room, 1)), (radius - p * jnp.log(p)) / room)


def highest_mean(means: jax.Array, radius: jax.Array) -> jax.Array:
    """The largest q ≤ 1 with kl(p, q) ≤ radius, for each mean p. It is `max_kl` on two outcomes, only quicker.

    kl is convex in u = log((1 − p) / (1 − q)), so Newton's method descends to the root from any upper bound.
    """
    tiny = jnp.finfo(means.dtype).tiny ** 0.5
    p, room = jnp.maximum(means, tiny), jnp.maximum(1 - means, tiny)

    def descend(_: jax.Array, u: jax.Array) -> jax.Array:
        rise = jnp.maximum(-room * jnp.expm1(-u), tiny)
        return jnp.maximum(u - jnp.maximum(room * u - p * jnp.log1p(rise / p) - radius, 0) * (1 + p / rise), 0)

    return means - (1 - means) * jnp.expm1(-lax.fori_loop(0, 4, descend, newton_start(p, room, radius)))
