import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
os.environ.setdefault("MPLBACKEND", "Agg")
# The workers of pytest fill the cores, and idle threads of BLAS would spin beside them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Compiling makes millions of objects that stay, and each collection would go through them all.
gc.set_threshold(100_000, 20, 100)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def data():
    """Public data sets that are not ours to distribute. Without them, their tests are skipped."""
    folder = Path(os.environ.get("BAYESINF_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("BAYESINF_DATA does not name the folder of public data sets")
    return folder
