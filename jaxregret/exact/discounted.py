"""Discounted values, accurate even when the discount is close to 1."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.core.double_precision import double_precision
from jaxregret.exact.batching import for_analysis
from jaxregret.exact.chain import Chain, matmul
from jaxregret.exact.evaluation import chain_under, checked_policy
from jaxregret.exact.iteration import drift, rounding
from jaxregret.exact.optimal import solve
from jaxregret.exact.report import ByState, printed
from jaxregret.model.mdp import MDP


class DiscountedSolution(ByState):
    """The solution of V(s) = max_a Q(s, a), with Q(s, a) = r(s, a) + γ p(s, a)·V, in the MDP's reward units.

    Attributes:
        values: [S] V.
        gaps: [S, A] V − Q. Exactly 0 for an optimal action, and inf for one that is masked. If `policy` has one
            recurrent class, the gaps stay accurate as γ nears 1.
        policy: [S] an optimal action for each state.
        converged: [] False if the iteration hit its limit or the MDP is invalid.

    >>> import jaxregret as rg
    >>> solution = rg.exact.solve_discounted(rg.envs.bandit([0.75, 0.25]), discount=0.5)
    >>> print(solution.values, solution.q_values, solution.gaps)
    [1.5] [[1.5 1. ]] [[0.  0.5]]
    """

    values: jax.Array
    gaps: jax.Array
    policy: jax.Array
    converged: jax.Array

    @property
    def q_values(self) -> jax.Array:
        """[S, A] Q, which is −inf for a masked action."""
        return self.values[..., None] - self.gaps

    @printed
    def __repr__(self) -> str:
        columns = {"policy": self.policy, "values": self.values, "gaps": self.gaps}
        return self._table(self.converged.shape, {"converged": self.converged}, columns)


def solve_discounted(mdp: MDP, *, discount: Number) -> DiscountedSolution:
    """Solve an MDP, or a batch, for the expected Σ γ^t r_t from t = 0, with a discount γ in [0, 1)."""
    return _solve_discounted(mdp, discount=number("discount", discount, "[0, 1)"))._labelled_as(mdp)


@double_precision
def discounted_values(mdp: MDP, policy: Any, *, discount: Number) -> jax.Array:
    """[S] the expected Σ γ^t r_t from each state, under [S] actions or [S, A] probabilities.

    >>> import jaxregret as rg
    >>> print(f"{rg.exact.discounted_values(rg.envs.bandit([0.9, 0.8]), [1], discount=0.99)[0]:.3f}")
    80.000
    """
    return _values(mdp, policy=checked_policy(mdp, policy), discount=number("discount", discount, "[0, 1)"))


@for_analysis
def _solve_discounted(mdp: MDP, *, discount: jax.Array) -> DiscountedSolution:
    # Let every step lead to state 0 with probability 1 − γ. The bias of that MDP equals V up to a constant, and it
    # stays small as γ nears 1, so actions can still be told apart.
    def extended(slots: jax.Array, extra: jax.Array | int) -> jax.Array:
        return jnp.concatenate([slots, jnp.broadcast_to(extra, mdp.mask.shape)[..., None]], axis=-1)

    stopping = 1 - discount
    restarting = mdp._with(
        successors=extended(mdp.successors, 0),
        probabilities=extended(discount * mdp.probabilities, stopping),
        rewards=extended(mdp.rewards, mdp.mean_rewards),
    )
    solution = solve(restarting)
    values = _values(mdp, policy=solution.policy, discount=discount)
    # Two classes of equal gain are compared only to the precision of V, so the iteration may swap between ties.
    advantages = mdp.mean_rewards - stopping * values[:, None] + discount * drift(mdp, values)
    is_tied = (jnp.where(mdp.mask, advantages, 0) <= rounding(abs(values).max())).all()
    converged = (solution.converged | is_tied) & jnp.isfinite(values).all()
    return DiscountedSolution(values, solution.gaps, solution.policy, converged)


def values_under(mdp: MDP, *, policy: jax.Array, discount: Number) -> jax.Array:
    """The `discounted_values` of one MDP, in the precision of its tables, for use inside a run's loop."""
    (transitions, rewards), stopping = chain_under(mdp, policy), 1 - discount
    until_stopped = jnp.pad(discount * transitions, (0, 1)).at[:-1, -1].set(stopping).at[-1, -1].set(1)
    values = matmul(Chain.of(until_stopped).visits[:-1, :-1], rewards)
    return jnp.where((discount >= 0) & (stopping > 0), values, jnp.nan)


_values = for_analysis(values_under)
