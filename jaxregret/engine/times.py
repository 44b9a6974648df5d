"""The clock of a run: the times at which it is recorded, and what they count."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import count, flag, is_traced
from jaxregret.core.double_precision import widened
from jaxregret.core.pytree import PyTree, Tree, static
from jaxregret.model.mdp import MDP, renormalised
from jaxregret.settings.setting import Position, Setting

Times: TypeAlias = int | Sequence[float] | np.ndarray | jax.Array

MOST_TIMES = 10**6
LONGEST_LEAP = 4 * 10**15  # a leap counts in floats, which are exact up to 2**53


class Stop(NamedTuple):
    """Where a round of steps ends at the latest: at a number of steps, and perhaps at a number of episodes."""

    steps: jax.Array
    episodes: Any = None

    def is_ahead(self, position: Position) -> jax.Array:
        is_early = position.steps < self.steps
        return is_early if self.episodes is None else is_early & (position.episodes < self.episodes)


class Clock(PyTree):
    """When a run is recorded, and how it gets from one of those times to the next.

    Attributes:
        times: [K] the recorded times. The run ends at the last.
        unit: whether they count "steps" or "episodes".
        leap: whether the run draws the counts of each epoch at once, in place of single steps.
    """

    times: Any
    unit: str = static(default="steps")
    leap: bool = static(default=False)

    @classmethod
    def of(cls, horizon: float | None, episodes: float | None, times: Times, leap: bool = False) -> "Clock":
        """The clock that a user's arguments describe."""
        if (horizon is None) == (episodes is None):
            raise TypeError("give the length of a run either as horizon=, in steps, or as episodes=, and not as both")
        clock = cls(None, "steps" if episodes is None else "episodes", flag("leap", leap))
        with clock.precision():
            end = count("episodes", episodes) if horizon is None else horizon
            return clock.replace(times=recording_times(end, times, leap=clock.leap))

    @property
    def end(self) -> int:
        return int(self.times[-1])

    @property
    def depends_on_times(self) -> bool:
        """Whether the recorded times change a run. It can then pause only at one of them, and has no single steps."""
        return self.leap

    def pauses_after(self, now: int) -> range | np.ndarray:
        """The later times at which a run can pause."""
        return self.times[self.times > now] if self.leap else range(now + 1, self.end + 1)

    def precision(self) -> contextlib.AbstractContextManager:
        """The context in which all work on this clock's runs must be done. It turns on 64 bits if they leap."""
        return jax.enable_x64() if self.leap else contextlib.nullcontext()

    def in_precision(self, tree: Tree) -> Tree:
        """A problem, a learner or measures, with their numbers converted to the precision of this clock's runs."""
        if not self.leap:
            return tree
        return jax.tree.map(
            lambda x: renormalised(x) if isinstance(x, MDP) else x, widened(tree), is_leaf=lambda x: isinstance(x, MDP)
        )

    def most_steps(self, setting: Setting) -> Any:
        """The horizon in steps, or None if the episodes have no limit on their length."""
        return self.times[-1] if self.unit == "steps" else setting.length and self.times[-1] * setting.length

    def now(self, position: Position) -> jax.Array:
        return position.steps if self.unit == "steps" else position.episodes

    def stop(self, position: Position, time: jax.Array, longest_episode: jax.Array | int) -> Stop:
        """The `Stop` for a run on its way to a time.

        If the times count episodes, the stop also limits the current episode to `longest_episode` steps. A run that has
        reached that limit gives up.
        """
        if self.unit == "steps":
            return Stop(time)
        room = jnp.iinfo(position.steps.dtype).max - position.episode_start
        return Stop(position.episode_start + jnp.minimum(longest_episode, room), time)


def recording_times(horizon: float, times: Times, *, leap: bool = False) -> np.ndarray:
    """[K] increasing times that end at the horizon. `times` is either their number or a list of them."""
    horizon = count("horizon", horizon)
    if leap and horizon > LONGEST_LEAP:
        raise ValueError(f"horizon {horizon} is above the limit of {LONGEST_LEAP:.0e} for leap=True")
    longest = np.iinfo(jax.dtypes.canonicalize_dtype(int)).max
    if horizon > longest:
        raise ValueError(
            f"horizon {horizon} is above the limit of {longest}; under jax.enable_x64 it is 2**63 - 1, "
            f"and leap=True reaches {LONGEST_LEAP:.0e} quickly"
        )
    if is_traced(times):
        raise TypeError("times fix the shape of arrays, so they cannot be traced: use a list or a NumPy array")
    size = min(count("times", times), horizon) if np.ndim(times) == 0 else np.size(times)
    if size > MOST_TIMES:
        raise ValueError(f"{size} recorded times are above the limit of {MOST_TIMES}; ask for a trajectory instead")
    if np.ndim(times) == 0:
        # Round times let a longer run continue a shorter one. A run that leaps cannot, as it depends on all its times.
        return spread_times(horizon, size) if leap else _round_times(horizon, size)
    chosen = np.asarray(times, float)
    bad = ~((chosen >= 1) & (chosen <= horizon) & (chosen == np.floor(chosen)))
    if bad.any():
        raise ValueError(f"times must be whole numbers from 1 to the horizon {horizon}, got {chosen[bad][0]:g}")
    return np.union1d(chosen.astype(np.int64), [horizon])


def _round_times(horizon: int, size: int) -> np.ndarray:
    """The horizon, and the earlier times that come first in one fixed order of all whole numbers.

    The order does not depend on the horizon. So a longer run records no early time that a shorter one left out, and
    can go on from where that ended. For a logarithmic axis, it starts with the powers of 10 and the first few multiples
    of each round number. For a linear axis, the other multiples follow, those of the largest number first.
    """
    powers = [10**exponent for exponent in reversed(range(len(str(horizon))))]
    steps = [step for power in powers for step in (5 * power, 5 * power // 2, power) if step < horizon and step != 2]
    multiples = [step * np.arange(1, min(size, (horizon - 1) // step) + 1) for step in steps]
    first = np.array([t for t in (1, *powers) if t < horizon], np.int64)
    ordered = np.concatenate([first, *(each[: size // 33] for each in multiples), *multiples])
    return np.union1d(ordered[np.sort(np.unique(ordered, return_index=True)[1])[: size - 1]], [horizon])


def spread_times(horizon: int, size: int) -> np.ndarray:
    """Times evenly spaced in the mean of their positions on a linear and on a logarithmic axis."""
    fine = np.geomspace(1, horizon, 4096)
    position = (np.linspace(0, 1, len(fine)) + (fine - 1) / max(horizon - 1, 1)) / 2
    ideal = np.round(np.interp(np.linspace(0, 1, size), position, fine)).astype(np.int64)
    # Early times round to the same integer, so each is pushed past the one before.
    index = np.arange(size)
    spread = np.clip(np.maximum.accumulate(ideal - index), 1, horizon - size + 1) + index
    return np.append(spread[:-1], horizon)
