"""The commands that read a saved study. Each flag is an argument of the function that does the work."""

import argparse
import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import jaxregret as rg
from jaxregret.cli.specs import typed_value
from jaxregret.core.checks import one_of
from jaxregret.core.text import aligned, readable
from jaxregret.reports.best import choices_in_words, ends_in_words
from jaxregret.reports.export import flat
from jaxregret.reports.labels import plain
from jaxregret.reports.selection import case_dims, chosen, grid_dims, seeds_in_words
from jaxregret.reports.statistics import percent
from jaxregret.studies.datasets import noting_learners


def summary_command(arguments: argparse.Namespace) -> None:
    dataset = _apply_selection(_load_study(arguments), arguments)
    table = _call_with_flags(rg.summary, dataset, arguments)
    print(means_in_words(table, arguments.options, chosen(dataset)))
    _export(table, arguments)


def table_command(arguments: argparse.Namespace) -> None:
    """Run the command `compare`, `ranking`, `growth` or `scaling`."""
    table = _call_with_flags(
        getattr(rg, arguments.command), _apply_selection(_load_study(arguments), arguments), arguments
    )
    cells = [[name, *(_cell(x, name in table) for x in column.array)] for name, column in flat(table).items()]
    print(aligned(zip(*cells, strict=True), right_from=table.index.nlevels), *table.attrs.get("notes", ()), sep="\n\n")
    _export(table, arguments)


def export_command(arguments: argparse.Namespace) -> None:
    writers: dict[str, Callable[..., Any]] = {".csv": rg.to_csv, ".tex": rg.to_latex}
    write = writers[one_of("ending of --out", Path(arguments.out).suffix.lower(), writers)]
    _call_with_flags(write, _apply_selection(_load_study(arguments), arguments), arguments, path=arguments.out)
    print(f"Wrote {arguments.out}")


def plot_command(arguments: argparse.Namespace) -> None:
    _require_known_labels(dataset := _load_study(arguments), arguments.options)
    plot = functools.partial(
        _call_with_flags, getattr(rg.plot, arguments.kind), _apply_selection(dataset, arguments), arguments
    )
    draw(plot, arguments.out, dpi=300 if "width" in arguments.options else 150)


def _require_known_labels(dataset: xr.Dataset, options: dict[str, Any]) -> None:
    labels = [plain(label) for dim in ("learner", "env") for label in np.ravel(dataset.coords.get(dim, []))]
    for given in [*options.get("colors", ()), *options.get("linestyles", ())]:
        if not given.startswith(tuple(f"{label}, " for label in labels)):
            one_of("label", given, labels)


def draw(plot: Callable[[], Any], path: str | Path, dpi: int = 150) -> None:
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    rg.plot.save(axes := plot(), path, dpi=dpi)
    plt.close(np.ravel(axes)[0].figure)
    print(f"Wrote {Path(path).expanduser()}")


def means_in_words(table: pd.DataFrame, options: dict[str, Any], choices: list[str]) -> str:
    """Format the table of `summary` as text, given the options that `summary` was called with."""
    metric, interval = options.get("metric", "regret"), f"{percent(options.get('confidence', 0.95))}% interval"
    # The table has enough decimals to show two digits of the smallest standard error.
    smallest = np.min([10, *table["stderr"][table["stderr"] > 0]])
    decimals = min(6, max(int(table["stderr"].isna().all()), 1 - int(np.floor(np.log10(smallest)))))
    shown = table.loc[:, "mean":].map(lambda value: f"{value:,.{decimals}f}")
    columns: dict[str, Any] = {
        name: ["any" if pd.isna(value) or value == "" else plain(value) for value in table[name].array]
        for name in choices
    }
    columns |= {
        metric: shown["mean"],
        interval: (shown["low"] + " to " + shown["high"]).mask(table["low"].isna(), "none"),
    }
    counts = ["high", "bad_status", "cut_off", "wrong", "wrong_low", "wrong_high"]
    columns |= dict(shown.loc[:, "high":].drop(columns=counts, errors="ignore"))
    if "wrong" in table:
        wrong, low, high = (table[name].map("{:.2%}".format) for name in counts[3:])
        columns |= {
            "cut off": table["cut_off"],
            "wrong answers": (wrong + " (" + low + " to " + high + ")").mask(table["wrong"].isna(), "no answer"),
        }
    if "bad_status" in table:
        columns["runs with a warning"] = table["bad_status"]
    unit, time = ("episodes", table["episodes"]) if "episodes" in table else ("steps", table["t"])
    seeds = seeds_in_words(table["seeds"].min(), table["seeds"].max())
    heading = f"Mean {metric} {'within' if 'wrong' in table else 'after'} {time.iloc[0]:,} {unit}, over {seeds}"
    if table["seeds"].nunique() > 1:
        columns["seeds"] = table["seeds"]
    rows = pd.DataFrame(columns, table.index).reset_index()
    cells = [list(rows.columns), *rows.astype(str).to_numpy().tolist()]
    return "\n\n".join([heading, aligned(cells, right_from=table.index.nlevels), *table.attrs.get("notes", ())])


