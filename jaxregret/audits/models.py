"""The model that a learner planned with in an epoch, and how it compares with the truth."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.engine.random_streams import RandomStreams
from jaxregret.engine.view import View
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.inspection import model_of, plan_in, plans_in_a_set
from jaxregret.learners.protocol import Learner


class PlannedModel(NamedTuple):
    """The model that a learner planned with in one epoch.

    A field that does not apply is NaN. A learner that is not `ModelBased` has no model, and one that draws its model
    has no confidence set.

    Attributes:
        policy: [S, A] the probabilities of the actions.
        gain, bias: the [] gain and the [S] bias, as the planner gave them.
        rewards, transitions: [S, A] and [S, A, S], the optimistic model or the one drawn.
        radii: [S, A] half of a bound on the L1 width of each confidence set.
        is_plausible, margins: [S, A] whether the true row is in its set, and by how much.
    """

    policy: Any
    gain: Any
    bias: Any
    rewards: Any
    transitions: Any
    radii: Any
    is_plausible: Any
    margins: Any


def model_in(view: View) -> tuple[jax.Array, Region] | None:
    """The rewards and the region of the plan that was just made, if they are known."""
    key = RandomStreams.of(bits.as_words(view.key)).plan_key(view.experience.steps)
    return model_of(view.learner, view.memory, view.experience, key)


def can_test_the_truth(learner: Learner, region: Region) -> bool:
    return plans_in_a_set(learner) and type(region).contains is not Region.contains


def planned_model(view: View) -> PlannedModel:
    (states, actions), plan = view.experience.mask.shape, plan_in(view.memory)
    pairs, unknown = (states, actions), functools.partial(jnp.full, fill_value=jnp.nan, dtype=float)
    shapes = pairs, (), (states,), pairs, (*pairs, states), pairs, pairs, pairs
    found = PlannedModel(*map(unknown, shapes))._replace(is_plausible=jnp.zeros(pairs, bool))
    if plan is None:
        return found
    found = found._replace(policy=jax.nn.one_hot(plan.policy, actions) if plan.policy.ndim == 1 else plan.policy)
    if (model := model_in(view)) is None:
        return found
    (rewards, region), truth = model, view.mdp.transitions
    found = found._replace(gain=plan.gain, bias=plan.values, rewards=rewards, transitions=region.maximizer(plan.values))
    if not can_test_the_truth(view.learner, region):
        return found
    is_plausible, (margins, radii) = region.contains(truth), region.leeway(truth)
    margins = jnp.where(is_plausible, jnp.maximum(margins, 0), jnp.minimum(margins, 0))
    return found._replace(radii=radii, is_plausible=is_plausible, margins=margins)
