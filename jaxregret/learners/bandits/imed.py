"""IMED, which meets the lower bound of Lai and Robbins, and needs neither tuning nor a search for a root."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.bits import quick_log
from jaxregret.core.checks import Number, number, one_of
from jaxregret.core.tables import read, write
from jaxregret.ingredients.arms import Arms
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.bandits.index_rule import FAMILIES, ParametricRule
from jaxregret.learners.protocol import Learner

_SERIES_LIMIT = 0.1  # up to this ratio of a gap to the variance, kl comes from its series, which is then right to 1e-4


class Terms(NamedTuple):
    """[S, A] the terms of an index that change only when its arm is pulled. The means are clipped to [0, 1]."""

    log_pulls: jax.Array
    means: jax.Array
    entropies: jax.Array


class IMED(ParametricRule):
    scale: Number = 1.0

    name = "imed"

    def init(self, experience: Experience) -> Terms:
        return Terms(*jnp.zeros((3, *experience.mask.shape)))

    def observe(self, memory: Terms, experience: Experience, transition: Transition) -> Terms:
        pair = transition.state, transition.action
        mean = jnp.clip(read(experience.reward_mean, *pair), 0, 1)
        terms = quick_log(read(experience.samples, *pair)), mean, entropy(mean)
        return Terms(*(write(table, *pair, value=term) for table, term in zip(memory, terms, strict=True)))

    def bernoulli_index(self, arms: Arms) -> jax.Array:
        log_pulls, means, entropies = arms.memory
        return -(arms.visits * kl_to_highest(means, entropies) + self.scale * log_pulls)

    def gaussian_index(self, arms: Arms) -> jax.Array:
        gaps = jnp.where(arms.mask, arms.means, -jnp.inf).max() - arms.means
        return -(arms.visits * (gaps / arms.sigma) ** 2 / 2 + self.scale * arms.memory.log_pulls)


def entropy(mean: jax.Array) -> jax.Array:
    """The entropy of a Bernoulli distribution with this mean."""
    return -mean * quick_log(mean) - (1 - mean) * quick_log(1 - mean)


def kl_to_highest(means: jax.Array, entropies: jax.Array) -> jax.Array:
    """[A] kl(mean, highest mean) for each arm, at the cost of two logarithms for all arms together.

    For a mean near the highest those logarithms would cancel, so a series is used there.
    """
    best = means.max()
    variance, gaps = best * (1 - best), best - means
    x = gaps * (1 / jnp.maximum(variance, jnp.finfo(best.dtype).tiny))
    series = gaps * x * (0.5 + x * ((1 - 2 * best) / 6 + x * ((1 - 3 * variance) / 12)))
    log_rest = jnp.where(best < 1, quick_log(1 - best), -jnp.inf)
    return jnp.where(x <= _SERIES_LIMIT, series, (means - 1) * log_rest - means * quick_log(best) - entropies)


def imed(*, family: str = "auto", scale: Number = 1.0) -> Learner:
    """IMED, the indexed minimum empirical divergence (Honda and Takemura, JMLR 16, 2015), for bandits.

    After one pull of each arm, it plays an arm that minimises N(a) kl(r̂(a), max r̂) + log N(a). Its regret is about
    that of `kl_ucb`, or lower, and it runs many times as fast.

    Departures: those of `ucb1`. The paper's divergence for any bounded law needs every reward, so this learner uses the
    divergence of Bernoulli laws. The index was checked against other libraries, and not against the paper.

    Args:
        family: the distributions that define kl. For "gaussian", kl is (max r̂ − r̂(a))² / (2 σ²), with σ as in `ucb1`.
            "auto" takes "gaussian" under unbounded noise, and otherwise "bernoulli".
        scale: multiplies log N(a), as the scale of `kl_ucb` multiplies log t. The guarantee is for 1.
    """
    return IMED(one_of("family", family, FAMILIES), number("scale", scale, "[0, inf)"))
