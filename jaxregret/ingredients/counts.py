"""A run's history as integer counts, which have no rounding errors. Experience and regret are derived from them."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxregret.core.pytree import PyTree, static
from jaxregret.core.sums import RunningSum
from jaxregret.core.tables import add_at, read, row_sum, write
from jaxregret.ingredients.experience import Experience, Known
from jaxregret.ingredients.rows import Layout
from jaxregret.settings.setting import Position

_PADDED = Layout()


class Outcome(NamedTuple):
    """The result of one step. Rewards are on the scale [0, 1], except `earned`, which is in the MDP's units.

    Attributes:
        slot: which of the pair's slots was drawn.
        paid: for a Bernoulli reward, 1 or 0.
        deviation: for any other random reward, the reward minus its slot's mean.
    """

    slot: jax.Array
    next_state: jax.Array
    reward: jax.Array
    paid: jax.Array | None = None
    deviation: jax.Array | None = None
    earned: Any = None


class Counts(PyTree):
    """How often each pair was played and each slot drawn, and what they paid. A leading axis may go over phases.

    Rewards are kept relative to a centre for each slot, so a reward that never varies has no rounding error.

    Attributes:
        visits: [S, A] plays of each pair.
        outcomes: draws of each slot. With Bernoulli rewards a last axis tells the unpaid from the paid.
        sums: with other random rewards, two `RunningSum`s for each slot: of their deviations from the centre, and of
            the squares of those. They share one table, since XLA would copy two tables that are updated together.
        first_rewards: the centres, where no MDP gives the slots' mean rewards.
        rewards: the kind of reward that each slot pays: "constant", "bernoulli", "noisy", "discrete" or "arbitrary".
            For the last two kinds, the first sum is of the rewards themselves. Two pairs with the same history then
            have exactly the same mean, so that their tie is broken at random.
    """

    visits: jax.Array
    outcomes: jax.Array
    sums: Any
    first_rewards: Any
    rewards: str = static()

    @classmethod
    def empty(cls, slots: tuple[int, ...], rewards: str, pairs: tuple[int, ...] | None = None) -> Self:
        return cls(
            jnp.zeros(pairs or slots[:-1], int),
            jnp.zeros((*slots, 2) if rewards == "bernoulli" else slots, int),
            None if rewards in ("constant", "bernoulli") else jnp.zeros((*slots, 4)),
            jnp.zeros(slots) if rewards == "arbitrary" else None,
            rewards,
        )

    @property
    def sums_rewards(self) -> bool:
        return self.rewards in ("discrete", "arbitrary")

    @property
    def moves(self) -> jax.Array:
        """The draws of each slot."""
        return row_sum(self.outcomes) if self.rewards == "bernoulli" else self.outcomes

    def add(
        self,
        state: ArrayLike,
        action: ArrayLike,
        outcome: Outcome,
        times: jax.Array | int = 1,
        layout: Layout = _PADDED,
        *phase: ArrayLike,
    ) -> Self:
        """Count a step. With `times=0` nothing changes, and with `times=-1` the step is taken back."""
        slot, deviation = (*phase, *layout.place(state, action, outcome.slot)), outcome.deviation
        entry = slot if outcome.paid is None else (*slot, outcome.paid)
        # This is read before the update, since reading it afterwards would make a kernel copy the table.
        is_first = self.first_rewards is not None and read(self.outcomes, *slot) == 0
        counts = self.replace(  # either table may be None in the loop of committed steps
            visits=jax.tree.map(lambda table: add_at(table, *phase, state, action, by=times), self.visits),
            outcomes=jax.tree.map(lambda table: add_at(table, *entry, by=times), self.outcomes),
        )
        if self.first_rewards is not None:
            first = jnp.where(is_first, outcome.reward, read(self.first_rewards, *slot))
            counts = counts.replace(first_rewards=write(self.first_rewards, *slot, value=first))
            deviation = outcome.reward - first
        if self.sums is None or deviation is None:
            return counts
        summand = outcome.reward if self.sums_rewards else deviation
        amounts = (jnp.where(times, times * each, 0) for each in (summand, deviation**2))
        return counts.replace(sums=write(self.sums, *slot, value=added(read(self.sums, *slot), *amounts)))

    def reward_sums(self, centres: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Three sums for each slot: of its rewards, of their deviations from its centre, and of those squared."""
        at_centres = self.moves * centres
        if self.sums is None:
            return at_centres, jnp.zeros(()), jnp.zeros(())
        total, squares = self.sums[..., 0], self.sums[..., 2]
        if not self.sums_rewards:
            return at_centres + total, total, squares
        return jnp.where(squares > 0, total, at_centres), jnp.where(squares > 0, total - at_centres, 0), squares

    def recentred(self, old: jax.Array, new: jax.Array) -> Self:
        """The same counts, with the sums of deviations taken from the `new` centres in place of the `old` ones."""
        if self.sums is None:
            return self
        shift, deviations = old - new, self.reward_sums(old)[1]
        shifts = self.moves * shift
        return self.replace(sums=added(self.sums, shifts * (not self.sums_rewards), shift * (2 * deviations + shifts)))

    def since(self, earlier: Self) -> Self:
        """The counts of the steps that came after the `earlier` counts. Both must have the same centres."""
        more = jax.tree.map(jnp.subtract, self, earlier)
        return more if self.sums is None else more.replace(sums=added(more.sums, jnp.zeros(()), jnp.zeros(())))

    def experience(
        self,
        position: Position,
        mask: jax.Array,
        successors: jax.Array,
        known: Known,
        means: Any = None,
        layout: Layout = _PADDED,
    ) -> Experience:
        """What a learner sees, given the slots' successors and, unless the rewards are arbitrary, their means."""
        seen = self.statistics(successors, means, layout)
        clocks = {"episode_start": position.episode_start, "episodes": position.episodes}
        experience = Experience(position.steps, position.state, mask, **seen, known=known, **clocks)
        return experience._with_observed(layout.rows(jnp.where(self.moves > 0, successors, 0), self.moves))

    def statistics(self, successors: jax.Array, means: Any, layout: Layout = _PADDED) -> dict[str, jax.Array]:
        """The fields of an `Experience` that come from the counts."""
        moves, samples, draws = self.moves, jnp.maximum(self.visits, 1), jnp.maximum(self.moves, 1)
        if self.rewards == "bernoulli":
            mean, slot_mean = layout.row_sum(self.outcomes[..., 1]) / samples, self.outcomes[..., 1] / draws
            variance, slot_variance = mean * (1 - mean), slot_mean * (1 - slot_mean)
        else:
            centres = means if self.first_rewards is None else self.first_rewards
            earned, sums, squares = self.reward_sums(centres)
            mean = layout.row_sum(earned) / samples
            slot_mean = jnp.where((squares > 0) | (moves == 0), earned / draws, centres)
            offsets = centres - layout.for_slots(mean)
            variance = jnp.maximum(layout.row_sum(moves * offsets**2 + 2 * offsets * sums + squares) / samples, 0)
            slot_variance = jnp.maximum(squares / draws - (sums / draws) ** 2, jnp.zeros(moves.shape))
        by_slot = {"successors": jnp.where(moves > 0, successors, 0), "moves": moves}
        by_slot |= {"move_reward_mean": slot_mean, "move_reward_variance": slot_variance}
        by_pair = {"visits": self.visits, "reward_mean": mean, "reward_variance": variance}
        return by_pair | {name: layout.padded(table) for name, table in by_slot.items()}


