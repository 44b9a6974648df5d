"""The protocol of a setting. The engine and every feature call its methods, and never check which one it is."""

import enum
import math
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core import bits
from jaxregret.core.checks import count, is_traced
from jaxregret.core.pytree import PyTree
from jaxregret.core.tables import read
from jaxregret.exact import hitting
from jaxregret.exact.batching import over_settings
from jaxregret.exact.report import ByState
from jaxregret.model.labels import Labels, shown
from jaxregret.model.mdp import MDP, as_given, require_mdp, unstacked

LONGEST_EPISODE = 10**6


class ProblemKind(enum.Enum):
    """The kinds of problem that a learner may or may not be made for."""

    AVERAGE = "the average reward of one MDP"
    CHANGING = "changing MDPs"
    EPISODIC = "episodes"
    STAGED = "episodes whose model differs by stage"
    SHORTEST_PATH = "shortest paths"


class Position(NamedTuple):
    """Where a run stands.

    Attributes:
        steps: how many steps it has taken.
        state: the current state.
        episode_start: the number of steps before the current episode.
        episodes: how many have ended, or None if the setting has none.
    """

    steps: jax.Array
    state: jax.Array
    episode_start: jax.Array
    episodes: Any = None

    @property
    def stage(self) -> jax.Array:
        """The number of steps taken in the current episode."""
        return self.steps - self.episode_start


class Step(NamedTuple):
    """A step as a setting sees it. The reward is in the MDP's units, and the time is the number of earlier steps."""

    time: jax.Array
    action: jax.Array
    reward: jax.Array
    gap: jax.Array
    ends_episode: jax.Array


class Optimum(ByState):
    """The fields that every setting's solution has, and all that your own setting needs. P is the number of phases.

    Attributes:
        values: [P, S] the optimal value of each state in each phase. A constant may be added to all of them.
        gaps: [P, S, A] the expected regret of each step: 0 for an optimal action, and inf for a masked one.
        policy: [P, S] an optimal action.
        converged: [] whether the solver found the optimum.
    """

    values: jax.Array
    gaps: jax.Array
    policy: jax.Array
    converged: jax.Array


