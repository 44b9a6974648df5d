"""Studies and their tables as CSV and LaTeX."""

import csv
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxregret.core.checks import count
from jaxregret.host.reports.labels import for_latex, for_spreadsheet, plain
from jaxregret.host.reports.selection import curves, metrics

MOST_LATEX_ROWS = 10_000
_ROWS_AT_ONCE = 100_000


def to_csv(data: xr.Dataset | pd.DataFrame, path: str | os.PathLike[str], *, encoding: str = "utf-8") -> None:
    """Write a tidy CSV: one header, and a column for each dimension and each variable.

    Text is quoted, and a label that a spreadsheet would run as a formula gets an apostrophe before it.

    Args:
        data: a table such as `summary` and `compare` return; or a study, which gives a row for each run and recorded
            time, with every metric and the run's `status`.
        path: the file. Its folder is made if need be.
        encoding: Excel needs "utf-8-sig" to show labels that are not ASCII.
    """
    if isinstance(data, xr.Dataset):
        runs = _runs(data)
        header, rows = [*runs[0].dims, *(each.name for each in runs)], _rows_of_runs(runs)
    else:
        table = _flat(data)
        header, rows = list(table.columns), zip(*(_cells(column) for _, column in table.items()), strict=True)
    with _prepared(path).open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(for_spreadsheet(str(name)) for name in header)
        writer.writerows(rows)


def to_latex(table: pd.DataFrame, path: str | os.PathLike[str] | None = None, *, digits: int = 4) -> str:
    r"""A table such as `summary` and `compare` return, as a `tabular` that needs no package.

    Args:
        table: its labels are escaped, so they print as they are.
        path: a file to write it to, for `\input`.
        digits: the significant digits of a measured number. Its whole part is never rounded away.

    >>> print(to_latex(pd.DataFrame({"learner": ["50% $"], "mean": [-1234.56]})), end="")
    \begin{tabular}{lr}
    \hline
    learner & mean \\
    \hline
    50\% \$ & $-1{,}235$ \\
    \hline
    \end{tabular}
    """
    flat, digits = _flat(table), count("digits", digits)
    if len(flat) > MOST_LATEX_ROWS:
        raise ValueError(f"{len(flat):,} rows are above the limit of {MOST_LATEX_ROWS:,} for LaTeX: use to_csv")
    num_labels = flat.shape[1] - table.shape[1]
    measured = [index >= num_labels and dtype.kind in "iuf" for index, dtype in enumerate(flat.dtypes)]
    columns = [
        [for_latex(str(name)), *(_latex_number(x, digits) if is_number else for_latex(plain(x)) for x in column.array)]
        for (name, column), is_number in zip(flat.items(), measured, strict=True)
    ]
    header, *body = (" & ".join(row) + r" \\" for row in zip(*columns, strict=True))
    alignment = "".join("r" if is_number else "l" for is_number in measured)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    text = "\n".join(lines) + "\n"
    if path is not None:
        _prepared(path).write_text(text, encoding="utf-8")
    return text


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"expected a table such as summary or compare returns, got {type(table).__name__}")
    unlabelled = table.index.names == [None] and table.index.dtype.kind == "i"
    return table if unlabelled else table.reset_index(allow_duplicates=True)


def _prepared(place: str | os.PathLike[str]) -> Path:
    path = Path(place).expanduser()
    if path.suffix.lower() == ".nc":
        raise ValueError(f"{path} is the name of a saved study, which an export must not replace: use .csv or .tex")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _runs(dataset: xr.Dataset) -> list[xr.DataArray]:
    """The metrics and the status, with the same dimensions in the same order."""
    runs = [curves(dataset, name) for name in metrics(dataset)]
    if not runs:
        raise ValueError("the dataset has no variable over runs and times, such as regret")
    if "status" in dataset:
        runs.append(dataset["status"].reset_coords(drop=True).broadcast_like(runs[0]).transpose(*runs[0].dims))
    return runs


def _rows_of_runs(runs: list[xr.DataArray]) -> Iterator[tuple[Any, ...]]:
    tables = [each.to_numpy() for each in runs]
    labels = [runs[0][dim].to_numpy() for dim in runs[0].dims]
    for start in range(0, tables[0].size, _ROWS_AT_ONCE):
        places = np.unravel_index(np.arange(start, min(start + _ROWS_AT_ONCE, tables[0].size)), tables[0].shape)
        columns = [each[place] for each, place in zip(labels, places, strict=True)] + [each[places] for each in tables]
        yield from zip(*map(_cells, columns), strict=True)


def _cells(column: Iterable[Any]) -> list[Any]:
    values = np.asarray(column)
    if values.dtype == np.float32:
        values = values.astype(str).astype(np.float64)  # 0.1, and not 0.10000000149011612
    if values.dtype.kind in "iuf":
        return list(values.tolist())
    return [cell if isinstance(cell, int | float) else for_spreadsheet(str(cell)) for cell in values.tolist()]


def _latex_number(value: Any, digits: int) -> str:
    if pd.isna(value):
        return "NaN"
    if np.isinf(value):
        return r"$\infty$" if value > 0 else r"$-\infty$"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if int(exponent) < -4:
        return rf"${mantissa} \times 10^{{{int(exponent)}}}$"
    whole = isinstance(value, int | np.integer) or value == 0
    text = f"{int(value):,}" if whole else f"{value:,.{max(0, digits - 1 - int(exponent))}f}"
    return f"${text.replace(',', '{,}')}$"
