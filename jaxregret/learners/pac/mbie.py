"""Model-based interval estimation, with confidence sets or with an exploration bonus."""

import math

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.ingredients.confidence.estimates import EmpiricalTransitions
from jaxregret.ingredients.confidence.protocol import capped, log_over
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.regions.l1_ball import L1Ball
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.pac.discounted import FromFirstSamples, discounted_planner
from jaxregret.learners.pac.first_samples import sample_limit
from jaxregret.learners.protocol import Learner


class MBIE(FromFirstSamples):
    delta: Number
    scale: Number

    name = "mbie"

    def model(self, seen: Experience) -> tuple[jax.Array, Region]:
        confidence, states = _confidence(seen, self.samples, self.delta), seen.num_states
        reward_radius = jnp.sqrt((math.log(2) + confidence) / (2 * seen.samples))
        subsets = math.log(max(2**states - 2, 1))  # with one state, any radius gives the same ball
        ball = L1Ball(seen.empirical, self.scale * jnp.sqrt(2 * (subsets + confidence) / seen.samples))
        return capped(seen, seen.reward_mean + self.scale * reward_radius), ball


class MBIEEB(FromFirstSamples):
    delta: Number
    scale: Number

    name = "mbie_eb"

    def model(self, seen: Experience) -> tuple[jax.Array, Region]:
        beta = self.scale * jnp.sqrt(_confidence(seen, self.samples, self.delta) / 2) / (1 - self.planner.discount)
        return capped(seen, seen.reward_mean) + beta / jnp.sqrt(seen.samples), EmpiricalTransitions()(seen)


def _confidence(experience: Experience, samples: jax.Array | int, delta: Number) -> jax.Array:
    """log(2 S A m / δ)."""
    return log_over(2.0 * experience.mask.size * samples, delta)


def mbie(*, samples: int = 10_000, discount: Number = 0.95, delta: Number = 0.05, scale: Number = 1.0) -> Learner:
    """Model-based interval estimation (Strehl and Littman, ICML 2005; J. Comput. Syst. Sci. 74, 2008).

    With N ≤ m the samples of a pair that count, and δ' = δ / (2 S A m), it acts greedily on the solution of

        Q = r̂ + √(log(2 / δ') / (2 N)) + γ max {q·V : ‖q − p̂‖₁ ≤ √(2 log((2^S − 2) / δ') / N)},

    where an untried pair has Q = 1 / (1 − γ). The radii are Hoeffding's and Weissman's at level δ'. It plans after
    every step that changes the model. For m large enough, its mistakes are bounded as those of `rmax` are.

    Departures: those of `rmax`, and rewards are capped at the top of their range.

    Args:
        samples: m. Later samples of a pair are ignored.
        discount: γ.
        delta: the probability that some interval ever fails.
        scale: multiplies both radii. The guarantee holds from 1 up.

    >>> import jaxregret as rg
    >>> rg.learners.mbie(scale=0.3).scale
    0.3
    """
    delta, scale = number("delta", delta, "(0, 1)"), number("scale", scale, "[0, inf)")
    return MBIE(discounted_planner(discount), sample_limit(samples), delta, scale)


def mbie_eb(*, samples: int = 10_000, discount: Number = 0.95, delta: Number = 0.05, scale: Number = 1.0) -> Learner:
    """MBIE with an exploration bonus (Strehl and Littman, J. Comput. Syst. Sci. 74, 2008).

    With N ≤ m the samples of a pair that count, it acts greedily on the solution of

        Q = r̂ + β / √N + γ p̂·V,   β = √(log(2 S A m / δ) / 2) / (1 − γ).

    It plans after every step that changes the model. For m large enough, its mistakes are bounded as those of
    `rmax` are. This β is large (55.5 on RiverSwim-6 by default), and experiments shrink it a hundredfold.

    Departures: those of `rmax`, and an untried pair has Q = (1 + β) / (1 − γ). The paper's 1 / (1 − γ) can rank it
    below a pair that was tried.

    Args:
        samples, discount, delta: as in `mbie`.
        scale: multiplies β. The guarantee holds from 1 up.

    >>> import jaxregret as rg
    >>> rg.learners.mbie_eb(scale=0.01).name
    'mbie_eb'
    """
    delta, scale = number("delta", delta, "(0, 1)"), number("scale", scale, "[0, inf)")
    return MBIEEB(discounted_planner(discount), sample_limit(samples), delta, scale)
