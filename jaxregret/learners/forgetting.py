"""Wrappers that make a learner forget, so that it can follow an MDP that changes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, count, is_traced, number
from jaxregret.core.pytree import select, static, strongly_typed
from jaxregret.core.tables import read, write
from jaxregret.ingredients.confidence.protocol import ConfidenceSet
from jaxregret.ingredients.counts import Counts, Outcome
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.ingredient import WithMemory
from jaxregret.ingredients.regions.l1_ball import L1Ball
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.model_based import ModelBased
from jaxregret.learners.pac.discounted import FromFirstSamples
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner, require_fit, require_learner
from jaxregret.settings.setting import Position, ProblemKind, Setting

LONGEST_WINDOW = 10**7
_MOST_RESTARTS = 2**30


def _outcome(experience: Experience, transition: Transition) -> Outcome:
    """The `Outcome` of a step, with the slot that it drew. The experience must already include that step."""
    successors, moves = (
        read(table, transition.state, transition.action) for table in (experience.successors, experience.moves)
    )
    slot = jnp.where((successors == transition.next_state) & (moves > 0), jnp.arange(len(moves)), 0).sum()
    return Outcome(slot, transition.next_state, transition.reward)


def _remembered_experience(counts: Counts, experience: Experience, steps: jax.Array) -> Experience:
    position = Position(steps, experience.state, jnp.zeros_like(steps))
    return counts.experience(position, experience.mask, experience.successors, experience.known)._with(
        _action_key=experience._action_key
    )


def _no_counts(experience: Experience) -> Counts:
    return Counts.empty(experience.moves.shape, "arbitrary")


class _Stretch(NamedTuple):
    """The memory of `Restarted`: the inner learner's memory, and the counts and the time since the last restart.

    `restart` is the number i of the next restart, and `end` is its time.
    """

    inner: Any
    counts: Counts
    start: jax.Array
    restart: jax.Array
    end: jax.Array

    def seen(self, experience: Experience) -> Experience:
        return _remembered_experience(self.counts, experience, experience.steps - self.start)


class Restarted(Learner):
    learner: Learner
    changes: Number

    _made_for = AVERAGE_REWARD

    @property
    def name(self) -> str:
        return f"restarted {self.learner.name}"

    @property
    def steps_per_block(self) -> int:
        return self.learner.steps_per_block

    def init(self, experience: Experience) -> _Stretch:
        return self._fresh_memory(experience, jnp.ones((), int))

    def _fresh_memory(self, experience: Experience, restart: jax.Array) -> _Stretch:
        def end_of(restart: jax.Array) -> jax.Array:
            """The number of steps before restart i, which comes before step ⌈i³ / ℓ²⌉."""
            quotient = restart.astype(float) ** 3 / (self.changes + 1) ** 2
            # The factor keeps a rounding error from raising a whole quotient to the next integer.
            quotient = jnp.ceil(quotient * (1 - 2 * jnp.finfo(quotient.dtype).eps))
            return jnp.minimum(quotient, 2.0 ** (jnp.iinfo(restart.dtype).bits - 1)).astype(int) - 1

        now = experience.steps
        restart = lax.while_loop(lambda i: (end_of(i) <= now) & (i < _MOST_RESTARTS), lambda i: i + 1, restart)
        stretch = _Stretch(None, _no_counts(experience), now, restart, end_of(restart))
        return stretch._replace(inner=strongly_typed(self.learner.init(stretch.seen(experience))))

    def plan(self, memory: _Stretch, experience: Experience, key: jax.Array) -> tuple[_Stretch, Any]:
        memory = select(experience.steps == memory.end, self._fresh_memory(experience, memory.restart), memory)
        inner, converged = self.learner.plan(memory.inner, memory.seen(experience), key)
        return memory._replace(inner=inner), converged

    def act(self, memory: _Stretch, experience: Experience, key: jax.Array) -> jax.Array:
        return self.learner.act(memory.inner, memory.seen(experience), key)

    def observe(self, memory: _Stretch, experience: Experience, transition: Transition) -> _Stretch:
        memory = memory._replace(
            counts=memory.counts.add(transition.state, transition.action, _outcome(experience, transition))
        )
        return memory._replace(inner=self.learner.observe(memory.inner, memory.seen(experience), transition))

    def should_replan(self, memory: _Stretch, experience: Experience, transition: Transition) -> jax.Array:
        return (experience.steps == memory.end) | self.learner.should_replan(
            memory.inner, memory.seen(experience), transition
        )


class _Window(NamedTuple):
    """The memory of `Windowed`: the inner learner's memory, and the counts of the last W steps.

    Attributes:
        steps: [W, 4] each step's state, action, slot and the bits of its reward, in the row of its time modulo W.
        oldest: [4] the step that leaves next. It is read ahead of time, or XLA would copy the whole window.
        forgotten: [S, A] the visits that had left the window when the epoch began, at the time `start`.
    """

    inner: Any
    counts: Counts
    steps: jax.Array
    oldest: jax.Array
    forgotten: jax.Array
    start: jax.Array

    def seen(self, experience: Experience) -> Experience:
        return _remembered_experience(self.counts, experience, experience.steps)


class Windowed(Learner):
    learner: Learner
    window: int = static()

    _made_for = AVERAGE_REWARD

    @property
    def name(self) -> str:
        return f"windowed {self.learner.name}"

    @property
    def steps_per_block(self) -> int:
        return self.learner.steps_per_block

    def init(self, experience: Experience) -> _Window:
        steps = jnp.zeros((self.window, 4), int)
        return _Window(
            self.learner.init(experience), _no_counts(experience), steps, steps[0], experience.visits, experience.steps
        )

    def plan(self, memory: _Window, experience: Experience, key: jax.Array) -> tuple[_Window, Any]:
        inner, converged = self.learner.plan(memory.inner, memory.seen(experience), key)
        return memory._replace(
            inner=inner, forgotten=experience.visits - memory.counts.visits, start=experience.steps
        ), converged

    def act(self, memory: _Window, experience: Experience, key: jax.Array) -> jax.Array:
        return self.learner.act(memory.inner, memory.seen(experience), key)

    def observe(self, memory: _Window, experience: Experience, transition: Transition) -> _Window:
        place, new = (experience.steps - 1) % self.window, _outcome(experience, transition)
        state, action, slot, reward = memory.oldest
        old = Outcome(slot, state, reward.view(new.reward.dtype))
        counts = memory.counts.add(state, action, old, -(experience.steps > self.window).astype(int))
        row = jnp.stack([transition.state, transition.action, new.slot, new.reward.view(memory.steps.dtype)])
        counts = counts.add(transition.state, transition.action, new)
        steps = write(memory.steps, place, value=row)
        return memory._replace(counts=counts, steps=steps, oldest=read(steps, experience.steps % self.window))

    def should_replan(self, memory: _Window, experience: Experience, transition: Transition) -> jax.Array:
        # Visits that leave the window during an epoch are not subtracted, so every new visit counts toward a limit.
        seen = memory.seen(experience).replace(visits=experience.visits - memory.forgotten)
        return (experience.steps - memory.start >= self.window) | self.learner.should_replan(
            memory.inner, seen, transition
        )


class Widened(ConfidenceSet):
    ball: ConfidenceSet
    widening: Number

    def __call__(self, experience: Experience) -> Region:
        if not isinstance(region := self.ball(experience), L1Ball):
            raise TypeError(
                f"widening adds to an L1 radius, such as ucrl2's, but this set gives a {type(region).__name__}"
            )
        return region.replace(radius=region.radius + self.widening)


def restarted(learner: Learner, *, changes: Number) -> Learner:
    """A learner that starts afresh before step ⌈i³ / ℓ²⌉ for each i = 1, 2, ..., with ℓ = changes + 1.

    A restart clears its statistics and its count of steps, and there are about ∛(ℓ² T) restarts. Each of its `delta`s
    is divided by ℓ². For `ucrl2` this is Theorem 6 of Jaksch, Ortner and Auer (2010): with probability 1 − δ the
    regret is at most 65 ℓ^(1/3) T^(2/3) D S √(A log(T / δ)).

    Args:
        learner: any learner of the average reward.
        changes: the most times that the MDP is expected to change.

    >>> import jaxregret as rg
    >>> rg.learners.restarted(rg.learners.ucrl2(), changes=4).name
    'restarted ucrl2'
    """
    changes = number("changes", changes, "[0, 1e6]")

    def shared(path: tuple, value: Any) -> Any:
        return value / (changes + 1) ** 2 if jax.tree_util.keystr(path).endswith(".delta") else value

    return Restarted(jax.tree.map_with_path(shared, _require_can_forget(learner)), changes)


def windowed(learner: Learner, *, window: int, widening: Number = 0.0) -> Learner:
    """A learner whose statistics are those of its last W steps. An epoch also ends once it is W steps long.

    For `ucrl2` this is SW-UCRL (Gajane, Ortner and Auer 2018), whose regret under ℓ changes grows as ℓ^(1/3) T^(2/3)
    at best. With widening it follows SWUCRL2-CW (Cheung, Simchi-Levi and Zhu, ICML 2020), whose regret under drift
    grows as (B_r + B_p + 1)^(1/4) T^(3/4). SWUCRL2-CW itself has other constants in its radii, and ends epochs at
    multiples of W.

    Args:
        learner: a learner that plans from the counts in its experience, and keeps no samples of its own.
        window: W. It fixes the size of the memory, so each value compiles anew.
        widening: η, which is added to the radius of an L1 ball such as that of `ucrl2`.

    >>> import jaxregret as rg
    >>> rg.learners.windowed(rg.learners.ucrl2(), window=10_000).name
    'windowed ucrl2'
    """
    if type(_require_can_forget(learner)).observe is not Learner.observe or _keeps_own_statistics(learner):
        raise TypeError(f"{learner.name} keeps statistics of its own, which a window cannot reach: use restarted")
    if count("window", window) > LONGEST_WINDOW:
        raise ValueError(f"window must be at most {LONGEST_WINDOW:,}, got {window:,}")
    if is_traced(widening := number("widening", widening, "[0, inf)")) or widening:
        if not isinstance(learner, ModelBased):
            raise TypeError(f"widening adds to an L1 radius, such as ucrl2's, and {learner.name} has none")
        learner = learner.replace(transitions=Widened(learner.transitions, widening))
    return Windowed(learner, int(window))


def _require_can_forget(learner: Learner) -> Learner:
    require_fit(require_learner(learner), ProblemKind.CHANGING)
    if learner._stops_in(Setting(None)):  # type: ignore[arg-type]  # a setting without episodes
        raise TypeError(f"{learner.name} stops once it has its answer, so it cannot be made to forget")
    return learner


def _keeps_own_statistics(learner: Learner) -> bool:
    return isinstance(learner, FromFirstSamples) or any(isinstance(part, WithMemory) for part in vars(learner).values())
