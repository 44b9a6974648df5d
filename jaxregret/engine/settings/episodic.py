"""Episodes of a finite length. A step's regret is V_h(s) − r − V_{h+1}(s'), which adds up to that of its episode."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core.tables import read
from jaxregret.engine.random_streams import RandomStreams
from jaxregret.engine.settings.environment import PhasedEnvironment, restarted_if
from jaxregret.exact.batching import over_settings
from jaxregret.exact.episodic import solve_episodic
from jaxregret.ingredients.counts import Counts, CountsByStage, Outcome, Position
from jaxregret.ingredients.experience import Experience, Known
from jaxregret.model.settings.episodic import Episodic


class EpisodicEnvironment(PhasedEnvironment):
    def phase(self, position: Position) -> jax.Array:
        return position.steps - position.episode_start

    def _has_ended(self, arrived: Position) -> jax.Array:
        is_last = self.phase(arrived) == self.setting.length
        return is_last if self.setting.terminal is None else is_last | read(self.setting.terminal, arrived.state)

    def restart_if_ended(self, position: Position, streams: RandomStreams) -> Position:
        return restarted_if(self._has_ended(position), position, self.start_thresholds, streams)

    def empty_counts(self) -> Counts:
        return super().empty_counts().replace(episodes=jnp.zeros((), int))

    def count(self, counts: Any, position: Position, action: jax.Array, outcome: Outcome, times: jax.Array) -> Counts:
        has_ended = self._has_ended(position._replace(steps=position.steps + 1, state=outcome.next_state))
        return (
            super()
            .count(counts, position, action, outcome, times)
            .replace(episodes=counts.episodes + times * has_ended)
        )

    def experience(self, counts: Any, position: Position, known: Known) -> Experience:
        by_stage = CountsByStage(counts.by_phase, self.successors, self.sampler.unit_rewards)
        return super().experience(counts, position, known).replace(_counts_by_stage=by_stage)

    def readings(self, counts: Any) -> dict[str, jax.Array]:
        return {"episodes": counts.episodes}


@over_settings
def prepare_episodic(setting: Episodic) -> EpisodicEnvironment:
    solution, mdp = solve_episodic(setting), setting.mdp
    shape = (setting.length, *mdp.successors.shape[-3:])
    later = jnp.concatenate([solution.values[1:], jnp.zeros((1, setting.num_states))])
    after = jax.vmap(lambda values, states: values[states])(later, jnp.broadcast_to(mdp.successors, shape))
    shortfalls = solution.values[..., None, None] - after - jnp.broadcast_to(mdp.rewards, shape)
    losses = jnp.where(setting.mask[None], solution.gaps, 0)
    # Rounding must not charge an optimal step that has one successor.
    shortfalls = jnp.where(jnp.broadcast_to(mdp.probabilities, shape) == 1, losses[..., None], shortfalls)
    return EpisodicEnvironment.of(
        setting, solution, losses=losses.reshape(-1, shape[2]), shortfalls=shortfalls.reshape(-1, *shape[2:])
    )
