"""SCAL: optimism among the MDPs whose bias has a bounded span."""

from jaxregret.core.checks import Number, number
from jaxregret.ingredients.confidence.bernstein import MaurerPontilBox, MaurerPontilRewards
from jaxregret.ingredients.epochs import EpochRule, as_epoch_rule
from jaxregret.ingredients.planners.span_constrained import SpanConstrained
from jaxregret.learners.model_based import ModelBased
from jaxregret.learners.optimistic.settings import checked_radii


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
    The variance of the rewards is divided by N, where that code has N − 1.

    Args:
        span: c, in units of the width of the reward range. Below the true span the regret can be linear.
        delta: the probability that the guarantee fails.
        scale: multiplies both radii. The guarantee holds from 1 up.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".

    >>> import jaxregret as rg
    >>> rg.learners.scal(span=7).planner.span  # RiverSwim's is 6.3
    7.0
    """
    radii, planner = checked_radii(delta, scale), SpanConstrained(number("span", span, "[0, inf)"))
    return ModelBased(MaurerPontilBox(*radii), MaurerPontilRewards(*radii), as_epoch_rule(epochs), planner, name="scal")
