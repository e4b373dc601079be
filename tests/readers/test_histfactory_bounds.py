"""The bounds that a workspace gives hold, and those that it leaves out do not exist."""

import numpy as np
import pytest
from scipy import stats
from small_workspaces import modifier, workspace

import bayesinf as bi

INF = np.inf
MODIFIERS = {
    "normfactor": None,
    "shapefactor": None,
    "normsys": {"hi": 1.2, "lo": 0.9},
    "staterror": [1, 2],
    "shapesys": [1, 2],
}


def read(kind, nominal=(10, 8), name="x", poi="mu", **setting):
    sample = (list(nominal), modifier("x", kind, MODIFIERS[kind]))
    return bi.read_histfactory(workspace(sample, settings=[{"name": name} | setting], poi=poi))


def support(model, name):
    return [np.unique(end.value).tolist() for end in model.parameters[name].prior.support]


@pytest.mark.parametrize(
    ("kind", "bounds", "lower", "upper"),
    [
        ("normfactor", None, [0], [INF]),
        ("normfactor", [[-1, 10]], [-1], [10]),
        ("shapefactor", None, [0], [INF]),
        ("shapefactor", [[0, 3], [1, 4]], [0, 1], [3, 4]),
        ("normsys", [[-5, 5]], [-INF], [INF]),
        ("normsys", [[0, 5]], [0], [INF]),
        ("normsys", [[-2, 3]], [-2], [3]),
        ("staterror", None, [-INF], [INF]),
        ("staterror", [[0, 5], [0, 5]], [0], [5]),
        ("shapesys", None, [0], [INF]),
    ],
)
def test_bounds(kind, bounds, lower, upper):
    model = read(kind, **({"bounds": bounds} if bounds else {}))
    assert support(model, "x") == [lower, upper]


def test_priors_are_those_that_a_native_model_would_share():
    assert read("normsys", bounds=[[-5, 5]]).parameters["x"].prior.digest == bi.Normal(0, 1).digest
    assert read("normfactor").parameters["x"].prior.digest == bi.Flat(0).digest


def test_a_cut_source_is_normalised():
    point = {"mu": 1, "x": 0.7}
    cut, whole = (bi.log_density(read("normsys", bounds=[[low, 5]]), point) for low in (0, -5))
    assert cut - whole == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("bounds", "ends", "ranges"),
    [
        ([0, 1], [[0], [1]], {}),
        ([0, 10], [[0], [INF]], {"mu": 10}),
        ([-2, 0.5], [[-2], [INF]], {"mu": 0.5}),
    ],
)
def test_the_upper_end_of_the_parameter_of_interest(bounds, ends, ranges):
    model = read("normfactor", name="mu", bounds=[bounds], inits=[0.25])
    assert (support(model, "mu"), model.annotations.fit_ranges) == (ends, ranges)
    assert model.annotations.starts == {"mu": 0.25, "x": 1}


@pytest.mark.parametrize(
    ("kind", "name"), [("normfactor", "x"), ("normsys", "x"), ("normsys", "mu")]
)
def test_equal_bounds_fix_a_parameter(kind, name):
    model = read(kind, name=name, bounds=[[2, 2]])
    assert model.digest == read(kind, name=name, fixed=True, inits=[2]).digest
    assert model.fixed[name].value == 2


@pytest.mark.parametrize("kind", ["shapefactor", "staterror", "shapesys"])
def test_equal_bounds_fix_one_bin(kind):
    model = read(kind, bounds=[[3, 3], [0, 4]]).fix(mu=0, x=[0.5])
    assert model.observations["SR"].expected.value.tolist() == [30, 4]


@pytest.mark.parametrize("name", ["x", "mu"])
def test_bounds_in_the_wrong_order(name):
    with pytest.raises(bi.SpecError, match=f"'{name}'.*lower bound"):
        read("normfactor", name=name, bounds=[[3, 2]])


def test_a_negative_bin_keeps_its_error():
    prior = read("staterror", (10, -4)).parameters["x"].prior
    assert prior.sigma.value.tolist() == [0.1, 0.5]
    model = read("shapesys", (10, -4))
    found = bi.log_density(model, {"mu": 4, "x": [1.1], "x (negative bins)": [-0.25]})
    exact = stats.poisson.logpmf([12, 9], [19, 9]).sum() + stats.norm.logpdf(-0.25, 1, 0.5)
    assert found == pytest.approx(exact + stats.gamma.logpdf(1.1, 101, scale=0.01))


def with_names(poi, factor):
    document = workspace(([10, 8],), poi=poi)
    document["channels"][0]["samples"][0]["modifiers"][0]["name"] = factor
    return bi.read_histfactory(document)


@pytest.mark.parametrize("factor", ["mu_sig", "muSIG", "mu_SGI", "mu_Signal", "mu_SIG ", "mu"])
def test_a_near_miss_of_the_parameter_of_interest_is_refused(factor):
    with pytest.raises(bi.SpecError, match=f"free factor '{factor}'"):
        with_names("mu_SIG", factor)
    assert with_names("", factor.strip()).poi is None


@pytest.mark.parametrize(
    ("poi", "factor"), [("mu", "mu_Z"), ("mu_SIG", "mu_BG"), ("mu_SIG", "mu_singletop")]
)
def test_the_factor_of_a_background_is_no_near_miss(poi, factor):
    assert with_names(poi, factor).poi is None


def test_the_printed_fit_says_when_a_limit_lies_beyond_the_fit_range(tmp_path):
    def fit(end):
        settings = [{"name": "mu", "bounds": [[0, end]]}]
        return bi.fit(bi.read_histfactory(workspace(observed=[0], settings=settings)), seed=1)

    # With no events where 2 mu are expected, the limit is ln(20) / 2 = 1.498.
    assert "fit range" not in str(fit(1.6))
    fit(1.4).save(tmp_path / "fit.nc")
    assert "limit of mu lies beyond 1.4" in str(bi.load(tmp_path / "fit.nc"))
