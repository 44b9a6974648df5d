"""What a run returns."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.pytree import PyTree, static
from jaxregret.core.text import aligned
from jaxregret.engine.logs import Trajectory
from jaxregret.exact.report import counted, printed, spread


class Status(enum.IntFlag):
    """What went wrong in a run, as bits. `Status(int(run.status))` names them; 0 means nothing did.

    Attributes:
        PLANNER_NOT_CONVERGED: in some epoch the planner stopped before it found the policy that the learner defines.
        INVALID_ACTION: the learner chose an action that is masked or does not exist, so the regret is NaN.
        MDP_NOT_SOLVED: the MDP is invalid, its gain was not found, or its rewards overflowed, so the regret is NaN.
        LEAP_NOT_EXACT: with `leap=True`, a leap overshot a limit, as fewer than one in 1e11 do, so the regret is NaN.
        STUCK: on a shortest path, the run has stopped reaching the goal, so it ranks below every run that arrives.
        UNFINISHED: with `episodes=`, an episode did not end, so the regret is NaN from that episode on.
        CUT_OFF: the budget ran out before the learner stopped, so the stopping time is inf.

    >>> import jaxregret as rg
    >>> import jax
    >>> bandit = rg.envs.bandit([0.75, 0.25], noise="none")
    >>> run = rg.simulate(bandit, rg.learners.fixed([1]), jax.random.key(0), horizon=4)
    >>> rg.Status(int(run.status)), rg.Status(3).name
    (<Status.OK: 0>, 'PLANNER_NOT_CONVERGED|INVALID_ACTION')
    """

    OK = 0
    PLANNER_NOT_CONVERGED = 1
    INVALID_ACTION = 2
    MDP_NOT_SOLVED = 4
    LEAP_NOT_EXACT = 8
    STUCK = 16
    UNFINISHED = 32
    CUT_OFF = 64

    def added_if(self, condition: Any, status: jax.Array) -> jax.Array:
        """The bits of a run's status, with this one set if a traced condition holds."""
        return jnp.where(condition, status | self.value, status)


def status_in_words(status: Any) -> str:
    """The names of one run's status bits or, for a batch, how many runs have each status."""
    if not np.issubdtype(status.dtype, np.integer):  # such as the mean of a batch
        return spread(status)
    kinds, which = np.unique(status, return_inverse=True)
    return counted(np.array([Status(int(kind)).name for kind in kinds])[which])


def final_values(run: Any, names: tuple[str, ...]) -> list[tuple[str, str]]:
    """The rows that a run prints: its size, the last value of some of its curves, and its status."""
    size = f"{run.times[-1]:,}, recorded at {len(run.times)} times" if len(run.times) > 1 else f"{run.times[-1]:,}"
    batch = [("batch", str(run.status.shape))] * bool(run.status.ndim)
    finals = [(f"final {name}", spread(np.atleast_1d(getattr(run, name))[..., -1])) for name in names]
    return [*batch, (getattr(run, "_unit", "steps"), size), *finals, ("status", status_in_words(run.status))]


EXPLANATIONS = {
    Status.PLANNER_NOT_CONVERGED: (
        "the planner did not converge in some epoch, so the learner may not have played the policy it defines. "
        "Check that the MDP is of the class that the learner assumes, or allow more sweeps, as in "
        "learner.replace(planner=learner.planner.replace(max_sweeps=10**6))"
    ),
    Status.INVALID_ACTION: (
        "the learner chose an action that is masked or does not exist, as choose_best does if a score is NaN, "
        "so the regret is NaN"
    ),
    Status.MDP_NOT_SOLVED: (
        "the MDP is invalid, or its optimal gain was not found, or its rewards overflowed, so the regret is NaN. "
        "Build it from concrete arrays to see what is wrong"
    ),
    Status.LEAP_NOT_EXACT: (
        "a leap overshot a limit, as fewer than one in 1e11 do, so the regret is NaN. It is not drawn again, since "
        "that would bias the law"
    ),
    Status.STUCK: (
        "the learner stopped reaching the goal: it circles, or is in a dead end. Circling can be free of regret, so "
        "at_best, compare and to_latex rank such a run below every run that arrives"
    ),
    Status.UNFINISHED: (
        "the run did not finish its episodes, so the regret is NaN from the one that it gave up on. That episode took "
        "a million steps and a thousand times as long as an optimal one, or the steps in all reached the largest "
        "integer. With horizon= in place of episodes=, such a run is compared by what it has lost so far"
    ),
    Status.CUT_OFF: (
        "the budget ran out before the learner stopped, so the stopping time is inf, and the answer has no guarantee. "
        "A larger horizon= or episodes= costs nothing for the runs that do stop"
    ),
}


