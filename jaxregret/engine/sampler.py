"""The tables that turn a step's random bits into a move and a reward."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxregret.core import bits
from jaxregret.core.derivatives import snap
from jaxregret.core.double_precision import double_precision
from jaxregret.core.pytree import PyTree, static, static_if_text
from jaxregret.core.tables import read
from jaxregret.engine.random_streams import StepBits
from jaxregret.ingredients.counts import Outcome
from jaxregret.ingredients.rows import Layout
from jaxregret.model.mdp import MDP, outcomes_of, reward_width
from jaxregret.model.validation import namespace
from jaxregret.noise import Noise

_RARE = 2.0**-12  # below this chance of no reward, 1 − chance keeps too few of its digits, so it is used directly


@double_precision
def on_unit_scale(mdp: MDP) -> tuple[jax.Array, jax.Array, jax.Array | None]:
    """One MDP's rewards on the scale [0, 1]: the reward r of each slot, 1 − r, and the reward of each outcome."""
    low, high = mdp.reward_range

    def rescaled(rewards: jax.Array) -> jax.Array:
        return snap((rewards - low) / (high - low), rewards == high, 1)

    rewards = rescaled(mdp.rewards)
    return rewards, 1 - rewards, rescaled(mdp.outcomes.rewards) if mdp.outcomes else None


def subgaussian_scale(mdp: MDP) -> jax.Array:
    """[] the largest sub-Gaussian σ of any pair's rewards in an MDP or a batch, as a share of the reward range.

    It is 0 unless the noise is unbounded.
    """
    if not isinstance(mdp.noise, Noise):
        return jnp.zeros(())
    # A pair's mean reward also varies with the successor and the outcome, and by Hoeffding's lemma that adds to σ².
    xp, outcomes = namespace(mdp), outcomes_of(mdp)
    possible = (mdp.probabilities[..., None] > 0) & (outcomes.probabilities > 0)
    high, low = (xp.where(possible, sign * outcomes.rewards, -xp.inf).max((-2, -1)) for sign in (1, -1))
    scales = xp.hypot(mdp.noise.subgaussian, (high + low) / 2) / xp.ptp(mdp.reward_range, axis=-1)[..., None, None]
    return xp.where(mdp.mask, scales, 0).max()


class Sampler(PyTree):
    """One MDP's probabilities as integer thresholds, and its rewards. A `Layout` says where each slot is stored.

    Attributes:
        move_thresholds: the cumulative probabilities of the slots.
        pay_thresholds: the probability that a slot's Bernoulli reward is paid.
        unit_rewards: the slots' mean rewards on the scale [0, 1].
        outcome_thresholds, outcome_rewards: the cumulative probabilities of the MDP's `outcomes`, and their rewards on
            the scale [0, 1], if it has any.
        earnings: the rewards of the outcomes if there are any, or else of the slots, in the MDP's units.
        successors: the state that each slot leads to. If a row's successors fit in 32 bits, at `state_bits` each, they
            are packed into an [S, A] table of words. The next step waits for the next state, and shifting a word that
            is already loaded is quicker than a read.
        width: the width of the `reward_range`.
    """

    move_thresholds: jax.Array
    pay_thresholds: jax.Array
    unit_rewards: jax.Array
    outcome_thresholds: Any
    outcome_rewards: Any
    earnings: jax.Array
    successors: jax.Array
    reward_range: jax.Array
    width: jax.Array
    state_bits: int = static()
    noise: str | Noise = static_if_text()

    @classmethod
    def of(cls, mdp: MDP, layout: Layout) -> "Sampler":
        outcomes = None if mdp.noise == "bernoulli" else mdp.outcomes
        unit_rewards, misses, outcome_rewards = on_unit_scale(mdp)
        tables = (
            bits.cumulative_thresholds(mdp.probabilities),
            jnp.where(misses < _RARE, bits.TOTAL - bits.threshold(misses), bits.threshold(unit_rewards)),
            unit_rewards,
            outcomes and bits.cumulative_thresholds(outcomes.probabilities),
            outcomes and outcome_rewards,
            (outcomes or mdp).rewards,
        )
        successors, state_bits = layout.stored(mdp.successors).astype(jnp.uint32), (mdp.num_states - 1).bit_length()
        if successors.shape[-1] * state_bits <= 32:
            shifts = state_bits * jnp.arange(successors.shape[-1], dtype=jnp.uint32)
            successors = (successors << shifts[None, None]).sum(-1, dtype=jnp.uint32)
        others = successors, mdp.reward_range, reward_width(mdp), state_bits, mdp.noise
        return cls(*jax.tree.map(layout.stored, tables), *others)  # type: ignore[call-arg]

    @property
    def kind_of_rewards(self) -> str:
        """How the rewards of a slot vary, as the `rewards` argument of `Counts.empty` names it."""
        kinds = {"none": "constant" if self.outcome_rewards is None else "discrete", "bernoulli": "bernoulli"}
        return kinds.get(self.noise, "noisy") if isinstance(self.noise, str) else "noisy"

    def draw(self, layout: Layout, state: ArrayLike, action: ArrayLike, random: StepBits) -> Outcome:
        slot = layout.draw(random.move, self.move_thresholds, state, action)
        place = layout.place(state, action, slot)
        if self.successors.ndim == 3:
            successor = read(self.successors, *place)
        else:
            successor = read(self.successors, state, action) >> (self.state_bits * slot.astype(jnp.uint32))
        next_state = (successor & (2**self.state_bits - 1)).astype(int)
        if self.noise == "bernoulli":
            paid = (random.reward < read(self.pay_thresholds, *place)).astype(int)
            return Outcome(slot, next_state, paid.astype(float), paid=paid, earned=read(self.reward_range, paid))

        # A step has bits for one draw of a reward. The bits for an outcome and for a `Noise` are hashed from them.
        mean = reward = read(self.unit_rewards, *place)
        if self.outcome_rewards is not None:
            uniform = bits.as_uniform(bits.threefry(jnp.stack(random), 1, 0)[0])
            place = *place, bits.draw(uniform, self.outcome_thresholds, *place)
            reward = read(self.outcome_rewards, *place)
        noise = self._noise(state, action, reward, random)
        deviation = None if self.kind_of_rewards == "constant" else reward - mean + noise
        return Outcome(
            slot, next_state, reward + noise, None, deviation, read(self.earnings, *place) + self.width * noise
        )

    def _noise(self, state: ArrayLike, action: ArrayLike, mean: jax.Array, random: StepBits) -> jax.Array | int:
        if self.noise == "uniform":
            odd = ((random.reward >> 7) | 1).astype(int) - 2**24  # exactly symmetric, so the mean is exactly 0
            return jnp.minimum(mean, 1 - mean) * odd / 2**24
        if isinstance(self.noise, str):
            return 0
        noise = jax.tree.map(lambda table: read(table, state, action), self.noise)
        return noise.draw(bits.as_key(jnp.stack(bits.threefry(jnp.stack(random), 2, 0)))) / self.width
