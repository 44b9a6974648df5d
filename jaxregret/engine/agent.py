"""A learner that is called one step at a time, for an environment outside JAX."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxregret.core import bits
from jaxregret.core.checks import count, number
from jaxregret.core.limits import check_slots
from jaxregret.core.programs import kept
from jaxregret.core.pytree import PyTree, strongly_typed
from jaxregret.engine import calls
from jaxregret.engine.cautions import check_runs
from jaxregret.engine.environment import environment_of, with_episodes
from jaxregret.engine.random_streams import RandomStreams
from jaxregret.engine.result import Status
from jaxregret.engine.times import Clock
from jaxregret.ingredients.counts import Counts, CountsByStage, Outcome
from jaxregret.ingredients.experience import Experience, Known, Transition
from jaxregret.ingredients.rows import Layout
from jaxregret.learners.protocol import Learner, require_learner
from jaxregret.model.labels import Label
from jaxregret.model.mdp import MDP
from jaxregret.model.validation import is_in_range
from jaxregret.settings.average import as_setting
from jaxregret.settings.episodic import Episodic
from jaxregret.settings.setting import Position, Problem, Setting, last_states
from jaxregret.settings.shortest_path import ShortestPath

_Counts: TypeAlias = tuple[Counts, Any]  # the counts of the whole run, and the counts by stage if there are stages


class Agent:
    """A learner that is asked for one action at a time, and is then told the reward and the next state.

    It draws from its key as `simulate` does, so on the transitions of a simulated run it takes that run's actions.

    Args:
        learner: such as `learners.ucrl2()`.
        key: for the learner's random choices.
        states, actions: how many there are. They are numbered from 0.
        reward_range: (low, high), which must hold every reward. By default (0, 1).
        mask: [S, A] booleans, False where an action does not exist.
        length, terminal: the most steps in an episode, and the states that end one. With a length the setting is
            `Episodic`, and with only terminal states it is a `ShortestPath` to them.
        mdp: the environment's model or setting, in place of all of the above. The learner is told only what its
            `knows` names. If the MDP has labels, `act` and `observe` take and return labels.
        horizon, episodes: the length of the run, for a learner that must know it.

    Attributes:
        memory: the learner's memory, or None before the first `act`.
        epochs: how many plans the learner has made.
        status: has `Status.PLANNER_NOT_CONVERGED` if the planner failed to converge in some epoch.

    >>> import jaxregret as rg
    >>> import jax
    >>> agent = rg.Agent(rg.learners.fixed([1, 0]), jax.random.key(0), states=2, actions=2)
    >>> agent.act(0)
    1
    >>> agent.observe(0.5, 1)
    >>> agent.act(1)
    0
    """

    def __init__(
        self,
        learner: Learner,
        key: jax.Array,
        *,
        states: int | None = None,
        actions: int | None = None,
        reward_range: ArrayLike | Sequence[float] | None = None,
        mask: ArrayLike | Sequence[Any] | None = None,
        length: int | None = None,
        terminal: int | Sequence[int] | None = None,
        mdp: Problem | None = None,
        horizon: float | None = None,
        episodes: float | None = None,
    ) -> None:
        sizes, knows = (states, actions, reward_range, mask, length, terminal), set(require_learner(learner).knows)
        if mdp is not None and any(argument is not None for argument in sizes):
            raise TypeError("the mdp fixes states, actions, reward_range, mask and episodes: pass either mdp= or those")
        setting = _dummy_setting(*sizes) if mdp is None else as_setting(mdp)
        if (words := bits.as_words(key)).ndim > 1 or setting.batch_shape:
            raise ValueError("an agent takes one key and one MDP, not a batch")
        if horizon is None and episodes is None and "horizon" in knows:
            raise ValueError(f"{learner.name} must be told the horizon: pass horizon=")
        self._stops = learner._stops_in(setting)
        if mdp is None and (of_model := sorted(learner._needs_in(setting) - {"horizon", "reward_range", "noise"})):
            raise ValueError(f"{learner.name} must be told the {' and '.join(of_model)}: pass mdp=")
        clock = Clock.of(1 if horizon is None and episodes is None else horizon, episodes, 1)
        check_runs(setting, [learner], clock.replace(times=np.ones(1, int)))
        model, states = jax.device_get(setting.phases), setting.num_states
        self._successors, self._possible = model.successors[0], (model.probabilities > 0).any(0)
        if mdp is None:
            self._successors = np.broadcast_to(np.arange(states), (*setting.mask.shape, states))
            self._possible = np.broadcast_to(True, self._successors.shape)
        self._mask, self._is_bounded = model.mask[0], isinstance(model.noise, str)
        self._terminal = np.zeros(states, bool) if setting.terminal is None else np.asarray(setting.terminal)
        self._low, self._high = setting.reward_range.tolist()
        self._numbers = {label: state for state, label in enumerate(setting.state_labels or range(states))}
        self._state_labels, self._action_labels = list(self._numbers), model.action_labels or range(model.num_actions)
        environment = environment_of(setting) if knows - {"horizon"} else None
        self._run = _Run(
            learner, RandomStreams.of(words), setting.unlabelled(), jnp.asarray(self._successors), environment, clock
        )
        shape, stages = self._successors.shape, setting.length
        self._counts = Counts.empty(shape, "arbitrary"), stages and Counts.empty((stages, *shape), "arbitrary")
        self._position: Any = Position(0, 0, 0, 0 if setting.has_episodes else None)  # type: ignore[arg-type]
        self._action: int | None = None
        self._last_step: tuple[Any, Transition] | None = None  # the memory before that step, and the step
        self._first_state, self._epoch_over = 0, True
        self.memory: Any = None
        self.epochs, self.status = 0, Status.OK

    def __repr__(self) -> str:
        facts = f"steps={self._position.steps}, epochs={self.epochs}, status={self.status.name}"
        return f"Agent({self._run.learner.name}, {facts})"

    @property
    def experience(self) -> Experience:
        """The statistics so far, as the learner sees them."""
        return _experience(self._run, self._counts, self._position)

    @property
    def is_done(self) -> bool:
        """Whether the learner has its answer. Read it between steps. The agent can still act after it is done."""
        return self._stops and bool(self._done_and_answer()[0])

    @property
    def answer(self) -> Any:
        """The arm, the policy or the model that a learner which stops would answer now."""
        if not self._stops:
            raise AttributeError(f"{self._run.learner.name} has no answer, since it never stops")
        return self._done_and_answer()[1]

    def _done_and_answer(self) -> tuple[Any, Any]:
        """Whether the learner is done, and its answer.

        As in a simulated run, a plan that is due is made first, unless the last step has already ended the run.
        """
        where = self._run, self._counts, self._position
        memory = self.memory if self.epochs else _init(*where)
        found = _done_and_answer(*where, memory)
        return (
            _done_and_answer(*where, _plan(*where, memory)[0])
            if self._epoch_over and not (found[0] and self.epochs)
            else found
        )

    def act(self, state: Label) -> Any:
        """The action to play in a state, which need not be where the last step led. It plans first if that is due."""
        here, self._action = self._state_number("state", state), None
        if self._terminal[here]:
            raise ValueError(f"state {state!r} ends an episode: reset the environment, and pass its first state")
        has_moved, self._position = here != self._position.state, self._position._replace(state=here)
        if self._position.stage == 0:
            self._first_state = here
            if has_moved:
                self._learn()
        if not self.epochs:
            self.memory = _init(self._run, self._counts, self._position)
        if self._epoch_over:
            self.memory, converged = _plan(self._run, self._counts, self._position, self.memory)
            self.epochs, self._epoch_over = self.epochs + 1, False
            self.status |= Status.OK if converged else Status.PLANNER_NOT_CONVERGED
        self._last_step, action = None, int(_act(self._run, self._counts, self._position, self.memory, self.epochs))
        if not (0 <= action < len(self._action_labels) and self._mask[here, action]):
            raise ValueError(f"{self._run.learner.name} chose action {action}, which state {state} does not have")
        self._action = action
        return self._action_labels[action]

    def observe(self, reward: float, next_state: Label, terminated: bool = False) -> None:
        """Learn from the last action.

        In a setting with episodes, the next state is where the step led, and the agent knows when that ends an episode.
        `terminated=True` says that the step led to a terminal state, whatever name the environment gives that state.
        In a continuing task that restarts, the next state is the first state after the restart.
        """
        if self._action is None:
            raise RuntimeError("observe reports on an action, so each call must follow a call of act")
        before, low, high, paid = self._position, self._low, self._high, number("reward", reward, "(-inf, inf)")
        if self._is_bounded and not is_in_range(paid, low, high):
            raise ValueError(
                f"reward {paid:.9g} is outside the range [{low:.9g}, {high:.9g}]; set reward_range=(low, high)"
            )
        slot, rescaled = self._slot((before.state, self._action), next_state, terminated), (paid - low) / (high - low)
        there = int(self._successors[before.state, self._action, slot])
        outcome = Outcome(slot, there, min(max(rescaled, 0.0), 1.0) if self._is_bounded else rescaled)  # type: ignore[arg-type]
        self._counts = _counted(self._counts, before, self._action, outcome)
        self._last_step = self.memory, Transition(before.state, self._action, outcome.reward, there)  # type: ignore[arg-type]
        self._position, self._action = before._replace(steps=before.steps + 1, state=there), None
        if self._run.setting.has_episodes and _ends_episode(self._run, self._position):
            self.reset()
        else:
            self._learn()

    def reset(self) -> None:
        """Begin a new episode, whose first state the next `act` gives. All that was learnt stays.

        Call it whenever you reset the environment. If the episode has ended already, it does nothing.
        """
        steps, _, start, episodes = self._position
        self._action = None
        if steps > start:
            self._position = Position(steps, self._first_state, steps, None if episodes is None else episodes + 1)  # type: ignore[arg-type]
            self._epoch_over |= self._last_step is None  # an action was abandoned, so the learner cannot be asked
            self._learn()

    def _learn(self) -> None:
        """Let the learner observe the last step. It sees the next state, so a new episode repeats the call."""
        if self._last_step is not None:
            self.memory, is_over = _observe(self._run, self._counts, self._position, *self._last_step, self.epochs)
            self._epoch_over = bool(is_over)

    def _slot(self, pair: tuple[int, int], next_state: Label, terminated: bool) -> int:
        successors, possible = self._successors[pair], self._possible[pair]
        if terminated:
            matches = possible & self._terminal[successors]
            named = matches & (successors == self._numbers.get(np.asarray(next_state).item(), -1))
            matches, where = named if named.any() else matches, "a terminal state"
        else:
            there = self._state_number("next state", next_state)
            matches, where = possible & (successors == there), f"state {self._state_labels[there]!r}"
        if not matches.any():
            raise ValueError(
                f"in the mdp, action {self._action_labels[pair[1]]!r} never leads from state "
                f"{self._state_labels[pair[0]]!r} to {where}"
            )
        return int(matches.argmax())

    def _state_number(self, name: str, state: Any) -> int:
        label = state.item() if getattr(state, "shape", None) == () else state
        if not isinstance(label, int | str) or label not in self._numbers:
            raise ValueError(
                f"{name} {label!r} is not among the {len(self._numbers)} states, "
                f"{self._state_labels[0]!r} to {self._state_labels[-1]!r}. "
                "When an episode terminates, pass terminated=True, or in a continuing task the first state after it"
            )
        return self._numbers[label]


def _dummy_setting(states: Any, actions: Any, reward_range: Any, mask: Any, length: Any, terminal: Any) -> Setting:
    """A setting with a placeholder MDP, which holds the sizes, the reward range and the mask, and checks them."""
    if states is None or actions is None:
        raise TypeError("an agent needs states= and actions=, or mdp=")
    shape = count("states", states), count("actions", actions), 1
    check_slots(*shape[:2], width=shape[0])
    ends = (0.0, 1.0) if reward_range is None else reward_range
    if terminal is not None:  # an episode that has ended earns 0
        ends = np.clip(ends, [-np.inf, 0], [0, np.inf])
        terminal = last_states("terminal", terminal, jnp.zeros(shape[0]), None)
    lowest = np.full(shape, np.ravel(ends)[0])
    mdp = MDP.from_successors(np.zeros(shape, int), np.ones(shape), lowest, mask=mask, reward_range=ends)
    if length is not None:
        return Episodic(mdp, length=length).replace(terminal=terminal)
    return as_setting(mdp) if terminal is None else ShortestPath._of_fields(mdp=mdp, terminal=terminal)


class _Run(PyTree):
    """The parts of an agent that no step changes. `environment` is None unless the learner is told facts about it."""

    learner: Learner
    streams: RandomStreams
    setting: Setting
    successors: jax.Array
    environment: Any
    clock: Clock


@kept
def _experience(run: _Run, counts: _Counts, position: Position) -> Experience:
    position, setting, horizon = strongly_typed(position), run.setting, run.clock.most_steps(run.setting)
    knows, environment = run.learner.knows, run.environment
    known = environment.told(knows, horizon, position) if environment else Known.select(knows, {"horizon": horizon})
    seen = counts[0].experience(position, setting.mask, run.successors, known)
    by_stage = CountsByStage(counts[1], run.successors, jnp.zeros((1, *run.successors.shape)))
    return with_episodes(seen, setting, by_stage, jnp.ptp(setting.reward_range))


@kept
def _init(run: _Run, counts: _Counts, position: Position) -> Any:
    return calls.init(run.learner, _experience(run, counts, position))


@kept
def _plan(run: _Run, counts: _Counts, position: Position, memory: Any) -> tuple[Any, Any]:
    return calls.plan(run.learner, memory, _experience(run, counts, position), run.streams.plan_key(position.steps))


@kept
def _act(run: _Run, counts: _Counts, position: Position, memory: Any, epochs: int) -> jax.Array:
    key = run.streams.action_key(epochs, position.steps)
    return calls.act(run.learner, memory, _experience(run, counts, position), key)


@kept
def _done_and_answer(run: _Run, counts: _Counts, position: Position, memory: Any) -> tuple[Any, Any]:
    experience = _experience(run, counts, position)
    return calls.is_done(run.learner, memory, experience), run.learner.answer(memory, experience)


@kept
def _ends_episode(run: _Run, position: Position) -> jax.Array:
    return jnp.asarray(run.setting.ends_episode(position))


# The counts are donated, so that a step changes their tables in place and does not copy them.
@functools.partial(kept, donate_argnames="counts")
def _counted(counts: _Counts, position: Position, action: int, outcome: Outcome) -> _Counts:
    step = position.state, action, outcome, 1, Layout()
    return counts[0].add(*step), counts[1] and counts[1].add(*step, position.stage)


@kept
def _observe(
    run: _Run, counts: _Counts, position: Position, memory: Any, step: Transition, epochs: int
) -> tuple[Any, Any]:
    key = bits.as_words(run.streams.action_key(epochs, position.steps - 1))
    experience = _experience(run, counts, position)._with(_action_key=key)
    return calls.observe(run.learner, memory, experience, strongly_typed(step))
