"""UCRL and its successors, which differ in their confidence sets."""

from jaxregret.core.checks import Number, flag, number, one_of
from jaxregret.ingredients.confidence.bernstein import BernsteinBox, BernsteinRewards, PeelingBox, PeelingRewards
from jaxregret.ingredients.confidence.hoeffding import (
    AuerRewards,
    FilippiBall,
    FilippiRewards,
    HoeffdingBox,
    HoeffdingRewards,
    SubGaussianRewards,
    WeissmanBall,
)
from jaxregret.ingredients.confidence.protocol import KnownRewards, KnownTransitions
from jaxregret.ingredients.epochs import EpochRule, as_epoch_rule
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration, NearOptimisticSupport
from jaxregret.learners.arguments import checked_radii
from jaxregret.learners.model_based import ModelBased


def ucrl(
    *, scale: Number = 1.0, known: str = "rewards", epochs: EpochRule | str = "doubling", warm_start: bool = False
) -> ModelBased:
    """The algorithm of Auer's talk "Online regret in reinforcement learning" (2007).

    An MDP is plausible at time t if |p(s'|s, a) − p̂(s'|s, a)| ≤ √(3 log t / N(s, a)) for all s, a and s'.
    The learner follows the best policy of the best plausible MDP, until the count of some pair has doubled.

    Where the slides are silent or wrong: the bound holds for each entry and not in L1, t counts from 1, an
    unvisited pair may lead anywhere, and the planner is extended value iteration to a precision of 1/√t.

    Args:
        scale: multiplies the radius. The guarantees hold from 1 up.
        known: what the learner is told: the mean "rewards", as in the talk, the "transitions", or "nothing".
            Rewards that are not known get the same radius.
        epochs, warm_start: as in `ucrl2`.
    """
    scale, known = number("scale", scale, "[0, inf)"), one_of("known", known, ("rewards", "transitions", "nothing"))
    transitions = KnownTransitions() if known == "transitions" else HoeffdingBox(scale)
    rewards = KnownRewards() if known == "rewards" else AuerRewards(scale)
    planner = ExtendedValueIteration(warm_start=flag("warm_start", warm_start))
    return ModelBased(transitions, rewards, as_epoch_rule(epochs), planner, name="ucrl")


def ucrl2(
    *,
    delta: Number = 0.05,
    scale: Number = 1.0,
    epochs: EpochRule | str = "doubling",
    subgaussian: Number | None = None,
    warm_start: bool = False,
) -> ModelBased:
    """UCRL2 (Jaksch, Ortner and Auer, JMLR 11, 2010), with the paper's constants.

    With N = max(1, N(s, a)), an MDP is plausible at time t if

        |r − r̂| ≤ √(7 log(2 S A t / δ) / (2 N))   and   ‖p − p̂‖₁ ≤ √(14 S log(2 A t / δ) / N).

    Epochs double, and the planner is extended value iteration to a precision of 1/√t. With probability 1 − δ the
    regret on a communicating MDP of diameter D is at most 34 D S √(A T log(T / δ)).

    Departures, which keep that guarantee: rewards are capped at the top of their range, the planner's steps are
    damped by 0.9, and ties are broken at random.

    Args:
        delta: the probability that the guarantee fails.
        scale: multiplies both radii. The guarantee holds from 1 up.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".
        subgaussian: for unbounded noise, the sub-Gaussian scale σ of any pair's reward around its mean, as a share of
            the reward range. The radius of the rewards is multiplied by 2 σ, and the bound grows with σ above 1/2.
        warm_start: start each plan from the last, and not from 0 as the proof assumes. It stops at the same
            precision, several times sooner on a long chain, and may find another near-optimal policy.

    >>> import jaxregret as rg
    >>> rg.learners.ucrl2(delta=0.1).transitions
    WeissmanBall(delta=0.1, scale=1.0)
    """
    radii = checked_radii(delta, scale)
    rewards = HoeffdingRewards(*radii)
    if subgaussian is not None:
        rewards = SubGaussianRewards(*radii, number("subgaussian", subgaussian, "[0, inf)"))
    planner = ExtendedValueIteration(warm_start=flag("warm_start", warm_start))
    return ModelBased(WeissmanBall(*radii), rewards, as_epoch_rule(epochs), planner, name="ucrl2")


