"""One seed gives one table, wherever the fits run and whatever is killed on the way."""

import os
import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from unittest import mock

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bayesinf as bi
from bayesinf.backend.cores import core_limit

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
    for module in "runner", "workers":
        monkeypatch.setattr(f"bayesinf.studies.{module}.cores", lambda: 2)
    assert_frame_equal(
        study(killing_one_worker(tmp_path / "killed")), in_one_process, check_exact=True
    )
    assert (tmp_path / "killed").exists()


@pytest.mark.filterwarnings("ignore")
@mock.patch.dict(os.environ)  # Dask sets the number of BLAS threads there, for all later processes.
def test_dask_cluster_of_which_one_worker_is_killed(in_one_process, tmp_path):
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        table = study(killing_one_worker(tmp_path / "killed"), executor=client.get_executor())
    assert_frame_equal(table, in_one_process, check_exact=True)
    assert (tmp_path / "killed").exists()


class Failing(Executor):
    """Runs so many tasks at once, in this process, and then fails in one of several ways."""

    def __init__(self, how, tasks):
        self.how, self.tasks = how, tasks

    def submit(self, function, *arguments):
        future, self.tasks = Future(), self.tasks - 1
        if self.tasks >= 0:
            future.set_result(function(*arguments))
        elif self.how == "refuses":
            raise BrokenExecutor("the scheduler is gone")
        elif self.how == "cancels":
            future.cancel()
        else:
            future.set_exception(BrokenExecutor() if self.how == "breaks" else OSError("lost"))
        return future


@pytest.mark.parametrize("how", ["refuses", "cancels", "breaks", "loses"])
def test_an_executor_that_fails_is_reported_and_its_fits_are_kept(
    how, in_one_process, tmp_path, monkeypatch
):
    def hook(fit):
        with log.open("a") as file:
            file.write(".")

    log, path = tmp_path / "log", tmp_path / "study.db"
    monkeypatch.setattr("bayesinf.studies.runner._TASK", 0)
    monkeypatch.setattr("bayesinf.studies.workers._local_pool", pytest.fail)
    with pytest.raises(bi.BayesinfError, match="the executor, a Failing, has failed"):
        study(hook, executor=Failing(how, 7), checkpoint=path)
    assert len(log.read_text()) == 7
    table = study(hook, executor=Failing(how, 60), checkpoint=path)
    assert_frame_equal(table, in_one_process, check_exact=True)
    assert len(log.read_text()) == 60 + 1  # One finished toy is fitted again, as a check.


def test_an_executor_that_is_shut_down_is_reported_even_for_one_fit():
    (executor := ThreadPoolExecutor(1)).shutdown()
    with pytest.raises(bi.BayesinfError, match=r"has failed.*shutdown"):
        bi.scan({"a": bi.average([1, 2], 1)}, lambda fit: fit["mean"].mean, executor=executor)


def test_an_error_of_the_statistic_is_not_blamed_on_the_executor():
    with ThreadPoolExecutor(1) as executor, pytest.raises(ZeroDivisionError) as caught:
        study(lambda fit: 1 / 0, executor=executor)
    assert "in statistic" in caught.value.__notes__[0]


COUNTING = """
import sys
from bayesinf.backend.cores import core_limit

core_limit.set(1)
calls = []

def hook(fit):
    calls.append(None)
    if str(len(calls)) == os.environ.get("LAST_FIT"):
        os.kill(os.getpid(), signal.SIGKILL)

table = study(checkpoint=sys.argv[1], seed=eval(sys.argv[2]))
table.to_pickle(sys.argv[1] + ".table")
print(len(calls))
"""


def test_killed_study_resumes(in_one_process, tmp_path):
    command = [sys.executable, "-c", SETUP + COUNTING, tmp_path / "study.db"]
    killed = subprocess.run([*command, "1"], env=os.environ | {"LAST_FIT": "26"})
    assert killed.returncode == -signal.SIGKILL
    assert int(subprocess.check_output([*command, "None"])) == 35 + 1
    table = pd.read_pickle(tmp_path / "study.db.table")
    assert_frame_equal(table, in_one_process, check_exact=True)
