"""The parts of a learner that identifies the best arm: which arms to pull, and when to stop.

In the formulas, b is the leader, which is the arm of highest mean so far. r̂ and N are an arm's mean and pulls, t counts
all pulls, and n counts the rounds.
"""

import abc
import dataclasses
import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.checks import Number
from jaxregret.core.pytree import static
from jaxregret.core.tables import read
from jaxregret.exact.best_arm import bernoulli_kl, gaussian_kl, optimal_shares
from jaxregret.ingredients.arms import Arms
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.ingredient import Ingredient
from jaxregret.ingredients.regions.kl_ball import highest_mean

_GROWTH_PER_REFRESH = 1.005  # the optimal shares are costly, and hardly move while t grows by this factor
_TIE = 1e-4  # scores this close count as equal, so that the rounding of another schedule seldom changes a choice


@dataclasses.dataclass(frozen=True, repr=False)
class Candidates(Arms):
    """What a sampling rule and a stopping rule know at the end of a round: all that `Arms` has, and the following.

    Every arm has been pulled at least once by then.

    Attributes:
        live: [A] the arms that have not been eliminated.
        leader: [] the live arm of highest mean, which is the learner's answer. Ties are broken at random.
        rounds: [] the number of rounds so far, as a float. A round pulls no arm twice.
        is_gaussian: [] whether `kl` is that of Gaussian laws with the scale `sigma`, and not that of Bernoulli laws.
    """

    live: Any = None
    leader: Any = None
    rounds: Any = None
    is_gaussian: Any = False

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def is_leader(self) -> jax.Array:
        """[A] True for the leader alone."""
        return jnp.arange(len(self.live)) == self.leader

    @property
    def challengers(self) -> jax.Array:
        """[A] the live arms other than the leader."""
        return self.live & ~self.is_leader

    def kl(self, p: jax.Array, q: jax.Array) -> jax.Array:
        """The divergence between the laws with these means."""
        return jnp.where(self.is_gaussian, gaussian_kl(p, q) / self.sigma**2, bernoulli_kl(p, q))

    @functools.cached_property
    def evidence(self) -> jax.Array:
        """[A] Z_j = N_b kl(r̂_b, u) + N_j kl(r̂_j, u), where u is the mean of the rewards of both arms together.

        It is the logarithm of the generalised likelihood ratio for the leader being better than each arm.
        """
        best, pulls = read(self.means, self.leader), read(self.pulls, self.leader)
        pooled = best + (self.means - best) * (self.pulls / (self.pulls + pulls))
        return pulls * self.kl(best, pooled) + self.pulls * self.kl(self.means, pooled)

    def highest_mean(self, means: jax.Array, radius: jax.Array) -> jax.Array:
        """The largest q with kl(mean, q) ≤ radius."""
        gaussian = means + self.sigma * jnp.sqrt(2 * radius)
        return jnp.where(self.is_gaussian, gaussian, highest_mean(jnp.clip(means, 0, 1), radius))


class StoppingRule(Ingredient, abc.ABC):
    """Says which arms the leader has beaten. The learner stops once every other arm is beaten or eliminated.

    >>> import jaxregret as rg
    >>> class Convinced(rg.ingredients.StoppingRule):
    ...     def __call__(self, arms):
    ...         return arms.evidence > 10
    >>> rg.learners.top_two().replace(stopping=Convinced()).stopping
    Convinced()
    """

    @abc.abstractmethod
    def __call__(self, arms: Candidates) -> jax.Array:
        """[A] booleans. The leader's own entry is ignored."""

    @property
    def allowed_loss(self) -> Number:
        """How far the answer's mean may be below the best mean without the answer being wrong, in the MDP's units."""
        return 0.0


class LastArmLeft(StoppingRule):
    """A rule that beats no arm, so the learner stops when its sampling rule has eliminated all arms but one."""

    def __call__(self, arms: Candidates) -> jax.Array:
        return jnp.zeros_like(arms.live)


class WithThreshold(StoppingRule):
    """A rule that compares a statistic with a threshold β.

    Attributes:
        is_proved: if False, β = log((1 + log t) / δ). Experiments use that, and it has no guarantee.
    """

    delta: Number = 0.05
    is_proved: bool = static(default=True)

    def threshold(self, arms: Candidates) -> jax.Array:
        """β, as one number or one for each arm."""
        if self.is_proved:
            return self.proved_threshold(arms)
        return jnp.log1p(jnp.log(arms.total)) - jnp.log(self.delta)

    @abc.abstractmethod
    def proved_threshold(self, arms: Candidates) -> jax.Array:
        """A β with which the answer is wrong with probability at most δ, under any sampling rule."""


