"""Joins saved studies along their seeds, learners, environments and grids."""

import json
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxregret.engine.schedule import NAMES
from jaxregret.studies.cautions import warn_of_mixed_schedules, warnings_attribute
from jaxregret.studies.configuration import as_json
from jaxregret.studies.datasets import (
    HAS_RUN,
    OF_STOPPING,
    has_run,
    json_attribute,
    labels_ignoring,
    noting_learners,
    require_results,
    run_dims,
    schedule_coordinate,
    with_gaps_as_nan,
    with_gaps_as_zeros,
)
from jaxregret.studies.grid import IGNORED, NO_MEMBER, ignored_attribute
from jaxregret.studies.machine import joined_versions
from jaxregret.studies.migrations import read_study, schedules_in, with_todays_mdps
from jaxregret.studies.results import Column, with_schedule_coordinate
from jaxregret.studies.reuse import differences, differences_in_cells, require_one_version

# A table with more places than both of these would spend too much memory on its gaps.
_MOST_PLACES, _MOST_PLACES_PER_RUN = 10**5, 10
_NOT_BY_SEED = {"learner": ["learner_config"], "env": ["env_config", "num_states", "num_actions", "gain", "episode"]}
_PADDED, _ALL = ("state", "action"), xr.Variable((), True)


def merge(studies: Iterable[xr.Dataset | str | os.PathLike[str]]) -> xr.Dataset:
    """Join studies that have different seeds, learners, environments or points of a grid, such as a cluster's jobs.

    Args:
        studies: Datasets, or the files or folders that hold them. They must have the same times and measures, and
            between them run each learner on each environment with each seed exactly once. A learner need not have
            the points of another's grid.

    >>> import jaxregret as rg
    >>> river, learner = rg.envs.riverswim(6), rg.learners.ucrl2()
    >>> first = rg.study(river, learner, seeds=range(4), horizon=1000, progress=False)
    >>> second = rg.study(river, learner, seeds=range(4, 8), horizon=1000, progress=False)
    >>> rg.merge([first, second])["seed"].values.tolist()
    [0, 1, 2, 3, 4, 5, 6, 7]
    """
    if isinstance(studies, xr.Dataset | str | os.PathLike) or not (listed := list(studies)):
        raise ValueError("merge takes a list of one or more studies")
    datasets = [require_results(each if isinstance(each, xr.Dataset) else read_study(each)) for each in listed]
    names = [f"study {index}" if isinstance(each, xr.Dataset) else str(each) for index, each in enumerate(listed)]
    warn_of_mixed_schedules(merged := join(datasets, names, is_strict=True))
    return noting_learners(merged)


def join(datasets: Sequence[xr.Dataset], names: Sequence[str], *, is_strict: bool) -> xr.Dataset:
    """One table with the runs of several studies.

    A strict join refuses a run that occurs twice or not at all. Otherwise the later of two runs is kept, and a missing
    run is NaN.
    """
    datasets = with_todays_mdps([with_gaps_as_zeros(each) for each in datasets], names)
    datasets = _with_common_answers(_with_common_readings(_with_common_dims(datasets)))

    def require_alike(one: int, others: range) -> None:
        for other in others:
            if differing := ", ".join(differences(datasets[one], datasets[other])):
                raise ValueError(f"cannot merge {names[other]} with {names[one]}: they differ in {differing}")

    require_alike(0, range(1, len(datasets)))
    labels = {dim: _union(dim, datasets) for dim in run_dims(*datasets)}
    sizes, first = {dim: len(index) for dim, index in labels.items()}, datasets[0]
    places = [{dim: labels[dim].get_indexer(each[dim]) for dim in labels if dim in each.dims} for each in datasets]
    held = [has_run(x).variable.set_dims({dim: x.sizes[dim] for dim in labels if dim in x.dims}) for x in datasets]
    runs = sum(int(each.sum()) for each in held)
    if is_strict:
        _refuse_overlaps(labels, places, held, names)
    elif math.prod(sizes.values()) > max(_MOST_PLACES, _MOST_PLACES_PER_RUN * runs):
        raise ValueError("the table would be mostly gaps")

    def joined(variables: list[xr.Variable], masks: list[xr.Variable] = held) -> xr.Variable:
        along = {dim: size for dim, size in sizes.items() if any(dim in each.dims for each in variables)}
        own = list(dict.fromkeys(dim for each in variables for dim in each.dims if dim not in sizes))
        arranged = [each.set_dims([*along, *own]).to_numpy() for each in variables]
        column = Column(along, arranged[0], len(own))
        for values, place, exists in zip(arranged, places, masks, strict=True):
            where = exists.any([dim for dim in exists.dims if dim not in along]).set_dims([*along, *own]).to_numpy()
            column.put(place, values, None if where.all() else where)
        return xr.Variable([*along, *own], column.values, variables[0].attrs)

    exists = joined(held)
    apart = (*labels, *_PADDED, "t", HAS_RUN, schedule_coordinate(first))
    coords = {dim: np.array(index.tolist()) if dim != "seed" else index for dim, index in labels.items()}
    shared = [name for name in first.coords if name not in apart and all(name in each for each in datasets)]
    for name in shared:
        variables = [each[name].variable for each in datasets]
        coords[name] = joined(variables, [x != NO_MEMBER if name == "learner_config" else _ALL for x in variables])
    coords |= {dim: first[dim].variable for dim in ("t", *_PADDED) if _is_common(dim, datasets)}
    merged = xr.Dataset(coords=coords, attrs=_joined_attributes(datasets))
    if is_strict:
        _refuse_gaps(labels, (exists | (coords["learner_config"] == NO_MEMBER)).set_dims(sizes).to_numpy())
    if (merged["env_config"] == NO_MEMBER).any():
        raise ValueError("the studies leave a gap in a grid of environments")
    # Each study is compared with the joined labels, since all pairs of a hundred studies would take a minute.
    for one in (number for number, each in enumerate(datasets) if differences_in_cells(each, merged)):
        require_alike(one, range(one + 1, len(datasets)))
    require_one_version(list(zip(names, datasets, strict=True)))
    merged = merged.assign({name: joined([each[name].variable for each in datasets]) for name in first})
    if any(map(schedule_coordinate, datasets)):
        named = [schedules_in(each, dict(x.sizes)) for each, x in zip(datasets, held, strict=True)]
        numbers = joined([x.copy(data=np.argmax(x.to_numpy()[..., None] == np.array(NAMES), -1)) for x in named])
        merged = with_schedule_coordinate(merged, numbers.where(exists, numbers.max("seed")))
    merged = _over_whole_grid(merged.assign_coords({HAS_RUN: exists}))
    return with_gaps_as_nan(merged.drop_vars(HAS_RUN), merged[HAS_RUN].variable)


