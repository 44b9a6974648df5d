"""Bounds for ergodic MDPs, and bounds on counts of epochs and steps.

R is the width of the reward range, and a hitting time counts as at least 1.
"""

import jax
import jax.numpy as jnp

from jaxregret.bounds.bound import assume, assume_kind, at_least_one, bound, log_time, reward_unit
from jaxregret.core.checks import Number, number
from jaxregret.exact.enumeration import MAX_POLICIES
from jaxregret.exact.gaps import bellman_gap, gain_gap
from jaxregret.exact.graph import Kind
from jaxregret.exact.hitting import optimal_hitting_time, worst_hitting_time
from jaxregret.exact.information import burnetas_katehakis_constant
from jaxregret.exact.mixing import mixing_time
from jaxregret.model.mdp import MDP


@bound("Burnetas-Katehakis", "lower", "asymptotic")
def burnetas_katehakis(
    mdp: MDP, horizon: jax.Array, *, known_rewards: bool = True, known_support: bool = False
) -> jax.Array:
    """The asymptotic lower bound for an ergodic MDP: `exact.burnetas_katehakis_constant` times log T.

    The options are those of the constant. The index policy of Burnetas and Katehakis attains the bound.
    """
    applies = assume_kind(mdp, Kind.ERGODIC)
    constant = burnetas_katehakis_constant(mdp, known_rewards=known_rewards, known_support=known_support)
    return applies * constant * jnp.log(horizon)


@bound("Burnetas-Katehakis", "upper", "rate")
def burnetas_katehakis_rate(mdp: MDP, horizon: jax.Array) -> jax.Array:
    """The regret of the Burnetas-Katehakis policy is about S A (R T_hit^*)² log T / Φ for large T, by Auer's talk.

    T_hit^* is `exact.optimal_hitting_time`, and Φ is the smallest positive gap, `exact.bellman_gap`.
    """
    applies, pairs = assume_kind(mdp, Kind.ERGODIC), mdp.num_states * mdp.num_actions
    reach = reward_unit(mdp) * at_least_one(optimal_hitting_time(mdp))
    return applies * pairs * reach**2 * log_time(horizon) / bellman_gap(mdp)


@bound("Auer-Ortner log T", "upper", "rate")
def auer_ortner(mdp: MDP, horizon: jax.Array, *, epsilon: Number | None = None) -> jax.Array:
    """The expected regret of `ucrl` is of order R (S⁵ A H³ (R/Δ)² log T + H·epochs).

    H is `exact.worst_hitting_time`, and Δ is `exact.gain_gap`. The bound is that of Auer and Ortner 2006, as given in
    Auer's talk, whose headline drops the second term.

    Args:
        epsilon: if given, it takes the place of Δ, and the bound is on the regret against the gain less ε.
    """
    applies, unit = assume_kind(mdp, Kind.ERGODIC), reward_unit(mdp)
    gap = gain_gap(mdp, max_policies=0) if epsilon is None else number("epsilon", epsilon, "(0, inf)")
    hitting = at_least_one(worst_hitting_time(mdp))
    learning = _size_factor(mdp) * hitting**3 * (unit / gap) ** 2 * log_time(horizon)
    return applies * unit * (learning + hitting * epochs(mdp, horizon))


@bound("Auer-Ortner T^(2/3)", "upper", "rate")
def two_thirds(mdp: MDP, horizon: jax.Array) -> jax.Array:
    """The expected regret of `ucrl` is of order R T_hit^max (S⁵ A log T)^(1/3) T^(2/3), whatever the gap.

    It is the leading term of `auer_ortner` plus ε T, at the best ε. Auer's talk shows only its dependence on T.
    """
    applies, hitting = assume_kind(mdp, Kind.ERGODIC), at_least_one(worst_hitting_time(mdp))
    return applies * reward_unit(mdp) * hitting * jnp.cbrt(_size_factor(mdp) * log_time(horizon)) * horizon ** (2 / 3)


def _size_factor(mdp: MDP) -> float:
    return float(mdp.num_states**5 * mdp.num_actions)


@bound("Doubling", "upper", "explicit", "epochs")
def epochs(mdp: MDP, horizon: jax.Array) -> jax.Array:
    """Every run with doubling epochs has at most S A log₂(8 T / (S A)) of them, and at most T while T < S A.

    Jaksch, Ortner and Auer 2010. The formula in Auer's talk lacks the 8, and fails even for S = A = 1.
    """
    pairs = mdp.num_states * mdp.num_actions
    return jnp.where(horizon < pairs, horizon, pairs * jnp.log2(8 * horizon / pairs))


@bound("Kakade", "upper", "rate", "steps")
def kakade(mdp: MDP, horizon: jax.Array, *, epsilon: Number, max_policies: int = MAX_POLICIES) -> jax.Array:
    """R-max is ε-optimal in all but about S² A (T_mix R / ε)³ steps, however long it runs.

    The bound is that of Kakade 2003, as in Auer's talk, and leaves out logarithmic factors. R is the width of the
    reward range, and T_mix is `exact.mixing_time`, a whole number that has no derivative.

    Args:
        epsilon: ε, in the MDP's reward units.
        max_policies: the most policies to enumerate for the mixing time. An MDP with more is refused.
    """
    mixing = mixing_time(mdp, epsilon=epsilon, max_policies=max_policies)
    is_known = assume(
        ~jnp.isnan(mixing),
        "the mixing time",
        lambda _: f"has more than max_policies={max_policies:,} policies, or is beyond the limits of the search",
    )
    return is_known * float(mdp.num_states**2 * mdp.num_actions) * (mixing * reward_unit(mdp) / epsilon) ** 3
