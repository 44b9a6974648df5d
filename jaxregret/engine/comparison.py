"""Compares small runs under the schedules "kernel" and "vmap" (lockstep). `vetting.py` runs it as a subprocess."""

import sys

import jax
import numpy as np

from jaxregret.engine.environment import environment_of
from jaxregret.engine.result import Run
from jaxregret.engine.schedule import Kernel, Lockstep, Schedule
from jaxregret.engine.simulation import sweep_prepared
from jaxregret.engine.state import Job
from jaxregret.engine.times import Clock
from jaxregret.engine.vetting import LOCKSTEP_RAN
from jaxregret.learners.baselines import uniform
from jaxregret.learners.optimistic.ucrl import ucrl2
from jaxregret.learners.protocol import Learner
from jaxregret.model.mdp import MDP

_SEEDS = 150  # several blocks of threads, of which the last ends inside a warp
_STATES = 12  # the larger tables then lie in scratch memory, and the smaller ones on the stack
_TIMES = np.array([10, 100, 1000, 4000])  # by then UCRL2's choices depend on all of its plan


class DisagreementError(Exception):
    """The kernel's runs differ from those of lockstep by more than rounding explains."""


def main() -> None:
    """Raise an error unless the two schedules agree on the GPU whose number is the process's argument."""
    jax.config.update("jax_cuda_visible_devices", sys.argv[1])
    device = jax.local_devices()[0]
    # Uniform play decides nothing by a float, so every thread must be right. UCRL2 adds planning, and near-ties.
    cases = [(uniform(), 1.0), (ucrl2(), 0.5)]
    expected = [runs_under(Lockstep(device), learner) for learner, _ in cases]
    print(LOCKSTEP_RAN, flush=True)
    for (learner, share), theirs in zip(cases, expected, strict=True):
        compare(runs_under(Kernel(device, may_fall_back=False), learner), theirs, share)


def runs_under(schedule: Schedule, learner: Learner) -> Run:
    """Runs on a dense MDP with no symmetry, where near-ties are rare."""
    rng = np.random.default_rng(0)
    mdp = MDP.from_arrays(rng.dirichlet(np.ones(_STATES), (_STATES, 2)), rng.random((_STATES, 2)))
    keys = rng.integers(2**32, size=(_SEEDS, 2), dtype=np.uint32)
    return jax.device_get(sweep_prepared(schedule, Job(environment_of(mdp), learner, {}, Clock(_TIMES)), keys))


def compare(ours: Run, theirs: Run, share: float) -> None:
    """Raise an error unless `share` of the seeds give the same run. The rest may break a near-tie differently."""
    if (ours.status != theirs.status).any() or (ours.visits.sum((1, 2)) != theirs.visits.sum((1, 2))).any():
        raise DisagreementError("some runs have another status or length than in lockstep")
    is_same = (ours.visits == theirs.visits).all((1, 2)) & (ours.epochs == theirs.epochs).all(1)
    is_same &= np.isclose(ours.regret, theirs.regret, rtol=1e-4, atol=0.01).all(1)
    if is_same.mean() < share:
        raise DisagreementError(f"only {is_same.sum()} of {len(is_same)} seeds give the same run as in lockstep")
    # A run that broke a tie differently is still a draw from the same distribution.
    if not (abs(ours.regret - theirs.regret.mean(0)) <= 8 * theirs.regret.std(0) + 0.01).all():
        raise DisagreementError("some runs have a regret far from any in lockstep")