def _joined_attributes(datasets: Sequence[xr.Dataset]) -> dict[str, Any]:
    attributes = datasets[0].attrs | joined_versions(each.attrs for each in datasets)
    for name in ("traces", "definitions"):
        if union := {slot: digest for each in datasets for slot, digest in json_attribute(each, name).items()}:
            attributes[name] = json.dumps(union, sort_keys=True)
    attributes = {name: value for name, value in attributes.items() if name != IGNORED} | _ignored_in_all(datasets)
    return attributes | warnings_attribute(json_attribute(each, "warnings") for each in datasets)


def _ignored_in_all(datasets: Sequence[xr.Dataset]) -> dict[str, str]:
    """The attribute with the labels that vary a parameter in no study. A study without that parameter varies none."""
    ignored = {name: set(labels) for each in datasets for name, labels in json_attribute(each, IGNORED).items()}
    owners = {name: dim for dim in ("learner", "env") for each in datasets for name in each[f"{dim}_config"].dims}
    for name, dim in ((str(name), dim) for name, dim in owners.items() if name != dim):
        labels = [(each, {*np.ravel(each[dim]).tolist()}) for each in datasets]
        varying = {x for each, own in labels if name in each.coords for x in own - {*labels_ignoring(each, name)}}
        ignored[name] = ignored.get(name, set()).union(*(own for _, own in labels)) - varying
    return ignored_attribute(ignored)


def _over_whole_grid(table: xr.Dataset) -> xr.Dataset:
    """Copy the runs of a learner that ignores a parameter to the values of it that only other studies had."""
    for dim in (dim for dim in table["learner_config"].dims if dim != "learner" and "learner" in table.dims):
        rows = table["learner_config"].transpose("learner", dim, ...).to_numpy()
        sources = np.tile(np.arange(table.sizes[dim]), (len(rows), 1))
        # One point cannot show that a learner ignores the parameter, so the study must have recorded it.
        fewest_points = np.where(table["learner"].isin(labels_ignoring(table, dim)), 1, 2)
        for fewest, source, row in zip(fewest_points, sources, rows.reshape(*sources.shape, -1), strict=True):
            is_held = (row != NO_MEMBER).any(1)
            if is_held.sum() >= fewest and (row[is_held] == row[is_held][0]).all():
                source[~is_held] = is_held.argmax()
        if (sources != np.arange(table.sizes[dim])).any():
            picks = {"learner": xr.Variable("learner", range(len(rows))), dim: xr.Variable(("learner", dim), sources)}
            along = {name: x for name, x in table.variables.items() if {"learner", dim} <= set(x.dims)}
            table = table.assign({name: x.isel(picks).transpose(*x.dims) for name, x in along.items()})
    return table


