"""Learners that give one parameter different values."""

import contextlib
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import jaxregret as rg

L, BANDIT = rg.learners, rg.envs.bandit([0.9, 0.6, 0.5])
GRIDS = {"low": [0.3, 0.1], "high": [0.3, 1.0, 3.0]}
LEARNERS = {label: rg.vary(L.ucb1, scale=values) for label, values in GRIDS.items()} | {"plain": L.ucb1(scale=0.5)}
CASES = [("low", 0.1), ("low", 0.3), ("high", 0.3), ("high", 1), ("high", 3)]
pytestmark = pytest.mark.filterwarnings("ignore:The best .* lies at an end")


def study(learners, **options):
    return rg.study(BANDIT, learners, seeds=20, horizon=300, progress=False, **options)


def test_each_learner_runs_only_its_own_values(steps_taken):
    results = study(LEARNERS)
    assert steps_taken() == 5 * 20 * 300  # both have the scale 0.3, which is run once
    assert results["scale"].values.tolist() == [0.1, 0.3, 1, 3]
    for label, scale in CASES:
        alone, own = study(L.ucb1(scale=scale)), results.sel(learner=label, scale=scale)
        for name in ("regret", "visits"):
            np.testing.assert_array_equal(own[name], alone[name][0])
    gap = results.sel(learner="low", scale=3)
    assert not gap["has_run"].any()
    assert all(gap[name].isnull().all() for name in ("regret", "status", "visits", "epochs"))
    assert results["gain"].item() == pytest.approx(0.9)
    assert study({label: LEARNERS[label] for label in ("high", "low")})["gain"].item() == pytest.approx(0.9)


@pytest.mark.slow
def test_reports_leave_out_the_values_of_other_learners(tmp_path):
    results = study(LEARNERS)
    rows = [("mdp", *case) for case in [*CASES, *(("plain", x) for x in (0.1, 0.3, 1, 3))]]
    assert list(rg.summary(results).index) == list(rg.growth(results).index) == rows
    assert [row[1:3] for row in rg.compare(results, baseline="low").index] == [
        (0.1, "plain"),
        (0.3, "high"),
        (0.3, "plain"),
    ]
    names = [f"{label}, scale={scale}" for label, scale in CASES] + ["plain, any scale"]
    assert [line.get_label() for line in rg.plot.regret(results).lines] == names
    for plot in (rg.plot.spread, rg.plot.visits):
        assert [text.get_text() for text in plot(results).get_yticklabels()] == names
    assert rg.plot.heatmap(results).images[0].get_array().mask.sum() == 3
    plt.close("all")
    assert " & " + " & ".join(names) in rg.to_latex(results)
    rg.to_csv(results, tmp_path / "runs.csv")
    assert "nan" not in (tmp_path / "runs.csv").read_text()
    with pytest.raises(ValueError, match="take each at its best first"):
        rg.compare(results.sel(learner=["low", "high"], scale=[0.1, 3]))


def test_each_learner_chooses_among_its_own_values():
    best = rg.at_best(results := study(LEARNERS))
    for label, values in GRIDS.items():
        means = results["regret"].sel(learner=label, scale=values, seed=range(10), t=300).mean("seed")
        assert best["scale"].sel(learner=label).item() == means.idxmin("scale").item()
    assert "has_run" not in best.coords
    assert len(rg.compare(best)) == 3
    with pytest.raises(ValueError, match="this selection has no runs"):
        rg.plot.regret(results.sel(learner="low", scale=3))


def test_a_ranking_of_the_best_divides_each_environment_by_its_own_uniform_play():
    envs, learners = [BANDIT, rg.envs.bandit([0.6, 0.5, 0.5])], {"low": LEARNERS["low"], "chance": L.uniform()}
    best = rg.at_best(rg.study(envs, learners, seeds=20, horizon=300, progress=False))
    own, chance = best["gap_regret"].sel(t=300).transpose("learner", "env", "seed").values
    np.testing.assert_allclose(rg.ranking(best)["mean"], [np.mean(own / chance), 1], rtol=1e-6)


@pytest.mark.slow
def test_it_is_saved_run_again_and_merged(tmp_path):
    results = study(LEARNERS)
    rg.save(results, tmp_path / "all.nc")
    xr.testing.assert_identical(rg.rerun(rg.load(tmp_path / "all.nc"), progress=False), results)
    merged = rg.merge(study({label: each}) for label, each in LEARNERS.items())
    xr.testing.assert_equal(merged.sortby("scale").transpose(*results["regret"].dims, ...), results)


def test_a_folder_gains_learners_with_their_own_grids(tmp_path, steps_taken):
    study({label: LEARNERS[label] for label in ("low", "plain")}, out=tmp_path)
    study({"high": LEARNERS["high"]}, out=tmp_path)
    whole = rg.load(tmp_path).sel(learner=list(LEARNERS)).sortby("scale")
    steps_taken()
    again = study(LEARNERS, out=tmp_path)
    assert steps_taken() == 0
    xr.testing.assert_equal(whole, again)
    xr.testing.assert_identical(study(LEARNERS), again)


def test_a_grid_of_one_point_does_not_label_the_learners_that_ignore_it(tmp_path):
    learners = {"low": rg.vary(L.ucb1, scale=[0.1]), "plain": LEARNERS["plain"]}
    results = study(learners, out=tmp_path)
    assert " & low, scale=0.1 & plain, any scale" in rg.to_latex(results)
    np.testing.assert_array_equal(rg.at_best(results)["scale"].squeeze(), [0.1, np.nan])
    study({"low": rg.vary(L.ucb1, scale=[0.3])}, out=tmp_path)
    whole = study(learners | {"low": rg.vary(L.ucb1, scale=[0.1, 0.3])})
    xr.testing.assert_identical(rg.load(tmp_path), whole)


