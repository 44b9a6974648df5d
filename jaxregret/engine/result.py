"""What a run returns."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.pytree import PyTree, static
from jaxregret.engine.measures import Trajectory


class Status(enum.IntFlag):
    """What went wrong in a run, as bits. `Status(int(run.status))` names them; 0 means nothing did."""

    OK = 0
    PLANNER_NOT_CONVERGED = 1
    INVALID_ACTION = 2
    MDP_NOT_SOLVED = 4


def status_bits(*, converged: jax.Array, strayed: jax.Array, solved: jax.Array) -> jax.Array:
    return (
        Status.PLANNER_NOT_CONVERGED.value * ~converged
        + Status.INVALID_ACTION.value * strayed
        + Status.MDP_NOT_SOLVED.value * ~solved
    ).astype(jnp.int32)


EXPLANATIONS = {
    Status.PLANNER_NOT_CONVERGED: (
        "the planner did not converge in some epoch, so the learner followed a policy short of the one it defines. "
        "Raise the planner's max_sweeps, or check that the MDP is of the class that the learner assumes"
    ),
    Status.INVALID_ACTION: "the learner chose an action that is masked or does not exist, so the regret is NaN",
    Status.MDP_NOT_SOLVED: (
        "the MDP is invalid or its optimal gain was not found, so the regret is NaN. "
        "Build it from concrete arrays to see what is wrong, or use jax.enable_x64"
    ),
}


class Run(PyTree):
    """One run, or a batch of them with leading axes. K is the number of recorded times.

    Attributes:
        regret: [K] t·gain − Σ rewards, in the MDP's reward units.
        gap_regret: [K] Σ N(s, a)·gap(s, a). Its mean is within the span of the bias of the mean regret, and it is
            far less noisy.
        epochs: [K] how many plans the learner has followed.
        visits: [S, A] how often each pair was played in all.
        status: [] the bits of `Status`.
        trajectory: every step, if it was asked for.
        measures: the result of each measure that was asked for, by name.
    """

    regret: jax.Array
    gap_regret: jax.Array
    epochs: jax.Array
    visits: jax.Array
    status: jax.Array
    trajectory: Trajectory | None
    measures: dict[str, Any]
    _times: tuple[int, ...] = static(default=())

    @property
    def times(self) -> np.ndarray:
        """[K] the recorded times, which end at the horizon."""
        return np.array(self._times)
