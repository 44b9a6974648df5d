"""Learners that play episodes until they can name a near-optimal policy, or a model that yields one for any reward."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, flag, number, one_of
from jaxregret.core.pytree import static
from jaxregret.core.tables import read
from jaxregret.ingredients.bonuses import mean_and_variance
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.episodes import BackwardInduction, backward_induction, unless_ended_at_zero
from jaxregret.ingredients.regions.kl_ball import KLBall
from jaxregret.ingredients.regions.region import Region
from jaxregret.ingredients.rows import Rows
from jaxregret.learners.arguments import checked_radii
from jaxregret.learners.episodic.stages import COUNTS, EpisodicLearner, everywhere

_UNVISITED = 1e30  # the error of an unvisited pair. It is finite, so that 0 times it is 0 and not NaN.


class Certificate(NamedTuple):
    """The memory of a learner that stops once its bound on the suboptimality of its answer is at most ε.

    Attributes:
        q: [H, S, A] the action values on which it plays greedily.
        error: [] that bound, in the units of its `epsilon`.
        lower: [H, S, A] lower bounds on the optimal action values, if it has any.
    """

    q: jax.Array
    error: jax.Array
    lower: Any = None


class PureExplorer(EpisodicLearner):
    """What RF-UCRL and BPI-UCRL share: their threshold β, and their stopping rule."""

    epsilon: Number
    delta: Number
    scale: Number
    counts: str = static()

    @classmethod
    def of(cls, epsilon: Number, delta: Number, scale: Number, counts: str, *more: Any) -> Self:
        """Check a user's arguments, and make the learner."""
        epsilon = number("epsilon", epsilon, "(0, inf)")
        return cls(epsilon, *checked_radii(delta, scale), one_of("counts", counts, COUNTS), *more)

    def q(self, memory: Certificate, experience: Experience) -> jax.Array:
        return memory.q

    def is_done(self, memory: Certificate, experience: Experience) -> jax.Array:
        return memory.error <= self.epsilon

    def allowed_loss(self, experience: Experience) -> Number:
        return self.epsilon

    def _experience_at(self, experience: Experience, stage: jax.Array) -> Experience:
        return experience if self.is_pooled else experience.at_stage(stage)

    def _radius(self, experience: Experience, seen: Experience) -> jax.Array:
        """[S, A] β(N) / N. With probability 1 − δ it bounds KL(p̂, p) for every pair, at all times."""
        rows, others = experience.mask.size * (1 if self.is_pooled else experience.length), experience.num_states - 1
        level = jnp.log(2 * rows / self.delta) + others * (1 + jnp.log1p(seen.samples / max(others, 1)))
        return self.scale * level / seen.samples

    def _mean_at_start(self, experience: Experience, values: jax.Array) -> jax.Array:
        """The mean of [S] values over the first state, in the MDP's units."""
        start, (low, high) = experience.known.start, experience.known.reward_range
        return (high - low) * jnp.where(start > 0, start * values, 0).sum()


class RFUCRL(PureExplorer):
    clip: bool = static(default=True)

    name = "rf_ucrl"
    knows = ("reward_range", "start")

    def init(self, experience: Experience) -> Certificate:
        return Certificate(everywhere(experience, 0), jnp.array(jnp.inf, float))

    def plan(self, memory: Certificate, experience: Experience, key: jax.Array) -> tuple[Certificate, bool]:
        def backup(later: jax.Array, stage: jax.Array) -> jax.Array:
            seen, most = self._experience_at(experience, stage), (experience.length - 1 - stage).astype(float)
            width = jnp.where(seen.visits > 0, jnp.sqrt(2 * self._radius(experience, seen)), _UNVISITED)
            errors = most * width + mean_and_variance(seen.empirical, unless_ended_at_zero(experience, later))[0]
            return jnp.minimum(errors, most if self.clip else _UNVISITED)

        errors = backward_induction(backup, jnp.zeros(experience.num_states), experience.mask, experience.length)
        return Certificate(errors, 2 * self._mean_at_start(experience, errors[0].max(-1))), True

    def current_plan(self, memory: Certificate, experience: Experience) -> Any:
        return super().current_plan(memory, experience).replace(values=None)  # its Q holds errors, not returns

    def answer(self, memory: Certificate, experience: Experience) -> Rows:
        def model(stage: jax.Array) -> Rows:
            return Rows(*self._experience_at(experience, stage).empirical)

        return model(jnp.zeros((), int)) if self.is_pooled else jax.lax.map(model, jnp.arange(experience.length))


