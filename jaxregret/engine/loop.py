"""The loop of a run. `start` makes its state, `advance` takes it to a later time and `finish` gives its result.

A run goes in rounds: plan if the learner asks, take steps, record if a recorded time has come. Where the rounds
end changes nothing, since no randomness depends on it. Only a run that leaps depends on its recorded times.
A run ends at its last recorded time, or sooner if its learner is done.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.pytree import strongly_typed
from jaxregret.core.tables import read, write
from jaxregret.engine import calls
from jaxregret.engine.committed_steps import can_take_committed_steps, take_committed_steps
from jaxregret.engine.environment import Environment
from jaxregret.engine.leaps import take_leaps
from jaxregret.engine.measures import Measure
from jaxregret.engine.random_streams import RandomStreams
from jaxregret.engine.result import Run, Status
from jaxregret.engine.schedule import Schedule
from jaxregret.engine.state import Job, RunState, StepState
from jaxregret.engine.steps import take_steps
from jaxregret.engine.times import Stop

# A stepper takes the steps of one round. It gives the state at the end of the epoch, or at the stop if that comes
# first. A schedule may make it return sooner.
Stepper: TypeAlias = Callable[[Schedule, Job, RunState, Stop], StepState]


def stepper_for(schedule: Schedule, job: Job, state: StepState) -> Stepper:
    if job.clock.leap:
        return take_leaps
    return (
        take_committed_steps if schedule.takes_committed_steps and can_take_committed_steps(job, state) else take_steps
    )


def prepare_measures(measures: dict[str, Measure], environment: Environment) -> dict[str, Measure]:
    return {name: measure.prepare(environment.problem, environment.solution) for name, measure in measures.items()}


def start(job: Job, key: jax.Array) -> RunState:
    """The state of a run at time 0. The key is given as its two 32-bit words."""
    streams, zero, yes = RandomStreams.of(key), jnp.zeros((), int), jnp.array(True)
    history = strongly_typed(job.environment.start(streams))
    step = StepState(**vars(history), memory=None, notes={}, epoch_over=yes, status=jnp.zeros((), jnp.int32))
    is_done = ~yes if job.learner._stops_in(job.environment.setting) else None
    step = step.replace(memory=calls.init(job.learner, step.experience(job)), is_done=is_done)
    notes = step.for_each_measure(job, streams, lambda _, measure, view: strongly_typed(measure.init(view)))
    run = RunState(streams, step.replace(notes=notes), epochs=zero, converged=yes, recorded=zero, records={})
    reading, size = jax.eval_shape(_reading, job, run), len(job.clock.times)
    return run.replace(records=jax.tree.map(lambda x: jnp.zeros((size, *x.shape), x.dtype), reading))


def advance(schedule: Schedule, job: Job, run: RunState, until: jax.Array) -> RunState:
    """The run at a later time on its clock, which must be one at which it can pause."""
    return schedule.fused(_rounds)(schedule, job, run, until)


def finish(job: Job, run: RunState) -> Run:
    environment, step, records, visits = job.environment, run.step, run.records, run.step.counts.visits
    status = Status.INVALID_ACTION.added_if(((visits > 0) & ~environment.mask).any(), step.status)
    status = Status.PLANNER_NOT_CONVERGED.added_if(~run.converged, status)
    is_stuck = environment.is_valid & environment.setting.is_stuck(
        step.setting_notes, step.position, environment.solution
    )
    has_cause = (status & Status.INVALID_ACTION.value > 0) | is_stuck
    is_solved = environment.is_valid & (has_cause | jnp.isfinite(records["regret"]).all())
    status = Status.STUCK.added_if(is_stuck, Status.MDP_NOT_SOLVED.added_if(~is_solved, status))
    if job.clock.unit == "episodes" or step.is_done is not None:
        is_done = jnp.asarray(False if step.is_done is None else step.is_done)
        status = Status.UNFINISHED.added_if(~is_done & (run.recorded < len(job.clock.times)), status)
        status = Status.CUT_OFF.added_if(~is_done & (step.is_done is not None), status)
        records = jax.tree.map(lambda *each: _fill_rest(run.recorded, is_done, *each), records, _reading(job, run))
    results = step.for_each_measure(
        job, run.streams, lambda name, measure, view: measure.finish(step.notes[name], records["measures"][name], view)
    )
    is_meaningless = status & (Status.INVALID_ACTION | Status.MDP_NOT_SOLVED | Status.LEAP_NOT_EXACT).value > 0

    def nan_if_meaningless(leaf: jax.Array) -> jax.Array:
        return jnp.where(is_meaningless, jnp.nan, leaf) if _is_float(leaf) else leaf

    trajectory = results.pop("trajectory", None)
    regret, gap_regret, results = jax.tree.map(nan_if_meaningless, (records["regret"], records["gap_regret"], results))
    return Run(regret, gap_regret, records["epochs"], visits, status, trajectory, results)


def whole_run(schedule: Schedule, job: Job, key: jax.Array) -> Run:
    return finish(job, advance(schedule, job, start(job, key), job.clock.times[-1]))


def _rounds(schedule: Schedule, job: Job, run: RunState, until: jax.Array) -> RunState:
    environment, clock = job.environment, job.clock
    longest_episode = environment.setting.longest_episode(environment.solution)

    def is_under_way(run: RunState) -> jax.Array:
        is_early = clock.stop(run.step.position, until, longest_episode).is_ahead(run.step.position)
        if run.step.is_done is None:
            return is_early
        # A plan that is due may find that the learner is done, so it is made even if the time is up.
        return ~run.step.is_done & (is_early | (run.step.epoch_over & (until > 0)))

    def one_round(run: RunState) -> RunState:
        run = lax.cond(run.step.epoch_over, _plan, lambda _, same: same, job, run)
        due = read(clock.times, run.recorded)
        stop = clock.stop(run.step.position, jnp.minimum(due, until), longest_episode)
        stop = stop._replace(steps=jnp.clip(environment.next_change(run.step), run.steps + 1, stop.steps))
        # A planner may use operations that cannot be fused. The steps are fused separately, to stay fast.
        step = schedule.fused(stepper_for(schedule, job, run.step))(schedule, job, run, stop)
        step = step.replace(**environment.changed(step))
        is_due = clock.now(step.position) == due
        is_due = is_due if step.is_done is None else is_due & (run.recorded < len(clock.times))
        return _record(job, run.replace(step=step), is_due)

    return lax.while_loop(is_under_way, one_round, run)


def _is_float(leaf: jax.Array) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def _fill_rest(recorded: jax.Array, is_done: jax.Array, table: jax.Array, last: jax.Array) -> jax.Array:
    """Fill the rows that a run never reached with its last reading. If it gave up, their floats are NaN instead."""
    is_reached = jnp.expand_dims(jnp.arange(len(table)) < recorded, range(1, table.ndim))
    return jnp.where(
        is_reached, table, (jnp.where(is_done, last, jnp.nan) if _is_float(table) else jnp.asarray(last))[None]
    )


def _plan(job: Job, run: RunState) -> RunState:
    key = run.streams.plan_key(run.steps)
    memory, converged = calls.plan(job.learner, run.step.memory, run.step.experience(job), key)
    step = run.step.replace(memory=memory, epoch_over=jnp.array(False))
    if step.is_done is not None:
        is_done = calls.is_done(job.learner, memory, step.experience(job))
        step = step.replace(is_done=is_done, epoch_over=is_done)
    notes = step.for_each_measure(
        job, run.streams, lambda name, each, view: calls.on_plan(each, step.notes[name], view)
    )
    return run.replace(step=step.replace(notes=notes), epochs=run.epochs + 1, converged=run.converged & converged)


def _record(job: Job, run: RunState, is_due: jax.Array) -> RunState:
    def fill() -> dict[str, Any]:
        return jax.tree.map(lambda table, row: write(table, run.recorded, value=row), run.records, _reading(job, run))

    return run.replace(records=lax.cond(is_due, fill, lambda: run.records), recorded=run.recorded + is_due)


def _reading(job: Job, run: RunState) -> dict[str, Any]:
    step = run.step
    regret, gap_regret = job.environment.regrets(step, run.streams)
    return {
        "regret": regret,
        "gap_regret": gap_regret,
        "epochs": run.epochs,
        "measures": step.for_each_measure(job, run.streams, lambda name, each, view: each.read(step.notes[name], view)),
    }
