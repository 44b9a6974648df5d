"""The sections of benchmark.py on large studies: many seeds, long runs and large MDPs."""

import argparse
import concurrent.futures
import multiprocessing
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
from timing import Compiled, header, river, row, take_turns

import jaxregret as rg
from jaxregret.engine import loop
from jaxregret.engine.environment import environment_of
from jaxregret.engine.schedule import schedule_named
from jaxregret.engine.state import Job
from jaxregret.engine.times import Clock
from jaxregret.studies import execution
from jaxregret.studies.stores import Folder


def _study_alone(seeds: int, horizon: float, out: str | None = None) -> tuple[float, ...]:
    """Seconds, bytes of results, peak bytes beyond them, and both mean regrets. It needs a process of its own."""
    # The size of a batch depends on the seeds, so one seed would not compile the same programs.
    rg.study(river(6), rg.learners.ucrl2(), seeds=min(seeds, 2**14), horizon=1000, progress=False)
    began = time.perf_counter()
    dataset = rg.study(river(6), rg.learners.ucrl2(), seeds=seeds, horizon=horizon, out=out, progress=False)
    seconds, peak = time.perf_counter() - began, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert (dataset["visits"].sum(["state", "action"]) == horizon).all()
    last = dataset.isel(t=-1)
    return (
        seconds,
        dataset.nbytes,
        peak - dataset.nbytes,
        float(last["regret"].mean()),
        float(last["gap_regret"].mean()),
    )


def scale(options: argparse.Namespace) -> None:
    columns = "Seeds", "T", "Wall time", "Results", "Peak memory beyond them", "Regret", "Gap regret"
    header("Large studies of UCRL2 on RiverSwim-6, on all cores", *columns)
    for seeds, horizon in (10**6, 1e3), (64, 1e6), (64, 1e7), (1, 2e9):
        seconds, results, beyond, *regrets = _in_a_new_process(_study_alone, seeds, horizon)
        memory = f"{results / 1e9:.2f} GB", f"{beyond / 1e9:.2f} GB"
        row(f"{seeds:,}", f"{horizon:,.0f}", f"{seconds:.1f} s", *memory, *(f"{each:,.0f}" for each in regrets))
    print(f"\nDuring the last of these, Ctrl-C ends the command in {_seconds_to_stop():.1f} s.")


def _in_a_new_process(function: Callable, *arguments: object) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def folders(options: argparse.Namespace) -> None:
    header("Output folders, on all cores", "Case", "Figure")
    with tempfile.TemporaryDirectory() as out:
        seconds, results, beyond, *_ = _in_a_new_process(_study_alone, 10**6, 1e3, out)
        disk = sum(file.stat().st_size for file in Path(out).rglob("*.n*"))
        sizes = f"{(results + beyond) / 1e9:.2f} GB of memory, {disk / 1e9:.2f} GB of disk"
        row("1,000,000 seeds of UCRL2, T = 1,000", f"{seconds:.0f} s, {sizes}")
    with tempfile.TemporaryDirectory() as out:
        for case in ("computing", "reopening"):
            seconds, compiled = _in_a_new_process(_thousand_cells, out)
            row(f"{case} 1,000 cells: 4 learners × 10 scales × 25 MDPs", f"{seconds:.1f} s, {compiled} compilations")
    for states, seeds in (6, 512), (100, 512):
        row(
            f"saving {seeds} running states of UCRL2 at {states} states",
            f"{_share_of_saving(states, seeds):.2%} of the time",
        )


def _thousand_cells(out: str) -> tuple[float, int]:
    scales, forwards = np.geomspace(0.01, 1, 10).tolist(), np.linspace(0.2, 0.5, 25).tolist()
    learners = {
        name: rg.vary(getattr(rg.learners, name), scale=scales) for name in ("ucrl", "ucrl2", "ucrl2b", "kl_ucrl")
    }
    rivers, events = [rg.envs.riverswim(6, forward=forward) for forward in forwards], []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    began = time.perf_counter()
    rg.study(rivers, learners, seeds=16, horizon=1000, out=out, progress=False)
    return time.perf_counter() - began, events.count("/jax/core/compile/backend_compile_duration")


def _share_of_saving(states: int, seeds: int) -> float:
    """The time of one save of every batch, against the time between two."""
    seconds, saves = [], []

    def timed(function: Callable) -> Callable:
        def wrapped(*arguments: object) -> object:
            began, result = time.perf_counter(), function(*arguments)
            seconds.append(time.perf_counter() - began)
            saves.append(function.__name__ == "add")
            return result

        return wrapped

    with (
        tempfile.TemporaryDirectory() as out,
        mock.patch.multiple(execution, SECONDS_PER_SAVE=0.5, state_arrays=timed(execution.state_arrays)),
        mock.patch.object(Folder, "add", timed(Folder.add)),
    ):
        rg.study(river(states), rg.learners.ucrl2(), seeds=seeds, horizon=3e5, out=out, workers=1, progress=False)
    return sum(seconds) / sum(saves) / execution.SECONDS_PER_SAVE


def _seconds_to_stop() -> float:
    command = ["run", "--env", "riverswim", "--learner", "ucrl2", "--seeds", "1", "--horizon", "2e9"]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its child
    with subprocess.Popen([sys.executable, "-m", "jaxregret", *command], stderr=subprocess.PIPE) as process:
        shown = b""  # until the bar has reached 10%, long after compilation
        while not re.search(rb"\d\d%\|", shown) and process.poll() is None:
            shown += process.stderr.read1()
        began = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130, shown
    return time.perf_counter() - began


def large_mdps(options: argparse.Namespace) -> None:
    import gymnasium  # only this section needs the extra

    def garnet(states: int, actions: int) -> rg.MDP:
        return rg.envs.garnet(jax.random.key(0), states, actions, 3)

    header("Large MDPs, on one core", "Learner", "MDP", "States × actions × slots", "T", "Epochs", "Solve", "Rate")
    taxi, ucrl2, q = rg.MDP.from_gymnasium(gymnasium.make("Taxi-v4")), rg.learners.ucrl2(), rg.learners.optimistic_q()
    for learner, name, mdp, horizons in (
        (ucrl2, "Taxi", taxi, (1e5, 1e6)),
        (ucrl2, "Garnet", garnet(400, 6), (1e5, 1e6)),
        (ucrl2, "Garnet", garnet(2000, 4), (1e6,)),
        *((q, "Garnet", garnet(states, 8), (1e6,)) for states in (400, 1000, 3000)),
    ):
        began = time.process_time()
        environment = jax.block_until_ready(environment_of(mdp))
        solving, shape = f"{time.process_time() - began:.0f} s", " × ".join(map(str, mdp.successors.shape))
        for horizon in horizons:
            run = Compiled(horizon, _one_run, Job(environment, learner, {}, Clock.of(horizon, None, 100)))
            rate = f"{take_turns(options.rounds, run)[0] / 1e6:.2g}M"
            row(learner.name, name, shape, f"{horizon:,.0f}", f"{run.result.epochs[-1]:,}", solving, rate)


def _one_run(job: Job) -> rg.Run:
    """`simulate` without the solve, which a study pays once for all its seeds."""
    return schedule_named("auto").run(loop.whole_run, job, np.zeros(2, np.uint32))
