"""Draws regret against the size of the environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxregret.plot import style
from jaxregret.plot.lines import BySeries, line_styles
from jaxregret.plot.series import caption, few
from jaxregret.reports.cases import cases
from jaxregret.reports.fits import fit_against_size
from jaxregret.reports.selection import at_time, case_dims, on_common_seeds, when
from jaxregret.reports.statistics import percent, student

_MOST_TICKS = 8


def scaling(
    dataset: xr.Dataset,
    metric: str = "regret",
    *,
    size: str | Sequence[float] | Mapping[Any, float],
    across: str = "env",
    t: int | None = None,
    confidence: float = 0.95,
    ax: Axes | None = None,
    order: Sequence[str] = (),
    colors: BySeries = None,
    linestyles: BySeries = None,
    math: bool = False,
    width: float | None = None,
) -> Axes:
    """Draw each learner's mean against a size, on logarithmic axes, with the power that `rg.scaling` fits.

    The bars are Student's intervals. The legend gives each exponent with its interval. A mean that is not positive is
    left out, and its learner has no fit.

    Args:
        dataset, metric, size, across, t, confidence: as in `rg.scaling`.
        ax, order, colors, linestyles, math, width: as in `regret`.
    """
    dataset = on_common_seeds(dataset)
    values, time = at_time(dataset, metric, t)
    dims = [dim for dim in case_dims(dataset) if dim != across]
    sizes, fits = fit_against_size(dataset, values, size, across, confidence)
    # A parameter that all series share is left out of their names, so that names and colours match those of other
    # plots.
    series = few(
        cases(dataset, values, [dim for dim in dims if dim == "learner" or values.sizes[dim] > 1], order, math)
    )
    styles = line_styles(dataset, series, colors, linestyles, for_print=width is not None)

    note = f"exponent ({percent(confidence)}% interval), {style.seeds(values.sizes['seed'])}"
    wheres = [dict.fromkeys(dims, 0) | each.where for each in series]
    fitted = [[fits[f"exponent{end}"].isel(where).item() for end in ("", "_low", "_high")] for where in wheres]
    labels = [
        f"{style.label_of(each, math)}: {_exponent_in_words(*fit)}" for each, fit in zip(series, fitted, strict=True)
    ]
    legend_width, height = style.text_size([note, *labels])
    [panel] = style.panels(1, ax, height=max(4.2, height + 1), margin=1 + legend_width, fit=width)
    panel.set(xscale="log", yscale="log", xlabel=size if isinstance(size, str) else "size")
    handles = [
        _draw(
            panel,
            sizes.isel(where, missing_dims="ignore").to_numpy(),
            student(values.isel(where).to_numpy(), confidence),
            fit[0],
            looks,
        )
        for where, fit, looks in zip(wheres, fitted, styles, strict=True)
    ]
    panel.set_ylabel(
        style.as_text(f"{caption(dataset, metric, with_formula=False)} {when(dataset, style.short_number(time))}")
    )
    if len(ticks := np.unique(sizes)) <= _MOST_TICKS and np.diff(np.log(ticks)).min() > 0.1 * np.ptp(np.log(ticks)):
        panel.set_xticks(ticks, [style.short_number(float(f"{tick:.4g}")) for tick in ticks])
        panel.set_xticks([], minor=True)
    panel.grid(alpha=0.3)
    style.legend(panel, handles, labels, style.as_text(note), beside=ax is None)
    return style.finished([panel])


def _exponent_in_words(exponent: float, low: float, high: float) -> str:
    if np.isnan(exponent):
        return "no fit"
    return (f"{exponent:z.2f}" + f" ({low:z.2f} to {high:z.2f})" * bool(np.isfinite(low))).replace("-", "−")


def _draw(
    ax: Axes, sizes: np.ndarray, interval: dict[str, np.ndarray], exponent: float, looks: dict[str, Any]
) -> Line2D:
    """Draw one learner's means and fitted line, and return its handle for the legend."""
    looks = {"marker": "o", "markersize": 4, **looks, "markevery": None}
    means = np.where(interval["mean"] > 0, interval["mean"], np.nan)
    ax.errorbar(sizes, means, interval["high"] - means, **dict[str, Any](looks, linestyle="none"))
    # A line of least squares goes through the centre of its points.
    ends, centre = np.array([sizes.min(), sizes.max()]), np.exp(np.log([sizes, means]).mean(1))
    ax.plot(
        ends,
        centre[1] * (ends / centre[0]) ** exponent,
        linewidth=1,
        color=looks["color"],
        linestyle=looks["linestyle"],
    )
    return Line2D([], [], linewidth=1, **looks)
