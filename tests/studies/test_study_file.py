"""A folder opens whole, loses no finished run with cells/, and keeps what a user made of its study.nc."""

import functools
import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import jaxregret as rg
from jaxregret.ingredients.confidence.hoeffding import WeissmanBall
from jaxregret.studies import configuration, execution, migrations, study_file

RIVER = rg.envs.riverswim(6)
A, B, C = ({name: rg.learners.ucrl2(scale=scale)} for name, scale in zip("abc", (1.0, 0.1, 0.3), strict=True))


def study(learners, seeds=4, horizon=300, **options):
    return rg.study(RIVER, learners, seeds=seeds, horizon=horizon, progress=False, **options)


@pytest.fixture
def folder(tmp_path):
    study(A | B, out=tmp_path)
    return tmp_path


def test_learners_with_other_seeds_open_as_one_table(folder):
    first, later = study(A | B), study(C, range(2, 9), out=folder)
    whole = rg.load(folder)
    assert whole["has_run"].sum("seed").squeeze().to_numpy().tolist() == [4, 4, 7]
    assert all(whole[name].sel(learner="c", seed=0).isnull().all() for name in ("regret", "epochs", "visits", "status"))
    xr.testing.assert_identical(rg.merge([whole.sel(learner=["a", "b"], seed=range(4))]), first)
    xr.testing.assert_identical(rg.merge([whole.sel(learner=["c"], seed=range(2, 9))]), later)
    study(A | B, 9, out=folder), study(C, [0, 1], out=folder)
    xr.testing.assert_identical(rg.load(folder), study(A | B | C, 9))


def test_runs_whose_default_labels_shift_stand_in_the_table_once(tmp_path):
    study(A["a"], out=tmp_path)
    envs = [RIVER, rg.envs.riverswim(6, variant="bourel")]
    more = rg.study(envs, [A["a"], B["b"]], seeds=4, horizon=300, out=tmp_path, progress=False)
    xr.testing.assert_identical(rg.load(tmp_path), more)


def test_reports_use_the_seeds_that_each_case_has(folder):
    first, later = study(A | B), study(C, range(2, 9), out=folder)
    whole = rg.load(folder)
    expected = np.vstack([rg.summary(each)[["seeds", "mean", "stderr"]] for each in (first, later)])
    np.testing.assert_array_equal(rg.summary(whole)[["seeds", "mean", "stderr"]], expected)
    np.testing.assert_allclose([line.get_ydata()[-1] for line in rg.plot.regret(whole).lines], expected[:, 1])
    with pytest.warns(RuntimeWarning, match="needs 10 seeds"):
        assert rg.compare(whole, baseline="a")["seeds"].tolist() == [2, 2]
    with pytest.raises(ValueError, match="no seed in common"):
        rg.growth(whole.sel(seed=[0, 8]))
    with pytest.raises(ValueError, match="has not run with that seed"):
        rg.replay(whole, learner="c", seed=0)
    rg.to_csv(whole, folder / "runs.csv")
    assert len((folder / "runs.csv").read_text().splitlines()) == 1 + 15 * 100


def test_deleting_the_cells_loses_no_finished_run(folder, steps_taken):
    calls = [(A | B, 4, 300), (C, range(20, 27), 300), (C, 6, 500)]
    before = [study(*call, out=folder) for call in calls]
    with pytest.warns(RuntimeWarning, match=r"also has runs of a, b, c over 300 steps, .* Load .*earlier"):
        assert rg.load(folder).attrs["horizon"] == 500
    shutil.rmtree(folder / "cells")
    steps_taken()
    for call, results in zip(calls, before, strict=True):
        xr.testing.assert_identical(study(*call, out=folder), results)
    assert steps_taken() == 4 * (3 * 300 + 500), "only the four runs that check each cell"
    study(A | B | C, 27, 500, out=folder)
    assert not list(folder.glob("earlier/*"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda x: x.assign(halved=x["regret"] / 2),
        lambda x: x.assign_attrs(note="for figure 2"),
        lambda x: x.assign_coords(state=list("uvwxyz")),
    ],
)
@pytest.mark.parametrize("keeps_digest", [True, False])
def test_an_edit_of_the_study_file_is_kept(folder, edit, keeps_digest):
    file = folder / "study.nc"
    edit(xr.load_dataset(file)).to_netcdf(file, engine="h5netcdf") if keeps_digest else rg.save(
        edit(rg.load(file)), file
    )
    edited = file.read_bytes()
    study(A | B, out=folder)
    assert file.read_bytes() == edited
    with pytest.warns(RuntimeWarning, match="is now study-edited-1.nc"):
        study(C, out=folder)
    assert (folder / "study-edited-1.nc").read_bytes() == edited
    xr.testing.assert_identical(rg.load(folder), study(A | B | C))


