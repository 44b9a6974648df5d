"""Rebuilds an MDP for a setting with episodes: adds a state for ending moves to lead to, and pays final values."""

import functools
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.model.ends import END
from jaxregret.model.labels import Label
from jaxregret.model.mdp import MDP, as_given, outcomes_of
from jaxregret.model.validation import namespace
from jaxregret.readers.edges import Edges, successor_lists
from jaxregret.settings.setting import last_states


class _Entries(NamedTuple):
    """[S, A, W · K] an MDP's successor lists, flattened so that each outcome has a slot of its own."""

    successors: Any
    probabilities: Any
    rewards: Any


def has_ends(mdp: Any) -> bool:
    return isinstance(mdp, MDP) and mdp.ends is not None


def listed(states: Any) -> list[Label]:
    return [] if states is None else np.ravel(np.asarray(states, object)).tolist()


def with_end_state(mdp: MDP, named: Sequence[Label]) -> MDP:
    """The MDP with one more state, which is the last, and to which its ending moves lead.

    A next state that had no rows in its edge list may be a misspelling, so the user must have `named` it.
    """
    unnamed = tuple((state, place) for state, place in mdp._unlisted if state not in named)
    return _with_end_state(mdp._with(_unlisted=unnamed)._unless_unlisted())


def ending_states(name: str, named: Sequence[Label], given: MDP, ending: MDP) -> jax.Array:
    """[..., S + 1] which states end an episode: the `named` states that exist, and the one `with_end_state` added."""
    labels, last = ending.state_labels, ending.num_states - 1
    kept = [x for x in named if x not in (given.end_labels or ()) or x in (given.state_labels or range(last))]
    return last_states(name, [*kept, labels[last] if labels else last], ending.start, labels)


def require_all_named(name: str, named: Sequence[Label], mdp: MDP) -> None:
    if others := [state for state in mdp.end_labels or () if state not in named]:
        raise ValueError(
            f"episodes also end in {reprlib.repr(others)[1:-1]}, which {name} does not name. Check their spelling, "
            f"or add them to {name}" + f", or leave {name} out to arrive at every end" * (not mdp._unlisted)
        )


def _over_batch(function: Callable[..., MDP]) -> Callable[..., MDP]:
    """Extend a function that rebuilds one MDP, so that it takes a batch too."""

    @functools.wraps(function)
    def mapped(mdp: MDP, *shared: Any) -> MDP:
        with jax.ensure_compile_time_eval():
            if mdp.batch_shape:
                return MDP.stack([mapped(each, *shared) for each in mdp.unstack()])
            return function(as_given(mdp), *shared)

    return mapped


def _entries(mdp: MDP) -> _Entries:
    outcomes, xp = outcomes_of(mdp), namespace(mdp)
    chances, rewards = xp.asarray(outcomes.probabilities), xp.asarray(outcomes.rewards)
    successors = namespace(mdp.successors).repeat(mdp.successors, rewards.shape[-1], -1)
    flat = (table.reshape(successors.shape) for table in (mdp.probabilities[..., None] * chances, rewards))
    return _Entries(successors, *flat)


@_over_batch
def _with_end_state(mdp: MDP) -> MDP:
    (successors, chances, rewards), xp, last = _entries(mdp), namespace(mdp), mdp.num_states
    shares = 0 if mdp.ends is None else mdp.ends.reshape(chances.shape)
    entries = _Entries(
        namespace(successors).concatenate([successors, np.full(successors.shape, last)], -1),
        xp.concatenate([chances * (1 - shares), chances * shares], -1),
        xp.concatenate([rewards, rewards], -1),
    )
    if not is_traced(mdp):
        entries = _merge_equal_slots(entries)

    def with_row(table: Any, value: Any) -> Any:
        space = namespace(table, value)
        return space.concatenate([table, space.full((1, *table.shape[1:]), value)])

    labels, width = mdp.state_labels, entries.successors.shape[-1]
    return MDP.from_successors(
        with_row(entries.successors, last),
        with_row(entries.probabilities, 1 / width),
        with_row(entries.rewards, xp.clip(0, *mdp.reward_range)),
        start=with_row(mdp.start, 0),
        mask=with_row(mdp.mask, np.arange(mdp.num_actions) == 0),
        noise=jax.tree.map(lambda table: table if isinstance(table, str) else with_row(table, table[-1]), mdp.noise),
        reward_range=mdp.reward_range,
        state_labels=labels and (*labels, _end_label(labels)),
        action_labels=mdp.action_labels,
    )


def _end_label(labels: Sequence[Label]) -> Label:
    """A label for the added end state, which has the type of the other labels and is not among them."""
    label: Any = "end" if isinstance(labels[0], str) else END
    while label in labels:
        label += "'" if isinstance(label, str) else END
    return label


def _merge_equal_slots(entries: _Entries) -> _Entries:
    """Merge the slots that share a successor and a reward. An ending move had a slot for each start state."""
    state, action, _ = at = np.nonzero(entries.probabilities > 0)
    moves, which = np.unique([state, action, entries.successors[at], entries.rewards[at]], axis=1, return_inverse=True)
    state, action, successor = moves[:3].astype(int)
    edges = Edges(state, action, successor, np.bincount(which.ravel(), entries.probabilities[at]), moves[3])
    return _Entries(*successor_lists(edges, *entries.successors.shape[:2])[0])


@_over_batch
def paying_on_arrival(mdp: MDP, values: Any, all_values: Any) -> MDP:
    """The MDP in which each move also pays the [S] `values` of its successor, in a range that fits `all_values`."""
    if mdp.noise == "uniform":
        raise ValueError("uniform noise depends on the reward range, which final_values widen: use another noise")
    (successors, chances, rewards), (low, high) = _entries(mdp), mdp.reward_range
    xp = namespace(mdp, values, all_values)
    if mdp.noise == "bernoulli":  # as two outcomes, which do not depend on the range
        paid = (rewards - low) / (high - low)
        successors = namespace(successors).concatenate([successors, successors], -1)
        chances = xp.concatenate([chances * (1 - paid), chances * paid], -1)
        rewards = xp.concatenate([xp.full(rewards.shape, low), xp.full(rewards.shape, high)], -1)
    least, most = xp.minimum(all_values.min(), 0), xp.maximum(all_values.max(), 0)
    ends = xp.stack([low + least, high + most])
    return MDP.from_successors(
        successors,
        chances,
        rewards + (jnp.asarray(values) if is_traced(successors) else values)[successors],
        start=mdp.start,
        mask=mdp.mask,
        noise="none" if mdp.noise == "bernoulli" else mdp.noise,
        reward_range=jax.lax.stop_gradient(ends) if is_traced(ends) else ends,
        state_labels=mdp.state_labels,
        action_labels=mdp.action_labels,
    )
