"""The base classes of the learners that pull the arm of highest index. Each index is one formula over `Arms`."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number
from jaxregret.core.pytree import static
from jaxregret.core.tables import read
from jaxregret.ingredients.arms import Arms
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.experience import Experience
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner

# The `_allowed_noise` of a learner that is told the sub-Gaussian scale. It is finite, since heavy tails have scale inf.
ANY_SUBGAUSSIAN = 1e30


class IndexRule(Learner):
    """A bandit learner that pulls each arm once, and from then on an arm of highest index, with ties at random.

    On an MDP with several states it runs one bandit in each. Only `index` is required.

    >>> import jaxregret as rg
    >>> import jax
    >>> class Hopeful(rg.learners.IndexRule):
    ...     def index(self, arms):
    ...         return arms.means + 1 / arms.pulls
    >>> bandit = rg.envs.bandit([0.75, 0.25], noise="none")
    >>> rg.simulate(bandit, Hopeful(), jax.random.key(0), horizon=100).visits.tolist()
    [[98, 2]]
    """

    _made_for = AVERAGE_REWARD
    _tie = 0.0  # indices that differ by at most this count as equal

    @abc.abstractmethod
    def index(self, arms: Arms) -> jax.Array:
        """[A] the index of each arm."""

    def _needs_first_pulls(self, arms: Arms) -> jax.Array | bool:
        """Whether each arm must be pulled once first. A rule with a prior can give an index to an unpulled arm."""
        return True

    def act(self, memory: Any, experience: Experience, key: jax.Array) -> jax.Array:
        arms = Arms(experience, jax.tree.map(lambda table: read(table, experience.state), memory), key)
        is_due = (arms.visits == 0) & self._needs_first_pulls(arms)
        return choose_best(key, jnp.where(is_due, jnp.inf, self.index(arms)), arms.mask, self._tie)


FAMILIES = ("auto", "bernoulli", "gaussian")


class ParametricRule(IndexRule):
    """A rule with one index for Bernoulli rewards and one for Gaussian rewards.

    The first holds for all bounded rewards, so "auto" takes the second only under unbounded noise.
    """

    family: str = static()

    knows = ("noise",)

    @property
    def _allowed_noise(self) -> Number:
        return 0 if self.family == "bernoulli" else ANY_SUBGAUSSIAN

    @abc.abstractmethod
    def bernoulli_index(self, arms: Arms) -> jax.Array: ...

    @abc.abstractmethod
    def gaussian_index(self, arms: Arms) -> jax.Array: ...

    def is_gaussian(self, arms: Arms) -> jax.Array | bool:
        return arms.experience.known.noise > 0 if self.family == "auto" else self.family == "gaussian"

    def index(self, arms: Arms) -> jax.Array:
        if isinstance(is_gaussian := self.is_gaussian(arms), bool):
            return self.gaussian_index(arms) if is_gaussian else self.bernoulli_index(arms)
        return lax.cond(is_gaussian, lambda: self.gaussian_index(arms), lambda: self.bernoulli_index(arms))
