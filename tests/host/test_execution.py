import numpy as np

import jaxregret as rg
from jaxregret.host.running.lanes import Lanes


def test_an_array_given_to_jax_is_never_changed_afterwards(monkeypatch):
    """JAX now and then reuses the old values, and on several devices runs then stopped short without a word."""
    given, advance = [], Lanes.advance

    def watched(lanes, job, own, progress, until):
        given.append((until, until.copy()))
        return advance(lanes, job, own, progress, until)

    monkeypatch.setattr(Lanes, "advance", watched)
    rg.study(rg.envs.riverswim(6), rg.learners.ucrl2(), seeds=64, horizon=2000, workers=1, progress=False)
    assert len(given) > 1
    assert all(np.array_equal(now, then) for now, then in given)
