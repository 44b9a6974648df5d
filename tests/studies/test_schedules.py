"""A study records the schedule of each run, and a run keeps it."""

import shutil

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxregret as rg
from jaxregret.engine.schedule import Map
from jaxregret.reports import replaying
from jaxregret.studies import progress, stores
from jaxregret.studies.batches import BatchRunner

RIVER, UCRL2 = rg.envs.riverswim(6), rg.learners.ucrl2()


def study(learners=UCRL2, seeds=4, horizon=300, progress=False, **options):
    return rg.study(RIVER, learners, seeds=seeds, horizon=horizon, progress=progress, **options)


def named(results):
    return np.ravel(results["schedule"]).tolist()


def untranslatable(view):
    return jax.pure_callback(lambda x: x, view.regret, view.regret, vmap_method="expand_dims")


@pytest.fixture
def ran(monkeypatch):
    """A function that gives the schedules which really took steps since its last call."""
    names, advance = set(), BatchRunner.advance

    def watched(batches, *rest):
        names.add(batches.schedule.name)
        return advance(batches, *rest)

    watched.lower = advance.lower
    monkeypatch.setattr(BatchRunner, "advance", watched)
    return lambda: {names.pop() for _ in range(len(names))}


def test_results_and_the_progress_line_name_the_schedule(tmp_path, ran, capsys):
    results = study(rg.vary(rg.learners.ucrl2, scale=[0.1, 1.0]), progress=True)
    assert (results["schedule"].dims, named(results), ran()) == (
        ("learner", "env", "scale"),
        ["kernel"] * 2,
        {"kernel"},
    )
    shown = capsys.readouterr().err
    assert "kernel: compiling" in shown
    assert "%|" in shown.rpartition("kernel: ")[2]
    rg.save(results, tmp_path / "saved.nc")
    assert named(rg.load(tmp_path / "saved.nc").sel(scale=0.1)) == named(rg.at_best(results, "scale")) == ["kernel"]
    rg.to_csv(results, tmp_path / "runs.csv")
    assert set(pd.read_csv(tmp_path / "runs.csv")["schedule"]) == {"kernel"}


