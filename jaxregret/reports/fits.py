"""Fits how measured regret grows with time, and with the size of the environment.

A slope is a weighted sum over times or environments, so each seed gives one number, and its interval is Student's
over those. That respects every correlation within a seed, which the residuals of a regression would not.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxregret.core.checks import number, one_of
from jaxregret.exact.hitting import diameter
from jaxregret.reports.selection import at_time, case_dims, curves, existing_runs, on_common_seeds, time_column
from jaxregret.reports.statistics import student
from jaxregret.reports.stopping import stopping_notes, with_notes
from jaxregret.reports.table import Table
from jaxregret.studies.configuration import from_json
from jaxregret.studies.datasets import unit_of
from jaxregret.studies.families import Fresh

_SIZES = {"states": lambda mdp: mdp.num_states, "actions": lambda mdp: mdp.num_actions, "diameter": diameter}


def growth(
    dataset: xr.Dataset, metric: str = "regret", *, start: float | None = None, confidence: float = 0.95
) -> pd.DataFrame:
    """Fit the mean over seeds as c·t^exponent, and as c + log_slope·log t, in each row of `summary`.

    Both are least squares against log t, with each time weighted by the stretch of log t that it covers. The
    intervals show the noise of the seeds, and not whether the curve has either shape: to see that, move `start`.

    Args:
        dataset: from `study` or `load`.
        metric: "regret", "gap_regret", which is less noisy, "epochs" or the name of a measure.
        start: the earliest time to use. By default a tenth of the last.
        confidence: the level of the intervals.

    Returns:
        The columns `start`, `end`, `seeds`, `exponent` and `log_slope`, the last two with `_low` and `_high`.
        The exponent is NaN if the mean is not positive throughout. In a study of `episodes=`, the fit is against the
        episodes, and the first columns are `start_episode` and `end_episode`.
    """
    values = curves(on_common_seeds(dataset), metric).sortby("t")
    start = float(values["t"].max()) / 10 if start is None else float(number("start", start, "[0, inf)"))
    values = values.sel(t=values["t"] >= max(start, 1))
    times = values["t"].to_numpy()
    if len(times) < 2:
        raise ValueError(f"a fit needs at least 2 recorded times from start={start:g} on, but there are {len(times)}")
    logs = np.log(times)
    stretches = np.diff(logs, prepend=logs[0]) + np.diff(logs, append=logs[-1])
    fits = _fit(values, "t", xr.DataArray(logs, dims="t"), xr.DataArray(stretches, dims="t"), confidence)
    ending = "_episode" * (unit_of(dataset) == "episodes")
    window = {f"start{ending}": times[0], f"end{ending}": times[-1]}
    table = _table(dataset, fits, case_dims(dataset), **window, seeds=values.sizes["seed"])
    return with_notes(table, stopping_notes(dataset, metric, times[-1]))


def scaling(
    dataset: xr.Dataset,
    metric: str = "regret",
    *,
    size: str | Sequence[float] | Mapping[Any, float],
    across: str = "env",
    t: int | None = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """Fit the mean over seeds at one time as c·size^exponent across environments, for each learner.

    The intervals show the noise of the seeds for these very environments, and not how well a power fits them.

    Args:
        dataset, metric, confidence: as in `growth`.
        size: "states", "actions" or "diameter"; or a positive number for each environment, in order or by label.
        across: the dimension along which the environments differ: "env", or a parameter of the grid.
        t: a recorded time. By default the last.

    Returns:
        The columns `t`, `seeds`, `exponent` and `log_slope`, which is against log size, as in `growth`.
    """
    dataset = on_common_seeds(dataset)
    values, time = at_time(dataset, metric, t)
    _, fits = fit_against_size(dataset, values, size, across, confidence)
    first_columns = {time_column(dataset): time, "seeds": values.sizes["seed"]}
    table = _table(dataset, fits, [dim for dim in case_dims(dataset) if dim != across], **first_columns)
    return with_notes(table, stopping_notes(dataset, metric, time))


def fit_against_size(
    dataset: xr.Dataset, values: xr.DataArray, size: Any, across: str, confidence: float
) -> tuple[xr.DataArray, xr.Dataset]:
    """The size of each environment, and the fits of a study's values at one time."""
    along = values[one_of("dimension", across, case_dims(dataset))]
    sizes = _measured_sizes(dataset, size) if isinstance(size, str) else _given_sizes(size, along)
    sizes = sizes.broadcast_like(along)
    if (is_flat := sizes.max(across) < sizes.min(across) * (1 + 1e-4)).any():
        raise ValueError(
            f"a fit needs environments of at least 2 sizes, but all have {sizes.where(is_flat).min().item():g} along "
            f"{across}: to fit over a parameter of the grid, name it in across="
        )
    return sizes, _fit(values, across, xr.ufuncs.log(sizes), xr.ones_like(sizes), confidence)


