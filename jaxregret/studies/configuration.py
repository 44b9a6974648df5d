"""MDPs, learners and measures as JSON and back, so that a result says what produced it and can be run again."""

import dataclasses
import hashlib
import importlib
import json
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret import envs
from jaxregret.core.own_code import is_ours
from jaxregret.core.pytree import PyTree
from jaxregret.engine.measures import FunctionMeasure
from jaxregret.model.mdp import MDP
from jaxregret.model.tables import FLOATS
from jaxregret.studies.families import Fresh

# A class and its fields are stored by name, so a rename needs an entry in `migrations.REPLACED_CLASSES`.
# A field that a released class has gained is stored only if it is not at its default, so that older texts stay valid.
_ADDED_FIELDS = {"MDP.outcomes", "MDP.ends", "MDP.end_labels", "Changing.late_times"}
_ADDED_FIELDS |= {"UCB1.sigma", "UCBVI.clip", "GreedyUCBVI.clip", "OptimisticQ.bonus", "MVP.bonus", "EBSSP.bonus"}
_ADDED_FIELDS |= {"ValueLoss.unit_means", "ValueLoss.width", "DirichletPosterior.scale", "BetaPosterior.scale"}
_ADDED_FIELDS |= {f"{x}.scale" for x in ("Thompson", "NormalPriorThompson", "BayesUCB", "IMED", "ImedRL", "TsallisINF")}
DROPPED_FIELD = "code digest"  # it is read and skipped, and counts in no digest
# In a learner's configuration, this key says that its runs leapt. No field can have its name.
_LEAPS = "runs leap"
_NEVER_STORED = ("_remainders", "_unlisted")  # an MDP is stored with its whole numbers, and only if it can be run
DIGEST_LENGTH = 16


def as_json(part: Any) -> str:
    return json.dumps(_as_plain_data(part), separators=(",", ":"))


def as_rounded(configuration: str) -> str:
    """An environment's configuration with its MDP's numbers rounded to float32, and without its ends."""

    def rounded(plain: dict[str, Any]) -> dict[str, Any]:
        if plain.get("type") not in ("MDP", "Outcomes"):
            return plain
        plain = {name: value for name, value in plain.items() if name not in ("ends", "end_labels")}
        tables = {name: plain[name] for name in FLOATS if isinstance(plain.get(name), list)}
        return plain | {name: np.array(table, np.float32).tolist() for name, table in tables.items()}

    return json.dumps(json.loads(configuration, object_hook=rounded), separators=(",", ":"))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def settings_digest(configuration: str) -> str:
    return digest(re.sub(rf',"{DROPPED_FIELD}":"\w+"', "", configuration))


def marked_as_leaping(configuration: str) -> str:
    return f'{configuration[:-1]},"{_LEAPS}":true}}'


def leaps(configuration: str) -> bool:
    return configuration.endswith(f'"{_LEAPS}":true}}')


def is_of_fresh(configuration: str) -> bool:
    return configuration.startswith('{"type":"Fresh"')


def _as_plain_data(part: Any) -> Any:
    if isinstance(part, Fresh):
        # A name does not tell two functions apart, but what they draw does.
        example = as_json(part.example)
        example = digest(example if jax.enable_x64.value else as_rounded(example))
        return {
            "type": "Fresh",
            "factory": _name(part.factory),
            "arguments": _as_plain_data(part.arguments),
            "example": example,
        }
    if isinstance(part, FunctionMeasure):
        return {"type": "function", "name": _name(part.function)}
    if isinstance(part, MDP):
        part = part._restored()
    if dataclasses.is_dataclass(part):
        plain = {"type": _name(type(part))}
        for name, field in _stored_fields(type(part)).items():
            value = _as_plain_data(getattr(part, name))
            is_added = any(f"{_name(cls)}.{name}" in _ADDED_FIELDS for cls in type(part).__mro__)
            if not is_added or value not in (None, field.default):
                plain[name] = value
        return plain
    if isinstance(part, dict):
        return {str(name): _as_plain_data(value) for name, value in part.items()}
    if isinstance(part, tuple | list):
        return [_as_plain_data(value) for value in part]
    if hasattr(part, "dtype"):
        return np.asarray(part).tolist()
    if part is None or isinstance(part, str | int | float):
        return part
    return {"type": "function", "name": _name(part)} if callable(part) else repr(part)


def _name(definition: Any) -> str:
    """The stored name of a class or function. Those of jaxregret have no module, so they can move between files."""
    name, module = getattr(definition, "__name__", type(definition).__name__), getattr(definition, "__module__", "")
    return name if is_ours(definition) else f"{module}.{name}"


def _stored_fields(cls: Any) -> dict[str, dataclasses.Field]:
    return {field.name: field for field in dataclasses.fields(cls) if field.name not in _NEVER_STORED}


def from_json(text: str) -> Any:
    """What `as_json` described. It builds only pytree classes that exist already, and imports nothing of a user's."""
    for namespace in ("learners", "measures", "engine.answers", "engine.readings", "settings.adversarial"):
        importlib.import_module(f"jaxregret.{namespace}")
    return _build(json.loads(text), {_name(cls): cls for cls in _subclasses(PyTree)})


def _subclasses(cls: Any) -> Iterator[type]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _build(plain: Any, classes: dict[str, type], *, is_static: bool = False, xp: Any = jnp) -> Any:
    if isinstance(plain, list):
        if is_static or any(isinstance(each, dict) for each in plain):
            return tuple(_build(each, classes, is_static=is_static) for each in plain)
        return xp.asarray(np.asarray(plain))
    if not isinstance(plain, dict):
        return plain
    kind = plain.get("type")
    if not isinstance(kind, str):
        return {name: _build(value, classes) for name, value in plain.items()}
    if kind == "Fresh" and plain["factory"] in envs.__all__:
        return Fresh(getattr(envs, plain["factory"]), plain["arguments"])
    if kind not in classes:
        missing = plain.get("factory") or (plain["name"] if kind == "function" else kind)
        raise ValueError(
            f"the study used {missing}, which is not part of jaxregret. Define such a class before running the study "
            "again, on the command line with --import; for a function, repeat the call or command that ran it"
        )
    fields = _stored_fields(classes[kind])
    if unknown := sorted(plain.keys() - fields.keys() - {"type", DROPPED_FIELD, _LEAPS}):
        raise ValueError(
            f"the study set {', '.join(unknown)} in {kind}, whose fields are now {', '.join(fields) or 'none'}. "
            "Run it with the version of the class, or of jaxregret, that saved it"
        )
    xp = np if kind == "MDP" else xp  # JAX would round its numbers
    arguments = {
        name: _build(plain[name], classes, is_static=bool(field.metadata.get("static")), xp=xp)
        for name, field in fields.items()
        if name in plain
    }
    if kind == "MDP":
        return MDP._of_numbers(**arguments)
    return classes[kind]._of_fields(**arguments)  # type: ignore[attr-defined]
