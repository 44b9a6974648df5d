"""The user's own Python files. One is run only if the command line, or a TOML file that is being run, names it."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxregret.core.checks import one_of


def import_file(path: Path) -> ModuleType:
    """As `import` would from its folder, so that a study names its classes as one run from Python does."""
    if not (path := path.expanduser()).is_file() or path.suffix != ".py":
        raise ValueError(f"there is no Python file {path}")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # last, so that a file beside it cannot take the place of a library
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(path.stem)
    except Exception:
        raise ValueError(f"{path} could not be imported:\n{traceback.format_exc(limit=-1).rstrip()}") from None
    if Path(getattr(module, "__file__", None) or "").resolve() != path.resolve():
        raise ValueError(f"{path} has the name of another module, {module!r}: rename the file")
    return module


def defined_in(path: Path, name: str) -> Any:
    members = vars(import_file(path))
    public = [each for each, value in members.items() if each[0] != "_" and not isinstance(value, ModuleType)]
    return members[one_of(f"name in {path}", name, public)]
