"""`study` runs learners × environments × seeds, and returns a labelled Dataset."""

import dataclasses
import functools
import os
import sys
import uuid
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxregret.core.checks import count, one_of
from jaxregret.engine.cautions import check_runs
from jaxregret.engine.measures import Measures
from jaxregret.engine.schedule import schedule_named
from jaxregret.engine.times import Times
from jaxregret.studies import migrations, processes, reuse, study_file
from jaxregret.studies.cautions import OF_ENV, OF_RUNS, warn, warn_of_mixed_schedules, warnings_attribute, warnings_of
from jaxregret.studies.cluster import warn_of_idle_gpus
from jaxregret.studies.configuration import as_json, digest
from jaxregret.studies.execution import run_tasks
from jaxregret.studies.keys import Cell, cells_of, code_attributes
from jaxregret.studies.labels import keep_labels, stored_labels, with_cells
from jaxregret.studies.machine import usable_cores
from jaxregret.studies.migrations import MigratingFolder
from jaxregret.studies.netcdf import STUDY_FILE
from jaxregret.studies.programs import Programs, collecting_seldom
from jaxregret.studies.progress import Progress
from jaxregret.studies.request import Envs, Learners, Request, Seeds
from jaxregret.studies.results import Results
from jaxregret.studies.schedules import with_schedules
from jaxregret.studies.stores import Folder, Memory, Store


