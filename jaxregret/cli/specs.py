"""Parses specs: environments, learners and measures that are written as `name:value,key=value`.

The name is that of a built-in function, of a file with an MDP, or of an object in a Python file.
"""

import ast
import contextlib
import dataclasses
import functools
import inspect
import itertools
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jax

import jaxregret as rg
from jaxregret.cli.factories import changing, defined_in, episodic, gymnasium_mdp, shortest_path
from jaxregret.core.checks import count, one_of
from jaxregret.studies.families import Fresh
from jaxregret.studies.grid import refuse_repeats
from jaxregret.studies.request import SEED_LIMIT

NAMESPACES = {"environment": rg.envs, "learner": rg.learners, "measure": rg.measures}
SETTINGS: dict[str, Callable[..., Any]] = {
    "episodic": episodic,
    "shortest_path": shortest_path,
    "changing": changing,
}

_PARTS = {"mdp", "mdps", "learner"}
_FILE = re.compile(r"(?P<name>(?:[A-Za-z]:[\\/])?[^:]*\.[A-Za-z]\w*)\s*(?::(?P<listed>.*))?")
_OWN = re.compile(r"(?P<file>(?:[A-Za-z]:[\\/])?[^:]*\.py)\s*(?::\s*(?P<name>\w*)\s*(?:[:,](?P<listed>.*))?)?")
_SEED = inspect.Parameter("seed", inspect.Parameter.KEYWORD_ONLY, default=0)


def factories(namespace: ModuleType) -> dict[str, Callable[..., Any]]:
    """The public functions of `envs`, `learners` or `measures`."""
    members = {name: getattr(namespace, name) for name in sorted(namespace.__all__)}
    return {name: member for name, member in members.items() if inspect.isfunction(member)}