class Setting(PyTree):
    """An MDP, and what is asked of a learner in it. It can be passed wherever an MDP can.

    A run passes through *phases*, such as the stages of an episode, and its regret is one sum: over each phase, pair
    and slot, the number of draws times the *shortfall*, which is the regret of one such step. To define a setting,
    subclass this, write `optimum` and `shortfalls`, and override any other method whose default does not fit. Each
    method is written for one problem, and those two run in double precision. docs/settings.md has a complete example.

    Attributes:
        mdp: the model. If `has_phases`, its last batch axis goes over the phases, as `phases_of` arranges.
        has_phases: whether the model differs by phase.
        kind: the `ProblemKind`, which decides which built-in learners fit. By default the learners for the average
            reward do.
        terminal: [S] which states end an episode, or None.
        length: the most steps in an episode, or None. If there is one, the phases must be its stages.
        changes: if each phase is one stretch of time, the [P − 1] times at which the next begins. Runs are then as
            fast as in one MDP, and can leap.
    """

    mdp: MDP

    has_phases = False
    kind = ProblemKind.CHANGING
    terminal = cast(Any, None)
    length = cast(Any, None)
    changes = cast(Any, None)
    _pays_by_time = False  # whether `_paid` and `_regret` take the place of the MDP's rewards and of the shortfalls
    _most_steps = cast(Any, None)

    def phase(self, position: Position) -> jax.Array | int:
        """The phase of the step from a position, counted from 0."""
        return (
            0 if self.changes is None else bits.search(position.steps, self.num_phases, lambda x: read(self.changes, x))
        )

    def ends_episode(self, position: Position) -> jax.Array | bool:
        """Whether the step that led to a position ended an episode. The run then starts anew from `start`."""
        is_last = self.length is not None and position.stage == self.length
        return is_last if self.terminal is None else is_last | read(self.terminal, position.state)

    def optimum(self) -> Any:
        """The solution, which `rg.solve` gives: an `Optimum`, or anything with its fields."""
        raise NotImplementedError(f"{type(self).__name__} must define `optimum`, which solves it")

    def shortfalls(self, optimum: Any) -> jax.Array:
        """[P, S, A, W] the regret of a step that draws each slot and earns that slot's mean reward."""
        raise NotImplementedError(f"{type(self).__name__} must define `shortfalls`, which say what regret is")

    def losses(self, optimum: Any) -> jax.Array:
        """[P, S, A] what each step adds to `gap_regret`."""
        return jnp.where(self.mask[None], optimum.gaps.reshape(-1, *self.mask.shape), 0)

    def evaluate(self, policy: Any) -> Any:
        """What `rg.evaluate` gives for a user's policy. It must take a batch too."""
        raise NotImplementedError(f"{type(self).__name__} does not define `evaluate`")

    def policy_loss(self, weights: jax.Array, optimum: Any, phase: jax.Array) -> jax.Array:
        """[] the loss of the policy that a learner answered when it stopped in `phase`.

        `weights` are the policy's [S, A] or [H, S, A] probabilities. The loss is inf if the policy needs an action that
        does not exist. With one state it is the gap of a step. Otherwise it comes from the `values` that `evaluate`
        gives for the start.
        """
        if self.num_states == 1:
            return expected_gaps(weights, read(optimum.gaps.reshape(-1, *self.mask.shape), phase))[0]
        values = (x.values.reshape(-1, self.num_states)[0] for x in (optimum, self.evaluate(weights)))
        best, earned = (jnp.where(self.start > 0, self.start * each, 0).sum() for each in values)
        loss = jnp.where(best - earned <= 4 * jnp.finfo(best.dtype).eps * abs(best), 0, best - earned)
        return jnp.where(jnp.isnan(earned), jnp.inf, loss)

    def analyze(self) -> Any:
        """What `rg.analyze` gives, for one problem or a batch. By default it is the solution."""
        return self._solved()

    def diameter(self) -> jax.Array:
        """What `rg.diameter` gives, for one problem or a batch. By default the diameter of each phase's MDP."""
        return hitting.diameter(self.mdp)

    def first_notes(self) -> Any:
        """The notes before a run's first step. Notes are what a run keeps for `readings` and `is_stuck`."""
        return None

    def note_step(self, notes: Any, step: Step) -> Any:
        """The notes after a step."""
        return notes

    def readings(self, notes: Any) -> dict[str, jax.Array]:
        """What every run records besides its regret and its episodes, by name."""
        return {}

    def is_stuck(self, notes: Any, position: Position, optimum: Any) -> jax.Array | bool:
        """Whether a run has stopped reaching a goal that it must reach."""
        return False

    def longest_episode(self, optimum: Any) -> jax.Array | int:
        """The steps after which a run that counts episodes gives up on one, and ends as `Status.UNFINISHED`."""
        return LONGEST_EPISODE + (self.length or 0)

    def check(self) -> None:
        """Raise a ValueError if the problem, or one of a batch, has no solution. Its numbers may be traced."""

    def cautions(self, optimum: Any, horizon: int) -> Iterator[str]:
        """The reasons why regret over so many steps would not measure learning here. A study warns of each."""
        return iter(())

    def policy_regret(self, policy: Any, since: int, until: int) -> float:
        """A stationary policy's expected regret between two times, or per episode if there are any. NaN if unknown."""
        return math.nan

    def _gains(self, optimum: Any) -> jax.Array | None:
        """[P, S] the gain of each state less the highest, where a run can lose gain for good."""
        return None

    def _paid(self, position: Position, action: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A step's reward, on the scale [0, 1] and in the MDP's units."""
        raise NotImplementedError

    def _regret(self, notes: Any) -> jax.Array:
        raise NotImplementedError

    def _solved(self) -> Any:
        """`optimum` for one problem or a batch."""
        return _optimum(self)

    @property
    def num_phases(self) -> int:
        return self.length or (self.mdp.batch_shape[-1] if self.has_phases else 1)

    @property
    def has_episodes(self) -> bool:
        has_own_rule = type(self).ends_episode is not Setting.ends_episode
        return has_own_rule or self.length is not None or self.terminal is not None

    @classmethod
    def _of_fields(cls, **fields: Any) -> Self:
        return object.__new__(cls)._set(**fields)

    def _set(self, **fields: Any) -> Self:
        vars(self).update(fields)
        return self

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. Nothing is validated."""
        return self._of_fields(**vars(self) | changes)

    @classmethod
    def stack(cls, settings: Sequence[Self]) -> Self:
        """A batch of settings of one kind and size."""
        if not all(isinstance(each, cls) for each in settings):
            raise TypeError(f"{cls.__name__}.stack takes a list of {cls.__name__}, got {list(settings)}")
        mdp, others = MDP.stack([each.mdp for each in settings]), [each.replace(mdp=None) for each in settings]
        if len(set(map(jax.tree.structure, others))) > 1:
            raise ValueError(f"cannot stack these settings, which are not of one kind and length: {list(settings)}")
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *others).replace(mdp=mdp)

    def unstack(self) -> list[Self]:
        """The settings along the first axis of a batch."""
        return unstacked(self)

    def unlabelled(self) -> Self:
        return self.replace(mdp=self.mdp.unlabelled())

    @property
    def phases(self) -> MDP:
        """The model of one problem as a batch over the phases, which has length 1 if they share it."""
        return self.mdp if self.has_phases else jax.tree.map(lambda table: table[None], self.mdp)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.mdp.batch_shape[:-1] if self.has_phases else self.mdp.batch_shape

    @property
    def num_states(self) -> int:
        return self.mdp.num_states

    @property
    def num_actions(self) -> int:
        return self.mdp.num_actions

    @property
    def state_labels(self) -> Labels:
        return self.mdp.state_labels

    @property
    def action_labels(self) -> Labels:
        return self.mdp.action_labels

    @property
    def mask(self) -> jax.Array:
        """[S, A] which actions exist."""
        return self.mdp.mask[..., 0, :, :] if self.has_phases else self.mdp.mask

    @property
    def start(self) -> jax.Array:
        """[S] the distribution of the first state of the run, and of each episode."""
        return self.mdp.start[..., 0, :] if self.has_phases else self.mdp.start

    @property
    def reward_range(self) -> jax.Array:
        return self.mdp.reward_range[..., 0, :] if self.has_phases else self.mdp.reward_range

    def __repr__(self) -> str:
        return self._described()

    def _described(self, *facts: str) -> str:
        if getattr(getattr(self.mdp, "mask", None), "ndim", 0) < 2:
            return f"{type(self).__name__}(...)"
        sizes, batch = (f"states={self.num_states}", f"actions={self.num_actions}"), self.batch_shape
        return f"{type(self).__name__}({', '.join([*sizes, *facts, *[f'batch={batch}'] * bool(batch)])})"


