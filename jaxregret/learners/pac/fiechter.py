"""Learners that seek a good policy of fixed length, and do not care what they earn on the way."""

import abc

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, number
from jaxregret.core.pytree import static
from jaxregret.core.tables import read
from jaxregret.ingredients.confidence.estimates import EmpiricalTransitions
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.backward_induction import backward_induction, greedy, stage_count
from jaxregret.ingredients.regions.region import Point
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner


class PacLearner(Learner):
    """What `learn_policy` asks of a learner. A trial starts at every multiple of `length` steps."""

    epsilon: Number
    length: int = static()

    _made_for = AVERAGE_REWARD

    @abc.abstractmethod
    def recommend(self, experience: Experience, key: jax.Array) -> jax.Array:
        """[H, S] the action at each stage of a trial."""

    @abc.abstractmethod
    def error(self, experience: Experience) -> jax.Array:
        """[S] a bound on what the recommended policy loses from each state, in the units of `epsilon`."""


class Fiechter(PacLearner):
    delta: Number
    discount: Number
    scale: Number

    name = "fiechter"
    _allowed_noise = 0

    @property
    def steps_per_block(self) -> int:
        return min(self.length, 32)

    def init(self, experience: Experience) -> jax.Array:
        return jnp.zeros((self.length, *experience.mask.shape))

    def plan(self, memory: jax.Array, experience: Experience, key: jax.Array) -> tuple[jax.Array, bool]:
        errors = self._errors(experience)
        is_accurate = 2 * read(errors, 0, experience.state).max() <= self.epsilon
        return lax.cond(is_accurate, lambda: self._values(experience), lambda: errors), True

    def act(self, memory: jax.Array, experience: Experience, key: jax.Array) -> jax.Array:
        return greedy(key, read(memory, experience.steps % self.length, experience.state))

    def should_replan(self, memory: jax.Array, experience: Experience, transition: Transition) -> jax.Array:
        return experience.steps % self.length == 0

    def recommend(self, experience: Experience, key: jax.Array) -> jax.Array:
        return greedy(key, self._values(experience).reshape(-1, experience.num_actions)).reshape(self.length, -1)

    def error(self, experience: Experience) -> jax.Array:
        return 2 * self._errors(experience)[0].max(-1)

    def _values(self, experience: Experience) -> jax.Array:
        moves = EmpiricalTransitions()(experience)
        return backward_induction(
            lambda later, _: experience.reward_mean + self.discount * moves.maximize(later),
            jnp.zeros(experience.num_states),
            experience.mask,
            self.length,
        )

    def _errors(self, experience: Experience) -> jax.Array:
        """[H, S, A] a bound on the model's error in any policy's value, as a share of a trial's largest return."""
        samples, moves = experience.samples, Point(experience.empirical)
        events = experience.num_states * jnp.log(2.0) + jnp.log(experience.mask.size * samples * (samples + 1))
        width = self.scale * jnp.sqrt((events - jnp.log(self.delta)) / (2 * samples))
        width = jnp.where(experience.visits == 0, 1, width)
        returns = jnp.cumsum(self.discount ** jnp.arange(self.length, dtype=float))

        def backup(later: jax.Array, stage: jax.Array) -> jax.Array:
            most = read(returns, self.length - 1 - stage) / returns[-1]
            return jnp.minimum(most, most * width + self.discount * moves.maximize(later))

        return backward_induction(backup, jnp.zeros(experience.num_states), experience.mask, self.length)


def fiechter(
    *, epsilon: Number = 0.1, delta: Number = 0.05, length: int = 10, discount: Number = 1.0, scale: Number = 1.0
) -> PacLearner:
    """A Fiechter-style learner (after Fiechter, COLT 1994): PAC learning with a reset. Pass it to `learn_policy`.

    It takes trials of H steps. With h steps left and G_h = 1 + γ + ... + γ^(h − 1), it plays an action that maximises

        E_h = min(G_h, G_h w + γ p̂·max_a E_(h − 1)),   w = √(log(2^S S A N (N + 1) / δ) / (2 N)).

    With probability 1 − δ, at all times E bounds the empirical model's error in the value of every policy. So once
    2 E_H ≤ ε G_H at the start, the model's best H-step policy is within ε G_H of optimal.

    The scheme is Fiechter's, but the bound and its constants are not the paper's: w comes from the inequalities of
    Hoeffding and of Weissman et al. In `simulate` nothing resets. Each trial starts where the last one ended, and
    follows the model's best policy if the test passes there; the regret is in general linear.

    Args:
        epsilon: ε, a share of the largest return of a trial. Without a discount that is H times the reward range.
        delta: the probability that the guarantee fails.
        length: H. Each value compiles anew.
        discount: γ. For an endless discounted return, take H so large that γ^H is small beside ε.
        scale: multiplies w. The guarantee holds from 1 up.

    >>> import jaxregret as rg
    >>> rg.learners.fiechter(length=20).length
    20
    """
    return Fiechter(
        number("epsilon", epsilon, "(0, 1]"),
        stage_count("length", length),
        number("delta", delta, "(0, 1)"),
        number("discount", discount, "[0, 1]"),
        number("scale", scale, "[0, inf)"),
    )
