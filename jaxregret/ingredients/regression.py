"""Features of the pairs of a finite MDP, and ridge regression on them from the counts.

Let M = λ I + Σ φ φ' over the steps so far. After ten million samples, float32 rounds λ away, and M can cease to be
invertible. So M is never formed. Everything works with a matrix square root, which needs half as many digits.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxregret.core.checks import Number, floats, is_traced, one_of
from jaxregret.core.limits import MOST_SLOTS
from jaxregret.core.tables import read
from jaxregret.ingredients.experience import Experience

Features: TypeAlias = ArrayLike | Sequence[Any] | str

_MAX_NORM = 1 + 1e-4  # a unit vector passes if it was typed with four decimals


def checked_features(features: Features) -> jax.Array | str:
    """A user's features as an [S, A, d] array, or the name "one_hot". Traced features that are invalid become NaN."""
    if isinstance(features, str):
        return one_of("name of features", features, ("one_hot",))
    if callable(features):
        raise TypeError("features must be an array, not a function: list its values for each state and action")
    if isinstance(features, np.ndarray | jax.Array) and features.dtype.kind == "c":
        raise TypeError("features must be real numbers: give the real and the imaginary parts a feature each")
    given = floats("features", features)
    if given.ndim not in (2, 3) or not given.size:
        raise ValueError(
            f"features must have shape [states, actions, d], or [actions, d] for a bandit, got {list(given.shape)}"
        )
    table = given.reshape(-1, *given.shape[-2:])
    if is_traced(table):
        return table * jnp.where(((table**2).sum(-1) <= _MAX_NORM**2).all(), 1, jnp.nan)

    def place(state: Any, action: Any) -> str:
        return f"the features of {f'state {state}, ' * (given.ndim == 3)}action {action}"

    if not np.isfinite(table).all():
        at = tuple(np.argwhere(~np.isfinite(table))[0])
        raise ValueError(f"{place(*at[:2])} hold {table[at]}: all must be finite, so give a missing action zeros")
    if (norms := np.hypot.reduce(abs(table), -1)).max() > _MAX_NORM:
        raise ValueError(
            f"{place(*np.unravel_index(norms.argmax(), norms.shape))} have the norm {norms.max():.6g}, and none may "
            "be above 1: divide all the features by that number"
        )
    return jnp.asarray(table, float)


def feature_table(features: jax.Array | str, experience: Experience) -> jax.Array:
    """[S, A, d] the features, which must fit the problem."""
    states, actions = experience.mask.shape
    size = states * actions if isinstance(features, str) else features.shape[-1]
    if (states * actions + size) * size > MOST_SLOTS:
        raise ValueError(
            f"{size:,} features for each of {states * actions:,} pairs need a table above the limit of "
            f"{MOST_SLOTS:,} numbers in each run: use fewer features"
        )
    if isinstance(features, str):
        return jnp.eye(size).reshape(states, actions, size)
    if features.shape[:-1] != (states, actions):
        hint = ""
        if experience.terminal is not None and features.shape[:-1] == (states - 1, actions):
            hint = ". If the MDP has `ends`, then Episodic has added a last state for them: give it features of 0"
        raise ValueError(
            f"the features must have shape [{states}, {actions}, d] for the states and actions of this problem, "
            f"but they are for {features.shape[0]} × {features.shape[1]}{hint}"
        )
    return features


def dot(left: jax.Array, right: jax.Array) -> jax.Array:
    """A matrix product at full precision. By default a GPU would drop some digits of the floats."""
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


class Design(NamedTuple):
    """The whitened features, for which M is the identity. The ridge penalty acts as d more pairs of λ visits each.

    Attributes:
        basis: [d, S·A + d] W' φ for each of these pairs, where W W' is the inverse of M. The last d columns are W'.
        weights: [S·A + d] their visits.
        log_det: [] log det(M / λ).
    """

    basis: jax.Array
    weights: jax.Array
    log_det: jax.Array

    @classmethod
    def of(cls, features: jax.Array, visits: jax.Array, regularization: Number) -> Self:
        """Whiten the features, given their visits, by the modified Gram–Schmidt method, in O((S A + d) d²)."""
        size = features.shape[-1]
        weights = jnp.concatenate([visits.ravel().astype(float), jnp.full(size, regularization, float)])
        order = jnp.arange(size)

        def project_out(basis: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
            row = read(basis, index)
            products = dot(basis, weights * row)
            square = read(products, index)
            rest = basis - jnp.where(order > index, products / square, 0)[:, None] * row[None]
            return jnp.where((order == index)[:, None], (row / jnp.sqrt(square))[None], rest), square

        basis, squares = lax.scan(project_out, jnp.hstack([features.reshape(-1, size).T, jnp.eye(size)]), order)
        return cls(basis, weights, jnp.log(squares / regularization).sum())

    @property
    def widths(self) -> jax.Array:
        """[S·A] the norm √(φ' M⁻¹ φ) of each pair."""
        return jnp.sqrt((self.basis[:, : -len(self.basis)] ** 2).sum(0))

    def fit(self, targets: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The [S·A] fitted values and the [d] estimate θ, given the [S, A] mean target of each pair."""
        size = len(self.basis)

        # Rounding leaves the rows not quite orthogonal. One product would magnify that, so project them out in turn.
        def project_out(residual: jax.Array, row: jax.Array) -> tuple[jax.Array, None]:
            return residual - dot(row, self.weights * residual) * row, None

        wanted = jnp.pad(targets.ravel(), (0, size))
        fitted = wanted - lax.scan(project_out, wanted, self.basis)[0]
        return fitted[:-size], fitted[-size:]


class Estimate(NamedTuple):
    """A ridge regression that can take one more sample in O(d²).

    Attributes:
        theta: [d] the estimate.
        root: [d, d] a matrix W for which W W' is the inverse of M.
        log_det: [] log det(M / λ).
    """

    theta: jax.Array
    root: jax.Array
    log_det: jax.Array

    @classmethod
    def of(cls, design: Design, targets: jax.Array) -> Self:
        return cls(design.fit(targets)[1], design.basis[:, -len(design.basis) :].T, design.log_det)

    def widths(self, features: jax.Array) -> jax.Array:
        """[A] the norms √(φ' M⁻¹ φ) of [A, d] features."""
        return jnp.sqrt((dot(features, self.root) ** 2).sum(-1))

    def with_sample(self, features: jax.Array, target: jax.Array) -> "Estimate":
        """Add one sample, by the square-root form of the formula of Sherman and Morrison.

        The rounding errors of these updates add up over the samples.
        """
        whitened = dot(features, self.root)
        direction, growth = dot(self.root, whitened), 1 + dot(whitened, whitened)
        return Estimate(
            self.theta + direction * ((target - dot(features, self.theta)) / growth),
            self.root - (direction / (growth + jnp.sqrt(growth)))[:, None] * whitened[None],
            self.log_det + jnp.log(growth),
        )
