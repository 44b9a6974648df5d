"""Models with a few parameters from operations research: a queue with admission control, and an inventory."""

from typing import Any

import numpy as np

from jaxregret.core.checks import Number, count, is_traced, number
from jaxregret.core.limits import check_before_building, check_slots
from jaxregret.model.mdp import MDP
from jaxregret.model.validation import namespace
from jaxregret.noise import Noise

REJECT, ADMIT = 0, 1


def queue(
    capacity: int = 10,
    *,
    arrival: Number = 0.3,
    service: Number = 0.4,
    holding_cost: Number = 0.05,
    noise: str | Noise = "none",
) -> MDP:
    """Naor's (1969) queue with one server, in discrete time. The state is the number of jobs, 0 to `capacity`.

    In each step a job arrives, or one is served, or nothing happens. Action 0 turns an arrival away and action 1,
    which a full queue lacks, admits it. An admitted job pays 1, and each job present costs `holding_cost` a step,
    so rewards lie between −capacity · holding_cost and 1. The best policy admits below a threshold. When service is
    quicker than arrival, the diameter is exponential in the capacity and the span of the bias is not.

    Args:
        capacity: the most jobs that fit.
        arrival: the probability of an arrival in one step.
        service: the probability that a job, if there is one, is served. Its sum with `arrival` must be at most 1.
        holding_cost: the cost of one job for one step.
        noise: as in `MDP.from_arrays`.
    """
    capacity = count("capacity", capacity)
    arrival, service = number("arrival", arrival, "[0, 1]"), number("service", service, "[0, 1]")
    holding_cost = number("holding_cost", holding_cost, "[0, inf)")
    if not is_traced(arrival, service) and arrival + service > 1:
        raise ValueError(
            f"a step has at most one event, so arrival + service must be at most 1, got {arrival} + {service}"
        )
    check_before_building(capacity + 1, 2, 3)
    jobs, action, slot = np.indices((capacity + 1, 2, 3))
    served, admitted = (slot == 0) & (jobs > 0), (slot == 2) & (action == ADMIT)
    moving = service * served + arrival * admitted
    staying = 1 - moving.sum(-1, keepdims=True)
    # Probabilities that sum to 1 may round to a little more.
    staying = namespace(staying).where((staying < 0) & (staying > -1e-6), 0, staying)
    return MDP.from_successors(
        np.clip(jobs + slot - 1, 0, capacity),
        moving + staying * (slot == 1),
        admitted - holding_cost * jobs,
        mask=(action[..., 0] == REJECT) | (jobs[..., 0] < capacity),
        noise=noise,
        reward_range=(-capacity * holding_cost, 1),
    )


def inventory(
    capacity: int = 10,
    *,
    demand: Number = 3.0,
    price: Number = 1.0,
    fixed_cost: Number = 1.0,
    unit_cost: Number = 0.4,
    holding_cost: Number = 0.15,
    noise: str | Noise = "none",
) -> MDP:
    """A shop with one product, Poisson demand and lost sales. The state is the stock, 0 to `capacity`, and starts at 0.

    Action a orders a units, which must fit and which arrive at once. Customers then buy what they ask for, until the
    stock runs out. The reward is the revenue, less the costs of the order and of the stock that is left. The best
    policy has the form (s, S): when the stock is below s, it orders up to S.

    Args:
        capacity: the most units that fit.
        demand: the mean number of units that customers ask for in one step.
        price: the revenue from one unit.
        fixed_cost: the cost of placing an order of any size.
        unit_cost: the cost of each unit ordered.
        holding_cost: the cost of each unit that is left at the end of a step.
        noise: as in `MDP.from_arrays`.

    >>> import jaxregret as rg
    >>> rg.solve(rg.envs.inventory()).policy.tolist()
    [7, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    """
    capacity = count("capacity", capacity)
    demand, price = number("demand", demand, "(0, inf)"), number("price", price, "(0, inf)")
    fixed_cost, unit_cost = number("fixed_cost", fixed_cost, "[0, inf)"), number("unit_cost", unit_cost, "[0, inf)")
    holding_cost = number("holding_cost", holding_cost, "[0, inf)")
    check_slots(capacity + 1, capacity + 1, capacity + 1)
    stock, order, left = np.indices((capacity + 1,) * 3)
    shelved = np.minimum(stock + order, capacity)
    sold = np.maximum(shelved - left, 0)
    exactly, at_least = _poisson(demand, capacity)
    chances = at_least[sold] * (left == 0) + exactly[sold] * ((left > 0) & (left <= shelved))
    return MDP.from_successors(
        left,
        chances / chances.sum(-1, keepdims=True),  # in float32 a large demand leaves the sums too far from 1
        price * sold - fixed_cost * (order > 0) - unit_cost * order - holding_cost * left,
        mask=(stock + order)[..., 0] <= capacity,
        noise=noise,
        reward_range=(-fixed_cost - (unit_cost + holding_cost) * capacity, price * capacity),
    )


def _poisson(mean: Number, most: int) -> tuple[Any, Any]:
    """The probabilities of exactly k and of at least k, for each k from 0 to `most` or more."""
    xp, k = namespace(mean), np.arange(2 * most + 55)  # past twice the mean, each term is below half of the last
    exactly = xp.exp(k * xp.log(mean) - mean - np.log(np.maximum(k, 1)).cumsum())
    # A small tail is summed directly, since 1 minus the other terms would round to 0 or below.
    return exactly, xp.where(k > mean, exactly[::-1].cumsum()[::-1], 1 - (exactly.cumsum() - exactly))
