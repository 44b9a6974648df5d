"""The class of all bounds, and the helpers with which a bound refuses an MDP that breaks its assumptions."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.exact.graph import Kind, classify
from jaxregret.model.mdp import MDP, require_mdp, reward_width
from jaxregret.model.validation import floats
from jaxregret.noise import Noise
from jaxregret.settings.setting import Problem, Setting, mdp_of

Side = Literal["upper", "lower"]
Constant = Literal["explicit", "asymptotic", "rate"]

_CONSTANTS = {"explicit": "explicit constant", "asymptotic": "in the limit only", "rate": "rate only"}


class Bound:
    """A regret bound: a function `bound(mdp, horizon, **options)`, with attributes that say what it claims.

    The horizon is a number or an array. The result has the MDP's batch axes and then the horizon's. An MDP that breaks
    the bound's assumptions raises a ValueError with the reason. If such an MDP is traced, the bound and its derivatives
    are NaN instead.

    Attributes:
        title: a short name, for a legend.
        side: "upper" or "lower".
        constant: "explicit" if the formula holds as it stands, "asymptotic" if its constant is exact only as T → ∞,
            and "rate" if an unknown factor has been set to 1, so that only the shape means anything.
        quantity: what is bounded: "regret", in the MDP's reward units, or a count of "epochs" or "steps".
        tuned: whether the learner must be tuned to the horizon, so that the bound holds at the end of a run alone.

    >>> import jaxregret as rg
    >>> rg.bounds.ucrl2.label
    'UCRL2: upper bound, explicit constant'
    >>> rg.bounds.ucrl2(rg.envs.gadget(), [100, 1000]).shape  # a value for each horizon
    (2,)
    """

    def __init__(
        self,
        formula: Callable[..., jax.Array],
        title: str,
        side: Side,
        constant: Constant,
        quantity: str,
        tuned: bool = False,
        setting: type[Setting] | None = None,
    ) -> None:
        functools.update_wrapper(self, formula)
        self._formula, self.title, self.side, self.constant, self.quantity = formula, title, side, constant, quantity
        self.tuned, self._setting = tuned, setting

    def __call__(self, mdp: Problem, horizon: Any, **options: Any) -> jax.Array:
        if self._setting and not isinstance(mdp, self._setting):
            raise TypeError(f"the bound of {self.title} is for {self._setting.__name__}(...), got {mdp!r}")
        model, times = mdp_of(mdp) if self._setting else require_mdp(mdp), floats("horizon", horizon)
        if not is_traced(times) and not (is_valid := (times >= 1) & (times < np.inf)).all():
            raise ValueError(f"horizon must be finite and at least 1, got {times[~is_valid][0]:g}")

        if self.side == "upper" and self.quantity != "epochs" and isinstance(model.noise, Noise):
            raise ValueError(f"{self.title} is for rewards within their range, and those of {mdp!r} are unbounded")

        # This sum makes a NaN bound's derivatives NaN too, even in numbers of the MDP that the formula does not read.
        anchor = (model.probabilities + model.rewards).reshape(*mdp.batch_shape, -1).sum(-1) + mdp.reward_range.sum(-1)

        def at(time: jax.Array) -> jax.Array:
            value = self._formula(mdp, time, **options)
            is_refused = jnp.isnan(value) | jnp.isnan(anchor) | ~(time >= 1)
            return value + jnp.where(is_refused, jnp.nan, 0) * (anchor + time)

        return jax.vmap(at, out_axes=-1)(times.ravel()).reshape(mdp.batch_shape + times.shape)

    @property
    def label(self) -> str:
        """The title, the side and the kind of constant."""
        return f"{self.title}: {self.side} bound, {_CONSTANTS[self.constant]}"

    def __repr__(self) -> str:
        statement = (self.__doc__ or "").split("\n\n")[0].strip()
        return f"{self.label}, on {self.quantity}\n{statement}"


def bound(
    title: str,
    side: Side,
    constant: Constant,
    quantity: str = "regret",
    *,
    tuned: bool = False,
    setting: type[Setting] | None = None,
) -> Callable[[Callable[..., jax.Array]], Bound]:
    """Turn a formula into a `Bound`. The formula takes an MDP or a batch, and one time."""
    return lambda formula: Bound(formula, title, side, constant, quantity, tuned, setting)


def assume(holds: jax.Array, needs: str, found: Callable[[tuple[int, ...]], str]) -> jax.Array:
    """Return a factor that is 1 where an assumption holds and NaN elsewhere.

    If the assumption fails and is not traced, raise an error instead.
    """
    if not is_traced(holds) and not np.all(holds):
        index = tuple(map(int, np.argwhere(~np.asarray(holds))[0]))
        which = f"MDP {', '.join(map(str, index))} of the batch" if index else "this MDP"
        raise ValueError(f"the bound needs {needs}, but {which} {found(index)}")
    return jnp.where(holds, 1, jnp.nan)


def assume_kind(mdp: MDP, needed: Kind) -> jax.Array:
    kind = classify(mdp)
    needs = {
        Kind.ERGODIC: "an ergodic MDP, in which every policy reaches every state",
        Kind.COMMUNICATING: "a communicating MDP, whose diameter is finite",
    }
    return assume(kind >= needed, needs[needed], lambda index: f"is {Kind(int(kind[index])).label}")


def reward_unit(mdp: Problem) -> jax.Array:
    """R, the width of the reward range. The papers take it to be 1."""
    return reward_width(mdp)


def log_time(time: jax.Array) -> jax.Array:
    """Return log T, but at least log 2, so that an upper bound is not 0 at T = 1."""
    return jnp.log(jnp.maximum(time, 2))


def at_least_one(time: jax.Array) -> jax.Array:
    """A hitting time, raised to at least 1. An MDP of one state has a time of 0, which must not make a bound 0."""
    return jnp.where(time < 1, 1, time)
