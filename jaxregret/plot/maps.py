"""Draws heat maps of a metric over a grid, and of the visits to states."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from jaxregret.core.checks import one_of
from jaxregret.plot import style
from jaxregret.plot.series import caption, split
from jaxregret.reports.cases import cases, learner_order, symbol
from jaxregret.reports.labels import plain
from jaxregret.reports.selection import arranged, at_time, case_dims, on_common_seeds, sign_of_loss, when
from jaxregret.reports.statistics import Statistic
from jaxregret.studies.datasets import unit_of

_MOST_TICKS = 20
_MOST_NUMBERED_COLUMNS = 10


def heatmap(
    dataset: xr.Dataset,
    metric: str = "regret",
    *,
    x: str | None = None,
    y: str | None = None,
    statistic: str = "mean",
    t: int | None = None,
    log: bool = False,
    ax: Any = None,
    order: Sequence[str] = (),
    math: bool = False,
    width: float | None = None,
) -> Any:
    """Draw a statistic over two dimensions, in a panel for each combination of the others, on one scale of colours.

    Args:
        dataset, metric, ax, order, math, width: as in `regret`.
        x, y: "env", "learner" or a parameter of the grid. By default the grid's first two, then "env" and "learner".
        statistic: "mean", "median", a quantile such as "q95", or a tail such as "worst5".
        t: a recorded time. By default the last.
        log: whether the colours are logarithmic. A cell that is not positive is then grey, as a NaN always is.

    Returns:
        The axes: one for a single panel, and otherwise an array.

    >>> import jaxregret as rg
    >>> grid = rg.vary(rg.learners.ucrl2, delta=[0.01, 0.1], scale=[0.1, 1.0])
    >>> ax = rg.plot.heatmap(rg.study(rg.envs.riverswim(6), grid, seeds=4, horizon=1000, progress=False))
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('delta', 'scale')
    """
    dataset = on_common_seeds(dataset)
    values, time = at_time(dataset, metric, t)
    dims = case_dims(dataset)
    x, y = _choose_axes(dims, x, y)
    measured, seeds = Statistic.named(statistic, sign_of_loss(dataset, metric)), values.sizes["seed"]
    cells = values.isel(seed=0, drop=True).copy(data=np.apply_along_axis(measured.of, -1, values.to_numpy()))
    cells = cells.isel(learner=learner_order(cells, order))
    frames = cases(dataset, cells, [dim for dim in dims if dim not in (x, y)], math=math)
    columns, rows = ([plain(label) for label in cells[dim].to_numpy()] for dim in (x, y))
    letters = style.LABEL_WIDTH if width is None else 16
    columns, rows = ([style.as_text(label, letters, math) for label in labels] for labels in (columns, rows))

    margin, height = style.text_size(rows[:_MOST_TICKS])
    slanted = style.text_size(columns)[0] * min(len(columns), _MOST_TICKS) > (4 if width is None else 1.5)
    height = max(3.4, 1.3 + 1.4 * height) + slanted * 0.7 * style.text_size(columns)[0]
    axes = style.panels(
        len(frames), ax, width=4.5, height=height, margin=1.7 + margin, fit=width, fitted_height=height - 1
    )
    norm = _colour_scale(cells.to_numpy(), log)
    for panel, frame in zip(axes, frames, strict=True):
        table = cells.isel(frame.where).transpose(y, x).to_numpy()
        image = _draw_cells(panel, table, norm)
        if len(columns) <= (_MOST_NUMBERED_COLUMNS if width is None else 4) and len(rows) <= _MOST_TICKS:
            _write_numbers(panel, table, norm)
        step = ceil(len(columns) / _MOST_TICKS)
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        panel.set_xticks(range(0, len(columns), step), columns[::step], fontsize="small", **slant)
        panel.set(xlabel=style.as_text(symbol(x, math), math=math), ylabel=style.as_text(symbol(y, math), math=math))
        style.set_title(panel, frame, math)
    style.label_rows(axes, rows, shared=ax is None, step=ceil(len(rows) / _MOST_TICKS))
    label = f"{caption(dataset, metric)}\n{statistic} of {style.seeds(seeds)}, {when(dataset, f'{time:,}')}"
    _colour_bars(axes, image, style.as_text(label), shared=ax is None)
    return style.finished(axes)


def visits(
    dataset: xr.Dataset,
    *,
    actions: bool = False,
    log: bool = True,
    panels: str | Sequence[str] | None = None,
    ax: Any = None,
    order: Sequence[str] = (),
    math: bool = False,
    width: float | None = None,
) -> Any:
    """Draw the mean number of visits to each state, with a row for each learner and a panel for each environment.

    Args:
        dataset, panels, ax, order, math, width: as in `regret`.
        actions: whether to split each state into its actions, in order from the left.
        log: whether the colours are logarithmic. A cell that no run visited is then grey.

    Returns:
        The axes: one for a single panel, and otherwise an array.
    """
    dims = case_dims(dataset := on_common_seeds(dataset))
    if "visits" not in dataset:
        raise ValueError("the dataset has no variable visits")
    counts = arranged(dataset["visits"], [*dims, "seed", "state", "action"])
    if unlabelled := [dim for dim in ("state", "action") if dim not in dataset.dims and dim not in dataset.coords]:
        counts = counts.assign_coords({dim: ["selected"] for dim in unlabelled})
    means = counts.reduce(np.mean, "seed", dtype=np.float64)
    frames, series = split(dataset, means, panels, order, math)
    labels = style.row_labels(series, math, width)
    margin, height = style.text_size(labels)
    height = max(2.6, 1.3 + 1.4 * height)
    axes = style.panels(len(frames), ax, height=height, margin=1.7 + margin, fit=width, fitted_height=height - 0.6)

    shown = [_unpadded(dataset, means, [frame.where | each.where for each in series]) for frame in frames]
    shown = [table if actions else table.sum(-1, keepdims=True) for table in shown]
    norm = _colour_scale(np.concatenate([table.ravel() for table in shown]), log)
    for panel, frame, table in zip(axes, frames, shown, strict=True):
        image = _draw_cells(panel, table.reshape(len(series), -1), norm, width=table.shape[1])
        _label_states(
            panel, means["state"].to_numpy()[: table.shape[1]], means["action"].to_numpy() if actions else None
        )
        style.set_title(panel, frame, math)
    style.label_rows(axes, labels, shared=ax is None)
    # Visits are counted to the horizon, even in a selection of earlier times.
    period = f"in {dataset.attrs['horizon']:,} {unit_of(dataset)}" if "horizon" in dataset.attrs else ""
    label = f"visits, mean of {style.seeds(counts.sizes['seed'])}\n{period}{' (grey: none)' * log}".strip()
    _colour_bars(axes, image, label, shared=ax is None)
    return style.finished(axes)


def _choose_axes(dims: list[str], x: str | None, y: str | None) -> tuple[str, str]:
    given = [one_of("dimension", dim, dims) for dim in (x, y) if dim is not None]
    if len(set(given)) < len(given):
        raise ValueError(f"x and y must be different dimensions, but both are {x!r}")
    x = x or next(dim for dim in [*dims[2:], "env", "learner"] if dim != y)
    return x, y or next(dim for dim in [*dims[2:], "learner", "env"] if dim != x)


def _unpadded(dataset: xr.Dataset, means: xr.DataArray, places: list[dict[str, int]]) -> np.ndarray:
    """[place, state, action] the mean visits, cut to the size of the largest environment if that is known."""
    table = np.stack([means.isel(place).to_numpy() for place in places])
    for axis, dim, name in ((1, "state", "num_states"), (2, "action", "num_actions")):
        if name in dataset.variables:
            size = max(int(dataset[name].isel(place, missing_dims="ignore").max()) for place in places)
            # A selection may have shifted the states' positions, so the cut never removes a visited one.
            visited = int(np.max(np.nonzero(table)[axis], initial=0)) + 1
            table = table.take(range(min(max(size, visited), means.sizes[dim])), axis)
    return table


def _label_states(ax: Axes, states: np.ndarray, actions: np.ndarray | None) -> None:
    ticks = MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(0, len(states) - 1)
    places = sorted({int(tick) for tick in ticks if 0 <= tick < len(states)})
    ax.set_xticks(places, [style.as_text(plain(states[place])) for place in places])
    if actions is None:
        ax.set_xlabel("state")
        return
    names = " | ".join(map(plain, actions))
    is_named = actions.dtype.kind in "UO" and len(names) <= style.LABEL_WIDTH
    ax.set_xlabel(style.as_text("state, split into " + (names if is_named else "its actions")))
    if len(states) <= 50:
        for edge in np.arange(1, len(states)) - 0.5:
            ax.axvline(edge, color="white", linewidth=1.5)


def _colour_scale(values: np.ndarray, log: bool) -> Normalize:
    shown = values[np.isfinite(values) & ((values > 0) | (not log))]
    low, high = (shown.min(), shown.max()) if shown.size else (1, 1)
    if low == high:
        low, high = (low / 2, high * 2) if log else (low - 1, high + 1)
    return (LogNorm if log else Normalize)(low, high)


def _draw_cells(ax: Axes, table: np.ndarray, norm: Normalize, width: int | None = None) -> AxesImage:
    colours = matplotlib.colormaps["viridis"].with_extremes(bad="0.85")
    extent = -0.5, (width or table.shape[1]) - 0.5, len(table) - 0.5, -0.5
    return ax.imshow(table, colours, norm, aspect="auto", interpolation="nearest", origin="upper", extent=extent)


def _write_numbers(ax: Axes, table: np.ndarray, norm: Normalize) -> None:
    dark = np.ma.filled(norm(np.ma.masked_invalid(table)) < 0.55, False)
    for (row, column), value in np.ndenumerate(table):
        text = style.short_number(float(f"{value:.3g}")) if np.isfinite(value) else f"{value}".replace("nan", "NaN")
        ax.text(
            column, row, text, ha="center", va="center", fontsize="x-small", color="w" if dark[row, column] else "k"
        )


def _colour_bars(axes: list[Axes], image: AxesImage, label: str, *, shared: bool) -> None:
    for group in [axes] if shared else [[each] for each in axes]:
        group[0].figure.colorbar(image, ax=group, label=label, pad=0.02, fraction=0.05, aspect=30)
