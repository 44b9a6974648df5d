import shlex
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxregret as rg
from jaxregret.cli import main
from jaxregret.cli.specs import Spec

RUN = ["run", "--env", "riverswim:6", "--learner", "ucrl2:delta=0.05", "--seeds", "8", "--horizon", "1e3", "--quiet"]


def test_run_prints_and_writes_and_the_readers_agree(tmp_path, capsys):
    out = ["--out", str(tmp_path / "results")]
    assert main(RUN + out) == 0
    printed = capsys.readouterr().out
    dataset = rg.load(tmp_path / "results" / "study.nc")
    shown = printed.split("ucrl2:delta=0.05")[1].split()[0]
    assert float(shown) == pytest.approx(dataset["regret"][..., -1].mean().item(), abs=0.5)
    assert plt.imread(tmp_path / "results" / "regret.png").std() > 0

    assert main(["summary", out[1]]) == 0
    assert capsys.readouterr().out in printed
    assert main(["plot", out[1], "--log", "--metric", "epochs", "--out", str(tmp_path / "epochs.svg")]) == 0
    assert "epochs" in (tmp_path / "epochs.svg").read_text()

    assert main(RUN + out) == 0
    (tmp_path / "other.toml").write_text(
        f'[[env]]\nname = "riverswim:3"\nlabel = "{dataset.env[0].item()}"\n[[learner]]\nname = "ucrl2"'
    )
    assert main(["run", str(tmp_path / "other.toml"), *out]) == 2
    assert "holds a different study: the MDP" in capsys.readouterr().err
    assert rg.load(out[1]).identical(dataset)
    assert main([*RUN, *out, "--horizon", "999", "--overwrite"]) == 0
    assert rg.load(out[1]).attrs["horizon"] == 999


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--learner", "ucrl22"], "Did you mean 'ucrl2'? Valid: "),
        (["--env", "river"], "riverswim"),
        (["--env", "riverswim:six"], "states must be a whole number, got 'six'"),
        (["--env", "riverswim:6,variant=x"], "Valid: osband, bourel, strehl-littman, ergodic"),
        (["--learner", "ucrl2:detla=0.1"], "unknown argument 'detla'. Did you mean 'delta'?"),
        (["--learner", "ucrl2:0.1"], "0.1 needs its name before it\nUsage: ucrl2:delta=0.05,"),
        (["--learner", "ucrl2:delta=2"], "delta must lie in (0, 1), got 2"),
        (["--learner", "fixed"], "missing a required argument: 'policy'"),
        (["--learner", "ucrl2:delta=0.05"], "is given 2 times"),
        (["--learner", "ucrl2,psrl"], "name one at a time"),
        (["--env", "mine.csv,start=old"], "a colon before its arguments: mine.csv:key=value"),
        (["--env", "bandit:0.9,0.5"], "or brackets around the list"),
        (["--learner", "ucrl", "psrl"], "'psrl' has no flag before it"),
        (["--horizon", "1e10"], "above the limit"),
        (["--horizon", "inf"], "whole number"),
        (["--out", __file__], "is a file"),
        (["--out", "river.nc"], "the output is a folder"),
    ],
)
def test_a_mistake_gets_one_message(extra, message, capsys):
    assert main(RUN + extra) == 2
    assert message in capsys.readouterr().err


def test_the_file_of_an_mdp_is_not_taken_for_a_study(capsys):
    assert main(["run", "mine.csv"]) == 2
    assert "give it as --env mine.csv" in capsys.readouterr().err


def test_a_spreadsheet_is_told_how_to_give_its_range(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The real one compiles for seconds, and is tested elsewhere.
    monkeypatch.setattr(rg, "analyze", lambda mdp: (mdp.state_labels, mdp.start.tolist()))
    rows = "state,action,next_state,probability,reward", "new,run,old,1,10", "old,mend,new,1,-8"
    (tmp_path / "my file.csv").write_text("\n".join(rows))
    assert main(["analyze", "--env", "my file.csv:start=old"]) == 2
    advice = shlex.split(capsys.readouterr().err.split("On the command line:")[1])
    assert advice == ["--env", "my file.csv:start=old,reward_range=(-8,10)"]
    assert main(["analyze", *advice]) == 0
    assert "(('new', 'old'), [0.0, 1.0])" in capsys.readouterr().out


@pytest.mark.slow
def test_specs_as_people_type_them():
    policy = Spec.parse("learner", " Fixed : [[0.5, 0.5], [1, 0]] ").build().policy
    np.testing.assert_array_equal(policy, [[0.5, 0.5], [1, 0]])
    assert Spec.parse("learner", "epsilon-greedy:epsilon = .2, discount=0.5,").build().planner.epsilon == 0.2
    first, second = (Spec.parse("environment", f"garnet:4,seed={seed}").build() for seed in (0, 1))
    assert first.num_states == 4
    assert (first.rewards != second.rewards).all()


def test_list_names_everything(capsys):
    assert main(["list"]) == 0
    assert {"riverswim", "garnet", "ucrl2"} <= {
        line.split(":")[0].strip() for line in capsys.readouterr().out.split("\n")
    }


@pytest.mark.slow
def test_help_needs_no_jax_and_imports_start_no_backend():
    code = """
import sys, jaxregret.cli
jaxregret.cli.parser.build_parser().format_help()
assert "jax" not in sys.modules
import jax, jaxregret
settings = dict(jax.config.values)
[getattr(jaxregret, name) for name in jaxregret.__all__]
assert not jax._src.xla_bridge.backends_are_initialized()
assert all(jax.config.values[name] == value for name, value in settings.items())
"""
    subprocess.run([sys.executable, "-c", code], check=True)
