"""UCRL2: an L1 ball around each row of transitions."""

from jaxregret.core.checks import Number, flag, number
from jaxregret.ingredients.confidence.hoeffding import HoeffdingRewards, SubGaussianRewards, WeissmanBall
from jaxregret.ingredients.epochs import EpochRule, as_epoch_rule
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.learners.model_based import ModelBased
from jaxregret.learners.optimistic.settings import checked_radii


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
