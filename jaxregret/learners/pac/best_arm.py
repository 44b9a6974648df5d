"""Learners that pull the arms of a bandit until they can name the best one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.checks import Number, number, one_of, require_part
from jaxregret.core.pytree import static, strongly_typed
from jaxregret.ingredients import best_arm as rules
from jaxregret.ingredients.arms import Arms
from jaxregret.ingredients.best_arm import Candidates, SamplingRule, StoppingRule
from jaxregret.ingredients.choice import choose, choose_best
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.ingredient import require_shape
from jaxregret.learners.bandits.index_rule import ANY_SUBGAUSSIAN, FAMILIES
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner
from jaxregret.settings.setting import Setting


class Round(NamedTuple):
    """The memory of `BestArm`.

    Attributes:
        waiting: [A] the arms that this round has yet to pull.
        finished: [] the number of rounds before this one.
        live, leader, is_done: the arms not eliminated, the best of them, and whether to stop, as of the last round.
        sampling: the memory of the sampling rule.
    """

    waiting: jax.Array
    finished: jax.Array
    live: jax.Array
    leader: jax.Array
    is_done: jax.Array
    sampling: Any


class BestArm(Learner):
    """Pull the arms that a sampling rule asks for, in rounds, until a stopping rule says that the leader is the best.

    Attributes:
        family: the laws that the rules assume. "bernoulli" is valid for all rewards within the range, and "gaussian"
            for all sub-Gaussian ones, with σ as in `ucb1`. "auto" takes the second only under unbounded noise.

    >>> import jaxregret as rg
    >>> import jax
    >>> learner = rg.learners.BestArm(rg.ingredients.Racing(), rg.ingredients.LikelihoodRatio(delta=0.01))
    >>> run = rg.simulate(rg.envs.bandit([0, 1]), learner, jax.random.key(0), horizon=1e6)
    >>> int(run.answer), int(run.stopping_time)
    (1, 12)
    """

    sampling: SamplingRule
    stopping: StoppingRule
    family: str = static(default="auto")
    name: str = static(default="best_arm")

    _made_for = AVERAGE_REWARD

    def __post_init__(self) -> None:
        require_part(self, "sampling", SamplingRule, "a SamplingRule, such as TopTwo()")
        require_part(self, "stopping", StoppingRule, "a StoppingRule, such as LikelihoodRatio(delta=0.1)")
        one_of("family", self.family, FAMILIES)

    @property
    def knows(self) -> tuple[str, ...]:
        return tuple(sorted({"noise", *super().knows}))

    @property
    def _allowed_noise(self) -> Number:
        return 0 if self.family == "bernoulli" else ANY_SUBGAUSSIAN

    def _misfit(self, setting: Setting) -> str | None:
        states = setting.num_states
        return (
            f"names the best arm of a bandit, which has one state, but this problem has {states}" * (states > 1) or None
        )

    def init(self, experience: Experience) -> Round:
        mask, own = experience.mask[0], self.sampling.init_memory(Arms(experience))
        return Round(mask, jnp.zeros((), int), mask, mask.argmax(), jnp.array(False), own)

    def act(self, memory: Round, experience: Experience, key: jax.Array) -> jax.Array:
        return choose(key, memory.waiting)

    def observe(self, memory: Round, experience: Experience, transition: Transition) -> Round:
        memory = memory._replace(waiting=memory.waiting & (jnp.arange(experience.num_actions) != transition.action))
        return lax.cond(memory.waiting.any(), lambda: memory, lambda: self._next_round(memory, experience))

    def is_done(self, memory: Round, experience: Experience) -> jax.Array:
        return memory.is_done

    def answer(self, memory: Round, experience: Experience) -> jax.Array:
        return memory.leader

    def allowed_loss(self, experience: Experience) -> Number:
        return self.stopping.allowed_loss

    def _next_round(self, memory: Round, experience: Experience) -> Round:
        is_gaussian = experience.known.noise > 0 if self.family == "auto" else self.family == "gaussian"
        for_leader, for_rules = map(bits.as_key, bits.streams(bits.as_words(experience.key), 2))
        leader, rounds = choose_best(for_leader, Arms(experience).means, memory.live), memory.finished + 1
        arms = Candidates(
            experience, memory.sampling, for_rules, memory.live, leader, rounds.astype(float), is_gaussian
        )
        beaten = self._beaten_arms(arms) & arms.challengers
        updated = self.sampling.update(arms, beaten)
        if updated.live is not arms.live:  # the leader may be among those that were eliminated
            updated = updated.replace(leader=choose_best(for_leader, arms.means, updated.live))
        is_done = ~(updated.challengers & ~(beaten & (updated.leader == leader))).any()
        waiting = jnp.where(is_done, updated.is_leader, self._arms_to_pull(updated))
        return strongly_typed(Round(waiting, rounds, updated.live, updated.leader, is_done, updated.memory))

    def _beaten_arms(self, arms: Candidates) -> jax.Array:
        beaten = self.stopping(arms)
        require_shape((self.stopping,), "the beaten arms", lambda: beaten, arms.live.shape)
        if jnp.result_type(beaten).kind != "b":
            raise TypeError(f"{type(self.stopping).__name__} must give booleans, got {jnp.result_type(beaten)}")
        return beaten

    def _arms_to_pull(self, arms: Candidates) -> jax.Array:
        chosen = jnp.asarray(self.sampling(arms))
        if (chosen.shape, chosen.dtype.kind) not in (((), "i"), (arms.live.shape, "b")):
            raise TypeError(
                f"{type(self.sampling).__name__} must give one arm as an integer, or {len(arms.live)} booleans, "
                f"got {chosen.dtype}{list(chosen.shape)}"
            )
        return chosen if chosen.ndim else jnp.arange(len(arms.live)) == chosen


def _stopping_args(delta: Number, threshold: str) -> tuple[Number, bool]:
    return number("delta", delta, "(0, 1)"), one_of("threshold", threshold, ("proved", "experiments")) == "proved"


def track_and_stop(*, delta: Number = 0.05, threshold: str = "proved", family: str = "auto") -> BestArm:
    """Track-and-Stop (Garivier and Kaufmann, COLT 2016), which names the best arm of a bandit.

    Its pulls track the shares w* of `exact.characteristic_time`, computed from the empirical means, and it stops by
    `ingredients.LikelihoodRatio`. As δ tends to 0, its mean stopping time over log(1 / δ) tends to T*, which no learner
    can beat. If the best arms tie, it may never stop.

    Departures: w* is computed anew only when t has grown by 0.5%. Arms whose means are within 1e-4 of the leader's get
    the same share as the leader.

    Args:
        delta: the probability that the answer may be wrong.
        threshold: "proved", or "experiments" for β = log((1 + log t) / δ). The latter stops about three times as soon
            at δ = 0.1, and has no guarantee.
        family: see `BestArm`.
    """
    return BestArm(rules.Tracking(), rules.LikelihoodRatio(*_stopping_args(delta, threshold)), family, "track_and_stop")


def top_two(*, delta: Number = 0.05, beta: Number = 0.5, threshold: str = "proved", family: str = "auto") -> BestArm:
    """The top-two learner EB-TCI (Jourdan, Degenne, Baudry, de Heide and Kaufmann, NeurIPS 2022).

    It pulls either the arm of highest mean, or the other arm with the least Z_j + log N_j, where Z_j is the evidence
    that the leader is better. It stops as `track_and_stop` does, about as soon, and a step costs less. For distinct
    means and β = 1/2, its mean stopping time is at most twice the best possible as δ tends to 0.

    Args:
        beta: the probability of pulling the leader.
        delta, threshold, family: as in `track_and_stop`.
    """
    sampling = rules.TopTwo(number("beta", beta, "(0, 1)"))
    return BestArm(sampling, rules.LikelihoodRatio(*_stopping_args(delta, threshold)), family, "top_two")


def lucb(*, delta: Number = 0.05, epsilon: Number = 0.0, threshold: str = "proved", family: str = "auto") -> BestArm:
    """KL-LUCB (Kaufmann and Kalyanakrishnan, COLT 2013), which names an arm within ε of the best.

    Each round pulls the arm of highest mean and the other arm of highest upper bound. It stops when that bound is
    within ε of the leader's lower bound: see `ingredients.ConfidenceBounds`. With `family="gaussian"` the bounds are
    Hoeffding's.

    Args:
        epsilon: ε, in the MDP's reward units. With ε > 0 it stops even if the best arms tie.
        delta, threshold, family: as in `track_and_stop`.
    """
    bounds = rules.ConfidenceBounds(*_stopping_args(delta, threshold), number("epsilon", epsilon, "[0, inf)"))
    return BestArm(rules.LeaderAndChallenger(bounds), bounds, family, "lucb")


def successive_elimination(*, delta: Number = 0.05, threshold: str = "proved", family: str = "auto") -> BestArm:
    """Successive elimination, in the form of KL-Racing (Kaufmann and Kalyanakrishnan, COLT 2013).

    Each round pulls every live arm once. The worst is eliminated when its upper bound is below the leader's lower
    bound: see `ingredients.RacingBounds`. With `family="gaussian"` the bounds are Hoeffding's.

    Departures: it stops as soon as the leader has beaten all live arms, without a round to eliminate each.

    Args:
        delta, threshold, family: as in `track_and_stop`.
    """
    return BestArm(
        rules.Racing(), rules.RacingBounds(*_stopping_args(delta, threshold)), family, "successive_elimination"
    )


def sequential_halving() -> BestArm:
    """Sequential halving (Karnin, Koren and Somekh, ICML 2013), which names an arm after a fixed budget.

    It is told the horizon T, and has R = ⌈log₂ A⌉ phases. In each it pulls each of the k live arms ⌊T / (k R)⌋ times,
    and keeps the ⌈k / 2⌉ that did best in that phase. Its chance of a wrong answer falls exponentially with T.

    Departures: a phase pulls each live arm at least once, so a budget that is too small for that cuts the run off.
    """
    return BestArm(rules.Halving(), rules.LastArmLeft(), name="sequential_halving")
