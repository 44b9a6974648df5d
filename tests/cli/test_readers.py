import pandas as pd
import pytest

import jaxregret as rg
from jaxregret.cli import main
from tests.reference.studies import grid_study

STUDY = grid_study().isel(env=[0], learner=[2], states=[0])


@pytest.fixture(autouse=True)
def _saved_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rg.save(STUDY, "study.nc")


def test_summary_exports_its_table(tmp_path):
    assert main(["summary", "study.nc", "--metric", "epochs", "--csv", "a.csv", "--latex", "b/a.tex"]) == 0
    table = rg.summary(STUDY, "epochs")
    assert list(pd.read_csv("a.csv")["mean"]) == pytest.approx(list(table["mean"]))
    assert (tmp_path / "b" / "a.tex").read_text() == rg.to_latex(table)


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--kind", "heatmap", "--metric", "epochs"], "<!-- epochs -->"), (["--kind", "visits"], "visits, mean of 40")],
)
def test_plot_draws_the_kind(options, words, tmp_path):
    assert main(["plot", "study.nc", "--out", "a.svg", *options]) == 0
    assert words in (tmp_path / "a.svg").read_text()


def test_a_metric_is_not_ignored(capsys):
    assert main(["plot", "study.nc", "--out", "a.svg", "--kind", "visits", "--metric", "epochs"]) == 2
    assert "takes no --metric" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--csv", "--latex"])
def test_an_export_never_replaces_a_study(flag, capsys):
    assert main(["summary", "study.nc", flag, "study.nc"]) == 2
    assert "must not replace" in capsys.readouterr().err
    assert rg.load("study.nc").equals(STUDY)


def test_visits_say_their_horizon_in_a_selection_of_earlier_times(tmp_path):
    rg.save(STUDY.assign_attrs(horizon=300).sel(t=[1, 20]), "early.nc")
    assert main(["plot", "early.nc", "--out", "a.svg", "--kind", "visits"]) == 0
    assert "in 300 steps" in (tmp_path / "a.svg").read_text()
