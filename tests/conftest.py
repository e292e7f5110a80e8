import os

# Test processes that run side by side would fight over the cores.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import fit, small
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def _fitted():
    return fit(small())


@pytest.fixture
def fitted(_fitted):
    """One section of `small()` with its result."""
    return _fitted.copy()


@pytest.fixture(scope="session")
def _cohort():
    adata = small(n_cells=600, n_samples=12, variation=0.3, n_genes=20)
    code, rng = adata.obs["sample"].cat.codes.to_numpy(), np.random.default_rng(0)
    adata.obs["arm"] = np.where(code < 6, "control", "treated")
    adata.obs["months"] = rng.integers(1, 60, 12)[code]
    adata.obs["died"] = (code % 4 > 0).astype(int)
    return fit(adata, library_key="sample")


@pytest.fixture
def cohort(_cohort):
    """Twelve patients with a result, a condition and an outcome."""
    return _cohort.copy()
