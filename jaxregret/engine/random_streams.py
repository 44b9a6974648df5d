"""All the randomness of a run, as a function of its key, the time and the epoch's number."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxregret.core import bits
from jaxregret.core.pytree import PyTree

_START, _ENVIRONMENT, _PLANS, _ACTIONS = range(4)


class StepBits(NamedTuple):
    """The uniform integers, as from `bits.as_uniform`, that decide a step's move and its reward."""

    move: jax.Array
    reward: jax.Array


class RandomStreams(PyTree):
    """A run's key, and four independent streams from it: for the start, the steps, the plans and the actions."""

    key: jax.Array
    streams: jax.Array

    @classmethod
    def of(cls, key: jax.Array) -> Self:
        """The streams of a run whose key is given as two 32-bit words."""
        return cls(key, bits.streams(key, 4))

    def start_bits(self, time: jax.Array | None = None) -> jax.Array:
        """The uniform integer that decides the first state of the run, or of the episode that begins at `time`."""
        return bits.as_uniform(self.streams[_START, 0] if time is None else bits.bits_at(self.streams[_START], time)[0])

    def step_bits(self, times: jax.Array) -> StepBits:
        return StepBits(*map(bits.as_uniform, bits.bits_at(self.streams[_ENVIRONMENT], times)))

    def leap_stream(self, time: jax.Array) -> jax.Array:
        """The words of a key for the leaps that start at a time."""
        return jnp.stack(bits.bits_at(bits.streams(self.streams[_ENVIRONMENT], 1)[0], time))

    def plan_key(self, time: jax.Array) -> jax.Array:
        return bits.as_key(jnp.stack(bits.bits_at(self.streams[_PLANS], time)))

    def action_stream(self, epoch: ArrayLike) -> jax.Array:
        """The words of the key for an epoch's actions. `bits_at(stream, t)` gives the key of the action at time t."""
        return jnp.stack(bits.bits_at(self.streams[_ACTIONS], jnp.asarray(epoch)))

    def action_key(self, epoch: ArrayLike, time: jax.Array) -> jax.Array:
        return bits.as_key(jnp.stack(bits.bits_at(self.action_stream(epoch), time)))
