"""Selects one variable of a study, over the same dimensions however the Dataset was narrowed or transposed."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from jaxregret.core.checks import number, one_of
from jaxregret.engine.result import Status
from jaxregret.studies.datasets import CHOSEN, HAS_RUN, OF_STOPPING, has_run, json_attribute, unit_of

CURVE_DIMS = ("env", "learner", "seed", "t")
ENV_VARIABLES = ("gain", "num_states", "num_actions", "env_config")
_OF_WHICH_MORE_IS_BETTER = ("EpisodeReturn", "OptimalActions")


def grid_dims(dataset: xr.Dataset) -> list[str]:
    """The dimensions that a grid of parameters adds to every run."""
    if not isinstance(dataset, xr.Dataset):
        raise TypeError(f"expected the Dataset that study or load returns, got {type(dataset).__name__}")
    known = [dataset[name].dims for name in ("regret", "gap_regret", "epochs", "status") if name in dataset]
    return [str(dim) for dim in (known[0] if known else ()) if dim not in CURVE_DIMS]


def chosen(dataset: xr.Dataset) -> list[str]:
    return [name for name in dataset.attrs.get(CHOSEN, "").split("/") if name in dataset.coords]


def case_dims(dataset: xr.Dataset) -> list[str]:
    """The dimensions that tell one case of a study from another. Each case is run with every seed."""
    return ["env", "learner", *grid_dims(dataset)]


def stopping_variables(dataset: xr.Dataset) -> list[str]:
    """The variables that a study has for learners that stop. A user's measure of the same name does not count."""
    is_ours = measure_behind(dataset, "stopping_time").get("type") == "StoppingTime"
    return [name for name in reversed(OF_STOPPING) if is_ours and name in dataset]


def curves(dataset: xr.Dataset, metric: str) -> xr.DataArray:
    """One variable over (env, learner, the grid, seed, t)."""
    values = _over_runs_and_times(dataset, metric)
    if metric in stopping_variables(dataset):
        raise ValueError(
            f"{metric} is recorded once for each run, so it has no curve: use summary or plot.stopping_times"
        )
    return values


def _over_runs_and_times(dataset: xr.Dataset, metric: str) -> xr.DataArray:
    dims, names = [*case_dims(dataset), "seed", "t"], metrics(dataset)
    is_added = isinstance(metric, str) and metric in dataset.data_vars and metric not in names and "t" in dataset.coords
    values = _users_variable(dataset, metric, dims) if is_added else dataset[one_of("metric", metric, names)]
    if not has_run(dataset).any():
        raise ValueError("this selection has no runs: its learners were not asked for at these points or seeds")
    if "seed" in dataset.indexes and not (seeds := dataset.indexes["seed"]).is_unique:
        raise ValueError(
            f"seed {seeds[seeds.duplicated()][0]} occurs more than once, and its copies would count as independent "
            "runs: join studies with merge, and give each its own range of seeds"
        )
    return arranged(values.astype(float) if values.dtype == bool else values, dims)


def _users_variable(dataset: xr.Dataset, name: str, dims: list[str]) -> xr.DataArray:
    """A variable that the user added, repeated along the dimensions that it lacks. Without seeds it is one sample."""
    values = dataset[name]
    if others := [str(dim) for dim in values.dims if dim not in dims]:
        raise ValueError(
            f"the metric {name!r} has a number for each {' and '.join(others)}. Select or sum over that first, as in "
            f'results["mine"] = results[{name!r}].isel({others[0]}=0). Valid as they are: {", ".join(metrics(dataset))}'
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"the metric {name!r} holds no numbers. Valid: {', '.join(metrics(dataset))}")
    lacking = [dim for dim in dims if dim in dataset.dims and dim not in (*values.dims, "seed")]
    return values.expand_dims({dim: dataset[dim].to_numpy() for dim in lacking})


def measure_behind(dataset: xr.Dataset, metric: str) -> dict[str, Any]:
    """The class and the settings of the measure that recorded a variable, or nothing if none did."""
    return json_attribute(dataset, "measures").get(metric, {})


def sign_of_loss(dataset: xr.Dataset, metric: str) -> int:
    """−1 if more of a variable is better, and otherwise 1. Its attribute "better" can say "higher" or "lower"."""
    usual = "higher" if measure_behind(dataset, metric).get("type") in _OF_WHICH_MORE_IS_BETTER else "lower"
    better = one_of(f'attrs["better"] of {metric}:', dataset[metric].attrs.get("better", usual), ("higher", "lower"))
    return -1 if better == "higher" else 1


