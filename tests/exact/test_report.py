import jax
import numpy as np
import pytest

import jaxregret as rg
from jaxregret.sensitivity import Estimate, RegretGradient

SOLUTION = rg.Solution(
    gain=np.float32(0.6),
    gains=np.full(2, 0.6),
    bias=np.array([-0.0, 4]),
    policy=np.array([1, 0]),
    gaps=np.array([[0.2, 0], [0, np.inf]]),
    occupancy=np.array([[0, 0.4], [0.6, 0]]),
    converged=np.True_,
)
EVALUATION = rg.exact.Evaluation(SOLUTION.gain, SOLUTION.gains, SOLUTION.bias, SOLUTION.occupancy)
DISCOUNTED = rg.exact.DiscountedSolution(SOLUTION.bias, SOLUTION.gaps, SOLUTION.policy, np.False_)


def gradient_of(means):
    errors = jax.tree.map(lambda mean: 0 * mean + 0.25, means)
    return RegretGradient(np.float32(1234.5), np.float32(123), means, errors, None, np.int32(5), "paired", 1024)


GRADIENT = gradient_of({"rates": np.array([-1.5, np.nan]), "scale": np.float32(20)})


def test_a_solution_has_a_row_for_each_state():
    assert repr(SOLUTION).splitlines() == [
        "gain       0.6",
        "converged  yes",
        "",
        "state  policy  gains  bias  gaps    occupancy",
        "0      1       0.6    0     0.2, 0  0, 0.4",
        "1      0       0.6    4     0, inf  0.6, 0",
    ]


def test_many_states_show_the_first_and_the_last():
    rows = repr(jax.tree.map(lambda x: np.repeat(x, 500, 0) if x.ndim else x, EVALUATION)).splitlines()[3:]
    assert [row.split()[0] for row in rows] == [*map(str, range(10)), "...", *map(str, range(990, 1000))]


def test_a_batch_shows_ranges_and_counts():
    other = SOLUTION.replace(gain=np.float32("nan"), converged=np.False_)
    text = repr(jax.tree.map(lambda *leaves: np.stack(leaves), SOLUTION, SOLUTION, other))
    for line in "batch      (3,)", "0.6; nan (1 of 3)", "no (1 of 3); yes (2 of 3)", "0 to 4, median 2":
        assert line in text


@pytest.mark.parametrize("result", [SOLUTION, EVALUATION, DISCOUNTED, GRADIENT], ids=lambda x: type(x).__name__)
def test_whatever_jax_makes_of_a_result_prints(result):
    texts = []
    shapes = jax.eval_shape(lambda traced: texts.append(repr(traced)) or traced, result)
    texts += map(repr, [shapes, jax.tree.map(lambda _: 0, result), jax.tree.map(lambda _: None, result)])
    assert all(text.startswith(f"{type(result).__name__}(") for text in texts)
    assert "(2,)" in repr(jax.tree.map(lambda leaf: np.stack([leaf, leaf]), result))
    assert repr(jax.tree.map(np.max, result))


def test_a_gradient_names_its_parameters_and_its_troubles():
    assert repr(GRADIENT).splitlines() == [
        "expected regret  1,234 ± 123",
        "estimator        paired, with standard errors from 1,024 samples",
        "status           PLANNER_NOT_CONVERGED|MDP_NOT_SOLVED",
        "",
        "parameter           derivative",
        "params['rates'][0]  -1.50 ± 0.25",
        "params['rates'][1]  nan ± nan",
        "params['scale']     20.00 ± 0.25",
    ]


def test_of_many_derivatives_the_largest_are_shown():
    *rows, note = repr(gradient_of(np.append(-np.arange(30.0), [np.nan] * 3))).splitlines()[5:]
    assert [row.split()[0] for row in rows] == [f"params[{index}]" for index in range(10, 30)]
    assert note == "and 13 more, none larger, of which 3 are NaN"


def test_an_estimate_has_the_digits_that_its_error_supports():
    assert [repr(Estimate(806.123, error)) for error in (2.04, 0.0123, 0)] == [
        "806.1 ± 2.0",
        "806.123 ± 0.012",
        "806.12 ± 0",
    ]
