"""The arguments that optimistic learners share: `delta`, `scale` and `bonus`."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import Number, is_traced, number, one_of
from jaxregret.ingredients.bonuses import Backup, Bonus, TheoremBonus
from jaxregret.ingredients.ingredient import require_shape

NamedBonuses = dict[str, type[Bonus]]  # the bonuses that a learner accepts by name, its default first


def checked_radii(delta: Number, scale: Number) -> tuple[Number, Number]:
    return number("delta", delta, "(0, 1)"), number("scale", scale, "[0, inf)")


def refuse_unread(bonus: str, other: str, **settings: tuple[Any, Any]) -> None:
    """Raise if an argument that the bonus ignores differs from its default. Each is given as (value, default)."""
    for name, (value, default) in settings.items():
        if is_traced(value) or np.any(value != default):
            raise ValueError(f'{name} has no effect with bonus="{bonus}": leave it out, or pass bonus="{other}"')


def checked_bonus(bonus: Any, named: NamedBonuses, delta: Number = 0.05, argument: str = "bonus") -> Bonus | str:
    """Check that a user gave a `Bonus` or a valid name. Refuse a δ unless the name is that of a theorem's bonus."""
    if isinstance(bonus, Bonus):
        if is_traced(delta) or np.any(delta != 0.05):
            raise ValueError(f"delta has no effect with bonus={bonus!r}: make it a field of the bonus")
    elif not isinstance(bonus, str):
        hint = f": call it, as in {bonus.__name__}()" if isinstance(bonus, type) and issubclass(bonus, Bonus) else ""
        raise TypeError(f"{argument} must be an ingredients.Bonus or one of {list(named)}, got {bonus!r}{hint}")
    elif not issubclass(named[one_of(argument, bonus, named)], TheoremBonus):
        theorems = (name for name, kind in named.items() if issubclass(kind, TheoremBonus))
        refuse_unread(bonus, next(theorems, ""), delta=(delta, 0.05))
    return bonus


class ScaledBonus(NamedTuple):
    """A learner's bonus, multiplied by its scale.

    Attributes:
        form: the name of the built-in bonus that the formula is an instance of, or else the default name. The rest of
            the learner depends on this name alone, so a user's bonus changes nothing but the formula.
    """

    formula: Bonus
    scale: Number
    form: str

    @classmethod
    def of(cls, bonus: Bonus | str, named: NamedBonuses, scale: Number, delta: Number = 0.05) -> Self:
        if not isinstance(bonus, str):
            forms = [name for name, kind in named.items() if isinstance(bonus, kind)]
            return cls(bonus, scale, (forms or list(named))[0])
        kind = named[bonus]
        return cls(kind(delta, scale), 1, bonus) if issubclass(kind, TheoremBonus) else cls(kind(), scale, bonus)

    def __call__(self, backup: Backup) -> jax.Array:
        bonus = self.formula(backup)
        require_shape((self.formula,), "a bonus", lambda: bonus, backup.samples.shape, ())
        return self.scale * jnp.asarray(bonus)


def posterior_scale(scale: Number) -> Number:
    """Check the `scale` of a posterior. Counts are divided by its square, so it cannot be 0."""
    return number("scale", scale, "[1e-3, 1e3]")
