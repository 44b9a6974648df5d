"""The learning curves of textbooks. Each is a mean since the last recorded time, and a higher value is better."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.pytree import select
from jaxregret.core.sums import RunningSum
from jaxregret.engine.measures import Measure
from jaxregret.engine.view import View
from jaxregret.ingredients.experience import Transition
from jaxregret.settings.average import as_setting


def _increments(totals: jax.Array) -> jax.Array:
    """How much the totals grew from each recorded time to the next. The first is counted from 0."""
    return jnp.diff(totals, prepend=0)


def _last_with_value(has_value: jax.Array) -> jax.Array:
    """The index of the last recorded time that has a value, up to each recorded time."""
    return lax.cummax(jnp.where(has_value, jnp.arange(len(has_value)), 0))


class OptimalActions(Measure):
    def read(self, notes: None, view: View) -> tuple[jax.Array, jax.Array]:
        return view.gaps_played(lambda gaps: gaps <= 0), view.experience.steps

    def finish(self, notes: None, readings: tuple[jax.Array, jax.Array], view: View) -> jax.Array:
        optimal, steps = map(_increments, readings)
        shares = optimal / steps
        return (
            shares if view._is_done is None else jnp.where(view._is_done, shares[_last_with_value(steps > 0)], shares)
        )


class _Returns(NamedTuple):
    """The sum of the rewards of all steps so far, and the sum over the finished episodes alone."""

    earned: RunningSum
    finished: RunningSum


class EpisodeReturn(Measure):
    def prepare(self, mdp: Any, solution: Any) -> Self:
        if not as_setting(mdp).has_episodes:
            raise ValueError(
                "episode_return needs a setting in which episodes end, such as Episodic(mdp, length=) or "
                "ShortestPath(mdp)"
            )
        return self

    def init(self, view: View) -> _Returns:
        return _Returns(RunningSum.full(()), RunningSum.full(()))

    def on_step(self, notes: _Returns, view: View, transition: Transition) -> _Returns:
        earned = notes.earned.add(amount=transition.reward)
        return _Returns(earned, select(view.experience.episode_ended, earned, notes.finished))

    def read(self, notes: _Returns, view: View) -> tuple[Any, ...]:
        return notes.finished.total, notes.finished.remainder, view.experience.episodes

    def finish(self, notes: _Returns, readings: tuple[jax.Array, ...], view: View) -> jax.Array:
        total, remainder, episodes = map(_increments, readings)
        # The totals are NaN once a run has given up on an episode, and no earlier return may stand for those times.
        return jnp.where(episodes > 0, (total + remainder) / episodes, jnp.nan)[
            _last_with_value((episodes > 0) | jnp.isnan(total))
        ]


def optimal_actions() -> Measure:
    """The share of the steps since the last recorded time that played an optimal action, which is one without a gap.

    >>> import jaxregret as rg
    >>> import jax
    >>> bandit, learner = rg.envs.bandit([0.75, 0.25], noise="none"), rg.learners.explore_then_commit(pulls=5)
    >>> measures = {"optimal": rg.measures.optimal_actions()}
    >>> run = rg.simulate(bandit, learner, jax.random.key(0), horizon=20, times=[10], measures=measures)
    >>> run.measures["optimal"].tolist()
    [0.5, 1.0]
    """
    return OptimalActions()


def episode_return() -> Measure:
    """The mean return of the episodes that have ended since the last recorded time, in the MDP's units.

    A return is the plain sum of an episode's rewards. If no episode has ended since, the value before is repeated, and
    until the first has ended it is NaN. Neither happens if the recorded times count `episodes=`.

    >>> import jaxregret as rg
    >>> import jax
    >>> problem = rg.Episodic(rg.envs.bandit([0.75, 0.25], noise="none"), length=4)
    >>> measures = {"return": rg.measures.episode_return()}
    >>> run = rg.simulate(problem, rg.learners.fixed([0]), jax.random.key(0), episodes=2, measures=measures)
    >>> run.measures["return"].tolist()
    [3.0, 3.0]
    """
    return EpisodeReturn()