def kl_ucrl(*, delta: Number = 0.05, scale: Number = 1.0, epochs: EpochRule | str = "doubling") -> ModelBased:
    """KL-UCRL (Filippi, Cappé and Garivier, Allerton 2010). It is told the horizon T.

    With N = max(1, N(s, a)), B = log(2e S² A log(T) / δ) and B' = B + 1 / log T, an MDP is plausible if

        |r − r̂| ≤ √(log(4 S A log(T) / δ) / (1.99 N))   and   KL(p̂ ‖ p) ≤ S (B + (1 + 1/B') log B') / N.

    The planner is extended value iteration over a `KLBall`. With probability 1 − δ the regret on a communicating MDP
    of diameter D is O(D S √(A T log(log(T) / δ))). The constants are those of statisticalrl-learners, which has t
    in place of T.

    Departures: rewards are capped at the top of their range; the planner starts from the last plan, has its steps
    damped by 0.9, stops at a precision of 1/√t and breaks ties at random.

    Args:
        delta, epochs: as in `ucrl2`.
        scale: multiplies the bound on |r − r̂| and that on the divergence. The guarantee holds from 1 up.
    """
    radii, planner = checked_radii(delta, scale), ExtendedValueIteration(warm_start=True)
    return ModelBased(FilippiBall(*radii), FilippiRewards(*radii), as_epoch_rule(epochs), planner, name="kl_ucrl")


def ucrl2b(*, delta: Number = 0.05, scale: Number = 1.0, epochs: EpochRule | str = "doubling") -> ModelBased:
    """UCRL2B (Fruit, Pirotta and Lazaric, "Improved analysis of UCRL2 with empirical Bernstein inequality", 2019).

    With N = max(1, N(s, a)) and L = log(6 S A N / δ), each mean reward and each transition probability lies within

        2 √(v̂ L / N) + 6 L / N

    of its estimate, v̂ being the empirical variance. The planner is extended value iteration, damped by 0.9, to a
    precision of 1/t. With probability 1 − δ the regret on a communicating MDP of diameter D is
    Õ(√(D Γ S A T) + D² S² A), where Γ is the most successors that a pair has.

    Departures: an epoch ends before a pair's count more than doubles, as in UCRL2, which is one step sooner than
    in the paper; the planner starts from the last plan, stops at the rounding error of its values if that is above
    1/t, and breaks ties at random.

    Args:
        delta, scale, epochs: as in `ucrl2`.
    """
    radii, planner = checked_radii(delta, scale), ExtendedValueIteration(decay=1.0, warm_start=True)
    return ModelBased(BernsteinBox(*radii), BernsteinRewards(*radii), as_epoch_rule(epochs), planner, name="ucrl2b")


def ucrl3(
    *,
    delta: Number = 0.05,
    scale: Number = 1.0,
    slack: Number = 10.0,
    presume_deterministic: bool = False,
    epochs: EpochRule | str = "doubling",
) -> ModelBased:
    """UCRL3 (Bourel, Maillard and Talebi, ICML 2020).

    Each transition probability p must pass a Bernstein test, at the variance p (1 − p), and a sub-Gaussian test; both
    hold at all counts at once. `PeelingBox` and `PeelingRewards` give the formulas. The planner,
    `NearOptimisticSupport`, ignores the unseen successors that would add less than

        κ = slack·span(u)·(successors seen) / (max N)^(2/3)

    to a backup. With probability 1 − 4δ the regret on a communicating MDP is Õ((D + √(Σ max(D_s² L, 1))) √T), where
    the sum is over pairs, D_s is the diameter among the successors of s and L = (Σ √(p (1 − p)))².

    Departures from the paper: the two sides of the sub-Gaussian test are exchanged, since as printed they fail for p
    near 1; the reward radius is the smaller of the two and ℓ is finite at n = 1, both as in the authors' code; κ has
    the exponent of the paper's equation 3; the planner starts from the last plan, has its steps damped by 0.9, and
    stops its supports from cycling.

    Args:
        delta: a quarter of the probability that the guarantee fails.
        scale: multiplies all radii. The guarantee holds from 1 up.
        slack: the factor in κ. At 0 the planner is fully optimistic.
        presume_deterministic: give a pair that has only ever led to one state a probability of at least (1/2)^(1/N)
            of doing so, as the authors' code does. It voids the guarantee, but helps on MDPs such as RiverSwim.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".
    """
    radii, planner = checked_radii(delta, scale), NearOptimisticSupport(number("slack", slack, "[0, inf]"))
    transitions = PeelingBox(*radii, flag("presume_deterministic", presume_deterministic))
    return ModelBased(transitions, PeelingRewards(*radii), as_epoch_rule(epochs), planner, name="ucrl3")