def study(
    envs: Envs,
    learners: Learners,
    *,
    seeds: Seeds,
    horizon: float | None = None,
    episodes: float | None = None,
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
        horizon, times, measures, leap: as in `simulate`.
        episodes: the number of episodes in each run, in place of `horizon`. The recorded times then count episodes.
        out: a folder that keeps the work as it is done, and in the end holds study.nc. Whatever it holds already is
            not computed again, so a study can gain learners, environments, seeds, measures and steps.
        overwrite: whether to replace a learner or an environment that the folder holds with other settings or code, or
            under another schedule than the one named. All other runs stay.
        schedule: as in `simulate`. Under "auto", runs that join those of a folder get the schedule that those had.
        devices: the devices of this process to use. By default all.
        workers: the number of threads. By default one for each core on a single CPU device, and otherwise one.
        progress: whether to show a progress bar, and say how many runs the folder held already.
        keep_states: whether the folder keeps the last state of each run, so that a longer study can continue it.
        results_on: which of several processes get the results: "all", or the "first". The rest get only coordinates.

    Returns:
        `regret`, `gap_regret`, `epochs` and each measure over (learner, env, seed, t); `status` over (learner, env,
        seed); `visits`, also over state and action; and `gain` over env. A grid's dimensions come after env. The
        coordinate `schedule`, over learner and env, names the one that ran. If some learner stops, there are also
        `stopping_time`, `answer_loss` and `answer_is_wrong`, each over (learner, env, seed).

    >>> import jaxregret as rg
    >>> learners = {"textbook": rg.learners.ucrl2(), "narrow": rg.learners.ucrl2(scale=0.1)}
    >>> results = rg.study(rg.envs.riverswim(6), learners, seeds=4, horizon=1000, progress=False)
    >>> results["regret"].dims, results["learner"].values.tolist()
    (('learner', 'env', 'seed', 't'), ['textbook', 'narrow'])
    >>> results["regret"].sel(learner="narrow", t=1000).shape  # one environment, and four seeds
    (1, 4)
    """
    options = Options(out, overwrite, schedule, devices, workers, progress, keep_states, results_on)
    return run_request(Request.of(envs, learners, seeds, horizon, times, measures, leap, episodes), options)


def rerun(dataset: xr.Dataset, *, seeds: Seeds | None = None, **options: Any) -> xr.Dataset:
    """Run a study again from the configuration in its results, with the same seeds or with others.

    The options are those of `study` from `out` to `results_on`. A learner of your own must be defined first. Unless
    you name a schedule, each learner gets the one that the results record.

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
    """The options that say how a study runs. Only the schedule can change its numbers, through rounding."""

    out: str | os.PathLike[str] | None = None
    overwrite: bool = False
    schedule: str = "auto"
    devices: Sequence[Any] | None = None
    workers: int | None = None
    progress: bool = True
    keep_states: bool = True
    results_on: str = "all"


def run_request(request: Request, options: Options) -> xr.Dataset:
    """Compute the runs of a request that its store lacks, and return the Dataset of all its runs."""
    if jax.process_count() > 1:
        warn_of_idle_gpus()
    # All processes leave together, since JAX lets one that has ended wait only a few minutes for the others.
    with request.clock.precision(), processes.together(), collecting_seldom():
        examples, learners = request.examples, [learner.value for learner in request.learners.distinct]
        cautions = {env: check_runs(examples[env.places[0]], learners, request.clock) for env in request.envs.distinct}
        options = _with_defaults(options)
        store, request = _open_store(request, options)
        programs = Programs(request, options.schedule, tuple(options.devices or ()))
        cells, outdated = _plan_cells(programs, store, options)
        of_runs = warnings_attribute({env.settings: {OF_RUNS: texts}} for env, texts in cautions.items())
        labels = request.skeleton().assign_attrs(code_attributes(request, cells) | of_runs)

        results = Results(request, cells if options.results_on == "all" or processes.is_first() else [], store)
        results.take_stored()
        is_new = bool(outdated) or not results.is_whole
        if is_new and isinstance(store, Folder) and processes.is_first():
            keep_labels(store.path, with_cells(labels, cells))
        _run_the_rest(programs, store, cells, results, options)
        dataset = _dataset_with_warnings(results, programs, labels) if results.cells else labels
        if isinstance(store, MigratingFolder) and processes.is_first():
            # Outdated parts are deleted last, so a study that fails loses nothing and no table can restore them.
            study_file.update_tables(store, dataset, with_cells(labels, cells), outdated, is_new=is_new)
            for part in (part for each in outdated for part in each.parts):
                store.remove(part)
    warn(*warnings_of(dataset, (OF_ENV,)))
    warn_of_mixed_schedules(dataset)
    return dataset


def _with_defaults(options: Options) -> Options:
    """The options of this process, with their defaults filled in."""
    one_of("results_on", options.results_on, ("all", "first"))
    devices = tuple(jax.local_devices() if options.devices is None else options.devices)
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise ValueError(f"devices must be some of {jax.local_devices()}, got {options.devices!r}")
    by_default = usable_cores() if schedule_named(options.schedule, devices[0]).is_on_host and len(devices) == 1 else 1
    workers = by_default if options.workers is None else count("workers", options.workers)
    return dataclasses.replace(
        options, devices=devices, workers=workers, progress=options.progress and processes.is_first()
    )


def _open_store(request: Request, options: Options) -> tuple[Store, Request]:
    """Open the store. Also return the request, which keeps the recorded times of a folder of an older format."""
    named = None if options.schedule == "auto" or options.overwrite else options.schedule
    folder = None if options.out is None else MigratingFolder(options.out, request, named)
    asked = [request.seeds, request.times, options.results_on, options.schedule, folder is None]
    processes.require_agreement(lambda: digest(as_json(asked)), folder.path if folder else None)
    if folder is None:
        return Memory(is_for_all=options.results_on == "all"), request

    def times() -> list[int]:
        folder.remove_abandoned_drafts()
        tables = list(study_file.tables_in(folder.path, labels_only=True).values())
        return migrations.stored_times(request, folder.path, folder.scan(), tables).tolist()

    return folder, dataclasses.replace(
        request, clock=request.clock.replace(times=np.array(processes.from_first(times)))
    )


def _plan_cells(programs: Programs, store: Store, options: Options) -> tuple[list[Cell], list[reuse.Outdated]]:
    """The cells with their keys and schedules, and the stored runs that they replace. The first process decides."""
    request, folder, outdated = programs.request, store if isinstance(store, MigratingFolder) else None, []
    cells = cells_of(request, traces_all=store.is_lasting, call=processes.from_first(lambda: uuid.uuid4().hex))
    processes.require_agreement(lambda: digest(as_json([cell.keys for cell in cells])))
    if folder and processes.is_first():
        tables = study_file.tables_in(folder.path, labels_only=True)
        for labels in migrations.take_in(folder, tables, request, cells, overwrite=options.overwrite):
            keep_labels(folder.path, labels)
        folder.warn_of_trusted_schedule()
        described = tables if folder.path / STUDY_FILE in tables else dict(stored_labels(folder.path))
        outdated += reuse.changed_parts(folder, request, cells, list(described.values()), overwrite=options.overwrite)
    cells = with_schedules(programs, store, cells, is_shown=options.progress)
    if folder and processes.is_first():
        if options.schedule != "auto":
            outdated += reuse.parts_under_other_schedules(folder, cells, overwrite=options.overwrite)
        run = functools.partial(run_tasks, programs, Memory(), workers=options.workers or 1)
        outdated += reuse.parts_that_do_not_repeat(folder, request, cells, run, overwrite=options.overwrite)
    processes.exchange()
    if folder and not processes.is_first():
        folder.scan()
    return cells, outdated


def _run_the_rest(programs: Programs, store: Store, cells: list[Cell], results: Results, options: Options) -> None:
    """Compute this process's share of the missing runs, and then add the other processes' shares to the results."""
    request = programs.request
    for line in reuse.reuse_in_words(store, request, cells) if isinstance(store, Folder) and options.progress else ():
        print(line, file=sys.stderr)
    shares = {cell: processes.share(len(request.seeds), number) for number, cell in enumerate(cells)}
    tasks = [task for cell, share in shares.items() for task in reuse.missing_tasks(store, request, cell, share)]
    total, unit = sum(len(task.seeds) * (request.horizon - task.time) for task in tasks), request.clock.unit[:-1]
    with Progress([task.schedule for task in tasks], total, unit, is_shown=options.progress and bool(tasks)) as bar:
        run = functools.partial(run_tasks, workers=options.workers or 1, keeps_states=options.keep_states)
        run(programs, store, tasks, lambda _, *piece: results.take(*piece), on_steps=bar.add)
    processes.exchange()
    for part in store.parts_of_others(lambda: results.is_whole):
        results.take(part)


def _dataset_with_warnings(results: Results, programs: Programs, labels: xr.Dataset) -> xr.Dataset:
    """The Dataset of the results. If no part records the warnings about an environment, it is solved to find them."""
    unrecorded = (env for env in results.request.envs.distinct if env.settings not in results.warnings)
    results.warnings |= {env.settings: programs.warnings(env) for env in unrecorded}
    return results.dataset(labels)
