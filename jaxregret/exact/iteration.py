"""The parts that the exact solvers share: the tolerance for ties, and Howard's policy iteration."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import pick
from jaxregret.model import rows
from jaxregret.model.mdp import MDP

Result = TypeVar("Result")


def rounding(magnitude: jax.Array) -> jax.Array:
    """The largest difference that counts as a tie between sums whose terms have this total magnitude."""
    return 4 * jnp.finfo(magnitude.dtype).eps * magnitude


def drift(mdp: MDP, values: jax.Array) -> jax.Array:
    """[S, A] the expected change of values[s] in one step.

    Each difference is taken before the sum, so a likely self-loop cannot hide a rare move in its rounding error.
    """
    return (mdp.probabilities * (values[mdp.successors] - values[:, None, None])).sum(-1)


def transitions_under(mdp: MDP, policy: jax.Array) -> jax.Array:
    """[S, S] the transition matrix of a policy that is given as [S] actions."""
    return rows.densify(pick(mdp.successors, policy), pick(mdp.probabilities, policy), mdp.num_states)


def improved(policy: jax.Array, advantages: jax.Array, errors: jax.Array) -> jax.Array:
    """Switch to the best action wherever it beats the policy's own by more than rounding."""
    surely = advantages - errors
    better = surely.max(-1) > pick(advantages + errors, policy)
    return jnp.where(better, surely.argmax(-1), policy)


class _Round(NamedTuple):
    """The policy that was evaluated last, the improvement on it, and its evaluation."""

    policy: jax.Array
    proposed: jax.Array
    evaluation: Any
    rounds: Any


def policy_iteration(
    step: Callable[[jax.Array], tuple[jax.Array, Result]], policy: jax.Array
) -> tuple[jax.Array, Result, jax.Array]:
    """Repeat `step(policy) -> (better policy, evaluation)` until the policy stays the same.

    Returns the last policy, its evaluation, and whether the iteration converged.
    """
    limit = 100 + 4 * len(policy)  # on a chain of states, an improvement may travel one state a round
    step = jax.jit(step)

    def unfinished(last: _Round) -> jax.Array:
        return (last.policy != last.proposed).any() & (last.rounds < limit)

    def iterate(last: _Round) -> _Round:
        proposed, evaluation = step(last.proposed)
        return _Round(last.proposed, proposed, evaluation, last.rounds + 1)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, policy)[1])
    last = lax.while_loop(unfinished, iterate, _Round(policy - 1, policy, blank, 0))
    return last.policy, last.evaluation, (last.policy == last.proposed).all()
