"""The key that says which runs these are, and the cells of a request with their keys."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import json
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from jaxregret.core.own_code import has_users_code, trace_anew
from jaxregret.core.traces import CallbackError
from jaxregret.engine.answers import Answer, StoppingTime
from jaxregret.engine.measures import Measure
from jaxregret.engine.own_code import names_of
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Setting, mdp_of
from jaxregret.studies.configuration import as_json, digest, settings_digest
from jaxregret.studies.datasets import json_attribute
from jaxregret.studies.definitions import definition_digest
from jaxregret.studies.families import Fresh
from jaxregret.studies.grid import Member
from jaxregret.studies.machine import precision, versions
from jaxregret.studies.request import Request
from jaxregret.studies.traces import Signature

MAIN_OUTPUT = ""  # the name of what every run gives: regret, epochs, visits and status. Each measure is another output.
# This prefix marks a trace that does not show all that is computed. The text after it tells apart runs that may differ.
INCOMPLETE = "incomplete "
CELLS = "cells"  # the attribute of a folder's labels that has a `StoredCell` for each cell


class Key(NamedTuple):
    """Identifies one output of a run. Runs with the same key, seed and schedule have the same numbers.

    Attributes:
        unit: what the recorded times count, "steps" or "episodes".
        learner, env, measure: digests of their settings. The main output has no measure.
        trace: a digest of what JAX traces of the run and the measure. It is empty if nothing needed it.
        finish: a digest of the measure's `finish` and of the recorded times, if it has a `finish` of its own.
    """

    precision: str
    unit: str
    learner: str
    env: str
    measure: str = ""
    trace: str = ""
    finish: str = ""

    @property
    def origin(self) -> "Key":
        """The part of the key that all outputs of a run share, whichever version of the code computed them."""
        return Key(self.precision, self.unit, self.learner, self.env)

    @property
    def is_complete(self) -> bool:
        """Whether the trace shows all that is computed."""
        return bool(self.trace) and not self.trace.startswith(INCOMPLETE)


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One learner in one environment, for any seeds.

    Attributes:
        keys: the key of each output by name, with the main output first.
        users_outputs: the names of the outputs that a user's own code takes part in.
        places: where its results go, as positions among the members of the learners and of the environments.
        schedules: the schedule's name for each seed of the request, or one name for all. It is empty until chosen.
    """

    learner: Member
    env: Member
    keys: dict[str, Key]
    users_outputs: set[str]
    places: list[tuple[int, int]]
    schedules: np.ndarray = dataclasses.field(default_factory=lambda: np.array([""]))

    @functools.cached_property
    def origin(self) -> Key:
        return self.keys[MAIN_OUTPUT].origin

    @property
    def names(self) -> tuple[str, str]:
        return self.learner.name, self.env.name

    @property
    def knows_horizon(self) -> bool:
        return "horizon" in self.learner.value.knows

    def code(self, outputs: tuple[str, ...]) -> Hashable:
        """The value for `Job.code`. JAX would otherwise keep the program that it compiled before a user's edit."""
        return tuple((self.keys[x].trace, self.keys[x].finish) for x in outputs if x in self.users_outputs) or None


class StoredCell(NamedTuple):
    """What a folder keeps of a cell, as JSON in the attribute `CELLS`. A seed with no schedule is not part of it."""

    keys: dict[str, Key]
    places: list[tuple[int, int]]
    schedules: np.ndarray


def cells_of(request: Request, *, traces_all: bool, call: str) -> list[Cell]:
    """The cells of a request. A user's own code is always traced, and that of jaxregret only with `traces_all`.

    `call` is a text that no other call has. It stands for code behind a callback, which may have changed at any time.
    """
    find = functools.partial(_cells_of, request, traces_all, call)
    parts = [each.value for each in (*request.learners.distinct, *request.envs.distinct) if each.is_users]
    parts += filter(has_users_code, request.measures.values())
    return trace_anew(find, names_of(parts)) if parts else find()


