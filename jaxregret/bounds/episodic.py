"""Bounds for K = T / H episodes of H steps. R is the width of the reward range."""

import math

import jax
import jax.numpy as jnp

from jaxregret.bounds.bound import bound, reward_unit
from jaxregret.core.checks import Number, number, one_of
from jaxregret.settings.episodic import Episodic


def _sizes(mdp: Episodic) -> tuple[float, float, float]:
    if mdp.terminal is not None:
        raise ValueError(
            "the bound needs the number of episodes, which the horizon does not give, since episodes may end early here"
        )
    return float(mdp.length), float(mdp.num_states), float(mdp.num_actions)


@bound("UCBVI", "upper", "explicit", tuned=True, setting=Episodic)
def ucbvi(mdp: Episodic, horizon: jax.Array, *, bonus: str = "bernstein", delta: Number = 0.05) -> jax.Array:
    """With probability 1 − δ, UCBVI's regret is at most R (30 H L √(S A K) + 2500 H² S² A L² + 4 H^1.5 √(K L)).

    Here L = log(5 H S A T / δ). With bonus="hoeffding" it is R (20 H^1.5 L √(S A K) + 250 H² S² A L²). Azar, Osband
    and Munos 2017, Theorems 1 and 2, for known rewards and one model for all stages. It holds for `learners.ucbvi`
    with the same `bonus`, and not with that learner's default.

    >>> import jaxregret as rg
    >>> river = rg.envs.episodic_riverswim()
    >>> [bool(rg.bounds.ucbvi(river, horizon) < horizon) for horizon in (1e6, 1e12)]  # below the trivial bound R T?
    [False, True]
    """
    length, states, actions = _sizes(mdp)
    if mdp.is_staged:
        raise ValueError("the bound needs one model for all stages")
    episodes, log = (
        horizon / length,
        jnp.log(5 * length * states * actions * horizon) - jnp.log(number("delta", delta, "(0, 1)")),
    )
    leading, constant = length * log * jnp.sqrt(states * actions * episodes), (length * states * log) ** 2 * actions
    if one_of("bonus", bonus, ("bernstein", "hoeffding")) == "hoeffding":
        return reward_unit(mdp) * (20 * math.sqrt(length) * leading + 250 * constant)
    return reward_unit(mdp) * (30 * leading + 2500 * constant + 4 * length**1.5 * jnp.sqrt(episodes * log))


@bound("MVP", "upper", "rate", setting=Episodic)
def mvp(mdp: Episodic, horizon: jax.Array) -> jax.Array:
    """MVP's regret is of the order R min(√(H³ S A K), H K), up to logarithms.

    Zhang, Chen, Lee and Du 2024. For large K it is also the rate of UCBMQ (Ménard et al. 2021).
    """
    length, states, actions = _sizes(mdp)
    return reward_unit(mdp) * jnp.minimum(length * jnp.sqrt(states * actions * horizon), horizon)


@bound("UCB Q-learning", "upper", "rate", setting=Episodic)
def ucb_q(mdp: Episodic, horizon: jax.Array, *, bonus: str = "hoeffding") -> jax.Array:
    """The regret of Q-learning with a bonus is of the order R √(H⁵ S A K), up to logarithms.

    With bonus="bernstein" it is R (√(H⁴ S A K) + H^4.5 (S A)^1.5). Jin, Allen-Zhu, Bubeck and Jordan 2018.
    It holds for `learners.ucb_q` with the same `bonus`, and not with that learner's default.
    """
    length, states, actions = _sizes(mdp)
    root = length**1.5 * jnp.sqrt(states * actions * horizon)
    is_hoeffding = one_of("bonus", bonus, ("hoeffding", "bernstein")) == "hoeffding"
    return reward_unit(mdp) * (
        root * math.sqrt(length) if is_hoeffding else root + length**4.5 * (states * actions) ** 1.5
    )


@bound("Episodic minimax", "lower", "explicit", setting=Episodic)
def episodic_minimax(mdp: Episodic, horizon: jax.Array) -> jax.Array:
    """Every learner has an expected regret of at least R √(H³ S A K) / (48 √6) on some MDP of this size.

    That MDP has a model for each stage, and need not be the one that is given.

    Domingues, Ménard, Kaufmann and Valko 2021, Theorem 9. It needs the size of an `envs.episodic_lower_bound` with
    S ≥ 6, and is NaN for K < H S A.
    """
    length, states, actions = _sizes(mdp)
    depth = math.log((states - 3) * (actions - 1) + 1, actions) if states >= 6 and actions > 1 else math.nan
    if not (math.isfinite(depth) and math.isclose(depth, round(depth)) and length >= 3 * round(depth)):
        raise ValueError(f"the bound needs S = 3 + (A^d − 1) / (A − 1) ≥ 6 and H ≥ 3 d for a whole d, but got {mdp!r}")
    value = reward_unit(mdp) * length * jnp.sqrt(states * actions * horizon) / (48 * math.sqrt(6))
    return jnp.where(horizon >= length**2 * states * actions, value, jnp.nan)
