"""The command line's grammar. It imports nothing heavy, so that help and usage errors come at once."""

import argparse
import importlib
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import jaxregret
from jaxregret.cli.report_flags import add_report_commands

_EXAMPLE = "Try: jaxregret run --env riverswim:6 --learner ucrl2 --learner psrl --out results"
_RUN_EXAMPLES = """\
`jaxregret list` shows the environments and learners, with their arguments. Examples:
  jaxregret run --env riverswim:6 --learner ucrl2 --learner ucrl2:scale=0.1 --seeds 1000 --out results
  jaxregret run --env 'mine.csv:reward_range=(-5,10)' --learner psrl --horizon 1e6
  jaxregret run --env riverswim --learner mine.py:MyLearner --vary states=4,8 --vary scale=0.1,1
  jaxregret run study.toml
"""
_BENCHMARK_EXAMPLES = """\
The runs are kept in the cache, so the built-in learners are computed once, and an interrupted call resumes. Examples:
  jaxregret benchmark --suite bandits
  jaxregret benchmark mine.py:Mine --suite episodic --vary scale=0.01,0.1,1 --out results
"""
_SUITES = ("bandits", "average", "episodic", "paths")
_SPEC = "NAME[:VALUE,KEY=VALUE,...]"
_SCHEDULES = ("auto", "map", "vmap", "kernel")
_ENV_HELP = "such as riverswim:6, model.csv, gymnasium:FrozenLake-v1 or mine.py:my_mdp; repeatable"
# Flags cannot be abbreviated, since a later release may add a similar one. Examples are not wrapped, so that they can
# be pasted.
_STYLE: dict[str, Any] = {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jaxregret", description="Regret studies in reinforcement learning.", epilog=_EXAMPLE, **_STYLE
    )
    parser.add_argument("--version", action="version", version=f"jaxregret {jaxregret.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, description: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=description, description=description, epilog=epilog, **_STYLE)

    run = command("run", "run learners on environments and print their regret", _RUN_EXAMPLES)
    run.add_argument("file", nargs="?", help="a .toml file that describes the study, or a saved study to run again")
    run.add_argument("--env", action="append", metavar=_SPEC, help=_ENV_HELP)
    run.add_argument(
        "--learner", action="append", metavar=_SPEC, help="such as ucrl2:delta=0.05 or mine.py:MyLearner; repeatable"
    )
    repeated: dict[str, Any] = {"action": "append", "default": []}
    run.add_argument("--measure", **repeated, metavar=_SPEC, help="such as epsilon_regret:epsilon=0.1; repeatable")
    vary_help = "a grid over this argument of each learner or environment that is given no value for it; repeatable"
    run.add_argument("--vary", **repeated, metavar="KEY=VALUE,...", help=vary_help)
    run.add_argument("--fresh", action="store_true", help="draw each random environment anew for each seed")
    import_help = "run this file first, for a saved study that used its classes; repeatable"
    run.add_argument("--import", dest="imports", **repeated, metavar="FILE.py", help=import_help)
    run.add_argument("--seeds", help="how many, or a range such as 1000:2000 (default: 100)")
    length = run.add_mutually_exclusive_group()
    length.add_argument("--horizon", type=float, help="the steps in each run (default: 1e5)")
    length.add_argument("--episodes", type=float, help="the episodes in each run, in place of --horizon")
    run.add_argument("--times", type=float, help="the number of recorded times (default: 100)")
    leap_help = "draw each epoch's counts at once, for horizons up to 4e15"
    run.add_argument("--leap", action="store_true", default=None, help=leap_help)
    run.add_argument("--out", metavar="FOLDER", help="where to save study.nc and regret.png, and to resume from")
    run.add_argument("--overwrite", action="store_true", help="replace that folder's runs if their settings differ")
    states_help = "save no final states there: it takes less disk, but a longer horizon then starts from step 0"
    run.add_argument("--no-states", dest="keep_states", action="store_false", help=states_help)
    run.add_argument("--workers", type=int, help="the number of threads (default: one for each core)")
    run.add_argument("--schedule", choices=_SCHEDULES, default="auto", help="how runs execute (default: auto)")
    run.add_argument("--quiet", action="store_true", help="show no progress")
    run.add_argument("--distributed", action="store_true", help="share the study among the hosts of a cluster job")

    benchmark = command("benchmark", "rank a learner among the built-in ones, each at its best", _BENCHMARK_EXAMPLES)
    benchmark.add_argument("learner", nargs="?", metavar=_SPEC, help="such as mine.py:Mine or ucrl2:epochs=vanishing")
    benchmark.add_argument("--suite", type=str.lower, choices=_SUITES, default="average", help="(default: average)")
    benchmark.add_argument("--vary", **repeated, metavar="KEY=VALUE,...", help="a grid to tune it on; repeatable")
    benchmark.add_argument("--out", metavar="FOLDER", help="where to save study.nc and profile.png")
    benchmark.add_argument("--overwrite", action="store_true", help="replace the benchmark that this folder holds")
    benchmark.add_argument("--quiet", action="store_true", help="show no progress")

    merge = command("merge", "join studies with other seeds, learners or environments")
    merge.add_argument("studies", nargs="+", metavar="study", help="a .nc file, or the folder that run wrote")
    merge.add_argument("--out", metavar="FILE", required=True, help="the .nc file to write")
    merge.add_argument("--overwrite", action="store_true", help="replace that file")

    add_report_commands(command)

    analyze = command("analyze", "print the exact quantities of environments")
    analyze.add_argument("--env", action="append", required=True, metavar=_SPEC, help=_ENV_HELP)
    analyze.add_argument("--epsilon", type=float, help="for the mixing time (default: a tenth of the reward range)")
    analyze.add_argument("--discount", type=float, help="for the discounted values (default: 0.99)")
    analyze.add_argument("--max-policies", type=float, help="the most policies to enumerate (default: 4096)")

    for compiler in (run, analyze):
        compiler.add_argument(
            "--no-cache", dest="cache", action="store_false", help="keep no compiled programs on disk"
        )

    command("list", "list the environments, learners and measures, with their arguments")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows has an encoding without δ
            stream.reconfigure(errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"jaxregret: warning: {message}", file=sys.stderr)
        try:
            # A program that calls `main` with its own arguments keeps its settings of JAX.
            if argv is None and not getattr(arguments, "cache", True):
                importlib.import_module("jax").config.update("jax_enable_compilation_cache", False)
            module, function = getattr(arguments, "handler", ("commands", arguments.command))
            getattr(importlib.import_module(f"jaxregret.cli.{module}"), f"{function}_command")(arguments)
        except (ValueError, TypeError, OSError, MemoryError) as error:
            print(f"jaxregret: error: {error}", file=sys.stderr)
            return 2
        except KeyboardInterrupt:
            print("jaxregret: interrupted", file=sys.stderr)
            return 130
    return 0
