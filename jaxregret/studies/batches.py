"""Runs the engine on a batch of fixed size, and turns the batch's states and results into the arrays of a part."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from jaxregret.core import bits
from jaxregret.core.limits import peak_bytes
from jaxregret.core.programs import kept
from jaxregret.core.pytree import PyTree, static
from jaxregret.engine import loop
from jaxregret.engine.environment import Environment, environment_of
from jaxregret.engine.measures import Measure
from jaxregret.engine.result import Run
from jaxregret.engine.schedule import Schedule
from jaxregret.engine.state import Job, RunState
from jaxregret.engine.times import Clock
from jaxregret.settings.setting import Problem
from jaxregret.studies.families import Fresh
from jaxregret.studies.keys import MAIN_OUTPUT
from jaxregret.studies.parts import CURVES, READINGS, RESULTS, STATE, ArrayName, Arrays
from jaxregret.studies.request import is_key

_LEAPING_IN_TURN = 4  # runs in a batch. They can pause only at recorded times, which may be seconds apart.


class BatchRunner(PyTree):
    """The compiled programs of a schedule on some devices.

    A batch has a fixed number of places, and a seed in some or all of them. With fresh MDPs, the argument `own` holds
    each run's environment and measures.
    """

    schedule: Schedule
    devices: tuple[Any, ...] = static()

    def size(self, env: Problem | Fresh, job: Job, seeds: int) -> int:
        """The number of places in a batch, from the memory that one run needs. The job is not yet prepared."""
        key, drawing = np.zeros(2, np.uint32), []
        if isinstance(env, Fresh):
            drawing = [_draw_one.trace(env, job.code, job.measures, key)]
        # JAX keeps these traces, and the programs of the batch are made of them.
        starting = _start_one.trace(job := _job_with(job, prepared_shapes(env, job)), key)
        advancing = _advance_one.trace(self.schedule, job, starting.out_info, np.zeros((), int))
        if job.clock.depends_on_times and not self.schedule.is_parallel:  # after tracing, which may refuse the job
            most = max(_LEAPING_IN_TURN, self.schedule.width)
            return len(self.devices) * min(most, self.schedule.batch_size(-(-seeds // len(self.devices)), 1))
        traces = *drawing, starting, advancing, _finish_one.trace(job, starting.out_info)
        needed = max(peak_bytes(traced.jaxpr.jaxpr) for traced in traces)
        return len(self.devices) * self.schedule.batch_size(-(-seeds // len(self.devices)), needed)

    def calls(self, env: Problem | Fresh, job: Job, keys: np.ndarray) -> list[tuple[Any, tuple]]:
        """The programs of a job that is not yet prepared, slowest to compile first, with their arguments' shapes."""
        if isinstance(env, Fresh):
            drawing = env, job.code, job.measures, keys
            own, first = BatchRunner.draw.trace(self, *drawing).out_info, [(BatchRunner.draw, drawing)]
        else:
            job, own, first = _job_with(job, prepared_shapes(env, job)), None, []
        state, until = BatchRunner.start.trace(self, job, own, keys).out_info, np.zeros(len(keys), int)
        return [
            (BatchRunner.advance, (job, own, state, until)),
            *first,
            (BatchRunner.start, (job, own, keys)),
            (BatchRunner.finish, (job, own, state)),
        ]

    def places(self, seeds: int, size: int) -> np.ndarray:
        """The place of each seed. The seeds go to the devices in turn, so that all get the same load."""
        return np.arange(size).reshape(len(self.devices), -1).T.ravel()[:seeds]

    @functools.partial(kept, static_argnums=(1, 2))
    def draw(
        self, env: Fresh, code: Hashable, measures: dict[str, Measure], keys: jax.Array
    ) -> tuple[Environment, dict[str, Measure]]:
        each = _for_each(self.schedule.in_xla, lambda _, measures, key: _draw_one(env, code, measures, key))
        return self._on_devices(each, measures, keys)

    @kept
    def start(self, job: Job, own: Any, keys: jax.Array) -> RunState:
        return self._on_devices(_for_each(self.schedule, _start), job, own, keys)

    @functools.partial(kept, donate_argnums=3)
    def advance(self, job: Job, own: Any, state: RunState, until: jax.Array) -> RunState:
        # Unless it is fused, XLA hands the slicing of each run to other threads, which can cost as much as a short run.
        return self._on_devices(self.schedule.fused(_for_each(self.schedule, _advance)), job, own, state, until)

    @kept
    def finish(self, job: Job, own: Any, state: RunState) -> tuple[Run, jax.Array]:
        """Each place's run, and the gain of its MDP."""
        return self._on_devices(_for_each(self.schedule, _finish), job, own, state)

    def _on_devices(self, function: Callable[[Any, tuple], Any], shared: Any, *per_run: Any) -> Any:
        if len(self.devices) > 1:
            mesh, split = Mesh(np.array(self.devices), "runs"), PartitionSpec("runs")
            function = jax.shard_map(
                function, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False
            )
        return function(shared, per_run)


def _for_each(schedule: Schedule, function: Callable[..., Any]) -> Callable[[Any, tuple], Any]:
    return jax.vmap(lambda shared, per_run: schedule.run(function, shared, *per_run), (None, 0))


def _start(_: Schedule, job: Job, own: Any, key: jax.Array) -> RunState:
    return _start_one(_job_with(job, own), key)


def _advance(schedule: Schedule, job: Job, own: Any, state: RunState, until: jax.Array) -> RunState:
    return _advance_one(schedule, _job_with(job, own), state, until)


