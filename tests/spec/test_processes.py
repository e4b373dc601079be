"""Named processes add up, and keep their names through every change of a model."""

import pickle

import hist
import numpy as np
import pytest
from oracles import assert_close
from small_workspaces import workspace

import bayesinf as bi
from bayesinf.spec.expressions.graph import evaluate_at

mu = bi.Parameter("mu", bi.Flat(0))
PROCESSES = {
    "signal": mu * np.array([1, 2]),
    "top": 5 * bi.Normalisation("xs", 0.2),
    "fakes": [3, 1],
}
MODEL = bi.Model(bi.Counts("SR", [9, 8], PROCESSES))


def counts(model, **point):
    (channel,) = model.observations.values()
    return {name: evaluate_at(part, point).tolist() for name, part in channel.processes.items()}


def test_processes_add_up():
    plain, point = bi.Model(bi.Counts("SR", [9, 8], sum(PROCESSES.values()))), {"mu": 2, "xs": 1}
    assert bi.log_density(MODEL, point) == pytest.approx(bi.log_density(plain, point))
    assert not counts(plain)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.fix(xs=0),
        lambda model: model.with_priors(mu=bi.Uniform(0, 5)),
        lambda model: model.with_data(SR=[1, 2]),
        lambda model: model.rename(SR="region", xs="other"),
        lambda model: pickle.loads(pickle.dumps(model)),
    ],
)
def test_processes_follow_a_change(change):
    found = counts(change(MODEL), mu=2, xs=0, other=0)
    assert found == {"signal": [2, 4], "top": [5, 5], "fakes": [3, 1]}


def test_a_process_that_is_switched_off_keeps_its_name():
    assert counts(MODEL.fix(mu=0, xs=0))["signal"] == [0, 0]


def test_a_new_expectation_replaces_the_processes():
    assert not counts(MODEL.with_data(SR={"expected": mu + 1}))
    assert counts(MODEL.with_data(SR={"expected": {"all": mu}}), mu=3) == {"all": [3, 3]}


def test_a_saved_fit_keeps_its_processes(tmp_path):
    bi.fit(bi.Model(bi.Counts("n", 0, {"signal": 2 * mu, "b": 3})), seed=1).save(tmp_path / "f.nc")
    fit = bi.load(tmp_path / "f.nc")
    assert_close(fit[fit.model.observations["n"].processes["signal"]].mean, 1)


def test_a_workspace_names_its_samples():
    model = bi.read_histfactory(workspace(([10, 8],)))
    assert counts(model, mu=3) == {"signal": [6, 6], "b0": [10, 8]}


@pytest.mark.parametrize(
    ("processes", "message"),
    [
        ({}, "name of each process"),
        ({1: mu}, "name of each process"),
        ({"a": mu, "b": [1, 2, 3]}, "the process 'b' has shape"),
        ({"a": mu, "b": "many"}, "the process 'b' must be a number"),
        ({"a": mu, "b": hist.Hist.new.Reg(2, 0, 5).Double()}, "the process 'b'.*edges"),
    ],
)
def test_bad_processes(processes, message):
    with pytest.raises(bi.SpecError, match=message):
        bi.Counts("SR", hist.Hist.new.Reg(2, 0, 4).Double().fill([1, 3]), processes)