class LikelihoodRatio(WithThreshold):
    """Chernoff's rule: an arm is beaten once its `evidence` Z_j exceeds β.

    For Bernoulli laws the proved β is log(2 t (A − 1) / δ) (Garivier and Kaufmann 2016), which holds for all rewards
    within the range. For Gaussian laws it is (1 + 1 / min(N_b, N_j)) log(√((N_b + 1) (N_j + 1)) (A − 1) / δ). That is
    not the paper's: it is Ville's inequality for the product of the two arms' likelihood ratios, each mixed over a
    standard normal prior, and it holds for all sub-Gaussian rewards.
    """

    def __call__(self, arms: Candidates) -> jax.Array:
        return arms.evidence > self.threshold(arms)

    def proved_threshold(self, arms: Candidates) -> jax.Array:
        union, pulls = jnp.log(jnp.maximum(arms.mask.sum() - 1, 1) / self.delta), read(arms.pulls, arms.leader)
        mixture = bits.quick_log((pulls + 1) * (arms.pulls + 1)) / 2
        gaussian = (1 + 1 / jnp.minimum(pulls, arms.pulls)) * (union + mixture)
        return jnp.where(arms.is_gaussian, gaussian, union + jnp.log(2 * arms.total))


class ConfidenceBounds(WithThreshold):
    """An arm is beaten once its upper bound is below the leader's lower bound plus ε.

    An arm's bounds are the ends of {q : N kl(r̂, q) ≤ β}. The proved β is that of KL-LUCB (Kaufmann and
    Kalyanakrishnan 2013): x + log x, with x = log(405.5 A n^1.1 / δ). ε is in the MDP's units.
    """

    epsilon: Number = 0.0

    knows = ("reward_range",)

    @property
    def allowed_loss(self) -> Number:
        return self.epsilon

    def __call__(self, arms: Candidates) -> jax.Array:
        radius, (low, high) = self.threshold(arms) / arms.pulls, arms.experience.known.reward_range
        lower = 1 - arms.highest_mean(1 - read(arms.means, arms.leader), read(radius, arms.leader))
        level = lower + self.epsilon / (high - low)
        is_past_the_range = (level > 1) & ~jnp.asarray(arms.is_gaussian)
        return is_past_the_range | ((arms.means < level) & (arms.kl(arms.means, level) > radius))

    def upper_bounds(self, arms: Candidates) -> jax.Array:
        return arms.highest_mean(arms.means, self.threshold(arms) / arms.pulls)

    def proved_threshold(self, arms: Candidates) -> jax.Array:
        level = jnp.log(405.5 * arms.mask.sum() / self.delta) + 1.1 * jnp.log(arms.rounds)
        return level + jnp.log(level)


class RacingBounds(ConfidenceBounds):
    """`ConfidenceBounds` with the smaller proved β of KL-Racing, log(11.1 A N^1.1 / δ)."""

    def proved_threshold(self, arms: Candidates) -> jax.Array:
        return jnp.log(11.1 * arms.mask.sum() / self.delta) + 1.1 * jnp.log(arms.pulls)


class SamplingRule(Ingredient, abc.ABC):
    """Says which arms to pull in the next round. The first round pulls every arm. Only `__call__` is required.

    >>> import jaxregret as rg
    >>> class InTurn(rg.ingredients.SamplingRule):
    ...     def __call__(self, arms):
    ...         return arms.live
    >>> rg.learners.top_two().replace(sampling=InTurn()).sampling
    InTurn()
    """

    @abc.abstractmethod
    def __call__(self, arms: Candidates) -> jax.Array:
        """[] one arm, or [A] booleans for several, which are pulled once each in a random order."""

    def init_memory(self, arms: Arms) -> Any:
        """The initial memory, which the rule finds in `arms.memory` at the end of the first round."""
        return None

    def update(self, arms: Candidates, beaten: jax.Array) -> Candidates:
        """Return `arms` with a new `memory` or fewer `live` arms. `beaten` marks those that the leader has beaten."""
        return arms


