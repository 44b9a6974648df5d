import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxregret as rg


def table(gradient):
    gradient = np.array(gradient, float)
    return rg.sensitivity.RegretGradient(0, 0, gradient, np.ones_like(gradient), None, 0, "likelihood_ratio", 128)


def test_only_entries_beyond_the_noise_of_all_entries_are_framed():
    # With 6 entries the threshold is 2.68 standard errors, and not the 1.98 of one entry.
    found = table([[[np.nan, np.nan], [2.6, -2.6]], [[2.8, 0], [0.1, -9]]])
    axes = rg.plot.sensitivity(found)
    frames = [[np.round(patch.get_center()).tolist() for patch in ax.patches] for ax in axes]
    assert frames == [[[0, 1]], [[1, 1]]]
    np.testing.assert_array_equal(axes[1].images[0].get_array(), found.gradient[:, 1])
    assert [text.get_text() for text in axes[0].texts] == ["2.8\n± 1", "0\n± 1"]
    plt.close(axes[0].figure)


def test_a_deterministic_action_gets_no_panel():
    ax = rg.plot.sensitivity(table([[[np.nan, np.nan], [1, -1]], [[np.nan, np.nan], [2, -2]]]))
    assert ax.get_title() == "action 1"
    np.testing.assert_array_equal(ax.images[0].get_array(), [[1, -1], [2, -2]])
    plt.close(ax.figure)


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(TypeError, match="transition_gradient"):
        rg.plot.sensitivity(table([1, 2]))
    with pytest.raises(ValueError, match="nothing to draw"):
        rg.plot.sensitivity(table([[[np.nan]]]))
