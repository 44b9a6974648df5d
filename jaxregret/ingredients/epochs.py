"""Epoch rules: when a learner drops its policy and plans again."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, one_of
from jaxregret.core.tables import read
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.ingredient import Ingredient


class EpochRule(Ingredient, abc.ABC):
    """Sets limits at the start of each epoch, and checks them after each step.

    >>> import jaxregret as rg
    >>> class EveryHundredSteps(rg.ingredients.EpochRule):
    ...     def begin(self, experience, previous):
    ...         return experience.steps + 100
    ...     def is_over(self, limits, experience, state, action):
    ...         return experience.steps >= limits
    >>> rg.learners.ucrl2().replace(epochs=EveryHundredSteps()).epochs
    EveryHundredSteps()
    """

    looks_back = False  # whether `is_over` gets the pair just played, in place of the pair about to be played

    steps_per_block = 32  # this affects only speed: lower it if epochs last a few steps

    @abc.abstractmethod
    def begin(self, experience: Experience, previous: Any) -> Any:
        """The limits of an epoch that starts now, given those of the one before. At time 0, `previous` is None."""

    @abc.abstractmethod
    def is_over(self, limits: Any, experience: Experience, state: jax.Array, action: jax.Array) -> jax.Array:
        """[] whether the epoch ends before this pair is played again.

        This runs at every step, so read single entries and not whole tables.
        """


class CountingRule(EpochRule):
    """End the epoch before playing a pair whose visits have reached its entry in the [S, A] limits."""

    def is_over(self, limits: jax.Array, experience: Experience, state: jax.Array, action: jax.Array) -> jax.Array:
        return read(experience.visits, state, action) >= read(limits, state, action)


class Doubling(CountingRule):
    """End the epoch when a pair's count would more than double.

    With N its count at the start of the epoch, a pair may be played max(1, N) times within it.

    There are at most S A log₂(8 T / (S A)) epochs in T ≥ S A steps (Jaksch, Ortner and Auer 2010).
    """

    def begin(self, experience: Experience, previous: Any) -> jax.Array:
        return _capped_sum(experience.visits, jnp.maximum(experience.visits, 1))


class EveryStep(EpochRule):
    """Plan again after every step. For an optimistic learner this can make the regret linear: see `envs.switching`."""

    steps_per_block = 1

    def begin(self, experience: Experience, previous: None) -> None:
        return None

    def is_over(self, limits: None, experience: Experience, state: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.array(True)


class EveryEpisode(Doubling):
    """Plan again before each episode.

    Where episodes have no fixed length, a bad policy may never end one. There the epoch also ends as in `Doubling`.
    """

    steps_per_block = 8

    def is_over(self, limits: jax.Array, experience: Experience, state: jax.Array, action: jax.Array) -> jax.Array:
        has_length = experience._counts_by_stage is not None
        return experience.episode_ended | (not has_length and super().is_over(limits, experience, state, action))


class VanishingMultiplicative(CountingRule):
    """End the epoch before playing a pair whose count exceeds (1 + f) max(1, N), N being the count at its start.

    Here f = min(1, scale·√(log(1 + t) / t)) at the epoch's start t; override `growth` for another f. Bad policies
    are dropped far sooner than under doubling, at the price of about √T plans (Boone and Gaujal, COLT 2025).
    """

    scale: Number = 1.0

    def growth(self, time: jax.Array) -> jax.Array:
        return self.scale * jnp.sqrt(jnp.log1p(time) / time)

    def begin(self, experience: Experience, previous: Any) -> jax.Array:
        counts = jnp.maximum(experience.visits, 1)
        allowance = jnp.minimum((self.growth(experience.time) * counts).astype(int), counts)
        return _capped_sum(_capped_sum(counts, allowance), 1)


class PowersOfTwo(EpochRule):
    """End the epoch once the count of the pair just played is 1, 2, 4, ..."""

    looks_back = True

    def begin(self, experience: Experience, previous: None) -> None:
        return None

    def is_over(self, limits: None, experience: Experience, state: jax.Array, action: jax.Array) -> jax.Array:
        return is_power_of_two(read(experience.visits, state, action))


def is_power_of_two(counts: jax.Array) -> jax.Array:
    return (counts > 0) & (counts & (counts - 1) == 0)


class _Episode(NamedTuple):
    start: jax.Array
    previous_length: jax.Array
    doubled: jax.Array


class DynamicEpisodes(EpochRule):
    """TSDE's rule: end the epoch once it is one step longer than the last, or once a count has more than doubled.

    The epoch before the first counts as one step long. There are O(√(S A T log T)) epochs (Ouyang et al. 2017).
    """

    looks_back = True

    def begin(self, experience: Experience, previous: _Episode | None) -> _Episode:
        length = jnp.ones((), int) if previous is None else jnp.maximum(experience.steps - previous.start, 1)
        return _Episode(experience.steps, length, _capped_sum(experience.visits, experience.visits))

    def is_over(self, limits: _Episode, experience: Experience, state: jax.Array, action: jax.Array) -> jax.Array:
        is_longer = experience.steps - limits.start > limits.previous_length
        return is_longer | (read(experience.visits, state, action) > read(limits.doubled, state, action))


_RULES: dict[str, type[EpochRule]] = {
    "doubling": Doubling,
    "vanishing": VanishingMultiplicative,
    "dynamic": DynamicEpisodes,
    "every_step": EveryStep,
}


def as_epoch_rule(epochs: EpochRule | str) -> EpochRule:
    """Return the epoch rule that a user gave, either as an `EpochRule` or by name."""
    if isinstance(epochs, EpochRule):
        return epochs
    if not isinstance(epochs, str):
        raise TypeError(f"epochs must be an EpochRule, such as Doubling(), or one of {list(_RULES)}, got {epochs!r}")
    return _RULES[one_of("epoch rule", epochs, _RULES)]()


def _capped_sum(counts: jax.Array, more: jax.Array | int) -> jax.Array:
    """Add to some counts, but stop at the largest integer so that the sum cannot wrap around."""
    return counts + jnp.minimum(more, jnp.iinfo(counts.dtype).max - counts)