def _cells_of(request: Request, traces_all: bool, call: str) -> list[Cell]:
    measures, examples = request.measures, request.examples
    settings = {MAIN_OUTPUT: ""} | {name: settings_digest(as_json(measure)) for name, measure in measures.items()}
    users_measures = {name for name, measure in measures.items() if has_users_code(measure)}
    today, times, numbers = object(), digest(as_json(request.times)), itertools.count()

    @functools.cache
    def traced(signature: Signature, name: str) -> tuple[str, str]:
        if not (traces_all or signature.version or users_measures):
            return "", ""
        measure, trace = measures.get(name), f"{INCOMPLETE}{call} {next(numbers)}"
        finish = times if measure and type(measure).finish is not Measure.finish else ""
        with contextlib.suppress(CallbackError):
            if measure is None:
                return signature.run_digest, ""
            version = today if name in users_measures else signature.version
            watching, finishing = signature.measure_digests(measure, len(request.times), version)
            trace, finish = digest(signature.run_digest + watching), finish and digest(finish + finishing)
        return trace, finish

    cells: dict[Key, Cell] = {}
    for env, learner in itertools.product(request.envs.distinct, request.learners.distinct):
        is_users = env.is_users or learner.is_users
        signature = Signature.of(env.value, learner.value, request.clock, today if is_users else None)
        origin = precision(), request.clock.unit, learner.settings, env.settings
        stops = learner.value._stops_in(as_setting(examples[env.places[0]]))
        names = (name for name in settings if stops or not isinstance(measures.get(name), Answer | StoppingTime))
        keys = {name: Key(*origin, settings[name], *traced(signature, name)) for name in names}
        new = Cell(learner, env, keys, set(keys) if is_users else users_measures, [])
        cells.setdefault(keys[MAIN_OUTPUT], new).places.extend(itertools.product(learner.places, env.places))
    return list(cells.values())


def code_attributes(request: Request, cells: list[Cell]) -> dict[str, str]:
    """The attributes of saved results that show whether a user's code was edited between two studies."""
    traces = {slot: x.keys[name].trace + x.keys[name].finish for x in cells for name, slot in trace_slots(x).items()}
    parts = collections.defaultdict[str, list[Any]](list)
    for dim in ("learner", "env"):
        for member in (x for x in dict.fromkeys(getattr(cell, dim) for cell in cells) if x.is_users):
            parts[f"{dim} {member.label} {member.settings}"].append(member.value)
    parts.update({f"measure {name}": [x] for name, x in request.measures.items() if has_users_code(x)})
    attributes = {"traces": traces, "definitions": {slot: definition_digest(each) for slot, each in parts.items()}}
    return {name: json.dumps(each, sort_keys=True) for name, each in attributes.items() if each}


def without_code_of(dataset: xr.Dataset, labels: dict[str, list[str]]) -> xr.Dataset:
    """A copy of a study, with some learners and environments removed from its `code_attributes`."""
    traces, definitions = json_attribute(dataset, "traces"), json_attribute(dataset, "definitions")
    for position, (dim, gone) in enumerate(labels.items()):
        traces = {slot: x for slot, x in traces.items() if json.loads(slot)[position] not in gone}
        definitions = {k: x for k, x in definitions.items() if not any(k.startswith(f"{dim} {y} ") for y in gone)}
    left = {"traces": traces, "definitions": definitions}
    rest = {name: value for name, value in dataset.attrs.items() if name not in left}
    return dataset.drop_attrs(deep=False).assign_attrs(
        rest | {k: json.dumps(x, sort_keys=True) for k, x in left.items() if x}
    )


def trace_slots(cell: Cell) -> dict[str, str]:
    """For each output that a user's code takes part in, the entry of the attribute `traces` that holds its trace.

    A learner has one trace for all MDPs of one shape and one kind of noise, so they share an entry. Its name is JSON:
    the learner's label, that of an environment with a user's code, and a digest of the rest and of the versions.
    """
    if not cell.users_outputs:
        return {}
    env, kind, traced_by = cell.env.value, [cell.env.name, cell.env.settings], versions() | {"backend": ""}
    if not isinstance(env, Fresh) and not cell.env.is_users:
        noise, shapes = mdp_of(env).noise, [str(np.shape(leaf)) for leaf in jax.tree.leaves(env)]
        kind = [noise if isinstance(noise, str) else type(noise).__name__, *shapes]
        kind += [repr(env)] * isinstance(env, Setting)

    def slot(name: str) -> str:
        rest = [cell.learner.name, cell.learner.settings, kind, name, cell.keys[name].measure, traced_by]
        return as_json([cell.learner.label, cell.env.label * cell.env.is_users, digest(as_json(rest))])

    return {name: slot(name) for name in cell.users_outputs if cell.keys[name].is_complete}
