"""R-max and MBIE, which play greedily in an optimistic discounted model of the first samples of each pair."""

import abc
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, count, is_traced, number
from jaxregret.core.tables import copy_rows, read
from jaxregret.ingredients.choice import follow
from jaxregret.ingredients.confidence.protocol import EmpiricalTransitions, capped, log_over
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.protocol import Plan
from jaxregret.ingredients.planners.value_iteration import DiscountedValueIteration
from jaxregret.ingredients.regions.l1_ball import L1Ball
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.arguments import checked_radii
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner

_MOST_SAMPLES = 2**31 - 1


class FirstSamples(NamedTuple):
    """A copy of the experience's counts and mean rewards, in which each pair's row stops changing at m samples."""

    visits: jax.Array
    successors: jax.Array
    moves: jax.Array
    reward_mean: jax.Array

    @classmethod
    def of(cls, experience: Experience) -> "FirstSamples":
        return cls(*(getattr(experience, name) for name in cls._fields))

    def updated(self, experience: Experience, fewest: jax.Array | int, most: jax.Array | int) -> "FirstSamples":
        """Copy the rows of the pairs that were played between `fewest` and `most` times. Others keep their rows."""
        is_open = (fewest <= experience.visits) & (experience.visits <= most)
        return copy_rows(is_open, self.of(experience), self)

    def within(self, experience: Experience) -> Experience:
        """The experience with these tables in place of its own."""
        return experience.replace(**self._asdict())


def sample_limit(samples: Any) -> jax.Array | int:
    """Check a user's m, the number of samples that are kept for each pair."""
    if is_traced(samples):
        return samples.astype(int)
    if count("samples", samples) > _MOST_SAMPLES:
        raise ValueError(f"samples must be at most {_MOST_SAMPLES}, got {samples}")
    return int(samples)


class Model(NamedTuple):
    plan: Plan
    seen: FirstSamples


class FromFirstSamples(Learner):
    """Act greedily in an optimistic model of each pair's first m samples, and solve it again whenever it changes."""

    planner: DiscountedValueIteration
    samples: jax.Array | int

    steps_per_block = 1
    _made_for = AVERAGE_REWARD
    _allowed_noise = 0

    @property
    def fewest_samples(self) -> jax.Array | int:
        """The number of samples below which a pair counts as untried."""
        return 1

    @abc.abstractmethod
    def model(self, seen: Experience) -> tuple[jax.Array, Region]:
        """The [S, A] rewards and the transitions to plan with."""

    def init(self, experience: Experience) -> Model:
        states = experience.num_states
        blank = Plan(jnp.zeros(states, int), jnp.zeros(()), jnp.zeros(states), jnp.array(True))
        return Model(blank, FirstSamples.of(experience))

    def plan(self, memory: Model, experience: Experience, key: jax.Array) -> tuple[Model, jax.Array]:
        seen = memory.seen.updated(experience, self.fewest_samples, self.samples)
        plan = self.planner.resume(memory.plan.values, *self.model(seen.within(experience)), experience, key)
        return Model(plan, seen), plan.converged

    def act(self, memory: Model, experience: Experience, key: jax.Array) -> jax.Array:
        return follow(memory.plan.policy, experience.state, key)

    def should_replan(self, memory: Model, experience: Experience, transition: Transition) -> jax.Array:
        visits = read(experience.visits, transition.state, transition.action)
        return (self.fewest_samples <= visits) & (visits <= self.samples)


def discounted_planner(discount: Number) -> DiscountedValueIteration:
    return DiscountedValueIteration(number("discount", discount, "[0, 1)"), warm_start=True)


class RMax(FromFirstSamples):
    name = "rmax"
    steps_per_block = 32

    @property
    def fewest_samples(self) -> jax.Array | int:
        return self.samples

    def model(self, seen: Experience) -> tuple[jax.Array, Region]:
        return capped(seen, seen.reward_mean), EmpiricalTransitions()(seen)


def rmax(*, samples: int = 100, discount: Number = 0.95) -> Learner:
    """R-max (Brafman and Tennenholtz, JMLR 3, 2002), in the discounted form of Strehl, Li and Littman (JMLR 10, 2009).

    A pair is known once it has m samples, and its model is then the frequencies of those m for good. Any other
    pair has the highest value there is, 1 / (1 − γ). The learner acts greedily, and plans when a pair becomes known.

    For m of order (S + log(S A / δ)) / (ε² (1 − γ)⁴), with probability 1 − δ its policy is ε-optimal at all but
    Õ(S² A / (ε³ (1 − γ)⁶)) steps. The regret is linear if the m samples give a wrong model, or if γ is too low.

    Departures: m is an argument, since the theorem gives only its order. Plans are within 0.001 of optimal in the
    model's value, with ties broken at random.

    Args:
        samples: m. The default is a practical choice, far below what the theorem needs.
        discount: γ.
    """
    return RMax(discounted_planner(discount), sample_limit(samples))


class MBIE(FromFirstSamples):
    delta: Number
    scale: Number

    name = "mbie"

    def confidence_sets(self, memory: Model, experience: Experience) -> tuple[jax.Array, Region]:
        return self.model(memory.seen.within(experience))

    def model(self, seen: Experience) -> tuple[jax.Array, Region]:
        confidence, states = _log_confidence(seen, self.samples, self.delta), seen.num_states
        reward_radius = jnp.sqrt((math.log(2) + confidence) / (2 * seen.samples))
        subsets = math.log(max(2**states - 2, 1))  # with one state, any radius gives the same ball
        ball = L1Ball(seen.empirical, self.scale * jnp.sqrt(2 * (subsets + confidence) / seen.samples))
        return capped(seen, seen.reward_mean + self.scale * reward_radius), ball


class MBIEEB(FromFirstSamples):
    delta: Number
    scale: Number

    name = "mbie_eb"

    def model(self, seen: Experience) -> tuple[jax.Array, Region]:
        beta = self.scale * jnp.sqrt(_log_confidence(seen, self.samples, self.delta) / 2) / (1 - self.planner.discount)
        return capped(seen, seen.reward_mean) + beta / jnp.sqrt(seen.samples), EmpiricalTransitions()(seen)


def _log_confidence(experience: Experience, samples: jax.Array | int, delta: Number) -> jax.Array:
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
    """
    return MBIE(discounted_planner(discount), sample_limit(samples), *checked_radii(delta, scale))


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
    """
    return MBIEEB(discounted_planner(discount), sample_limit(samples), *checked_radii(delta, scale))
