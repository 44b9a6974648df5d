"""Frozen dataclasses that JAX can trace, stack and map over."""

import dataclasses
import textwrap
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

from jaxregret.core.own_code import is_ours, keep_methods_fresh

Tree = TypeVar("Tree")

_LINE_WIDTH = 88


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field as a structural choice: it must be hashable, and each new value compiles anew.

    >>> import jaxregret as rg
    >>> import jax
    >>> class Shaped(rg.ingredients.HoeffdingRewards):
    ...     shape: str = rg.ingredients.static(default="root")
    >>> jax.tree.leaves(Shaped(delta=0.1, scale=2.0, shape="log"))  # only the numbers are traced
    [0.1, 2.0]
    """
    return dataclasses.field(default=default, metadata={"static": True})


def static_if_text(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field that holds either the name of a choice, which is static, or numbers, which are traced."""
    return dataclasses.field(default=default, metadata={"static if text": True})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, static_if_text))
class PyTree:
    """A base class that makes each subclass a frozen dataclass whose fields are traced, unless marked `static`."""

    def __init_subclass__(cls) -> None:
        if not is_ours(cls):
            keep_methods_fresh(cls)
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        _register(cls)

    @classmethod
    def _of_fields(cls, **fields: Any) -> Self:
        """Rebuild an instance, for JAX or a saved study. A class with another kind of constructor overrides this."""
        return cls(**fields)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. Nothing is validated."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def __repr__(self) -> str:
        """Show the instance as a call of its constructor, with a line for each field if it is long."""
        fields = [f"{field.name}={getattr(self, field.name)!r}" for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        if len(line := f"{type(self).__name__}({', '.join(fields)})") <= _LINE_WIDTH and "\n" not in line:
            return line
        return "\n".join([f"{type(self).__name__}(", *(textwrap.indent(f"{field},", "    ") for field in fields), ")"])


def _register(cls: Any) -> None:
    """Make a dataclass a pytree whose structure includes its class.

    With `jax.tree_util.register_dataclass`, two classes with the same fields have equal structures, and `jit` then
    sometimes runs the program that it compiled for the other class.
    """
    fixed = [field.name for field in dataclasses.fields(cls) if field.metadata.get("static")]
    traced = [field.name for field in dataclasses.fields(cls) if field.name not in fixed]
    either = [field.name for field in dataclasses.fields(cls) if field.metadata.get("static if text")]

    def flatten(tree: Any) -> tuple[list[Any], tuple]:
        settings = {name: getattr(tree, name) for name in fixed}
        settings |= {name: text for name in either if isinstance(text := getattr(tree, name), str)}
        return [None if name in settings else getattr(tree, name) for name in traced], (cls, *settings.items())

    def flatten_with_keys(tree: Any) -> tuple[list[Any], tuple]:
        children, structure = flatten(tree)
        return list(zip(map(jax.tree_util.GetAttrKey, traced), children, strict=True)), structure

    def unflatten(structure: tuple, children: Any) -> Any:
        return cls._of_fields(**dict(zip(traced, children, strict=True)) | dict(structure[1:]))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def select(condition: jax.Array, new: Tree, old: Tree) -> Tree:
    """Choose the pytree `new` if the scalar condition holds, and otherwise `old`. Shared leaves cost nothing."""
    return jax.tree.map(lambda a, b: b if a is b else jnp.where(condition, a, b), new, old)


def strongly_typed(tree: Tree) -> Tree:
    """The pytree with no weakly typed leaf, such as a Python number, as the state of a loop must be.

    Leaves that are strongly typed already stay the same objects, which `select` relies on.
    """

    def as_strong(leaf: Any) -> jax.Array:
        is_strong = isinstance(leaf, jax.Array) and not jax.typeof(leaf).weak_type
        return leaf if is_strong else jnp.asarray(leaf, jnp.result_type(leaf))

    return jax.tree.map(as_strong, tree)
