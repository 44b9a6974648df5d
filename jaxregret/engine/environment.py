"""A setting made ready to simulate: tables by phase, and regret as one sum over counts. A plain MDP has one phase."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.double_precision import double_precision
from jaxregret.core.pytree import PyTree
from jaxregret.core.tables import pick, read, row_sum, write
from jaxregret.engine.random_streams import RandomStreams, StepBits
from jaxregret.engine.sampler import Sampler, subgaussian_scale
from jaxregret.exact.batching import batched, over_settings
from jaxregret.ingredients.counts import Counts, CountsByStage, Outcome
from jaxregret.ingredients.experience import Experience, Known
from jaxregret.ingredients.rows import Layout, Rows, WidePairs
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, fields_of
from jaxregret.model.validation import is_sound
from jaxregret.noise import Noise, require_noise
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Position, Problem, ProblemKind, Setting, Step


class Charges(NamedTuple):
    """The regret that each count of a run is charged, in each of P phases. It is computed in double precision.

    Attributes:
        losses: [P, S, A] what each step adds to the gap regret.
        shortfalls: the regret of each of the `outcomes` of `Counts`, if it pays its mean.
        gains: [P, S] the gain of each state less the highest, or None. They are 0 unless an MDP is multichain.
    """

    losses: jax.Array
    shortfalls: jax.Array
    gains: Any


class Stretches(NamedTuple):
    """The counts by phase, if each phase is one stretch of time. They are updated only when the phase changes.

    Attributes:
        phase: the current phase.
        ended: the counts of each phase that has ended.
        at_start: the counts of the whole run when the current phase began.
        entries: [P] the state in which the run entered each phase.
    """

    phase: jax.Array
    ended: Counts
    at_start: Counts
    entries: jax.Array


class History(PyTree):
    """What the environment keeps of a run.

    Attributes:
        counts: the counts of all phases together.
        by_phase: the counts of each phase, if the phase can change at any step.
        stretches: the `Stretches`, if the phase changes only at fixed times.
        setting_notes: see `Setting.first_notes`.
    """

    position: Position
    counts: Counts
    by_phase: Any
    stretches: Any
    setting_notes: Any


class Environment(PyTree):
    """The tables that give a step's successor and reward, the ends of episodes, and regret. All runs share them.

    Attributes:
        sampler: its tables have a leading axis for the phases, of length 1 if those share one model.
        successors: the state that each slot leads to, in all phases.
        unit_mean_rewards: [1 or P, S, A] the mean rewards on the scale [0, 1].
        is_valid: [] whether the model is valid and solved, so that regret means something.
    """

    setting: Setting
    solution: Any
    charges: Charges
    layout: Layout
    sampler: Sampler
    successors: jax.Array
    unit_mean_rewards: jax.Array
    start_thresholds: jax.Array
    is_valid: jax.Array

    @property
    def problem(self) -> Problem:
        """The MDP or the setting that the user gave."""
        return self.setting.mdp if self.setting.kind == ProblemKind.AVERAGE else self.setting

    @property
    def mask(self) -> jax.Array:
        return self.setting.mask

    @property
    def gain(self) -> jax.Array:
        """[] the optimal reward per step, if regret is measured against one."""
        gain = getattr(self.solution, "gain", jnp.nan)
        return jnp.full((), jnp.nan if jnp.ndim(gain) else gain, float)

    def first_state(self, streams: RandomStreams) -> jax.Array:
        is_plain = not (self.setting.has_episodes or self.setting.has_phases)
        return bits.draw(streams.start_bits(None if is_plain else jnp.zeros((), int)), self.start_thresholds)

    def start(self, streams: RandomStreams) -> History:
        setting, zero, state = self.setting, jnp.zeros((), int), self.first_state(streams)
        position = Position(zero, state, zero, zero if setting.has_episodes else None)
        rewards = "arbitrary" if setting._pays_by_time else self.sampler.kind_of_rewards
        slots, phases = self.successors.shape, setting.num_phases

        def empty(rewards: str, *phases: int) -> Counts:
            return Counts.empty((*phases, *slots), rewards, (*phases, *self.mask.shape))

        if setting.changes is not None:
            rewards = "noisy" if rewards == "constant" else rewards  # a change of the means moves the sums
            stretches = Stretches(zero, empty(rewards, phases), empty(rewards), jnp.full(phases, state))
            return History(position, empty(rewards), None, stretches, setting.first_notes())
        # If the phase can change at any step, a slot has no fixed mean from which to measure its rewards.
        pooled = empty("arbitrary" if setting.has_phases and rewards != "bernoulli" else rewards)
        by_phase = empty(rewards, phases) if phases > 1 or setting.length else None
        return History(position, pooled, by_phase, None, setting.first_notes())

    def phase(self, history: History) -> jax.Array | int:
        return history.stretches.phase if history.stretches else self.setting.phase(history.position)

    def draw(self, history: History, action: jax.Array, random: StepBits) -> Outcome:
        if self.setting._pays_by_time:
            reward, earned = self.setting._paid(history.position, action)
            return Outcome(jnp.zeros((), int), history.position.state, reward, earned=earned)
        return of_phase(self.sampler, self.phase(history)).draw(self.layout, history.position.state, action, random)

    def counted(self, history: History, action: jax.Array, outcome: Outcome, times: jax.Array | int) -> dict[str, Any]:
        """The history's counts with a step added 1 or 0 times."""
        step = history.position.state, action, outcome, times, self.layout
        by_phase = history.by_phase and history.by_phase.add(*step, self.phase(history))
        return {"counts": history.counts.add(*step), "by_phase": by_phase}

    def moved(self, history: History, action: jax.Array, outcome: Outcome, streams: RandomStreams) -> dict[str, Any]:
        """The position and the setting's notes after a step. If it ended an episode, the next episode has begun."""
        before = history.position
        position = before._replace(steps=before.steps + 1, state=outcome.next_state)
        has_ended = jnp.asarray(self.setting.ends_episode(position))
        gap = read(self.charges.losses, self.phase(history), before.state, action)
        step = Step(before.steps, action, outcome.earned, gap, has_ended)

        def restarted() -> Position:
            state = bits.draw(streams.start_bits(position.steps), self.start_thresholds)
            return Position(position.steps, state, position.steps, position.episodes + 1)

        after = lax.cond(has_ended, restarted, lambda: position) if self.setting.has_episodes else position
        return {"position": after, "setting_notes": self.setting.note_step(history.setting_notes, step)}

    def next_change(self, history: History) -> jax.Array:
        """The time at which the current stretch ends. No round of steps may go past it."""
        never = jnp.iinfo(history.position.steps.dtype).max
        if history.stretches is None:
            return jnp.asarray(never)
        return read(jnp.append(self.setting.changes, never), history.stretches.phase)

    def changed(self, history: History) -> dict[str, Any]:
        """The parts of a history that differ in the next stretch, if the current one has just ended."""
        if (now := history.stretches) is None:
            return {}

        def in_the_next() -> tuple[Counts, Stretches]:
            counts = history.counts.recentred(*(read(self.sampler.unit_rewards, now.phase + x) for x in (0, 1)))
            entries = write(now.entries, now.phase + 1, value=history.position.state)
            return counts, Stretches(now.phase + 1, self.counts_by_phase(history), counts, entries)

        is_due = (history.position.steps >= self.next_change(history)) & (now.phase + 1 < len(now.entries))
        counts, stretches = lax.cond(is_due, in_the_next, lambda: (history.counts, now))
        return {"counts": counts, "stretches": stretches}

    def counts_by_phase(self, history: History) -> Counts:
        if (now := history.stretches) is None:
            return history.by_phase or jax.tree.map(lambda table: table[None], history.counts)
        current = history.counts.since(now.at_start)
        return jax.tree.map(lambda table, row: write(table, now.phase, value=row), now.ended, current)

    def regrets(self, history: History, streams: RandomStreams) -> tuple[jax.Array, jax.Array]:
        """The regret and the gap regret of a run. Both include gain that it has lost for good in a multichain MDP."""
        if self.setting._pays_by_time:
            return (self.setting._regret(history.setting_notes),) * 2
        counts, (losses, shortfalls, gains) = self.counts_by_phase(history), self.charges
        # A shortfall may be infinite, and an optimal step must add no rounding error.
        charged = jnp.where(counts.outcomes > 0, counts.outcomes * shortfalls, 0)
        if counts.rewards == "bernoulli":
            charged = row_sum(charged)
        else:
            charged -= self.sampler.width[0] * counts.reward_sums(self.sampler.unit_rewards)[1]
        lost = jnp.zeros(())
        if gains is not None:
            entries = history.stretches.entries if history.stretches else self.first_state(streams)[None]
            lost = _total(counts.visits * (pick(gains, entries)[:, None] - gains)[..., None])
        by_pair = _for_each_phase(self.layout.row_sum, charged)
        return _total(by_pair) + lost, _total(jnp.where(counts.visits > 0, counts.visits * losses, 0)) + lost

    def experience(self, history: History, known: Known) -> Experience:
        means = of_phase(self.sampler.unit_rewards, self.phase(history))
        seen = history.counts.experience(history.position, self.mask, self.successors, known, means, self.layout)
        by_stage = CountsByStage(history.by_phase, self.successors, self.sampler.unit_rewards, self.layout)
        return with_episodes(seen, self.setting, by_stage, self.sampler.width[0])

    def told(self, knows: tuple[str, ...], horizon: Any, position: Position) -> Known:
        """The facts that a learner asks for, as they are at a position."""
        is_of_model = set(knows) - {"horizon"}
        return (
            self.facts(knows, horizon, self.setting.phase(position))
            if is_of_model
            else Known.select(knows, {"horizon": horizon})
        )

    def facts(self, knows: tuple[str, ...], horizon: Any, phase: jax.Array | int) -> Known:
        model, means = of_phase((self.setting.phases, self.unit_mean_rewards), phase)
        successors = jnp.where(possible := model.probabilities > 0, model.successors, 0)
        facts = {
            "horizon": horizon,
            "noise": subgaussian_scale(self.setting.mdp),
            "reward_range": model.reward_range,
            "rewards": means,
            "rewards_by_stage": jnp.broadcast_to(self.unit_mean_rewards, (self.setting.num_phases, *means.shape)),
            "start": self.setting.start,
            "support": Rows(successors, possible / possible.sum(-1, keepdims=True)),
            "transitions": Rows(successors, model.probabilities),
        }
        return Known.select(knows, facts)


