"""Chooses each learner's best point of a grid on some seeds, and reports it on the others."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxregret.core.checks import count, one_of
from jaxregret.reports.cases import cases, environment_dims
from jaxregret.reports.labels import plain
from jaxregret.reports.selection import (
    arranged,
    at_time,
    case_dims,
    chosen,
    existing_runs,
    grid_dims,
    narrowed,
    on_common_seeds,
    sign_of_loss,
    stuck_runs,
)
from jaxregret.studies.cautions import warn
from jaxregret.studies.datasets import CHOSEN, labels_ignoring

_AT_END = "_at_end"  # follows the name of a parameter in that of the coordinate which flags the ends of its grid
_HUGE = 1e300


def at_best(
    dataset: xr.Dataset,
    parameters: str | Sequence[str] | None = None,
    metric: str = "regret",
    *,
    choose_on: int | None = None,
    t: int | None = None,
) -> xr.Dataset:
    """Keep, for each learner and environment, the value of a parameter that gives the best mean.

    The choice is made on the first seeds, and the result holds only the others. The best of several noisy means is too
    good on average, so reporting a choice on the seeds that made it would flatter the learner.

    Args:
        dataset: a study with a grid from `vary`.
        parameters: a parameter of the learners, such as "scale", or several to choose together. By default
            all that the learners vary. Each learner chooses among the values of its own grid.
        metric, t: what to judge by, as in `summary`. A value with a NaN run is chosen only if all have one.
            For a regret or a return, only the values with the fewest runs of `Status.STUCK` compete, and for a
            stopping time only those with the fewest that were cut off.
        choose_on: the number of seeds that choose. By default half.

    Returns:
        A study without those dimensions, for tables and plots. Each has become a coordinate that holds the choices,
        which `summary` shows. It is NaN, or empty, for a learner that ignores the parameter. A choice at an end
        of a learner's grid gives a warning, and is True in a coordinate such as `scale_at_end`.
    """
    dataset = on_common_seeds(dataset)
    values, _ = at_time(dataset, metric, t)
    if parameters is None:
        parameters = [dim for dim in grid_dims(dataset) if dim not in environment_dims(dataset)]
    names = [parameters] if isinstance(parameters, str) else list(dict.fromkeys(parameters))
    if not names:
        raise ValueError("there is no parameter to choose: give the study a grid of learners, from vary")
    for name in names:
        if one_of("parameter of the grid", name, grid_dims(dataset)) in environment_dims(dataset):
            raise ValueError(f"{name} changes the environment, so a learner cannot choose it")
    seeds = values.sizes["seed"]
    choosing = seeds // 2 if choose_on is None else count("choose_on", choose_on)
    if not 0 < choosing < seeds:
        raise ValueError(f"some seeds must choose and others report, but {choosing:,} of {seeds:,} would choose")

    found = values, stuck_runs(dataset, metric), existing_runs(dataset).any("seed")
    values, is_stuck, exists = (narrowed(each, dataset) for each in found)
    means = sign_of_loss(dataset, metric) * values.isel(seed=slice(choosing)).astype(float).mean("seed", skipna=False)
    stuck = is_stuck.isel(seed=slice(choosing)).sum("seed").where(means.notnull())
    # An infinite mean ranks before a NaN, and a NaN before a point that is not in the learner's grid.
    means = means.clip(max=_HUGE).where(stuck == stuck.min(names)).fillna(2 * _HUGE).where(exists, np.inf)
    places = means.argmin(names)
    best = on_common_seeds(dataset.isel(seed=slice(choosing, None)).isel(places))
    for name in names:
        is_same = (values == values.isel({name: 0}, drop=True)) | ~exists
        is_recorded = "learner" in dataset.coords and dataset["learner"].isin(labels_ignoring(dataset, name)).variable
        is_ignored = is_same.all([*names, "seed"]) & ((exists.sum(name) > 1).any(set(names) - {name}) | is_recorded)
        is_number = best[name].dtype.kind in "iuf"
        best.coords[name] = best[name].where(~is_ignored, np.nan if is_number else "").variable
        if is_number:
            tried = dataset[name].reset_coords(drop=True).where(exists)
            is_end = (best[name] == tried.min(names)) | (best[name] == tried.max(names))
            best.coords[name + _AT_END] = (is_end & (tried.min(names) < tried.max(names))).variable
    best = best.assign_attrs({CHOSEN: "/".join([*chosen(dataset), *names])})
    warn(*ends_in_words(best))
    return best


def choices_in_words(dataset: xr.Dataset) -> Iterator[str]:
    """A line for each parameter that `at_best` chose."""
    for name in chosen(dataset):
        if listed := _list_choices(dataset, name, xr.DataArray(True)):
            yield f"{name} was chosen on other seeds ({listed})."


def is_at_end(dataset: xr.Dataset) -> xr.DataArray:
    """Whether `at_best` chose the lowest or the highest value of some parameter, over (env, learner, the grid)."""
    flags = [dataset[name + _AT_END].variable for name in chosen(dataset) if name + _AT_END in dataset.coords]
    return (existing_runs(dataset).any("seed") * sum(flags)) > 0


def ends_in_words(dataset: xr.Dataset) -> Iterator[str]:
    """A line for each parameter for which `at_best` chose an end of some learner's grid."""
    for name in (name for name in chosen(dataset) if name + _AT_END in dataset.coords):
        if listed := _list_choices(dataset, name, dataset[name + _AT_END]):
            yield f"The best {name} lies at an end of its grid, so a better one may lie beyond it ({listed})."


def _list_choices(dataset: xr.Dataset, name: str, is_wanted: xr.DataArray) -> str:
    values = arranged(dataset[name], dims := case_dims(dataset))
    found = [case for case in cases(dataset, values, dims) if is_wanted.isel(case.where, missing_dims="ignore")]
    choices = {case.name: values.isel(case.where).to_numpy()[()] for case in found}
    listed = "; ".join(f"{case}: {plain(x)}" for case, x in choices.items() if not pd.isna(x) and x != "")
    return " ".join(listed.split())
