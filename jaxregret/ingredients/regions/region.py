"""The base class of regions, and the region that holds a single distribution for each pair."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import require_part
from jaxregret.core.derivatives import snap
from jaxregret.core.pytree import PyTree
from jaxregret.core.tables import gather, row_sum
from jaxregret.ingredients.regions.ranking import ranked
from jaxregret.ingredients.rows import Blocks, Rows


def slack() -> float:
    """A tolerance above the rounding of a probability. In double precision it is far below a radius at 1e15 visits."""
    return 1e-12 if jax.enable_x64.value else 1e-6


class Leeway(NamedTuple):
    """How far inside its set each pair's row lies, and half of a bound on that set's width in L1."""

    margin: jax.Array
    radius: jax.Array


class Region(PyTree, abc.ABC):
    """A set of distributions over next states for each pair (s, a).

    >>> import jaxregret as rg
    >>> import jax.numpy as jnp
    >>> gadget = rg.envs.gadget(0.25, 0.25)
    >>> center = rg.ingredients.Rows(gadget.successors, gadget.probabilities)
    >>> region = rg.ingredients.L1Ball(center, radius=jnp.full((2, 2), 0.25))
    >>> region.contains(rg.envs.gadget(0.25, 0).transitions).tolist()  # the two gadgets differ by 0.5 in one row
    [[True, False], [True, True]]
    """

    _is_posterior_draw = False

    @abc.abstractmethod
    def maximize(self, values: jax.Array) -> jax.Array:
        """[S, A] the largest q·values over the distributions q in each pair's set, given [S] values."""

    def _for_sweeps(self) -> "Region":
        """A region with the same `maximize`, in which the work that does not depend on the values is already done."""
        return self

    def maximizer(self, values: jax.Array) -> jax.Array:
        """[S, A, S] a distribution in each pair's set that attains `maximize`.

        By default it is the derivative of `maximize` in the values (Danskin's theorem), with rounding errors set to 0.
        """
        span = values.max() - values.min()
        values = (values - values.min()) / jnp.where(span > 0, span, 1)
        # There is no derivative where values tie, so they are moved apart by a few roundings.
        values += 4 * jnp.finfo(values.dtype).eps * ranked(values)[0]
        derivative = jax.jacfwd(self.maximize)(values)
        transitions = snap(derivative, derivative < slack(), 0)
        return transitions / transitions.sum(-1, keepdims=True)

    def contains(self, transitions: jax.Array) -> jax.Array:
        """[S, A] whether each row of dense [S, A, S] transitions lies in its set."""
        raise NotImplementedError(f"{type(self).__name__} does not define `contains`")

    def leeway(self, transitions: jax.Array) -> "Leeway":
        """How much room the sets leave around dense [S, A, S] transitions. By default, judged entry by entry."""
        singles = jnp.eye(len(transitions))
        extremes = jax.vmap(self.maximize, out_axes=2)(jnp.concatenate([singles, 1 - singles]))
        upper, lower = extremes[..., : len(singles)], 1 - extremes[..., len(singles) :]
        below = jnp.where(lower > slack(), transitions - lower, jnp.inf)
        above = jnp.where(upper < 1 - slack(), upper - transitions, jnp.inf)
        return Leeway(jnp.minimum(below, above).min(-1), jnp.maximum(upper - lower, 0).sum(-1) / 2)


class InBlocks(Region):
    """A region that consists of one region for each block of rows. `rows.py` explains the blocks."""

    blocks: Blocks

    def maximize(self, values: jax.Array) -> jax.Array:
        return self.blocks.map(lambda region: region.maximize(values)).joined()


def require_center_and_radius(region: Any) -> None:
    require_part(
        region, "center", Rows, "successor lists, such as experience.empirical or Rows(successors, probabilities)"
    )
    if callable(radius := getattr(region, "radius", None)):
        raise TypeError(
            f"the radius of {type(region).__name__} must be an [S, A] array, got {radius!r}. To make a region from "
            "the experience in each epoch, subclass ConfidenceSet"
        )


class Point(Region):
    """One distribution for each pair."""

    center: Rows

    def __post_init__(self) -> None:
        require_center_and_radius(self)

    def maximize(self, values: jax.Array) -> jax.Array:
        top = values.max()
        return top - row_sum(self.center.probabilities * gather(top - values, self.center.successors))

    def maximizer(self, values: jax.Array) -> jax.Array:
        return self.center.dense()

    def contains(self, transitions: jax.Array) -> jax.Array:
        return (abs(transitions - self.center.dense()) <= slack()).all(-1)
