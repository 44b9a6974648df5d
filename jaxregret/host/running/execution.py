"""Runs tasks on all cores or devices, in calls short enough for a progress bar, for saving and for Ctrl-C."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxregret.engine.overflow import with_overflow
from jaxregret.engine.state import Job, RunState
from jaxregret.host.running.batches import Batches, prepared
from jaxregret.host.running.meaning import doubts
from jaxregret.host.running.states import Key, restored, result_arrays, state_arrays
from jaxregret.host.running.tasks import Task
from jaxregret.host.setup import versions
from jaxregret.host.setup.cells import RUN
from jaxregret.host.setup.families import Fresh
from jaxregret.host.setup.request import Request
from jaxregret.host.setup.traces import Program
from jaxregret.host.storage.folder import Folder
from jaxregret.host.storage.parts import READINGS, RESULTS, STATE, Arrays, Part, states_at

SECONDS_PER_CALL = 0.25
FIRST_STEPS_PER_CALL = 2**12
SECONDS_PER_SAVE = 20
_STEPPING_PER_SAVING = 25  # states that take long to save are saved less often, so that it costs under 5%


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclasses.dataclass(eq=False)
class Execution:
    """One go at some tasks.

    Attributes:
        keep: is given the results of each batch, by one thread at a time.
        folder: where to save the states of runs that are under way, and to find them.
        keeps_states: whether finished parts have states too.
        on_steps: is given the number of steps that were just taken.
    """

    request: Request
    batches: Batches
    workers: int
    keep: Callable[[Task, Part, Arrays], None]
    folder: Folder | None = None
    keeps_states: bool = False
    on_steps: Callable[[int], object] = int

    def __post_init__(self) -> None:
        self.x64, self.versions = jax.enable_x64.value, versions.current()
        # Naming the device that JAX would use anyway would make it trace everything again.
        self.device = None if self.batches.devices[0] == jax.local_devices()[0] else self.batches.devices[0]
        self.cancelled, self.tracing, self.keeping = threading.Event(), threading.Lock(), threading.Lock()
        self.solving = {env: threading.Lock() for env in self.request.envs.distinct}
        self.compilers = concurrent.futures.ThreadPoolExecutor(usable_cores())
        self.compiling: dict[Program, list[concurrent.futures.Future]] = {}
        self.environments: dict[Any, Any] = {}
        self.doubts: dict[str, list[str]] = {}  # about the environments that were solved, by name
        self.sizes: dict[Task, int] = {}
        self.stops_per_call: dict[Task, float] = {}
        self.last_read: dict[Part, Arrays | None] = {}

    def run(self, tasks: list[Task]) -> None:
        """However it ends, the folder then has all the work that was done."""
        pool = concurrent.futures.ThreadPoolExecutor(self.workers)
        try:
            pending = {pool.submit(self._run_chunk, *chunk) for chunk in self._chunks(tasks)}
            while pending:
                done, pending = concurrent.futures.wait(pending, 1, concurrent.futures.FIRST_EXCEPTION)
                for future in done:
                    future.result()
                if self.folder:
                    with self.keeping:
                        self.folder.flush_if_due()
        finally:
            self.cancelled.set()
            pool.shutdown(cancel_futures=True)
            self.compilers.shutdown(cancel_futures=True)
            if self.folder:
                self.folder.flush()

    def _chunks(self, tasks: list[Task]) -> list[tuple[Task, np.ndarray]]:
        """Enough to keep every worker busy to the end. Tasks take turns, so that they compile side by side."""
        pieces = 1 if self.workers == 1 else math.ceil(4 * self.workers / len(self.request.envs.distinct))
        queues = []
        for task in tasks:
            self.sizes[task] = self.batches.size(task.cell.env.value, self._bare_job(task), len(self.request.seeds))
            length = min(math.ceil(len(task.seeds) / pieces), self.sizes[task])
            queues.append([(task, task.seeds[first : first + length]) for first in range(0, len(task.seeds), length)])
        return [chunk for turn in itertools.zip_longest(*queues) for chunk in turn if chunk]

    def _run_chunk(self, task: Task, seeds: np.ndarray) -> None:
        """The seeds as one batch, or as smaller ones once a batch of this task has run out of memory."""
        devices = len(self.batches.devices)
        while len(seeds) and not self.cancelled.is_set():
            size = self.sizes[task]
            try:
                with self._settings():
                    self._run_batch(task, seeds[:size], size)
                seeds = seeds[size:]
            except jax.errors.JaxRuntimeError as error:
                if size == devices or not re.search("RESOURCE_EXHAUSTED|out of memory", str(error), re.IGNORECASE):
                    raise
                self.sizes[task] = min(self.sizes[task], size // devices // 2 * devices)

    @contextlib.contextmanager
    def _settings(self) -> Iterator[None]:
        """Each thread has these to itself."""
        with jax.enable_x64(self.x64), jax.default_device(self.device):
            yield

    def _compile_ahead(self, task: Task, keys: np.ndarray) -> list[concurrent.futures.Future]:
        """Set the programs of a task compiling side by side, unless a task with the same ones has done so."""
        if len(self.batches.devices) > 1:  # their arguments are then laid out in a way that shapes do not tell
            return []
        job, env = self._bare_job(task), task.cell.env.value
        program = Program.of(env, job.learner, job.leap, (job.code, task.outputs, len(keys)))

        def compiled(function: Any, arguments: tuple) -> None:
            with self._settings():
                function.lower(self.batches, *arguments).compile()

        with self.tracing:
            if program not in self.compiling:
                calls = self.batches.calls(env, job, keys)
                self.compiling[program] = [self.compilers.submit(compiled, *call) for call in calls]
        return self.compiling[program]

    def _run_batch(self, task: Task, seeds: np.ndarray, size: int) -> None:
        horizon, places, keys = (
            self.request.horizon,
            self.batches.places(len(seeds), size),
            np.zeros((size, 2), np.uint32),
        )
        keys[places, 1] = seeds  # the words of jax.random.key(seed)
        next_save = time.monotonic() + SECONDS_PER_SAVE
        compiling = self._compile_ahead(task, keys)
        job, own = self._job(task, keys)
        concurrent.futures.wait(compiling)  # what fails there fails again below
        state, now = self._resumed(task, seeds, places, self.batches.start(job, own, keys))
        try:
            while now < horizon:
                allowed = self.stops_per_call.get(task, 1 if self.request.leap else FIRST_STEPS_PER_CALL)
                ahead = self._stops_after(now)[: math.ceil(allowed / len(seeds))]
                stride, began = int(ahead[-1]) - now, time.monotonic()
                until = np.zeros(size, int)  # a new array: JAX may reuse its int32 copy of one that it has seen
                until[places] = now + stride
                state = jax.block_until_ready(self.batches.advance(job, own, state, until))
                ended, now = time.monotonic(), now + stride
                at_this_pace = len(ahead) * len(seeds) * SECONDS_PER_CALL / max(ended - began, 1e-6)
                self.stops_per_call[task] = min(max(at_this_pace, allowed / 2), allowed * 8)
                self.on_steps(stride * len(seeds))
                is_cancelled = self.cancelled.is_set()
                if self.folder and now < horizon and (is_cancelled or ended >= next_save):
                    arrays = state_arrays(state, places, lambda _: True)
                    with self.keeping:
                        self.folder.add(self._part(task, seeds, now, has_states=True), arrays)
                    saving = time.monotonic() - ended
                    next_save = ended + max(SECONDS_PER_SAVE, _STEPPING_PER_SAVING * saving)
                if is_cancelled and now < horizon:
                    return
            run, gain = jax.block_until_ready(self.batches.finish(job, own, state))
        except jax.errors.JaxRuntimeError:
            self.on_steps((task.steps - now) * len(seeds))  # a smaller batch takes them again
            raise
        arrays = result_arrays(run, gain, places)
        # A run that stopped short would look like one with little regret.
        visits, status = arrays[RUN, RESULTS, "visits"], arrays[RUN, RESULTS, "status"]
        if (is_short := (visits.sum((1, 2)) != now) & (status == 0)).any():
            raise RuntimeError(f"the run of seed {seeds[is_short][0]} did not take {now:,} steps: a bug in jaxregret")

        def is_beyond_results(key: Key) -> bool:
            return key[1] == STATE or bool(task.cell.outputs[key[0]].finish)

        has_states = self.keeps_states and not task.cell.knows_horizon
        arrays |= state_arrays(state, places, is_beyond_results) if has_states else {}
        with self.keeping:
            self.keep(task, self._part(task, seeds, now, has_states=has_states), arrays)

    def _stops_after(self, now: int) -> range | np.ndarray:
        """The later times at which a run can pause."""
        times = self.request.times
        return times[times > now] if self.request.leap else range(now + 1, self.request.horizon + 1)

    def _part(self, task: Task, seeds: np.ndarray, steps: int, *, has_states: bool) -> Part:
        cell, outputs = task.cell, {name: task.cell.outputs[name] for name in task.outputs}
        names = cell.learner.name, cell.env.name
        return Part(cell.origin, names, outputs, self.versions, has_states, steps, self.request.times, seeds)

    def _resumed(self, task: Task, seeds: np.ndarray, places: np.ndarray, start: RunState) -> tuple[RunState, int]:
        """The batch at its saved states, and their step. If a file turns out to be damaged, it starts from step 0."""
        times = self.request.times[self.request.times <= task.steps]
        saved: dict[str, list] = {name: [] for name in task.saved}
        lowest, highest = int(seeds.min()), int(seeds.max())
        for name, parts in task.saved.items():
            for part, its_name in parts:
                if part.seed_range.start > highest or part.seed_range.stop <= lowest:
                    continue
                _, ours, theirs = np.intersect1d(seeds, part.seeds, assume_unique=True, return_indices=True)
                if not len(ours):
                    continue
                if (arrays := self._read(part)) is None:
                    return start, 0
                saved[name].append((places[ours], states_at(part, arrays, its_name, times, theirs)))
        return (restored(start, saved, len(times)), task.steps) if saved else (start, 0)

    def _read(self, part: Part) -> Arrays | None:
        """Batches that follow one another mostly go on from one file."""
        assert self.folder is not None
        with self.keeping:
            if part not in self.last_read:
                latest = list(self.last_read.items())[-4:]
                self.last_read = dict(latest) | {part: self.folder.read(part, STATE, READINGS, RESULTS)}
            return self.last_read[part]

    def _bare_job(self, task: Task) -> Job:
        """Without its environment, and with its measures not yet prepared."""
        cell = task.cell
        measures = {name: cell.measures[name] for name in task.outputs[1:]}
        return Job(None, cell.learner.value, measures, self.request.times, self.request.leap, cell.code(task.outputs))  # type: ignore[arg-type]

    def _job(self, task: Task, keys: np.ndarray) -> tuple[Job, Any]:
        job, env = self._bare_job(task), task.cell.env
        if isinstance(env.value, Fresh):
            return job, self.batches.draw(env.value, job.code, job.measures, keys)
        with self.solving[env]:
            if (env, task.outputs) not in self.environments:
                environment, measures = prepared(env.value, job.code, job.measures)
                self.doubts[env.name] = list(doubts(environment, self.request.horizon))
                environment = environment if job.leap else with_overflow(environment, env.value)
                self.environments[env, task.outputs] = environment, measures
        environment, measures = self.environments[env, task.outputs]
        return job.replace(environment=environment, measures=measures), None
