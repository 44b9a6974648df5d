"""The commands `run`, `benchmark`, `merge`, `analyze` and `list`."""

import argparse
import inspect
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

import jaxregret as rg
from jaxregret.benchmarks.benchmarking import report
from jaxregret.cli import plans, reports, specs
from jaxregret.reports.ranking import BENCHMARK
from jaxregret.reports.selection import stopping_variables
from jaxregret.studies.datasets import schedule_coordinate
from jaxregret.studies.netcdf import STUDY_FILE, read
from jaxregret.studies.study import Options, run_request

PLOT_FILE, PROFILE_FILE = "regret.png", "profile.png"
_SCHEDULES = {"kernel": "the runs compiled to one native kernel", "map": "one run after another", "vmap": "in lockstep"}


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.distributed:
        rg.initialize_distributed()
    request, folder = plans.plan(arguments)
    chosen = _typed_flags(arguments, "overwrite", "schedule", "workers", "keep_states")
    options = Options(folder, progress=not arguments.quiet, results_on="first", **chosen)
    dataset = run_request(request, options)
    if jax.process_index() > 0:
        return
    stops = dataset["stopping_time"].notnull() if stopping_variables(dataset) else xr.DataArray(False)
    metrics = ["regret"] * (not stops.all()) + ["stopping_time"] * bool(stops.any())
    print(*(reports.means_in_words(rg.summary(dataset, x), {"metric": x}, []) for x in metrics), sep="\n\n")
    print(f"\n{_schedules_in_words(dataset)}")
    if folder:
        print(f"Wrote {folder / STUDY_FILE}")
        try:
            reports.draw(
                lambda: (rg.plot.stopping_times if stops.all() else rg.plot.regret)(dataset), folder / PLOT_FILE
            )
        except ValueError as error:  # too many curves or panels; the study itself is safe
            (folder / PLOT_FILE).unlink(missing_ok=True)
            print(f"Drew no plot: {error}")


def _schedules_in_words(dataset: xr.Dataset) -> str:
    schedules = dataset[schedule_coordinate(dataset)]
    names, lines = [name for name in np.unique(schedules).tolist() if name in _SCHEDULES], []
    for name in names:
        has_it = (schedules == name).any([dim for dim in schedules.dims if dim != "learner"])
        learners = f", for {', '.join(dataset['learner'][has_it].to_numpy())}" * (len(names) > 1)
        lines.append(f"Schedule: {name} ({_SCHEDULES[name]}){learners}")
    return "\n".join(lines)


def benchmark_command(arguments: argparse.Namespace) -> None:
    grid, folder, learner = specs.grid_of(arguments.vary), Path(arguments.out or "").expanduser(), None
    if arguments.out and (file := folder / STUDY_FILE).exists():
        if BENCHMARK not in read(file, labels_only=True).attrs:
            raise ValueError(f"{folder} holds a study that is no benchmark: name another folder")
        if not arguments.overwrite:
            raise ValueError(f"{file} exists: name another folder, or pass --overwrite to replace it")
    if arguments.learner:
        spec = specs.Spec.parse("learner", arguments.learner)
        learner = spec.family(grid, fresh=False)
        if (label := f"{spec.short_name}:{spec.listed}".removesuffix(":")) not in rg.suite(arguments.suite).arguments:
            learner = {label: learner}
    elif grid:
        raise ValueError("--vary needs a learner to tune, as in: jaxregret benchmark mine.py:Mine --vary scale=0.1,1")
    if arguments.out:
        folder.mkdir(parents=True, exist_ok=True)
    results = rg.benchmark(learner, suite=arguments.suite, progress=not arguments.quiet)
    if arguments.quiet:
        print(report(results))
    if arguments.out:
        rg.save(results, folder / STUDY_FILE)
        print(f"\nWrote {folder / STUDY_FILE}")
        reports.draw(lambda: rg.plot.profile(results), folder / PROFILE_FILE)


def merge_command(arguments: argparse.Namespace) -> None:
    path = Path(arguments.out).expanduser()
    if path.exists() and not (arguments.overwrite and path.is_file()):
        raise ValueError(f"{path} exists: name a new file, or pass --overwrite to replace a file")
    dataset = rg.merge(arguments.studies)
    rg.save(dataset, path)
    print(f"Wrote {path}, with {dataset.sizes['seed']:,} seeds")


def analyze_command(arguments: argparse.Namespace) -> None:
    for index, (spec, mdp) in enumerate(specs.build_all("environment", arguments.env).items()):
        options = _typed_flags(arguments, "epsilon", "discount", "max_policies")
        analysis = rg.analyze(mdp, **options)
        print("\n" * bool(index) + f"{spec}: {mdp!r}\n\n{analysis}", flush=True)


def list_command(arguments: argparse.Namespace) -> None:
    places = {"environment": "--env", "learner": "--learner", "measure": "--measure"}
    for kind, place in places.items():
        print(f"{kind.title()}s ({place}), with their default arguments:")
        settings = specs.SETTINGS if kind == "environment" else {}
        for name, factory in (specs.factories(specs.NAMESPACES[kind]) | settings).items():
            print(f"  {specs.Spec.parse(kind, name).usage}\n      {(inspect.getdoc(factory) or ' ').splitlines()[0]}")
        print()
    print(
        "Give only the arguments that you change, as in ucrl2:delta=0.1. A size needs no name: riverswim:25.\n"
        "An environment can also be a file, as in model.csv or model.npz, or gymnasium:FrozenLake-v1.\n"
        "Your own is named with its file, as in mine.py:MyLearner or mine.py:my_river:states=10."
    )


def _typed_flags(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The flags that were typed. The others are left to the function's defaults."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