def _finish(_: Schedule, job: Job, own: Any, state: RunState) -> tuple[Run, jax.Array]:
    job = _job_with(job, own)
    return _finish_one(job, state), job.environment.gain


def _job_with(job: Job, own: Any) -> Job:
    return job if own is None else job.replace(environment=own[0], measures=own[1])


def prepared(mdp: Problem, code: Hashable, measures: dict[str, Measure]) -> tuple[Environment, dict[str, Measure]]:
    """The solved environment and the prepared measures. The solver is compiled apart, so that all measures share it."""
    environment = environment_of(mdp)
    return environment, _prepare_measures(code, measures, environment)


def prepared_shapes(env: Problem | Fresh, job: Job) -> tuple[Environment, dict[str, Measure]]:
    """The environment and the measures that one run of a job will have, as shapes."""
    if isinstance(env, Fresh):
        return _draw_one.trace(env, job.code, job.measures, np.zeros(2, np.uint32)).out_info
    return jax.eval_shape(lambda measures: prepared(env, job.code, measures), job.measures)


@functools.partial(kept, static_argnums=0)
def _prepare_measures(code: Hashable, measures: dict[str, Measure], environment: Environment) -> dict[str, Measure]:
    return loop.prepare_measures(measures, environment)


@functools.partial(kept, static_argnums=(0, 1))
def _draw_one(env: Fresh, code: Hashable, measures: dict[str, Measure], key: jax.Array) -> tuple[Any, ...]:
    return prepared(env(bits.as_key(key)), code, measures)


_start_one, _advance_one, _finish_one = (jax.jit(x, inline=True) for x in (loop.start, loop.advance, loop.finish))


def result_arrays(run: Run, gain: jax.Array, places: np.ndarray) -> Arrays:
    own = {name: getattr(run, name) for name in (*CURVES, "status", "visits")} | {"gain": gain}
    arrays = {(MAIN_OUTPUT, RESULTS, name): values for name, values in own.items()}
    for name, results in run.measures.items():
        for path, leaf in jax.tree.leaves_with_path(results):
            if arrays.setdefault((name, RESULTS, _suffix(path)), leaf) is not leaf:
                raise ValueError(f"two parts of a measure are named {name + _suffix(path)!r}: rename one")
    return {name: np.asarray(values)[places] for name, values in arrays.items()}


def state_arrays(state: RunState, places: np.ndarray, is_wanted: Callable[[ArrayName], bool]) -> Arrays:
    arrays: Arrays = {}

    def keep(array: ArrayName, leaf: jax.Array) -> None:
        if is_wanted(array):
            arrays[array] = _on_host(leaf)[places]

    _map_with_names(keep, state)
    return arrays


def restore_states(state: RunState, saved: dict[str, list], places: np.ndarray, clock: Clock) -> RunState:
    """Put saved states into a batch at step 0. For each output, `saved` has some rows and their `states_at`."""

    def put_back(array: ArrayName, leaf: jax.Array) -> jax.Array:
        table, (name, kind, rest) = _on_host(leaf).copy(), array
        for rows, arrays in saved[name]:
            values = arrays[kind][rest]
            table[(places[rows], slice(values.shape[1])) if kind == READINGS else places[rows]] = values
        return _placed_like(leaf, table)

    # A run that gave up on an episode has come less far than the others.
    state = _map_with_names(put_back, state)
    recorded = np.searchsorted(clock.times, np.asarray(clock.now(state.step.position)), "right")
    return state.replace(recorded=_placed_like(state.recorded, recorded))


def _map_with_names(function: Callable[[ArrayName, Any], Any], state: RunState) -> RunState:
    """Map over a state's arrays with their names. Each measure has its own, so a run can continue with others."""

    def over(name: str, kind: str, tree: Any) -> Any:
        leaves, structure = jax.tree.flatten_with_path(tree)
        rests = [_suffix(path) if kind == READINGS else str(number) for number, (path, _) in enumerate(leaves)]
        mapped = [function((name, kind, rest), leaf) for rest, (_, leaf) in zip(rests, leaves, strict=True)]
        return jax.tree.unflatten(structure, mapped)

    run = over(MAIN_OUTPUT, STATE, state.replace(step=state.step.replace(notes={}), recorded=None, records={}))
    notes = {name: over(name, STATE, each) for name, each in state.step.notes.items()}
    records = {name: function((MAIN_OUTPUT, READINGS, name), state.records[name]) for name in CURVES}
    records["measures"] = {name: over(name, READINGS, each) for name, each in state.records["measures"].items()}
    return run.replace(step=run.step.replace(notes=notes), recorded=state.recorded, records=records)


def _suffix(path: tuple) -> str:
    """The suffix that follows a measure's name in the name of one of its variables."""
    return "_" + jax.tree_util.keystr(path, simple=True, separator="_") if path else ""


def _on_host(leaf: jax.Array) -> np.ndarray:
    values = np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)
    return values.astype(np.float32) if values.dtype.kind == "V" else values  # NumPy cannot store a bfloat16


def _placed_like(leaf: jax.Array, table: np.ndarray) -> jax.Array:
    """An array with the type and the devices of a leaf, so that the same compiled program accepts it."""
    values = (
        jax.random.wrap_key_data(jnp.asarray(table), impl=jax.random.key_impl(leaf))
        if is_key(leaf)
        else table.astype(leaf.dtype)
    )
    return jax.device_put(values, leaf.sharding if leaf.committed else None)
