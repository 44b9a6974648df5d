"""The base class of planners, and the `Plan` that they return."""

import abc
import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core.pytree import PyTree
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.ingredient import Ingredient
from jaxregret.ingredients.regions.region import Region
from jaxregret.settings.setting import ProblemKind


class Plan(PyTree):
    """What a planner found, on the reward scale [0, 1].

    Attributes:
        policy: [S] actions, [S, A] probabilities, or [H, S] actions for each stage of an episode.
        gain: [] the reward per step that the planner expects, or None if it plans for episodes.
        values: with a gain, the [S] bias or discounted values, shifted so that the minimum is 0. In `Episodic`, the
            [H, S] reward to come from each stage on. In `ShortestPath`, [S] minus the cost of reaching the goal.
        converged: [] False if the planner hit its limit on sweeps or rounds.
        residual: [] the span of the change in its last sweep, or NaN if the planner does not report it.
    """

    policy: jax.Array
    gain: Any = None
    values: Any = None
    converged: Any = True
    residual: Any = math.nan


class Planner(Ingredient, abc.ABC):
    """Finds the best policy of the best MDP that has the given [S, A] rewards and transitions in the region.

    A planner is for the average reward, unless it subclasses `BackwardInduction` or `ShortestPathIteration`.

    >>> import jaxregret as rg
    >>> class Cautious(rg.ingredients.Planner):
    ...     def __call__(self, rewards, region, experience, key):  # optimistic about the transitions alone
    ...         return rg.ingredients.ExtendedValueIteration()(experience.reward_mean, region, experience, key)
    >>> rg.learners.ucrl2().replace(planner=Cautious()).planner
    Cautious()
    """

    _made_for = frozenset({ProblemKind.AVERAGE, ProblemKind.CHANGING})

    @abc.abstractmethod
    def __call__(self, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan: ...

    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan:
        """Plan as `__call__` does, but also get the previous plan's values to start from. At first they are 0."""
        return self(rewards, region, experience, key)


class IterativePlanner(Planner):
    """The base of the planners that override `resume`. A call starts their iteration from zeros."""

    def __call__(self, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan:
        return self.resume(jnp.zeros(len(rewards)), rewards, region, experience, key)
