"""The successors of UCRL2: the same scheme, with tighter confidence sets or a more careful planner."""

from jaxregret.core.checks import Number, number
from jaxregret.ingredients import (
    BernsteinBox,
    BernsteinRewards,
    EpochRule,
    ExtendedValueIteration,
    FilippiBall,
    FilippiRewards,
    MaurerPontilBox,
    MaurerPontilRewards,
    NearOptimisticSupport,
    PeelingBox,
    PeelingRewards,
    SpanConstrained,
)
from jaxregret.ingredients.epochs import as_epoch_rule
from jaxregret.learners.model_based import ModelBased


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
        delta: the probability that the guarantee fails.
        scale: multiplies the bound on |r − r̂| and that on the divergence. The guarantee holds from 1 up.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".

    >>> kl_ucrl(epochs="vanishing").epochs
    VanishingMultiplicative(scale=1.0)
    """
    radii, planner = _radii(delta, scale), ExtendedValueIteration(warm_start=True)
    return ModelBased(FilippiBall(*radii), FilippiRewards(*radii), as_epoch_rule(epochs), planner, name="kl_ucrl")


def ucrl2b(*, delta: Number = 0.05, scale: Number = 1.0, epochs: EpochRule | str = "doubling") -> ModelBased:
    """UCRL2B (Fruit, Pirotta and Lazaric, "Improved analysis of UCRL2 with empirical Bernstein inequality", 2019).

    With N = max(1, N(s, a)) and L = log(6 S A N / δ), each mean reward and each transition probability lies within

        2 √(v̂ L / N) + 6 L / N

    of its estimate, v̂ being the empirical variance. The planner is extended value iteration, damped by 0.9, to a
    precision of 1/t. With probability 1 − δ the regret on a communicating MDP of diameter D is
    Õ(√(D Γ S A T) + D² S² A), where Γ is the most successors that a pair has.

    Departures: an epoch ends before a pair's count more than doubles, as in UCRL2, which is one step sooner than
    printed; the planner starts from the last plan, stops at the rounding of its values if that is above 1/t, and
    breaks ties at random.

    Args:
        delta: the probability that the guarantee fails.
        scale: multiplies both radii. The guarantee holds from 1 up.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".

    >>> ucrl2b(scale=0.5).transitions
    BernsteinBox(delta=0.05, scale=0.5)
    """
    radii, planner = _radii(delta, scale), ExtendedValueIteration(decay=1.0, warm_start=True)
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
            of doing so, as the authors' code does. It voids the guarantee, and pays on MDPs such as RiverSwim.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".

    >>> ucrl3().planner.slack
    10.0
    """
    if not isinstance(presume_deterministic, bool):
        raise TypeError(f"presume_deterministic must be True or False, got {presume_deterministic!r}")
    radii, planner = _radii(delta, scale), NearOptimisticSupport(number("slack", slack, "[0, inf]"))
    transitions = PeelingBox(*radii, presume_deterministic)
    return ModelBased(transitions, PeelingRewards(*radii), as_epoch_rule(epochs), planner, name="ucrl3")


def scal(
    span: Number, *, delta: Number = 0.05, scale: Number = 1.0, epochs: EpochRule | str = "doubling"
) -> ModelBased:
    """SCAL (Fruit, Pirotta, Lazaric and Ortner, ICML 2018). It must be given a bound c on the span of the bias.

    With N = max(1, N(s, a)) and L = log(2 S A t / δ), each mean reward and each transition probability lies within

        √(14 v̂ L / N) + 49 L / (3 max(1, N − 1))

    of its estimate, v̂ being the empirical variance; the constants are those of the authors' code. The planner,
    `SpanConstrained`, is optimistic only among values of span at most c, and its policy may be random. The regret
    on a weakly communicating MDP grows as c √T, up to logarithms, even where the diameter is infinite.

    Departures: the planner converges by averaging its steps, with no change to the transitions, and it starts from
    the last plan. An epoch ends as soon as a count has doubled, without waiting for that pair to be drawn again.

    Args:
        span: c, in units of the width of the reward range. Below the true span the regret can be linear.
        delta: the probability that the guarantee fails.
        scale: multiplies both radii. The guarantee holds from 1 up.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".

    >>> scal(span=7).planner.span  # RiverSwim's is 6.3
    7.0
    """
    radii, planner = _radii(delta, scale), SpanConstrained(number("span", span, "[0, inf)"))
    return ModelBased(MaurerPontilBox(*radii), MaurerPontilRewards(*radii), as_epoch_rule(epochs), planner, name="scal")


def _radii(delta: Number, scale: Number) -> tuple[Number, Number]:
    return number("delta", delta, "(0, 1)"), number("scale", scale, "[0, inf)")
