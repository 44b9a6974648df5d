"""E³ and Fiechter's learner, which plan for a fixed number of steps by backward induction."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, number
from jaxregret.core.pytree import static
from jaxregret.core.tables import read
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.confidence.protocol import EmpiricalTransitions
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.episodes import (
    BackwardInduction,
    backward_induction,
    greedy,
    stage_count,
    unless_ended_at_zero,
)
from jaxregret.ingredients.regions.region import Point
from jaxregret.learners.pac.best_policy import Certificate
from jaxregret.learners.pac.discounted import FirstSamples, sample_limit
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner
from jaxregret.settings.setting import ProblemKind, Setting


class Attempt(NamedTuple):
    """E³'s memory.

    Attributes:
        seen: the samples that made each state known.
        known: [S] the known states.
        values: [2, H, S, A] the values of exploiting, and those of exploring, at each stage.
        explores: [S] whether an attempt that starts in each state explores.
        origin, stage: [] where the present attempt started, and its steps so far.
    """

    seen: FirstSamples
    known: jax.Array
    values: jax.Array
    explores: jax.Array
    origin: jax.Array
    stage: jax.Array


class E3(Learner):
    epsilon: Number
    samples: jax.Array | int
    mixing_time: int = static()

    name = "e3"
    _made_for = AVERAGE_REWARD
    _allowed_noise = 0

    def init(self, experience: Experience) -> Attempt:
        none, values = jnp.zeros(experience.num_states, bool), jnp.zeros((2, self.mixing_time, *experience.mask.shape))
        return Attempt(FirstSamples.of(experience), none, values, none, experience.state, jnp.zeros((), int))

    def plan(self, memory: Attempt, experience: Experience, key: jax.Array) -> tuple[Attempt, bool]:
        mask, seen = experience.mask, memory.seen.updated(experience, self.samples, self.samples)
        known, moves = self._is_known(experience.visits, mask), Point(seen.within(experience).empirical)

        def values(rewards: jax.Array | float, final: jax.Array) -> jax.Array:
            """[H, S, A] the action values when the unknown states are merged into an absorbing one that pays 0."""
            return backward_induction(
                lambda later, _: jnp.where(known[:, None], rewards + moves.maximize(later), 0),
                final,
                mask,
                self.mixing_time,
            )

        # Minus the probability of never leaving the known states, which stays accurate when escape is all but sure.
        escape = values(0.0, -known.astype(float))
        both = jnp.stack([values(seen.reward_mean, jnp.zeros(len(mask))), escape])
        explores = 1 + escape[0].max(-1) > self.epsilon / 2
        return memory._replace(seen=seen, known=known, values=both, explores=explores), True

    def act(self, memory: Attempt, experience: Experience, key: jax.Array) -> jax.Array:
        state = experience.state
        planned = greedy(key, read(memory.values, read(memory.explores, memory.origin), memory.stage, state))
        visits, mask = read(experience.visits, state), read(experience.mask, state)
        fewest = jnp.where(mask, visits, self.samples).min()
        return jnp.where(read(memory.known, state), planned, choose_best(key, visits == fewest, mask))

    def observe(self, memory: Attempt, experience: Experience, transition: Transition) -> Attempt:
        goes_on = read(memory.known, transition.state) & (memory.stage + 1 < self.mixing_time)
        return memory._replace(
            origin=jnp.where(goes_on, memory.origin, transition.next_state),
            stage=jnp.where(goes_on, memory.stage + 1, 0),
        )

    def should_replan(self, memory: Attempt, experience: Experience, transition: Transition) -> jax.Array:
        state = transition.state
        return self._is_known(read(experience.visits, state), read(experience.mask, state)) & ~read(memory.known, state)

    def _is_known(self, visits: jax.Array, mask: jax.Array) -> jax.Array:
        return ((visits >= self.samples) | ~mask).all(-1)


def e3(*, epsilon: Number = 0.1, samples: int = 100, mixing_time: int = 100) -> Learner:
    """E³, "explicit explore or exploit" (Kearns and Singh, ICML 1998; Machine Learning 49, 2002).

    A state is known once each of its actions has m samples. In an unknown state the learner plays a least tried
    action. In a known one it takes the model that merges the unknown states into one, which pays 0 for ever, and
    finds two H-step policies: for the most reward, and for the highest probability of reaching that state. It follows
    the second if that probability exceeds ε / 2 and otherwise the first, for H steps or until a state is unknown.

    On a unichain MDP, for m polynomial in S, H, 1 / ε and log(1 / δ), with probability 1 − δ and after polynomially
    many steps its average reward is within ε of the best gain among the policies that mix within H steps. Its regret
    can be linear.

    This is the paper's variant that is not told the best gain. Departures: m is an argument, a known state's model
    is that of the samples that made it known, the learner never halts, and ties are broken at random.

    Args:
        epsilon: ε, as a share of the reward range.
        samples: m. The default is a practical choice, far below what the theorem needs.
        mixing_time: H. Each value compiles anew.
    """
    return E3(number("epsilon", epsilon, "(0, 1]"), sample_limit(samples), stage_count("mixing_time", mixing_time))


class Fiechter(Learner):
    """The learner of `fiechter`. A trial is an episode, or in a problem without episodes, each `length` steps."""

    epsilon: Number
    length: int = static()
    delta: Number
    discount: Number
    scale: Number

    name = "fiechter"
    knows = ("reward_range", "start")
    _made_for = AVERAGE_REWARD | {ProblemKind.EPISODIC}
    _allowed_noise = 0

    @property
    def steps_per_block(self) -> int:
        return min(self.length, 32)

    def _stops_in(self, setting: Setting) -> bool:
        return setting.length is not None

    def _needs_in(self, setting: Setting) -> set[str]:
        return set(self.knows) if setting.has_episodes else set(self.knows) - {"start"}

    def _misfit(self, setting: Setting) -> str | None:
        if setting.length in (None, self.length):
            return None
        return f"takes trials of {self.length} steps, but an episode has {setting.length}: pass length={setting.length}"

    def init(self, experience: Experience) -> Certificate:
        return Certificate(jnp.zeros((self.length, *experience.mask.shape)), jnp.array(jnp.inf, float))

    def plan(self, memory: Certificate, experience: Experience, key: jax.Array) -> tuple[Certificate, bool]:
        errors = self._errors(experience)
        bounds = 2 * errors[0].max(-1)
        q = lax.cond(read(bounds, experience.state) <= self.epsilon, lambda: self._values(experience), lambda: errors)
        return Certificate(
            q, memory.error if experience.episodes is None else (experience.known.start * bounds).sum()
        ), True

    def act(self, memory: Certificate, experience: Experience, key: jax.Array) -> jax.Array:
        return greedy(key, read(memory.q, experience.stage % self.length, experience.state))

    def should_replan(self, memory: Certificate, experience: Experience, transition: Transition) -> jax.Array:
        return experience.stage % self.length == 0

    def is_done(self, memory: Certificate, experience: Experience) -> jax.Array:
        return memory.error <= self.epsilon

    def answer(self, memory: Certificate, experience: Experience) -> jax.Array:
        return BackwardInduction().greedy_plan(self._values(experience), experience).policy

    def allowed_loss(self, experience: Experience) -> jax.Array:
        """ε H times the reward range. With a discount it is NaN: the guarantee is then discounted, but no loss is."""
        return jnp.where(
            self.discount == 1, self.epsilon * self.length * jnp.ptp(experience.known.reward_range), jnp.nan
        )

    def _values(self, experience: Experience) -> jax.Array:
        moves, returns = EmpiricalTransitions()(experience), self._largest_returns

        def backup(later: jax.Array, stage: jax.Array) -> jax.Array:
            if experience.terminal is not None and experience.zero_reward is not None:
                # An ended episode earns `zero_reward` at each step that is left.
                rest = (read(returns, self.length - 1 - stage) - 1) / jnp.maximum(self.discount, 1e-30)
                later = jnp.where(experience.terminal, experience.zero_reward * rest, later)
            return experience.reward_mean + self.discount * moves.maximize(later)

        return backward_induction(backup, jnp.zeros(experience.num_states), experience.mask, self.length)

    @property
    def _largest_returns(self) -> jax.Array:
        """[H] the largest return G_h of h steps, for h = 1, ..., H."""
        return jnp.cumsum(self.discount ** jnp.arange(self.length, dtype=float))

    def _errors(self, experience: Experience) -> jax.Array:
        """[H, S, A] a bound on the model's error in any policy's value, as a share of a trial's largest return."""
        samples, moves = experience.samples, Point(experience.empirical)
        events = experience.num_states * jnp.log(2.0) + jnp.log(experience.mask.size * samples * (samples + 1))
        width = self.scale * jnp.sqrt((events - jnp.log(self.delta)) / (2 * samples))
        width = jnp.where(experience.visits == 0, 1, width)
        returns = self._largest_returns

        def backup(later: jax.Array, stage: jax.Array) -> jax.Array:
            most = read(returns, self.length - 1 - stage) / returns[-1]
            return jnp.minimum(
                most, most * width + self.discount * moves.maximize(unless_ended_at_zero(experience, later))
            )

        return backward_induction(backup, jnp.zeros(experience.num_states), experience.mask, self.length)


