"""Bounds on counts, which have no reward unit."""

import jax
import jax.numpy as jnp

from jaxregret.bounds.bound import assume, bound, reward_unit
from jaxregret.core.checks import Number
from jaxregret.exact.enumeration import MAX_POLICIES
from jaxregret.exact.mixing import mixing_time
from jaxregret.model.mdp import MDP


@bound("Doubling", "upper", "explicit", "epochs")
def epochs(mdp: MDP, horizon: jax.Array) -> jax.Array:
    """Every run with doubling epochs has at most S A log₂(8 T / (S A)) of them, and at most T while T < S A.

    Jaksch, Ortner and Auer 2010. The talk's formula lacks the 8, and fails even for S = A = 1.

    >>> import jaxregret as rg
    >>> print(f"{rg.bounds.epochs(rg.envs.bandit([0.9, 0.8]), 256):.0f}")
    20
    """
    pairs = mdp.num_states * mdp.num_actions
    return jnp.where(horizon < pairs, horizon, pairs * jnp.log2(8 * horizon / pairs))


@bound("Kakade", "upper", "rate", "steps")
def kakade(mdp: MDP, horizon: jax.Array, *, epsilon: Number, max_policies: int = MAX_POLICIES) -> jax.Array:
    """R-max is not ε-optimal in about S² A (T_mix R / ε)³ steps, however long it runs (Kakade 2003, as in the talk).

    Logarithmic factors are left out. R is the width of the reward range, and T_mix is `exact.mixing_time`, a whole
    number that has no derivative.

    Args:
        epsilon: ε, in the MDP's reward units.
        max_policies: the most policies to enumerate for the mixing time. An MDP with more is refused.

    >>> import jaxregret as rg
    >>> print(f"{rg.bounds.kakade(rg.envs.gadget(), 1e6, epsilon=0.1):.3g}")  # 2² · 2 · (25 / 0.1)³
    1.25e+08
    """
    mixing = mixing_time(mdp, epsilon=epsilon, max_policies=max_policies)
    is_known = assume(
        ~jnp.isnan(mixing),
        "the mixing time",
        lambda _: f"has more than max_policies={max_policies:,} policies, or is beyond the limits of the search",
    )
    return is_known * float(mdp.num_states**2 * mdp.num_actions) * (mixing * reward_unit(mdp) / epsilon) ** 3
