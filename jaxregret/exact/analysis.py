"""Computes all the exact quantities of an MDP in one call."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import Number, number
from jaxregret.core.double_precision import double_precision
from jaxregret.core.pytree import static
from jaxregret.core.text import aligned
from jaxregret.exact.batching import for_analysis, not_computed
from jaxregret.exact.chain import LONGEST_STAY
from jaxregret.exact.discounted import DiscountedSolution, solve_discounted
from jaxregret.exact.enumeration import MAX_POLICIES, checked_limit, is_enumerable
from jaxregret.exact.gaps import second_best_loss, smallest_gap
from jaxregret.exact.graph import Kind, classify
from jaxregret.exact.hitting import diameter, optimal_part, optimal_times, worst_hitting_time
from jaxregret.exact.information import exploration_cost, is_bernoulli_bandit, lai_robbins_constant
from jaxregret.exact.mixing import slowest_mixing
from jaxregret.exact.optimal import Solution, solve
from jaxregret.exact.report import ByState, counted, joined, key_to, listed, printed, spread
from jaxregret.model.mdp import MDP, require_mdp

_LABELS = {
    "gain": "optimal gain",
    "span": "span of the bias",
    "diameter": "diameter, T_hit^min",
    "optimal_hitting_time": "hitting time when optimal, T_hit^*",
    "worst_hitting_time": "hitting time at worst, T_hit^max",
    "bellman_gap": "Bellman gap, Phi",
    "gain_gap": "gain gap, Delta",
    "mixing_time": "mixing time, epsilon = {epsilon}",
    "discounted_value": "value of the start, discount = {discount}",
    "lai_robbins_constant": "Lai-Robbins constant",
    "burnetas_katehakis_constant": "Burnetas-Katehakis constant, known rewards",
}
_VECTOR_LABELS = {
    "stationary": "stationary distribution",
    "bias": "bias, h",
    "talk_bias": "the talk's bias, lambda = max h - h",
    "discounted_values": "discounted values",
}


class Analysis(ByState):
    """The quantities of an MDP, or of a batch with leading axes. It prints as a table.

    A field named like a function of `jaxregret.exact` is that function's result. Infinite quantities are inf, and
    so are times above 1e30. NaN marks a quantity that was not computed or does not apply, and the table says why.

    Attributes:
        kind: [] the integer of a `Kind`.
        gain, policy, bias: the [] optimal gain from the start, the [S] actions and the [S] bias, as `solve` gives them.
        stationary: [S] the share of time in each state under `policy`, from the start.
        discounted_values: [S] the optimal values for `discount`. `discounted_value` is their mean at the start.
        enumerated: [] whether there are at most `max_policies` deterministic policies.
    """

    kind: jax.Array
    gain: jax.Array
    policy: jax.Array
    bias: jax.Array
    stationary: jax.Array
    diameter: jax.Array
    optimal_hitting_time: jax.Array
    worst_hitting_time: jax.Array
    bellman_gap: jax.Array
    gain_gap: jax.Array
    mixing_time: jax.Array
    discounted_value: jax.Array
    discounted_values: jax.Array
    lai_robbins_constant: jax.Array
    burnetas_katehakis_constant: jax.Array
    epsilon: jax.Array
    discount: jax.Array
    enumerated: jax.Array
    _optimal_kind: jax.Array  # the `Kind` with only the optimal actions, which tells whether T_hit^* is finite
    max_policies: int = static()

    @property
    def span(self) -> jax.Array:
        """[] max h − min h."""
        return self.bias.max(-1)

    @property
    def talk_bias(self) -> jax.Array:
        """[S] the λ of Auer's talk, max h − h."""
        return self.span[..., None] - self.bias

    @printed
    def __repr__(self) -> str:
        settings = {"epsilon": spread(self.epsilon), "discount": spread(self.discount)}
        table = {"class": counted([Kind(kind).label for kind in np.ravel(self.kind)])}
        table |= {label.format(**settings): self._cell(name) for name, label in _LABELS.items()}
        if not self.kind.shape:
            table |= dict(key_to("states", self._states)) | {
                "optimal policy": listed(self._with_action_labels(self.policy))
            }
            table |= {label: listed(getattr(self, name)) for name, label in _VECTOR_LABELS.items()}
        return aligned(table.items())

    def _cell(self, name: str) -> str:
        values = np.asarray(getattr(self, name))
        too_many = ~self.enumerated & (name in ("gain_gap", "mixing_time"))
        reasons = np.select(
            [
                self.kind == Kind.INVALID,
                np.full(values.shape, name == "lai_robbins_constant"),
                (self.kind != Kind.ERGODIC) & (name == "burnetas_katehakis_constant"),
                too_many & ((self.kind != Kind.ERGODIC) | (name == "mixing_time")),
            ],
            [
                "not computed: the MDP is invalid",
                "only for Bernoulli bandits",
                "only for ergodic MDPs",
                f"not computed: more than {self.max_policies:,} policies",
            ],
            "not computed: beyond the limits of the solver",
        )
        overflows = {
            "diameter": self.kind >= Kind.COMMUNICATING,
            "optimal_hitting_time": self._optimal_kind == Kind.ERGODIC,
            "worst_hitting_time": self.kind == Kind.ERGODIC,
        }
        infinities = np.where(overflows.get(name, False), f"finite, but above {LONGEST_STAY:g}", "inf")
        words = np.where(np.isnan(values), reasons, infinities)[~np.isfinite(values)]
        return joined(spread(values[np.isfinite(values)]), counted(words, values.size))


