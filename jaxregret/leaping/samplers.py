"""Draws Gamma, binomial and negative binomial variables that stay exact at counts of 1e15.

Library samplers compare logarithms of factorials, which lose all their digits there. The samplers here instead split a
binomial at an order statistic (Relles 1972; Ahrens and Dieter 1974). Counts are floats, which are exact up to 2**53.
A sampler that reaches the bound on its loop gives NaN.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits

_MOST_TRIALS = 256  # the bound on every loop, which is reached with a probability below 1e-100
_FEW_SUCCESSES = 12  # up to this mean, a binomial is counted one success at a time
_POISSON_TRIALS = 2.0**200  # a binomial with this many trials is a Poisson variable, to within 1e-44


class Source(NamedTuple):
    """A stream of random numbers: its key, as two 32-bit integers, and the count of the numbers drawn so far."""

    key: jax.Array
    used: jax.Array

    @classmethod
    def of(cls, key: jax.Array) -> "Source":
        return cls(key, jnp.zeros((), int))

    def after(self, numbers: int) -> "Source":
        return Source(self.key, self.used + numbers)

    def uniform(self, ahead: int | jax.Array = 0) -> jax.Array:
        """A uniform number in (0, 1), on a grid of 2**-52."""
        high, low = bits.bits_at(self.key, self.used + ahead)
        return (high.astype(float) * 2.0**20 + (low >> 12).astype(float) + 0.5) * 2.0**-52


def normal(source: Source) -> tuple[Source, jax.Array]:
    return source.after(2), jnp.sqrt(-2 * jnp.log(source.uniform())) * jnp.sin(2 * math.pi * source.uniform(1))


class _Rejection(NamedTuple):
    source: Source
    found: jax.Array
    trials: int


def gamma(source: Source, shape: jax.Array) -> tuple[Source, jax.Array]:
    """Draw a Gamma variable of shape ≥ 1 as d (1 + s)³, with d = shape − 1/3 (Marsaglia and Tsang 2000)."""
    d = shape - 1 / 3

    def attempt(last: _Rejection) -> _Rejection:
        source, x = normal(last.source)
        s = x * lax.rsqrt(9 * d)
        # The terms of the acceptance test cancel up to s³, so for a small s only the series is accurate.
        rest = jnp.where(
            abs(s) < 1e-3, s**4 * (s * (1 / 5 - s / 6) - 1 / 4), jnp.log1p(s) - s * (1 - s * (1 / 2 - s / 3))
        )
        passes = jnp.log(source.uniform()) < 3 * d * rest
        return _Rejection(source.after(1), jnp.where(passes, d + d * s * (3 + s * (3 + s)), jnp.nan), last.trials + 1)

    start = _Rejection(source, jnp.full((), jnp.nan, float), 0)
    return lax.while_loop(lambda last: jnp.isnan(last.found) & (last.trials < _MOST_TRIALS), attempt, start)[:2]


class _Binomial(NamedTuple):
    """A binomial draw in progress. Its result is settled + sign × Binomial(trials, chance)."""

    source: Source
    settled: jax.Array
    sign: jax.Array
    trials: jax.Array
    chance: jax.Array
    rounds: int


def binomial(source: Source, trials: jax.Array, weight: jax.Array, other: jax.Array) -> tuple[Source, jax.Array]:
    """Draw the number of successes, at odds of `weight` to `other`. Odds keep even a tiny chance accurate."""

    def count_rarer_outcome(last: _Binomial, weight: jax.Array, other: jax.Array) -> _Binomial:
        is_likelier = weight > other
        return last._replace(
            settled=last.settled + jnp.where(is_likelier, last.sign * last.trials, 0),
            sign=jnp.where(is_likelier, -last.sign, last.sign),
            chance=jnp.where(weight > 0, jnp.minimum(weight, other) / (weight + other), 0),
        )

    def split(last: _Binomial) -> _Binomial:
        # The order statistic of this rank among uniform numbers is a Beta variable. Given its value, the numbers on
        # either side of it are uniform again.
        rank, chance = jnp.floor(last.trials * last.chance), last.chance
        source, gammas = lax.scan(gamma, last.source, jnp.stack([rank, last.trials + 1 - rank]))
        point = gammas[0] / (gammas[0] + gammas[1])
        is_success = point < chance
        settled = last.settled + jnp.where(is_success, last.sign * rank, 0)
        rest = _Binomial(
            source, settled, last.sign, jnp.where(is_success, last.trials - rank, rank - 1), chance, last.rounds + 1
        )
        odds = jnp.where(is_success, chance - point, chance), jnp.where(is_success, 1 - chance, point - chance)
        return count_rarer_outcome(rest, *odds)

    def count_one(last: _Binomial) -> _Binomial:
        source, failures = geometric(last.source, last.chance)
        settled = last.settled + jnp.where(failures < last.trials, last.sign, 0)
        return last._replace(source=source, settled=settled, trials=last.trials - failures - 1, rounds=last.rounds + 1)

    def expects_more_than(successes: float) -> Callable[[_Binomial], jax.Array]:
        return lambda last: (last.trials * last.chance > successes) & (last.rounds < _MOST_TRIALS)

    zero = jnp.zeros(())
    start = count_rarer_outcome(_Binomial(source, zero, zero + 1, trials, zero, 0), weight, other)
    end = lax.while_loop(
        expects_more_than(0), count_one, lax.while_loop(expects_more_than(_FEW_SUCCESSES), split, start)
    )
    return end.source, jnp.where((end.rounds < _MOST_TRIALS) & ~jnp.isnan(end.chance), end.settled, jnp.nan)


def geometric(source: Source, chance: jax.Array) -> tuple[Source, jax.Array]:
    """Draw the number of failures before the first success. It is infinite if the chance is 0."""
    failures = jnp.floor(jnp.log(source.uniform()) / jnp.log1p(-jnp.minimum(chance, 1)))
    return source.after(1), jnp.where(chance > 0, failures, jnp.inf)


def negative_binomial(
    source: Source, successes: jax.Array, weight: jax.Array, other: jax.Array
) -> tuple[Source, jax.Array]:
    """Draw the number of failures before a given number of successes, at odds of `weight` to `other`.

    It is drawn as a Poisson variable whose mean is a Gamma variable.
    """
    source, mean = gamma(source, jnp.maximum(successes, 1))
    mean = jnp.where(successes > 0, mean * other / weight, 0)
    return binomial(source, jnp.full((), _POISSON_TRIALS, float), mean, _POISSON_TRIALS - mean)
