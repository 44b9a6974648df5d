"""Confidence bounds that shrink with the empirical variance v̂, as in UCRL2B, SCAL and UCRL3."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number
from jaxregret.core.tables import NARROW
from jaxregret.ingredients.confidence.protocol import (
    ConfidenceSet,
    RewardInterval,
    WithRadius,
    log_over,
)
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.regions.box import Box
from jaxregret.ingredients.regions.region import Region
from jaxregret.ingredients.rows import Rows

Terms = tuple[jax.Array, jax.Array]  # [S, A] the a and b of a radius √(a·variance) + b


class BernsteinBox(ConfidenceSet, WithRadius):
    """UCRL2B's set: |p − p̂| ≤ scale·(2 √(p̂ (1 − p̂) L / N) + 6 L / N) for each entry, with L = log(6 S A N / δ)."""

    def __call__(self, experience: Experience) -> Region:
        return _box(experience, _bernstein_terms(experience, self.delta), self.scale)


class BernsteinRewards(RewardInterval):
    """UCRL2B's bound: r̂ plus the radius of `BernsteinBox` at the rewards' empirical variance, at most 1."""

    def _radius(self, experience: Experience) -> jax.Array:
        return _reward_radius(experience, *_bernstein_terms(experience, self.delta))


class MaurerPontilBox(ConfidenceSet, WithRadius):
    """SCAL's set: |p − p̂| ≤ scale·(√(14 p̂ (1 − p̂) L / N) + 49 L / (3 max(1, N − 1))), with L = log(2 S A t / δ)."""

    def __call__(self, experience: Experience) -> Region:
        return _box(experience, maurer_pontil(experience, self.delta), self.scale)


class MaurerPontilRewards(RewardInterval):
    """SCAL's bound: r̂ plus the radius of `MaurerPontilBox` at the rewards' empirical variance, at most 1."""

    def _radius(self, experience: Experience) -> jax.Array:
        return _reward_radius(experience, *maurer_pontil(experience, self.delta))


def _bernstein_terms(experience: Experience, delta: Number) -> Terms:
    rate = log_over(6 * experience.mask.size * experience.samples, delta) / experience.samples
    return 4 * rate, 6 * rate


def maurer_pontil(experience: Experience, delta: Number) -> Terms:
    confidence = log_over(2 * experience.mask.size * experience.time, delta)
    return 14 * confidence / experience.samples, 49 / 3 * confidence / jnp.maximum(experience.samples - 1, 1)


def _box(experience: Experience, terms: Terms, scale: Number) -> Box:
    def around(observed: Rows, visits: jax.Array, samples: jax.Array, factor: jax.Array, offset: jax.Array) -> Box:
        center, moves = observed.divided_by(samples), observed.probabilities
        # 1 − p̂ comes from the counts, since the root would magnify its rounding.
        variance = center.probabilities * (visits[..., None] - moves) / samples[..., None]
        radius = scale * (jnp.sqrt(factor[..., None] * variance) + offset[..., None])
        return Box.within(center, radius, radius, scale * offset)

    return Box._of_rows(around, experience._observed, experience.visits, experience.samples, *terms)


def _reward_radius(experience: Experience, factor: jax.Array, offset: jax.Array) -> jax.Array:
    return jnp.sqrt(factor * experience.reward_variance) + offset


_ETA = 1.12
_HALVINGS = 16  # an interval comes out too wide by at most 2**-16 of the Bernstein interval