def test_the_first_estimate_leaves_out_the_wait_for_the_first_steps(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    with progress.Progress(["map"], 1010, is_shown=True) as line:
        for now[0], steps in (3600.0, 10), (3601.0, 100):
            line.add(steps)
    assert "[00:01<00:09" in capsys.readouterr().err


def test_a_folder_grows_under_the_schedule_that_it_has(tmp_path, ran, steps_taken):
    early = list(range(1, 100))
    study(times=early, out=tmp_path, schedule="map")
    ran(), steps_taken()
    grown = study(seeds=6, horizon=400, times=early, out=tmp_path)
    assert (ran(), steps_taken()) == ({"map"}, 4 * 100 + 2 * 400)
    xr.testing.assert_identical(grown, study(seeds=6, horizon=400, times=early, schedule="map"))
    both = {"ucrl2": UCRL2, "new": rg.learners.ucrl2(scale=0.1)}
    assert named(study(both, 6, 400, times=early, out=tmp_path)) == named(rg.load(tmp_path)) == ["map", "kernel"]
    shutil.rmtree(tmp_path / "cells")
    ran()
    assert (named(study(seeds=7, horizon=400, times=early, out=tmp_path)), ran()) == (["map"], {"map"})


def test_another_schedule_than_the_folders_is_refused_or_replaces_it(tmp_path, steps_taken):
    first, other = study(out=tmp_path), study(schedule="map")
    with pytest.raises(ValueError, match='''the runs of 'ucrl2' are under the schedule "kernel", not "map"'''):
        study(seeds=6, out=tmp_path, schedule="map")
    steps_taken()
    xr.testing.assert_identical(study(out=tmp_path, schedule="kernel"), first)
    assert steps_taken() == 0
    xr.testing.assert_identical(study(out=tmp_path, schedule="map", overwrite=True), other)
    assert steps_taken() == 4 * 300
    xr.testing.assert_identical(rg.load(tmp_path), other)
    assert {stores.read_part(file)[0].schedule for file in tmp_path.glob("cells/part-*")} == {"map"}


def test_rerun_and_replay_take_the_recorded_schedule(ran, monkeypatch):
    results = study(schedule="map")
    assert (named(rg.rerun(results, seeds=6, progress=False)), ran()) == (["map"], {"map"})
    assert named(rg.rerun(results, schedule="kernel", progress=False)) == ["kernel"]
    unrecorded = results.drop_vars("schedule")
    assert named(rg.rerun(unrecorded, progress=False)) == ["map"]

    def simulate(*_, schedule, **__):
        raise LookupError(schedule)

    monkeypatch.setattr(replaying, "simulate", simulate)
    for stored, name in (study(), "kernel"), (unrecorded, "map"), (unrecorded.assign_attrs(backend="gpu"), "vmap"):
        with pytest.raises(LookupError, match=name):
            rg.replay(stored, seed=1)


def test_seeds_under_different_schedules_are_told_apart(tmp_path):
    def mixed():
        return pytest.warns(RuntimeWarning, match="ran under different schedules")

    halves = study(seeds=[0, 1, 2], schedule="map"), study(seeds=[3])
    with mixed():
        merged = rg.merge(halves)
    assert named(merged) == ["map", "map", "map", "kernel"]
    with mixed():
        xr.testing.assert_identical(rg.rerun(merged, progress=False), merged)
    rg.save(merged, tmp_path / "study.nc")
    with pytest.warns(RuntimeWarning, match="saved by you"), mixed():
        assert named(study(seeds=5, out=tmp_path)) == ["map", "map", "map", "kernel", "map"]
    apart = rg.merge([study({"a": UCRL2}, schedule="map"), study({"b": UCRL2})])
    assert (apart["schedule"].dims, named(apart)) == (("learner", "env"), ["map", "kernel"])


def test_without_a_compiler_new_runs_give_way_and_stored_ones_do_not(tmp_path, monkeypatch):
    first = study(out=tmp_path)
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert named(study()) == ["map"]
    xr.testing.assert_identical(study(out=tmp_path), first)
    with pytest.warns(RuntimeWarning, match="falls back"):
        assert named(rg.rerun(first, progress=False)) == ["map"]
    with pytest.warns(RuntimeWarning, match="falls back"), pytest.raises(ValueError, match="cannot run them now"):
        study(seeds=5, out=tmp_path)
    xr.testing.assert_identical(rg.load(tmp_path), first)


@pytest.mark.slow
def test_a_measure_that_has_no_kernel_is_never_added_to_the_runs_of_one(tmp_path, ran):
    asked = {"learners": rg.learners.uniform(), "measures": {"own": untranslatable}}
    assert (named(study(**asked)), ran()) == (["map"], {"map"})
    study(asked["learners"], out=tmp_path / "kernel")
    with pytest.raises(ValueError, match='"kernel", which cannot run them now with the measures own, because'):
        study(**asked, out=tmp_path / "kernel")
    for _ in range(2):  # the folder of a kernel that fell back serves the same call again
        with pytest.warns(RuntimeWarning, match="falls back|The traces"):
            assert named(study(**asked, out=tmp_path / "map", schedule="kernel")) == ["map"]


@pytest.mark.slow
def test_a_schedule_that_is_named_for_runs_without_a_record_is_taken_on_trust(tmp_path):
    rg.save(study(schedule="vmap").drop_vars("schedule"), tmp_path / "study.nc")
    with pytest.warns(RuntimeWarning, match='did not record their schedule. They are taken to be under "vmap"'):
        assert named(study(seeds=5, out=tmp_path, schedule="vmap")) == ["vmap"]


def test_a_parameter_may_be_called_schedule():
    results = study(rg.vary(lambda schedule: rg.learners.ucrl2(scale=schedule), schedule=[0.1, 1.0]), schedule="map")
    assert results["schedule"].to_numpy().tolist() == [0.1, 1.0]
    assert rg.rerun(results, progress=False)["jaxregret_schedule"].to_numpy().ravel().tolist() == ["map", "map"]
    xr.testing.assert_identical(rg.merge([results.isel(seed=[0]), results.isel(seed=slice(1, None))]), results)


@pytest.mark.parametrize(("seeds", "expected"), [(8, [8]), (100, [4] + [16] * 6)])
def test_workers_get_whole_vectors_of_seeds(monkeypatch, seeds, expected):
    chunks = []

    monkeypatch.setattr(Map, "width", 16)
    monkeypatch.setattr(BatchRunner, "places", lambda _, seeds, size: chunks.append(seeds) or np.arange(seeds))
    study(seeds=seeds, workers=2, schedule="map")
    assert sorted(chunks) == expected
