"""LinUCB, linear Thompson sampling and LSVI-UCB, which share what they learn between pairs through features."""

import abc
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, is_traced, number, one_of
from jaxregret.core.pytree import static, static_if_text
from jaxregret.core.tables import read
from jaxregret.ingredients.arms import Arms
from jaxregret.ingredients.bonuses import mean_and_variance
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.confidence.posterior import normal
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.episodes import BackwardInduction
from jaxregret.ingredients.regression import Design, Estimate, Features, checked_features, dot, feature_table
from jaxregret.learners.arguments import checked_radii
from jaxregret.learners.bandits.index_rule import ANY_SUBGAUSSIAN
from jaxregret.learners.episodic.stages import COUNTS, EpisodicLearner
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner

_STEPS_PER_REFIT = 256  # the estimate is computed anew from the counts this often, so rounding errors cannot add up
_TIE = 32  # indices this many float epsilons apart tie, since the order of the same samples changes the rounding
_REGULARIZATIONS = "[0.0001, inf)"  # float32 cannot resolve a smaller λ beside large counts


def _range_in_widths(experience: Experience) -> tuple[jax.Array, jax.Array]:
    """The lowest reward, and the largest absolute reward, as multiples of the width of the reward range."""
    low, high = experience.known.reward_range
    return low / (high - low), jnp.maximum(-low, high) / (high - low)


class LinearBandit(Learner):
    """A learner that regresses rewards on features, and plays an action of highest index.

    It divides the MDP's rewards by the width of their range, but does not shift them to [0, 1]. A shift would add a
    constant, which the features may be unable to express.
    """

    features: jax.Array | str = static_if_text()
    delta: Number
    scale: Number
    norm: Number | None
    regularization: Number | None

    knows = ("noise", "reward_range")
    _made_for = AVERAGE_REWARD
    _allowed_noise = ANY_SUBGAUSSIAN

    @abc.abstractmethod
    def index(self, estimate: Estimate, features: jax.Array, experience: Experience, key: jax.Array) -> jax.Array:
        """[A] the index of each action, given their [A, d] features."""

    def penalty(self, experience: Experience) -> Number:
        """The ridge penalty λ. Rewards far from 0 need a large θ, and λ = 1 would bias it by more than their range."""
        if self.regularization is not None:
            return self.regularization
        return 1 / jnp.maximum(_range_in_widths(experience)[1], 1) ** 2

    def radius(self, estimate: Estimate, experience: Experience) -> jax.Array:
        """[] the β of the confidence ellipsoid."""
        low, high = experience.known.reward_range
        norm = _range_in_widths(experience)[1] if self.norm is None else self.norm / (high - low)
        level = jnp.maximum(estimate.log_det, 0) - 2 * jnp.log(self.delta)
        return Arms(experience).sigma * jnp.sqrt(level) + jnp.sqrt(self.penalty(experience)) * norm

    def init(self, experience: Experience) -> Estimate:
        size = feature_table(self.features, experience).shape[-1]
        return Estimate(jnp.zeros(size), jnp.eye(size) / jnp.sqrt(self.penalty(experience)), jnp.zeros(()))

    def plan(self, memory: Estimate, experience: Experience, key: jax.Array) -> tuple[Estimate, bool]:
        design = Design.of(feature_table(self.features, experience), experience.visits, self.penalty(experience))
        return Estimate.of(design, experience.reward_mean + _range_in_widths(experience)[0]), True

    def act(self, memory: Estimate, experience: Experience, key: jax.Array) -> jax.Array:
        features, mask = read(feature_table(self.features, experience), experience.state), Arms(experience).mask
        index = self.index(memory, features, experience, key)
        return choose_best(key, index, mask, _TIE * jnp.finfo(index.dtype).eps)

    def observe(self, memory: Estimate, experience: Experience, transition: Transition) -> Estimate:
        features = read(feature_table(self.features, experience), transition.state, transition.action)
        return memory.with_sample(features, transition.reward + _range_in_widths(experience)[0])

    def should_replan(self, memory: Estimate, experience: Experience, transition: Transition) -> jax.Array:
        return experience.steps % _STEPS_PER_REFIT == 0


class LinUCB(LinearBandit):
    beta: Number | str = static_if_text()

    name = "lin_ucb"

    def index(self, estimate: Estimate, features: jax.Array, experience: Experience, key: jax.Array) -> jax.Array:
        beta = self.radius(estimate, experience) if isinstance(self.beta, str) else self.beta
        return dot(features, estimate.theta) + self.scale * beta * estimate.widths(features)


