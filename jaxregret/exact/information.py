"""The constants c of the asymptotic lower bounds c log T. Each is a sum of gaps divided by KL divergences."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.double_precision import double_precision
from jaxregret.exact.batching import for_analysis, is_invalid, may_be, not_computed
from jaxregret.exact.divergence import divergence_to_zero_mean, log_deficit
from jaxregret.exact.graph import Kind, classify
from jaxregret.exact.iteration import rounding
from jaxregret.exact.optimal import Solution, solve
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, outcomes_of, require_mdp
from jaxregret.noise import Noise


def lai_robbins_constant(mdp: MDP) -> jax.Array:
    """Σ Δ_a / kl(μ_a, μ*) over the suboptimal arms of a Bernoulli bandit (Lai and Robbins 1985).

    A learner whose regret is below every power of T on every such bandit has, on this one, an expected regret of at
    least this constant times log T in the limit. For other noise, see `burnetas_katehakis_constant`.

    >>> import jaxregret as rg
    >>> print(f"{rg.exact.lai_robbins_constant(rg.envs.bandit([0.9, 0.8])):.4f}")
    2.2521
    """
    if not is_bernoulli_bandit(require_mdp(mdp)):
        raise ValueError(
            f"the Lai-Robbins constant is for one state and noise='bernoulli', but this is {mdp!r}. "
            "Use burnetas_katehakis_constant(mdp, known_rewards=False)"
        )
    return _lai_robbins(mdp)


def is_bernoulli_bandit(mdp: MDP) -> bool:
    return mdp.num_states == 1 and mdp.noise == "bernoulli"


@for_analysis
def _lai_robbins(mdp: MDP) -> jax.Array:
    (low, high), means, exists = mdp.reward_range, mdp.mean_rewards[0], mdp.mask[0]
    best = jnp.where(exists, means, -jnp.inf).max()
    counts = exists & (means < best) & (best < high)  # if the best arm never fails, kl is infinite
    gaps, wins, losses = (jnp.where(counts, x, 1) for x in (best - means, means - low, high - means))
    on_wins = jnp.where(wins > 0, wins * log_deficit(gaps / jnp.where(wins > 0, wins, 1)), gaps)
    divergences = (on_wins + losses * log_deficit(jnp.where(counts, -gaps / losses, 0))) / (high - low)
    return jnp.where(is_invalid(mdp), jnp.nan, jnp.where(counts, gaps / divergences, 0).sum())


@double_precision
def burnetas_katehakis_constant(mdp: MDP, *, known_rewards: bool = True, known_support: bool = False) -> jax.Array:
    """Σ gap(s, a) / K(s, a) over the suboptimal pairs of an ergodic MDP (Burnetas and Katehakis 1997).

    K(s, a) is the smallest Kullback-Leibler divergence from the pair's law to one under which it would be optimal,
    with the bias held fixed. A pair that no law makes optimal adds nothing. In the limit, the constant times log T is
    a lower bound on the expected regret of uniformly good learners, and some learners reach it. The constant depends on
    what the learners know. It is NaN for an MDP that is not ergodic.

    Args:
        mdp: an MDP, or a batch.
        known_rewards: if True, the mean rewards are known and only the transitions may differ. If False, the reward
            may have any law within the reward range (Pesquerel and Maillard 2022).
        known_support: whether it is known which states each pair can lead to.

    >>> import jaxregret as rg
    >>> gadget = rg.envs.gadget(delta=0.1, epsilon=0.05)
    >>> print(f"{rg.exact.burnetas_katehakis_constant(gadget):.1f}")  # a gap of 0.2, over KL(0.1, 0.15)
    18.4
    """
    if isinstance(require_mdp(mdp).noise, Noise) and not known_rewards:
        raise ValueError(f"known_rewards=False is for rewards within their range, and those of {mdp!r} are unbounded")
    knowledge = {"known_rewards": bool(known_rewards), "known_support": bool(known_support)}
    return exploration_cost(mdp, solve(mdp), classify(mdp), **knowledge)


def exploration_cost(mdp: MDP, solution: Solution, kind: jax.Array, **knowledge: bool) -> jax.Array:
    """The Burnetas-Katehakis constant of an MDP, given its solution and its `Kind`."""
    return _exploration_cost(mdp, solution, kind, **knowledge) if may_be(kind, Kind.ERGODIC) else not_computed(mdp)


@functools.partial(for_analysis, static=("known_rewards", "known_support"))
def _exploration_cost(
    mdp: MDP, solution: Solution, kind: jax.Array, *, known_rewards: bool, known_support: bool
) -> jax.Array:
    means, biases = mdp.mean_rewards, solution.bias[mdp.successors]
    rewards, weights = (means[..., None, None], jnp.ones((1, 1, 1, 1))) if known_rewards else _reward_laws(mdp)
    top_reward = means if known_rewards else mdp.reward_range[1]
    top_bias = jnp.where(mdp.probabilities > 0, biases, 0).max(-1) if known_support else solution.bias.max()

    # Reward plus next bias, less the mean that it would need for the pair to be optimal.
    gaps, mean_bias = jnp.where(jnp.isfinite(solution.gaps), solution.gaps, 0), rows.mean(mdp.probabilities, biases)
    outcomes = rewards + (biases - (mean_bias + means + gaps)[..., None])[..., None]
    headroom = (top_reward - means) + (top_bias - mean_bias) - gaps
    counts = (gaps > 0) & (headroom > 2 * rounding(solution.bias.max() + abs(mdp.reward_range).max()))

    chances = jnp.broadcast_to(mdp.probabilities[..., None] * weights, outcomes.shape).reshape(*gaps.shape, -1)
    headroom = jnp.where(counts, headroom, 1)
    outcomes = jnp.where(counts[..., None] & (chances > 0), outcomes.reshape(chances.shape), 0) / headroom[..., None]
    divergences = jnp.where(counts, divergence_to_zero_mean(chances, outcomes, gaps / headroom), 1)
    total = jnp.where(counts, gaps / divergences, 0).sum()
    return jnp.where((kind == Kind.ERGODIC) & solution.converged, total, jnp.nan)


def _reward_laws(mdp: MDP) -> tuple[jax.Array, jax.Array]:
    """[S, A, W, K] the rewards that each slot can pay, and their probabilities."""
    (low, high), means = mdp.reward_range, mdp.rewards[..., None]
    if mdp.noise == "bernoulli":
        odds = jnp.concatenate([high - means, means - low], axis=-1) / (high - low)
        return jnp.broadcast_to(mdp.reward_range, odds.shape), odds
    outcomes = outcomes_of(mdp)
    if mdp.noise == "uniform":
        # Tanh-sinh quadrature, which stays accurate when the logarithm is singular at an end.
        grid = np.linspace(-3, 3, 49).reshape(1, 1, 1, 1, -1)
        nodes = np.tanh(np.pi / 2 * np.sinh(grid))
        weights = np.cosh(grid) / np.cosh(np.pi / 2 * np.sinh(grid)) ** 2
        means, shares = outcomes.rewards[..., None], outcomes.probabilities[..., None]
        rewards, chances = means + jnp.minimum(means - low, high - means) * nodes, shares * weights / weights.sum()
        return rewards.reshape(*mdp.rewards.shape, -1), chances.reshape(*mdp.rewards.shape, -1)
    return outcomes.rewards, outcomes.probabilities
