"""What R-max and MBIE share: greedy play in a discounted model of the first samples of each pair."""

import abc
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.core.tables import read
from jaxregret.ingredients.choice import follow
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.protocol import Plan
from jaxregret.ingredients.planners.value_iteration import DiscountedValueIteration
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.pac.first_samples import FirstSamples
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner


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
        """A pair counts as untried until it has this many."""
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
