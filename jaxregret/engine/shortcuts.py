"""`learn_policy` and `simulate_adversarial`: two kinds of run that are each one call of `simulate`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxregret.core import bits
from jaxregret.core.checks import count
from jaxregret.core.pytree import PyTree, static
from jaxregret.core.text import aligned
from jaxregret.engine.measures import Measure
from jaxregret.engine.result import final_values
from jaxregret.engine.simulation import simulate
from jaxregret.engine.times import Times
from jaxregret.engine.view import View
from jaxregret.exact.report import printed, spread
from jaxregret.learners.pac.finite_horizon import Fiechter
from jaxregret.learners.protocol import Learner, require_learner
from jaxregret.model.mdp import MDP
from jaxregret.settings.adversarial import Adversarial
from jaxregret.settings.average import as_setting
from jaxregret.settings.episodic import Episodic
from jaxregret.settings.setting import Problem


class LearnedPolicy(PyTree):
    """What `learn_policy` returns.

    Attributes:
        policy: the learner's answer. If it is [H, S], it holds the action for each stage and state, with the stages
            counted from 0.
        samples: [] the steps taken. Resets are free.
        visits: [S, A] how many of those steps played each pair.
        error: [] the learner's bound on what the policy loses from the start, in the units of its `epsilon`. It is
            NaN unless the learner's memory has a field `error`.
        certified: [] whether the learner stopped. False if the samples ran out or the MDP is invalid.
        loss: [] what the policy really loses, in the MDP's units.

    >>> import jaxregret as rg
    >>> import jax
    >>> found = rg.learn_policy(rg.envs.riverswim(6), rg.learners.fiechter(epsilon=0.5), jax.random.key(0))
    >>> bool(found.certified), bool(found.error <= 0.5), bool(found.visits.sum() == found.samples)
    (True, True, True)
    """

    policy: jax.Array
    samples: jax.Array
    visits: jax.Array
    error: jax.Array
    certified: jax.Array
    loss: jax.Array

    @printed
    def __repr__(self) -> str:
        batch = [("batch", str(self.certified.shape))] * bool(self.certified.ndim)
        facts = [(name, spread(getattr(self, name))) for name in ("certified", "error", "loss", "samples")]
        return aligned([*batch, *facts, ("also holds", "policy, visits")])


class _Error(Measure):
    def finish(self, notes: None, readings: None, view: View) -> jax.Array:
        return jnp.asarray(getattr(view.memory, "error", jnp.nan), float)


def learn_policy(
    mdp: Problem, learner: Learner, key: jax.Array, *, max_samples: float = 1e8, schedule: str = "auto"
) -> LearnedPolicy:
    """Run a learner until it stops, and return its answer. `jax.jit` and `jax.vmap` apply.

    It is `simulate` with `max_samples` as the horizon. For many seeds, give the same problem and learner to `study`.

    Args:
        mdp: one MDP or setting. For `learners.fiechter`, an MDP stands for `Episodic(mdp)` with the learner's length.
        learner: one that stops, such as `learners.bpi_ucrl()` or one of your own with `is_done` and `answer`.
        key: such as `jax.random.key(0)`.
        max_samples: the most steps to take. It is rounded down to whole episodes, if at least one fits.
        schedule: as in `simulate`.

    >>> import jaxregret as rg
    >>> import jax
    >>> found = rg.learn_policy(rg.envs.riverswim(6), rg.learners.fiechter(epsilon=0.5), jax.random.key(0))
    >>> found.policy.shape, bool(found.certified)
    ((10, 6), True)
    """
    if as_setting(mdp).batch_shape or bits.as_words(key).ndim > 1:
        raise ValueError("learn_policy takes one MDP and one key; for batches use jax.vmap")
    if isinstance(require_learner(learner), Fiechter) and isinstance(mdp, MDP):
        mdp = Episodic(mdp._with(ends=None, end_labels=None), length=learner.length)  # type: ignore[attr-defined]
    if not learner._stops_in(setting := as_setting(mdp)):
        raise TypeError(
            f"{learner.name} recommends no policy here, since it never stops: use fiechter, bpi_ucrl or top_two, or "
            "give a learner of your own the methods is_done and answer"
        )
    limit = count("max_samples", max_samples)
    if setting.length and setting.terminal is None and limit > setting.length:
        limit -= limit % setting.length
    run = simulate(mdp, learner, key, horizon=limit, times=1, measures={"error": _Error()}, schedule=schedule)
    is_certified = jnp.isfinite(run.stopping_time)
    return LearnedPolicy(run.answer, run.visits.sum(), run.visits, run.measures["error"], is_certified, run.answer_loss)


class AdversarialRun(PyTree):
    """One run against rewards fixed in advance. K is the number of recorded times.

    Attributes:
        regret: [K] the total reward of the arm that is best up to that time, less the learner's. It can be negative.
        visits: [A] how often each arm was played in all.
        status: [] the bits of `Status`. Traced rewards outside their range set MDP_NOT_SOLVED.

    >>> import jaxregret as rg
    >>> import jax
    >>> run = rg.simulate_adversarial([[1, 0], [1, 0], [0, 1]], rg.learners.fixed([1]), jax.random.key(0))
    >>> run.regret.tolist(), run.visits.tolist()  # arm 0 would have earned 2 in all, and arm 1 earned 1
    ([1.0, 2.0, 1.0], [0, 3])
    """

    regret: jax.Array
    visits: jax.Array
    status: jax.Array
    _times: tuple[int, ...] = static(default=())

    @property
    def times(self) -> np.ndarray:
        """[K] the recorded times, which end at the horizon."""
        return np.array(self._times)

    @printed
    def __repr__(self) -> str:
        return aligned([*final_values(self, ("regret",)), ("also holds", "visits")])


def simulate_adversarial(
    rewards: ArrayLike | Sequence[Any],
    learner: Learner,
    key: jax.Array,
    *,
    times: Times = 100,
    reward_range: ArrayLike | Sequence[float] = (0.0, 1.0),
    schedule: str = "auto",
) -> AdversarialRun:
    """Run a learner against a table of rewards, with regret to the best single arm. `jax.jit` and `jax.vmap` apply.

    It is `simulate` on `Adversarial(rewards)`, for as many steps as the table has. That setting also goes into `study`.

    Args:
        rewards: [T, A] what each arm pays at each step.
        learner: such as `learners.exp3()`. It cannot be told mean rewards, since there are none.
        key: for the learner's random choices.
        times, schedule: as in `simulate`.
        reward_range: (low, high), which must hold every reward.

    >>> import jaxregret as rg
    >>> import jax
    >>> run = rg.simulate_adversarial([[1, 0], [1, 0], [0, 1]], rg.learners.fixed([1]), jax.random.key(0))
    >>> run.times, run.regret
    (array([1, 2, 3]), Array([1., 2., 1.], dtype=float32))
    """
    setting = Adversarial(rewards, reward_range=reward_range)
    run = simulate(setting, learner, key, horizon=len(setting.excess), times=times, schedule=schedule)
    return AdversarialRun(run.regret, run.visits[0], run.status, run._times)