def of_phase(tables: Any, phase: jax.Array | int) -> Any:
    """The tables of one phase. Their leading axis goes over the phases, or has length 1 if all phases share them."""
    return jax.tree.map(lambda table: table[0] if len(table) == 1 else read(table, phase), tables)


def with_episodes(seen: Experience, setting: Setting, by_stage: CountsByStage, width: jax.Array) -> Experience:
    """The experience, with what a learner may know about the setting's episodes added to it."""
    zero_reward = None if setting.terminal is None else -setting.reward_range[0] / width
    return seen._with(terminal=setting.terminal, zero_reward=zero_reward, _counts_by_stage=setting.length and by_stage)


def _for_each_phase(function: Any, table: jax.Array) -> jax.Array:
    """Apply a function to one phase at a time, which keeps its sums small enough for a native kernel."""
    return function(table[0])[None] if len(table) == 1 else lax.map(function, table)


def _total(table: jax.Array) -> jax.Array:
    return _for_each_phase(jnp.sum, table).sum()


def environment_of(problem: Problem) -> Environment:
    """The environment of one problem or a batch. Unless the problem is traced, its rows get a suitable layout."""
    setting = as_setting(problem)
    require_noise(setting.mdp.noise)
    return environment_with(setting, *_solution_and_charges(setting), wide=WidePairs.of(setting.mdp.probabilities))