@dataclasses.dataclass(frozen=True)
class Spec:
    """A function, and the arguments that were typed after its name."""

    kind: str
    name: str
    factory: Callable[..., Any]
    listed: str
    folder: Path = Path()

    @classmethod
    def parse(cls, kind: str, text: str, folder: Path = Path()) -> "Spec":
        if own := _OWN.fullmatch(text.strip()):
            if not own["name"]:
                raise ValueError(f"say which {kind} in {own['file']} is meant, as in {own['file']}:Mine")
            value = defined_in(folder / Path(own["file"]).expanduser(), own["name"])
            # A user's function is called to make a learner or an environment, but as a measure it is used as it is.
            is_factory = inspect.isclass(value) or (
                callable(value) and kind != "measure" and not isinstance(value, Fresh)
            )
            factory = (lambda: value) if not is_factory else value
            return cls(kind, f"{own['file']}:{own['name']}", factory, own["listed"] or "", folder)
        valid = factories(NAMESPACES[kind])
        if kind == "environment":
            valid |= SETTINGS | {"gymnasium": gymnasium_mdp}
            if file := _FILE.fullmatch(text.strip()):
                read = functools.partial(rg.read_mdp, folder / Path(file["name"]).expanduser())
                return cls(kind, file["name"], read, file["listed"] or "")
        name, _, listed = text.partition(":")
        if "," in name or "=" in name:
            first = re.split(r"[,=\s]", name.strip())[0]
            raise ValueError(f"{kind} {text}: name one at a time, with a colon before its arguments: {first}:key=value")
        name = one_of(kind, name.strip().lower().replace("-", "_"), valid)
        return cls(kind, name, valid[name], listed, folder)

    @property
    def short_name(self) -> str:
        """The name without the file that defines it."""
        return self.name.rpartition(":")[2]

    @property
    def is_random(self) -> bool:
        return "key" in inspect.signature(self.factory).parameters

    @property
    def signature(self) -> inspect.Signature:
        """The arguments as they are typed: a random MDP takes `seed=` in place of its key."""
        parameters = [each for each in inspect.signature(self.factory).parameters.values() if each.name != "key"]
        return inspect.Signature(parameters + [_SEED] * self.is_random)

    @property
    def usage(self) -> str:
        """The spec with every argument at its default."""
        named = [each for each in self.signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        return with_arguments(self.name, {p.name: ... if p.default is p.empty else p.default for p in named})

    def check_name(self, name: str, also_valid: Collection[str] = ()) -> None:
        parameters = self.signature.parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            one_of("argument", name, [*parameters, *also_valid])

    def build(self, /, **more: Any) -> Any:
        arguments = self._arguments(more)
        if getattr(self.factory, "func", None) is rg.read_mdp:
            return self._read(arguments)
        with self._adding_usage_to_errors():
            keys = [_key_of_seed(arguments.pop("seed", _SEED.default))] if self.is_random else []
            return self.factory(*keys, **self._with_nested_specs(arguments, Spec.build))

    def family(self, grid: dict[str, list[Any]], *, fresh: bool, **more: Any) -> Any:
        """Build the spec with `build` or `fresh`, once or at each point of a grid."""
        build = functools.partial(self.fresh if fresh else self.build, **more)
        return rg.vary(build, **grid) if grid else build()

    def leaves_open(self, name: str) -> bool:
        """Whether `name` is an argument of the function, and no value was typed for it."""
        return name in self.signature.parameters and name not in self._typed_arguments({})

    def _with_nested_specs(self, arguments: dict[str, Any], make: Callable[["Spec"], Any]) -> dict[str, Any]:
        """Build the arguments that are MDPs or learners, or lists of them. Each is typed as a spec of its own."""

        def made(text: Any) -> Any:
            return (
                list(map(made, text))
                if isinstance(text, list | tuple)
                else make(Spec.parse(self.kind, str(text), self.folder))
            )

        return arguments | {name: made(arguments[name]) for name in _PARTS & arguments.keys()}

    def fresh(self, /, **more: Any) -> Any:
        """Build the spec as an environment that is drawn anew for each seed of a study."""
        arguments = self._arguments(more)
        if self.name in SETTINGS:
            return self._fresh_setting(arguments)
        if not self.is_random or "seed" in arguments:
            raise ValueError(f"fresh needs a random environment, such as garnet, with no seed of its own: {self.name}")
        return rg.fresh(self.factory, **arguments)

    def _fresh_setting(self, arguments: dict[str, Any]) -> Any:
        parts = self._with_nested_specs(arguments, Spec.fresh)

        def setting(key: jax.Array) -> Any:
            keys = (jax.random.fold_in(key, number) for number in itertools.count())
            return self.factory(**jax.tree.map(lambda x: x(next(keys)) if isinstance(x, Fresh) else x, parts))

        return rg.fresh(setting)

    def _read(self, arguments: dict[str, Any]) -> Any:
        """Read an MDP's file. If the error suggests an option in Python's syntax, add the command line's form."""
        try:
            return self.factory(**arguments)
        except ValueError as error:
            if not (suggested := re.search(r"such as (reward_range=\S+)$", str(error))):
                raise
            kept = {name: value for name, value in arguments.items() if name != "reward_range"}
            spec = with_arguments(self.name, kept) + ("," if kept else ":") + suggested[1]
            raise ValueError(f"{error}\nOn the command line: --env {shlex.quote(spec)}") from None

    def _arguments(self, more: dict[str, Any]) -> dict[str, Any]:
        """The typed arguments together with `more`, checked to include every required one."""
        arguments = self._typed_arguments(more)
        with self._adding_usage_to_errors():
            self.signature.bind(**arguments)
        return arguments

    def _typed_arguments(self, more: dict[str, Any]) -> dict[str, Any]:
        """The typed arguments together with `more`, all by name."""
        unnamed = [each.name for each in self.signature.parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        arguments: dict[str, Any] = {}
        with self._adding_usage_to_errors():
            for name, value in [*_parse_arguments(self.listed), *more.items()]:
                if not name and not unnamed:
                    hint = ", or brackets around the list that it belongs to" if arguments else ""
                    raise ValueError(f"the value {value!r} needs its name before it{hint}")
                name = name or unnamed.pop(0)
                self.check_name(name)
                if name in arguments:
                    raise ValueError(f"{name} is given twice")
                arguments[name] = _parse_noise(value) if name == "noise" else value
        return arguments

    @contextlib.contextmanager
    def _adding_usage_to_errors(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            typed = f"{self.name}:{self.listed}".removesuffix(":")
            raise ValueError(f"{self.kind} {typed}: {error}\nUsage: {self.usage}") from None


def build_all(kind: str, texts: list[str]) -> dict[str, Any]:
    """Build each spec, and label the result with the spec's text."""
    return without_repeats(kind, [(text, Spec.parse(kind, text).build()) for text in texts])


def without_repeats(kind: str, named: list[tuple[str, Any]]) -> dict[str, Any]:
    if named:
        refuse_repeats(kind, [label for label, _ in named])
    return dict(named)


def with_arguments(text: str, arguments: dict[str, Any]) -> str:
    """A spec as it would be typed with more arguments.

    >>> with_arguments("riverswim:6", {"variant": "bourel", "range": (0, 2), "horizon": ...})
    'riverswim:6,variant=bourel,range=(0, 2),horizon=...'
    """

    def as_typed(value: Any) -> str:
        is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w-]*", value)
        return "..." if value is ... else value if is_word else repr(value)

    listed = ",".join(f"{name}={as_typed(value)}" for name, value in arguments.items())
    return text + ("," if ":" in text else ":") * bool(listed) + listed


def grid_of(texts: list[str]) -> dict[str, list[Any]]:
    """The values of each parameter, from texts such as scale=0.1,1."""
    axes = []
    for text in texts:
        name, _, listed = text.partition("=")
        if not (values := [value for _, value in _parse_arguments(listed)]):
            raise ValueError(f"--vary takes a name and its values, as in scale=0.1,1, got {text!r}")
        axes.append(
            (name.strip(), list(values[0]) if len(values) == 1 and isinstance(values[0], list | tuple) else values)
        )
    return without_repeats("--vary", axes)


def _key_of_seed(seed: Any) -> jax.Array:
    if count("seed", seed, minimum=0) >= SEED_LIMIT:
        raise ValueError(f"seed must be below 2**32, got {seed}")
    return jax.random.key(int(seed))


def _parse_noise(value: Any) -> Any:
    """The `Noise` of a text such as gaussian(0.5) or student(3,scale=0.1). Any other value stays as it is."""
    if not (call := isinstance(value, str) and re.fullmatch(r"(\w+)\s*\((.*)\)", value)):
        return value
    valid = factories(rg.noise)
    name = one_of("noise", call[1].lower(), valid)
    return Spec("noise", name, valid[name], call[2]).build()


def _parse_arguments(listed: str) -> Iterator[tuple[str, Any]]:
    """Yield the name, which may be empty, and the value of each argument in a list that commas separate.

    A comma inside brackets or quotes does not separate arguments.
    """
    items, depth = [""], 0
    for token in re.findall(r"""(?<!\w)(?:'[^']*'|"[^"]*")|.""", listed, re.DOTALL):
        depth += (token in "([{") - (token in ")]}")
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    for item in filter(str.strip, items):
        named = re.fullmatch(r"\s*([\w-]+)\s*=(.*)", item, re.DOTALL)
        yield (named[1], typed_value(named[2].strip())) if named else ("", typed_value(item.strip()))


def typed_value(text: str) -> Any:
    """A number, boolean, list or mapping if the text is one, and otherwise the text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except (ValueError, SyntaxError):
        return text