class _Target(NamedTuple):
    shares: jax.Array
    due: jax.Array  # the t at which the shares are computed anew


class Tracking(SamplingRule):
    """D-tracking: pull an arm with N < √t − A / 2 if there is one, and otherwise the one furthest below t w*(r̂)."""

    def init_memory(self, arms: Arms) -> _Target:
        return _Target(jnp.zeros(arms.mask.shape), jnp.zeros(()))

    def update(self, arms: Candidates, beaten: jax.Array) -> Candidates:
        def refreshed() -> _Target:
            shares, _ = optimal_shares(arms.means, arms.mask, arms.kl, iterations=4, tolerance=1e-4)
            return _Target(shares, arms.total * _GROWTH_PER_REFRESH)

        return arms.replace(memory=lax.cond(arms.total >= arms.memory.due, refreshed, lambda: arms.memory))

    def __call__(self, arms: Candidates) -> jax.Array:
        is_forced = (arms.mask & (arms.pulls < jnp.sqrt(arms.total) - arms.mask.sum() / 2)).any()
        return choose_best(
            arms.key, jnp.where(is_forced, 0, arms.total * arms.memory.shares) - arms.pulls, arms.mask, _TIE
        )


class TopTwo(SamplingRule):
    """EB-TCI: pull the leader with probability `beta`, and otherwise the challenger of least Z_j + log N_j."""

    beta: Number = 0.5

    def __call__(self, arms: Candidates) -> jax.Array:
        challenger = choose_best(arms.key, -arms.evidence - bits.quick_log(arms.pulls), arms.challengers, _TIE)
        return jnp.where(bits.to_unit(bits.as_words(arms.key)[1]) < self.beta, arms.leader, challenger)


class LeaderAndChallenger(SamplingRule):
    """LUCB's rule: pull both the leader and the challenger of highest upper bound."""

    bounds: ConfidenceBounds = ConfidenceBounds()

    def __call__(self, arms: Candidates) -> jax.Array:
        challenger = choose_best(arms.key, self.bounds.upper_bounds(arms), arms.challengers, _TIE / 100)
        return arms.is_leader | (jnp.arange(len(arms.live)) == challenger)


class Racing(SamplingRule):
    """Pull every live arm, and eliminate the worst of those that the leader has beaten.

    Use it with a stopping rule whose ε is 0. Otherwise each new leader could be worse than the last by ε, and these
    losses would add up.
    """

    def update(self, arms: Candidates, beaten: jax.Array) -> Candidates:
        worst = choose_best(arms.key, -arms.means, beaten)  # if none is beaten, this is A, which matches no arm
        return arms.replace(live=arms.live & (jnp.arange(len(beaten)) != worst))

    def __call__(self, arms: Candidates) -> jax.Array:
        return arms.live


class _Phase(NamedTuple):
    """The pulls of each live arm before the current phase of halving, and the sums of their rewards."""

    pulls: jax.Array
    sums: jax.Array


class Halving(SamplingRule):
    """Split the horizon evenly into ⌈log₂ A⌉ phases, and after each keep the half of the arms that did better in it."""

    knows = ("horizon",)

    def init_memory(self, arms: Arms) -> _Phase:
        return _Phase(jnp.zeros((), int), jnp.zeros(arms.mask.shape))

    def update(self, arms: Candidates, beaten: jax.Array) -> Candidates:
        live, pulls = arms.live.sum(), arms.visits.max()
        phases = sum((arms.mask.sum() > 2**power).astype(int) for power in range(len(arms.live).bit_length()))

        def halved() -> tuple[jax.Array, _Phase]:
            sums = arms.means * arms.pulls
            earned = sums - arms.memory.sums
            tie_breaker = bits.bits_at(bits.as_words(arms.key), jnp.arange(len(sums)))[0]
            is_above = (earned[None] > earned[:, None]) | (
                (earned[None] == earned[:, None]) & (tie_breaker[None] > tie_breaker[:, None])
            )
            return arms.live & (2 * (is_above & arms.live[None]).sum(-1) < live), _Phase(pulls, sums)

        is_due = pulls - arms.memory.pulls >= arms.experience.known.horizon // (live * jnp.maximum(phases, 1))
        kept, phase = lax.cond(is_due, halved, lambda: (arms.live, arms.memory))
        return arms.replace(live=kept, memory=phase)

    def __call__(self, arms: Candidates) -> jax.Array:
        return arms.live
