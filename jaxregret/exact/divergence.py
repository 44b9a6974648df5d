"""Finds the least Kullback-Leibler divergence from a distribution to any other that has a better mean.

The problem is solved in two forms, since a float can hold a small target accurately, or a small shortfall from the
mean, but not both. `least_divergence` takes the target, and is fast enough for a learner's step.
`divergence_to_zero_mean` takes the shortfall, on which a lower bound depends, and is differentiable.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxregret.core.derivatives import implicit
from jaxregret.core.tables import row_sum

_MAX_STEPS = 64  # of Newton's method. Two atoms need 1. At worst y starts at a rounding error and doubles at each step.
_BISECTIONS = 64


def least_divergence(probabilities: jax.Array, drops: jax.Array, target: jax.Array) -> jax.Array:
    """[...] the least KL(p ‖ q) over the laws q on [0, ∞) whose mean drop is at most a target.

    A drop is how far an outcome falls short of the best one possible, which q may use even if p does not. This is the
    K of the Burnetas-Katehakis bound and of IMED-RL's index. By duality (Honda and Takemura, COLT 2010) it is

        max over y ≥ 0 of Σ p log((y + drops) / (y + target)).

    The result is 0 if p meets the target, and otherwise inf if the target is 0 or less. If the target is within a share
    x of the mean drop, the relative error in float32 is about 2e-7 / x, as much as rounding the target would cause.

    Args:
        probabilities: [..., W] a distribution; all zeros give 0. Slots of probability 0 are ignored.
        drops: [..., W] at least 0.
        target: [...] or [].
    """
    drops = jnp.where(probabilities > 0, drops, 0)
    mean = row_sum(probabilities * drops)
    is_met, is_hopeless = mean <= jnp.maximum(target, 0), target <= jnp.finfo(mean.dtype).tiny ** 0.25 * mean
    is_plain = ~is_met & ~is_hopeless
    # In units of the mean drop nothing overflows.
    drops = jnp.where(is_plain[..., None] & (probabilities > 0), drops / mean[..., None], 1)
    target = jnp.where(is_plain, target / mean, 1)
    y = _best_offset(probabilities, drops, target)
    divergence = row_sum(probabilities * jnp.log1p((drops - target[..., None]) / (y + target)[..., None]))
    return jnp.where(is_met, 0, jnp.where(is_hopeless, jnp.inf, jnp.maximum(divergence, 0)))


class _Newton(NamedTuple):
    y: jax.Array
    is_open: jax.Array  # which entries have yet to converge
    steps: Any


class _Bracket(NamedTuple):
    low: jax.Array
    high: jax.Array


def _best_offset(probabilities: jax.Array, drops: jax.Array, target: jax.Array) -> jax.Array:
    """The least y at which q ∝ p / (y + drops) has a mean drop g(y) at the target or above, for p of mean drop 1.

    1 / (1 − g) is concave in y and nearly linear, so Newton's method on it rises to the root and never overshoots.
    """

    def refine(state: _Newton) -> _Newton:
        y, is_open, steps = state
        inverses = 1 / (y[..., None] + drops)
        tilted = row_sum(probabilities * inverses * drops) / row_sum(probabilities * inverses)
        slope = row_sum(probabilities * ((tilted[..., None] - drops) * inverses) ** 2)
        is_open &= (tilted < target) & (slope > 0)
        step = jnp.where(is_open, (1 - tilted) * (target - tilted) / ((1 - target) * slope), 0)
        return _Newton(y + step, step > y / 256, steps + 1)

    start = _Newton(4 * jnp.finfo(target.dtype).eps * target, target < 1, 0)
    return lax.while_loop(lambda state: state.is_open.any() & (state.steps < _MAX_STEPS), refine, start).y


def divergence_to_zero_mean(chances: jax.Array, outcomes: jax.Array, shortfall: jax.Array) -> jax.Array:
    """The least KL from a law of Z ≤ 1 with mean −shortfall to one of mean 0: max E log(1 − x Z), x in [0, 1]."""
    edge = 1 - jnp.finfo(outcomes.dtype).eps

    def tilted(x: jax.Array, outcomes: jax.Array) -> jax.Array:
        return jnp.minimum(x[..., None] * outcomes, edge)

    def slope(x: jax.Array, chances: jax.Array, outcomes: jax.Array, shortfall: jax.Array) -> jax.Array:
        return shortfall - (chances * outcomes * tilted(x, outcomes) / (1 - tilted(x, outcomes))).sum(-1)

    def halve(_: jax.Array, ends: _Bracket) -> _Bracket:
        middle = (ends.low + ends.high) / 2
        rising = slope(middle, *lax.stop_gradient((chances, outcomes, shortfall))) > 0
        return _Bracket(jnp.where(rising, middle, ends.low), jnp.where(rising, ends.high, middle))

    x = lax.fori_loop(0, _BISECTIONS, halve, _Bracket(jnp.zeros_like(shortfall), jnp.ones_like(shortfall))).low
    x = implicit(slope, x, (x > 0) & (x < edge), chances, outcomes, shortfall)
    return x * shortfall - (chances * log_deficit(-tilted(x, outcomes))).sum(-1)


def log_deficit(u: jax.Array) -> jax.Array:
    """u − log(1 + u), with a small relative error even near 0. It uses log(1 + u) = 2 artanh(u / (2 + u))."""
    v = u / (2 + u)
    series = u * v - 2 * v**3 * jnp.polyval(1 / np.arange(15.0, 2, -2), v**2)
    return jnp.where(abs(v) < 0.1, series, u - jnp.log1p(u))
