"""The stepper that asks the learner at every step. It serves any learner in any environment.

The steps go in blocks. A block is a `lax.scan` whose carry holds the learner's end-of-epoch check. Once that is true,
the rest of the block changes nothing.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.pytree import select
from jaxregret.engine import calls
from jaxregret.engine.random_streams import RandomStreams, StepBits
from jaxregret.engine.result import Status
from jaxregret.engine.schedule import Schedule, StepBlocks
from jaxregret.engine.state import Job, RunState, StepState
from jaxregret.engine.times import Stop
from jaxregret.ingredients.experience import Transition


class _Bits(NamedTuple):
    environment: StepBits
    action: tuple[jax.Array, jax.Array]  # the words of the key of `act`


def take_steps(schedule: Schedule, job: Job, run: RunState, stop: Stop) -> StepState:
    state, streams, stop = run.step, run.streams, schedule.round_end(job, run.steps, stop)
    action_stream, length = streams.action_stream(run.epochs), schedule.block_length(job.learner.steps_per_block)
    table_bytes = max(
        leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves((state.counts, state.by_phase, state.memory))
    )

    def is_live(state: StepState) -> jax.Array:
        return ~state.epoch_over & stop.is_ahead(state.position)

    def step_if_live(state: StepState, random: _Bits) -> tuple[StepState, None]:
        stage = functools.partial(schedule.stage, is_live(state), table_bytes)
        return schedule.step_if(is_live(state), functools.partial(_step, job, streams, random, stage), state), None

    def block(state: StepState) -> StepState:
        # Hashed ahead of the scan, a block's random bits are computed several at a time.
        times = state.position.steps + jnp.arange(length)
        return lax.scan(step_if_live, state, _Bits(streams.step_bits(times), bits.bits_at(action_stream, times)))[0]

    return schedule.take_blocks(StepBlocks(length, block, is_live, lambda state: state.epoch_over), state)


def _step(
    job: Job, streams: RandomStreams, random: _Bits, stage: Callable, state: StepState, live: jax.Array
) -> StepState:
    """One step. It changes nothing unless the run is `live`, which means that it has a step left in this round."""
    environment, learner, words = job.environment, job.learner, jnp.stack(random.action)
    action = stage(lambda: calls.act(learner, state.memory, state.experience(job), bits.as_key(words)))
    outcome = stage(lambda: environment.draw(state, action, random.environment))
    counts = {"counts": state.counts, "by_phase": state.by_phase}
    counts = stage(lambda: environment.counted(state, action, outcome, live.astype(int)), counts)
    moved = environment.moved(state, action, outcome, streams)
    after = state.replace(**counts, **select(live, moved, {name: getattr(state, name) for name in moved}))
    transition = Transition(state.position.state, action, outcome.reward, outcome.next_state)
    memory, is_over = stage(
        lambda: calls.observe(learner, state.memory, after.experience(job)._with(_action_key=words), transition),
        (state.memory, state.epoch_over),
    )
    notes = after.replace(memory=memory).for_each_measure(
        job, streams, lambda name, each, view: calls.on_step(each, state.notes[name], view, transition, outcome.earned)
    )
    is_invalid = live & ((action < 0) | (action >= environment.mask.shape[1]))
    if state.is_done is not None:
        is_done = live & calls.is_done(learner, memory, after.experience(job))
        after, is_over = after.replace(is_done=state.is_done | is_done), is_over | is_done
    return after.replace(
        memory=select(live, memory, state.memory),
        notes=select(live, notes, state.notes),
        epoch_over=state.epoch_over | (live & is_over),
        status=Status.INVALID_ACTION.added_if(is_invalid, state.status),
    )
