"""The base of every part that a learner is made of."""

import abc
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax

from jaxregret.core.checks import Number, is_traced
from jaxregret.core.own_code import is_ours
from jaxregret.core.pytree import PyTree
from jaxregret.ingredients.experience import Experience


class Ingredient(PyTree):
    """A part of a learner. It is a frozen pytree of its arguments, and its methods are pure and written for one run."""

    @property
    def knows(self) -> tuple[str, ...]:
        """The facts that the ingredient reads from `experience.known`: by default, all those that its parts read."""
        return tuple(sorted({fact for part in _parts(self) for fact in part.knows}))

    @property
    def _allowed_noise(self) -> Number:
        """The largest sub-Gaussian scale of a `Noise` that its guarantee covers, as a share of the reward range."""
        allowed = [part._allowed_noise for part in _parts(self)]
        return math.inf if is_traced(allowed) else min(allowed, default=math.inf)


def _parts(ingredient: Ingredient) -> list[Ingredient]:
    return [part for part in vars(ingredient).values() if isinstance(part, Ingredient)]


def require_shape(makers: tuple[Any, ...], what: str, compute: Callable[[], Any], *shapes: tuple[int, ...]) -> None:
    """Refuse a result of a user's ingredient that has none of these shapes, since it could broadcast without an error.

    `makers` are the objects that computed it. If all of them are built in, nothing is traced and chex is not imported.
    """
    if not (names := [type(maker).__name__ for maker in makers if not is_ours(type(maker))]):
        return
    import chex

    found = jax.eval_shape(compute)
    if not isinstance(found, jax.ShapeDtypeStruct):
        raise TypeError(f"{names[0]} must give {what} as one array, got {type(found).__name__}")
    try:
        chex.assert_shape(found, next((shape for shape in shapes if len(shape) == found.ndim), shapes[0]))
    except AssertionError:
        wanted = " or ".join(map(str, shapes))
        raise TypeError(f"{names[0]} must give {what} of shape {wanted}, got {found.shape}") from None


class WithMemory(Ingredient, abc.ABC):
    """A second base class for a confidence set, reward bound, epoch rule or planner that remembers between plans.

    In a `ModelBased` learner, all its methods then find that memory in `self.memory`.

    >>> import jaxregret as rg
    >>> import jax.numpy as jnp
    >>> class NeverRising(rg.ingredients.HoeffdingRewards, rg.ingredients.WithMemory):
    ...     def init_memory(self, experience):
    ...         return jnp.ones(experience.mask.shape)
    ...
    ...     def update_memory(self, experience, plan):
    ...         return jnp.minimum(self.memory, super().__call__(experience))
    ...
    ...     def __call__(self, experience):
    ...         return self.memory
    """

    _: dataclasses.KW_ONLY
    memory: Any = None

    @abc.abstractmethod
    def init_memory(self, experience: Experience) -> Any:
        """The memory before the first plan: a pytree of arrays whose shapes never change."""

    @abc.abstractmethod
    def update_memory(self, experience: Experience, plan: Any) -> Any:
        """The next memory. It is called at the start of each epoch, just before the ingredient is used.

        An epoch rule gets the new `Plan`. Any other ingredient gets the previous plan, which at first is all zeros.
        """
