"""Refuses a user's class with a misspelt method, which the engine would otherwise never call."""

import contextlib
import difflib
import functools
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

from jaxregret.core.own_code import is_ours, users_parts


class MisspeltError(TypeError):
    """A user's class has a method that nothing calls, and whose name resembles a method of its protocol."""


def refuse_misspelt(tree: Any, base: type, protocol: Mapping[str, str]) -> None:
    """Raise a MisspeltError if a user's subclass of `base` in the tree has a misspelt method.

    `protocol` maps the name of each method to the wrong names that people try for it.
    """
    for cls in (type(part) for part in users_parts(tree) if isinstance(part, base)):
        theirs = {name: x for each in cls.__mro__[::-1] if not is_ours(each) for name, x in vars(each).items()}
        inherited = {name for each in cls.__mro__ if is_ours(each) for name in vars(each)}
        called = set(_names_used(list(theirs.values()), set()))
        for name, method in theirs.items():
            if not inspect.isfunction(method) or name.startswith("_") or name in inherited | called:
                continue
            if (meant := _intended_method(name, method, protocol)) and meant not in theirs:
                raise MisspeltError(
                    f"{cls.__name__} has no {meant} of its own, and the engine never calls its {name}: name it "
                    f"{meant}({', '.join(inspect.signature(getattr(base, meant)).parameters)}). "
                    f"If it is a helper for use elsewhere, name it _{name}"
                )


def _intended_method(name: str, method: Any, protocol: Mapping[str, str]) -> str | None:
    if inspect.unwrap(method).__code__.co_argcount < 2:  # every method of a protocol takes an argument besides self
        return None
    tried = {other: meant for meant, others in protocol.items() for other in others.split()}
    return tried.get(name.lower()) or next(iter(difflib.get_close_matches(name.lower(), protocol, 1, 0.75)), None)


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code names, and its string constants, which `getattr` may take."""
    yield from code.co_names
    for constant in code.co_consts:
        yield from names_in(constant) if isinstance(constant, CodeType) else [constant] * isinstance(constant, str)


def function_of(member: Any) -> Any:
    """The plain function behind a property, a decorator or `jax.jit`, or else None."""
    member = member.fget if isinstance(member, property) else member
    member = member.func if isinstance(member, functools.cached_property | functools.partialmethod) else member
    member = inspect.unwrap(getattr(member, "__func__", member))
    return member if inspect.isfunction(member) else None


def closure_of(function: Any) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            yield cell.cell_contents


def _names_used(members: list[Any], seen: set[Any]) -> Iterator[str]:
    """The names that these functions use, and those used by the functions of their own module that they call."""
    for function in filter(None, map(function_of, members)):
        if function not in seen:
            seen.add(function)
            yield from (names := list(names_in(function.__code__)))
            outside = [*map(function.__globals__.get, names), *closure_of(function)]
            yield from _names_used(
                [x for x in outside if callable(x) and getattr(x, "__module__", 0) == function.__module__], seen
            )