class LinearThompson(LinearBandit):
    deviation: Number | str = static_if_text()

    name = "linear_thompson"

    def index(self, estimate: Estimate, features: jax.Array, experience: Experience, key: jax.Array) -> jax.Array:
        if isinstance(deviation := self.deviation, str):
            deviation = Arms(experience).sigma if deviation == "posterior" else self.radius(estimate, experience)
        noise = dot(estimate.root, normal(key, estimate.theta.shape))
        return dot(features, estimate.theta + self.scale * deviation * noise)


class LSVIUCB(EpisodicLearner):
    """LSVI-UCB. Its memory is the [H, S, A] action values, on the scale [0, 1]."""

    features: jax.Array | str = static_if_text()
    delta: Number
    scale: Number
    regularization: Number
    beta: Number | str = static_if_text()
    counts: str = static()

    name = "lsvi_ucb"
    _allowed_noise = 0

    @property
    def knows(self) -> tuple[str, ...]:
        return ("horizon", "reward_range") if isinstance(self.beta, str) else ("reward_range",)

    def plan(self, memory: jax.Array, experience: Experience, key: jax.Array) -> tuple[jax.Array, bool]:
        features, length = feature_table(self.features, experience), float(experience.length)
        if isinstance(beta := self.beta, str):
            size = features.shape[-1]
            beta = size * length * jnp.sqrt(jnp.log(2.0 * size * experience.known.horizon) - jnp.log(self.delta))
        # Rewards are measured from the point of their range that is nearest to 0. With terminal states that is 0.
        origin = jnp.clip(-_range_in_widths(experience)[0], 0, 1)

        def regression(seen: Experience) -> tuple[Experience, Design, jax.Array]:
            design = Design.of(features, seen.visits, self.regularization)
            return seen, design, self.scale * beta * design.widths

        pooled = regression(experience) if self.is_pooled else None

        def backup(values: jax.Array, stage: jax.Array) -> jax.Array:
            (seen, design, bonus), left = pooled or regression(experience.at_stage(stage)), length - stage
            # Without a floor, features that extrapolate could drive the values down by a factor at every stage.
            later = jnp.maximum(values, 0) - origin * (left - 1)
            fitted, _ = design.fit(seen.reward_mean - origin + mean_and_variance(seen.empirical, later)[0])
            return jnp.minimum(fitted + bonus, length * (1 - origin)).reshape(seen.mask.shape) + origin * left

        return BackwardInduction().action_values(backup, experience), True


def _name_or_number(
    argument: str, value: Any, names: Collection[str], **only_with_last_name: tuple[Any, Any]
) -> Number | str:
    """Check that an argument is one of some names, or a number.

    The keyword arguments, each given as (value, default), have an effect only if the value is the last of the names.
    Otherwise they must have their defaults.
    """
    *_, last = names
    value = one_of(argument, value, names) if isinstance(value, str) else number(argument, value, "[0, inf)")
    for name, (given, default) in only_with_last_name.items():
        if not (isinstance(value, str) and value == last) and (is_traced(given) or given != default):
            raise ValueError(
                f'{name} has no effect with {argument}={value!r}: leave it out, or pass {argument}="{last}"'
            )
    return value


def _bandit_settings(
    features: Features, delta: Number, scale: Number, norm: Number | None, regularization: Number | None
) -> tuple[jax.Array | str, Number, Number, Number | None, Number | None]:
    return (
        checked_features(features),
        *checked_radii(delta, scale),
        None if norm is None else number("norm", norm, "[0, inf)"),
        None if regularization is None else number("regularization", regularization, _REGULARIZATIONS),
    )


def lin_ucb(
    features: Features,
    *,
    beta: Number | str = "paper",
    delta: Number = 0.05,
    scale: Number = 1.0,
    norm: Number | None = None,
    regularization: Number | None = None,
) -> Learner:
    """LinUCB, or OFUL (Abbasi-Yadkori, Pál and Szepesvári, NeurIPS 2011), for mean rewards φ(s, a)·θ.

    With M = λ I + Σ φ φ' and θ̂ = M⁻¹ Σ r φ over the steps so far, it plays an action that maximises

        φ·θ̂ + β √(φ' M⁻¹ φ),   β = σ √(2 log(1 / δ) + log det(M / λ)) + √λ B,

    where σ is as in `ucb1`. If ‖θ‖ ≤ B, then with probability 1 − δ its regret on a bandit is Õ(d √T).

    Departures: ties are broken at random. On an MDP with several states, the state is the context of a contextual
    bandit, so the learner ignores where actions lead. β was checked against a restatement of the paper's Theorem 2.

    Args:
        features: [S, A, d] vectors of norm at most 1, or [A, d] for a bandit, or "one_hot" for a feature for each pair.
            The mean rewards must be linear in them in the MDP's own units.
        beta: "paper" for the β above, or a constant, as a share of the reward range.
        delta: the probability that the guarantee fails.
        scale: multiplies β. The guarantee holds from 1 up.
        norm: B, in the MDP's own units. By default it is R, the largest absolute value in the reward range.
        regularization: λ. By default it is 1, unless the reward range leaves out 0. It is then (its width / R)².

    >>> import jaxregret as rg
    >>> import jax
    >>> bandit, learner = rg.envs.bandit([0.8, 0.4], noise="none"), rg.learners.lin_ucb([[1.0], [0.5]])
    >>> rg.simulate(bandit, learner, jax.random.key(0), horizon=100).visits.tolist()  # one arm reveals both means
    [[100, 0]]
    """
    settings = _bandit_settings(features, delta, scale, norm, regularization)
    return LinUCB(*settings, _name_or_number("beta", beta, ("paper",), delta=(delta, 0.05), norm=(norm, None)))


