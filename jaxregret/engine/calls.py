"""Calls of the methods of a learner or a measure, with errors that name the one that returned the wrong thing."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core.pytree import strongly_typed
from jaxregret.engine.measures import Measure
from jaxregret.engine.view import View
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.protocol import Learner


def init(learner: Learner, experience: Experience) -> Any:
    return strongly_typed(learner.init(experience))


def plan(learner: Learner, memory: Any, experience: Experience, key: jax.Array) -> tuple[Any, Any]:
    result = learner.plan(memory, experience, key)
    if type(result) is not tuple or len(result) != 2 or not _is_flag(result[1]):
        raise TypeError(f"{learner.name}.plan must return (memory, converged), such as `return policy, True`")
    return _type_checked(memory, result[0], f"{learner.name}.plan"), result[1]


def act(learner: Learner, memory: Any, experience: Experience, key: jax.Array) -> jax.Array:
    action = learner.act(memory, experience, key)
    if not _is_scalar(action, jnp.integer):
        raise TypeError(f"{learner.name}.act must return one integer, got {_leaf_types(action)}")
    return jnp.asarray(action).astype(int)


def observe(learner: Learner, memory: Any, experience: Experience, transition: Transition) -> tuple[Any, jax.Array]:
    """The memory after a step, and whether the epoch ends with it."""
    memory = _type_checked(memory, learner.observe(memory, experience, transition), f"{learner.name}.observe")
    is_over = learner.should_replan(memory, experience, transition)
    if not _is_flag(is_over):
        raise TypeError(f"{learner.name}.should_replan must return one boolean, got {_leaf_types(is_over)}")
    return memory, jnp.asarray(is_over)


def is_done(learner: Learner, memory: Any, experience: Experience) -> jax.Array:
    if not _is_flag(verdict := learner.is_done(memory, experience)):
        raise TypeError(f"{learner.name}.is_done must return one boolean, got {_leaf_types(verdict)}")
    return jnp.asarray(verdict)


def on_plan(measure: Measure, notes: Any, view: View) -> Any:
    return _type_checked(notes, measure.on_plan(notes, view), f"{type(measure).__name__}.on_plan", "notes like those")


def on_step(measure: Measure, notes: Any, view: View, transition: Transition, earned: jax.Array) -> Any:
    updated = measure.on_step(
        notes, view, transition if measure._takes_unit_rewards else transition._replace(reward=earned)
    )
    return _type_checked(notes, updated, f"{type(measure).__name__}.on_step", "notes like those")


def _is_scalar(value: Any, kind: Any) -> bool:
    return jax.tree_util.all_leaves([value]) and not jnp.shape(value) and jnp.issubdtype(jnp.result_type(value), kind)


def _is_flag(value: Any) -> bool:
    return _is_scalar(value, jnp.bool_)


def _leaf_types(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: f"{jnp.result_type(leaf)}{list(jnp.shape(leaf))}", tree)


def _type_checked(memory: Any, updated: Any, method: str, what: str = "a memory like that") -> Any:
    before, after = _leaf_types(memory), _leaf_types(updated)
    if jax.tree.flatten(before) != jax.tree.flatten(after):
        raise TypeError(f"{method} must return {what} of init, {before}, but gave {after}")
    return strongly_typed(updated)
