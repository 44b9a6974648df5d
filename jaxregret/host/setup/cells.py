"""The cells of a request. A cell is one learner in one environment, and is known by its settings and its trace."""

import contextlib
import dataclasses
import functools
import itertools
import json
import uuid
from collections.abc import Hashable
from typing import NamedTuple

import jax
import numpy as np

from jaxregret.core.traces import CallbackError
from jaxregret.engine.measures import FunctionMeasure, Measure
from jaxregret.host.setup import versions
from jaxregret.host.setup.configuration import as_json, digest, has_users_code, settings_digest
from jaxregret.host.setup.families import Fresh
from jaxregret.host.setup.grid import Member
from jaxregret.host.setup.request import Request, precision
from jaxregret.host.setup.traces import Program

RUN = ""  # the name of the output that every run has. The other outputs are the measures.
_CALLBACK = "callback "


class Origin(NamedTuple):
    """Where the runs of a cell come from: the precision, and digests of the settings of learner and environment."""

    precision: str
    learner: str
    env: str


class Output(NamedTuple):
    """What is computed for the run itself, or for one measure. An empty trace is one that is not known.

    Attributes:
        settings: a digest of the measure's.
        trace: a digest of the trace of the run, and of the measure.
        finish: a digest of the measure's `finish` and of the recorded times, if it has a `finish` of its own.
    """

    settings: str = ""
    trace: str = ""
    finish: str = ""

    @property
    def is_complete(self) -> bool:
        """Whether the trace shows all that is computed."""
        return bool(self.trace) and not self.trace.startswith(_CALLBACK)


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """One learner in one environment, for any seeds.

    Attributes:
        outputs: by name, with the run first.
        users_outputs: the names of those that a user's own code takes part in.
        places: where the results go, as positions among the members of the learners and of the environments.
    """

    learner: Member
    env: Member
    measures: dict[str, Measure]
    outputs: dict[str, Output]
    users_outputs: set[str]
    places: list[tuple[int, int]]

    @property
    def origin(self) -> Origin:
        return Origin(precision(), self.learner.settings, self.env.settings)

    @property
    def knows_horizon(self) -> bool:
        return "horizon" in self.learner.value.knows

    def code(self, names: tuple[str, ...]) -> Hashable:
        """For `Job.code`. JAX would otherwise keep the program that it compiled before a user's edit."""
        return tuple(self.outputs[name] for name in names if name in self.users_outputs) or None


def cells_of(request: Request, *, traces_all: bool) -> list[Cell]:
    """A user's own code is always traced. That of jaxregret need only be if the runs are kept in a folder."""
    # The trace says when a function has changed, so it need not compile anew in each call.
    measures = {
        name: measure.replace(call=None) if isinstance(measure, FunctionMeasure) else measure
        for name, measure in request.measures.items()
    }
    settings = {RUN: ""} | {name: settings_digest(as_json(measure)) for name, measure in measures.items()}
    users_measures = {name for name, measure in measures.items() if has_users_code(measure)}
    today, times = object(), digest(as_json(request.times))

    def traced(program: Program, name: str) -> Output:
        measure, trace = measures.get(name), _CALLBACK + uuid.uuid4().hex
        finish = times if measure and type(measure).finish is not Measure.finish else ""
        with contextlib.suppress(CallbackError):
            if measure is None:
                return Output("", program.run_digest)
            version = today if name in users_measures else program.version
            watching, finishing = program.measure_digests(measure, len(request.times), version)
            trace, finish = digest(program.run_digest + watching), finish and digest(finish + finishing)
        return Output(settings[name], trace, finish)

    @functools.cache
    def outputs_of(program: Program) -> dict[str, Output]:
        is_traced = traces_all or program.version or users_measures
        return {name: traced(program, name) if is_traced else Output(settings[name]) for name in settings}

    cells: dict[tuple[str, str, Output], Cell] = {}
    for env, learner in itertools.product(request.envs.distinct, request.learners.distinct):
        is_users = env.is_users or learner.is_users
        outputs = outputs_of(Program.of(env.value, learner.value, today if is_users else None))
        new = Cell(learner, env, measures, outputs, set(outputs) if is_users else users_measures, [])
        cell = cells.setdefault((learner.settings, env.settings, outputs[RUN]), new)
        cell.places.extend(itertools.product(learner.places, env.places))
    return list(cells.values())


def users_traces(cells: list[Cell]) -> dict[str, str]:
    """The attribute by which `merge` notices that a user's code was edited between two studies.

    A learner has one trace for all MDPs of one shape and one kind of noise, so they share a key. A key is JSON: the
    learner's label, that of an environment with a user's code, and a digest of the rest and of the versions.
    """
    traces, traced_by = {}, versions.current() | {"backend": ""}
    for cell in (cell for cell in cells if cell.users_outputs):
        env, kind = cell.env.value, [cell.env.name, cell.env.settings]
        if not isinstance(env, Fresh) and not cell.env.is_users:
            noise = env.noise if isinstance(env.noise, str) else type(env.noise).__name__
            kind = [noise, *(str(np.shape(leaf)) for leaf in jax.tree.leaves(env))]
        for name, output in cell.outputs.items():
            if name in cell.users_outputs and output.is_complete:
                rest = digest(
                    as_json([cell.learner.name, cell.learner.settings, kind, name, output.settings, traced_by])
                )
                traces[as_json([cell.learner.label, cell.env.label * cell.env.is_users, rest])] = (
                    output.trace + output.finish
                )
    return {"traces": json.dumps(traces, sort_keys=True)} if traces else {}
