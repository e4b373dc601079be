"""Events with columns and gaps: their likelihood against formulas, and their toys."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bayesinf as bi
from bayesinf.results.storage.saving import packed, unpacked
from bayesinf.spec import records
from bayesinf.spec.expressions.graph import evaluate_at

S, B = bi.Parameter("s", bi.Flat()), bi.Parameter("b", bi.Flat(0))
A = bi.Parameter("a", bi.Flat())
RNG = np.random.default_rng(0)
DATA = {"m": RNG.uniform(0, 10, 30), "t": RNG.uniform(0, 3, 30), "dt": RNG.uniform(0.1, 0.6, 30)}
M, T, DT = DATA.values()
RANGE = {"m": (0, 10), "t": (0, 3)}
POINT = {"s": 12.0, "b": 20.0, "a": 0.7}


def log_likelihood(events, point=POINT):
    return evaluate_at(events.pointwise, point).sum()


def extended(intensities, mean):
    return np.log(intensities).sum() - mean - special.gammaln(len(intensities) + 1)


def cut(distribution, x, lower, upper):
    return distribution.pdf(x) / (distribution.cdf(upper) - distribution.cdf(lower))


def toy(events, point=POINT, seed=0):
    model = bi.Model(events)
    truth = {name: point[name] for name in model.parameters}
    return bi.simulate(model, truth, seed).observations[events.name]


def smeared(dt, tau=0.7):
    return stats.exponnorm(tau / dt, 0, dt)


def mass_and_time(values=DATA, **options):
    decay = bi.convolve(bi.Exponential(A), bi.Normal(0, bi.Column("dt")))
    spectrum = S * bi.Product(m=bi.Normal(5, 1), t=decay) + B * bi.Product(m=bi.Flat(), t=bi.Flat())
    return bi.Events("e", values, spectrum, **{"range": RANGE} | options)


def its_intensity(m, t, dt):
    return 12 * cut(stats.norm(5, 1), m, 0, 10) * cut(smeared(dt), t, 0, 3) + 20 / 30


def test_a_resolution_for_each_event():
    table = pd.DataFrame(DATA | {"run": ["a"] * 30, "junk": np.nan})
    for values in DATA, table, table.to_records():
        found = log_likelihood(mass_and_time(values))
        assert found == pytest.approx(extended(its_intensity(M, T, DT), 32))


@given(st.lists(st.tuples(st.floats(-2, 9), st.floats(0.01, 2)), max_size=4))
def test_yields_refer_to_the_whole_range_whatever_the_gaps(starts_and_widths):
    gaps = [(start, start + width) for start, width in starts_and_widths]
    events = bi.Events("e", M, S * bi.Normal(5, 1) + B * bi.Flat(), (0, 10), exclude=gaps)

    def is_kept(x):
        return np.array([not any(a < value < b for a, b in gaps) for value in x], bool)

    edges = np.unique(np.clip([0, 10, *np.ravel(gaps)], 0, 10))
    masses = 12 * np.diff(stats.truncnorm(-5, 5, 5).cdf(edges)) + 2 * np.diff(edges)
    mean = masses[is_kept((edges[1:] + edges[:-1]) / 2)].sum()
    intensities = 12 * cut(stats.norm(5, 1), M[is_kept(M)], 0, 10) + 2
    assert log_likelihood(events) == pytest.approx(extended(intensities, mean))


def test_gaps_in_a_column_that_depends_on_a_given_one():
    events, kept = mass_and_time(exclude={"t": [(0.5, 1)]}), (T < 0.5) | (T > 1)
    decay = smeared(DT[kept])
    each = 12 * (1 - (decay.cdf(1) - decay.cdf(0.5)) / (decay.cdf(3) - decay.cdf(0))) + 20 * 5 / 6
    mean = stats.hmean(each)
    exact = extended(its_intensity(M, T, DT)[kept] / each * mean, mean)
    assert log_likelihood(events) == pytest.approx(exact)


def test_gaps_in_a_column_that_depends_on_a_modelled_one():
    shape = bi.Product(t=bi.Normal(A, bi.Column("dt")), dt=bi.Uniform(0.1, 0.6))
    events, kept = bi.Events("e", DATA, S * shape, exclude={"t": [(0.5, 1)]}), (T < 0.5) | (T > 1)
    lost = integrate.quad(lambda dt: 2 * np.diff(stats.norm(0.7, dt).cdf([0.5, 1]))[0], 0.1, 0.6)[0]
    exact = extended(24 * stats.norm(0.7, DT[kept]).pdf(T[kept]), 12 * (1 - lost))
    assert log_likelihood(events) == pytest.approx(exact)


FUNCTIONS = {
    "a sum of products": lambda m, t, a: (1 + a * np.cos(m) * t / 3) ** 2 + a * m * np.exp(-a * t),
    "a tilted peak": lambda m, t, a: np.exp(-((m - 5 - a * t) ** 2) / 2 - t),
    "a root and a kink": lambda m, t, a: np.sqrt(t) / (1 + a * abs(m - 4) * t),
}


@pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_joint_shape_is_normalised_in_the_region(f):
    def area(*ms):
        return integrate.dblquad(lambda t, m: f(m, t, 0.7), *ms, 0, 3, epsabs=1e-9)[0]

    shape, kept = bi.Shape(lambda m, t: f(m, t, A)), (M < 4) | (M > 6)
    whole = area(0, 4) + area(4, 10)
    events = bi.Events("e", DATA, S * shape, RANGE, exclude={"m": [(4, 6)]})
    exact = extended(12 * f(M, T, 0.7)[kept] / whole, 12 * (1 - area(4, 6) / whole))
    assert log_likelihood(events) == pytest.approx(exact, abs=1e-5)

    made = toy(events, POINT | {"s": 20_000})
    counts, expected = made.in_cells({"m": np.array([2, 4, 7.0]), "t": np.array([0.5, 1.5])})
    expected = evaluate_at(expected, POINT | {"s": 20_000})
    corner = integrate.dblquad(lambda t, m: f(m, t, 0.7), 0, 2, 0, 0.5)[0]
    assert expected[0] == pytest.approx(20_000 * corner / whole, rel=1e-5)
    assert stats.chi2.sf(((counts - expected) ** 2 / expected).sum(), 12) > 0.001


def test_three_columns_that_are_tied_together():
    shape = bi.Shape(lambda m, t, dt: np.exp(-A * m * t * dt))
    area = integrate.dblquad(lambda t, m: 0.6 * special.exprel(-0.42 * m * t), 0, 10, 0, 3)[0]
    found = log_likelihood(bi.Events("e", DATA, shape, RANGE | {"dt": (0, 0.6)}))
    assert found == pytest.approx(-0.7 * (M * T * DT).sum() - 30 * np.log(area), abs=1e-5)


def test_a_narrow_peak_in_a_joint_shape_is_not_missed():
    shape = bi.Shape(lambda m, t: 1 + 1e3 * np.exp(-((m - 3.3) ** 2 + (t - A) ** 2) / 2 / 0.01**2))
    found = log_likelihood(bi.Events("e", {"m": [1], "t": [1]}, shape, RANGE))
    assert found == pytest.approx(-np.log(30 + 1e3 * 2 * np.pi * 1e-4), abs=1e-6)


def test_an_acceptance_multiplies_a_shape_in_any_spelling():
    decay, flat = bi.Exponential(A), bi.Flat()
    area = integrate.quad(lambda t: np.exp(-t / 0.7) * (1 + t), 0, 3)[0]
    exact = np.log(np.exp(-T / 0.7) * (1 + T) / area / 10).sum()
    for shape in (
        bi.Product(m=flat, t=decay * bi.Shape(lambda x: 1 + x)),
        bi.Product(m=flat, t=decay) * bi.Shape(lambda t: 1 + t),
        bi.Product(t=bi.Bernstein([1, 4])) * bi.Product(m=flat, t=decay),
        bi.Shape(lambda m, t: 1 + t) * bi.Product(t=decay),
    ):
        assert log_likelihood(bi.Events("e", DATA, shape, RANGE)) == pytest.approx(exact)


def test_a_sum_in_a_product_is_multiplied_out():
    shape = bi.Product(m=A * bi.Normal(5, 1) + (1 - A) * bi.Flat(), t=bi.Flat())
    exact = extended(12 * (0.7 * cut(stats.norm(5, 1), M, 0, 10) + 0.03) / 3, 12)
    assert log_likelihood(bi.Events("e", DATA, S * shape, RANGE)) == pytest.approx(exact)


def test_a_negative_yield_meets_a_wall_between_the_events():
    peak = bi.Product(m=bi.Normal(5.013, 0.001), t=bi.Normal(1.01, 0.001))
    events = bi.Events("e", DATA, S * peak + B * bi.Product(m=bi.Flat(), t=bi.Flat()), RANGE)
    deepest = -20 / 30 * 2 * np.pi * 1e-6
    assert np.isfinite(log_likelihood(events, {"s": 0.99 * deepest, "b": 20}))
    assert log_likelihood(events, {"s": 1.01 * deepest, "b": 20}) == -np.inf


def test_toys_resample_a_given_column_and_follow_each_resolution():
    made = toy(mass_and_time(), POINT | {"s": 3000, "b": 0}).values
    assert set(made["dt"]) == set(DT)
    decay = smeared(made["dt"])
    levels = (decay.cdf(made["t"]) - decay.cdf(0)) / (decay.cdf(3) - decay.cdf(0))
    assert stats.kstest(levels, "uniform").pvalue > 0.001
    assert stats.kstest(made["m"], stats.norm(5, 1).cdf).pvalue > 0.001


def test_toys_and_projections_agree_where_a_resolution_has_its_own_shape():
    shape = bi.Product(t=bi.Normal(A, bi.Column("dt")), dt=bi.Gamma(3, 10))
    point = POINT | {"s": 5000}
    table = toy(bi.Events("e", DATA, S * shape, {"t": (0, 3)}), point).as_points(6)
    expected = evaluate_at(table.expected, point)
    assert expected.sum() == pytest.approx(10_000)
    assert (abs(table.observed - expected) < 4 * np.sqrt(expected) + 1).all()


def test_toys_of_a_joint_shape_with_a_tag():
    shape = bi.Shape(lambda m, t: 1 + bi.Column("q") * A * (m - 5) / 5)
    events = bi.Events("e", DATA | {"q": np.resize([-1, 1], 30)}, S * shape, RANGE)
    made = toy(events, POINT | {"s": 10_000}).values
    products = made["q"] * (made["m"] - 5) / 5
    assert abs(products.mean() - 0.7 / 3) < 4 * stats.sem(products)


def test_toys_leave_the_gaps_empty():
    spectrum = S * bi.Flat()
    made = toy(bi.Events("e", M, spectrum, (0, 10), exclude=[(2, 8)]), {"s": 10_000}).values
    assert abs(len(made) - 4000) < 4 * np.sqrt(4000)
    plain = bi.Events("e", M, spectrum, (0, 10), False, exclude=[(2, 8)])
    assert len(toy(plain).values) == len(plain.data) == (abs(M - 5) > 3).sum()
    assert (abs(np.append(made, toy(plain).values) - 5) > 3).all()


def angular(simulated, count, f=lambda c, a: 1 + a * c):
    """Events that an acceptance 1 - c**2 / 2 has passed, of a distribution with a = 0.7."""
    rng = np.random.default_rng(1)

    def accepted(size, a):
        c = rng.uniform(-1, 1, 8 * size)
        c = c[2.1 * rng.random(len(c)) < (1 - c**2 / 2) * f(c, a)][:size]
        return {"c": c, "phi": rng.uniform(0, 6, size)}

    sample, values = accepted(simulated, 0), accepted(count, 0.7)
    return bi.Events("e", values, bi.Shape(lambda c, phi: f(c, A), over=sample)), sample["c"]


def test_a_large_simulation_gives_the_mean_of_the_shape():
    events, c = angular(50_000, 100)
    exact = np.log((1 + 0.7 * events.values["c"]) / (1 + 0.7 * c).mean()).sum()
    assert log_likelihood(events) == pytest.approx(exact)


@pytest.mark.parametrize("f", [lambda c, a: 1 + a * c, lambda c, a: np.exp(a * c)])
def test_a_small_simulation_widens_the_error_by_its_own(f):
    events, c = angular(12_000, 4000, f)
    x, grid = events.values["c"], np.linspace(0.5, 0.9, 81)
    plain = [np.log(f(x, a) / f(c, a).mean()).sum() for a in grid]
    best, step = grid[np.argmax(plain)], 0.02

    def score(x):
        return np.log(f(x, best + 1e-5) / f(x, best)) / 1e-5

    # The variance of the estimate is that of its equation, from both samples, over the slope.
    weights = f(c, best) / f(c, best).mean()
    own = np.var(weights * (score(c) - np.mean(weights * score(c)))) * 4000**2 / 12_000
    information = 4000 * score(x).var()
    logs = [log_likelihood(events, {"a": best + k * step}) for k in (-1, 0, 1)]
    variance = -(step**2) / np.diff(logs, 2)[0]
    assert own > 0.2 * information
    assert variance == pytest.approx((information + own) / information**2, rel=0.07)


def test_the_error_of_a_simulation_makes_no_second_peak():
    rng = np.random.default_rng(2)
    simulated, values = rng.uniform(0, 1, 20_000), rng.uniform(0, 1, 4000)
    shape = bi.Shape(lambda x: 1 + A * np.exp(-(((x - 0.5) / 0.002) ** 2)), over=simulated)
    events = bi.Events("e", values, shape)
    logs = [log_likelihood(events, {"a": a}) for a in (0, 3, 30, 300, 3000)]
    assert (np.diff(logs) < -5).all()


def test_columns_keep_their_units_and_take_new_data():
    events = mass_and_time(DATA | {"m": M * u.GeV}, range=RANGE | {"m": (0, 1e4 * u.MeV)})
    model = bi.Model(events)
    for new in ({"values": (table := DATA | {"m": 1e3 * M * u.MeV})}, table, pd.DataFrame(DATA)):
        changed = model.with_data(e=new).observations["e"]
        assert log_likelihood(changed) == pytest.approx(log_likelihood(mass_and_time()))
        assert str(changed.unit_of("m")) == "GeV"


def test_a_model_with_columns_comes_back_from_its_record():
    model = bi.Model(
        mass_and_time(exclude={"m": [(1, 2)]}), angular(500, 20)[0].replace(name="angles")
    )
    back = records.model_of(unpacked(packed(records.record_of(model))))
    assert (back.digest, str(back)) == (model.digest, str(model))
    assert bi.log_density(back, POINT) == bi.log_density(model, POINT)


def test_one_spectrum_in_two_sidebands_is_refused():
    left, right, both = (
        bi.Events(name, M, B * bi.Exponential(A), ends)
        for name, ends in (("left", (0, 4)), ("right", (6, 10)), ("both", (0, 10)))
    )
    for attempt in (lambda: bi.Model(left, right)), (lambda: bi.Model(left) + bi.Model(right)):
        with pytest.raises(bi.SpecError, match=r"'left' and 'right'.*exclude="):
            attempt()
    assert len(bi.Model(left, both).observations) == 2
    plain = [bi.Events(str(a), M, bi.Exponential(A), (a, a + 4)) for a in (0, 6)]
    assert len(bi.Model(*plain).observations) == 2


FLAT, PEAK = bi.Product(m=bi.Flat(), t=bi.Flat()), bi.Normal(5, 1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bi.Events("e", M, PEAK, weights=T), "no likelihood.*discriminating"),
        (lambda: bi.Events("e", DATA, FLAT + bi.Product(m=PEAK), RANGE), "no shape in.*'t'"),
        (lambda: bi.Events("e", DATA, FLAT + PEAK, RANGE), "which of the columns"),
        (lambda: bi.Events("e", M, FLAT), "must be a dict or a DataFrame"),
        (lambda: bi.Events("e", {"m": M}, FLAT, RANGE), "no column 't'"),
        (lambda: bi.Events("e", {"m": M, "t": T[1:]}, FLAT, RANGE), "one length"),
        (lambda: bi.Events("e", {"m": [1], "t": [np.nan]}, FLAT, RANGE), r"\['t'\] at index 0"),
        (lambda: bi.Events("e", DATA, FLAT, (0, 10)), "range must be a dict"),
        (lambda: bi.Events("e", DATA, FLAT, RANGE | {"mass": (0, 1)}), "no column 'mass'"),
        (lambda: bi.Events("e", DATA, bi.Shape(lambda m, t: m)), "finite range for 'm'"),
        (lambda: bi.Events("e", M, PEAK, (0, 5), exclude=[(-1, 6)]), "leaves nothing"),
        (lambda: bi.Events("e", M, PEAK, exclude=[(3, 2)]), "starts at 3"),
        (lambda: bi.Events("e", DATA, bi.Product(m=bi.Normal(bi.Column("m"), 1))), "own values"),
        (
            lambda: bi.Events("e", DATA, bi.Shape(lambda m, t: m, over=DATA) + FLAT, RANGE),
            "same over",
        ),
        (lambda: angular(150, 300)[0].pointwise, "too few for 300.*Simulate at least"),
        (lambda: bi.Counts("n", 1, bi.Column("dt")), "only be an argument of a shape"),
        (lambda: bi.Parameter("p", bi.Normal(bi.Column("dt"), 1)), "only be an argument"),
        (lambda: bi.Column("w") * PEAK, "only be an argument"),
        (lambda: bi.Normal(0, bi.Column("dt")).pdf(0), "only be an argument"),
        (lambda: (S * FLAT).binned([0, 1]), "one variable"),
        (lambda: bi.Product(m=3), "must be a shape"),
        (lambda: FLAT * PEAK, "which is its own"),
        (
            lambda: log_likelihood(bi.Events("e", DATA, bi.Shape(lambda m, t: m > A * t), RANGE)),
            "over=",
        ),
    ],
)
def test_nonsense_is_refused(attempt, message):
    with pytest.raises(bi.SpecError, match=message):
        attempt()


@pytest.mark.parametrize("centre", [-0.2, 0.33, 1.4])
@pytest.mark.parametrize(("line", "level"), [(-1, 10), (-3, 10), (-9, 10), (10, -0.1), (10, -3)])
def test_a_peak_on_a_level_is_impossible_just_where_it_dips_below_zero(centre, line, level):
    s, b, mass = (bi.Parameter(name, bi.Uniform(-20, 20)) for name in ("s", "b", "mass"))
    model = bi.Model(bi.Events("e", [], s * bi.Normal(mass, 0.25) + b * bi.Flat(), (0, 1)))
    x = np.linspace(0, 1, 10_001)
    shape = np.exp(-0.5 * ((x - centre) / 0.25) ** 2)
    lowest = (line * shape / np.trapezoid(shape, x) + level).min()
    found = bi.log_density(model, {"s": line, "b": level, "mass": centre})
    assert np.isfinite(found) == (lowest >= 0)
