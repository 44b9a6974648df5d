"""The MDPs of the stages of an episode, or of the phases of a change, as one batch whose slots agree."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.core.limits import MOST_SLOTS
from jaxregret.core.programs import kept
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, require_mdp
from jaxregret.model.outcomes import Outcomes


def phases_of(mdps: Sequence[Any]) -> MDP:
    """The model of a setting with phases, from one MDP or batch for each. The phases become the last batch axis."""
    listed = [require_mdp(mdp) for mdp in mdps]
    for name in ("state_labels", "action_labels"):
        if len({getattr(mdp, name) for mdp in listed} - {None}) > 1:
            raise ValueError(f"the MDPs must have the same {name}, in the same order")
    with jax.ensure_compile_time_eval():
        stacked = MDP.stack(listed)
        return with_common_slots(jax.tree.map(lambda x: jnp.moveaxis(x, 0, len(stacked.batch_shape) - 1), stacked))


def with_common_slots(phases: MDP) -> MDP:
    """The batch rearranged so that a slot leads to the same state in all phases, as counts are kept by slot."""
    phases = phases._with_numbers(ends=None, end_labels=None)  # an ending move just restarts, as its row says
    axis, states = len(phases.batch_shape) - 1, phases.num_states
    for name in ("mask", "reward_range"):
        if not is_traced(table := getattr(phases, name)) and np.ptp(np.asarray(table, float), axis).any():
            raise ValueError(f"the MDPs must have the same {name}, since a learner is told it once")
    occurs = np.full((*phases.mask.shape[-2:], states), is_traced(phases.successors))
    if not is_traced(phases.successors):
        *_, state, action, _ = np.indices(phases.successors.shape, sparse=True)
        is_possible = True if is_traced(phases.probabilities) else np.asarray(phases.probabilities) != 0
        np.logical_or.at(occurs, (state, action, np.asarray(phases.successors)), is_possible)
    width = int(occurs.sum(-1).max())
    require_few_slots(phases.mask.size * width)
    places = jnp.broadcast_to(np.maximum(occurs.cumsum(-1) - 1, 0), (*phases.mask.shape, states))
    return _with_slots_moved(
        phases, np.argsort(~occurs, stable=True)[..., :width], jnp.take_along_axis(places, phases.successors, -1)
    )


def require_few_slots(slots: int) -> None:
    if slots > MOST_SLOTS:
        raise ValueError(
            f"the stages or phases have {slots:,} slots in all, above the limit of {MOST_SLOTS:,}: use fewer of them, "
            "or a smaller MDP"
        )


@kept
def _with_slots_moved(phases: MDP, successors: jax.Array, slots: jax.Array) -> MDP:
    probabilities = rows.densify(slots, phases.probabilities, successors.shape[-1])

    def moved(table: jax.Array, padding: jax.Array | float) -> jax.Array:
        each = jnp.where(phases.probabilities != 0, table, 0)
        return jnp.where(probabilities != 0, rows.densify(slots, each, successors.shape[-1]), padding)

    def all_moved(tables: Any, share: float) -> dict[str, Any]:
        low, outcomes = tables.reward_range[..., 0, None, None, None], tables.outcomes
        if outcomes:
            each = jax.vmap(moved, (-1, None), -1)
            outcomes = Outcomes(each(outcomes.probabilities, share), each(outcomes.rewards, low))
        chances = moved(tables.probabilities, 0)
        return {"probabilities": chances, "rewards": moved(tables.rewards, low), "outcomes": outcomes}

    return phases._with(
        successors=jnp.broadcast_to(successors, probabilities.shape),
        **all_moved(phases, 1 / phases.outcomes.rewards.shape[-1] if phases.outcomes else 1),
        _remainders=phases._remainders and phases._remainders.replace(**all_moved(phases._remainders, 0)),
    )
