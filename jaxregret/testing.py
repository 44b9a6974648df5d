"""The contract that every learner must meet. Run it on your own: `check_learner(MyLearner())`."""

import contextlib
import functools
from collections.abc import Callable, Collection
from typing import Any

import chex
import jax
import numpy as np

from jaxregret.core.checks import one_of
from jaxregret.core.own_code import FrozenDrawError
from jaxregret.core.spelling import MisspeltError
from jaxregret.engine.result import EXPLANATIONS, Run, Status
from jaxregret.engine.simulation import sweep
from jaxregret.envs.bandits import bandit
from jaxregret.learners.protocol import Learner, require_learner
from jaxregret.model.mdp import MDP
from jaxregret.noise import Noise
from jaxregret.settings.average import as_setting
from jaxregret.settings.episodic import Episodic
from jaxregret.settings.setting import Problem, ProblemKind, Setting, mdp_of, require_problem
from jaxregret.settings.shortest_path import ShortestPath

__all__ = ["check_learner"]

_HORIZON, _SEEDS = 200, 96
_MASK = np.array([[True, True, True], [False, True, True], [True, False, True]])
# Eighths, so that a change of reward units rounds nothing.
_EIGHTHS = [[[5, 3, 0], [1, 0, 7], [0, 4, 4]], [[8, 0, 0], [2, 0, 6], [3, 5, 0]], [[6, 2, 0], [0, 8, 0], [1, 0, 7]]]
_REWARDS = np.array([[1, 2, 3], [8, 0, 5], [4, 8, 7]]) / 8


def check_learner(learner: Learner, *, mdp: Problem | None = None, skip: Collection[str] = ()) -> None:
    """Raise an AssertionError that names the first rule that a learner breaks.

    The rules are "pytree", "spelling", "keys", "status", "reproducible", "units", "slots", "symmetry", "schedule"
    and "smallest". Every run enforces "spelling" and "keys" too, so skipping them does not help.
    They show that a learner fits the engine, not that it learns. It takes about ten seconds, mostly to compile.

    Args:
        learner: the learner to check.
        mdp: the MDP for the checks, if the learner needs one of some kind or size. It may be an `Episodic` or a
            `ShortestPath` of one MDP. The rule "smallest", which uses one state and one action, is then left out.
            By default an ergodic MDP with 3 states and 3 actions, in which state 1 lacks action 0 and state 2 lacks
            action 1.
        skip: rules that are not meant to hold, such as "symmetry" for a learner that breaks ties by position.

    >>> import jaxregret as rg
    >>> class Mine(rg.learners.Learner):
    ...     kind: str = "greedy"
    ...
    ...     def act(self, memory, experience, key): ...
    >>> rg.testing.check_learner(Mine())  # a sound learner passes in silence
    Traceback (most recent call last):
    AssertionError: Mine breaks the rule 'pytree': its field .kind is 'greedy', not a number or an array: ...
    """
    if mdp is not None and mdp_of(require_problem(mdp)).batch_shape:
        raise ValueError(f"check_learner takes one MDP, got {mdp!r}")
    with contextlib.suppress(MisspeltError):  # the rule "spelling" reports it
        require_learner(learner)
    trial = _TestRuns(learner, mdp)
    skipped = [one_of("rule", name, _RULES) for name in ([skip] if isinstance(skip, str) else skip)]
    for name, rule in _RULES.items():
        if name not in skipped and (fault := rule(trial)):
            raise AssertionError(f"{learner.name} breaks the rule {name!r}: {fault}")


class _TestRuns:
    """Runs the learner on variants of one problem, and compares its paths with those on the problem itself."""

    def __init__(self, learner: Learner, problem: Problem | None) -> None:
        self.learner, self.is_default = learner, problem is None
        self.problem = problem or _default_problem(learner)
        self.mdp, self.has_ends = mdp_of(self.problem), getattr(self.problem, "terminal", None) is not None
        self.keys = jax.random.split(jax.random.key(0), _SEEDS)

    def run(self, mdp: MDP, **changes: Any) -> Run:
        settings: dict[str, Any] = {"keys": self.keys, "times": [1, 50, 100], "schedule": "map"} | changes
        problem = self.problem.replace(mdp=mdp) if isinstance(self.problem, Setting) else mdp
        return jax.device_get(sweep(problem, self.learner, horizon=_HORIZON, trajectory=True, **settings))

    @functools.cached_property
    def reference(self) -> Run:
        return self.run(self.padded())

    def padded(self) -> MDP:
        """The MDP with one empty slot added to each row. The rule "slots" adds one too, so both share a compilation."""
        return _with_empty_slots(self.mdp, [self.mdp.successors.shape[-1]], state=0)

    def differs(self, run: Run, order: slice = slice(None)) -> bool:
        try:
            chex.assert_trees_all_equal(_paths(run, order), _paths(self.reference, slice(None)))
        except AssertionError:
            return True
        return False


def _paths(run: Run, order: slice) -> dict[str, np.ndarray]:
    """The states and actions of each run. The rewards are left out, since the rule "units" rescales them."""
    return {name: getattr(run.trajectory, name)[order] for name in ("states", "actions")}


