"""`ModelBased`, the learner that is made of a confidence set, a reward bound, an epoch rule and a planner."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core import bits
from jaxregret.core.checks import require_part
from jaxregret.core.pytree import static, strongly_typed
from jaxregret.core.tables import read
from jaxregret.ingredients.choice import follow
from jaxregret.ingredients.confidence.protocol import ConfidenceSet, RewardBound
from jaxregret.ingredients.epochs import CountingRule, Doubling, EpochRule
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.ingredient import WithMemory, require_shape
from jaxregret.ingredients.planners.protocol import Plan, Planner
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.committed import has_the_step_of
from jaxregret.learners.protocol import Commitment, Learner
from jaxregret.settings.setting import ProblemKind


class Epoch(NamedTuple):
    """The memory of `ModelBased`: an epoch's plan and limits, and the ingredients' own memories by field name."""

    plan: Plan
    limits: Any
    ingredients: dict[str, Any]


_PLANNING = ("transitions", "rewards", "planner")


class ModelBased(Learner):
    """In each epoch, follow the best policy of the best MDP that the experience allows.

    With confidence bounds this is optimism in the face of uncertainty; with point estimates, certainty equivalence;
    and with posteriors, Thompson sampling. The planner decides whether it is for the average reward, for episodes or
    for shortest paths.

    >>> import jaxregret as rg
    >>> transitions, rewards = rg.ingredients.HoeffdingBox(), rg.ingredients.HoeffdingRewards(delta=0.1)
    >>> learner = rg.learners.ModelBased(transitions, rewards, name="ucrl, rewards unknown")
    >>> learner.epochs, learner.knows
    (Doubling(), ())
    """

    transitions: ConfidenceSet
    rewards: RewardBound
    epochs: EpochRule = Doubling()
    planner: Planner = ExtendedValueIteration()
    name: str = static(default="model_based")

    def __post_init__(self) -> None:
        require_part(
            self,
            "transitions",
            ConfidenceSet,
            "a ConfidenceSet, such as WeissmanBall(), which makes a region in each epoch",
        )
        require_part(self, "rewards", RewardBound, "a RewardBound, such as HoeffdingRewards()")
        require_part(self, "epochs", EpochRule, "an EpochRule, such as Doubling()")
        require_part(self, "planner", Planner, "a Planner, such as ExtendedValueIteration()")

    @property
    def steps_per_block(self) -> int:
        return self.epochs.steps_per_block

    @property
    def _made_for(self) -> frozenset[ProblemKind]:
        return self.planner._made_for

    def init(self, experience: Experience) -> Epoch:
        parts = {name: part for name in (*_PLANNING, "epochs") if isinstance(part := getattr(self, name), WithMemory)}
        memories = {name: strongly_typed(part.init_memory(experience)) for name, part in parts.items()}
        learner, key = self._remembering(memories), bits.as_key(jnp.zeros(2, jnp.uint32))
        shapes = jax.eval_shape(lambda: learner._solve(jnp.zeros(experience.num_states), experience, key))
        return Epoch(jax.tree.map(jnp.zeros_like, shapes), learner.epochs.begin(experience, None), memories)

    def plan(self, memory: Epoch, experience: Experience, key: jax.Array) -> tuple[Epoch, jax.Array]:
        memories = self._updated_memories(_PLANNING, memory.ingredients, experience, memory.plan)
        plan = self._remembering(memories)._solve(memory.plan.values, experience, key)
        memories = self._updated_memories(("epochs",), memories, experience, plan)
        limits = self._remembering(memories).epochs.begin(experience, memory.limits)
        return Epoch(plan, limits, memories), plan.converged

    def act(self, memory: Epoch, experience: Experience, key: jax.Array) -> jax.Array:
        return follow(_current_policy(memory.plan.policy, experience), experience.state, key)

    def should_replan(self, memory: Epoch, experience: Experience, transition: Transition) -> jax.Array:
        policy, rule = _current_policy(memory.plan.policy, experience), self._remembering(memory.ingredients).epochs
        if policy.ndim == 1 and not rule.looks_back:
            return rule.is_over(memory.limits, experience, experience.state, read(policy, experience.state))
        # A random policy's next action is not drawn yet, so the epoch ends as soon as a pair has used up its limit.
        return rule.is_over(memory.limits, experience, transition.state, transition.action)

    def _commitment(self, memory: Epoch, mask: jax.Array) -> Commitment | None:
        only_counts = type(self.epochs).is_over is CountingRule.is_over and not self.epochs.looks_back
        is_committed = has_the_step_of(ModelBased, self) and only_counts
        return Commitment(memory.plan.policy, memory.limits) if is_committed else None

    def _remembering(self, memories: dict[str, Any]) -> Self:
        """The learner with each memory put into its ingredient."""
        parts = {name: getattr(self, name).replace(memory=memory) for name, memory in memories.items()}
        return self.replace(**parts) if parts else self

    def _updated_memories(
        self, names: tuple[str, ...], memories: dict[str, Any], experience: Experience, plan: Plan
    ) -> dict:
        learner = self._remembering(memories)
        due = (name for name in names if name in memories)
        return memories | {name: getattr(learner, name).update_memory(experience, plan) for name in due}

    def _drawn_model(self, experience: Experience, key: jax.Array) -> tuple[jax.Array, Region]:
        reward_key, region_key = map(bits.as_key, bits.streams(bits.as_words(key), 2))
        rewards, region = self.rewards.draw(experience, reward_key), self.transitions.draw(experience, region_key)
        if isinstance(region, jax.Array | np.ndarray | tuple | None):
            name = type(self.transitions).__name__
            raise TypeError(f"{name} must return a Region, such as L1Ball(experience.empirical, radius)")
        pairs, values = experience.mask.shape, np.zeros(experience.num_states, jnp.result_type(float))
        require_shape((self.rewards,), "rewards", lambda: rewards, pairs)
        require_shape((region, self.transitions), "a `maximize`", lambda: region.maximize(jnp.asarray(values)), pairs)
        return rewards, region

    def _solve(self, values: jax.Array, experience: Experience, key: jax.Array) -> Plan:
        rewards, region = self._drawn_model(experience, key)
        plan = self.planner.resume(values, rewards, region, experience, key)
        _require_plan(self.planner, plan, experience)
        return plan


def _require_plan(planner: Planner, plan: Any, experience: Experience) -> None:
    if not isinstance(plan, Plan):
        raise TypeError(f"{type(planner).__name__} must return a Plan, got {type(plan).__name__}")
    pairs = experience.mask.shape
    places = (experience.length, pairs[0]) if ProblemKind.EPISODIC in planner._made_for else pairs[:1]
    is_random = jnp.asarray(plan.policy).dtype.kind == "f"
    require_shape((planner,), "a policy", lambda: plan.policy, *([pairs[:1], pairs] if is_random else [places]))
    require_shape((planner,), "values", lambda: plan.values, places)
    if ProblemKind.AVERAGE in planner._made_for:
        require_shape((planner,), "a gain", lambda: plan.gain, ())
    require_shape((planner,), "`converged`", lambda: plan.converged, ())


def _current_policy(policy: jax.Array, experience: Experience) -> jax.Array:
    is_by_stage = policy.ndim == 2 and jnp.issubdtype(policy.dtype, jnp.integer)
    return read(policy, experience.stage) if is_by_stage else policy