def linear_thompson(
    features: Features,
    *,
    deviation: Number | str = "posterior",
    delta: Number = 0.05,
    scale: Number = 1.0,
    norm: Number | None = None,
    regularization: Number | None = None,
) -> Learner:
    """Linear Thompson sampling (Agrawal and Goyal, ICML 2013), for mean rewards φ(s, a)·θ.

    With M and θ̂ as in `lin_ucb`, it draws one vector from Normal(θ̂, v² M⁻¹) at each step, and plays an action whose
    features have the highest product with it. The paper takes v = σ √(24 d log(1 / δ) / ε) for an ε in (0, 1), and
    proves a regret of Õ(d² √(T^(1 + ε)) / ε). You can pass that v as a number. The default has no such guarantee.

    Departures: those of `lin_ucb`.

    Args:
        features: as in `lin_ucb`.
        deviation: v, as a share of the reward range. "posterior" takes σ, which gives the posterior under Gaussian
            noise and the prior Normal(0, σ² I / λ). "lin_ucb" takes the β of `lin_ucb`, and explores far more.
        delta: the δ of that β.
        scale: multiplies v.
        norm: the B of that β.
        regularization: λ, as in `lin_ucb`.

    >>> import jaxregret as rg
    >>> rg.learners.linear_thompson([[0.6, -0.8], [0.6, 0.8]]).features.shape  # one state, two arms and d = 2
    (1, 2, 2)
    """
    settings, names = _bandit_settings(features, delta, scale, norm, regularization), ("posterior", "lin_ucb")
    deviation = _name_or_number("deviation", deviation, names, delta=(delta, 0.05), norm=(norm, None))
    return LinearThompson(*settings, deviation)


def lsvi_ucb(
    features: Features,
    *,
    beta: Number | str = 1.0,
    counts: str = "pooled",
    delta: Number = 0.05,
    scale: Number = 1.0,
    regularization: Number = 1.0,
) -> Learner:
    """LSVI-UCB (Jin, Yang, Wang and Jordan, COLT 2020), for episodes whose rewards and transitions are linear in φ.

    Before each episode it goes backwards in h, and regresses r + V_{h+1}(s') on the features of all steps so far:

        M = λ I + Σ φ φ',   w = M⁻¹ Σ φ (r + V_{h+1}(s')),   Q_h = min(H, φ·w + β √(φ' M⁻¹ φ)).

    The paper has counts by stage and β = c d H √(log(2 d T / δ)), for a constant c that it leaves open. Its regret is
    then Õ(√(d³ H³ T)) with probability 1 − δ. The default learns far sooner, and has no guarantee: the estimate
    shrinks toward 0, so a small β need not be optimistic.

    Departures: ties are broken at random, and no V in a target is below the least possible return. Rewards are
    measured from the point of their range that is nearest to 0, and the cap H is H times the highest such reward.

    Args:
        features: [S, A, d] vectors of norm at most 1, or "one_hot" for a feature for each pair. Those of terminal
            states have no effect.
        beta: β, as a share of the reward range, or "paper" for the one above. The learner is then told the horizon T.
        counts: "pooled" over the stages, or "staged" for a model that may differ by stage, which learns more slowly.
        delta: the δ of the paper's β.
        scale: multiplies β. It is the paper's c.
        regularization: λ.

    >>> import jaxregret as rg
    >>> rg.learners.lsvi_ucb("one_hot", beta="paper", counts="staged").knows
    ('horizon', 'reward_range')
    """
    return LSVIUCB(
        checked_features(features),
        *checked_radii(delta, scale),
        number("regularization", regularization, _REGULARIZATIONS),
        _name_or_number("beta", beta, ("paper",), delta=(delta, 0.05)),
        one_of("counts", counts, COUNTS),
    )
