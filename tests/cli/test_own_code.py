"""Grids, measures and a user's own code on the command line."""

import subprocess
import sys

import pytest

import jaxregret as rg
from jaxregret.cli import main, parser, plans

MINE = """
from pathlib import Path

import jax.numpy as jnp

import jaxregret as rg

Path(__file__).with_name("ran").touch()
arms = rg.envs.bandit([0.25, 0.75])


class Stubborn(rg.learners.Learner):
    arm: int = 0

    def act(self, memory, experience, key):
        return jnp.asarray(self.arm)


def river(states=3):
    return rg.envs.riverswim(states)


def most(view):
    return view.experience.visits.max()
"""
SIZES = ["--seeds", "2", "--horizon", "100", "--quiet"]


@pytest.fixture(autouse=True)
def _their_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "mine.py").write_text(MINE)
    yield
    sys.modules.pop("mine", None)


def request(line):
    return plans.plan(parser.build_parser().parse_args(["run", *line.split()]))[0]


def test_own_learner_environment_and_measure():
    line = "run --env mine.py:arms --learner mine.py:Stubborn --vary arm=0,1 --measure mine.py:most --out out"
    assert main([*line.split(), *SIZES]) == 0
    last = rg.load("out").isel(t=-1, seed=0).squeeze()
    assert (last["gap_regret"].values.tolist(), last["most"].values.tolist()) == ([50, 0], [100, 100])
    with pytest.raises(ValueError, match="use that study itself"):
        rg.rerun(rg.at_best(rg.load("out"), "arm"))


@pytest.mark.slow
def test_a_saved_study_runs_no_code_until_it_is_named(tmp_path):
    assert main(["run", "--env", "mine.py:arms", "--learner", "mine.py:Stubborn:arm=1", "--out", "out", *SIZES]) == 0
    (tmp_path / "ran").unlink()

    def in_a_new_process(*arguments):
        return subprocess.run([sys.executable, "-m", "jaxregret", *arguments], capture_output=True, text=True)

    assert "mine.py:Stubborn" in in_a_new_process("summary", "out").stdout
    assert "mine.Stubborn, which is not part of jaxregret" in in_a_new_process("run", "out").stderr
    assert not (tmp_path / "ran").exists()
    assert "over 3 seeds" in in_a_new_process("run", "out", "--import", "mine.py", "--seeds", "3", "--no-cache").stdout


def test_a_grid_goes_to_those_that_leave_its_argument_open():
    made = request(
        "--env mine.py:river --env riverswim:5 --learner ucrl2 --learner ucrl2:scale=2 --learner uniform "
        "--vary states=3,4 --vary scale=[0.1,1] --measure epsilon_regret:epsilon=0.1 "
        "--measure epsilon_regret:epsilon=0.2"
    )
    assert [mdp.num_states for mdp in made.examples] == [3, 4, 5, 5]
    names = ["ucrl2, scale=0.1", "ucrl2, scale=1", "ucrl2:scale=2", "uniform"]
    assert [learner.name for learner in made.learners.distinct] == names
    assert list(made.measures) == ["epsilon_regret:epsilon=0.1", "epsilon_regret:epsilon=0.2"]


@pytest.mark.slow
def test_fresh_goes_to_the_random_environments():
    made = request("--env garnet:4 --env garnet:4,seed=1 --env riverswim --learner uniform --fresh")
    assert [isinstance(env, rg.MDP) for env in made.envs.members] == [False, True, True]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--learner mine.py", "as in mine.py:Mine"),
        ("--learner mine.py:stubborn", "Did you mean 'Stubborn'"),
        ("--learner mine.py:Stubborn:arms=1", "Did you mean 'arm'"),
        ("--learner mine.py:arms", "expected a learner"),
        ("--learner yours.py:Stubborn", "there is no Python file yours.py"),
        ("--learner broken.py:Stubborn", 'broken.py", line 2'),
        ("--learner random.py:Stubborn", "has the name of another module"),
        ("--learner ucrl2:scale=1 --vary scale=1,2", "--vary scale: no learner or environment"),
        ("--learner ucrl2 --vary scale", "a name and its values"),
        ("--env three_state --learner ucrl2 --vary delta=0.1,0.2", "an environment and a learner both have it"),
        ("--learner ucrl2 --fresh", "needs a random environment"),
    ],
)
def test_a_mistake_is_named(line, message, tmp_path, capsys):
    (tmp_path / "broken.py").write_text("x = 1\ny = z")
    (tmp_path / "random.py").write_text("")
    assert main(["run", "--env", "bandit", *line.split()]) == 2
    assert message in capsys.readouterr().err