def damage(file):
    content = bytearray(file.read_bytes())
    content[content.index(np.asarray(rg.load(file)["regret"][0, 0, 0]).tobytes()) + 200] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("lose", [Path.unlink, damage, lambda file: file.write_bytes(file.read_bytes()[:5000])])
@pytest.mark.slow
def test_the_parts_alone_give_the_whole_table_again(folder, lose, steps_taken):
    study(C, range(2, 9), out=folder)
    whole = rg.load(folder)
    lose(folder / "study.nc")
    with pytest.warns(RuntimeWarning, match="are the finished cells in"):
        xr.testing.assert_identical(rg.load(folder), whole)
    steps_taken()
    with warnings.catch_warnings(record=True, action="always") as caught:
        study(C, range(2, 10), out=folder)
    assert steps_taken() == 300
    assert len(caught) == len(list(folder.glob("study.*.damaged"))) == (lose is not Path.unlink)
    xr.testing.assert_identical(rg.load(folder).sel(seed=whole["seed"]), whole)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The traces", "ignore:.*finished cells")
@pytest.mark.parametrize("pinned", ["released/afc62c5-killed", "format-2", "format-3", "format-4"])
@pytest.mark.parametrize("has_cells", [True, False])
def test_one_call_takes_an_older_table_into_the_parts(tmp_path, pinned, has_cells):
    folder = shutil.copytree(Path(__file__).parent / pinned, tmp_path / "out", ignore=shutil.ignore_patterns("earlier"))
    if not has_cells:
        shutil.rmtree(folder / "cells", ignore_errors=True)
    before, envs = rg.load(folder), {"river": rg.envs.riverswim(3, noise="bernoulli")}
    options = {"horizon": 300, "times": [10, 100], "measures": {"loss": rg.measures.epsilon_regret()}}
    rg.study(envs, {"new": rg.learners.fixed([0] * 3)}, seeds=2, out=folder, schedule="map", progress=False, **options)
    whole = rg.load(folder)
    np.testing.assert_array_equal(whole["regret"].sel(learner=before["learner"], seed=before["seed"]), before["regret"])
    (folder / "study.nc").unlink()
    xr.testing.assert_identical(rg.load(folder), whole)
    assert not list(folder.glob("study-edited-*"))


def test_derived_tables_have_no_replaced_runs_and_name_those_of_another_horizon(folder):
    study(C, horizon=100, out=folder)
    study(edited := {"a": rg.learners.ucrl2(scale=2.0)}, out=folder, overwrite=True)
    shutil.rmtree(folder / "earlier")
    (folder / "study.nc").unlink()
    with pytest.warns(RuntimeWarning, match="finished cells"), pytest.warns(match="also has runs of c over 100 steps"):
        xr.testing.assert_identical(rg.load(folder), study(B | edited))


@pytest.mark.slow
def test_derived_tables_lose_a_whole_grid_that_was_replaced_and_keep_the_other_learners(tmp_path):
    envs, options = {"x": RIVER, "y": rg.envs.riverswim(6, variant="bourel")}, {"seeds": 4, "horizon": 300}
    options |= {"out": tmp_path, "progress": False, "overwrite": True}
    rg.study(envs, {"grid": rg.vary(rg.learners.ucrl2, scale=[0.1, 1.0, 3.0])} | C, **options)
    rg.study({"x": RIVER}, {"grid": rg.vary(rg.learners.ucrl2, delta=0.5, scale=[1.0])}, **options)
    whole = rg.load(tmp_path)
    assert whole["has_run"].sum(["env", "scale", "seed"]).to_series().to_dict() == {"c": 2 * 3 * 4, "grid": 4}
    (tmp_path / "study.nc").unlink()
    with pytest.warns(RuntimeWarning, match="finished cells"):
        xr.testing.assert_identical(rg.load(tmp_path), whole)


def test_derived_tables_have_the_labels_of_the_last_call(folder):
    study({"a": B["b"], "b": A["a"]}, out=folder)
    last = study(A | B, out=folder)
    (folder / "study.nc").unlink()
    with pytest.warns(RuntimeWarning, match="finished cells"):
        xr.testing.assert_identical(rg.load(folder), last)


