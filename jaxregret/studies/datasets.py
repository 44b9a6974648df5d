"""Reads and writes what a study's Dataset records besides its numbers."""

import itertools
import json
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from jaxregret.engine.schedule import NAMES
from jaxregret.studies.configuration import leaps
from jaxregret.studies.grid import IGNORED, NO_MEMBER, Grid, Member

CHOSEN = "at_best"  # the attribute that lists the parameters which `at_best` chose, with slashes between them
HAS_RUN = "has_run"  # the coordinate that says which runs exist, in a table with gaps
OF_STOPPING = ("answer_is_wrong", "answer_loss", "stopping_time")  # the variables of a learner that stops
CONFIGURATIONS = ("learner_config", "env_config")
SCHEDULE_COORDINATES = ("jaxregret_schedule", "schedule")  # the first is used if the second is taken
# The coordinates and attributes that a study may have, besides its dimensions.
RECORDED_NAMES = {*CONFIGURATIONS, *SCHEDULE_COORDINATES, HAS_RUN, "num_states", "num_actions", "episode", "horizon"}
RECORDED_NAMES |= {"measures", "precision", "backend", "jaxregret_version", "jax_version", "leap", "time_unit"}
RECORDED_NAMES |= {"traces", "definitions", "warnings", IGNORED}


def require_results(dataset: Any) -> xr.Dataset:
    if not isinstance(dataset, xr.Dataset) or "precision" not in dataset.attrs or "env_config" not in dataset.coords:
        raise TypeError("expected the Dataset that study or load returns, with its attributes and coordinates")
    if CHOSEN in dataset.attrs:
        raise ValueError("this is what at_best chose from a study: use that study itself")
    return dataset


def json_attribute(dataset: xr.Dataset, name: str) -> dict[str, Any]:
    return json.loads(dataset.attrs.get(name, "{}"))


def unit_of(dataset: xr.Dataset) -> str:
    """What the dimension t counts: "steps" or "episodes"."""
    return dataset.attrs.get("time_unit", "steps")


def has_leapt(dataset: xr.Dataset) -> bool:
    """Whether the runs leapt, by the learners' configurations. Those outlast an `xarray.concat`, unlike attributes."""
    kinds = set(map(leaps, set(np.ravel(dataset.coords.get("learner_config", []))) - {NO_MEMBER}))
    if len(kinds) > 1:
        raise ValueError(
            "some of these runs leapt and some stepped. The two kinds use different random numbers, so a seed of one "
            "cannot be paired with that seed of the other: select one kind"
        )
    return True in kinds


def run_dims(*datasets: xr.Dataset) -> list[Any]:
    """The dimensions that tell runs apart, in the order of a study's results."""
    found = [dim for name in CONFIGURATIONS for each in datasets for dim in each[name].dims]
    return [*dict.fromkeys([*(dim for dim in ("learner", "env") if dim in found), *found]), "seed"]


def labels_ignoring(dataset: xr.Dataset, parameter: Hashable) -> list[str]:
    """The learners, or the environments, that a study records as not varying a parameter of their grid."""
    return json_attribute(dataset, IGNORED).get(str(parameter), [])


def has_run(dataset: xr.Dataset) -> xr.DataArray:
    """Which runs exist. All do, unless learners have their own grids, or a folder has studies of different seeds."""
    return dataset.coords[HAS_RUN].reset_coords(drop=True) if HAS_RUN in dataset.coords else xr.DataArray(True)


def cells_in(table: xr.Dataset) -> Iterator[tuple[Member, Member, dict[str, Any]]]:
    """Each learner and environment of a saved study, with the indices of its runs. An incomplete table has none."""
    if {"learner", "env", "seed", "t"} <= set(table.dims) and table["t"][-1] == table.attrs["horizon"]:
        learners, envs = (Grid.of_results(table, dim, str) for dim in ("learner", "env"))
        exists = has_run(table).variable.set_dims({dim: table.sizes[dim] for dim in run_dims(table)})
        for learner, env in itertools.product(learners.distinct, envs.distinct):
            where = learners.position(learner.places[0]) | envs.position(env.places[0])
            yield learner, env, where | {"seed": np.flatnonzero(exists.isel(where))}


def with_gaps_as_nan(dataset: xr.Dataset, exists: xr.Variable) -> xr.Dataset:
    """Records which runs exist, unless all do. A gap must never pass for a run, so integers become floats."""
    if exists.all():
        return dataset
    for name, values in ((name, x.variable) for name, x in dataset.items() if x.dtype.kind != "f"):
        dataset = dataset.assign({name: values.astype(float).where(exists)})
        dataset[name].attrs["whole_type"] = str(values.dtype)
    return dataset.assign_coords({HAS_RUN: exists})


def with_gaps_as_zeros(dataset: xr.Dataset) -> xr.Dataset:
    """Turns back into integers the variables that became floats so that their gaps could be NaN."""
    widened = {name: x for name, x in dataset.items() if "whole_type" in x.attrs}
    return dataset.assign({name: x.fillna(0).astype(x.whole_type).drop_attrs() for name, x in widened.items()})


def noting_learners(dataset: xr.Dataset) -> xr.Dataset:
    """Note a study's learners in its `encoding`, which a selection keeps and which is neither compared nor saved."""
    dataset.encoding["learners"] = np.ravel(dataset.coords.get("learner", [])).tolist()
    return dataset


def learners_of_study(dataset: xr.Dataset) -> list[Any]:
    """The labels of the study that these results were selected from, or their own if they have been renamed."""
    own, noted = np.ravel(dataset.coords.get("learner", [])).tolist(), dataset.encoding.get("learners", [])
    return noted if set(own) <= set(noted) else own


def schedule_coordinate(dataset: xr.Dataset) -> str | None:
    """The name of the coordinate that records the schedules, if there is one."""
    names = (name for name in SCHEDULE_COORDINATES if name in dataset.coords)
    return next((name for name in names if set(np.ravel(dataset[name]).tolist()) <= set(NAMES)), None)
