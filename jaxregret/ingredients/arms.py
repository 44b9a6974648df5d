"""The statistics of a bandit's arms, in the terms that its formulas use."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core.tables import read
from jaxregret.ingredients.experience import Experience


@dataclasses.dataclass(frozen=True, repr=False)
class Arms:
    """What an `IndexRule` knows of the current state's arms, with rewards on the scale [0, 1].

    A statistic is computed only if the rule reads it.

    Attributes:
        experience: all that the learner has seen.
        memory: the state's row of each table in the rule's memory, if it keeps one.
        key: a fresh key, for a random index.
    """

    experience: Experience
    memory: Any = None
    key: Any = None

    @property
    def mask(self) -> jax.Array:
        """[A] which arms exist."""
        return read(self.experience.mask, self.experience.state)

    @property
    def visits(self) -> jax.Array:
        """[A] how often each arm was pulled, as integers."""
        return read(self.experience.visits, self.experience.state)

    @property
    def pulls(self) -> jax.Array:
        """[A] the `visits` as floats of at least 1. This is the N of the formulas."""
        return read(self.experience.samples, self.experience.state)

    @property
    def total(self) -> jax.Array:
        """[] the pulls of all arms together, as a float of at least 1. This is the t of the formulas."""
        return jnp.maximum(self.visits.sum(), 1).astype(float)

    @property
    def means(self) -> jax.Array:
        """[A] the mean of each arm's rewards, or 0 before its first."""
        return read(self.experience.reward_mean, self.experience.state)

    @property
    def variances(self) -> jax.Array:
        """[A] the variance of each arm's rewards, with N and not N − 1 as the divisor."""
        return read(self.experience.reward_variance, self.experience.state)

    @property
    def sigma(self) -> jax.Array:
        """[] the sub-Gaussian scale of a reward, for a rule with "noise" in its `knows`.

        It is 1/2 for bounded rewards, and also for heavy tails, which have no such scale.
        """
        noise = self.experience.known.noise
        return jnp.where((noise > 0) & (noise < jnp.inf), noise, 0.5)
