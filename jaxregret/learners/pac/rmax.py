"""R-max, which takes a pair to have the highest value until it is known."""

import jax

from jaxregret.core.checks import Number
from jaxregret.ingredients.confidence.estimates import EmpiricalTransitions
from jaxregret.ingredients.confidence.protocol import capped
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.regions.region import Region
from jaxregret.learners.pac.discounted import FromFirstSamples, discounted_planner
from jaxregret.learners.pac.first_samples import sample_limit
from jaxregret.learners.protocol import Learner


class RMax(FromFirstSamples):
    name = "rmax"
    steps_per_block = 32

    @property
    def fewest_samples(self) -> jax.Array | int:
        return self.samples

    def model(self, seen: Experience) -> tuple[jax.Array, Region]:
        return capped(seen, seen.reward_mean), EmpiricalTransitions()(seen)


def rmax(*, samples: int = 100, discount: Number = 0.95) -> Learner:
    """R-max (Brafman and Tennenholtz, JMLR 3, 2002), in the discounted form of Strehl, Li and Littman (JMLR 10, 2009).

    A pair is known once it has m samples, and its model is then the frequencies of those m for good. Any other
    pair has the highest value there is, 1 / (1 − γ). The learner acts greedily, and plans when a pair becomes known.

    For m of order (S + log(S A / δ)) / (ε² (1 − γ)⁴), with probability 1 − δ its policy is ε-optimal at all but
    Õ(S² A / (ε³ (1 − γ)⁶)) steps. A model that froze wrong, or a γ too low, makes the regret linear.

    Departures: m is an argument, since the theorem gives only its order. Plans are within 0.001 of optimal in the
    model's value, with ties broken at random.

    Args:
        samples: m. The default is a practical choice, far below what the theorem needs.
        discount: γ.

    >>> import jaxregret as rg
    >>> rg.learners.rmax(samples=16).samples
    16
    """
    return RMax(discounted_planner(discount), sample_limit(samples))
