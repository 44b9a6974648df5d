"""What a measure sees of a run."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.engine.environment import Environment, History
from jaxregret.engine.random_streams import RandomStreams
from jaxregret.ingredients.experience import Experience
from jaxregret.learners.protocol import Learner
from jaxregret.settings.setting import Setting


@dataclasses.dataclass(frozen=True, repr=False)
class View:
    """What a measure sees of a run at one moment. A property that it does not read is never computed.

    Attributes:
        experience: the statistics as the learner sees them, so with rewards on the scale [0, 1].
        memory: the learner's memory. For a `ModelBased` learner it holds the current `plan`.
        learner: the learner.

    >>> import jaxregret as rg
    >>> import jax
    >>> class Tried(rg.measures.Measure):
    ...     def read(self, notes, view):
    ...         return (view.experience.visits > 0).sum()  # how many pairs were played
    >>> bandit, learner = rg.envs.bandit([0.75, 0.25], noise="none"), rg.learners.fixed([1])
    >>> rg.simulate(bandit, learner, jax.random.key(0), horizon=4, measures={"n": Tried()}).measures["n"].tolist()
    [1, 1, 1, 1]
    """

    experience: Experience
    memory: Any
    learner: Learner
    _environment: Environment
    _history: History
    _streams: RandomStreams
    _is_done: Any

    @property
    def mdp(self) -> Any:
        """The true MDP, or the setting if the run was given one."""
        return self._environment.problem

    @property
    def setting(self) -> Setting:
        """The setting of the run. For a plain MDP it is `AverageReward`."""
        return self._environment.setting

    @property
    def solution(self) -> Any:
        """What `solve` gives for the problem."""
        return self._environment.solution

    @property
    def key(self) -> jax.Array:
        """The key of the run."""
        return bits.as_key(self._streams.key)

    @property
    def phase(self) -> jax.Array:
        """[] the phase of the next step: its stage in an episode, or which of the changing MDPs holds."""
        return jnp.asarray(self.setting.phase(self._history.position))

    @property
    def regret(self) -> jax.Array:
        """[] the regret so far, in the MDP's reward units."""
        return self._environment.regrets(self._history, self._streams)[0]

    @property
    def gap_regret(self) -> jax.Array:
        """[] the sum of the gaps of the steps so far, in the MDP's reward units."""
        return self._environment.regrets(self._history, self._streams)[1]

    @property
    def visits_by_phase(self) -> jax.Array:
        """[P, S, A] how often each pair was played in each phase. A plain MDP has one phase."""
        return self._environment.counts_by_phase(self._history).visits

    def gaps_played(self, function: Callable[[jax.Array], jax.Array]) -> jax.Array:
        """[] the sum over the steps so far of a function of each step's gap. The function gets all [P, S, A] gaps."""
        visits = self.visits_by_phase
        return jnp.where(visits > 0, visits * function(self.solution.gaps.reshape(visits.shape)), 0).sum()

    @property
    def reward_mean(self) -> jax.Array:
        """[S, A] the mean of the rewards seen, in the MDP's units, or 0 before the first."""
        (low, high), mean = self.setting.reward_range, self.experience.reward_mean
        return jnp.where(self.experience.visits > 0, low * (1 - mean) + high * mean, 0)
