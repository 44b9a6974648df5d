"""A measure that writes down what an optimistic learner believed in each epoch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.pytree import static
from jaxregret.core.tables import write
from jaxregret.engine.measures import Measure
from jaxregret.engine.tally import Tally
from jaxregret.engine.world import World
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.learners.model_based import Epoch


class Position(NamedTuple):
    """Where a run stands: its state, and its [S, A] counts."""

    state: Any
    visits: Any


class Belief(NamedTuple):
    """What a learner planned with, and how that compares with the truth.

    Attributes:
        policy: [S, A] probabilities.
        gain, bias: [] and [S], as the planner gave them.
        rewards, transitions: [S, A] and [S, A, S], the optimistic model.
        radii: [S, A] half of a bound on the L1 width of each confidence set.
        is_plausible, margins: [S, A] whether the true row is in its set, and by how much.
    """

    policy: Any
    gain: Any
    bias: Any
    rewards: Any
    transitions: Any
    radii: Any
    is_plausible: Any
    margins: Any


class Log(NamedTuple):
    """One run. Rows past the last epoch are zeros.

    Attributes:
        starts: [capacity + 1] the position at which each epoch began. The last row ends the last epoch kept.
        beliefs: [capacity] the belief of each epoch.
        recorded: [K] the position at each recorded time.
    """

    starts: Position
    beliefs: Belief
    recorded: Position


class Notes(NamedTuple):
    state: jax.Array
    epochs: jax.Array
    rows: tuple[Position, Belief]


class LogEpochs(Measure):
    """Keeps the first `capacity` epochs of a `ModelBased` learner. `Run.epochs` says whether there were more."""

    capacity: int = static()

    def init(self, world: World, experience: Experience, learner: Any, memory: Epoch, key: jax.Array) -> Notes:
        row = jax.eval_shape(_row, world, experience, learner, memory)
        rows = jax.tree.map(lambda leaf: jnp.zeros((self.capacity + 2, *leaf.shape), leaf.dtype), row)
        return Notes(experience.state, jnp.zeros((), int), rows)

    def on_plan(self, notes: Notes, world: World, experience: Experience, learner: Any, memory: Epoch) -> Notes:
        # The last row takes whatever overflows.
        index, row = jnp.minimum(notes.epochs, self.capacity + 1), _row(world, experience, learner, memory)
        rows = jax.tree.map(lambda table, value: write(table, index, value=value), notes.rows, row)
        return Notes(notes.state, notes.epochs + 1, rows)

    def on_step(self, notes: Notes, world: World, experience: Experience, transition: Transition) -> Notes:
        return notes._replace(state=transition.next_state)

    def read(self, notes: Notes, world: World, tally: Tally) -> Position:
        return Position(notes.state, tally.visits)

    def finish(
        self, notes: Notes, readings: Position, world: World, tally: Tally, experience: Experience, memory: Epoch
    ) -> Log:
        starts, beliefs = notes.rows
        index, end = jnp.minimum(notes.epochs, self.capacity + 1), self.read(notes, world, tally)
        starts = jax.tree.map(lambda table, value: write(table, index, value=value)[:-1], starts, end)
        return Log(starts, jax.tree.map(lambda table: table[:-2], beliefs), readings)


def _row(world: World, experience: Experience, learner: Any, memory: Epoch) -> tuple[Position, Belief]:
    plan, region, truth = memory.plan, learner.transitions(experience), world.mdp.transitions
    policy = jax.nn.one_hot(plan.policy, experience.num_actions) if plan.policy.ndim == 1 else plan.policy
    is_plausible, (margins, radii) = region.contains(truth), region.leeway(truth)
    margins = jnp.where(is_plausible, jnp.maximum(margins, 0), jnp.minimum(margins, 0))
    model = learner.rewards(experience), region.maximizer(plan.values)
    belief = Belief(policy, plan.gain, plan.values, *model, radii, is_plausible, margins)
    return Position(experience.state, experience.visits), belief
