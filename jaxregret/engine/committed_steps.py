"""The stepper for a learner that holds a policy until a count reaches its limit. Its runs equal those of `take_steps`.

A step asks the learner nothing, and the loop stops right at the end of the epoch. A stationary policy uses only one row
of each state, so those rows are copied into tables with one action, and copied back after the steps. The environment
needs no change for that: JAX clamps an index into its table, so any action reads the only row there is.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import pick, read
from jaxregret.engine.environment import History, of_phase
from jaxregret.engine.measures import watches_steps
from jaxregret.engine.random_streams import StepBits
from jaxregret.engine.result import Status
from jaxregret.engine.schedule import Schedule, StepBlocks
from jaxregret.engine.state import Job, RunState, StepState
from jaxregret.engine.times import Stop
from jaxregret.learners.committed import committed_action

_BLOCK = 16  # the steps whose bits are hashed at a time: a power of 2, and few enough for XLA to unroll the hash


class _InBlock(NamedTuple):
    taken: Any
    chain: History


def can_take_committed_steps(job: Job, state: StepState) -> bool:
    commitment = job.learner._commitment(state.memory, job.environment.mask)
    is_certain = commitment is not None and commitment.policy.dtype.kind == "i"
    needs_each_step = state.is_done is not None or job.environment.setting._pays_by_time
    return is_certain and not needs_each_step and not any(map(watches_steps, job.measures.values()))


def take_committed_steps(schedule: Schedule, job: Job, run: RunState, stop: Stop) -> StepState:
    state, environment, stop = run.step, job.environment, schedule.round_end(job, run.steps, stop)
    given, limits = job.learner._commitment(state.memory, environment.mask)  # type: ignore[misc]
    visits, (states, actions) = state.counts.visits, state.counts.visits.shape
    policy = jnp.clip(given, 0, actions - 1).astype(int)
    is_copied = policy.ndim == 1 and environment.layout.is_padded
    if is_copied:  # an epoch's first step is taken whatever its limit, or the run could plan for ever
        is_first = (jnp.arange(states) == state.position.state)[:, None]
        limits = jnp.where(is_first, jnp.maximum(limits, visits + 1), limits)

    def rows_of_policy(table: jax.Array) -> jax.Array:
        # With a row for every value that a state's bits can take, XLA need not clamp the index.
        spare = [(0, 2**environment.sampler.state_bits - states)] + [(0, 0)] * (table.ndim - 1)
        return jnp.pad(pick(table, policy)[:, None], spare) if is_copied and table.ndim > 1 else table

    def copied_back(rows: jax.Array, table: jax.Array) -> jax.Array:
        if not is_copied:
            return rows
        is_played = policy[:, None] == jnp.arange(actions)[None]
        return jnp.where(jnp.expand_dims(is_played, range(2, table.ndim)), rows[:states], table)

    sampler = environment.sampler
    if state.stretches:  # the round lies within one phase
        sampler = jax.tree.map(lambda table: table[None], of_phase(sampler, environment.phase(state)))
    environment = environment.replace(sampler=jax.tree.map(jax.vmap(rows_of_policy), sampler))
    limits, counts = jax.tree.map(rows_of_policy, (limits, state.counts))
    by_phase, length = jax.tree.map(jax.vmap(rows_of_policy), state.by_phase), schedule.block_length(_BLOCK)

    def action_in(chain: History) -> jax.Array:
        return committed_action(policy, chain.position.stage, chain.position.state)

    def may_play(chain: History) -> jax.Array:
        pair = chain.position.state, action_in(chain)
        is_below = read(chain.counts.visits, *pair) < read(limits, *pair)
        return is_below if is_copied else is_below | (chain.position.steps == run.steps)

    def is_live(chain: History) -> jax.Array:
        return stop.is_ahead(chain.position) & may_play(chain)

    def block(chain: History) -> History:
        random = run.streams.step_bits(chain.position.steps + jnp.arange(length))
        most = jnp.minimum(stop.steps - chain.position.steps, length)

        first = chain.position.steps

        def at_time(chain: History, steps: Any) -> History:  # the loop does not carry the time, which few steps read
            return chain.replace(position=chain.position._replace(steps=steps))

        def goes_on(now: _InBlock) -> jax.Array:
            has_episodes_left = stop.episodes is None or now.chain.position.episodes < stop.episodes
            return (now.taken < most) & has_episodes_left & may_play(at_time(now.chain, first + now.taken))

        def step(now: _InBlock) -> _InBlock:
            taken, chain = now.taken, at_time(now.chain, first + now.taken)
            action = action_in(chain)
            outcome = environment.draw(chain, action, StepBits(*(read(each, taken & (length - 1)) for each in random)))
            moved = environment.moved(chain, action, outcome, run.streams)
            chain = chain.replace(**environment.counted(chain, action, outcome, 1), **moved)
            return _InBlock(taken + 1, at_time(chain, None))

        taken, chain = lax.while_loop(goes_on, step, _InBlock(0, at_time(chain, None)))
        return at_time(chain, first + taken)

    # The pooled outcomes and the visits by phase follow from the outcomes by phase, so a step need not write them.
    is_lean = by_phase is not None and counts.first_rewards is None
    if is_lean:
        counts, by_phase = counts.replace(outcomes=None), by_phase.replace(visits=None)
    start = History(state.position, counts, by_phase, None, state.setting_notes)
    end = schedule.take_blocks(StepBlocks(length, block, is_live, lambda chain: ~may_play(chain)), start)
    counts, by_phase = end.counts, end.by_phase
    if is_lean:
        counts = counts.replace(outcomes=by_phase.outcomes.sum(0))
        by_phase = by_phase.replace(visits=jax.vmap(environment.layout.row_sum)(by_phase.moves))
    counts = jax.tree.map(copied_back, counts, state.counts)
    by_phase = jax.tree.map(jax.vmap(copied_back), by_phase, state.by_phase)

    def was_unknown_action_played() -> jax.Array:
        plays = counts.visits - visits if given.ndim == 1 else by_phase.visits - state.by_phase.visits
        return ((policy != given)[..., None] & (plays > 0)).any()

    is_invalid = lax.cond((policy != given).any(), was_unknown_action_played, lambda: jnp.array(False))
    return state.replace(
        position=end.position,
        counts=counts,
        by_phase=by_phase,
        setting_notes=end.setting_notes,
        epoch_over=~may_play(end),
        status=Status.INVALID_ACTION.added_if(is_invalid, state.status),
    )
