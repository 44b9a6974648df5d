"""Chooses the schedule of each run. Schedules round differently, so a run keeps one for all its steps and measures.

Under "auto", a cell gets the schedule of its stored runs, or else that in the results which are being run again, or
else that of the fixed rule.
"""

import collections
import dataclasses

import numpy as np

from jaxregret.compiler.program import UnsupportedError
from jaxregret.engine.schedule import Kernel
from jaxregret.studies import processes
from jaxregret.studies.datasets import schedule_coordinate
from jaxregret.studies.keys import Cell
from jaxregret.studies.migrations import schedules_in
from jaxregret.studies.parts import Part
from jaxregret.studies.programs import Programs
from jaxregret.studies.progress import Progress
from jaxregret.studies.request import Request
from jaxregret.studies.reuse import Task, own_parts
from jaxregret.studies.stores import Store


def with_schedules(programs: Programs, store: Store, cells: list[Cell], *, is_shown: bool) -> list[Cell]:
    """The cells with their schedules. If one process cannot build a new kernel, the cell falls back in all."""
    recorded = _recorded_schedules(programs.request)
    chosen = processes.from_first(lambda: [_choice(programs, *x, recorded) for x in own_parts(store, cells).items()])
    trials = {
        Task(cell, Kernel.name, programs.request.seeds, tuple(cell.keys)): number
        for number, (cell, (names, source)) in enumerate(zip(cells, chosen, strict=True))
        if Kernel.name in names and source != "store"
    }
    with Progress([Kernel.name], 0, is_shown=is_shown and bool(trials)):
        failures = [(trials[task], str(error)) for task, error in programs.compile(list(trials)).items()]
    for number, why in dict(each for own in processes.exchange(failures) for each in own).items():
        names, source = chosen[number]
        kernel = Kernel(programs.devices[0], is_automatic=programs.asked == "auto" and source == "rule")
        fallback = kernel.fall_back(UnsupportedError(why)).name
        chosen[number] = [fallback if name == Kernel.name else name for name in names], source
    return [dataclasses.replace(x, schedules=np.array(names)) for x, (names, _) in zip(cells, chosen, strict=True)]


def _recorded_schedules(request: Request) -> tuple[np.ndarray, np.ndarray] | None:
    """The seeds and the [learners, environments, seeds or 1] schedules of the results that a request runs again."""
    if (results := request.repeated) is None:
        return None
    learners, envs = request.learners, request.envs
    sizes = dict(zip(learners.dims + envs.dims, learners.shape + envs.shape, strict=True))
    is_by_seed = (name := schedule_coordinate(results)) and "seed" in results[name].dims
    schedules = schedules_in(results, sizes | {"seed": results.sizes["seed"] if is_by_seed else 1})
    return np.ravel(results["seed"]), schedules.to_numpy().reshape(len(learners.members), len(envs.members), -1)


def _choice(programs: Programs, cell: Cell, stored: list[Part], recorded: tuple | None) -> tuple[list[str], str]:
    """A schedule for each seed, or one for all; and what decided for new seeds: "store", "results" or "rule"."""
    request, asked, source = programs.request, programs.asked, "store"
    seeds_under = collections.defaultdict[str, set[int]](set)
    for part in (part for part in stored if asked in ("auto", part.schedule)):
        seeds_under[part.schedule].update(part.seeds.tolist())
    if asked == "auto" and not seeds_under and recorded:
        (seeds, names), source = recorded, "results"
        for name in set(own := names[cell.places[0]]):
            seeds_under[str(name)].update(seeds[np.broadcast_to(own == name, seeds.shape)].tolist())
    by_size = sorted(seeds_under, key=lambda name: (-len(seeds_under[name]), name))
    # An accelerator does not follow "map". It would take a thousand times as long, and still round unlike a CPU.
    followed = [name for name in by_size if name != "map" or programs.is_on_host or asked == name]
    chosen = np.full(len(request.seeds), followed[0] if followed else programs.by_rule(cell).name, "U16")
    for name in reversed(by_size if source == "store" else followed):
        chosen[np.isin(request.seeds, list(seeds_under[name]))] = name
    return (chosen[:1] if (chosen == chosen[0]).all() else chosen).tolist(), source if followed else "rule"
