"""IMED-RL: the indexed minimum empirical divergence, for MDPs."""

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number
from jaxregret.core.tables import gather, read, row_sum
from jaxregret.exact.divergence import least_divergence
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.confidence.protocol import capped
from jaxregret.ingredients.experience import Experience
from jaxregret.learners.index_policies.empirical_mdp import IndexPolicy, bias_planner, is_well_sampled
from jaxregret.learners.protocol import Learner


class ImedRL(IndexPolicy):
    name = "imed_rl"
    _allowed_noise = 0

    def rewards(self, experience: Experience) -> jax.Array:
        return capped(experience, experience.reward_mean)

    def kept(self, experience: Experience) -> jax.Array:
        return experience.mask & is_well_sampled(experience.visits, experience.visits.max(-1, keepdims=True))

    def act(self, memory: jax.Array, experience: Experience, key: jax.Array) -> jax.Array:
        return choose_best(key, -self.indices(memory, experience), read(experience.mask, experience.state))

    def indices(self, bias: jax.Array, experience: Experience) -> jax.Array:
        """[A] the index of each action of the current state."""
        state = experience.state
        visits = read(experience.visits, state).astype(float)
        successors, frequencies = (read(table, state) for table in experience.empirical)
        # A slot's reward is the top of the range, or one lower value: the law of that kind with its mean and variance.
        shortfall = jnp.maximum(1 - read(experience.move_reward_mean, state), 0)
        variance = read(experience.move_reward_variance, state)
        is_lower = jnp.where(variance > 0, shortfall**2 / (shortfall**2 + variance), 1)
        lower_by = shortfall / jnp.where(is_lower > 0, is_lower, 1)
        behind = bias.max() - gather(bias, successors)
        probabilities = jnp.concatenate([frequencies * is_lower, frequencies * (1 - is_lower)], -1)
        drops = jnp.concatenate([behind + lower_by, behind], -1)
        means = row_sum(frequencies * (behind + shortfall))
        best = jnp.where(visits > 0, means, jnp.inf).min()
        divergence = jnp.where(means <= best, 0, least_divergence(probabilities, drops, best))
        return visits * divergence + jnp.log(visits)


def imed_rl(*, precision: Number = 0.01) -> Learner:
    """IMED-RL (Pesquerel and Maillard, NeurIPS 2022).

    At each step it finds the bias h of the empirical MDP that keeps the actions with N(s, a) ≥ log² max_b N(s, b).
    With γ the largest r̂ + p̂·h among the current state's actions, it plays one that minimises

        N(s, a) K(s, a) + log N(s, a),

    where K is the least KL divergence from the empirical law of (reward, next state) to a law whose mean of
    reward + h is at least γ. Untried actions come first. On an ergodic MDP its expected regret over log T tends to
    the lowest constant possible. On others it has no guarantee.

    Departures: for h alone, an untried pair pays the top reward, and each pair gets one more sample, spread over all
    states, so that the empirical MDP is ergodic. h is approximate, and ties are broken at random. The rewards that
    came with each next state are kept as a mean and a variance. That is exact without noise and with Bernoulli noise;
    for other rewards K is the least that those two moments allow, so the learner explores somewhat more.

    Args:
        precision: h comes from value iteration to precision / √t, started at the last step's h.

    >>> import jaxregret as rg
    >>> rg.learners.imed_rl().knows
    ()
    """
    return ImedRL(bias_planner(precision))
