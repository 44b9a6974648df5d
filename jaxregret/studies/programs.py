"""Prepares what a task needs before its first step: its solved environment, the size of its batches, its programs."""

import concurrent.futures
import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import numpy as np

from jaxregret.compiler.program import UnsupportedError
from jaxregret.engine.schedule import Kernel, Schedule, schedule_named
from jaxregret.engine.state import Job
from jaxregret.studies.batches import BatchRunner, prepared, prepared_shapes
from jaxregret.studies.families import Fresh
from jaxregret.studies.grid import Member
from jaxregret.studies.keys import MAIN_OUTPUT, Cell
from jaxregret.studies.machine import usable_cores, versions
from jaxregret.studies.request import Request
from jaxregret.studies.reuse import Task
from jaxregret.studies.traces import Signature

_OBJECTS_PER_COLLECTION = 200_000


@contextlib.contextmanager
def collecting_seldom() -> Iterator[None]:
    """Collect garbage less often. Python would spend a sixth of the time searching the objects that tracing makes."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], _OBJECTS_PER_COLLECTION))
    try:
        yield
    finally:
        if before[0] < _OBJECTS_PER_COLLECTION:  # or else a study in another thread has raised it, and puts it back
            gc.set_threshold(*before)


class Programs:
    """Makes each program and environment of a request once, for all the tasks that share it.

    Attributes:
        asked: the name of the schedule that the user gave, which may be "auto".
    """

    def __init__(self, request: Request, asked: str, devices: tuple[Any, ...]) -> None:
        self.request, self.asked, self.devices, self.versions = request, asked, devices, versions()
        self.named = functools.cache(lambda name: schedule_named(name, devices[0]))
        self.is_on_host, self._x64 = self.named(asked).is_on_host, jax.enable_x64.value
        self._solving = {env: threading.Lock() for env in request.envs.distinct}
        self._made: dict[tuple, Any] = {}

    @contextlib.contextmanager
    def settings(self) -> Iterator[None]:
        """Gives a thread the settings of JAX that the study has."""
        # Naming the device that JAX would use anyway would make it trace everything again.
        device = None if self.devices[0] == jax.local_devices()[0] else self.devices[0]
        with jax.enable_x64(self._x64), jax.default_device(device):
            yield

    def by_rule(self, cell: Cell) -> Schedule:
        """The schedule of a cell that has no stored or recorded one."""
        return self._for_cell(self.asked, cell)

    def compile(self, tasks: list[Task]) -> dict[Task, UnsupportedError]:
        """Compiles the programs of some tasks side by side. Returns the tasks whose schedule cannot run them."""
        pool = concurrent.futures.ThreadPoolExecutor(usable_cores())
        try:
            futures = {x: self._once(("compiling", self._program(x)), self._start_compiling, x, pool) for x in tasks}
            # Any other error comes again when the task runs, which knows what to do about a lack of memory.
            errors = [(task, future.exception()) for task in tasks for future in futures[task]]
            return {task: error for task, error in errors if isinstance(error, UnsupportedError)}
        finally:
            pool.shutdown(cancel_futures=True)

    def require_compiled(self, tasks: list[Task]) -> None:
        for task, error in self.compile(tasks).items():
            measures = f" with the measures {', '.join(task.outputs[1:])}" * (len(task.outputs) > 1)
            raise ValueError(
                f"the folder has the runs of {task.cell.learner.name!r} in {task.cell.env.name!r} under the schedule "
                f'"{task.schedule}", which cannot run them now{measures}, because {error}. Another schedule may give '
                'other runs: use a new folder, or compute them all anew with schedule="map" and overwrite=True, or '
                "--schedule map --overwrite"
            )

    def runner(self, task: Task) -> tuple[BatchRunner, int]:
        """The programs of a task that was compiled, and the number of places in its batches."""
        return self._made["runner", self._program(task)]

    def job(self, task: Task, keys: np.ndarray) -> tuple[Job, Any]:
        """The job that the runs of a batch share and, for fresh MDPs, each run's own environment and measures."""
        job, env = self._bare_job(task.cell, task.outputs), task.cell.env
        if isinstance(env.value, Fresh):
            return job, self.runner(task)[0].draw(env.value, job.code, job.measures, keys)

        with self._solving[env]:
            environment, measures = self._once(
                ("solved", env, task.outputs), prepared, env.value, job.code, job.measures
            )
            self.warnings(env, environment)
        return job.replace(environment=environment, measures=measures), None

    def warnings(self, env: Member, solved: Any = None) -> list[str]:
        """The warnings about an environment. It is solved first, unless `solved` is given."""

        def found() -> list[str]:
            with self.settings():
                environment, clock = solved or prepared(env.value, None, {})[0], self.request.clock
                steps = int(clock.most_steps(environment.setting) or clock.end)
                return list(environment.setting.cautions(environment.solution, steps))

        return [] if isinstance(env.value, Fresh) else self._once(("warnings", env), found)

    def _once(self, name: tuple, make: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self._made:
            self._made[name] = make(*arguments)
        return self._made[name]

    def _start_compiling(self, task: Task, pool: concurrent.futures.Executor) -> list[concurrent.futures.Future]:
        """Trace a task in this thread, since tracing cannot use several cores, and compile its programs in the pool."""
        job, env = self._bare_job(task.cell, task.outputs), task.cell.env.value

        def in_thread(function: Callable[..., Any], *arguments: Any) -> None:
            with self.settings():
                function(*arguments)

        def compiled(function: Any, arguments: tuple) -> None:
            lowered = function.lower(runner, *arguments)
            if len(self.devices) == 1:  # or the arguments are laid out in a way that shapes do not tell
                lowered.compile()

        try:
            with self.settings():
                runner = BatchRunner(self._schedule(task), self.devices)
                size = runner.size(env, job, len(self.request.seeds))
                self._made["runner", self._program(task)], keys = (runner, size), np.zeros((size, 2), np.uint32)
                solving = [] if isinstance(env, Fresh) else [pool.submit(in_thread, self.job, task, keys)]
                return solving + [pool.submit(in_thread, compiled, *call) for call in runner.calls(env, job, keys)]
        except UnsupportedError as error:
            failed: concurrent.futures.Future = concurrent.futures.Future()
            failed.set_exception(error)
            return [failed]

    def _schedule(self, task: Task) -> Schedule:
        """The schedule of a task. It may not fall back to another, so that a part records the one that really ran."""
        if (schedule := self.by_rule(task.cell)).name != task.schedule:
            schedule = self._for_cell(task.schedule, task.cell)
        if schedule.name != task.schedule:
            raise UnsupportedError("no kernel can be built on this machine")
        return schedule.replace(may_fall_back=False) if isinstance(schedule, Kernel) else schedule

    def _for_cell(self, name: str, cell: Cell) -> Schedule:
        environment, _ = self._shapes(cell, (MAIN_OUTPUT,))
        return self.named(name).for_job(self._bare_job(cell, (MAIN_OUTPUT,)).replace(environment=environment))

    def _program(self, task: Task) -> Hashable:
        """A value that is the same for tasks that share their programs."""

        def signature(cell: Cell) -> Signature:
            shapes, structure = jax.tree.flatten(self._shapes(cell, task.outputs))
            rest = cell.code(task.outputs), task.outputs, task.schedule, structure, *shapes
            return Signature.of(cell.env.value, cell.learner.value, self.request.clock, rest)

        return self._once(("program", task.cell, task.outputs, task.schedule), signature, task.cell)

    def _shapes(self, cell: Cell, outputs: tuple[str, ...]) -> Any:
        with self.settings():
            job = self._bare_job(cell, outputs)
            return self._once(("shapes", cell.env, outputs, job.code), prepared_shapes, cell.env.value, job)

    def _bare_job(self, cell: Cell, outputs: tuple[str, ...]) -> Job:
        """A job without its environment, and with its measures not yet prepared."""
        measures = {name: self.request.measures[name] for name in outputs[1:]}
        return Job(None, cell.learner.value, measures, self.request.clock, cell.code(outputs))  # type: ignore[arg-type]
