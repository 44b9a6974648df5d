"""What the index policies share: the bias of the empirical MDP of the well-sampled actions."""

import abc

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.ingredients.regions.region import Point, Region
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner


class Smoothed(Region):
    """The observed frequencies, mixed with one more sample that is spread evenly over all states."""

    observed: Point
    visits: jax.Array

    def maximize(self, values: jax.Array) -> jax.Array:
        observed = self.observed.maximize(values)
        return observed + (values.mean() - observed) / (self.visits + 1.0)


class IndexPolicy(Learner):
    """Its memory is the [S] bias of the restricted empirical MDP, which also starts the next step's iteration."""

    planner: ExtendedValueIteration

    steps_per_block = 1
    _made_for = AVERAGE_REWARD

    @abc.abstractmethod
    def rewards(self, experience: Experience) -> jax.Array:
        """[S, A] the rewards of the empirical MDP."""

    @abc.abstractmethod
    def kept(self, experience: Experience) -> jax.Array:
        """[S, A] its actions: at least one in each state."""

    def init(self, experience: Experience) -> jax.Array:
        return jnp.zeros(experience.num_states)

    def plan(self, memory: jax.Array, experience: Experience, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        restricted = experience.replace(mask=self.kept(experience))
        plan = self.planner.resume(memory, self.rewards(experience), smoothed(experience), restricted, key)
        return plan.values, plan.converged

    def should_replan(self, memory: jax.Array, experience: Experience, transition: Transition) -> bool:
        return True


def smoothed(experience: Experience) -> Smoothed:
    return Smoothed(Point(experience.empirical), experience.visits)


def is_well_sampled(visits: jax.Array, among: jax.Array) -> jax.Array:
    return visits >= jnp.log(jnp.maximum(among, 1).astype(float)) ** 2


def bias_planner(precision: Number) -> ExtendedValueIteration:
    return ExtendedValueIteration(number("precision", precision, "[0, inf)"), warm_start=True)
