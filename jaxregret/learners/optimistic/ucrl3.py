"""UCRL3: intervals that hold at all counts at once, and a planner that ignores unlikely successors."""

from jaxregret.core.checks import Number, flag, number
from jaxregret.ingredients.confidence.peeling import PeelingBox, PeelingRewards
from jaxregret.ingredients.epochs import EpochRule, as_epoch_rule
from jaxregret.ingredients.planners.near_optimistic_support import NearOptimisticSupport
from jaxregret.learners.model_based import ModelBased
from jaxregret.learners.optimistic.settings import checked_radii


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

    >>> import jaxregret as rg
    >>> rg.learners.ucrl3().planner.slack
    10.0
    """
    radii, planner = checked_radii(delta, scale), NearOptimisticSupport(number("slack", slack, "[0, inf]"))
    transitions = PeelingBox(*radii, flag("presume_deterministic", presume_deterministic))
    return ModelBased(transitions, PeelingRewards(*radii), as_epoch_rule(epochs), planner, name="ucrl3")
