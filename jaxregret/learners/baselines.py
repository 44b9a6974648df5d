"""Simple learners to compare against."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxregret.core.checks import Number, flag, number
from jaxregret.core.tables import read
from jaxregret.ingredients.choice import choose, follow
from jaxregret.ingredients.confidence.protocol import EmpiricalRewards, EmpiricalTransitions
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.protocol import Plan, Planner
from jaxregret.ingredients.planners.value_iteration import DiscountedValueIteration
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.committed import has_the_step_of
from jaxregret.learners.model_based import ModelBased
from jaxregret.learners.protocol import Commitment, Learner
from jaxregret.model.policy import as_policy, as_staged_policy, check_fits
from jaxregret.settings.setting import ProblemKind


class Fixed(Learner):
    policy: jax.Array

    name = "fixed"

    def init(self, experience: Experience) -> None:
        check_fits(self.policy, experience.mask)

    def act(self, memory: None, experience: Experience, key: jax.Array) -> jax.Array:
        return follow(self.policy, experience.state, key)

    def _commitment(self, memory: None, mask: jax.Array) -> Commitment | None:
        return _endless_commitment(self.policy, mask) if has_the_step_of(Fixed, self) else None


class FixedByStage(Learner):
    policy: jax.Array

    name = "fixed"
    _made_for = frozenset({ProblemKind.EPISODIC, ProblemKind.STAGED})

    def init(self, experience: Experience) -> None:
        check_fits(self.policy[0], experience.mask)
        if len(self.policy) != experience.length:
            raise ValueError(f"the policy has {len(self.policy)} stages, but an episode has {experience.length}")

    def act(self, memory: None, experience: Experience, key: jax.Array) -> jax.Array:
        return follow(read(self.policy, experience.stage), experience.state, key)

    def _commitment(self, memory: None, mask: jax.Array) -> Commitment | None:
        return (
            _endless_commitment(self.policy, mask)
            if self.policy.ndim == 2 and has_the_step_of(FixedByStage, self)
            else None
        )


class Uniform(Learner):
    name = "uniform"

    def act(self, memory: None, experience: Experience, key: jax.Array) -> jax.Array:
        return choose(key, read(experience.mask, experience.state))

    def _commitment(self, memory: None, mask: jax.Array) -> Commitment | None:
        return _endless_commitment(mask.astype(float), mask) if has_the_step_of(Uniform, self) else None


def _endless_commitment(policy: jax.Array, mask: jax.Array) -> Commitment:
    return Commitment(policy, jnp.full(mask.shape, jnp.iinfo(jnp.result_type(int)).max))


class Dithered(Planner):
    """Another planner's deterministic policy, replaced by a uniform action with probability epsilon."""

    planner: Planner
    epsilon: Number

    def __call__(self, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan:
        plan = self.planner(rewards, region, experience, key)
        greedy = jax.nn.one_hot(plan.policy, experience.num_actions)
        anything = experience.mask / experience.mask.sum(-1, keepdims=True)
        return plan.replace(policy=(1 - self.epsilon) * greedy + self.epsilon * anything)


def fixed(policy: ArrayLike | Sequence[Any], *, by_stage: bool = False) -> Learner:
    """Follow one policy and learn nothing.

    Args:
        policy: [S] actions, or [S, A] probabilities.
        by_stage: whether the policy has a leading axis for the stages of an `Episodic`, like the policy from `solve`.

    >>> import jaxregret as rg
    >>> always_right = rg.learners.fixed([1, 1, 1, 1, 1, 1])
    """
    return FixedByStage(as_staged_policy(policy)) if flag("by_stage", by_stage) else Fixed(as_policy(policy))


def uniform() -> Learner:
    """Play each of the current state's actions with equal probability."""
    return Uniform()


def epsilon_greedy(*, epsilon: Number = 0.1, discount: Number = 0.99) -> ModelBased:
    """Play a uniform action with probability ε, and otherwise the best action of the empirical model.

    The model takes an untried action to pay the lowest reward and to stay put. It is solved whenever a count has
    doubled, with a discount, since it need not be communicating. A constant ε has linear regret.

    Args:
        epsilon: the probability of a uniform action.
        discount: the planner's discount factor.
    """
    planner = DiscountedValueIteration(number("discount", discount, "[0, 1)"))
    dithered = Dithered(planner, number("epsilon", epsilon, "[0, 1]"))
    return ModelBased(EmpiricalTransitions(), EmpiricalRewards(), planner=dithered, name="epsilon_greedy")
