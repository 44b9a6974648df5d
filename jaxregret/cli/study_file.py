"""A study described in a TOML file."""

import re
import tomllib
from pathlib import Path
from typing import Any

from jaxregret.cli.specs import Spec, with_arguments, without_repeats
from jaxregret.core.checks import one_of

SETTINGS = ("seeds", "horizon", "episodes", "times", "leap", "out")
_KINDS = {"env": "environment", "learner": "learner", "measure": "measure"}
# The keys of a table that are not arguments of what it names, and the type of each.
_OWN_KEYS: dict[str, dict[str, type]] = {
    "env": {"name": str, "label": object, "grid": dict, "fresh": bool},
    "learner": {"name": str, "label": object, "grid": dict},
    "measure": {"name": str, "label": object},
}
_LARGEST_FILE = 10**7
_BACKSLASH = (
    "inside double quotes a backslash starts an escape, such as \\n for a line break. Write a path with / or put the "
    "text in single quotes, as in 'results\\new'"
)


def read_study_file(path: Path) -> dict[str, Any]:
    """Read a TOML file's settings, and build its environments, learners and measures, each under its label.

    A relative path starts from the file's folder.
    """
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"the file is above the limit of {_LARGEST_FILE:,} bytes")
        given = _in_lower_case(_parse_toml(path.read_text(encoding="utf-8-sig")))
        for key in given:
            one_of("key", key, (*SETTINGS, *_KINDS))
        if not isinstance(given.get("out", ""), str) and type(given["out"]) is not int:
            raise ValueError(
                f'out must be a folder\'s name in quotes, as in out = "results", or be left out, got {given["out"]!r}'
            )
        for table in _KINDS:
            entries = given.get(table, [])
            entries = entries if isinstance(entries, list) else [entries]
            given[table] = without_repeats(table, [_build_entry(table, entry, path.parent) for entry in entries])
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
    return given | ({"out": path.parent / Path(str(given["out"])).expanduser()} if "out" in given else {})


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        given = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        is_escape = re.search(r"Unescaped|Invalid hex|Escaped character", str(error))
        raise ValueError(f"{error}: {_BACKSLASH}" if is_escape else str(error)) from None
    _refuse_escapes("", given)
    return given


def _refuse_escapes(key: str, value: Any) -> None:
    """Refuse a text with a control character, which comes from a backslash, as the tab in \\theta does.

    Only a label may have a line break.
    """
    if isinstance(value, str) and re.search(r"[\x00-\x1f]", value.replace("\n", "") if key == "label" else value):
        raise ValueError(f"{key} is read as {value!r}, since {_BACKSLASH}")
    if isinstance(value, dict):
        for name, each in value.items():
            _refuse_escapes(name.lower(), each)
    for each in value if isinstance(value, list) else ():
        _refuse_escapes(key, each)


def _in_lower_case(table: dict[str, Any]) -> dict[str, Any]:
    return without_repeats("key", [(key.lower(), value) for key, value in table.items()])


def _build_entry(table: str, entry: Any, folder: Path) -> tuple[str, Any]:
    """Return the label of one TOML table, and the environment, learner or measure that it describes."""
    arguments, types = _in_lower_case(entry) if isinstance(entry, dict) else {"name": entry}, _OWN_KEYS[table]
    own = {key: arguments.pop(key) for key in types if key in arguments}
    if "name" not in own or not all(isinstance(value, types[key]) for key, value in own.items()):
        raise ValueError(f'each [[{table}]] needs name = "..."; grid is a table, and fresh true or false: {entry}')
    spec, grid = Spec.parse(_KINDS[table], own["name"], folder), _in_lower_case(own.get("grid", {}))
    for key, values in grid.items():
        if key in arguments:
            raise ValueError(f"{key} of {spec.name} is given both on its own and in its grid")
        if not isinstance(values, list):
            raise ValueError(f"{key} in the grid of {spec.name} must be a list of values, got {values!r}")
    for key in [*arguments, *grid]:
        if key in SETTINGS and key not in spec.signature.parameters:
            raise ValueError(f"{key} is inside a [[{table}]] table: move it above the first table")
        spec.check_name(key, also_valid=types)
    label = own.get("label", spec.short_name if table == "measure" else with_arguments(own["name"], arguments))
    return str(label), spec.family(grid, fresh=own.get("fresh", False), **arguments)
