"""Builds the request that `jaxregret run` runs, from flags, from a TOML file, or from saved results."""

import argparse
import re
from pathlib import Path
from typing import Any

import jaxregret as rg
from jaxregret.cli.factories import import_file
from jaxregret.cli.specs import SETTINGS as PROBLEMS
from jaxregret.cli.specs import Spec, grid_of, without_repeats
from jaxregret.cli.study_file import SETTINGS, read_study_file
from jaxregret.readers.files import ENDINGS
from jaxregret.studies.request import Request

DEFAULTS = {"seeds": 100, "times": 100, "leap": False}


def plan(arguments: argparse.Namespace) -> tuple[Request, Path | None]:
    """The request and its output folder. A flag overrides what a file says."""
    flags = {name: value for name in SETTINGS if (value := getattr(arguments, name)) is not None}
    _require_one_source(arguments)
    for file in arguments.imports:
        import_file(Path(file))
    if not arguments.file:
        described = _from_flags(arguments)
    elif (path := Path(arguments.file).expanduser()).suffix.lower() == ".toml":
        described = read_study_file(path)
    elif path.suffix.lower() in ENDINGS:
        raise ValueError(
            f"{path} has the ending of an MDP's file, not of a study: give it as --env {path}, with a --learner"
        )
    elif flags.keys() <= {"seeds", "out"} and not arguments.measure:
        return Request.of_results(rg.load(path), _parse_seeds(flags.get("seeds"))), _folder(flags)
    else:
        raise ValueError("a saved study runs again with its own horizon, times and measures: only --seeds can change")
    settings: dict[str, Any] = DEFAULTS | described | flags
    # A length among the flags replaces that of the file, in either unit.
    length = next((x for x in (flags, described) if x.keys() & {"horizon", "episodes"}), {"horizon": 1e5})
    sizes = _parse_seeds(settings["seeds"]), length.get("horizon"), settings["times"]
    measures = without_repeats("measure", [*settings.get("measure", {}).items(), *_measures(arguments.measure)])
    request = Request.of(
        settings["env"], settings["learner"], *sizes, measures, settings["leap"], length.get("episodes")
    )
    return request, _folder(settings)


def _from_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """The environments and learners of the flags. `--vary` and `--fresh` apply to each one that can take them."""
    envs = [(text, Spec.parse("environment", text)) for text in arguments.env]
    learners = [(text, Spec.parse("learner", text)) for text in arguments.learner]
    grid = grid_of(arguments.vary)
    for name in grid:
        if not any(spec.leaves_open(name) for _, spec in envs + learners):
            raise ValueError(f"--vary {name}: no learner or environment here has this argument without a value for it")
        if all(any(spec.leaves_open(name) for _, spec in side) for side in (envs, learners)):
            raise ValueError(
                f"--vary {name}: an environment and a learner both have it. Give one of them a value for it"
            )
    drawn = [text for text, spec in envs if arguments.fresh and (spec.leaves_open("seed") or spec.name in PROBLEMS)]
    if arguments.fresh and not drawn:
        raise ValueError("--fresh needs a random environment, such as garnet, with no seed of its own")

    def built(text: str, spec: Spec) -> tuple[str, Any]:
        own = {name: values for name, values in grid.items() if spec.leaves_open(name)}
        return text, spec.family(own, fresh=spec.kind == "environment" and text in drawn)

    return {
        "env": without_repeats("environment", [built(*each) for each in envs]),
        "learner": without_repeats("learner", [built(*each) for each in learners]),
    }


def _measures(texts: list[str]) -> list[tuple[str, Any]]:
    """The measures by label. A label is the measure's name, with its arguments too if two have the same name."""
    specs = [Spec.parse("measure", text) for text in texts]
    names = [spec.short_name for spec in specs]
    return [
        (name if names.count(name) == 1 else f"{name}:{spec.listed}", spec.build())
        for name, spec in zip(names, specs, strict=True)
    ]


def _require_one_source(arguments: argparse.Namespace) -> None:
    missing = [flag for flag, given in (("--env", arguments.env), ("--learner", arguments.learner)) if not given]
    if not arguments.file and missing:
        raise ValueError(
            f"give {' and '.join(missing)}, or a file that describes the study; `jaxregret list` shows the names"
        )
    if arguments.file and len(missing) < 2:
        raise ValueError(
            f"{arguments.file!r} has no flag before it, so it is taken for a file that describes the whole study. "
            "Give each environment its own --env and each learner its own --learner, or give such a file alone"
        )
    if arguments.file and (arguments.vary or arguments.fresh):
        raise ValueError("--vary and --fresh go with --env and --learner; a TOML file has the keys grid and fresh")


def _folder(settings: dict[str, Any]) -> Path | None:
    return Path(settings["out"]).expanduser() if "out" in settings else None


def _parse_seeds(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if ends := re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", given):
        return range(*map(int, ends.groups()))
    try:
        return float(given)
    except ValueError:
        raise ValueError(f"seeds must be a count such as 1000, or a range such as 1000:2000, got {given!r}") from None