@double_precision
def analyze(
    mdp: MDP, *, epsilon: Number | None = None, discount: Number = 0.99, max_policies: int = MAX_POLICIES
) -> Analysis:
    """Compute the `Analysis` of an MDP or a batch. `rg.analyze` calls this for the average reward."""
    ranges, limit = require_mdp(mdp).reward_range, checked_limit(max_policies)
    epsilon = jnp.ptp(ranges, axis=-1) / 10 if epsilon is None else number("epsilon", epsilon, "(0, inf)")
    epsilons, discounted = jnp.full(mdp.batch_shape, epsilon, float), solve_discounted(mdp, discount=discount)
    solution, kind = solve(mdp.unlabelled()), classify(mdp)
    times = optimal_times(mdp, solution)
    return Analysis(
        kind=kind,
        **_solution_fields(mdp, solution, discounted),
        diameter=diameter(mdp),
        optimal_hitting_time=times.max((-2, -1)),
        worst_hitting_time=worst_hitting_time(mdp),
        bellman_gap=smallest_gap(solution),
        gain_gap=second_best_loss(mdp, solution, kind, times, limit),
        mixing_time=slowest_mixing(mdp, epsilons, limit),
        lai_robbins_constant=lai_robbins_constant(mdp) if is_bernoulli_bandit(mdp) else not_computed(mdp),
        burnetas_katehakis_constant=exploration_cost(mdp, solution, kind, known_rewards=True, known_support=False),
        epsilon=epsilons,
        discount=jnp.full(mdp.batch_shape, discount, float),
        enumerated=is_enumerable(mdp.mask, limit),
        _optimal_kind=classify(optimal_part(mdp, solution)),
        max_policies=limit,
    )._labelled_as(mdp)


@for_analysis
def _solution_fields(mdp: MDP, solution: Solution, discounted: DiscountedSolution) -> dict[str, Any]:
    """The fields that are read off the two solutions. They are NaN where a solver did not converge."""
    average = {"gain": solution.gain, "bias": solution.bias, "stationary": solution.occupancy.sum(-1)}
    values = jnp.where(discounted.converged, discounted.values, jnp.nan)
    return {name: jnp.where(solution.converged, value, jnp.nan) for name, value in average.items()} | {
        "policy": solution.policy,
        "discounted_value": (mdp.start * values).sum(),
        "discounted_values": values,
    }
