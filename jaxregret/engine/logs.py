"""Measures that keep a stretch of a run: each of its steps, or each of its epochs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.pytree import PyTree, Tree, static
from jaxregret.core.tables import write
from jaxregret.engine.measures import Measure
from jaxregret.engine.view import View
from jaxregret.ingredients.experience import Transition


class Trajectory(PyTree):
    """Every step of a run. Once a learner has stopped, the states and actions are −1 and the rewards are NaN.

    Attributes:
        states: [T + 1] the state before each step, and the last state.
        actions: [T] the action of each step.
        rewards: [T] the reward of each step, in the MDP's units.
        next_states: [T] where each step led, if episodes end. The next of `states` may then be a new start.
    """

    states: jax.Array
    actions: jax.Array
    rewards: jax.Array
    next_states: jax.Array | None = None


class StepLog(Measure):
    """Keeps `length` steps from time `first` on, as a `Trajectory`.

    A row of its notes is a state, and the action, the bits of the reward and the next state of the step before it.
    Steps outside the stretch are written to a spare last row.
    The notes are one table because XLA gives up on a native loop that writes to several large ones.
    """

    length: int = static()
    first: jax.Array | int = 0

    def init(self, view: View) -> jax.Array:
        return jnp.full((self.length + 2, 3 + view.setting.has_episodes), view.experience.state, int)

    def on_step(self, notes: jax.Array, view: View, transition: Transition) -> jax.Array:
        entries = [view.experience.state, transition.action, transition.reward.view(notes.dtype), transition.next_state]
        row = jnp.stack(entries[: notes.shape[1]])
        return write(notes, _row_or_last(view.experience.steps - self.first, notes), value=row)

    def read(self, notes: jax.Array, view: View) -> None:
        return None

    def finish(self, notes: jax.Array, readings: None, view: View) -> Trajectory:
        if view._is_done is not None:  # these bits are −1 as an integer, and NaN as a float
            notes = jnp.where((jnp.arange(len(notes)) <= view.experience.steps - self.first)[:, None], notes, -1)
        next_states = notes[1:-1, 3] if view.setting.has_episodes else None
        return Trajectory(notes[:-1, 0], notes[1:-1, 1], notes[1:-1, 2].view(jnp.result_type(float)), next_states)


class Snapshot(NamedTuple):
    """A run at one time: its state, its [S, A] counts and its regrets."""

    state: Any
    visits: Any
    regret: Any
    gap_regret: Any

    @classmethod
    def of(cls, view: View) -> "Snapshot":
        return cls(view.experience.state, view.experience.visits, view.regret, view.gap_regret)


class Epochs(NamedTuple):
    """What an `EpochLog` kept of one run. Rows past the last epoch are zeros.

    Attributes:
        starts: [capacity + 1] the run as each epoch began. The row after the last kept epoch is the run at its end.
        descriptions: [capacity] what `describe` gave just after each plan.
        recorded: [K] the run at each recorded time.
    """

    starts: Snapshot
    descriptions: Any
    recorded: Snapshot


class _EpochNotes(NamedTuple):
    epochs: jax.Array
    starts: Snapshot
    descriptions: Any


class EpochLog(Measure):
    """Keeps `capacity` epochs from number `first` on.

    Its tables have two more rows: one for the end of the last kept epoch, and a spare one for all other epochs.
    """

    describe: Callable[[View], Any] = static()
    capacity: int = static()
    first: jax.Array | int = 0

    def init(self, view: View) -> _EpochNotes:
        row = jax.eval_shape(lambda: (Snapshot.of(view), self.describe(view)))
        tables = jax.tree.map(lambda leaf: jnp.zeros((self.capacity + 2, *leaf.shape), leaf.dtype), row)
        return _EpochNotes(jnp.zeros((), int), *tables)

    def on_plan(self, notes: _EpochNotes, view: View) -> _EpochNotes:
        starts = self._write_row(notes.starts, notes.epochs, Snapshot.of(view))
        descriptions = self._write_row(notes.descriptions, notes.epochs, self.describe(view))
        return _EpochNotes(notes.epochs + 1, starts, descriptions)

    def read(self, notes: _EpochNotes, view: View) -> Snapshot:
        return Snapshot.of(view)

    def finish(self, notes: _EpochNotes, readings: Snapshot, view: View) -> Epochs:
        starts = jax.tree.map(lambda table: table[:-1], self._write_row(notes.starts, notes.epochs, Snapshot.of(view)))
        return Epochs(starts, jax.tree.map(lambda table: table[:-2], notes.descriptions), readings)

    def _write_row(self, tables: Tree, epoch: jax.Array, row: Any) -> Tree:
        return jax.tree.map(
            lambda table, x: write(table, _row_or_last(epoch - self.first, table), value=x), tables, row
        )


def _row_or_last(row: jax.Array, table: jax.Array) -> jax.Array:
    return jnp.where(row < 0, len(table) - 1, jnp.minimum(row, len(table) - 1))
