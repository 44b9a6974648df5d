"""Expected travel times between states, under a given policy or under the quickest, slowest or optimal ones.

A state is reached from itself at time 0. A time is inf if the target may never be reached, or if it exceeds 1e30.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.double_precision import double_precision
from jaxregret.exact.batching import for_analysis, is_invalid
from jaxregret.exact.chain import Chain
from jaxregret.exact.differences import drifts
from jaxregret.exact.evaluation import chain_under, checked_policy
from jaxregret.exact.graph import is_ergodic, leads_to, routes
from jaxregret.exact.iteration import improved, policy_iteration, transitions_under
from jaxregret.exact.optimal import Solution, solve
from jaxregret.model.mdp import MDP


@double_precision
def hitting_times(mdp: MDP, policy: Any) -> jax.Array:
    """[S, S] the expected time from the row's state to the column's, under [S] actions or [S, A] probabilities.

    >>> import jaxregret as rg
    >>> rg.exact.hitting_times(rg.envs.gadget(0.25, 0.25), [1, 0]).tolist()
    [[0.0, 2.0], [4.0, 0.0]]
    """
    return _hitting_times(mdp, policy=checked_policy(mdp, policy))


@for_analysis
def _hitting_times(mdp: MDP, *, policy: jax.Array) -> jax.Array:
    transitions, _ = chain_under(mdp, policy)
    return lax.map(lambda target: _times_to(transitions, target), jnp.arange(mdp.num_states)).T


def diameter(mdp: MDP) -> jax.Array:
    """The largest, over pairs of states, of the shortest expected time from one to the other: T_hit^min.

    It is 0 for a single state, and inf if some state cannot be reached from some other. The cost is O(S⁴).
    The result is NaN if the MDP is invalid or the iteration hits its limit.
    """
    return _extreme_times(mdp, longest=False).max((-2, -1))


def worst_hitting_time(mdp: MDP) -> jax.Array:
    """T_hit^max: the longest expected time from one state to another under any policy.

    The time is found by policy iteration for each target, in O(S⁴) and with no enumeration of policies. It is finite
    if the MDP is ergodic.

    >>> import jaxregret as rg
    >>> print(f"{rg.exact.worst_hitting_time(rg.envs.gadget(delta=0.1)):.1f}")  # no action takes over 1 / δ steps
    10.0
    """
    return _extreme_times(mdp, longest=True).max((-2, -1))


def optimal_hitting_time(mdp: MDP) -> jax.Array:
    """T_hit^*: the longest expected time from one state to another under an optimal policy.

    Where actions tie it is the longest under any policy that plays only actions of gap 0, so it does not depend on
    how the actions are numbered. Always T_hit^min ≤ T_hit^* ≤ T_hit^max.
    """
    return optimal_times(mdp, solve(mdp)).max((-2, -1))


def optimal_part(mdp: MDP, solution: Solution) -> MDP:
    """The MDP with only its optimal actions."""
    return mdp._with(mask=solution.gaps == 0)


def optimal_times(mdp: MDP, solution: Solution) -> jax.Array:
    """[S, S] the longest expected times among the policies that play only optimal actions."""
    times = _extreme_times(optimal_part(mdp, solution), longest=True)
    return jnp.where(solution.converged[..., None, None], times, jnp.nan)


@for_analysis
def _extreme_times(mdp: MDP, *, longest: jax.Array) -> jax.Array:
    """[S, S] the shortest or longest expected time from each state to each. If any is infinite, all are set to inf."""
    states, fixed = jnp.arange(mdp.num_states), lax.stop_gradient(mdp)
    distances, policies = lax.map(lambda target: routes(fixed, target), states)
    finite = jnp.where(longest, is_ergodic(fixed), jnp.isfinite(distances).all())

    def to_target(target: jax.Array, policy: jax.Array) -> jax.Array:
        # Under vmap both branches below run, so an MDP whose times are infinite must not keep the iteration going.
        allowed = fixed.mask & (states != target)[:, None] & finite
        step = _improvement_step(fixed, target, allowed, jnp.where(longest, 1, -1))
        policy, _, converged = policy_iteration(lambda policy: (step(policy), ()), policy)
        return jnp.where(converged, _times_to(transitions_under(mdp, policy), target), jnp.nan)

    times = lax.cond(
        finite,
        lambda: lax.map(lambda each: to_target(*each), (states, policies)).T,
        lambda: jnp.full(policies.shape, jnp.inf, float),
    )
    return jnp.where(is_invalid(mdp), jnp.nan, times)


def _improvement_step(
    mdp: MDP, target: jax.Array, allowed: jax.Array, sign: jax.Array
) -> Callable[[jax.Array], jax.Array]:
    """A step of policy iteration toward longer (sign 1) or shorter (−1) times, for policies that reach the target.

    When the target is far, the times from neighbouring states agree to more digits than a float has. So the chain is
    restarted at the target, which pays 1. Its bias is then a constant less the times × the rate of arrivals.
    """
    arrived = jnp.arange(mdp.num_states) == target

    def step(policy: jax.Array) -> jax.Array:
        chain = Chain.of(jnp.where(arrived[:, None], 1 / mdp.num_states, transitions_under(mdp, policy)))
        rate = chain.stationary[:, target].sum()
        waits, arrivals = rate * chain.visits.sum(-1), chain.visits[:, target]
        changes, errors = drifts(mdp, chain, arrived, jnp.full_like(waits, rate), arrivals - waits, arrivals + waits)
        return improved(policy, jnp.where(allowed, -sign * changes[1], -jnp.inf), errors[1])

    return step


def _times_to(transitions: jax.Array, target: jax.Array) -> jax.Array:
    """[S] the expected times to a target in a chain with [S, S] transitions."""
    arrived = jnp.arange(len(transitions)) == target
    stopped = jnp.where(arrived[:, None], arrived[None], transitions)
    chain = Chain.of(stopped)
    # Any other root lies in a set of states that is never left.
    times = jnp.where(leads_to(stopped > 0, chain.roots & ~arrived), jnp.inf, chain.visits.sum(-1))
    return jnp.where(jnp.isnan(transitions).any(), jnp.nan, times)
