"""Draws and quantiles of Beta laws with parameters from 1 up, which stay accurate in float32 at any count."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.tables import read, write
from jaxregret.ingredients.regions.kl_ball import newton_start

_SPARE_TRIALS = 64  # the trials allowed beyond two for each draw. A trial fails with a probability below 0.1.
_THREEFRY_ROUNDS = 13  # fewer than usual, since the key is already random and serves only a few counters
_TERMS, _NEWTON_STEPS = 12, 4


class _Rejection(NamedTuple):
    odds: jax.Array  # NaN where no trial has passed yet
    pending: jax.Array  # the index of the last NaN in `odds`, or −1
    trials: jax.Array


def draw_odds(key: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """[A] X / (1 − X) for independent X from Beta(a, b). Unlike X, the odds stay accurate when X is near 1.

    This is rejection sampling, and most first trials pass. Only the rejected draws are retried, one at a time, since
    among the runs that a kernel computes together there is nearly always one with a rejected draw.
    """
    words, size = bits.as_words(key), len(a)

    def after(odds: jax.Array, trials: jax.Array) -> _Rejection:
        return _Rejection(odds, jnp.where(jnp.isnan(odds), jnp.arange(size), -1).max(), trials)

    def retry(state: _Rejection) -> _Rejection:
        odds, arm, trials = state
        drawn = _trial(bits.threefry(words, 0, trials, _THREEFRY_ROUNDS), read(a, arm), read(b, arm))
        return after(write(odds, arm, value=drawn), trials + 1)

    def is_unfinished(state: _Rejection) -> jax.Array:
        return (state.pending >= 0) & (state.trials < 2 * size + _SPARE_TRIALS)

    first = _trial(bits.threefry(words, 0, jnp.arange(size), _THREEFRY_ROUNDS), a, b)
    return lax.while_loop(is_unfinished, retry, after(first, jnp.asarray(size))).odds


def _trial(words: tuple[jax.Array, ...], a: jax.Array, b: jax.Array) -> jax.Array:
    """The ratio of two Gamma variables from two random words, or NaN if they fail their joint test.

    One word gives the radius of a pair of normal variables. The other gives their angle, and the test's uniform number.
    """
    first, second = words
    radius = jnp.sqrt(-2 / 9 * bits.quick_log((first.astype(float) + 0.5) * 2.0**-32))
    cosine, sine = _cosine_and_sine(second >> 16)
    (above, chance), (below, other) = _gamma_candidate(radius * cosine, a), _gamma_candidate(radius * sine, b)
    uniform = ((second & 0xFFFF).astype(int) + 0.5) * 2.0**-16
    passes = (above > 0) & (below > 0) & (bits.quick_log(uniform) < 3 * (chance + other))
    return jnp.where(passes, above / below, jnp.nan)


def _cosine_and_sine(number: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The cosine and sine of one of 2**16 evenly spaced angles.

    They are computed by a series, since a kernel would call the library's sine for one run at a time.
    """
    half = ((number >> 1).astype(int) - (2**14 - 0.5)) * (math.pi * 2.0**-16)  # half of an angle within ±π/2
    square = half * half
    sine = half * (1 + square * (-1 / 6 + square * (1 / 120 - square * (1 / 5040))))
    cosine = 1 - 2 * sine * sine
    return jnp.where(number & 1, cosine, -cosine), 2 * sine * jnp.sqrt(1 - sine * sine)


def _gamma_candidate(third: jax.Array, shape: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Marsaglia and Tsang's (2000) candidate d (1 + s)³, from a third of a normal variable.

    The second result is a third of the log of the probability that the candidate is accepted, if it is positive.
    """
    d = shape - 1 / 3
    s = third / jnp.sqrt(d)
    # The terms up to s³ cancel, so for a small s the difference is all rounding error, and the s⁴ term replaces it.
    rest = jnp.where(abs(s) < 0.02, -0.25 * s**4, bits.quick_log(1 + s) - s * (1 - s * (1 / 2 - s * (1 / 3))))
    return d * (1 + s) ** 3, d * rest


def upper_quantile(a: jax.Array, b: jax.Array, level: jax.Array) -> jax.Array:
    """The q that Beta(a, b) exceeds with probability exp(−level).

    With p the mean, the log of that probability is concave in u = log((1 − p) / (1 − q)). So Newton's method descends
    to the root from Chernoff's bound. The probability is q^a (1 − q)^b / B(a, b), divided by a continued fraction.
    """
    n = a + b
    p, room = a / n, b / n
    at_mean = jnp.log(a * room / (2 * math.pi)) / 2 + _stirling_error(n) - _stirling_error(a) - _stirling_error(b)

    def descend(_: jax.Array, u: jax.Array) -> jax.Array:
        rise = -room * jnp.expm1(-u)
        fraction = _continued_fraction(a, b, p + rise, room - rise, n * rise)
        log_tail = at_mean - b * u + a * jnp.log1p(rise / p) - jnp.log(fraction)
        return u + (log_tail + level) * (p + rise) / fraction

    return p - room * jnp.expm1(-lax.fori_loop(0, _NEWTON_STEPS, descend, newton_start(p, room, level / n)))


def _stirling_error(x: jax.Array) -> jax.Array:
    """log Γ(x) minus Stirling's formula, accurate to 1e-4 at x = 1 and to 1e-6 from 2 up."""
    return 1 / 12 / (x + 1 / 30 / (x + 53 / 210 / (x + 195 / 371 / (x + 22999 / 22737 / (x + 0.75)))))


def _continued_fraction(a: jax.Array, b: jax.Array, q: jax.Array, rest: jax.Array, excess: jax.Array) -> jax.Array:
    """The continued fraction of DiDonato and Morris (1992) for the tail of a Beta distribution.

    It is given `rest` = 1 − q and `excess` = (a + b) q − a, so that none of its terms cancel.
    """

    def denominator(m: jax.Array | int) -> jax.Array:
        last = (b + m) / (b + 2 * m + 1) * (excess + 1 + m * (1 + q))
        return m + m * (a - m) * rest / jnp.maximum(b + 2 * m - 1, 1) + last

    def outward(step: jax.Array, tail: jax.Array) -> jax.Array:
        m = (_TERMS - step).astype(float)
        share = rest / (b + 2 * m - 1)
        return denominator(m - 1) + (b + m - 1) * share * (a + b + m - 1) * share * m * (a - m) / tail

    return lax.fori_loop(0, _TERMS, outward, denominator(_TERMS))