Problem: TypeAlias = MDP | Setting


def require_problem(problem: Any) -> Problem:
    return problem if isinstance(problem, Setting) else require_mdp(problem)


@over_settings
def _optimum(setting: Setting) -> Any:
    return setting.optimum()


def expected_gaps(weights: jax.Array, gaps: jax.Array) -> jax.Array:
    """[S] the mean of [S, A] gaps under a policy, or inf where it has no action."""
    return jnp.where(weights.sum(-1) > 0, jnp.where(weights > 0, weights * gaps, 0).sum(-1), jnp.inf)


def regret_of_values(optimal: Any, earned: Any) -> np.ndarray:
    """The difference of two values or gains, or 0 where it may be only rounding."""
    losses = np.asarray(optimal, float) - np.asarray(earned, float)
    return np.where(losses > 1e-5 * np.abs(optimal), losses, 0)


def mdp_of(problem: Problem) -> MDP:
    return problem.mdp if isinstance(problem, Setting) else problem


def last_states(name: str, states: Any, start: jax.Array, labels: Labels) -> jax.Array:
    """[..., S] which states end an episode, given one or a list of them, by label if there are labels."""
    listed, size = np.ravel(np.asarray(states, object)).tolist(), start.shape[-1]
    if labels and (unknown := [state for state in listed if state not in labels]):
        raise ValueError(f"{name} {unknown[0]!r} is not a state: they have the labels {reprlib.repr(labels)}")
    listed = [labels.index(state) if labels else count(name, state, minimum=0) for state in listed]
    if not listed or max(listed) >= size:
        raise ValueError(f"{name} must be one or more of the states 0 to {size - 1}, got {states!r}")
    for state in listed:
        if not is_traced(start) and np.asarray(start)[..., state].any():
            raise ValueError(f"an episode may start in state {shown(labels, state)}, so {name} cannot include it")
    with jax.ensure_compile_time_eval():
        return jnp.asarray(np.broadcast_to(np.isin(np.arange(size), listed), start.shape))


def with_zero_in_range(mdp: MDP, why: str) -> MDP:
    """The MDP with its reward range widened to hold 0, which is what is paid once an episode has ended."""
    if is_traced(mdp.reward_range):
        low, high = jnp.moveaxis(mdp.reward_range, -1, 0)
        return mdp._with(reward_range=jnp.stack([jnp.minimum(low, 0), jnp.maximum(high, 0)], -1))
    own = np.asarray(as_given(mdp).reward_range)
    wider = np.clip(own, [-np.inf, 0], [0, np.inf])
    return mdp if (wider == own).all() else with_range(mdp, wider, why)


def with_range(mdp: MDP, reward_range: np.ndarray, why: str) -> MDP:
    if mdp.noise in ("bernoulli", "uniform"):
        wanted = tuple(np.reshape(reward_range, (-1, 2))[0].tolist())
        raise ValueError(f"{why}, and {mdp.noise} noise depends on the range: build the MDP with reward_range={wanted}")
    return mdp._with_numbers(reward_range=reward_range.astype(float))
