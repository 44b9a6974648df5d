"""Unbounded noise on rewards, to pass as `noise=` to an MDP. It is added to the mean reward, and is never clipped."""

import abc
import math
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxregret.core import bits
from jaxregret.core.checks import Number, is_traced, numbers, one_of
from jaxregret.core.pytree import PyTree

__all__ = ["Noise", "gaussian", "student"]

BOUNDED = ("none", "bernoulli", "uniform")
_TEST_DRAWS = 4096


class Noise(PyTree, abc.ABC):
    """A distribution of mean 0, in the MDP's reward units. Subclass it to define noise of your own.

    Each field is one number, or an [S, A] table with a number for each state-action pair.

    >>> import jaxregret as rg
    >>> import jax
    >>> class Laplace(rg.noise.Noise):
    ...     scale: float
    ...
    ...     def draw(self, key):
    ...         return self.scale * jax.random.laplace(key)
    >>> rg.envs.bandit([0.2, 0.8], noise=Laplace(0.5))
    MDP(states=1, actions=2, noise=Laplace)
    """

    @abc.abstractmethod
    def draw(self, key: jax.Array) -> jax.Array:
        """Draw the number to add to one reward. In this method each field holds the value of the played pair."""

    @property
    def subgaussian(self) -> Number:
        """A σ with E exp(λ X) ≤ exp(λ² σ² / 2) for all λ, or inf if none is known."""
        return math.inf


class Gaussian(Noise):
    scale: Number

    def draw(self, key: jax.Array) -> jax.Array:
        exponential, sine = _polar(key)
        return self.scale * jnp.sqrt(2 * exponential) * sine

    @property
    def subgaussian(self) -> Number:
        return self.scale


class Student(Noise):
    df: Number
    scale: Number

    def draw(self, key: jax.Array) -> jax.Array:
        exponential, sine = _polar(key)
        return self.scale * jnp.sqrt(self.df * jnp.expm1(2 * exponential / self.df)) * sine


def _polar(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """An exponential variable and the sine of a uniform angle, for the methods of Box and Muller and of Bailey (1994).

    Unlike JAX's samplers, these reach probabilities of 2**-33 in the tails, and do not change with JAX's version.
    """
    first, second = bits.threefry(bits.as_words(key), 0, 0)
    odd = ((second >> 7) | 1).astype(int) - 2**24  # exactly symmetric, so the mean is exactly 0
    return -jnp.log((first.astype(float) + 0.5) * 2.0**-32), jnp.sin(odd * (math.pi * 2.0**-25))


def gaussian(scale: ArrayLike = 1.0) -> Noise:
    """Normally distributed noise.

    Args:
        scale: the standard deviation, in the MDP's reward units: one number, or an [S, A] table.
    """
    return Gaussian(numbers("scale", scale, "[0, inf)"))


def student(df: ArrayLike, scale: ArrayLike = 1.0) -> Noise:
    """Student's t, which has heavy tails. Its variance is scale²·df / (df − 2) if df > 2, and otherwise infinite.

    Args:
        df: the degrees of freedom, which must exceed 1 for there to be a mean: one number, or an [S, A] table.
        scale: the factor on the variable, in the MDP's reward units: one number, or an [S, A] table.
    """
    return Student(numbers("df", df, "(1, inf)"), numbers("scale", scale, "[0, inf)"))


def require_noise(noise: str | Noise) -> str | Noise:
    if isinstance(noise, Noise):
        return noise
    try:
        return one_of("noise", noise, BOUNDED)
    except ValueError as error:
        raise ValueError(f"{error}, or a Noise such as noise.gaussian(0.5)") from None


def for_each_pair(noise: str | Noise, pairs: tuple[int, ...]) -> str | Noise:
    """The noise with each of its fields as a table of the given shape."""
    if not isinstance(noise, Noise):
        return noise

    def table(path: tuple, value: ArrayLike) -> jax.Array:
        array = jnp.asarray(value, float)
        if array.shape not in ((), pairs[-2:], pairs):
            raise ValueError(
                f"the noise's {path[0].name} must be one number or have shape {pairs[-2:]}, got {array.shape}"
            )
        return jnp.broadcast_to(array, pairs)

    with jax.ensure_compile_time_eval():
        return jax.tree.map_with_path(table, noise, is_leaf=lambda value: isinstance(value, list | tuple))


def warn_unless_mean_is_zero(noise: str | Noise) -> None:
    """Warn if draws of a user's noise do not average 0. Regret uses the MDP's mean rewards, so it would be wrong."""
    if isinstance(noise, str | Gaussian | Student) or is_traced(noise) or is_traced(draws := _test_draws(noise)):
        return
    mean, error = np.mean(draws), np.std(draws) / math.sqrt(_TEST_DRAWS)
    if not abs(mean) <= 6 * error:
        message = f"{type(noise).__name__}.draw must have mean 0, but {_TEST_DRAWS} draws have {mean:.3g} ± {error:.2g}"
        warnings.warn(f"{message}: put the mean into the MDP's rewards", RuntimeWarning, stacklevel=4)


@jax.jit
def _test_draws(noise: Noise) -> jax.Array:
    in_turn = jax.tree.map(lambda table: jnp.resize(table, (_TEST_DRAWS,)), noise)
    draws = jax.vmap(type(noise).draw)(in_turn, jax.random.split(jax.random.key(0), _TEST_DRAWS))
    if draws.ndim > 1:
        raise TypeError(f"{type(noise).__name__}.draw must return one number, got shape {draws.shape[1:]}")
    return draws
