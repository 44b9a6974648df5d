"""What a planner is asked, and what it returns."""

import abc
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.pytree import PyTree
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.ingredient import Ingredient
from jaxregret.ingredients.regions.region import Region


class Plan(PyTree):
    """What a planner found, on the reward scale [0, 1].

    Attributes:
        policy: [S] actions, or [S, A] probabilities.
        gain: [] the reward per step that the planner expects.
        values: [S] the value of each state, shifted so that the minimum is 0: the bias, if undiscounted.
        converged: [] False if the planner hit its limit.
        residual: [] the span of the change in its last sweep, or NaN for a planner that does not say.

    >>> import jaxregret as rg
    >>> import jax
    >>> told = rg.learners.ModelBased(rg.ingredients.KnownTransitions(), rg.ingredients.KnownRewards())
    >>> agent = rg.Agent(told, jax.random.key(0), mdp=rg.envs.gadget())
    >>> agent.act(0), agent.memory.plan.policy.shape, bool(agent.memory.plan.converged)
    (1, (2,), True)
    """

    policy: jax.Array
    gain: jax.Array
    values: jax.Array
    converged: jax.Array
    residual: Any = None

    def __post_init__(self) -> None:
        # A loop needs a plan that was made without a residual to have the structure of one that has it.
        if self.residual is None:
            is_number = isinstance(self.gain, jax.Array | np.ndarray | np.generic | float)
            object.__setattr__(self, "residual", self.gain * math.nan if is_number else self.gain)


class Planner(Ingredient, abc.ABC):
    """Finds the best policy of the best MDP that has the given [S, A] rewards and transitions in the region.

    >>> import jaxregret as rg
    >>> class Cautious(rg.ingredients.Planner):
    ...     def __call__(self, rewards, region, experience, key):  # optimistic about the transitions alone
    ...         return rg.ingredients.ExtendedValueIteration()(experience.reward_mean, region, experience, key)
    >>> rg.learners.ucrl2().replace(planner=Cautious()).planner
    Cautious()
    """

    @abc.abstractmethod
    def __call__(self, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan: ...

    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan:
        """The same, given the [S] values of the previous plan, or zeros, which a planner may start from."""
        return self(rewards, region, experience, key)


class IterativePlanner(Planner):
    """A planner that iterates from some values: from zeros, unless it is resumed."""

    def __call__(self, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan:
        return self.resume(jnp.zeros(len(rewards)), rewards, region, experience, key)

    @abc.abstractmethod
    def resume(
        self, values: jax.Array, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array
    ) -> Plan: ...