def test_a_killed_study_opens_with_its_finished_cells(tmp_path, monkeypatch):
    run_batch, left = execution._run_batch, iter(range(1))

    def interrupted(programs, task, *rest):
        if task.cell.learner.label == "b" and next(left, None) is None:
            raise KeyboardInterrupt
        return run_batch(programs, task, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(execution, "_run_batch", interrupted)
        patch.setattr(execution, "_chunks", functools.partial(by_learner, execution._chunks))
        with pytest.raises(KeyboardInterrupt):
            study(A | B, 8, out=tmp_path, workers=1)
    with pytest.warns(RuntimeWarning, match="finished cells"):
        xr.testing.assert_identical(rg.load(tmp_path), study(A, 8))


def by_learner(chunks, *arguments):
    return sorted(chunks(*arguments), key=lambda chunk: chunk[0].cell.learner.label)


def test_edited_numbers_never_join_computed_ones(folder):
    rg.save((stored := rg.load(folder)).assign(regret=stored["regret"] / 2), folder / "study.nc")
    with pytest.warns(RuntimeWarning, match="is now study-edited-1.nc"):
        study(A | B, [7], out=folder)
    xr.testing.assert_identical(rg.load(folder), study(A | B, np.array([0, 1, 2, 3, 7])))
    xr.testing.assert_identical(study(A | B, out=folder), stored)


def test_edited_numbers_are_not_taken_for_runs_once_the_cells_are_gone(tmp_path):
    computed, file = study(A, 8, out=tmp_path), tmp_path / "study.nc"
    edited = xr.load_dataset(file)
    edited["regret"].loc[{"seed": 6}] = 0
    edited.to_netcdf(file, engine="h5netcdf")
    shutil.rmtree(tmp_path / "cells")
    with pytest.warns(RuntimeWarning, match="was edited or saved by you"):
        xr.testing.assert_identical(study(A, 8, out=tmp_path), computed)
    xr.testing.assert_identical(rg.load(tmp_path), computed)


@pytest.mark.slow
@pytest.mark.quick_compiler
def test_shorter_runs_of_a_learner_that_is_told_the_horizon_keep_their_table(tmp_path):
    bandit, options = rg.envs.bandit([0.5, 0.6]), {"seeds": 4, "out": tmp_path, "schedule": "map", "progress": False}
    short, _ = (rg.study(bandit, rg.learners.exp3(), horizon=horizon, **options) for horizon in (300, 600))
    [earlier] = tmp_path.glob("earlier/*")
    xr.testing.assert_identical(rg.load(earlier), short)


@pytest.mark.slow
@pytest.mark.quick_compiler
def test_another_schedule_in_one_environment_leaves_the_other_in_the_table(tmp_path):
    envs, options = {"a": RIVER, "b": rg.envs.riverswim(6, variant="bourel")}, {"horizon": 50, "progress": False}
    first = rg.study(envs, rg.learners.uniform(), seeds=4, out=tmp_path, schedule="map", **options)
    rg.study({"a": RIVER}, rg.learners.uniform(), seeds=2, out=tmp_path, schedule="vmap", overwrite=True, **options)
    whole = rg.load(tmp_path)
    assert whole["has_run"].sum("seed").squeeze().to_series().to_dict() == {"a": 2, "b": 4}
    assert whole["schedule"].squeeze().to_series().to_dict() == {"a": "vmap", "b": "map"}
    np.testing.assert_array_equal(whole["regret"].sel(env="b"), first["regret"].sel(env="b"))


def test_a_call_that_ends_while_another_writes_the_study_file_stays_in_it(folder, monkeypatch):
    save, others = study_file.save, [lambda: study(C, out=folder)]
    monkeypatch.setattr(study_file, "save", lambda *given: (others and others.pop()(), save(*given)))
    study(A | B, 6, out=folder)
    assert rg.load(folder)["has_run"].sum().item() == 6 + 6 + 4


def test_a_learner_whose_class_was_replaced_rebuilds_and_keeps_its_runs(tmp_path, monkeypatch, steps_taken):
    name = configuration._name
    with monkeypatch.context() as patch:
        patch.setattr(configuration, "_name", lambda each: "FormerBall" if each is WeissmanBall else name(each))
        former = study(A, 6, out=tmp_path)
    assert json.loads(former["learner_config"].item())["transitions"]["type"] == "FormerBall"
    replacement = migrations.Replacement(
        today=lambda plain: plain | {"type": "WeissmanBall"},
        former=lambda plain: plain | {"type": "FormerBall"} if plain.get("type") == "WeissmanBall" else plain,
    )
    monkeypatch.setitem(migrations.REPLACED_CLASSES, "FormerBall", replacement)
    xr.testing.assert_identical(rg.rerun(rg.load(tmp_path), progress=False), study(A, 6))
    (tmp_path / "study.nc").unlink()
    steps_taken()
    xr.testing.assert_identical(study(A, 6, out=tmp_path)["regret"].variable, former["regret"].variable)
    assert steps_taken() == 0