def test_a_parameter_that_is_renamed_or_was_once_varied_is_not_taken_for_ignored(tmp_path):
    assert "ucb1, c=0.1" in rg.to_latex(study(rg.vary(L.ucb1, scale=[0.1])).rename(scale="c"))
    for learners in rg.vary(L.ucb1, scale=[1.0]), L.ucb1(), {"other": rg.vary(L.ucb1, scale=[5.0])}:
        study(learners, out=tmp_path)
    assert list(rg.summary(rg.load(tmp_path)).index) == [("mdp", "ucb1", 1), ("mdp", "other", 5)]


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(
    "second",
    [
        {"mine": rg.vary(lambda scale: L.ucb1(scale=scale**2), scale=[1.0, 2.0])},
        {"mine": LEARNERS["plain"], "other": rg.vary(L.ucb1, scale=[2.0])},
    ],
)
@pytest.mark.slow
def test_a_label_that_has_become_another_learner_is_refused_at_other_points_too(tmp_path, second, is_killed):
    study({"mine": rg.vary(L.ucb1, scale=[0.25, 1.0])}, out=tmp_path)
    if is_killed:
        (tmp_path / "study.nc").unlink()
    with pytest.raises(ValueError, match=r"the learner 'mine, scale=0\.25' has other settings"):
        study(second, out=tmp_path)
    replaced = study(second, out=tmp_path, overwrite=True)
    xr.testing.assert_identical(rg.load(tmp_path), replaced)


@pytest.mark.slow
def test_a_grid_grows_by_any_function_that_gives_the_same_learners(tmp_path):
    only_its_own = {3.0: L.ucb1(scale=3.0)}
    for factory, scale in (L.ucb1, 1), (lambda scale: L.ucb1(scale=scale), 2.5), (lambda scale: only_its_own[scale], 3):
        study(rg.vary(factory, scale=[scale]), out=tmp_path)
    xr.testing.assert_identical(rg.load(tmp_path), study(rg.vary(L.ucb1, scale=[1, 2.5, 3])))


def test_asking_for_fewer_points_builds_no_others(tmp_path):
    built = []
    for scales in [0.1, 0.3, 1.0], [0.3]:
        study(rg.vary(lambda scale: built.append(scale) or L.ucb1(scale=scale), scale=scales), out=tmp_path)
    assert built == [0.1, 0.3, 1.0, 0.3]


@pytest.mark.slow
@pytest.mark.quick_compiler
def test_an_edit_of_a_users_learner_is_seen_at_other_points(tmp_path):
    def grid(period, share):
        class Mine(L.Learner):
            share: float

            def act(self, memory, experience, key):
                return (experience.steps % period < self.share * period).astype(int)

        return rg.vary(lambda share: Mine(share), share=[share])

    for share in (0.2, 0.4):
        study(grid(5, share), out=tmp_path, schedule="map")
    with pytest.raises(ValueError, match=r"the code of 'Mine, share=0\.2', or something that it calls"):
        study(grid(7, 0.6), out=tmp_path, schedule="map")


@pytest.mark.slow
def test_environments_under_the_default_label_join_only_if_one_function_gives_them(tmp_path):
    def run(best, last):
        envs = rg.vary(lambda last: rg.envs.bandit([best, 0.6, last]), last=[last])
        rg.study(envs, L.ucb1(), seeds=20, horizon=300, progress=False, out=tmp_path)

    run(0.9, 0.1), run(0.9, 0.2)
    with pytest.raises(ValueError, match=r"the MDP 'mdp, last=0\.1' differs"):
        run(0.8, 0.3)
    assert rg.load(tmp_path)["last"].values.tolist() == [0.1, 0.2]


@pytest.mark.parametrize("lost", ["study.nc", "cells"])
@pytest.mark.slow
def test_the_pinned_folder_opens_from_its_table_and_from_its_parts(tmp_path, lost):
    """Two calls of format 4 wrote it. It has their labels, and gaps where the learners' grids differ."""
    folder = shutil.copytree(Path(__file__).with_name("format-4-own-grids"), tmp_path / "out")
    (shutil.rmtree if lost == "cells" else Path.unlink)(folder / lost)
    with pytest.warns(RuntimeWarning, match="finished cells") if lost == "study.nc" else contextlib.nullcontext():
        stored = rg.load(folder).sortby("scale")
    learners = {label: LEARNERS[label] for label in GRIDS}
    expected = rg.study(BANDIT, learners, seeds=2, horizon=300, times=3, schedule="map", progress=False)
    xr.testing.assert_allclose(stored, expected)


@pytest.mark.slow
def test_the_pinned_folder_that_took_in_format_2_opens_from_its_parts(tmp_path):
    """One call added a grid of one point, and a learner that ignores it, to the pinned folder of format 2."""
    older = rg.load(Path(__file__).with_name("format-2"))
    folder = shutil.copytree(Path(__file__).with_name("format-4-from-2"), tmp_path / "out")
    stored = rg.load(folder)
    (folder / "study.nc").unlink()
    with pytest.warns(RuntimeWarning, match="finished cells"):
        xr.testing.assert_identical(rg.load(folder), stored)
    np.testing.assert_array_equal(stored["regret"].sel(learner=older["learner"], scale=older["scale"]), older["regret"])
    assert stored["has_run"].sum("seed").sel(learner="uniform").values.tolist() == [[2, 2, 2]]