class PeelingBox(ConfidenceSet, WithRadius):
    """UCRL3's set (Bourel, Maillard and Talebi, ICML 2020), which holds at all counts at once.

    With n = max(1, N(s, a)), d = δ / (S A (3 + 3 S)) and η = 1.12, let

        ℓ = η log(log(η n) log(η² n) / (d log² η))   and   β = √(2 (1 + 1/n) log(√(n + 1) / d) / n).

    An entry p is plausible if it passes both of

        |p̂ − p| ≤ √(2 p (1 − p) ℓ / n) + ℓ / (3 n)   and   −β √g(p) ≤ p̂ − p ≤ β √g₊(p),

    where g(p) = (1/2 − p) / log(1/p − 1), and g₊(p) is g(p) below 1/2 and p (1 − p) above. The paper has g and g₊
    the other way round, which excludes a true p near 1 far more often than δ allows.

    Attributes:
        scale: multiplies the distance from p̂ to each end of its interval.
        presume_deterministic: where p̂ = 1, also require p ≥ (1/2)^(1/n), as the authors' code does. That excludes
            a true p near 1 about half the time, so the set is no longer a confidence set.
    """

    presume_deterministic: bool = False

    def __call__(self, experience: Experience) -> Region:
        return Box._of_rows(
            self._box_around, experience._observed, experience.visits, *_peeling_terms(experience, self.delta)
        )

    def _box_around(self, observed: Rows, visits: jax.Array, rate: jax.Array, beta: jax.Array) -> Box:
        center = observed.divided_by(samples := jnp.maximum(visits, 1).astype(float))
        # One more slot stands for the states not seen.
        frequencies = jnp.pad(center.probabilities, [(0, 0), (0, 0), (0, 1)])
        below, above = self.scale * _distances_to_ends(frequencies, rate[..., None], beta[..., None])
        is_presumed = self.presume_deterministic & (observed.probabilities.max(-1) == visits)
        below = jnp.minimum(below, jnp.where(is_presumed, -jnp.expm1(-math.log(2) / samples), 1)[..., None])
        return Box.within(center, below[..., :-1], above[..., :-1], above[..., -1])


class PeelingRewards(RewardInterval):
    """UCRL3's bound: r̂ + scale·min(β / 2, √(2 v̂ ℓ / n) + 7 ℓ / (3 n)), at most 1, with the ℓ and β of `PeelingBox`."""

    def _radius(self, experience: Experience) -> jax.Array:
        rate, beta = _peeling_terms(experience, self.delta)
        return jnp.minimum(beta / 2, jnp.sqrt(2 * experience.reward_variance * rate) + 7 / 3 * rate)


def _peeling_terms(experience: Experience, delta: Number) -> tuple[jax.Array, jax.Array]:
    """The [S, A] tables ℓ / n and β, as defined in `PeelingBox`."""
    n, confidence = experience.samples, log_over(3.0 * experience.mask.size * (1 + experience.num_states), delta)
    peels = jnp.log(n) / math.log(_ETA)
    rate = _ETA * (jnp.log((peels + 1) * (peels + 2)) + confidence) / n
    return rate, jnp.sqrt(2 * (1 + 1 / n) * (jnp.log1p(n) / 2 + confidence) / n)


class _Bisection(NamedTuple):
    reach: jax.Array  # the distance from p̂ to the end of its interval
    step: Any  # the next move, as a share of the widest reach


def _distances_to_ends(frequency: jax.Array, rate: jax.Array, beta: jax.Array) -> jax.Array:
    """[2, ...] how far below and how far above its frequency a plausible probability can lie."""
    shape = 2, *frequency.shape
    sides = (jnp.arange(2) == 1).reshape(2, *[1] * frequency.ndim)
    tables = [sides, frequency[None], rate[None], beta[None]]
    if shape[-1] <= 2 * NARROW:  # stored flat, since XLA vectorises only along the last axis
        tables = lax.optimization_barrier([jnp.broadcast_to(each, shape).ravel() for each in tables])
    is_above, frequency, rate, beta = tables
    # The reach below p is the reach above 1 − p. Bernstein's test is a quadratic, so its root is known. The
    # sub-Gaussian test is then solved by bisection, inside that root.
    mirrored = jnp.where(is_above, frequency, 1 - frequency)
    edge = jnp.minimum(mirrored + rate / 3, 1)
    root = (rate * (1 - 2 * edge) + jnp.sqrt(rate**2 + 2 * rate * edge * (1 - edge))) / (1 + 2 * rate)
    widest = jnp.minimum(rate / 3 + root, 1 - mirrored)

    def halve(_: jax.Array, state: _Bisection) -> _Bisection:
        reach, step = state
        trial = reach - step * widest
        p = jnp.where(is_above, frequency + trial, frequency - trial)
        proxy = jnp.where(~is_above & (p >= 0.5), p * (1 - p), _variance_proxy(p))
        return _Bisection(jnp.where(trial**2 > beta**2 * proxy, trial, reach), step / 2)

    return lax.fori_loop(0, _HALVINGS, halve, _Bisection(widest, 0.5)).reach.reshape(shape)


def _variance_proxy(p: jax.Array) -> jax.Array:
    """g(p), the least σ² for which a Bernoulli(p) variable is sub-Gaussian (Kearns and Saul 1998)."""
    rarer = jnp.maximum(jnp.minimum(p, 1 - p), 0)
    return jnp.where(rarer == 0.5, 0.25, (0.5 - rarer) / jnp.log1p((1 - 2 * rarer) / rarer))