def metrics(dataset: xr.Dataset) -> list[str]:
    """The variables that have one number for each run and recorded time."""
    dims = {*case_dims(dataset), "seed", "t"} & set(dataset.dims)
    names = [str(name) for name in dataset if name not in ("status", "visits", *ENV_VARIABLES)]
    return [name for name in names if set(dataset[name].dims) == dims and "t" in dataset.coords]


def arranged(values: xr.DataArray, dims: Sequence[str]) -> xr.DataArray:
    """A view over exactly these dimensions, with those that `sel` removed put back."""
    if empty := [dim for dim, size in values.sizes.items() if not size]:
        raise ValueError(f"the selection is empty along {empty[0]}")
    return values.expand_dims([dim for dim in dims if dim not in values.dims]).transpose(*dims)


def narrowed(values: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    """Undoes `arranged`, by dropping the dimensions that a selection has removed from the study."""
    return values.squeeze([dim for dim in values.dims if dim not in dataset.dims], drop=True)


def at_time(dataset: xr.Dataset, metric: str, t: int | None) -> tuple[xr.DataArray, int]:
    """One variable over (env, learner, the grid, seed) at a recorded time, by default the last; and that time."""
    values = _over_runs_and_times(dataset, metric)
    times = values["t"].to_numpy()
    if metric in stopping_variables(dataset):
        if t not in (None, dataset.attrs["horizon"]):
            raise ValueError(f"{metric} is recorded once for each run, and not at t = {t}: leave t out")
        return values.isel(t=0).reset_coords(drop=True), int(dataset.attrs["horizon"])
    if t is not None and number("t", t, "[0, inf)") not in times:
        nearest = times[abs(times - float(t)).argmin()]
        raise ValueError(f"time {t} was not recorded; the nearest is {nearest}. A study's times=[...] chooses them")
    time = int(times.max() if t is None else t)
    return values.sel(t=time).reset_coords(drop=True), time


def time_column(dataset: xr.Dataset) -> str:
    """The title of a table's column of recorded times."""
    return "t" if unit_of(dataset) == "steps" else "episodes"


def when(dataset: xr.Dataset, time: str) -> str:
    """A recorded time in words, given as it is to be shown."""
    return f"at t = {time}" if unit_of(dataset) == "steps" else f"after {time} episodes"


def existing_runs(dataset: xr.Dataset) -> xr.DataArray:
    """Whether each run exists, over (env, learner, the grid, seed). Cases may have different seeds, or none."""
    dims = [*case_dims(dataset), "seed"]
    return xr.DataArray(has_run(dataset).variable.set_dims({dim: dataset.sizes.get(dim, 1) for dim in dims}))


def on_common_seeds(dataset: xr.Dataset) -> xr.Dataset:
    """The study narrowed to the seeds that all its cases share, for reports that compare cases."""
    if not isinstance(dataset, xr.Dataset) or HAS_RUN not in dataset.coords:
        return dataset
    is_case = (exists := existing_runs(dataset)).any("seed")
    if not (is_common := (exists | ~is_case).all(case_dims(dataset))).any():
        raise ValueError(
            "these learners and environments have no seed in common: choose some with dataset.sel(...) or --select, "
            "or run them all with the same seeds"
        )
    dataset = dataset.isel(seed=is_common.to_numpy(), missing_dims="ignore")
    return dataset.drop_vars(HAS_RUN) if is_case.all() else dataset


def seeds_in_words(fewest: int, most: int) -> str:
    return f"{fewest:,} to " * bool(fewest < most) + f"{most:,} seed" + "s" * bool(most > 1)


def stuck_runs(dataset: xr.Dataset, metric: str) -> xr.DataArray:
    """Which runs have stopped reaching the goal, over (env, learner, the grid, seed), for a regret or a return.

    A run that goes in circles may collect no regret and adds no return, so it must rank below every run that arrives.
    For a stopping time they are the runs that were cut off, which rank below every run that stopped.
    """
    values = at_time(dataset, metric, None)[0]
    if metric == "stopping_time" and metric in stopping_variables(dataset):
        return values == float("inf")
    is_return = measure_behind(dataset, metric).get("type") == "EpisodeReturn"
    if "status" not in dataset or not (is_return or metric in ("regret", "gap_regret")):
        return xr.zeros_like(values, bool)
    status = arranged(dataset["status"], list(map(str, values.dims))).fillna(0).to_numpy().astype(int)
    return values.copy(data=status & Status.STUCK.value > 0)
