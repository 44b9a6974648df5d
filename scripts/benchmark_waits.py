"""The sections of benchmark.py on two waits: for a long horizon, and for the compiler."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import jax
from timing import compiled_sweep, header, river, row, take_turns

import jaxregret as rg

_FIRST_STUDY = """
import sys, time, jaxregret as rg
rg.study
began, rivers = time.perf_counter(), [rg.envs.riverswim(6 + more) for more in range(int(sys.argv[1]))]
rg.study(rivers, rg.learners.ucrl2(), seeds=8, horizon=1e4, progress=False)
print(time.perf_counter() - began)
"""
_DEMO = ["--env", "riverswim:6", "--learner", "ucrl", "--learner", "ucrl2:delta=0.05", "--seeds", "1024", "--quiet"]


def leaps(options: argparse.Namespace) -> None:
    columns = "States", "Stepping to 1e7", "Leaping to 1e7", "To 1e15", "Epochs", "Gap regret", "Compile"
    header("CPU-seconds for a run of UCRL2 on RiverSwim", *columns)
    for states, seeds in (6, 16), (25, 4), (100, 1):
        runs = [compiled_sweep(river(states), rg.learners.ucrl2(), 1e7, seeds)]
        with jax.enable_x64():  # or the results would be rounded on their way out of the jit
            runs += [compiled_sweep(river(states), rg.learners.ucrl2(), T, seeds, leap=True) for T in (1e7, 1e15)]
            rates = take_turns(options.rounds, *runs[1:])
            far = jax.device_get(runs[-1].result)
        assert not far.status.any()
        rates = take_turns(options.rounds, runs[0]) + rates
        seconds = (f"{run.steps / seeds / rate:.2g}" for run, rate in zip(runs, rates, strict=True))
        at_the_end = f"{far.epochs[:, -1].mean():,.0f}", f"{far.gap_regret[:, -1].mean():.3g}"
        row(states, *seconds, *at_the_end, f"{runs[-1].seconds:.1f} s")


def compiling(options: argparse.Namespace) -> None:
    header("Wall time in a new process, on all cores", "Case", "Seconds")
    for sizes in 1, 10:
        seconds = float(subprocess.check_output([sys.executable, "-c", _FIRST_STUDY, str(sizes)]))
        row(f"a first short study of UCRL2, sizes of MDP: {sizes}", f"{seconds:.1f}")
    with tempfile.TemporaryDirectory() as cache:
        for case, horizon in ("with an empty cache", "1e5"), ("again", "1e5"), ("again, with 100 steps a run", "100"):
            command, began = (
                [sys.executable, "-m", "jaxregret", "run", *_DEMO, "--horizon", horizon],
                time.perf_counter(),
            )
            subprocess.check_output(command, env=os.environ | {"JAXREGRET_CACHE": cache})
            row(f"the study of `make demo`, {case}", f"{time.perf_counter() - began:.1f}")