def added(sums: jax.Array, first: jax.Array, squares: jax.Array) -> jax.Array:
    """Add an amount to each of the two running sums that `Counts.sums` keeps for a slot."""
    one = RunningSum(sums[..., 0], sums[..., 1]).add(amount=first)
    other = RunningSum(sums[..., 2], sums[..., 3]).add(amount=squares)
    return jnp.stack([one.total, one.remainder, other.total, other.remainder], -1)


class CountsByStage(PyTree):
    """Counts with a leading axis for the stages. Statistics are computed only for the rows that are asked for.

    Attributes:
        successors: those of the slots, which all stages share.
        means: the slots' mean rewards, with a leading axis of length H or 1.
    """

    counts: Counts
    successors: jax.Array
    means: jax.Array
    layout: Layout = _PADDED

    @property
    def length(self) -> int:
        return len(self.counts.visits)

    def visits(self, stage: ArrayLike, state: ArrayLike, action: ArrayLike) -> jax.Array:
        return read(self.counts.visits, stage, state, action)

    def statistics(self, stage: ArrayLike | None = None, state: ArrayLike | None = None) -> dict[str, jax.Array]:
        """The `Counts.statistics` of all stages as [H, S, A, ...], or of one stage, or of one stage and state."""
        if stage is None:
            means = jnp.broadcast_to(self.means, (self.length, *self.means.shape[1:]))
            return jax.vmap(lambda counts, means: counts.statistics(self.successors, means, self.layout))(
                self.counts, means
            )
        counts, means = jax.tree.map(lambda table: read(table, stage), (self.counts, self.means))
        if state is None:
            return counts.statistics(self.successors, means, self.layout)
        by_slot = jax.tree.map(self.layout.padded, (counts.replace(visits=None), self.successors, means))
        row, successors, means = jax.tree.map(lambda table: read(table, state)[None], by_slot)
        tables = row.replace(visits=read(counts.visits, state)[None]).statistics(successors, means)
        return {name: table[0] for name, table in tables.items()}
