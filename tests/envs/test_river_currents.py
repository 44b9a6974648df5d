import jax
import numpy as np
import pytest

from jaxregret.envs import riverswim


def test_the_currents_between_the_banks_can_be_set():
    river = riverswim(4, forward=0.95)
    np.testing.assert_allclose(river.transitions[1:3, 1], [[0.05, 0, 0.95, 0], [0, 0.05, 0, 0.95]])
    np.testing.assert_array_equal(river.transitions[::3], riverswim(4).transitions[::3])
    with pytest.raises(ValueError, match=r"forward \+ backward .* at most 1, got 0\.5 \+ 0\.6"):
        riverswim(4, forward=0.5, backward=0.6)


def test_they_can_be_traced():
    slopes = jax.jit(jax.jacfwd(lambda p: riverswim(3, backward=p[0], forward=p[1]).transitions[1, 1]))
    np.testing.assert_allclose(slopes(np.array([0.1, 0.3])), [[1, 0], [-1, -1], [0, 1]], atol=1e-6)