@double_precision
def _solution_and_charges(setting: Setting) -> tuple[Any, Charges]:
    solution = setting._solved()
    return solution, _charges(setting, solution)


@over_settings
def _charges(setting: Setting, solution: Any) -> Charges:
    shape, model = (setting.num_phases, *setting.mdp.rewards.shape[-3:]), setting.phases
    if jnp.shape(shortfalls := setting.shortfalls(solution)) != shape:
        raise TypeError(f"{type(setting).__name__}.shortfalls must have shape {shape}, got {jnp.shape(shortfalls)}")
    if model.noise == "bernoulli":
        shortfalls = jnp.stack([shortfalls + (model.rewards - end) for end in setting.reward_range], -1)
    return Charges(setting.losses(solution), shortfalls, setting._gains(solution))


@functools.partial(batched, require=as_setting)
def environment_with(setting: Setting, solution: Any, charges: Charges, *, wide: WidePairs | None) -> Environment:
    model = setting.phases
    layout = Layout.of(model.successors[0], (model.probabilities > 0).any(0), wide)
    sampler = jax.vmap(Sampler.of, (0, None))(model, layout)
    is_valid = jax.vmap(_is_valid)(model).all() & jnp.all(solution.converged)
    if (times := setting.changes) is not None:  # traced times were not checked
        is_valid &= ((jnp.diff(times, prepend=0) > 0) | (times == jnp.iinfo(times.dtype).max)).all()
    return Environment(
        setting,
        solution,
        charges._replace(shortfalls=jax.vmap(layout.stored)(charges.shortfalls)),
        layout,
        sampler,
        successors=layout.stored(model.successors[0]),
        unit_mean_rewards=rows.mean(model.probabilities, jax.vmap(layout.padded)(sampler.unit_rewards)),
        start_thresholds=bits.cumulative_thresholds(setting.start),
        is_valid=is_valid,
    )


def _is_valid(mdp: MDP) -> jax.Array:
    """[] whether one MDP is valid. Arithmetic on an MDP's leaves bypasses the checks of its constructors."""
    valid = is_sound(fields_of(mdp))
    for table in jax.tree.leaves(mdp.noise if isinstance(mdp.noise, Noise) else ()):
        valid &= ~jnp.isnan(table).any()
    return valid