def _with_common_dims(datasets: Sequence[xr.Dataset]) -> list[xr.Dataset]:
    """Puts back the dimensions that `sel` removed, where the studies are to be joined along them."""
    for dim in dict.fromkeys(["learner", "env", *run_dims(*datasets)]):
        if dim == "seed" or not all(dim in each.coords and each[dim].equals(datasets[0][dim]) for each in datasets):
            along = {name for each in datasets for name, values in each.variables.items() if dim in values.dims}
            along |= {*_NOT_BY_SEED.get(dim, ()), *(name for name in datasets[0] if name != "gain")}
            datasets = [_with_dim(each, dim, along) for each in datasets]
    return list(datasets)


def _with_common_readings(datasets: list[xr.Dataset]) -> list[xr.Dataset]:
    """Give all studies the variables that only some settings record, such as `episodes`. One study also has 0 there."""
    records = [json_attribute(each, "measures") for each in datasets]
    readings = {
        name: (measure, each[name].dtype)
        for each, measures in zip(datasets, records, strict=True)
        for name, measure in measures.items()
        if measure.get("type") == "Reading" and name in each
    }

    def completed(dataset: xr.Dataset, measures: dict[str, Any]) -> xr.Dataset:
        if not (absent := readings.keys() - measures.keys() - dataset.variables.keys()) or "regret" not in dataset:
            return dataset
        dataset = dataset.assign({name: xr.zeros_like(dataset["regret"], readings[name][1]) for name in absent})
        if "episodes" in absent and "episode" not in dataset.coords:
            dataset.coords["episode"] = (dataset["num_states"] * dataset["t"] * np.nan).variable
        own = {name: measure for name, measure in measures.items() if name not in readings}
        return dataset.assign_attrs(measures=as_json(own | {name: readings[name][0] for name in sorted(readings)}))

    return list(map(completed, datasets, records))


def _with_common_answers(datasets: list[xr.Dataset]) -> list[xr.Dataset]:
    """Give all studies the variables that only a learner that stops records. One study also has NaN there."""
    records = [json_attribute(each, "measures") for each in datasets]
    source = next((x for x in records if x.get("stopping_time", {}).get("type") == "StoppingTime"), {})
    of_stopping = {name: source[name] for name in ("answer", "stopping_time") if source}

    def completed(dataset: xr.Dataset, measures: dict[str, Any]) -> xr.Dataset:
        if "status" not in dataset or any(measures.get(name, ours) != ours for name, ours in of_stopping.items()):
            return dataset
        nothing = xr.full_like(dataset["status"], np.nan, dataset.attrs["precision"])
        dataset = dataset.assign({name: nothing for name in OF_STOPPING if name not in dataset})
        own = {name: measure for name, measure in measures.items() if name not in of_stopping}
        return dataset.assign_attrs(measures=as_json(own | of_stopping))

    return list(map(completed, datasets, records)) if source else datasets


def _with_dim(dataset: xr.Dataset, dim: str, along: set[Any]) -> xr.Dataset:
    if dim in dataset.dims or dim not in dataset.coords:
        return dataset
    expanded = {
        name: dataset[name].variable.set_dims((dim, *dataset[name].dims)) for name in along - {dim} if name in dataset
    }
    return dataset.assign_coords({dim: [dataset[dim].item()]}).assign(expanded)


def _union(dim: str, datasets: Sequence[xr.Dataset]) -> Any:
    first, *others = (each.indexes[dim] for each in datasets if dim in each.dims)
    union = first.append(others).unique()
    return union.sort_values() if dim == "seed" else union


def _first_run(labels: dict, where: np.ndarray) -> tuple[str, str]:
    *point, seed = (index[at] for index, at in zip(labels.values(), np.argwhere(where)[0], strict=True))
    return f"seed {seed}", ", ".join(f"{dim} {label}" for dim, label in zip(labels, point, strict=False))


def _refuse_gaps(labels: dict, is_filled: np.ndarray) -> None:
    if not is_filled.all():
        raise ValueError("the studies leave a gap: none has {} of {}".format(*_first_run(labels, ~is_filled)))


def _refuse_overlaps(labels: dict, places: list[dict], held: list[xr.Variable], names: Sequence[str]) -> None:
    holders = np.full([len(index) for index in labels.values()], -1, np.int32)
    for number, (place, exists) in enumerate(zip(places, held, strict=True)):
        index = np.ix_(*(place.get(dim, range(len(each))) for dim, each in labels.items()))
        is_held = exists.set_dims(list(labels)).to_numpy()
        if (is_twice := (holders[index] >= 0) & is_held).any():
            twice = np.zeros(holders.shape, bool)
            twice[index] = is_twice
            seed, cell = _first_run(labels, twice)
            raise ValueError(
                f"the seeds overlap: {seed} is in both {names[holders[twice][0]]} and {names[number]} ({cell})"
            )
        holders[index] = np.where(is_held, number, holders[index])


def _is_common(dim: str, datasets: Sequence[xr.Dataset]) -> bool:
    return all(dim in each.coords and np.array_equal(each[dim], datasets[0][dim]) for each in datasets)
