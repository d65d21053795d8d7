import numpy as np
import pytest
from hypothesis import settings
from samples import neuron_runs, sample, spring

import nullcline as nc

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The commands that the tests start leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def float64():
    import jax

    with jax.enable_x64(True), np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="session")
def sparse_fit():
    return nc.fit(neuron_runs(0.02))


@pytest.fixture(scope="session")
def neural_fit():
    return nc.fit(neuron_runs(0.02), "neural")


@pytest.fixture(scope="session")
def map_fit():
    return nc.fit(neuron_runs(0.02), "map")


@pytest.fixture(scope="session")
def spring_table():
    return sample(spring, [[1, 0]], np.arange(120) * 0.1, "xv", 0.01).drop(columns=["run", "v"])


@pytest.fixture(scope="session")
def typed_fit(spring_table):
    return nc.fit(spring_table, "x'' = -w^2*x - 2*d*x'")
