"""KL-UCRL: a ball in Kullback-Leibler divergence around each row of transitions."""

from jaxregret.core.checks import Number
from jaxregret.ingredients.confidence.filippi import FilippiBall, FilippiRewards
from jaxregret.ingredients.epochs import EpochRule, as_epoch_rule
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.learners.model_based import ModelBased
from jaxregret.learners.optimistic.settings import checked_radii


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

    >>> import jaxregret as rg
    >>> rg.learners.kl_ucrl(epochs="vanishing").epochs
    VanishingMultiplicative(scale=1.0)
    """
    radii, planner = checked_radii(delta, scale), ExtendedValueIteration(warm_start=True)
    return ModelBased(FilippiBall(*radii), FilippiRewards(*radii), as_epoch_rule(epochs), planner, name="kl_ucrl")
