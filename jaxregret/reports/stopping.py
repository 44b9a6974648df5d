"""What the tables add for learners that stop: how many runs were cut off, and the share of wrong answers."""

import numpy as np
import pandas as pd
import scipy.special
import xarray as xr

from jaxregret.reports.selection import at_time, stopping_variables
from jaxregret.reports.statistics import confidence_level


def outcomes(dataset: xr.Dataset, metric: str) -> xr.DataArray | None:
    """The stopping times and the flags of wrong answers, along a last axis; or None for a metric such as regret."""
    found, needed = stopping_variables(dataset), ["stopping_time", "answer_is_wrong"]
    if not {metric, *needed} <= set(found):
        return None
    return xr.concat([at_time(dataset, name, None)[0] for name in needed], "outcome").transpose(..., "outcome")


def outcome_columns(runs: np.ndarray, confidence: float) -> dict[str, float]:
    """The columns of one case, from its [seeds, 2] outcomes. The share is of all its runs, cut off or not."""
    times, is_wrong = runs.T
    shares = dict(zip(("wrong", "wrong_low", "wrong_high"), share_and_interval(is_wrong, confidence), strict=True))
    return {"cut_off": int(np.isinf(times).sum())} | shares


def share_and_interval(flags: np.ndarray, confidence: float) -> tuple[float, float, float]:
    """The share of ones, with the interval of Clopper and Pearson, which is valid even if there are none."""
    ones, total, tail = float(flags.sum(dtype=np.float64)), len(flags), (1 - confidence_level(confidence)) / 2
    low = 0.0 if ones == 0 else scipy.special.betaincinv(ones, total - ones + 1, tail)
    high = 1.0 if ones == total else scipy.special.betaincinv(ones + 1, total - ones, 1 - tail)
    return ones / total, float(low), float(high)


def stopped_early(dataset: xr.Dataset, metric: str, time: int) -> xr.DataArray:
    """Whether each run stopped before some time, so that its curve is flat; over (env, learner, the grid, seed)."""
    if "stopping_time" not in (found := stopping_variables(dataset)) or metric in found:
        return xr.zeros_like(at_time(dataset, metric, None)[0], bool)
    return at_time(dataset, "stopping_time", None)[0] < time


def stopping_notes(dataset: xr.Dataset, metric: str, time: int) -> list[str]:
    """What a reader of a table must know if some runs stopped before its time."""
    if not (is_early := stopped_early(dataset, metric, time)).any():
        return []
    learners = is_early["learner"][is_early.any(set(is_early.dims) - {"learner"})].to_numpy()
    return [
        f"Runs of {', '.join(map(str, learners))} stopped before the end, and their {metric} stays where it was then. "
        "Compare such learners by their stopping_time."
    ]


def with_notes(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    table.attrs |= {"notes": notes} if notes else {}
    return table
