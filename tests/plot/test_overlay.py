import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import jaxregret as rg

BANDIT = rg.envs.bandit([0.9, 0.8])


@pytest.fixture
def ax():
    coords = {"learner": ["_mine $1"], "env": ["bandit"], "seed": [0, 1], "t": [10, 100, 1000]}
    yield rg.plot.regret(xr.Dataset({"regret": (tuple(coords), [[[[1.0, 4, 8], [1, 6, 12]]]])}, coords))
    plt.close("all")


def test_bounds_span_the_curves_and_join_the_legend(ax):
    ax.axhline(50)
    assert rg.plot.bound(rg.bounds.ucb1, BANDIT, ax=ax) is ax
    rg.plot.bound(rg.bounds.lai_robbins, BANDIT, ax=ax, scale="match")
    (times, ucb1), (_, matched) = (line.get_data() for line in ax.lines[-2:])
    assert (times[0], times[-1]) == (10, 1000)
    np.testing.assert_allclose(ucb1, 80 * np.log(times) + 0.428987, rtol=1e-5)
    np.testing.assert_allclose(matched, 10 * np.log(times) / np.log(1000), rtol=1e-5)
    assert "2 seeds" in ax.get_legend().get_title().get_text()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        r"_mine \$1",
        "UCB1: upper bound, explicit constant",
        "Lai-Robbins: lower bound, in the limit only, × 0.64",
    ]


def test_a_bound_that_holds_only_at_the_horizon_is_one_point_there(ax):
    line = rg.plot.bound(rg.bounds.exp3, BANDIT, ax=ax).lines[-1]
    np.testing.assert_allclose(line.get_xydata(), [[1000, 2.62166 * np.sqrt(2 * np.log(2) * 1000)]], rtol=1e-5)
    assert line.get_marker() == "v"
    assert ax.get_legend().get_texts()[-1].get_text().endswith("if tuned to T = 1,000")


def test_a_legend_beside_the_axes_grows_down_and_not_into_them():
    coords = {"learner": list("abcdefgh"), "env": ["bandit"], "seed": [0, 1], "t": [10, 1000]}
    ax = rg.plot.regret(xr.Dataset({"regret": (tuple(coords), np.ones((8, 1, 2, 2)))}, coords))
    ax.figure.draw_without_rendering()
    width = ax.get_legend().get_window_extent().width
    rg.plot.bound(rg.bounds.exp3, BANDIT, ax=ax)
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().width <= 1.05 * width
    plt.close(ax.figure)


def test_what_cannot_be_drawn_is_refused(ax):
    with pytest.raises(ValueError, match="needs a bandit"):
        rg.plot.bound(rg.bounds.ucb1, rg.envs.gadget(), ax=ax)
    with pytest.raises(ValueError, match="cannot match a bound that ends at 0"):
        rg.plot.bound(rg.bounds.lai_robbins, rg.envs.bandit([0.5, 0.5]), ax=ax, scale="match")
    with pytest.raises(ValueError, match="one MDP on one panel"):
        rg.plot.bound(rg.bounds.ucb1, BANDIT, ax=np.array([ax]))
    with pytest.raises(ValueError, match="no curve"):
        rg.plot.bound(rg.bounds.ucb1, BANDIT, ax=plt.figure().gca())
