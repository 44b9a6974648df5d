"""Reads the plan of any learner, and the model that it planned with, for `replay`, `audit` and the measures."""

from typing import Any

import jax

from jaxregret.ingredients.confidence.protocol import ConfidenceSet, RewardBound
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.protocol import Plan
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.forgetting import Restarted, Windowed
from jaxregret.learners.model_based import Epoch, ModelBased
from jaxregret.learners.protocol import Learner

Model = tuple[jax.Array, Region]  # [S, A] rewards, and a region of transitions


def plan_of(learner: Learner, memory: Any, experience: Experience) -> Plan | None:
    """The learner's `current_plan`, or else the one `Plan` in its memory, or else the policy that it commits to."""
    learner, memory, experience = _unwrapped(learner, memory, experience)
    plan = learner.current_plan(memory, experience)
    if not isinstance(plan, Plan | None):
        raise TypeError(f"{learner.name}.current_plan must return an ingredients.Plan or None, got {plan!r}")
    if (plan := plan or plan_in(memory)) or not (commitment := learner._commitment(memory, experience.mask)):
        return plan
    policy = commitment.policy
    return Plan(policy / policy.sum(-1, keepdims=True) if policy.dtype.kind == "f" else policy, converged=None)


def policy_of(learner: Learner, memory: Any, experience: Experience) -> jax.Array | None:
    """The learner's current policy: [S] or [H, S] actions, [S, A] probabilities, or None if it shows none."""
    return plan.policy if (plan := plan_of(learner, memory, experience)) else None


def learns_without_planning(learner: Learner) -> bool:
    """Whether a learner learns in `observe` alone, as `ucb_q` does. Its policy then changes within an epoch."""
    if isinstance(learner, Restarted | Windowed):
        return learns_without_planning(learner.learner)
    return type(learner).plan is Learner.plan and type(learner).observe is not Learner.observe


def confidence_sets_of(learner: Learner, memory: Any, experience: Experience) -> Model | None:
    """The reward bounds and the region of a learner's latest plan, or None if they are not confidence sets."""
    learner, memory, experience = _unwrapped(learner, memory, experience)
    sets = learner.confidence_sets(memory, experience)
    if sets is None and plans_in_a_set(learner):
        sets = model_of(learner, memory, experience, jax.random.key(0))  # a confidence set ignores the key
    return sets if sets and type(sets[1]).contains is not Region.contains else None


def plan_in(memory: Any) -> Plan | None:
    """The `Plan` in any learner's memory, if it holds exactly one."""
    return _single_instance(memory, Plan)


def model_of(learner: Learner, memory: Any, experience: Experience, key: jax.Array) -> Model | None:
    """The rewards and the region that a `ModelBased` learner has just planned with, given the key of that plan."""
    if not isinstance(learner, ModelBased) or not (epoch := _single_instance(memory, Epoch)):
        return None
    return learner._remembering(epoch.ingredients)._drawn_model(experience, key)


def plans_in_a_set(learner: Learner) -> bool:
    """Whether a learner is `ModelBased` and plans in a set meant to hold the true MDP, and not in a random draw."""
    return (
        isinstance(learner, ModelBased)
        and type(learner.transitions).draw is ConfidenceSet.draw
        and type(learner.rewards).draw is RewardBound.draw
    )


def _unwrapped(learner: Learner, memory: Any, experience: Experience) -> tuple[Learner, Any, Experience]:
    """The learner inside any `Restarted` or `Windowed` wrappers, with its memory and the experience that it sees."""
    while isinstance(learner, Restarted | Windowed):
        learner, memory, experience = learner.learner, memory.inner, memory.seen(experience)
    return learner, memory, experience


def _single_instance(tree: Any, kind: type) -> Any:
    found = [part for part in jax.tree.leaves(tree, lambda part: isinstance(part, kind)) if isinstance(part, kind)]
    return found[0] if len(found) == 1 else None
