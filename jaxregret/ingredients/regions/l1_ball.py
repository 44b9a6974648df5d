"""Balls in the L1 norm."""

import jax
import jax.numpy as jnp

from jaxregret.core.tables import row_sum
from jaxregret.ingredients.experience import Rows
from jaxregret.ingredients.regions.ranking import least_drop
from jaxregret.ingredients.regions.region import Leeway, Region, dense, require_center_and_radius, slack


class L1Ball(Region):
    """The distributions within an [S, A] L1 distance of a centre. A centre of all zeros allows any distribution.

    The optimum moves half the radius from the worst successors to the best of all states.
    """

    center: Rows
    radius: jax.Array

    def __post_init__(self) -> None:
        require_center_and_radius(self)

    def maximize(self, values: jax.Array) -> jax.Array:
        successors, probabilities = self.center
        kept = jnp.where(row_sum(probabilities) > 0, jnp.maximum(1 - self.radius / 2, 0), 0)
        top = values.max()
        return top - least_drop(top - values, successors, probabilities, kept)

    def contains(self, transitions: jax.Array) -> jax.Array:
        return self.leeway(transitions).margin >= -slack()

    def leeway(self, transitions: jax.Array) -> Leeway:
        is_free = (self.center.probabilities == 0).all(-1)
        margin = self.radius - abs(transitions - dense(self.center)).sum(-1)
        return Leeway(jnp.where(is_free, jnp.inf, margin), jnp.where(is_free, 1, self.radius))
