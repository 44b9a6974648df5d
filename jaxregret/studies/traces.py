"""What a run and its measures compute, as digests of their traces. Nothing here compiles."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.pytree import strongly_typed
from jaxregret.core.traces import trace_digest
from jaxregret.engine import calls, loop
from jaxregret.engine.environment import Environment, environment_of
from jaxregret.engine.measures import Measure
from jaxregret.engine.result import Run
from jaxregret.engine.schedule import Lockstep
from jaxregret.engine.state import Job, RunState
from jaxregret.engine.times import Clock
from jaxregret.engine.view import View
from jaxregret.ingredients.experience import Transition
from jaxregret.learners.protocol import Learner
from jaxregret.settings.setting import Problem
from jaxregret.studies.configuration import digest
from jaxregret.studies.families import Fresh
from jaxregret.studies.machine import versions

_KEY = jax.ShapeDtypeStruct((2,), jnp.uint32)


@dataclasses.dataclass(frozen=True)
class Signature:
    """A learner in an environment, with the shapes of their numbers. The points of a grid mostly share one.

    Attributes:
        version: JAX traces the code once for each value. It is a new object where a user may have edited the code.
    """

    structure: Any
    shapes: tuple[jax.ShapeDtypeStruct, ...]
    fresh: Fresh | None
    clock: Any  # the structure of one, without its times
    version: Hashable

    @classmethod
    def of(cls, env: Problem | Fresh, learner: Learner, clock: Clock, version: Hashable) -> "Signature":
        mdp, fresh = (None, env) if isinstance(env, Fresh) else (env, None)
        leaves, structure = jax.tree.flatten((mdp, learner))
        return cls(structure, tuple(map(_shape, leaves)), fresh, jax.tree.structure(clock), version)

    @functools.cached_property
    def run_digest(self) -> str:
        drawing, running, _ = self._traced
        return digest(trace_digest(drawing.jaxpr) + trace_digest(running.jaxpr) + versions()["sampler"])

    def measure_digests(self, measure: Measure, times: int, version: Hashable) -> tuple[str, str]:
        """A digest of a measure's methods up to `read`, and one of `finish`, which depends on the number of times."""
        _, running, job = self._traced
        job = job.replace(measures={"": jax.tree.map(_shape, measure)}, code=version)
        watching = _watch.trace(job, running.out_info[0])
        prepared, notes, reading = watching.out_info[:3]
        readings = jax.tree.map(lambda each: jax.ShapeDtypeStruct((times, *each.shape), each.dtype), reading)
        finishing = _finish.trace(job.replace(measures=prepared), running.out_info[0], notes, readings)
        return _named_digest(watching, reading), _named_digest(finishing, finishing.out_info)

    @functools.cached_property
    def _traced(self) -> tuple[Any, Any, Job]:
        mdp, learner = jax.tree.unflatten(self.structure, self.shapes)
        drawing = _environment.trace(self.fresh, mdp, _KEY)
        times = jax.ShapeDtypeStruct((2,), jnp.result_type(int))  # their number must not change the digest
        job = Job(drawing.out_info, learner, {}, self.clock.unflatten([times]), self.version)
        return drawing, _run.trace(job, _KEY), job


def _shape(leaf: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(jnp.shape(leaf), jnp.result_type(leaf))


def _named_digest(traced: Any, results: Any) -> str:
    """A digest of a trace and of the keys in its results, which name a measure's variables but are in no jaxpr."""
    names = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(results)]
    return digest(trace_digest(traced.jaxpr) + repr(names))


@functools.partial(jax.jit, static_argnums=0)
def _environment(fresh: Fresh | None, mdp: Problem, key: jax.Array) -> Environment:
    return environment_of(fresh(bits.as_key(key)) if fresh else mdp)


@jax.jit
def _run(job: Job, key: jax.Array) -> tuple[RunState, Run]:
    # No run depends on the schedule, and this one traces the least.
    state = loop.advance(Lockstep(None), job, loop.start(job, key), job.clock.times[-1])
    return state, loop.finish(job, state)


@jax.jit
def _watch(job: Job, run: RunState) -> tuple[Any, ...]:
    job, state = job.replace(measures=loop.prepare_measures(job.measures, job.environment)), run.step.position.state

    def each_method(_: str, measure: Measure, view: View) -> tuple[Any, ...]:
        # The barriers give each method inputs of its own, as it has in a run.
        apart = lax.optimization_barrier
        notes = apart(strongly_typed(measure.init(view)))
        notes = apart(calls.on_plan(measure, notes, view))
        transition, reward = apart((Transition(state, state, jnp.zeros(()), state), jnp.zeros(())))
        notes = apart(calls.on_step(measure, notes, view, transition, reward))
        return notes, measure.read(notes, view)

    return job.measures, *run.step.for_each_measure(job, run.streams, each_method)[""]


@jax.jit
def _finish(job: Job, run: RunState, notes: Any, readings: Any) -> Any:
    return run.step.for_each_measure(job, run.streams, lambda _, each, view: each.finish(notes, readings, view))[""]
