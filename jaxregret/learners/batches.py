"""Each pair's samples, cut into batches where its count is a power of 2, as MVP and EB-SSP use them."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxregret.ingredients.epochs import is_power_of_two
from jaxregret.ingredients.experience import Experience


class Sums(NamedTuple):
    """Of some samples of each pair: their number, that of each slot, and the sums of the rewards and their squares."""

    visits: jax.Array
    moves: jax.Array
    rewards: jax.Array
    squares: jax.Array

    @classmethod
    def of(cls, experience: Experience) -> Self:
        visits, mean = experience.visits, experience.reward_mean
        return cls(visits, experience.moves, visits * mean, visits * (experience.reward_variance + mean**2))


class Batches(NamedTuple):
    """The sums of all the batches that are complete, and those of the last one."""

    complete: Sums
    last: Sums

    @classmethod
    def none(cls, experience: Experience) -> Self:
        zeros = jax.tree.map(jnp.zeros_like, Sums.of(experience))
        return cls(zeros, zeros)

    def renewed(self, experience: Experience) -> "Batches":
        """With the batches that have just become complete."""
        now = Sums.of(experience)
        is_due = is_power_of_two(now.visits) & (now.visits > self.complete.visits)

        def if_due(new: jax.Array, old: jax.Array) -> jax.Array:
            return jnp.where(jnp.expand_dims(is_due, range(is_due.ndim, new.ndim)), new, old)

        return jax.tree.map(if_due, Batches(now, jax.tree.map(jnp.subtract, now, self.complete)), self)
