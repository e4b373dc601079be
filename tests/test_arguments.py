"""An argument of the wrong type gets our error, whichever function of a fit or a study takes it."""

import inspect
from contextlib import suppress
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import bayesinf as bi

s = bi.Parameter("s", bi.Uniform(0, 50))
MODEL = bi.Model(bi.Counts("n", [9, 4], s * np.array([1, 0.2]) + 3 * bi.Normalisation("b", 0.1)))
EVENTS = bi.Model(bi.Events("e", [0.4, 0.5, 0.9], s * bi.Normal(0.5, 0.1) + 2 * bi.Flat(), (0, 1)))
BAND = pd.Series([1.0, 2, 3, 4, 5], range(-2, 3))
#: No argument means anything by these.
MEANINGLESS = [
    object(),
    [object()],
    {"s": object()},
    {object(): 1},
    1j,
    b"s",
    bi.AtLeast(1),
    bi.Model,
]
MEANINGLESS += [lambda: 1]
#: Some arguments take some of these. The others must refuse them in our words.
ODD = [None, "x", "", 5, -1, 2.5, np.nan, True, [], {}, [[1], [2, 3]], ["s", None], {"s"}, ("s", 2)]
ODD += [np.ones((2, 2)), np.array(["a", "b"]), pd.Series([1, 2]), s, MODEL, bi.Flat(), np.inf]
ODD += [pd.Series(["a"] * 5, range(-2, 3)), pd.DataFrame({"coverage": ["a"], "error": [None]})]
ODD += [{"s": None}, {"s": "x"}, {"s": [s]}, [bi.Flat(), 1], lambda *given: given]
#: Any object will do for these, as its text or as a label.
AS_TEXT = {"xlabel", "ylabel", "label"}


@cache
def fit_of(model):
    return bi.fit(model, seed=1)


def median(fit):
    return fit["s"].median


def calls():
    """Each public function, with arguments that are right."""
    fit, events, grid = fit_of(MODEL), fit_of(EVENTS), np.linspace(0, 40, 21)
    options = {"seed": 1, "executor": None, "checkpoint": None, "progress": None}
    study = {"n": 1, **options}
    priors = {"name": "s", "priors": [bi.Uniform(0, 40)]}
    functions = {
        "asimov": {"model": MODEL, "truth": {}},
        "bootstrap": {"model": bi.average([1, 2], 1), "statistic": lambda fit: 1, **study},
        "compare": {"hypotheses": {"a": fit, "b": fit}},
        "coverage": {"model": MODEL, "name": "s", "values": [1], **study},
        "ensemble": {"model": MODEL, "statistic": median, "truth": {}, **study},
        "expected_limits": {"model": MODEL, "name": "s", "truth": {"s": 0}, **study},
        "best_fit": {"model": MODEL},
        "fit": {"model": MODEL, "seed": 1},
        "load": {"path": "fit.nc"},
        "odds": {"h1": fit, "h0": fit},
        "plot_coverage": {"tables": pd.Series([0.6, 0.7])},
        "plot_limits": {"expected": BAND},
        "propagate": {"expression": s, "seed": 1},
        "scan": {"models": {"a": MODEL}, "statistic": median, **options},
        "simulate": {"model": MODEL, "truth": {}},
        "to_pymc": {"model": MODEL},
        "update": {"priors": {"a": 1}, "likelihoods": {"a": 1}},
    }
    of_fit = {
        "__getitem__": {"quantity": "s"},
        "compare_priors": priors,
        "contours": {"x": "s", "y": "b"},
        "error_budget": {"name": "s"},
        "impacts": {"name": "s"},
        "likelihood": {"grid": {"s": grid}},
        "plot": {"observation": "n"},
        "plot_error_budget": {"name": "s"},
        "plot_impacts": {"name": "s"},
        "plot_priors": priors,
        "predict": {"observation": "n"},
        "refit": {"model": MODEL},
        "report": {"path": "fit.html"},
        "residuals": {"observation": "n"},
        "save": {"path": "fit.nc"},
    }
    of_marginal = {
        "likelihood": {"values": [1]},
        "probability": {"above": 1},
        "quantile": {"q": 0.5},
    }
    found = {name: (getattr(bi, name), given) for name, given in functions.items()}
    for holder, given in (fit, of_fit), (fit["s"], of_marginal):
        for name, member in vars(type(holder)).items():
            if inspect.isfunction(member) and (name in given or not name.startswith("_")):
                found[f"{type(holder).__name__}.{name}"] = (
                    getattr(holder, name),
                    given.get(name, {}),
                )
    return found | {
        "Fit.membership": (events.membership, {"observation": "e"}),
        "Fit.plot of events": (events.plot, {}),
        "Fit.predict of events": (events.predict, {"observation": "e"}),
        "Fit.with_priors": (lambda priors=None: fit.with_priors(priors), {}),
        "Fit.with_priors by keyword": (lambda s=s.prior: fit.with_priors(s=s), {}),
        "log_density": (lambda values: bi.log_density(MODEL, values), {"values": {"s": 1, "b": 0}}),
        "Fit": (bi.Fit, {"solution": fit.solution}),
        "Marginal": (bi.Marginal, {"quantity": fit["s"].quantity}),
        "Marginal.__getitem__": (fit.predict("n").__getitem__, {"index": 0}),
        "Comparison.marginal": (bi.compare({"a": fit}).marginal, {"quantity": "s"}),
        "profile": (bi.frequentist.profile, {"model": MODEL, "name": "s"}),
        "Profile.interval": (bi.frequentist.profile(MODEL, "s").interval, {}),
        "cls_limit": (bi.frequentist.cls_limit, {"model": MODEL, "name": "s"}),
        "poisson_interval": (bi.frequentist.poisson_interval, {"n": 3}),
        "poisson_coverage": (bi.frequentist.poisson_coverage, {"means": [1]}),
    }


def faults_of(function, right):
    """Each argument and value that is met with a foreign error, or is wrongly accepted."""
    function(**right)
    named = inspect.signature(function).parameters.values()
    for name in {*right, *(p.name for p in named if p.kind is not p.VAR_KEYWORD)}:
        for junk in [np.ones(2), object()] if name in AS_TEXT else [*MEANINGLESS, *ODD]:
            try:
                with suppress(bi.BayesinfError):
                    function(**right | {name: junk})
                    if any(junk is other for other in MEANINGLESS):
                        yield f"{name}={junk!r} is accepted"
            except Exception as error:
                yield f"{name}={junk!r} raises {error!r}"
            plt.close("all")


def test_wrong_arguments_get_our_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit_of(MODEL).save("fit.nc")
    faults = [f"{name}: {fault}" for name, call in calls().items() for fault in faults_of(*call)]
    assert not faults


def test_every_public_function_beyond_the_specs_and_the_readers_is_in_the_table():
    public = [getattr(bi, name) for name in bi.__all__]
    public += [getattr(bi.frequentist, name) for name in bi.frequentist.__all__]
    beyond = [
        f
        for f in public
        if inspect.isfunction(f) and f.__module__.split(".")[1] not in ("spec", "readers")
    ]
    assert {function.__name__ for function in beyond} <= calls().keys()


@pytest.mark.parametrize("name", [5, None, ["s"], np.ones(2)])
def test_a_fit_holds_nothing_that_is_no_name(name):
    assert name not in fit_of(MODEL)
