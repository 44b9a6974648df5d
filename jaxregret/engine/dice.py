"""The tables that turn a step's random bits into a move and a reward."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxregret.core import bits
from jaxregret.core.derivatives import snap
from jaxregret.core.pytree import PyTree, static
from jaxregret.core.tables import read
from jaxregret.model.mdp import MDP

WOBBLE_SCALE = 2**24  # uniform noise is an odd integer between ±WOBBLE_SCALE, so that its sums are exact


class Outcome(NamedTuple):
    """What one step drew."""

    slot: jax.Array
    next_state: jax.Array
    reward: jax.Array  # on the scale [0, 1]
    noise: jax.Array  # Bernoulli: 0 or 1. Uniform: the wobble. None: 0.


class Dice(PyTree):
    """A row for each pair.

    Attributes:
        move_thresholds, pay_thresholds: [S, A, W] probabilities as integers, for `core.bits`.
        unit_rewards: [S, A, W] the mean rewards on the scale [0, 1].
        successors: [S, A, W], or [S, A] where a row's successors fit one word, `state_bits` for each. The next step
            waits for the next state, and shifting a word that is already loaded is quicker than a read at the slot.
    """

    move_thresholds: jax.Array
    pay_thresholds: jax.Array
    unit_rewards: jax.Array
    successors: jax.Array
    state_bits: int = static()
    noise: str = static()

    @classmethod
    def of(cls, mdp: MDP) -> "Dice":
        low, high = mdp.reward_range
        unit_rewards = snap((mdp.rewards - low) / (high - low), mdp.rewards == high, 1)
        successors, state_bits = mdp.successors.astype(jnp.uint32), (mdp.num_states - 1).bit_length()
        width = successors.shape[-1]
        if width * state_bits <= 32:
            shifts = state_bits * jnp.arange(width, dtype=jnp.uint32)
            successors = (successors << shifts[None, None]).sum(-1, dtype=jnp.uint32)
        thresholds = bits.cumulative_thresholds(mdp.probabilities), bits.threshold(unit_rewards)
        return cls(*thresholds, unit_rewards, successors, state_bits, mdp.noise)

    def roll(self, state: ArrayLike, action: ArrayLike, move_ticket: jax.Array, reward_ticket: jax.Array) -> Outcome:
        slot = bits.draw(move_ticket, self.move_thresholds, state, action)
        reward, noise = read(self.unit_rewards, state, action, slot), jnp.zeros((), int)
        if self.noise == "bernoulli":
            noise = (reward_ticket < read(self.pay_thresholds, state, action, slot)).astype(int)
            reward = noise.astype(float)
        if self.noise == "uniform":
            noise = ((reward_ticket >> 7) | 1).astype(int) - WOBBLE_SCALE
            reward += half_width(reward) * noise / WOBBLE_SCALE
        if self.successors.ndim == 3:
            successor = read(self.successors, state, action, slot)
        else:
            successor = read(self.successors, state, action) >> (self.state_bits * slot.astype(jnp.uint32))
        return Outcome(slot, (successor & (2**self.state_bits - 1)).astype(int), reward, noise)


def half_width(unit_reward: jax.Array) -> jax.Array:
    """How far uniform noise reaches on either side of a mean in [0, 1]."""
    return jnp.minimum(unit_reward, 1 - unit_reward)
