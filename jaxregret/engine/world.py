"""An MDP made ready to simulate: solved, and with its probabilities as integer thresholds."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.core.derivatives import snap
from jaxregret.core.pytree import PyTree
from jaxregret.core.tables import NARROW, read
from jaxregret.exact.batching import over_batch
from jaxregret.exact.optimal import Solution, solve, step_losses
from jaxregret.ingredients.experience import Known, Rows
from jaxregret.model import rows
from jaxregret.model.mdp import MDP

WOBBLE_SCALE = 2**24  # uniform noise is an odd integer between ±WOBBLE_SCALE, so that its sums are exact


class Outcome(NamedTuple):
    """What one step drew."""

    slot: jax.Array
    next_state: jax.Array
    reward: jax.Array  # on the scale [0, 1]
    noise: jax.Array  # Bernoulli: 0 or 1. Uniform: the wobble. None: 0.


class World(PyTree):
    """What all runs on one MDP share.

    Attributes:
        losses: [S, A] the expected regret of one step.
        unit_rewards: [S, A, W] the mean rewards on the scale [0, 1].
        start_thresholds, move_thresholds, pay_thresholds: [S], [S, A, W] and [S, A, W], for `core.bits`.
    """

    mdp: MDP
    solution: Solution
    losses: jax.Array
    unit_rewards: jax.Array
    unit_mean_rewards: jax.Array
    start_thresholds: jax.Array
    move_thresholds: jax.Array
    pay_thresholds: jax.Array

    def first_state(self, word: jax.Array) -> jax.Array:
        return bits.draw(bits.as_ticket(word), self.start_thresholds)

    def move(self, state: jax.Array, action: jax.Array, move_ticket: jax.Array, reward_ticket: jax.Array) -> Outcome:
        slot = bits.draw(move_ticket, self.move_thresholds, state, action)
        reward, noise = read(self.unit_rewards, state, action, slot), jnp.zeros((), int)
        if self.mdp.noise == "bernoulli":
            noise = (reward_ticket < read(self.pay_thresholds, state, action, slot)).astype(int)
            reward = noise.astype(float)
        if self.mdp.noise == "uniform":
            noise = ((reward_ticket >> 7) | 1).astype(int) - WOBBLE_SCALE
            reward += half_width(reward) * noise / WOBBLE_SCALE
        return Outcome(slot, self._successor(state, action, slot, move_ticket), reward, noise)

    def _successor(self, state: jax.Array, action: jax.Array, slot: jax.Array, ticket: jax.Array) -> jax.Array:
        successors = self.mdp.successors
        if successors.shape[-1] > NARROW // 2:
            return read(successors, state, action, slot)
        # The next step waits for this result, and selecting among a few reads is quicker than a read at `slot`.
        successor = read(successors, state, action, 0)
        for later in range(1, successors.shape[-1]):
            is_reached = ticket >= read(self.move_thresholds, state, action, later - 1)
            successor = jnp.where(is_reached, read(successors, state, action, later), successor)
        return successor

    def tell(self, facts: tuple[str, ...], horizon: jax.Array) -> Known:
        possible = self.mdp.probabilities > 0
        successors = jnp.where(possible, self.mdp.successors, 0)
        everything: dict[str, jax.Array | Rows] = {
            "horizon": horizon,
            "rewards": self.unit_mean_rewards,
            "support": Rows(successors, possible / possible.sum(-1, keepdims=True)),
            "transitions": Rows(successors, self.mdp.probabilities),
        }
        return Known.select(facts, everything)


def half_width(unit_reward: jax.Array) -> jax.Array:
    """How far uniform noise reaches on either side of a mean in [0, 1]."""
    return jnp.minimum(unit_reward, 1 - unit_reward)


def prepare(mdp: MDP) -> World:
    return _prepare(mdp, solve(mdp))


@over_batch
def _prepare(mdp: MDP, solution: Solution) -> World:
    low, high = mdp.reward_range
    unit_rewards = snap((mdp.rewards - low) / (high - low), mdp.rewards == high, 1)
    return World(
        mdp=mdp,
        solution=solution,
        losses=step_losses(mdp, solution),
        unit_rewards=unit_rewards,
        unit_mean_rewards=rows.mean(mdp.probabilities, unit_rewards),
        start_thresholds=bits.cumulative_thresholds(mdp.start),
        move_thresholds=bits.cumulative_thresholds(mdp.probabilities),
        pay_thresholds=bits.threshold(unit_rewards),
    )
