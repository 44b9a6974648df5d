"""Searches of the graph of an MDP's possible moves. They decide its class, and whether a time is infinite."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.exact.batching import for_analysis, is_invalid
from jaxregret.model.mdp import MDP


class Kind(enum.IntEnum):
    """The classes of MDP. Each class is a special case of those before it, so an ergodic MDP is `>= COMMUNICATING`.

    Attributes:
        INVALID: the MDP was built from invalid traced values.
        MULTICHAIN: none of the below. The optimal gain may depend on the start.
        WEAKLY_COMMUNICATING: communicating, apart from states that every policy leaves for good.
        COMMUNICATING: each state can be reached from each other by some policy.
        ERGODIC: each state is reached from each other by every policy. It may be periodic. Also called irreducible.

    >>> import jaxregret as rg
    >>> kind = rg.exact.Kind(int(rg.exact.classify(rg.envs.gadget())))
    >>> kind.label, kind >= rg.exact.Kind.COMMUNICATING
    ('ergodic', True)
    """

    INVALID = 0
    MULTICHAIN = 1
    WEAKLY_COMMUNICATING = 2
    COMMUNICATING = 3
    ERGODIC = 4

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@for_analysis
def classify(mdp: MDP) -> jax.Array:
    """The narrowest class that holds an MDP, as the integer of a `Kind`."""
    states = jnp.arange(mdp.num_states)
    # The states that all others can reach form the only closed class, if there is just one.
    core = lax.map(lambda target: jnp.isfinite(routes(mdp, target)[0]).all(), states)
    return jnp.select(
        [is_invalid(mdp), is_ergodic(mdp), core.all(), ~_can_stay_within(mdp, ~core)],
        [Kind.INVALID, Kind.ERGODIC, Kind.COMMUNICATING, Kind.WEAKLY_COMMUNICATING],
        Kind.MULTICHAIN,
    )


class _BreadthFirst(NamedTuple):
    """[S] the distances and actions of the states within a radius of the target. The others are at infinity."""

    distances: jax.Array
    policy: jax.Array
    radius: Any


def routes(mdp: MDP, target: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the [S] fewest edges from each state to the target, and the [S] actions likeliest to move closer to it."""
    edges = jnp.where(mdp.mask[..., None], lax.stop_gradient(mdp.probabilities), 0)

    def grow(state: _BreadthFirst) -> _BreadthFirst:
        distances, policy, radius = state
        closer = jnp.where(jnp.isfinite(distances)[mdp.successors], edges, 0).sum(-1)
        found = jnp.isinf(distances) & (closer.max(-1) > 0)
        policy = jnp.where(found, closer.argmax(-1), policy)
        return _BreadthFirst(jnp.where(found, radius + 1, distances), policy, radius + 1)

    at_target = jnp.where(jnp.arange(mdp.num_states) == target, 0, jnp.inf).astype(float)
    start = _BreadthFirst(at_target, mdp.mask.argmax(-1), 0)
    end = lax.while_loop(lambda state: (state.distances == state.radius).any(), grow, start)
    return end.distances, end.policy


def is_ergodic(mdp: MDP) -> jax.Array:
    """Whether every policy reaches every state, which is so if no policy can avoid some state for ever."""
    states = jnp.arange(mdp.num_states)
    return ~lax.map(lambda target: _can_stay_within(mdp, states != target), states).any()


def _can_stay_within(mdp: MDP, region: jax.Array) -> jax.Array:
    """Whether some policy, from some state, never leaves a region given as [S] booleans."""
    possible = mdp.probabilities > 0

    def shrink(region: jax.Array) -> jax.Array:
        return region & (mdp.mask & (region[mdp.successors] | ~possible).all(-1)).any(-1)

    return _fixed_point(shrink, region).any()


def sure_actions(mdp: MDP, goals: jax.Array) -> jax.Array:
    """[S, A] the actions after which some policy surely reaches one of the [S] goals."""
    possible = mdp.probabilities > 0

    def actions_within(region: jax.Array) -> jax.Array:
        return mdp.mask & (region[mdp.successors] | ~possible).all(-1)

    def reaching_a_goal(region: jax.Array) -> jax.Array:
        edges = possible & actions_within(region)[..., None]
        return region & _fixed_point(lambda found: found | (edges & found[mdp.successors]).any((-2, -1)), goals)

    region = _fixed_point(reaching_a_goal, jnp.ones_like(goals))
    return region[:, None] & actions_within(region)


def leads_to(edges: jax.Array, goals: jax.Array) -> jax.Array:
    """[S] which states have a path to a goal along [S, S] edges."""
    return _fixed_point(lambda found: found | (edges & found[None]).any(-1), goals)


class _Update(NamedTuple):
    before: jax.Array
    after: jax.Array


def _fixed_point(update: Callable[[jax.Array], jax.Array], states: jax.Array) -> jax.Array:
    """The fixed point of an update that only adds states or only removes them, and so takes at most S rounds."""
    return lax.while_loop(
        lambda last: (last.before != last.after).any(),
        lambda last: _Update(last.after, update(last.after)),
        _Update(~states, states),
    ).after
