"""The `code` of a job: a digest of what the user's own classes and functions in it compute now.

Built-in parts are not traced for it.
"""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxregret.core.own_code import has_users_code, trace_anew, users_parts
from jaxregret.core.traces import CallbackError, trace_digest
from jaxregret.engine import calls, loop
from jaxregret.engine.measures import Measure
from jaxregret.engine.state import Job
from jaxregret.engine.view import View
from jaxregret.ingredients.experience import Transition


def with_code(job: Job) -> Job:
    """The job with its `code` set. It may be on one problem or a batch, and its measures must not be prepared yet."""
    setting = job.environment.setting
    parts = job.learner, job.measures, setting
    if not has_users_code(parts) or jax.config.jax_disable_jit:  # type: ignore[attr-defined]
        return job
    axes = len(setting.batch_shape)
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf)), job)
    one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[axes:], leaf.dtype), shapes.environment)
    shapes, has_own_problem = shapes.replace(environment=one), has_users_code(parts[2])

    def digest() -> Hashable:
        trace: Callable[..., Any] = jax.make_jaxpr(lambda job: _call_all(job, has_own_problem), return_shape=True)
        jaxpr, results = trace(shapes.replace(code=object()))
        try:
            return trace_digest.__wrapped__(jaxpr), str(jax.tree.structure(results))
        except (CallbackError, jax.errors.TracerArrayConversionError):  # the trace does not show all that it computes
            return object()

    return job.replace(code=trace_anew(digest, names_of(parts)))


def names_of(parts: Any) -> str:
    """The names of the user's own classes and functions among the parts, joined for a message."""
    return " or ".join(dict.fromkeys(getattr(each, "__name__", type(each).__name__) for each in users_parts(parts)))


def _call_all(job: Job, has_own_problem: bool) -> list[Any]:
    """Call each of the user's methods once, so that a trace of this function holds all that they compute."""
    # The barrier turns constant inputs into traced ones, as they are in a run.
    as_traced, environment, learner = lax.optimization_barrier, job.environment, job.learner
    job = job.replace(measures=loop.prepare_measures(job.measures, environment))
    run = as_traced(loop.start(job, as_traced(np.zeros(2, np.uint32))))
    step, state, key = run.step, run.step.position.state, run.streams.plan_key(run.steps)
    transition = as_traced(Transition(state, state, jnp.zeros(()), state))
    results: list[Any] = [jax.tree.leaves((job.measures, run))]
    if has_users_code(learner):
        seen = step.memory, step.experience(job)._with(_action_key=run.streams.key)
        results += [calls.plan(learner, *seen, key), calls.act(learner, *seen, key)]
        results += [calls.observe(learner, *seen, transition), learner._commitment(step.memory, environment.mask)]
    if has_own_problem:
        outcome = environment.draw(step, state, run.streams.step_bits(run.steps))
        results += [outcome, environment.moved(step, state, outcome, run.streams)]

    def each_method(name: str, measure: Measure, view: View) -> tuple[Any, ...]:
        if not has_users_code(measure):
            return ()
        notes, readings = step.notes[name], run.records["measures"][name]
        updates = (
            calls.on_plan(measure, notes, view),
            calls.on_step(measure, notes, view, transition, transition.reward),
        )
        return *updates, measure.read(notes, view), measure.finish(notes, readings, view)

    return [*results, step.for_each_measure(job, run.streams, each_method)]
