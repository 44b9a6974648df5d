"""The form in which boxes and L1 balls are maximised: an interval for each entry, with slots on the first axis."""

import operator

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import NARROW, gather, slot_sum
from jaxregret.ingredients.regions.ranking import Ranking
from jaxregret.ingredients.regions.region import Region


class Intervals(Region):
    """A region in which each of the P = S·A rows has a lower end for each state, and some free mass to place.

    The free mass fills the best states first, as far as they have room. Any mass beyond the lower ends and the free
    mass goes to the best state of all.

    Attributes:
        successors: [W, P] the listed states, or None if slot w is state w.
        lower: [W, P] their lower ends, or None for 0.
        room: [W, P] how much of the free mass each takes. In padding it equals `elsewhere`, or 0.
        elsewhere: [P] how much each other state takes, or None for nothing.
        free: [S, A] the free mass.
    """

    successors: jax.Array | None
    lower: jax.Array | None
    room: jax.Array
    elsewhere: jax.Array | None
    free: jax.Array

    def maximize(self, values: jax.Array) -> jax.Array:
        top, free = values.max(), self.free.ravel()
        if self.elsewhere is not None:
            ranking = Ranking.of(top - values, self.successors)
            placed = ranking.least_drop(free, self.elsewhere, self.room - self.elsewhere[None], 0, len(values))
            drop = self.drop_at_lower_ends(ranking) + placed
        elif self.successors is not None and len(self.room) <= NARROW:
            drop = _least_drop_in_narrow_rows(gather(top - values, self.successors), self.room, free)
        else:
            # Until some pair has been played very often, a wide L1 ball holds every distribution.
            def in_listed_states() -> jax.Array:
                return Ranking.of(top - values, self.successors).least_drop(free, 0 * free, self.room, 0, len(values))

            drop = lax.cond((free == 0).all(), lambda: jnp.zeros_like(top * free), in_listed_states)
        return top - drop.reshape(self.free.shape)

    def drop_at_lower_ends(self, ranking: Ranking) -> jax.Array | int:
        return 0 if self.lower is None else slot_sum(operator.mul, self.lower, ranking.slot_drops)


def _least_drop_in_narrow_rows(slot_drops: jax.Array, room: jax.Array, mass: jax.Array) -> jax.Array:
    """Like `Ranking.least_drop`, for rows so narrow that each slot can be compared with all the others.

    Each slot takes the mass that the better slots leave, so no ranking is needed.
    """
    slots, total = list(zip(slot_drops, room, strict=True)), jnp.zeros_like(mass)
    for slot, (drop, own_room) in enumerate(slots):
        left = mass
        for other, (other_drop, other_room) in enumerate(slots):
            if other != slot:
                left -= jnp.where(other_drop <= drop if other < slot else other_drop < drop, other_room, 0)
        total += drop * jnp.clip(left, 0, own_room)
    return total
