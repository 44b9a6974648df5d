"""Families of learners and environments: a grid over a function's arguments, and a fresh MDP for each seed."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from jaxregret.core.checks import one_of
from jaxregret.core.own_code import is_ours, never_stale, trace_anew
from jaxregret.settings.setting import Problem, require_problem


@dataclasses.dataclass(frozen=True)
class Varied:
    factory: Callable[..., Any]
    axes: dict[str, list[Any]]

    @classmethod
    def of(cls, entry: Any) -> "Varied":
        """A grid as it is, or a single learner or environment as a grid with no axes."""
        return entry if isinstance(entry, cls) else cls(lambda: entry, {})


def vary(factory: Callable[..., Any], /, **arguments: Any) -> Varied:
    """A grid of learners or of environments, for `study`. Each argument given as a list becomes a dimension.

    Other arguments are passed as they are; fix one that is itself a list with `functools.partial`.
    Points that differ only in numbers, and not in sizes, share one compilation.
    Each learner may have its own values. The dimension then has them all, and a learner runs only its own.

    >>> import jaxregret as rg
    >>> rg.vary(rg.learners.ucrl2, delta=[0.01, 0.1], scale=0.5).axes
    {'delta': [0.01, 0.1]}
    """
    if not callable(factory):
        raise TypeError(f"vary takes a function, such as learners.ucrl2 without brackets, got {factory!r}")
    parameters = inspect.signature(factory).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in arguments:
            one_of("argument", name, parameters)
    lists = list | tuple | range | np.ndarray | jax.Array
    axes = {name: _axis(name, value) for name, value in arguments.items() if isinstance(value, lists) and name != "key"}
    fixed = {name: value for name, value in arguments.items() if name not in axes}
    return Varied(functools.partial(factory, **fixed), axes)


def _axis(name: str, values: Any) -> list[Any]:
    listed = [value.item() if getattr(value, "ndim", None) == 0 else value for value in values]
    if not listed or not any(all(isinstance(value, kind) for value in listed) for kind in (int | float, str)):
        raise ValueError(f"the values of {name} must be all numbers or all strings, and at least one, got {values!r}")
    if len(set(listed)) < len(listed):
        raise ValueError(f"the values of {name} repeat: {values!r}")
    return listed


@dataclasses.dataclass(frozen=True, eq=False)
class Fresh:
    factory: Callable[..., Problem]
    arguments: dict[str, Any]

    def __call__(self, key: jax.Array) -> Problem:
        """The MDP of the run that has this key."""
        factory = self.factory if is_ours(self.factory) else never_stale(self.factory)
        return require_problem(factory(jax.random.fold_in(key, 0), **self.arguments))

    @functools.cached_property
    def example(self) -> Problem:
        draw = functools.partial(self, jax.random.key(0))
        return draw() if is_ours(self.factory) else trace_anew(draw, "the function given to fresh")

    @property
    def _identity(self) -> Hashable:
        """Equal values share a compilation. A user's function never does, since it may read globals that changed."""
        if is_ours(self.factory) and all(isinstance(value, int | float | str) for value in self.arguments.values()):
            return self.factory, frozenset(self.arguments.items())
        return id(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fresh) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


def fresh(factory: Callable[..., Problem], /, **arguments: Any) -> Fresh:
    """An environment for `study` that draws a new MDP for each seed, so that the mean regret is the Bayesian regret.

    Seed n gets `factory(jax.random.fold_in(jax.random.key(n), 0), **arguments)`, the same for every learner.
    The factory must be traceable, as `envs.garnet` and `envs.dirichlet` are.

    >>> import jaxregret as rg
    >>> garnets = rg.fresh(rg.envs.garnet, states=5, actions=3)  # give it to `study` in place of an MDP
    >>> garnets.arguments
    {'states': 5, 'actions': 3}
    """
    if not callable(factory):
        raise TypeError(f"fresh takes a function of a key, such as envs.garnet without brackets, got {factory!r}")
    if is_ours(factory) and "key" not in inspect.signature(factory).parameters:
        raise TypeError(f"{factory.__name__} takes no key, so there is nothing to draw: call it, without fresh")
    return Fresh(factory, arguments)
