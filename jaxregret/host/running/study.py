"""`study`: learners × environments × seeds, as a labelled Dataset."""

import dataclasses
import functools
import os
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr
from tqdm import TqdmWarning

from jaxregret.core.checks import count, one_of
from jaxregret.engine.cautions import check_runs
from jaxregret.engine.leaps import in_double_precision
from jaxregret.engine.measures import Measures
from jaxregret.engine.schedule import schedule_named
from jaxregret.engine.times import Times
from jaxregret.host.running import processes
from jaxregret.host.running.batches import Batches
from jaxregret.host.running.cluster import warn_of_idle_gpus
from jaxregret.host.running.execution import Execution, usable_cores
from jaxregret.host.running.meaning import warn_of_doubts
from jaxregret.host.running.outdated import Outdated, find_outdated, remove_outdated
from jaxregret.host.running.results import Results, collect, warn_of_failures
from jaxregret.host.running.tasks import Task, missing, reuse_in_words
from jaxregret.host.setup.cells import RUN, Cell, cells_of
from jaxregret.host.setup.configuration import as_json, digest
from jaxregret.host.setup.request import Envs, Learners, Request, Seeds
from jaxregret.host.storage.folder import Folder
from jaxregret.host.storage.importing import import_journals, import_study
from jaxregret.host.storage.netcdf import STUDY_FILE
from jaxregret.host.storage.parts import Arrays, Part
from jaxregret.host.storage.study_file import held_labels, update_study_file

# In a notebook without ipywidgets tqdm falls back to a bar of text, which needs no warning.
with warnings.catch_warnings(action="ignore", category=TqdmWarning):
    from tqdm.auto import tqdm

_NARROWER = (
    "{} now holds this study alone, since it does not make one table with the one before. The folder keeps the runs of "
    "both, so asking for the earlier one again computes nothing."
)


def study(
    envs: Envs,
    learners: Learners,
    *,
    seeds: Seeds,
    horizon: float,
    times: Times = 100,
    measures: Measures | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    schedule: str = "auto",
    devices: Sequence[Any] | None = None,
    workers: int | None = None,
    progress: bool = True,
    keep_states: bool = True,
    results_on: str = "all",
    leap: bool = False,
) -> xr.Dataset:
    """Run every learner on every environment with every seed, on all cores, devices and hosts.

    Seed n is the run that `simulate` gives for `jax.random.key(n)`. Runs that went wrong raise a warning.

    Args:
        envs: an MDP, a stacked batch, `vary(...)` or `fresh(...)`; or a list of these, or a dict from labels to them.
            They may differ in size.
        learners: a learner or `vary(...)`; or a list, or a dict from labels.
        seeds: how many, counting from 0; or a range or list of them.
        horizon, times, measures, schedule, leap: as in `simulate`.
        out: a folder that keeps the work as it is done, and in the end holds study.nc. Whatever it holds already is
            not computed again, so a study can gain learners, environments, seeds, measures and steps.
        overwrite: whether to compute anew a learner or an environment that the folder holds with other settings or
            code. The rest stays.
        devices: the devices of this process to use. By default all.
        workers: the number of threads. By default one for each core on a single CPU device, and otherwise one.
        progress: whether to show a progress bar, and say how many runs the folder held already.
        keep_states: whether the folder keeps the last state of each run, from which a longer horizon goes on.
        results_on: among several processes, "all" or only the "first". The others then get only the coordinates.

    Returns:
        `regret`, `gap_regret`, `epochs` and each measure over (learner, env, seed, t); `status` over (learner, env,
        seed); `visits`, also over state and action; and `gain` over env. A grid's dimensions come after env.

    >>> import jaxregret as rg
    >>> learners = {"textbook": rg.learners.ucrl2(), "narrow": rg.learners.ucrl2(scale=0.1)}
    >>> results = rg.study(rg.envs.riverswim(6), learners, seeds=4, horizon=1000, progress=False)
    >>> results["regret"].dims, results["learner"].values.tolist()
    (('learner', 'env', 'seed', 't'), ['textbook', 'narrow'])
    >>> results["regret"].sel(learner="narrow", t=1000).shape  # one environment, and four seeds
    (1, 4)
    """
    options = Options(out, overwrite, schedule, devices, workers, progress, keep_states, results_on)
    return run_request(Request.of(envs, learners, seeds, horizon, times, measures, leap), options)


def rerun(dataset: xr.Dataset, *, seeds: Seeds | None = None, **options: Any) -> xr.Dataset:
    """Run a study again from the configuration in its results, with the same seeds or with others.

    The options are those of `study` from `out` to `results_on`. A learner of your own must be defined first.

    >>> import jaxregret as rg
    >>> results = rg.study(rg.envs.riverswim(6), rg.learners.ucrl2(), seeds=4, horizon=1000, progress=False)
    >>> rg.rerun(results, progress=False)["regret"].equals(results["regret"])
    True
    >>> rg.rerun(results, seeds=range(4, 8), progress=False)["seed"].values.tolist()
    [4, 5, 6, 7]
    """
    for name in options:
        one_of("option", name, [field.name for field in dataclasses.fields(Options)])
    return run_request(Request.of_results(dataset, seeds), Options(**options))


@dataclasses.dataclass(frozen=True)
class Options:
    """How a study runs. None of these changes its numbers."""

    out: str | os.PathLike[str] | None = None
    overwrite: bool = False
    schedule: str = "auto"
    devices: Sequence[Any] | None = None
    workers: int | None = None
    progress: bool = True
    keep_states: bool = True
    results_on: str = "all"


