"""The smallest gap between a best and a worse action, Φ, and that between a best and a worse policy, Δ."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.derivatives import snap
from jaxregret.core.double_precision import double_precision
from jaxregret.core.programs import kept
from jaxregret.core.tables import pick
from jaxregret.exact.batching import for_analysis, may_be
from jaxregret.exact.chain import Chain, matmul
from jaxregret.exact.enumeration import (
    MAX_POLICIES,
    checked_limit,
    each_policy,
    is_enumerable,
    may_enumerate,
    policy_at,
)
from jaxregret.exact.graph import Kind, classify
from jaxregret.exact.hitting import optimal_times
from jaxregret.exact.iteration import drift, transitions_under
from jaxregret.exact.optimal import Solution, solve
from jaxregret.model.mdp import MDP


def bellman_gap(mdp: MDP) -> jax.Array:
    """Φ: the smallest positive entry of `solve(mdp).gaps`, or inf if there is none.

    >>> import jaxregret as rg
    >>> print(f"{rg.exact.bellman_gap(rg.envs.gadget()):.3f}")
    0.200
    """
    return smallest_gap(solve(mdp))


@kept
def smallest_gap(solution: Solution) -> jax.Array:
    return jnp.where(solution.converged, _smallest_positive(solution.gaps, (-2, -1)), jnp.nan)


@double_precision
def gain_gap(mdp: MDP, *, max_policies: int = MAX_POLICIES) -> jax.Array:
    """Δ: the smallest positive loss of gain, over deterministic policies and starting states, or inf if there is none.

    Δ can be exponentially smaller than Φ, and still has the relative accuracy of the gaps. For an ergodic MDP it
    costs O(S⁴) whatever the number of policies. Any other MDP needs its policies enumerated.

    Args:
        mdp: an MDP, or a batch.
        max_policies: the most policies to enumerate. If an MDP has more and is not ergodic, the result is NaN.

    >>> import jaxregret as rg
    >>> print(f"{rg.exact.gain_gap(rg.envs.gadget()):.3f}")  # the best policies earn 0.6, and the others 0.5
    0.100
    """
    limit, solution = checked_limit(max_policies), solve(mdp)
    return second_best_loss(mdp, solution, classify(mdp), optimal_times(mdp, solution), limit)


def second_best_loss(mdp: MDP, solution: Solution, kind: jax.Array, times: jax.Array, limit: int) -> jax.Array:
    """Compute the Δ of `gain_gap`, given the [S, S] `optimal_times`."""
    enumerates = may_be(kind, *range(Kind.MULTICHAIN, Kind.ERGODIC)) and may_enumerate(mdp.mask, limit)
    return _second_best_loss(mdp, solution, kind, times, limit=limit if enumerates else 0)


@functools.partial(for_analysis, static=("limit",))
def _second_best_loss(mdp: MDP, solution: Solution, kind: jax.Array, times: jax.Array, *, limit: int) -> jax.Array:
    is_ergodic = kind == Kind.ERGODIC
    enumerated = _least_loss(mdp, solution, limit, wanted=~is_ergodic) if limit else jnp.nan
    loss = jnp.where(is_ergodic, _loss_of_one_change(mdp, solution, times), enumerated)
    return jnp.where(solution.converged, loss, jnp.nan)


def _loss_of_one_change(mdp: MDP, solution: Solution, times: jax.Array) -> jax.Array:
    """Δ of an ergodic MDP, given the [S, S] `optimal_times`.

    In an ergodic MDP one improving change always raises the gain, so a second-best policy has just one pair with a gap.
    It loses that gap once in each return to the pair, and loses least if its optimal actions make the return slow.
    """
    back = times[mdp.successors, jnp.arange(mdp.num_states)[:, None, None]]
    returns = 1 + (mdp.probabilities * jnp.where(jnp.isfinite(back), back, 0)).sum(-1)
    loss = _smallest_positive(jnp.where(mdp.mask & jnp.isfinite(solution.gaps), solution.gaps, 0) / returns)
    return jnp.where(jnp.isfinite(times).all(), loss, jnp.nan)


def _least_loss(mdp: MDP, solution: Solution, limit: int, *, wanted: jax.Array) -> jax.Array:
    """Compute Δ by trying every policy. Its derivatives are those of the second-best policy's loss."""
    loss = functools.partial(_loss, *lax.stop_gradient((mdp, solution)))
    losses = each_policy(loss, mdp.mask, limit, wanted=wanted, fill=jnp.inf)
    least = snap(_loss(mdp, solution, policy_at(mdp.mask, losses.argmin())), True, losses.min())
    return jnp.where(is_enumerable(mdp.mask, limit), least, jnp.nan)


def _loss(mdp: MDP, solution: Solution, policy: jax.Array) -> jax.Array:
    """The smallest positive g*(s) − g(s) of a policy. It is summed from gaps, since two close gains would cancel."""
    chain, gaps = Chain.of(transitions_under(mdp, policy)), pick(solution.gaps, policy)
    lowers_gain = jnp.isinf(gaps)
    drops = jnp.where(lowers_gain, -pick(drift(mdp, solution.gains), policy), 0)
    in_the_end = matmul(chain.absorption, matmul(chain.stationary, jnp.where(lowers_gain, 0, gaps)))
    return _smallest_positive(matmul(chain.visits, drops) + in_the_end)


def _smallest_positive(values: jax.Array, axes: tuple[int, ...] | None = None) -> jax.Array:
    return jnp.where(values > 0, values, jnp.inf).min(axes)