def _default_problem(learner: Learner) -> Problem:
    mdp = MDP.from_arrays(np.divide(_EIGHTHS, 8), _REWARDS, mask=_MASK, noise="bernoulli", layout="states-first")
    if ProblemKind.AVERAGE in learner._made_for:
        return bandit(_REWARDS[0]) if learner._misfit(as_setting(mdp)) else mdp
    if ProblemKind.EPISODIC in learner._made_for:
        return Episodic(mdp, length=4)
    return ShortestPath(mdp.replace(rewards=mdp.rewards - 1, reward_range=mdp.reward_range - 1), goal=2)


def _with_empty_slots(mdp: MDP, places: list[int], state: int) -> MDP:
    """The MDP with slots of probability 0 inserted at `places`. They lead to `state` and have the highest reward."""
    fillers = {"successors": state % mdp.num_states, "probabilities": 0, "rewards": float(mdp.reward_range[1])}
    tables = {name: np.insert(np.asarray(getattr(mdp, name)), places, value, 2) for name, value in fillers.items()}
    outcomes = jax.tree.map(lambda table: np.insert(np.asarray(table), places, table[:, :, :1], 2), mdp.outcomes)
    return mdp.replace(**tables, outcomes=outcomes, ends=None)


def _pytree(trial: _TestRuns) -> str | None:
    for path, leaf in jax.tree.leaves_with_path(trial.learner):
        if not isinstance(leaf, int | float | np.generic | np.ndarray | jax.Array):
            return f"its field {jax.tree_util.keystr(path)} is {leaf!r}, not a number or an array: declare it static()"
    return None


def _spelling(trial: _TestRuns) -> str | None:
    try:
        require_learner(trial.learner)
    except MisspeltError as error:
        return str(error)
    return None


def _keys(trial: _TestRuns) -> str | None:
    try:
        _ = trial.reference
    except FrozenDrawError as error:
        return str(error)
    return None


def _status(trial: _TestRuns) -> str | None:
    return _failure(trial.reference)


def _failure(run: Run) -> str | None:
    faults = run.status & ~Status.CUT_OFF.value  # these runs are too short for most learners to stop
    return next((text for flag, text in EXPLANATIONS.items() if (faults & flag.value).any()), None)


def _reproducible(trial: _TestRuns) -> str | None:
    if trial.differs(trial.run(trial.padded(), keys=trial.keys[::-1], times=[7, 8, 133]), slice(None, None, -1)):
        return "its actions depend on the order of the seeds or on the recorded times"
    return None


def _units(trial: _TestRuns) -> str | None:
    # Scaling by a power of 2 is exact. A shift is exact only for the default MDP, whose rewards are eighths.
    mdp, shift = trial.padded(), -16 * (trial.is_default and not trial.has_ends)
    if isinstance(mdp.noise, Noise):  # which of its fields are in reward units is not known
        return None
    outcomes = mdp.outcomes and mdp.outcomes.replace(rewards=64 * mdp.outcomes.rewards)
    other = mdp.replace(rewards=64 * mdp.rewards + shift, reward_range=64 * mdp.reward_range + shift, outcomes=outcomes)
    if "reward_range" in trial.learner.knows:  # its settings are in the MDP's units, so it only has to run in others
        return _failure(trial.run(other))
    return "its actions depend on the units of the rewards" if trial.differs(trial.run(other)) else None


def _slots(trial: _TestRuns) -> str | None:
    if trial.differs(trial.run(_with_empty_slots(trial.mdp, [0], state=2))):
        return "its actions depend on where a row's slots of probability 0 are"
    return None


def _symmetry(trial: _TestRuns) -> str | None:
    states, count = trial.mdp.mask.shape
    transitions, rewards = np.full((states, count, states), 1 / states), np.full((states, count), 0.5 - trial.has_ends)
    ends = np.array([0, 1]) - trial.has_ends
    alike = MDP.from_arrays(
        transitions, rewards, start=trial.mdp.start if trial.has_ends else 0, noise="bernoulli", reward_range=ends
    )
    actions = trial.run(alike).trajectory.actions  # type: ignore[union-attr]
    if (actions[:, 0] < 0).any():  # it stops before its first step, since it is told that all actions are alike
        return None
    for when, played in (("at first", actions[:, :1]), ("overall", actions)):
        plays = (played[..., None] == np.arange(count)[None, None]).sum(1)  # a learner may stop early
        shares = plays / plays.sum(-1, keepdims=True)
        floor = np.sqrt(1 / count / played.shape[1]) * (count > 3)  # among many actions, some are never drawn
        if (abs(shares.mean(0) - 1 / count) > 5 * np.maximum(shares.std(0), floor) / np.sqrt(_SEEDS) + 0.01).any():
            return f"identical actions get the shares {shares.mean(0).round(2)} {when}: break ties at random"
    return None


def _schedule(trial: _TestRuns) -> str | None:
    # The schedule and the padding change in the same run, which saves a compilation.
    if trial.differs(
        trial.run(_with_empty_slots(trial.mdp, [1, trial.mdp.successors.shape[-1]], state=1), schedule="vmap")
    ):
        return 'its actions change under schedule="vmap", or when rows are padded with slots of probability 0'
    return None


def _smallest(trial: _TestRuns) -> str | None:
    if not trial.is_default or trial.has_ends:
        return None
    run = trial.run(MDP.from_arrays([[[1]]], [[0.3]]))
    return _failure(run) or ("it has regret with one state and one action" if run.regret.any() else None)


_RULES: dict[str, Callable[[_TestRuns], str | None]] = {
    rule.__name__[1:]: rule
    for rule in (_pytree, _spelling, _keys, _status, _reproducible, _units, _slots, _symmetry, _schedule, _smallest)
}
