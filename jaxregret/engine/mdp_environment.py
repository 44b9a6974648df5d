"""An MDP made ready to simulate: solved, and with its probabilities as integer thresholds."""

import jax
import jax.numpy as jnp

from jaxregret.core import bits
from jaxregret.core.tables import NARROW, gather, native_row_sum
from jaxregret.engine.environment import SolvedEnvironment
from jaxregret.engine.random_streams import RandomStreams, StepBits
from jaxregret.engine.sampler import Sampler
from jaxregret.exact.batching import over_batch
from jaxregret.exact.optimal import Solution, solve, step_losses
from jaxregret.ingredients.counts import Counts, Outcome, Position
from jaxregret.ingredients.experience import Blocks, Experience, Known, Rows
from jaxregret.model import rows
from jaxregret.model.centring import centred
from jaxregret.model.mdp import MDP, fields_of, require_mdp
from jaxregret.model.validation import is_sound
from jaxregret.noise import Noise, require_noise


class MDPEnvironment(SolvedEnvironment):
    """An MDP that never restarts. Regret is against its optimal gain.

    Attributes:
        centred_solution: the solution once `offset` is taken from every reward. Its gain has more digits.
        losses: [S, A] the expected regret of one step.
        unit_mean_rewards: [S, A] the mean rewards on the scale [0, 1].
        start_thresholds: [S] the start's probabilities, for `core.bits`.
        slot_of: [S, A, S] from `slots_of_states`, if the rows are wide enough to plan with a slot for every state.
    """

    mdp: MDP
    centred_solution: Solution
    offset: jax.Array
    losses: jax.Array
    unit_mean_rewards: jax.Array
    start_thresholds: jax.Array
    sampler: Sampler
    slot_of: jax.Array | None

    @property
    def problem(self) -> MDP:
        return self.mdp

    @property
    def gain(self) -> jax.Array:
        return self.solution.gain

    @property
    def solution(self) -> Solution:
        solution = self.centred_solution
        return solution.replace(gain=solution.gain + self.offset, gains=solution.gains + self.offset[..., None])

    @property
    def mask(self) -> jax.Array:
        return self.mdp.mask

    @property
    def is_valid(self) -> jax.Array:
        return self.centred_solution.converged

    def facts(self, position: Position | None) -> dict[str, jax.Array | Rows]:
        return facts_of(Rows(self.mdp.successors, self.mdp.probabilities), self.unit_mean_rewards)

    def first_state(self, streams: RandomStreams) -> jax.Array:
        return bits.draw(streams.start_bits(), self.start_thresholds)

    def step(self, position: Position, action: jax.Array, random: StepBits) -> Outcome:
        return self.sampler.draw(position.state, action, random)

    @property
    def stationary_sampler(self) -> Sampler | None:
        return self.sampler

    def empty_counts(self) -> Counts:
        return self.sampler.empty_counts()

    def experience(self, counts: Counts, position: Position, known: Known) -> Experience:
        seen = counts.experience(position, self.mask, self.mdp.successors, known, self.sampler.unit_rewards)
        return seen if self.slot_of is None else Blocks((by_successor(seen, self.slot_of),)).attached_to(seen)

    def regret(self, counts: Counts) -> jax.Array:
        """T·gain − Σ rewards, summed as count × (gain − reward) so that an optimal step adds no rounding error."""
        return self._regret(counts, self.mdp.rewards, self.sampler)

    def _regret(self, counts: Counts, rewards: jax.Array, sampler: Sampler) -> jax.Array:
        def shortfall(rewards: jax.Array) -> jax.Array:
            return self.centred_solution.gain - (rewards - self.offset)

        (low, high), moves = self.mdp.reward_range, counts.moves
        if self.mdp.noise == "bernoulli":
            paid = counts.paid.sum()
            return paid * shortfall(high) + (moves.sum() - paid) * shortfall(low)
        _, deviations, _ = counts.reward_sums(sampler.unit_rewards)
        return native_row_sum(moves * shortfall(rewards) - (high - low) * deviations).sum()

    def gap_regret(self, counts: Counts) -> jax.Array:
        return (counts.visits * self.losses).sum()


def facts_of(transitions: Rows, unit_mean_rewards: jax.Array) -> dict[str, jax.Array | Rows]:
    possible = transitions.probabilities > 0
    successors = jnp.where(possible, transitions.successors, 0)
    return {
        "rewards": unit_mean_rewards,
        "support": Rows(successors, possible / possible.sum(-1, keepdims=True)),
        "transitions": Rows(successors, transitions.probabilities),
    }


def is_valid(mdp: MDP) -> jax.Array:
    """[] for one MDP. `replace` goes round the checks of its constructors."""
    valid = is_sound(fields_of(mdp))
    for table in jax.tree.leaves(mdp.noise if isinstance(mdp.noise, Noise) else ()):
        valid &= ~jnp.isnan(table).any()
    return valid


def prepare(mdp: MDP) -> MDPEnvironment:
    """For one MDP or a batch."""
    require_noise(require_mdp(mdp).noise)
    return _prepare(mdp, solve(centred(mdp, on_best=True)[0]))


@over_batch
def _prepare(mdp: MDP, solution: Solution) -> MDPEnvironment:
    (shifted, offset), sampler = centred(mdp, on_best=True), Sampler.of(mdp)
    is_wide = mdp.successors.shape[-1] > max(NARROW, mdp.num_states // 4)
    return MDPEnvironment(
        mdp=mdp,
        centred_solution=solution.replace(converged=solution.converged & is_valid(mdp)),
        offset=offset,
        losses=step_losses(shifted, solution),
        unit_mean_rewards=rows.mean(mdp.probabilities, sampler.unit_rewards),
        start_thresholds=bits.cumulative_thresholds(mdp.start),
        sampler=sampler,
        slot_of=slots_of_states(mdp.successors, mdp.probabilities, mdp.num_states) if is_wide else None,
    )


def slots_of_states(successors: jax.Array, probabilities: jax.Array, states: int) -> jax.Array:
    """[..., S] where in the flattened slots each row has each state, or −1."""
    places = jnp.arange(successors.size).reshape(successors.shape)
    return rows.densify(successors, jnp.where(probabilities > 0, places + 1, 0), states) - 1


def by_successor(experience: Experience, slot_of: jax.Array) -> Experience:
    moves = jnp.where(slot_of >= 0, gather(experience.moves.ravel(), jnp.maximum(slot_of, 0)), 0)
    return experience.replace(successors=None, moves=moves)
