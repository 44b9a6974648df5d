"""The design of a study, from flags, from a TOML file, or from saved results."""

import argparse
import contextlib
import difflib
import inspect
import re
import tomllib
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxregret as rg
from jaxregret.cli import specs
from jaxregret.core.checks import one_of
from jaxregret.host.setup.design import Design, Seeds

DEFAULTS = {"seeds": 100, "horizon": 1e5, "times": 100}
_TABLES = ("env", "learner", "measure")
_LARGEST_FILE = 10**7


def plan(arguments: argparse.Namespace) -> tuple[Design, Path | None]:
    """The design and its output folder. A flag overrides what a file says."""
    flags = {name: value for name in (*DEFAULTS, "out") if (value := getattr(arguments, name)) is not None}
    if not bool(arguments.env) == bool(arguments.learner) != bool(arguments.file):
        raise ValueError("give either both --env and --learner, or a file that describes the study")
    path = arguments.file and Path(arguments.file).expanduser()
    if path and path.suffix.lower() != ".toml":
        if flags.keys() - {"seeds", "out"}:
            raise ValueError("a saved study runs again with its own horizon and times: only --seeds can change")
        return Design.of_results(rg.load(path), _seeds(flags.get("seeds"))), _folder(flags)
    described = _read(path) if path else {"env": build_all("environment", arguments.env, rg.envs)}
    learners = described["learner"] if path else build_all("learner", arguments.learner, rg.learners)
    settings: dict[str, Any] = DEFAULTS | described | flags
    seeds, horizon, times = _seeds(settings["seeds"]), settings["horizon"], settings["times"]
    return Design.of(settings["env"], learners, seeds, horizon, times, settings.get("measure")), _folder(settings)


def build_all(kind: str, given: list[str], namespace: ModuleType) -> dict[str, Any]:
    return _labelled(kind, [(spec, specs.build(kind, spec, namespace)) for spec in given])


def _labelled(kind: str, named: list[tuple[str, Any]]) -> dict[str, Any]:
    labels = [label for label, _ in named]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"{kind} {label} is given twice")
    return dict(named)


def _folder(settings: dict[str, Any]) -> Path | None:
    return Path(settings["out"]).expanduser() if "out" in settings else None


def _seeds(given: Any) -> Seeds:
    if not isinstance(given, str):
        return given
    if ends := re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", given):
        return range(*map(int, ends.groups()))
    try:
        return float(given)  # type: ignore[return-value]
    except ValueError:
        raise ValueError(f"seeds must be a count such as 1000, or a range such as 1000:2000, got {given!r}") from None


def _read(path: Path) -> dict[str, Any]:
    """A TOML file's settings, with its tables built. Paths in it start from its own folder."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is above the limit of {_LARGEST_FILE:,} bytes")
        given = _keys(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        for key in given:
            one_of("key", key, (*DEFAULTS, "out", *_TABLES))
        for table, namespace in zip(_TABLES, (rg.envs, rg.learners, rg.measures), strict=True):
            entries = given.get(table, [])
            entries = entries if isinstance(entries, list) else [entries]
            given[table] = _labelled(table, [_entry(table, entry, namespace, path.parent) for entry in entries])
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    return given | ({"out": path.parent / Path(str(given["out"])).expanduser()} if "out" in given else {})


def _keys(table: dict[str, Any]) -> dict[str, Any]:
    return _labelled("key", [(key.lower(), value) for key, value in table.items()])


def _entry(table: str, entry: Any, namespace: ModuleType, folder: Path) -> tuple[str, Any]:
    arguments = _keys(entry) if isinstance(entry, dict) else {"name": entry}
    own = {"env": ("name", "label", "grid", "fresh"), "learner": ("name", "label", "grid")}.get(
        table, ("name", "label")
    )
    name, label, grid, is_fresh = (
        arguments.pop(key, None) if key in own else None for key in ("name", "label", "grid", "fresh")
    )
    for key in arguments:
        if key in (*DEFAULTS, "out"):
            raise ValueError(f"{key} is inside a [[{table}]] table: move it above the first table")
        if key != "seed" and difflib.get_close_matches(key, own, cutoff=0.74):
            one_of(f"key in [[{table}]]", key, own)
    if not isinstance(name, str) or not isinstance(grid, dict | None) or not isinstance(is_fresh, bool | None):
        raise ValueError(f'each [[{table}]] needs name = "..."; grid is a table, and fresh true or false: {entry}')

    def spec(**point: Any) -> str:
        if twice := point.keys() & arguments.keys():
            raise ValueError(f"{twice.pop()} of {name} is given both on its own and in its grid")
        listed = ",".join(f"{key}={_as_typed(value)}" for key, value in (arguments | point).items())
        return name + ("," if ":" in name else ":") * bool(listed) + listed

    def build(**point: Any) -> Any:
        kind = "environment" if table == "env" else table
        with contextlib.chdir(folder):
            return _fresh(name, arguments | point) if is_fresh else specs.build(kind, spec(**point), namespace)

    default_label = name if table == "measure" else spec()
    return str(default_label if label is None else label), rg.vary(build, **_keys(grid)) if grid else build()


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w-]*", value) else repr(value)


def _fresh(name: str, arguments: dict[str, Any]) -> Any:
    signatures = {name: list(inspect.signature(each).parameters) for name, each in specs.factories(rg.envs).items()}
    one_of("random environment", name, [name for name, parameters in signatures.items() if "key" in parameters])
    for argument in arguments:
        one_of("argument", argument, signatures[name][1:])
    return rg.fresh(getattr(rg.envs, name), **arguments)