class BPIUCRL(PureExplorer):
    name = "bpi_ucrl"
    knows = ("reward_range", "rewards_by_stage", "start")

    def init(self, experience: Experience) -> Certificate:
        return Certificate(everywhere(experience, 0), jnp.array(jnp.inf, float), everywhere(experience, 0))

    def plan(self, memory: Certificate, experience: Experience, key: jax.Array) -> tuple[Certificate, bool]:
        def bound(sign: int) -> jax.Array:
            def backup(later: jax.Array, stage: jax.Array) -> jax.Array:
                reached = self._region(experience, stage).maximize(sign * later)
                return read(experience.known.rewards_by_stage, stage) + sign * reached

            return BackwardInduction().action_values(backup, experience)

        upper, lower = bound(1), bound(-1)
        return Certificate(upper, self._mean_at_start(experience, upper[0].max(-1) - lower[0].max(-1)), lower), True

    def answer(self, memory: Certificate, experience: Experience) -> jax.Array:
        return BackwardInduction().greedy_plan(memory.lower, experience).policy

    def _region(self, experience: Experience, stage: jax.Array) -> Region:
        seen = self._experience_at(experience, stage)
        return KLBall(seen.empirical, self._radius(experience, seen))


def rf_ucrl(
    *, epsilon: Number = 0.1, delta: Number = 0.05, counts: str = "staged", clip: bool = True, scale: Number = 1.0
) -> PureExplorer:
    """RF-UCRL (Kaufmann, Ménard, Domingues, Jonsson, Leurent and Valko, ALT 2021): reward-free exploration.

    It ignores the rewards, and answers with its estimate p̂ of the transitions. With probability 1 − δ, the policy that
    is optimal in p̂ is within ε of optimal, for all mean rewards within the range at once. With m steps left, it plays
    an action that maximises the error

        E_h = min(m − 1, (m − 1) √(2 β / N) + p̂·max_a E_(h+1)),
        β = log(2 S A H / δ) + (S − 1) log(e (1 + N / (S − 1))),

    and it stops when max_a E_1 ≤ ε / 2 at the start. That takes Õ(H⁴ S A (log(1 / δ) + S) / ε²) episodes.

    Departures: it is told the start distribution, and averages its test over that. Ties are broken at random.

    Args:
        epsilon: ε, in the MDP's units of return.
        delta: the probability that the guarantee fails.
        counts: "staged", or "pooled" for a model that is the same at every stage. That drops H from β.
        clip: whether to take the minimum with m − 1. The paper's experiments leave it out, so that fewer actions tie.
        scale: multiplies β. The guarantee holds from 1 up.
    """
    return RFUCRL.of(epsilon, delta, scale, counts, flag("clip", clip))


def bpi_ucrl(
    *, epsilon: Number = 0.1, delta: Number = 0.05, counts: str = "staged", scale: Number = 1.0
) -> PureExplorer:
    """BPI-UCRL (Kaufmann et al., ALT 2021), which names a policy that is within ε of optimal with probability 1 − δ.

    It is told the mean rewards. Over the transitions q with N KL(p̂, q) ≤ β, for the β of `rf_ucrl`, it finds an upper
    and a lower bound on the optimal values. It plays greedily on the upper one, and stops when the two are within ε at
    the start. Its answer is the policy that is greedy on the lower one.

    The departures and the arguments are those of `rf_ucrl`.
    """
    return BPIUCRL.of(epsilon, delta, scale, counts)
