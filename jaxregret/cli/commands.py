"""What each command does."""

import argparse
import inspect
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

import jaxregret as rg
from jaxregret.cli import plans, specs
from jaxregret.core.text import aligned
from jaxregret.host.running.study import Options, run_request
from jaxregret.host.storage.netcdf import STUDY_FILE

PLOT_FILE = "regret.png"


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.distributed:
        rg.initialize_distributed()
    request, folder = plans.plan(arguments)
    chosen = _given(arguments, "overwrite", "schedule", "workers", "keep_states")
    options = Options(folder, progress=not arguments.quiet, results_on="first", **chosen)
    dataset = run_request(request, options)
    if jax.process_index() > 0:
        return
    print(_table(dataset, "regret"))
    if folder:
        print(f"\nWrote {folder / STUDY_FILE}")
        try:
            _draw(dataset, folder / PLOT_FILE, "regret", log=False)
        except ValueError as error:  # too many curves or panels; the study itself is safe
            (folder / PLOT_FILE).unlink(missing_ok=True)
            print(f"Drew no plot: {error}")


def merge_command(arguments: argparse.Namespace) -> None:
    path = Path(arguments.out).expanduser()
    if path.exists() and not (arguments.overwrite and path.is_file()):
        raise ValueError(f"{path} exists: name a new file, or pass --overwrite to replace a file")
    dataset = rg.merge(arguments.studies)
    rg.save(dataset, path)
    print(f"Wrote {path}, with {dataset.sizes['seed']:,} seeds")


def summary_command(arguments: argparse.Namespace) -> None:
    dataset = rg.load(arguments.study)
    print(_table(dataset, arguments.metric))
    for write, path in ((rg.to_csv, arguments.csv), (rg.to_latex, arguments.latex)):
        if path is not None:
            write(rg.summary(dataset, arguments.metric), path)
            print(f"Wrote {path}")


def plot_command(arguments: argparse.Namespace) -> None:
    options = _given(arguments, "metric")
    if options and arguments.kind in ("visits", "epochs"):
        raise ValueError(f"--kind {arguments.kind} takes no --metric")
    _draw(rg.load(arguments.study), Path(arguments.out).expanduser(), arguments.kind, log=arguments.log, **options)


def analyze_command(arguments: argparse.Namespace) -> None:
    for index, (spec, mdp) in enumerate(specs.build_all("environment", arguments.env).items()):
        options = _given(arguments, "epsilon", "discount", "max_policies")
        analysis = rg.analyze(mdp, **options) if isinstance(mdp, rg.MDP) else rg.solve(mdp)
        print("\n" * bool(index) + f"{spec}: {mdp!r}\n\n{analysis}", flush=True)


def list_command(arguments: argparse.Namespace) -> None:
    places = {"environment": "--env", "learner": "--learner", "measure": "[[measure]] in a TOML file"}
    for kind, place in places.items():
        print(f"{kind.title()}s ({place}), with their default arguments:")
        settings = specs.SETTINGS if kind == "environment" else {}
        for name, factory in (specs.factories(specs.NAMESPACES[kind]) | settings).items():
            print(f"  {specs.Spec.parse(kind, name).usage}\n      {(inspect.getdoc(factory) or ' ').splitlines()[0]}")
        print()
    print(
        "Give only the arguments that you change, as in ucrl2:delta=0.1. A size needs no name: riverswim:25.\n"
        "An environment can also be a file, as in model.csv or model.npz, or gymnasium:FrozenLake-v1."
    )


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The flags that were typed. The others are left to the function's defaults."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _table(dataset: xr.Dataset, metric: str) -> str:
    rows = rg.summary(dataset, metric)
    # Enough decimals to show two digits of the smallest standard error.
    smallest = np.min([10, *rows["stderr"][rows["stderr"] > 0]])
    decimals = min(6, max(int(rows["stderr"].isna().all()), 1 - int(np.floor(np.log10(smallest)))))
    shown = rows[["mean", "low", "high"]].map(lambda value: f"{value:,.{decimals}f}")
    table = pd.DataFrame({metric: shown["mean"], "95% interval": shown["low"] + " to " + shown["high"]})
    table.loc[rows["low"].isna(), "95% interval"] = "none"
    if "bad_status" in rows:
        table["runs with a warning"] = rows["bad_status"]
    seeds = int(rows["seeds"].iloc[0])
    heading = f"Mean {metric} after {rows['t'].iloc[0]:,} steps, over {seeds:,} seed{'s' * (seeds > 1)}"
    table = table.reset_index()
    cells = [list(table.columns), *table.astype(str).to_numpy().tolist()]
    return f"{heading}\n\n{aligned(cells, right_from=rows.index.nlevels)}"


def _draw(dataset: xr.Dataset, path: Path, kind: str, **options: object) -> None:
    if not path.suffix:
        raise ValueError(f"the picture {path} needs an ending such as .png, .pdf or .svg")
    import matplotlib.pyplot as plt  # here, since it is slow to import and most commands draw nothing

    plt.switch_backend("agg")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure = np.ravel(getattr(rg.plot, kind)(dataset, **options))[0].figure
    figure.savefig(path, dpi=150)
    plt.close(figure)
    print(f"Wrote {path}")