def _cell(value: Any, is_measured: bool) -> str:
    return readable(value) if is_measured and not isinstance(value, str) else plain(value)


def _export(table: pd.DataFrame, arguments: argparse.Namespace) -> None:
    for write, path in ((rg.to_csv, arguments.csv), (rg.to_latex, arguments.latex)):
        if path is not None:
            write(table, path)
            print(f"Wrote {path}")


def _call_with_flags(
    function: Callable[..., Any], dataset: xr.Dataset, arguments: argparse.Namespace, **more: Any
) -> Any:
    """Call a function with the typed flags. Refuse a flag that neither the function nor `--best` takes."""
    parameters = inspect.signature(function).parameters
    subject = f"--kind {arguments.kind}" if "kind" in arguments else arguments.command
    subject = "a CSV file" if function is rg.to_csv else subject
    for name in arguments.options:
        if name not in parameters and not (arguments.best and name in ("metric", "t")):
            raise ValueError(f"{subject} takes no --{_flag(name)}")
    if "size" in parameters and "size" not in arguments.options:
        raise ValueError(f"{subject} needs --size: states, actions, diameter or a number for each environment")
    return function(dataset, **{name: x for name, x in arguments.options.items() if name in parameters}, **more)


def _flag(name: str) -> str:
    return {"colors": "color", "linestyles": "linestyle"}.get(name, name)


def _load_study(arguments: argparse.Namespace) -> xr.Dataset:
    """Load the saved study and apply `--rename`. All other flags then use the new names."""
    dataset = rg.load(arguments.study)
    names = {dim: [plain(x) for x in np.ravel(dataset[dim])] for dim in ("learner", "env") if dim in dataset.coords}
    renamed = {one_of("label", old, [x for each in names.values() for x in each]): new for old, new in arguments.rename}
    for dim, labels in names.items() if renamed else ():
        if len(set(labels := [renamed.get(label, label) for label in labels])) < len(labels):
            raise ValueError(f"--rename gives two labels along {dim} the same name: {', '.join(labels)}")
        dataset = dataset.assign_coords({dim: labels if dim in dataset.dims else labels[0]})
    return noting_learners(dataset)


def _apply_selection(dataset: xr.Dataset, arguments: argparse.Namespace) -> xr.Dataset:
    for dim, *wanted in arguments.select:
        one_of("dimension", dim, [each for each in case_dims(dataset) if each in dataset.dims])
        labels = [plain(label) for label in dataset[dim].to_numpy()]
        typed = [each if each in labels else plain(typed_value(each)).removesuffix(".0") for each in wanted]
        places = [labels.index(one_of(dim, each, labels)) for each in dict.fromkeys(typed)]
        # A parameter with one value left is dropped from the labels, or it would also follow the learners that ignore
        # it.
        dataset = dataset.isel({dim: places[0] if len(places) == 1 and dim in grid_dims(dataset) else places})
    if not arguments.best:
        if arguments.choose_on is not None:
            raise ValueError("--choose-on goes with --best")
        return dataset
    criterion = {name: value for name, value in arguments.options.items() if name in ("metric", "t")}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        best = rg.at_best(dataset, arguments.best, choose_on=arguments.choose_on, **criterion)
    if arguments.command != "summary":  # its table already shows the choices, and which lie at an end of the grid
        print(*choices_in_words(best), *ends_in_words(best), sep="\n", file=sys.stderr)
    return best
