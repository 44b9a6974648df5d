"""UCRL2B: an empirical Bernstein interval around each transition probability."""

from jaxregret.core.checks import Number
from jaxregret.ingredients.confidence.bernstein import BernsteinBox, BernsteinRewards
from jaxregret.ingredients.epochs import EpochRule, as_epoch_rule
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.learners.model_based import ModelBased
from jaxregret.learners.optimistic.settings import checked_radii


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

    >>> import jaxregret as rg
    >>> rg.learners.ucrl2b(scale=0.5).transitions
    BernsteinBox(delta=0.05, scale=0.5)
    """
    radii, planner = checked_radii(delta, scale), ExtendedValueIteration(decay=1.0, warm_start=True)
    return ModelBased(BernsteinBox(*radii), BernsteinRewards(*radii), as_epoch_rule(epochs), planner, name="ucrl2b")