class Run(PyTree):
    """One run, or a batch of them with leading axes. K is the number of recorded times.

    Attributes:
        regret: [K] t·gain − Σ rewards, in the MDP's reward units. The gain is that of the run's first state.
        gap_regret: [K] Σ N(s, a)·gap(s, a). Its mean is within the span of the bias of the mean regret, and it is
            far less noisy.
        epochs: [K] how many plans the learner has followed.
        visits: [S, A] how often each pair was played in all.
        status: [] the bits of `Status`.
        trajectory: every step, if it was asked for.
        measures: the result of each measure that was asked for, by name.

    >>> import jaxregret as rg
    >>> import jax
    >>> bandit = rg.envs.bandit([0.75, 0.25], noise="none")
    >>> run = rg.simulate(bandit, rg.learners.fixed([1]), jax.random.key(0), horizon=4)
    >>> run.times.tolist(), run.regret.tolist(), run.visits.tolist()  # the worse arm loses 0.5 a step
    ([1, 2, 3, 4], [0.5, 1.0, 1.5, 2.0], [[0, 4]])
    """

    regret: jax.Array
    gap_regret: jax.Array
    epochs: jax.Array
    visits: jax.Array
    status: jax.Array
    trajectory: Trajectory | None
    measures: dict[str, Any]
    _times: tuple[int, ...] = static(default=())
    _unit: str = static(default="steps")

    @property
    def times(self) -> np.ndarray:
        """[K] the recorded times, which count steps, or episodes if the run was given `episodes=`."""
        return np.array(self._times)

    @property
    def stopping_time(self) -> jax.Array:
        """[] when the learner stopped, in the unit of `times`. It is inf if the budget ran out first."""
        return self._of_stopping("stopping_time")

    @property
    def answer(self) -> Any:
        """The arm, the policy or the model that the learner answered when it stopped, or when the budget ran out."""
        return self._of_stopping("answer")["itself"]

    @property
    def answer_loss(self) -> jax.Array:
        """[] what that answer loses against the best one, exactly and in the MDP's units."""
        return self._of_stopping("answer")["loss"]

    @property
    def answer_is_wrong(self) -> jax.Array:
        """[] 1.0 if that loss is above the learner's `allowed_loss`, and otherwise 0.0."""
        return self._of_stopping("answer")["is_wrong"]

    @property
    def _stops(self) -> bool:
        return isinstance(self.measures.get("answer"), dict) and "stopping_time" in self.measures

    def _of_stopping(self, name: str) -> Any:
        if not self._stops:
            raise AttributeError(f"this run has no {name}, since its learner never stops")
        return self.measures[name]

    @printed
    def __repr__(self) -> str:
        names = [name for name in self.measures if not (self._stops and name in ("answer", "stopping_time"))]
        kept = ["answer"] * self._stops + ["trajectory"] * (self.trajectory is not None)
        kept += [f"measures[{name!r}]" for name in names]
        rows = final_values(self, ("regret", "gap_regret", "epochs"))
        rows += [(name, spread(getattr(self, name))) for name in ("stopping_time", "answer_loss") * self._stops]
        return aligned([*rows, ("also holds", ", ".join(["visits", *kept]))])
