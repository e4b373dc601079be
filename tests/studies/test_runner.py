"""One seed gives one table, wherever the fits run and whatever is killed on the way."""

import os
import signal
import subprocess
import sys

import pytest
from pandas.testing import assert_frame_equal

import bayesinf as bi
from bayesinf.inference.target import core_limit

SETUP = """
import os, signal
import bayesinf as bi

model = bi.Model(bi.Measurements("y", 0, errors=1, expected=bi.Parameter("x", bi.Flat())))

def statistic(fit):
    hook(fit)
    return fit["x"].median

def study(**options):
    return bi.ensemble(model, statistic, {"x": 0}, 60, **{"seed": 1} | options)
"""


def study(hook=lambda fit: None, **options):
    scope = {"hook": hook, "__name__": "notebook"}
    exec(SETUP, scope)
    return scope["study"](**options)


@pytest.fixture(scope="module")
def in_one_process():
    token = core_limit.set(1)
    table = study()
    core_limit.reset(token)
    return table


def killing_one_worker(marker):
    parent = os.getpid()

    def hook(fit):
        if os.getpid() != parent and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    return hook


@pytest.mark.filterwarnings("ignore")
def test_local_workers_of_which_one_is_killed(in_one_process, tmp_path, monkeypatch):
    monkeypatch.setattr("bayesinf.studies.runner._WORTH_WORKERS", 0)
    monkeypatch.setattr("bayesinf.studies.runner.cores", lambda: 2)
    assert_frame_equal(
        study(killing_one_worker(tmp_path / "killed")), in_one_process, check_exact=True
    )
    assert (tmp_path / "killed").exists()


@pytest.mark.filterwarnings("ignore")
def test_dask_cluster_of_which_one_worker_is_killed(in_one_process, tmp_path):
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        table = study(killing_one_worker(tmp_path / "killed"), executor=client.get_executor())
    assert_frame_equal(table, in_one_process, check_exact=True)
    assert (tmp_path / "killed").exists()


def test_killed_study_resumes(in_one_process, tmp_path):
    path = tmp_path / "study.db"
    script = f"""{SETUP}
from bayesinf.inference.target import core_limit
core_limit.set(1)
fits = iter(range(99))
hook = lambda fit: next(fits) == 25 and os.kill(os.getpid(), signal.SIGKILL)
study(checkpoint={str(path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    fits, token = [], core_limit.set(1)
    assert_frame_equal(
        study(fits.append, checkpoint=path, seed=None), in_one_process, check_exact=True
    )
    core_limit.reset(token)
    assert len(fits) == 35 + 1  # One finished toy is fitted again, as a check.
    with pytest.raises(bi.SpecError, match="different study"):
        study(checkpoint=path, seed=2)


def test_checkpoint_of_something_else_is_refused_and_left_alone(tmp_path):
    model = bi.average([1, 2], 1)

    def limits(level, path):
        return bi.ensemble(
            model, lambda fit: fit["mean"].upper_limit(level), {"mean": 0}, 2, 1, checkpoint=path
        )

    limits(0.9, tmp_path / "study.db")
    with pytest.raises(bi.SpecError, match="different study"):
        limits(0.95, tmp_path / "study.db")
    (tmp_path / "notes.txt").write_text("my notes")
    with pytest.raises(bi.SpecError, match="checkpoint"):
        limits(0.9, tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "my notes"
