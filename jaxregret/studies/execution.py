"""Runs tasks on all cores or devices, in calls short enough for a progress bar, for saving and for Ctrl-C."""

import concurrent.futures
import dataclasses
import functools
import itertools
import math
import re
import threading
import time
from collections.abc import Callable, Iterator

import jax
import numpy as np

from jaxregret.studies.batches import restore_states, result_arrays, state_arrays
from jaxregret.studies.keys import MAIN_OUTPUT
from jaxregret.studies.parts import READINGS, RESULTS, STATE, Arrays, Part, Piece, states_at
from jaxregret.studies.programs import Programs
from jaxregret.studies.reuse import Task
from jaxregret.studies.stores import Store

SECONDS_PER_CALL = 0.25
FIRST_STEPS_PER_CALL = 2**12
SECONDS_PER_SAVE = 20
_STEPPING_PER_SAVING = 25  # states that take long to save are saved less often, so that it costs under 5%


@dataclasses.dataclass
class _Pace:
    """What the batches of a task have found out so far, and share.

    Attributes:
        size: the number of runs that fit in the memory.
        pauses_per_call: how far one compiled call may go, in times at which a run can pause, summed over its runs.
    """

    size: int
    pauses_per_call: float


def run_tasks(
    programs: Programs,
    store: Store,
    tasks: list[Task],
    keep: Callable[[Task, Part, Arrays], None],
    *,
    workers: int,
    keeps_states: bool = False,
    on_steps: Callable[[int], object] = int,
) -> None:
    """Runs some tasks, and saves each batch as it goes. However this ends, the store has all the work that was done.

    Args:
        keep: is given the results of each batch, by one thread at a time.
        keeps_states: whether finished parts have their states too.
        on_steps: is given the number of steps or episodes that were just taken.
    """
    programs.require_compiled(tasks)
    cancelled, lock, pool = threading.Event(), threading.Lock(), concurrent.futures.ThreadPoolExecutor(workers)
    # Batches that follow one another mostly go on from one file.
    read = functools.lru_cache(5)(lambda part: store.read(part, STATE, READINGS, RESULTS))

    def run_chunk(task: Task, seeds: np.ndarray, pace: _Pace) -> None:
        """Runs the seeds as one batch, or as smaller ones once a batch of this task has run out of memory."""
        saves, keeps = store.is_lasting, store.is_lasting and keeps_states and not task.cell.knows_horizon
        while len(seeds) and not cancelled.is_set():
            size, devices = pace.size, len(programs.devices)
            with lock:
                saved = _saved_states(task, seeds[:size], programs.request.times, read)
            batch = dataclasses.replace(task, seeds=seeds[:size], time=task.time if saved else 0)
            try:
                with programs.settings():
                    for piece in _run_batch(programs, batch, size, saved, pace, cancelled, saves, keeps, on_steps):
                        with lock:
                            if piece[0].is_finished:
                                keep(task, *piece)
                            store.add(*piece)
                seeds = seeds[size:]
            except jax.errors.JaxRuntimeError as error:
                if size == devices or not re.search("RESOURCE_EXHAUSTED|out of memory", str(error), re.IGNORECASE):
                    raise
                pace.size = min(pace.size, size // devices // 2 * devices)

    try:
        pending = {pool.submit(run_chunk, *chunk) for chunk in _chunks(programs, tasks, workers)}
        while pending:
            done, pending = concurrent.futures.wait(pending, 1, concurrent.futures.FIRST_EXCEPTION)
            for future in done:
                future.result()
            with lock:
                store.flush(if_due=True)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
        store.flush()


def _chunks(programs: Programs, tasks: list[Task], workers: int) -> list[tuple[Task, np.ndarray, _Pace]]:
    """Cut the tasks into enough chunks to keep all workers busy. Tasks alternate, so the estimated time is fair."""
    pieces, queues = 1 if workers == 1 else math.ceil(4 * workers / len(programs.request.envs.distinct)), []
    for task in tasks:
        runner, size = programs.runner(task)
        width = runner.schedule.width * len(runner.devices) if runner.schedule.width > 1 else 1
        length = min(math.ceil(len(task.seeds) / pieces / width) * width, size)
        pace = _Pace(size, 1 if programs.request.clock.depends_on_times else FIRST_STEPS_PER_CALL)
        queues.append([(task, task.seeds[first : first + length], pace) for first in range(0, len(task.seeds), length)])
    return [chunk for turn in itertools.zip_longest(*queues) for chunk in turn if chunk]


def _saved_states(task: Task, seeds: np.ndarray, times: np.ndarray, read: Callable) -> dict[str, list]:
    """For each output, the saved states of some seeds with their positions; or nothing if a file is damaged."""
    saved: dict[str, list] = {name: [] for name in task.saved}
    lowest, highest = int(seeds.min()), int(seeds.max())
    for name, parts in task.saved.items():
        for part in (x for x in parts if x.seed_range.start <= highest and x.seed_range.stop > lowest):
            _, ours, theirs = np.intersect1d(seeds, part.seeds, assume_unique=True, return_indices=True)
            if len(ours):
                if (arrays := read(part)) is None:
                    return {}
                saved[name].append((ours, states_at(part, arrays, parts[part], times[times <= task.time], theirs)))
    return saved


def _run_batch(
    programs: Programs,
    task: Task,
    size: int,
    saved: dict[str, list],
    pace: _Pace,
    cancelled: threading.Event,
    saves_states: bool,
    keeps_states: bool,
    on_steps: Callable[[int], object],
) -> Iterator[Piece]:
    """Runs a task as one batch. It yields the states now and then and when it is cancelled, and at last the results."""
    request, cell, seeds, (runner, _) = programs.request, task.cell, task.seeds, programs.runner(task)
    places, words = runner.places(len(seeds), size), np.zeros((size, 2), np.uint32)
    words[places, 1] = seeds  # the two words of jax.random.key(seed)
    now, next_save, (job, own) = task.time, time.monotonic() + SECONDS_PER_SAVE, programs.job(task, words)
    state = runner.start(job, own, words)
    if saved:
        state = restore_states(state, saved, places, request.clock)
    keys, cautions = {name: cell.keys[name] for name in task.outputs}, programs.warnings(cell.env)
    part = Part(keys, cell.names, task.schedule, seeds, now, request.times, True, programs.versions, cautions)
    try:
        while now < request.horizon:
            allowed, began = pace.pauses_per_call, time.monotonic()
            ahead = request.clock.pauses_after(now)[: math.ceil(allowed / len(seeds))]
            until = np.zeros(size, int)  # a new array: JAX may reuse its int32 copy of one that it has seen
            until[places] = ahead[-1]
            state, ended = jax.block_until_ready(runner.advance(job, own, state, until)), time.monotonic()
            if state.step.is_done is not None and np.asarray(state.step.is_done)[places].all():
                on_steps((request.horizon - now) * len(seeds))
                now = request.horizon
                break
            at_this_pace = len(ahead) * len(seeds) * SECONDS_PER_CALL / max(ended - began, 1e-6)
            pace.pauses_per_call = min(max(at_this_pace, allowed / 2), allowed * 8)
            on_steps((int(ahead[-1]) - now) * len(seeds))
            now, is_cancelled = int(ahead[-1]), cancelled.is_set()
            if saves_states and now < request.horizon and (is_cancelled or ended >= next_save):
                yield dataclasses.replace(part, time=now), state_arrays(state, places, lambda _: True)
                next_save = ended + max(SECONDS_PER_SAVE, _STEPPING_PER_SAVING * (time.monotonic() - ended))
            if is_cancelled and now < request.horizon:
                return
        run, gain = jax.block_until_ready(runner.finish(job, own, state))
    except jax.errors.JaxRuntimeError:
        on_steps((task.time - now) * len(seeds))  # a smaller batch takes them again
        raise
    arrays = result_arrays(run, gain, places)
    # A run that stopped short would look like one with little regret.
    visits, status = arrays[MAIN_OUTPUT, RESULTS, "visits"], arrays[MAIN_OUTPUT, RESULTS, "status"]
    is_short = (visits.sum((1, 2)) != now) & (status == 0)
    if request.clock.unit == "steps" and state.step.is_done is None and is_short.any():
        raise RuntimeError(f"the run of seed {seeds[is_short][0]} did not take {now:,} steps: a bug in jaxregret")
    if keeps_states:  # the readings of an output without a `finish` are its results
        arrays |= state_arrays(state, places, lambda array: array[1] == STATE or bool(keys[array[0]].finish))
    yield dataclasses.replace(part, time=now, has_states=keeps_states), arrays
