"""Each argument of each constructor, given junk: it gets our error, or else it makes sense."""

import datetime
import inspect

import numpy as np
import pandas as pd
import pytest

import bayesinf as bi
from bayesinf.spec import records
from bayesinf.spec.component import Component

M = bi.Parameter("m", bi.Uniform(0, 1))
COUNTS = bi.Counts("n", [1, 2], M)
MODEL = bi.Model(COUNTS, bi.Counts("k", 3, 3 + bi.Offset("a", 1) + bi.Offset("b", 1)))
CUT = {"lower": 0.1, "upper": 0.9}
POINTS = {"upper_limits": [0, 1], "lower_limits": [0, 0], "labels": ["a", "b"]}
CALLS = {
    bi.Asymmetric: {"plus": 1, "minus": 2},
    bi.AtLeast: {"sigmas": 1},
    bi.Covariance: {"matrix": np.eye(2)},
    bi.ErrorOnError: {"sigmas": 1, "dof": 3, "relative": None},
    bi.Outliers: {"sigmas": 1, "fraction": 0.1, "inflation": 3},
    bi.Bernstein: {"coefficients": [1, 2], **CUT},
    bi.Angle: {"lower": 0, "period": 360},
    bi.Beta: {"a": 1, "b": 2, **CUT},
    bi.Cauchy: {"centre": 0, "half_width": 1, **CUT},
    bi.CrystalBall: {"mean": 0, "sigma": 1, "alpha": 1, "n": 3, **CUT},
    bi.Dirichlet: {"concentrations": [1, 2]},
    bi.Discrete: {"values": [1, 2], "probabilities": [0.5, 0.5]},
    bi.Exponential: {"mean": 1, **CUT},
    bi.Flat: CUT,
    bi.Gamma: {"shape": 1, "rate": 1, **CUT},
    bi.Histogram: {"edges": [0, 1, 2], "contents": [1, 2], **CUT},
    bi.Landau: {"location": 0, "scale": 1, **CUT},
    bi.Column: {"name": "dt"},
    bi.Product: {"shape": bi.Flat()},
    bi.convolve: {"shape": bi.Uniform(0, 1), "resolution": bi.Normal(0, 1)},
    bi.LogNormal: {"median": 1, "factor": 2, **CUT},
    bi.LogUniform: CUT,
    bi.MaxEnt: {"support": [0, 1, 2], "mean": 1, "sigma": 0.8, "constraints": {}, "measure": None},
    bi.MultivariateNormal: {"mean": [0, 0], "covariance": np.eye(2)},
    bi.Normal: {"mean": 0, "sigma": 1, **CUT},
    bi.Population: {"components": 1, "mean": 0, "width": 1},
    bi.PowerLaw: {"index": 1, **CUT},
    bi.Shape: {"f": np.exp, **CUT},
    bi.Sideband: {"counts": 1, "scale": 1, **CUT},
    bi.StudentT: {"dof": 3, "centre": 0, "scale": 1, **CUT},
    bi.Tabulated: {"x": [0, 1], "density": [1, 2], **CUT},
    bi.Uniform: CUT,
    bi.Voigt: {"mean": 0, "half_width": 1, "sigma": 1, **CUT},
    bi.Categories: {"name": "c", "counts": [1, 2], "probabilities": [M, 1 - M], "labels": None},
    bi.Counts: {"name": "c", "observed": [1, 2], "expected": M, "x": [0, 1], "labels": None},
    bi.Trials: {
        "name": "c",
        "successes": 1,
        "trials": 2,
        "probability": M,
        "stop": "trials",
        "x": 1,
    },
    bi.Likelihood: {"name": "c", "log_likelihood": M},
    bi.Penalty: {"name": "c", "log_density": M},
    bi.Measurements: {
        "period": 360,
        "name": "c",
        "values": [1, 2],
        "errors": 1,
        "expected": M,
        "scatter": 1,
        **POINTS,
    },
    bi.Events: {
        "name": "c",
        "values": [1],
        "spectrum": M * bi.Flat(),
        "range": (0, 2),
        "extended": True,
        "exclude": [(0.2, 0.3)],
        "weights": None,
    },
    bi.Curve: {
        **{"name": "c", "x": [0, 1], "y": [1, 2], "f": lambda x: M * x, "y_errors": 1},
        **{"x_errors": 1, "xy_correlation": 0.1, "scatter": 1, "true_x": bi.Flat(), **POINTS},
    },
    bi.Parameter: {"name": "p", "prior": bi.Flat(), "shape": 2, "unit": "m", "label": "p"},
    bi.Offset: {"name": "s", "shifts": 1},
    bi.Normalisation: {"name": "s", "up": 0.1, "down": -0.1},
    bi.Template: {"name": "t", "contents": [1, 2], "errors": [1, 1]},
    bi.average: {"values": [1, 2], "errors": 1, "labels": None},
}
PLANE = {"name": "c", "x": {"u": [0, 1], "v": [2, 0]}, "y": [1, 2], "f": lambda u, v: M * u + v}
PLANE |= {"y_errors": 1, "x_errors": {"u": 1}}
OTHER_CALLS = {
    "Model": lambda v: bi.Model(v),
    "correlations": lambda v: bi.Model(*MODEL.observations.values(), correlations=v),
    "a correlation": lambda v: MODEL.with_correlations({("a", "b"): v}),
    "poi": lambda v: bi.Model(COUNTS, poi=v),
    **{name: getattr(MODEL, name) for name in ("fix", "with_priors", "with_data", "rename")},
    "a value": lambda v: MODEL.fix(m=v),
    "a prior": lambda v: MODEL.with_priors(m=v),
    "data": lambda v: MODEL.with_data(n=v),
    "a name": lambda v: MODEL.rename(m=v),
    "pdf": bi.Normal(0, 1).pdf,
    "cdf": bi.Normal(M, 1).cdf,
    "draws": bi.Normal(0, 1).draw,
    "seed": lambda v: bi.Normal(0, 1).draw(1, v),
    "binned": bi.Normal(0, 1).binned,
    "over": lambda v: bi.Shape(lambda a, b: a, over=v),
    "over one column": lambda v: bi.Shape(np.exp, over=v),
    "a column": lambda v: bi.Events("e", {"m": v}, bi.Product(m=bi.Normal(M, 1))),
    "a gap": lambda v: bi.Events("e", {"m": [1]}, bi.Normal(M, 1), exclude={"m": v}),
    "a yield": lambda v: bi.Normal(0, 1) * v,
    "a term": lambda v: M * bi.Normal(0, 1) + v,
    "an interval": lambda v: bi.MaxEnt((0, 1), lower=v),
    "a constraint": lambda v: bi.MaxEnt([0, 1], constraints={abs: v}),
    **{
        f"several predictors: {name}": lambda v, name=name: bi.Curve(**PLANE | {name: v})
        for name in ("x", "f", "x_errors", "xy_correlation")
    },
    "a predictor": lambda v: bi.Curve(**PLANE | {"x": {"u": v, "v": [0, 1]}}),
    "errors": lambda v: bi.Curve(**PLANE | {"x_errors": {"u": v}}),
    "a pair": lambda v: bi.Curve(**PLANE | {"xy_correlation": {("u", "y"): v}}),
    "true_x": lambda v: bi.Curve(**PLANE | {"true_x": {"u": v}}),
    "the value of f": lambda v: bi.Curve("c", [0, 1], [1, 2], lambda x: v, y_errors=1),
}
ENDLESS: list = []
ENDLESS.append(ENDLESS)
#: No argument can be one of these, but for those in `ALLOWED`.
FOREIGN = {
    "error model": bi.Asymmetric(1, 2),
    "distribution": bi.Normal(0, 1),
    "observation": COUNTS,
    "model": MODEL,
    "function of three": lambda x, a, b: x,
    "object": object(),
    "set": {1, 2},
    "complex": 1 + 2j,
    "date": datetime.date(2000, 1, 1),
    "durations": [np.timedelta64(1, "s"), np.timedelta64(2, "s")],
    "ragged": [[1], [1, 2]],
    "endless": ENDLESS,
    "error models": [bi.AtLeast(1), bi.AtLeast(1)],
}
ALLOWED = {
    "error model": {"errors", "y_errors", "x_errors"},
    "distribution": {
        "prior",
        "a prior",
        "true_x",
        "spectrum",
        "a term",
        "a yield",
        "shape",
        "resolution",
    },
    "observation": {"Model"},
}
ODD = [None, "text", b"1", {}, {"a": 1}, [], (), M, [M, M], np.exp, np.nan, 10**400, -1, True]
ODD += [np.ones((2, 2, 2)), pd.DataFrame({"a": ["x", "y"]}), range(2), ...]


