"""Random histories of one folder, with calls, edits and deletions. It never mixes two learners, and loses no run."""

import functools
import random
import shutil

import jax
import numpy as np
import pytest

import jaxregret as rg
from jaxregret.studies.datasets import has_run
from tests.reference.marks import further

ENVS = {"x": rg.envs.bandit([0.9, 0.5]), "y": rg.envs.bandit([0.4, 0.6])}
SEEDS, SHORT, LONG = 6, 20, 40
OPTIONS = {"times": [10, SHORT], "schedule": "map", "progress": False}


def learner(label, edits, scale=1.0):
    """Only the label "g" has a grid. Each edit gives a label other settings."""
    return rg.learners.ucb1(scale=({"a": 0.11, "b": 0.27, "g": 0.43}[label] + edits) * scale)


@functools.cache
def by_sweep(label, edits, scale, env, horizon):
    keys = jax.vmap(jax.random.key)(np.arange(SEEDS))
    runs = rg.sweep(ENVS[env], learner(label, edits, scale), keys, horizon=horizon, times=1, schedule="map")
    return runs.gap_regret[:, -1].tolist()


def runs_in(table):
    """The last gap regret of each run, by its label, scale, environment, horizon and seed."""
    horizon = int(table.attrs["horizon"])
    rows = table["gap_regret"].sel(t=horizon).where(has_run(table)).to_series().dropna().reset_index()
    return {
        (row.learner, row.scale if row.learner == "g" else 1.0, row.env, horizon, row.seed): row.gap_regret
        for row in rows.itertuples()
    }


def disturb(folder, chance):
    match chance.choice(["nothing", "nothing", "tables", "cells", "edit"]):
        case "tables":
            (folder / "study.nc").unlink()
            shutil.rmtree(folder / "earlier", ignore_errors=True)
        case "cells" if "note" not in rg.load(folder).attrs:  # no run is ever taken from an edited file
            shutil.rmtree(folder / "cells")
        case "edit":
            rg.save(rg.load(folder).assign_attrs(note="mine"), folder / "study.nc")


def is_of_one_edit(runs, label, edits):
    own = {run: value for run, value in runs.items() if run[0] == label}
    return any(
        all(value == pytest.approx(by_sweep(label, each, *run[1:4])[run[4]]) for run, value in own.items())
        for each in range(edits + 1)
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("history", [0, 1, 2, *further(*range(3, 12))])
def test_a_folder_keeps_every_run_under_its_own_label(tmp_path, history):
    chance, edits, asked = random.Random(history), dict.fromkeys("abg", 0), set()
    for call in range(6):
        if call:
            disturb(tmp_path, chance)
        labels, envs = chance.sample("abg", chance.randint(1, 2)), chance.sample("xy", chance.randint(1, 2))
        seeds = range(*sorted(chance.sample(range(SEEDS + 1), 2)))
        scales, horizon = chance.sample([1.0, 2.0, 3.0], chance.randint(1, 2)), chance.choice([SHORT, SHORT, LONG])
        if chance.random() < 0.25:
            edits[labels[0]] += 1
            asked = {run for run in asked if run[0] != labels[0]}
        learners = {x: learner(x, edits[x]) for x in labels}
        if "g" in labels:
            learners["g"] = rg.vary(learner, label="g", edits=edits["g"], scale=scales)
        options = OPTIONS | {"seeds": seeds, "horizon": horizon, "out": tmp_path, "overwrite": True}
        asked |= runs_in(rg.study({x: ENVS[x] for x in envs}, learners, **options)).keys()

        tables = [runs_in(rg.load(file)) for file in (tmp_path / "study.nc", *tmp_path.glob("earlier/*"))]
        assert all(is_of_one_edit(runs, label, edits[label]) for runs in tables for label in edits)
        held = {run for runs in tables for run in runs}
        assert not {run for run in asked - held if (*run[:3], LONG, run[4]) not in held}