def fiechter(
    *, epsilon: Number = 0.1, delta: Number = 0.05, length: int = 10, discount: Number = 1.0, scale: Number = 1.0
) -> Learner:
    """A Fiechter-style learner (after Fiechter, COLT 1994): PAC learning with a reset.

    It takes trials of H steps. With h steps left and G_h = 1 + γ + ... + γ^(h − 1), it plays an action that maximises

        E_h = min(G_h, G_h w + γ p̂·max_a E_(h − 1)),   w = √(log(2^S S A N (N + 1) / δ) / (2 N)).

    With probability 1 − δ, at all times E bounds the empirical model's error in the value of every policy. So once
    2 E_H ≤ ε G_H at the start, the model's best H-step policy is within ε G_H of optimal.

    The scheme is Fiechter's, but the bound and its constants are not the paper's: w comes from the inequalities of
    Hoeffding and of Weissman et al.

    In an `Episodic` of its length, a trial is an episode. It stops once the test holds on average over the start, and
    answers with that policy. In a plain MDP nothing resets, and it never stops. Each trial then starts where the last
    one ended, and follows the model's best policy if the test passes there; the regret is in general linear.

    Args:
        epsilon: ε, a share of the largest return of a trial. Without a discount that is H times the reward range.
        delta: the probability that the guarantee fails.
        length: H. Each value compiles anew.
        discount: γ. For an endless discounted return, take H so large that γ^H is small beside ε.
        scale: multiplies w. The guarantee holds from 1 up.
    """
    return Fiechter(
        number("epsilon", epsilon, "(0, 1]"),
        stage_count("length", length),
        number("delta", delta, "(0, 1)"),
        number("discount", discount, "[0, 1]"),
        number("scale", scale, "[0, inf)"),
    )