def calls():
    for make, arguments in CALLS.items():
        for name in arguments:
            yield pytest.param(
                name if make is not bi.Population else "prior" if name != "components" else name,
                lambda v, make=make, name=name: make(**CALLS[make] | {name: v}),
                id=f"{make.__name__}-{name}",
            )
    yield from (pytest.param(name, call, id=name) for name, call in OTHER_CALLS.items())


def use(made):
    """What was accepted must also work: it prints, has a density and can be saved."""
    str(made)
    if isinstance(made, Component) and hasattr(made, "pointwise"):
        made = bi.Model(made)
    if isinstance(made, bi.Model):
        assert all(o.pointwise.digest for o in made.observations.values())
        assert records.model_of(records.record_of(made)).digest == made.digest


@pytest.mark.parametrize(("name", "call"), list(calls()))
def test_junk_gets_our_error(name, call):
    accepted = set()
    for kind, junk in [*FOREIGN.items(), *(("", odd) for odd in ODD)]:
        try:
            made = call(junk)
        except bi.SpecError:
            continue
        use(made)
        if kind and name not in ALLOWED.get(kind, ()):
            accepted.add(kind)
    # Anything can be printed, and so be a label.
    assert not accepted or name in ("labels", "label", "unit")


def test_the_table_is_sound_and_whole():
    for make, arguments in CALLS.items():
        use(make(**arguments))
    public = [getattr(bi, name) for name in bi.__all__]
    components = {v for v in public if inspect.isclass(v) and issubclass(v, Component)}
    assert components - {bi.Distribution, bi.ErrorModel, bi.Observation} <= CALLS.keys()
