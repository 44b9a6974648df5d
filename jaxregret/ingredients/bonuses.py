"""Bonuses: what a learner adds to its estimate of an action's value, so that it explores.

In the formulas, n is `samples`, m is `steps_left`, H is `length`, and a run has T = K H steps.
"""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number
from jaxregret.core.tables import gather, row_sum
from jaxregret.ingredients.confidence.protocol import WithRadius, log_over
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.ingredient import Ingredient
from jaxregret.ingredients.rows import Rows


def mean_and_variance(rows: Rows, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean and the variance of the next state's value in each row, given the [S] values."""
    reached = gather(values, rows.successors)
    mean = row_sum(rows.probabilities * reached)
    return mean, row_sum(rows.probabilities * (reached - mean[..., None]) ** 2)


@dataclasses.dataclass(frozen=True)
class Backup:
    """What a learner knows as it computes Q = r̂ + p̂·V + bonus for some pairs. Rewards are on the scale [0, 1].

    The arrays are [S, A] in a plan, and hold one state or one pair in a learner that updates at each step.

    Attributes:
        experience: the `Experience` of the whole run, with its sizes, its time and what the learner was told.
        samples: the number of samples behind each estimate, as floats of at least 1.
        reward_mean, reward_variance: the mean and the variance of the rewards in the samples.
        value_variance: the variance of the next state's value over the samples.
        length, steps_left: [] H, and the steps left in the episode, this one included. In `eb_ssp` both are its B.
        more: further attributes, which only some learners have. `ucbvi` has the `stage`, the estimated `rows` and
            the number of `pairs` that it estimates. `rlsvi` has the `visits`, and the `episode`, counted from 1.
    """

    experience: Experience
    samples: jax.Array
    reward_mean: jax.Array
    reward_variance: jax.Array
    value_variance: jax.Array
    length: Number
    steps_left: Number
    more: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __getattr__(self, name: str) -> Any:
        if name not in (more := vars(self).get("more", {})):
            valid = ", ".join(each for each in (*vars(self), *more) if each != "more")
            raise AttributeError(f"the bonus reads backup.{name}, but the backup of this learner has only {valid}")
        return more[name]


class Bonus(Ingredient, abc.ABC):
    """A formula for the bonus of each pair in a `Backup`. It is also the size of the noise in `rlsvi`.

    >>> import jaxregret as rg
    >>> class Root(rg.ingredients.Bonus):
    ...     def __call__(self, backup):
    ...         return backup.steps_left / backup.samples**0.5
    >>> rg.learners.ucbvi(bonus=Root()).bonus
    Root()
    """

    @abc.abstractmethod
    def __call__(self, backup: Backup) -> jax.Array: ...


class SimpleBonus(Bonus):
    """1/√n + m/n, which the experiments of Ménard, Domingues, Shang and Valko (2021) give to every learner."""

    def __call__(self, backup: Backup) -> jax.Array:
        return lax.rsqrt(backup.samples) + backup.steps_left / backup.samples


class HalfBonus(Bonus):
    """m / (2 √n), which the experiments of Tiapkin et al. (2022) give to UCBVI."""

    def __call__(self, backup: Backup) -> jax.Array:
        return backup.steps_left / 2 * lax.rsqrt(backup.samples)


class RLSVIHalf(Bonus):
    """The noise of `rlsvi(deviation="half")`: m / (2 √n), and m for a pair that has not been played."""

    def __call__(self, backup: Backup) -> jax.Array:
        return jnp.where(backup.visits == 0, backup.steps_left, backup.steps_left / 2 / jnp.sqrt(backup.samples))


class RLSVIPaper(Bonus):
    """The noise of `rlsvi(deviation="paper")`, which grows with the number of the episode."""

    def __call__(self, backup: Backup) -> jax.Array:
        mask, length = backup.experience.mask, backup.length
        beta = len(mask) * length**3 * (math.log(2 * length * mask.size) + jnp.log(backup.episode)) / 2
        return jnp.sqrt(beta / (backup.visits + 1))


class TheoremBonus(Bonus, WithRadius):
    """A bonus whose theorem fails with probability δ. Each formula is in the docstring of the bonus's learner."""

    knows: ClassVar[tuple[str, ...]] = ("horizon",)


class UCBVIHoeffding(TheoremBonus):
    """The bonus of `ucbvi(bonus="hoeffding")`, which depends on the counts alone."""

    def __call__(self, backup: Backup) -> jax.Array:
        log = log_over(5.0 * backup.pairs * backup.experience.known.horizon, self.delta)
        return self.scale * (7 * backup.length * log / jnp.sqrt(backup.samples))


class UCBVIBernstein(TheoremBonus):
    """The bonus of `ucbvi(bonus="bernstein")`, which shrinks with the variance of the next value."""

    def __call__(self, backup: Backup) -> jax.Array:
        experience, samples, length, later = backup.experience, backup.samples, backup.length, backup.stage + 1
        (states, actions), (successors, frequencies) = experience.mask.shape, backup.rows
        log = log_over(5.0 * backup.pairs * experience.known.horizon, self.delta)
        arrivals = jnp.where(later < length, row_sum(experience.at_stage(later).visits), 0)
        errors = jnp.minimum(100**2 * length**3 * states**2 * actions * log**2 / arrivals, length**2)
        correction = row_sum(frequencies * gather(errors, successors))
        bernstein = jnp.sqrt(8 * log * backup.value_variance / samples) + 14 * length * log / (3 * samples)
        return self.scale * (bernstein + jnp.sqrt(8 * correction / samples))


class MVPBernstein(TheoremBonus):
    """The bonus of `mvp`, which shrinks with the variances of the reward and of the next value."""

    def __call__(self, backup: Backup) -> jax.Array:
        horizon, samples = jnp.maximum(backup.experience.known.horizon, backup.length), backup.samples
        log = log_over(200.0 * backup.experience.mask.size * horizon, self.delta) + jnp.log(horizon)
        spread = 460 / 9 * jnp.sqrt(backup.value_variance) + jnp.sqrt(8 * backup.reward_variance)
        return self.scale * (spread * jnp.sqrt(log / samples) + 544 / 9 * backup.length * log / samples)


class UCBQHoeffding(TheoremBonus):
    """The bonus of `ucb_q(bonus="hoeffding")`, which is added to the target of each update."""

    def __call__(self, backup: Backup) -> jax.Array:
        log = log_over(1.0 * backup.experience.mask.size * backup.experience.known.horizon, self.delta)
        return self.scale * jnp.sqrt(backup.length**3 * log / backup.samples)


class UCBQBernstein(TheoremBonus):
    """The B_n of `ucb_q(bonus="bernstein")`, which is twice the weighted sum of the bonuses of all n updates."""

    def __call__(self, backup: Backup) -> jax.Array:
        pairs, samples, length = backup.experience.mask.size, backup.samples, backup.length
        log = log_over(1.0 * pairs * backup.experience.known.horizon, self.delta)
        first = jnp.sqrt(length * (backup.value_variance + length) * log / samples)
        total = self.scale * (first + math.sqrt(length**7 * pairs) * log / samples)
        return jnp.minimum(total, UCBQHoeffding(self.delta, self.scale)(backup))


class UCBMQBernstein(TheoremBonus):
    """The bonus of `ucbmq(bonus="bernstein")`. It reads sums that only that learner keeps."""

    def __call__(self, backup: Backup) -> jax.Array:
        length, episodes = backup.length, jnp.maximum(backup.experience.known.horizon / backup.length, 2)
        log = log_over(32 * math.e * length * backup.experience.mask.size * (2 * episodes + 1), self.delta)
        later_terms = 53 * length**3 * log * jnp.log(episodes) + backup.momenta / (length * jnp.log(episodes))
        return self.scale * (2 * jnp.sqrt(backup.squares * log) + later_terms) / backup.samples


class EBSSPBernstein(TheoremBonus):
    """The bonus of `eb_ssp`. Its terms in 1/√n are multiplied by `scale`, and its other terms by scale²."""

    knows = ()

    def __call__(self, backup: Backup) -> jax.Array:
        return self._of_variance(backup)(backup.value_variance)

    def _of_variance(self, backup: Backup) -> Callable[[jax.Array], jax.Array]:
        """The bonus as a function of the next value's variance, which is all that changes from sweep to sweep."""
        states, samples, bound = backup.states, backup.samples, backup.length
        events = 12 * (states * backup.experience.num_actions) * (states + 1)
        rate = self.scale**2 * (log_over(events, self.delta) + 2 * jnp.log(samples)) / samples
        fixed = jnp.sqrt(backup.costs * rate) + self.scale * bound * jnp.sqrt((states + 1) * rate / samples)
        fixed *= math.sqrt(8)
        return lambda variance: jnp.maximum(6 * jnp.sqrt(variance * rate), 36 * bound * rate) + fixed