def _fit(values: xr.DataArray, dim: str, logs: xr.DataArray, weights: xr.DataArray, confidence: float) -> xr.Dataset:
    centred = logs - (weights * logs).sum(dim) / weights.sum(dim)
    contrast = weights * centred / (weights * centred**2).sum(dim)
    values = values.reset_coords(drop=True).astype(np.float64)
    mean = values.mean("seed", skipna=False)
    mean = mean.where(mean > 0)
    # By the delta method, each seed gets the logarithm of the mean plus what that seed adds to it to first order.
    per_seed = {"exponent": np.log(mean) + values / mean - 1, "log_slope": values}
    fits = xr.Dataset()
    for name, terms in per_seed.items():
        slopes = (terms * contrast).sum(dim, skipna=False).transpose(..., "seed")
        interval = student(slopes.to_numpy(), confidence)
        for suffix, column in {"": "mean", "_low": "low", "_high": "high"}.items():
            fits[name + suffix] = slopes.isel(seed=0, drop=True).copy(data=interval[column])
    return fits


def _table(dataset: xr.Dataset, fits: xr.Dataset, dims: list[str], **first_columns: Any) -> Table:
    exists = existing_runs(dataset)
    table = fits.to_dataframe(dims)[exists.any(set(exists.dims) - set(dims)).transpose(*dims).to_numpy().ravel()]
    return Table(first_columns | dict(table), table.index)


def _given_sizes(size: Any, along: xr.DataArray) -> xr.DataArray:
    labels = along.to_numpy().tolist()
    if isinstance(size, Mapping):
        if missing := [label for label in labels if label not in size]:
            raise ValueError(f"size has no entry for the environment {missing[0]!r}")
        size = [size[label] for label in labels]
    if np.shape(size) != (len(labels),):
        raise ValueError(f"size must have one number for each of the {len(labels)} environments, got {size!r}")
    sizes = [number(f"the size of {label}", each, "(0, inf)") for label, each in zip(labels, size, strict=True)]
    return xr.DataArray(sizes, dims=along.dims)


def _measured_sizes(dataset: xr.Dataset, size: str) -> xr.DataArray:
    """A size of each environment, from the study's record of it."""
    measure = _SIZES[one_of("size", size, _SIZES)]
    if "env_config" not in dataset.coords:
        raise ValueError("the dataset does not hold its environments: pass their sizes as numbers")

    @functools.cache
    def of_one(configuration: str) -> float:
        env = from_json(configuration)
        if isinstance(env, Fresh) and size == "diameter":
            raise ValueError("each seed had a fresh MDP with its own diameter: pass the sizes as numbers")
        return float(number(f"the {size}", measure(env.example if isinstance(env, Fresh) else env), "(0, inf)"))

    stored = dataset["env_config"].reset_coords(drop=True)
    return stored.copy(data=np.vectorize(of_one, [float])(stored.to_numpy()))
