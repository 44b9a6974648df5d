"""Runs a design on all cores or devices, in calls short enough for a progress bar and for Ctrl-C."""

import concurrent.futures
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxregret.engine import loop
from jaxregret.engine.result import Run
from jaxregret.host.running.lanes import Lanes, prepared
from jaxregret.host.setup.design import Design
from jaxregret.host.setup.families import Fresh

SECONDS_PER_CALL = 0.25
FIRST_STEPS_PER_CALL = 2**16
STEPS_PER_CHUNK = 2**27  # on a CPU, a few seconds of work: the most that a crash loses, unless one run is longer


class Case(NamedTuple):
    """A learner and an environment, as positions among the members of their rosters."""

    learner: int
    env: int


class Part(NamedTuple):
    """The results of some seeds of one case, with the seeds along the first axis of each variable."""

    case: Case
    seeds: np.ndarray
    variables: dict[str, np.ndarray]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def execute(
    design: Design, wanted: dict[Case, np.ndarray], lanes: Lanes, workers: int, on_steps: Callable[[int], object]
) -> Generator[Part, None, None]:
    """Run the wanted seeds of each case. The parts come in the order of finishing."""
    runner = _Runner(design, lanes, on_steps)
    with concurrent.futures.ThreadPoolExecutor(workers) as pool:
        try:
            futures = (pool.submit(runner.run, *chunk) for chunk in runner.chunks(wanted, workers))
            for future in concurrent.futures.as_completed(futures):
                yield future.result()
        finally:
            runner.cancelled.set()
            pool.shutdown(cancel_futures=True)


class _Runner:
    def __init__(self, design: Design, lanes: Lanes, on_steps: Callable[[int], object]) -> None:
        self.design, self.lanes, self.on_steps = design, lanes, on_steps
        self.learners, self.envs = design.learners.members, design.envs.members
        self.widths = [lanes.width(mdp, len(design.seeds), len(design.times)) for mdp in design.examples]
        self.horizon, self.x64 = int(design.times[-1]), jax.enable_x64.value
        self.cancelled, self.solving = threading.Event(), threading.Lock()
        self.worlds: dict[int, Any] = {}
        self.steps_per_call: dict[Case, float] = {}

    def chunks(self, wanted: dict[Case, np.ndarray], workers: int) -> list[tuple[Case, np.ndarray]]:
        """Enough to keep every worker busy to the end. Cases take turns, so that they compile side by side."""
        pieces = 1 if workers == 1 else math.ceil(4 * workers / len(self.design.envs.distinct))
        longest = math.inf if self.lanes.lockstep else len(self.lanes.devices) * max(1, STEPS_PER_CHUNK // self.horizon)
        queues = []
        for case, seeds in wanted.items():
            size = int(min(math.ceil(len(seeds) / pieces), self.widths[case.env], longest))
            queues.append([(case, seeds[first : first + size]) for first in range(0, len(seeds), size)])
        return [chunk for turn in itertools.zip_longest(*queues) for chunk in turn if chunk]

    def run(self, case: Case, seeds: np.ndarray) -> Part:
        width = self.widths[case.env]
        seats, keys = self.lanes.seats(len(seeds), width), np.zeros((width, 2), np.uint32)
        keys[seats, 1] = seeds  # the words of jax.random.key(seed)
        # Each thread has these settings to itself.
        with jax.enable_x64(self.x64), jax.default_device(self.lanes.devices[0]):
            job, own = self._job(case, keys)
            progress, now = self.lanes.start(job, own, keys), 0
            while now < self.horizon and not self.cancelled.is_set():
                allowed = self.steps_per_call.get(case, FIRST_STEPS_PER_CALL)
                stride, began = min(math.ceil(allowed / len(seeds)), self.horizon - now), time.perf_counter()
                until = np.zeros(width, int)  # a new array: JAX may reuse its int32 copy of one that it has seen
                until[seats] = now = now + stride
                progress = jax.block_until_ready(self.lanes.advance(job, own, progress, until))
                at_this_pace = stride * len(seeds) * SECONDS_PER_CALL / (time.perf_counter() - began)
                self.steps_per_call[case] = min(max(at_this_pace, allowed / 2), allowed * 8)
                self.on_steps(stride * len(seeds))
            run, gain = self.lanes.finish(job, own, progress)
        variables = {name: np.asarray(x)[seats] for name, x in (_variables(run) | {"gain": gain}).items()}
        # A run that stopped short would look like one with little regret.
        if (is_short := (variables["visits"].sum((1, 2)) != now) & (variables["status"] == 0)).any():
            raise RuntimeError(f"the run of seed {seeds[is_short][0]} did not take {now:,} steps: a bug in jaxregret")
        return Part(case, seeds, variables)

    def _job(self, case: Case, keys: np.ndarray) -> tuple[loop.Job, Any]:
        env, measures = self.envs[case.env], self.design.measures
        world: Any = None
        own = self.lanes.draw(env, measures, keys) if isinstance(env, Fresh) else None
        if own is None:
            with self.solving:
                if case.env not in self.worlds:
                    self.worlds[case.env] = prepared(env, measures)
            world, measures = self.worlds[case.env]
        return loop.Job(world, self.learners[case.learner], measures, self.design.times), own  # type: ignore[arg-type]


def _variables(run: Run) -> dict[str, jax.Array]:
    own = {name: getattr(run, name) for name in ("regret", "gap_regret", "epochs", "status", "visits")}
    measured = jax.tree.leaves_with_path(run.measures)
    return own | {jax.tree_util.keystr(path, simple=True, separator="_"): leaf for path, leaf in measured}
