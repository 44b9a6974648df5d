"""Environments and learners written as `name:value,key=value`. An environment's name may be a file's."""

import ast
import inspect
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax

from jaxregret import envs
from jaxregret.cli.sources import gymnasium_mdp
from jaxregret.core.checks import count, one_of
from jaxregret.host.readers.mdp_file import read_mdp
from jaxregret.host.setup.design import SEED_LIMIT

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[\]()]*(?:[\[(][^\[\]()]*[\])][^\[\]()]*)*[\])])")
_FILE = re.compile(r"(?P<path>(?:[A-Za-z]:[\\/])?[^:]*\.[A-Za-z]\w*)\s*(?::(?P<listed>.*))?")
_SEED = inspect.Parameter("seed", inspect.Parameter.KEYWORD_ONLY, default=0)


def factories(namespace: ModuleType) -> dict[str, Callable[..., Any]]:
    """The public functions of `envs` or `learners`."""
    members = {name: getattr(namespace, name) for name in sorted(namespace.__all__)}
    return {name: member for name, member in members.items() if inspect.isfunction(member)}


def signature(factory: Callable[..., Any]) -> inspect.Signature:
    """A factory's arguments as the command line takes them: a random one takes `seed=` in place of its key."""
    parameters = dict(inspect.signature(factory).parameters)
    if parameters.pop("key", None):
        parameters["seed"] = _SEED
    return inspect.Signature([each.replace(annotation=inspect.Parameter.empty) for each in parameters.values()])


def build(kind: str, spec: str, namespace: ModuleType) -> Any:
    name, _, listed = (part.strip() for part in spec.partition(":"))
    valid = factories(namespace)
    if namespace is envs:
        valid["gymnasium"] = gymnasium_mdp
        if file := _FILE.fullmatch(spec.strip()):
            return _read(file["path"], file["listed"] or "")
    factory = valid[one_of(kind, name.lower().replace("-", "_"), valid)]
    try:
        accepted = signature(factory)
        takes_any = any(each.kind is each.VAR_KEYWORD for each in accepted.parameters.values())
        values, keywords = _arguments(listed, None if takes_any else list(accepted.parameters))
        accepted.bind(*values, **keywords)
        if "key" in inspect.signature(factory).parameters:
            values.insert(0, _key(keywords.pop("seed", _SEED.default)))
        return factory(*values, **keywords)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{kind} {spec}: {error}\nUsage: {name}{signature(factory)}") from None


def _read(path: str, listed: str) -> Any:
    values, keywords = _arguments(listed, list(inspect.signature(read_mdp).parameters)[1:])
    if values:
        raise ValueError(f"{path}: the options of a file need their names, as in {path}:reward_range=(0,10),start=3")
    return read_mdp(path, **keywords)


def _key(seed: Any) -> jax.Array:
    if count("seed", seed, minimum=0) >= SEED_LIMIT:
        raise ValueError(f"seed must be below 2**32, got {seed}")
    return jax.random.key(int(seed))


def _arguments(listed: str, names: list[str] | None) -> tuple[list[Any], dict[str, Any]]:
    """The values without a name and those with one, which must be among the names unless these are None."""
    values, keywords = [], {}
    for item in filter(str.strip, _COMMA_OUTSIDE_BRACKETS.split(listed)):
        name, is_keyword, text = (part.strip() for part in item.rpartition("="))
        if not is_keyword:
            values.append(_value(text))
        elif (name if names is None else one_of("argument", name, names)) in keywords:
            raise ValueError(f"{name} is given twice")
        else:
            keywords[name] = _value(text)
    return values, keywords


def _value(text: str) -> Any:
    """A number, boolean or list if the text is one, and otherwise the text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except (ValueError, SyntaxError):
        return text
