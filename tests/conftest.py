import contextlib
import gc

import jax
import matplotlib
import pytest
from hypothesis import HealthCheck, settings

jax.config.update("jax_numpy_rank_promotion", "raise")
matplotlib.use("agg")
gc.set_threshold(50_000)  # tracing makes many objects, and collecting them often slows the suite

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Turn XLA's optimiser off for the tests that ask. Their programs serve one another, and no other test."""
    is_quick = item.get_closest_marker("quick_compiler") is not None
    if is_quick != jax.config.read("jax_disable_most_optimizations"):
        jax.clear_caches()
        jax.config.update("jax_disable_most_optimizations", is_quick)


@pytest.fixture
def compilations():
    """A context manager whose list gains an entry for each program that XLA compiles inside it."""

    @contextlib.contextmanager
    def watch():
        compiled = []

        def listen(event, duration, **details):
            if event == "/jax/core/compile/backend_compile_duration":
                compiled.append(details)

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            jax.jit(lambda: 0)()
            assert compiled.pop() is not None, "the listener hears compilations"
            yield compiled
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return watch