def run_request(request: Request, options: Options) -> xr.Dataset:
    with in_double_precision(request.leap):
        return _run(request, options)


def _run(request: Request, options: Options) -> xr.Dataset:
    """The request, its cells, those that are missing, run, store, assemble."""
    execution = functools.partial(Execution, request, *_resources(options))
    to_all, is_first = one_of("results_on", options.results_on, ("all", "first")) == "all", processes.is_first()
    examples, learners = request.examples, [learner.value for learner in request.learners.distinct]
    for env in request.envs.distinct:
        check_runs(examples[env.places[0]], learners, request.horizon, leap=request.leap)
    folder = None if options.out is None else Folder(options.out)
    cells = cells_of(request, traces_all=folder is not None, call=processes.exchange(uuid.uuid4().hex)[0])
    results = Results(request, cells) if to_all or is_first else None
    if jax.process_count() > 1:
        warn_of_idle_gpus()
        asked = [[(cell.origin, cell.outputs) for cell in cells], request.seeds, request.times, to_all, not folder]
        processes.require_agreement(digest(as_json(asked)), folder.path if folder else None)

    with processes.together():
        if folder and results and is_first:
            outdated, replaces = _take_stock(folder, results, execution, options.overwrite)
            is_new = options.overwrite or not results.is_whole
    if folder and not is_first:
        folder.scan()
    shares = (processes.share(len(request.seeds), number) for number in range(len(cells)))
    tasks = [task for cell, share in zip(cells, shares, strict=True) for task in missing(folder, request, cell, share)]
    if folder and options.progress and is_first:
        _tell_of_reuse(folder, request, cells, tasks)

    to_hand_over: list[tuple[Part, Arrays]] = []

    def keep(task: Task, part: Part, arrays: Arrays) -> None:
        if results:
            results.add(task.cell, part, arrays, {name: name for name in task.outputs})
        if folder:
            folder.add(part, arrays)
        elif jax.process_count() > 1:
            to_hand_over.append((part, arrays))

    steps = sum(len(task.seeds) * (request.horizon - task.steps) for task in tasks)
    is_shown = options.progress and is_first and bool(tasks)
    with (
        processes.together(),
        tqdm(total=steps, unit="step", unit_scale=True, disable=not is_shown, leave=False) as bar,
    ):
        work = execution(keep, folder, bool(folder) and options.keep_states, bar.update)
        work.run(tasks)

    # Together to the end, since JAX lets a process that has ended wait only a few minutes for the others.
    with processes.together():
        if jax.process_count() > 1:
            _collect_from_others(folder, cells, results, to_hand_over, to_all=to_all)
        dataset = results.dataset() if results else request.skeleton()
        if folder and is_first:
            remove_outdated(folder, outdated)
            is_narrower = update_study_file(folder.path, dataset, is_new=is_new, replaces=replaces)
            if is_narrower and options.progress:
                print(_NARROWER.format(folder.path / STUDY_FILE), file=sys.stderr)
    if results:
        warn_of_failures(dataset)
        warn_of_doubts(work.doubts, dataset, request)
    return dataset


def _take_stock(
    folder: Folder, results: Results, execution: Callable[..., Execution], overwrite: bool
) -> tuple[list[Outdated], bool]:
    """Take the results that the folder has. Returns its outdated parts, and whether to replace study.nc whole."""
    folder.remove_abandoned_drafts()
    folder.scan()
    if (labels := held_labels(folder.path)) is not None:
        import_study(folder, labels, results.cells)
    import_journals(folder, results.request, labels, overwrite=overwrite)
    outdated, is_sound = find_outdated(
        folder, results.request, results.cells, lambda tasks, keep: execution(keep).run(tasks), overwrite=overwrite
    )
    collect(folder, results)
    grids = results.request.learners, results.request.envs
    has_other_labels = labels is not None and not all(np.isin(grid.labels, labels[grid.dim]).all() for grid in grids)
    return outdated, not is_sound or (overwrite and has_other_labels)


def _collect_from_others(
    folder: Folder | None, cells: list[Cell], results: Results | None, own: list[tuple[Part, Arrays]], *, to_all: bool
) -> None:
    if not folder:
        by_origin = {(cell.origin, cell.outputs[RUN]): cell for cell in cells}
        for part, arrays in processes.parts_of_others(own, to_all=to_all):
            assert results is not None
            results.add(by_origin[part.origin, part.outputs[RUN]], part, arrays, {name: name for name in part.outputs})
    elif results:
        deadline = time.monotonic() + processes.SECONDS_TO_APPEAR
        while not results.is_whole:
            if time.monotonic() > deadline:
                raise OSError(
                    f"some runs of the other processes have not appeared in {folder.path}: run the study again"
                )
            time.sleep(0 if folder.scan() else 1)
            collect(folder, results)


def _tell_of_reuse(folder: Folder, request: Request, cells: list[Cell], own: list[Task]) -> None:
    everything = np.ones(len(request.seeds), bool)
    is_alone = jax.process_count() == 1
    tasks = own if is_alone else [task for cell in cells for task in missing(folder, request, cell, everything)]
    for line in reuse_in_words(folder, request, cells, tasks):
        print(line, file=sys.stderr)


def _resources(options: Options) -> tuple[Batches, int]:
    devices = tuple(jax.local_devices() if options.devices is None else options.devices)
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise ValueError(f"devices must be some of {jax.local_devices()}, got {options.devices!r}")
    schedule = schedule_named(options.schedule, devices[0])
    by_default = usable_cores() if schedule.is_on_host and len(devices) == 1 else 1
    return Batches(schedule, devices), by_default if options.workers is None else count("workers", options.workers)
