"""Makes what the command line can name besides built-in functions: settings, Gymnasium's MDPs and a user's code."""

import contextlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxregret as rg
from jaxregret.core.checks import flag, one_of


def gymnasium_mdp(
    name: str,
    *,
    start: Any = None,
    reward_range: Any = None,
    episodic: bool = False,
    length: Any = None,
    **options: Any,
) -> rg.MDP | rg.Episodic:
    """The MDP of `gymnasium.make(name, **options)`. It is an `Episodic` if `episodic` or `length` is given."""
    try:
        import gymnasium
    except ImportError:
        raise ValueError("Gymnasium is not installed: pip install 'jaxregret[gymnasium]'") from None
    try:
        env = gymnasium.make(str(name), **options)
    except (gymnasium.error.Error, ImportError, LookupError, AssertionError) as error:
        raise ValueError(f"Gymnasium cannot make this environment: {type(error).__name__}: {error}") from None
    with contextlib.closing(env):
        # Gymnasium would take the text of is_slippery=no as true.
        for option, parameter in inspect.signature(type(env.unwrapped)).parameters.items():
            if isinstance(parameter.default, bool) and options.get(option, False) not in (True, False):
                raise ValueError(f"{option} must be true or false, got {options[option]!r}")
        if flag("episodic", episodic) or length is not None:
            return rg.Episodic.from_gymnasium(env, length=length, start=start, reward_range=reward_range)
        return rg.MDP.from_gymnasium(env, start=start, reward_range=reward_range)


def episodic(mdp: Any, *, length: int | None = None, terminal: Any = None, final_values: Any = None) -> rg.Episodic:
    """An environment in episodes, or a list of them with one for each stage, as in episodic:'riverswim:6',length=20."""
    return rg.Episodic(mdp, length=length, terminal=terminal, final_values=final_values)


def shortest_path(mdp: Any, *, goal: Any = None) -> rg.ShortestPath:
    """An environment whose rewards are minus the costs, as in shortest_path:'maze.csv:reward_range=(-1,0)',goal=11."""
    return rg.ShortestPath(mdp, goal=goal)


def changing(mdps: Any, *, at: Sequence[float]) -> rg.Changing:
    """Environments that follow one another, as in changing:['riverswim:6','riverswim:6,forward=0.1'],at=[30000]."""
    return rg.Changing(mdps, at=at)


def import_file(path: Path) -> ModuleType:
    """Import a user's file from its folder, so that a study names its classes as it would when run from Python.

    A file is run only if the command line names it, or a TOML file that is being run.
    """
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
