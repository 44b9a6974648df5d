"""Posteriors over transitions and rewards. A learner made of them plans in one random MDP in each epoch."""

import math
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.checks import Number, one_of
from jaxregret.core.pytree import static_if_text
from jaxregret.core.tables import NARROW, row_sum, slot_sum, slots_first
from jaxregret.ingredients.confidence.protocol import ConfidenceSet, RewardBound
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.regions.region import Point, Region
from jaxregret.ingredients.rows import Rows

_MAX_TRIALS = 32  # each trial passes with probability above 0.9, so all fail with probability below 1e-32


class DirichletPosterior(ConfidenceSet):
    """The posterior Dirichlet(prior + N(s, a, ·)) of each pair's next state, over all S states.

    `draw` returns a sample from it, and calling it returns its mean.

    Attributes:
        prior: the prior's count for each successor, or "1/S" for counts that sum to 1.
        scale: each observation counts 1 / scale² times, which makes the posterior about `scale` times as wide.
    """

    prior: Number | str = static_if_text(default=1.0)
    scale: Number = 1.0

    def _counts(self, experience: Experience) -> jax.Array:
        """[S, A, S] prior + N(s, a, s')."""
        prior = self.prior
        if isinstance(prior, str):
            one_of("prior", prior, ("1/S",))
            prior = 1 / experience.num_states
        return prior + experience._observed.dense() / self.scale**2

    def __call__(self, experience: Experience) -> Region:
        counts = self._counts(experience)
        return _DensePoint.of(counts / row_sum(counts)[..., None])

    def draw(self, experience: Experience, key: jax.Array) -> Region:
        def rows(key: jax.Array, counts: jax.Array) -> jax.Array:
            return jax.nn.softmax(log_gamma(key, counts))

        counts, states = self._counts(experience), experience.num_states
        if states <= NARROW:
            return _DensePoint.of(rows(key, counts))
        # Drawing one state at a time keeps the arrays small enough for a kernel, and a rejection delays few draws.
        each = bits.as_key(bits.streams(bits.as_words(key), states)), counts
        return _DensePoint.of(lax.map(lambda pair: rows(*pair), each))


class BetaPosterior(RewardBound):
    """The posterior Beta(prior + Σ r, prior + N − Σ r) of each pair's mean reward.

    `draw` returns a sample from it, and calling it returns its mean.

    That is the exact posterior if each reward is at one end of its range, and is wider than need be otherwise.
    Under unbounded noise, an observed mean outside the range counts as its nearer end. `scale` is as in
    `DirichletPosterior`.
    """

    prior: Number = 1.0
    scale: Number = 1.0

    _allowed_noise = 0

    def __call__(self, experience: Experience) -> jax.Array:
        visits = experience.visits / self.scale**2
        return (self.prior + visits * jnp.clip(experience.reward_mean, 0, 1)) / (2 * self.prior + visits)

    def draw(self, experience: Experience, key: jax.Array) -> jax.Array:
        mean = jnp.clip(experience.reward_mean, 0, 1)
        shares = jnp.stack([mean, 1 - mean])
        paid, unpaid = log_gamma(key, self.prior + experience.visits[None] / self.scale**2 * shares)
        return 1 / (1 + jnp.exp(unpaid - paid))


class _DensePoint(Point):
    """A point whose rows list every state in order, so that a backup needs no look-ups."""

    _is_posterior_draw = True

    @classmethod
    def of(cls, probabilities: jax.Array) -> "_DensePoint":
        return cls(Rows(jnp.broadcast_to(jnp.arange(len(probabilities)), probabilities.shape), probabilities))

    def maximize(self, values: jax.Array) -> jax.Array:
        return self._for_sweeps().maximize(values)

    def _for_sweeps(self) -> Region:
        return _Columns(slots_first(self.center.probabilities))


class _Columns(Region):
    """One distribution for each pair, as an [S, S·A] table."""

    columns: jax.Array

    def maximize(self, values: jax.Array) -> jax.Array:
        top = values.max()
        return top - slot_sum(operator.mul, self.columns, top - values).reshape(len(values), -1)


class _Rejection(NamedTuple):
    found: jax.Array  # NaN where no draw has passed yet. A separate mask would make XLA do all the work twice.
    trial: Any


def normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Independent standard normal variables, which are the same on every version of JAX."""
    words = bits.threefry(bits.as_words(key), 0, jnp.arange(math.prod(shape)))[0]
    return math.sqrt(2) * lax.erf_inv(((words >> 9).astype(int) + 0.5) * 2.0**-22 - 1).reshape(shape)


def log_gamma(key: jax.Array, shapes: jax.Array) -> jax.Array:
    """The logarithms of independent Gamma variables, one for each positive shape parameter.

    Gamma(a) is Gamma(a + 1)·U^(1/a), and Gamma(a + 1) is d (1 + x / √(9 d))³ for d = a + 2/3 and a normal x that
    passes a test (Marsaglia and Tsang 2000). Unlike `jax.random.loggamma`, this fits in a native kernel and draws
    the same on every version of JAX.
    """
    words, d = bits.as_words(key), shapes.ravel() + 2 / 3

    def uniforms(trial: jax.Array | int) -> list[jax.Array]:
        return [((word >> 9).astype(int) + 0.5) * 2.0**-23 for word in bits.threefry(words, trial, jnp.arange(d.size))]

    def attempt(state: _Rejection) -> _Rejection:
        found, trial = state
        u, v = uniforms(trial)
        x = math.sqrt(2) * lax.erf_inv(2 * u - 1)
        step = x * lax.rsqrt(9 * d)
        log_cube = 3 * jnp.log1p(step)
        passes = jnp.log(v) < x**2 / 2 + d * (log_cube - step * (3 + step * (3 + step)))
        return _Rejection(jnp.where(jnp.isnan(found) & passes, log_cube, found), trial + 1)

    def unfinished(state: _Rejection) -> jax.Array:
        return jnp.isnan(state.found).any() & (state.trial <= _MAX_TRIALS)

    found = lax.while_loop(unfinished, attempt, _Rejection(jnp.full(d.size, jnp.nan, float), 1)).found
    return (jnp.log(d) + found + jnp.log(uniforms(0)[0]) / shapes.ravel()).reshape(shapes.shape)
