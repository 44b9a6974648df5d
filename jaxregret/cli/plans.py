"""What `jaxregret run` is to run: from flags, from a TOML file, or from saved results."""

import argparse
import re
from pathlib import Path
from typing import Any

import jaxregret as rg
from jaxregret.cli.specs import build_all
from jaxregret.cli.study_file import SETTINGS, read_study_file
from jaxregret.host.readers.mdp_file import ENDINGS
from jaxregret.host.setup.request import Request

DEFAULTS = {"seeds": 100, "horizon": 1e5, "times": 100, "leap": False}


def plan(arguments: argparse.Namespace) -> tuple[Request, Path | None]:
    """The request and its output folder. A flag overrides what a file says."""
    flags = {name: value for name in SETTINGS if (value := getattr(arguments, name)) is not None}
    _require_one_source(arguments)
    if not arguments.file:
        described = {"env": build_all("environment", arguments.env), "learner": build_all("learner", arguments.learner)}
    elif (path := Path(arguments.file).expanduser()).suffix.lower() == ".toml":
        described = read_study_file(path)
    elif path.suffix.lower() in ENDINGS:
        raise ValueError(f"{path} would be an MDP and not a study: give it as --env {path}, with a --learner")
    elif flags.keys() <= {"seeds", "out"}:
        return Request.of_results(rg.load(path), _seeds(flags.get("seeds"))), _folder(flags)
    else:
        raise ValueError("a saved study runs again with its own horizon and times: only --seeds can change")
    settings: dict[str, Any] = DEFAULTS | described | flags
    sizes = _seeds(settings["seeds"]), settings["horizon"], settings["times"]
    request = Request.of(settings["env"], settings["learner"], *sizes, settings.get("measure"), settings["leap"])
    return request, _folder(settings)


def _require_one_source(arguments: argparse.Namespace) -> None:
    missing = [flag for flag, given in (("--env", arguments.env), ("--learner", arguments.learner)) if not given]
    if not arguments.file and missing:
        raise ValueError(
            f"give {' and '.join(missing)}, or a file that describes the study; `jaxregret list` has names"
        )
    if arguments.file and len(missing) < 2:
        raise ValueError(
            f"{arguments.file!r} has no flag before it, so it is taken for a file that describes the whole study. "
            "Give each environment its own --env and each learner its own --learner, or give such a file alone"
        )


def _folder(settings: dict[str, Any]) -> Path | None:
    return Path(settings["out"]).expanduser() if "out" in settings else None


def _seeds(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if ends := re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", given):
        return range(*map(int, ends.groups()))
    try:
        return float(given)
    except ValueError:
        raise ValueError(f"seeds must be a count such as 1000, or a range such as 1000:2000, got {given!r}") from None
