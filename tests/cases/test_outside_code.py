"""Fits with outside functions, against quadrature, closed forms and published numbers."""

import json
import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cloudpickle
import h5py
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import special, stats
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

import bayesinf as bi

T = np.linspace(0.1, 5, 25)
NOISE = np.random.default_rng(0).standard_normal(25)
Y, ERROR = 2 * np.exp(-T) + 0.1 * NOISE, 0.1
RATE, HEIGHT = bi.Parameter("rate", bi.Uniform(0, 4)), bi.Parameter("height", bi.Uniform(0, 5))


def falling(t, rate):
    return np.exp(-rate * t)


def curve(f=falling, y=Y, **options):
    def expected(t):
        return HEIGHT * bi.external(f, t, RATE, shape=len(T), **options)

    return bi.Model(bi.Curve("decay", T, y, expected, y_errors=ERROR))


def on_grid(f=falling, y=Y):
    """ln Z, and the rates with their probabilities. The height has a closed form."""
    rates = (np.arange(20_000) + 0.5) / 5000
    shapes = f(T, rates[:, None]) / ERROR
    precision, best = (shapes**2).sum(1), shapes @ y / ERROR / (shapes**2).sum(1)
    inside = np.diff(stats.norm.cdf([[0], [5]], best, precision**-0.5), axis=0)[0]
    logs = stats.norm.logpdf(y, ERROR * best[:, None] * shapes, ERROR).sum(1)
    logs += np.log(inside * np.sqrt(2 * np.pi / precision) / 5 + 1e-300)
    return special.logsumexp(logs) - np.log(len(rates)), rates, special.softmax(logs)


def assert_near(found, exact, other_error=0.0):
    assert found == pytest.approx(exact, abs=4.5 * np.hypot(found.mc_error, other_error))


@pytest.fixture(scope="module")
def fit():
    return bi.fit(curve(), seed=1)


@pytest.mark.parametrize(
    ("f", "y"),
    [
        (falling, Y),
        (lambda t, rate: np.cos(7 * rate * t), 0.3 * np.cos(17 * T) + ERROR * NOISE),
        (lambda t, rate: np.cos(t * (rate - 1.5) ** 2), np.cos(T) + ERROR * NOISE),
        (lambda t, rate: np.exp(-8 * (t - rate) ** 2), ERROR * NOISE),
    ],
    ids=["one peak", "a periodogram", "two modes", "a plateau"],
)
def test_the_posterior_and_the_evidence_take_few_calls(f, y):
    model, (log_z, rates, shares) = curve(f, y), on_grid(f, y)
    before = model.functions[0].calls
    fit = bi.fit(model, seed=1)
    assert model.functions[0].calls - before < 4000
    assert_near(fit.evidence().log, log_z)
    assert_near(fit["rate"].mean, shares @ rates)
    assert_near(limit := fit["rate"].upper_limit(), np.interp(0.95, np.cumsum(shares), rates), 1e-4)
    assert limit.mc_error < 0.005 * limit
    assert fit.evidence().log.mc_error < 0.0033


def test_a_far_tail_other_priors_and_the_maximum(fit):
    _, rates, shares = on_grid()
    assert_near(fit["rate"].probability(above=1.4), shares[rates > 1.4].sum())
    assert shares[rates > 1.4].sum() < 1e-5
    shares = shares * stats.norm.pdf(rates, 1.2, 0.1)
    assert_near(
        fit.with_priors(rate=bi.Normal(1.2, 0.1))["rate"].mean, shares @ rates / shares.sum()
    )
    best, covariance = curve_fit(lambda t, h, r: h * falling(t, r), T, Y, (2, 1), ERROR, True)
    for found in fit.laplace(), bi.best_fit(fit.model):
        assert [found.mode["height"], found.mode["rate"]] == pytest.approx(best, rel=1e-3)
        assert found.covariance["rate"]["rate"] == pytest.approx(covariance[1, 1], rel=0.1)


def test_predictions_and_figures(fit):
    traced = fit[HEIGHT * falling(7.0, RATE)].median
    assert_near(fit.predict("decay", 7.0).median, traced, traced.mc_error)
    assert fit.residuals("decay")["pull"].std() == pytest.approx(NOISE.std(), rel=0.15)
    figure = fit.plot()
    assert max(len(line.get_xdata()) for line in figure.axes[0].lines) > 2 * len(T)
    plt.close(figure)


def test_two_functions_of_one_name_give_their_own_answers(fit):
    first, second = (fit[bi.external(f, RATE)].median for f in (lambda r: r, lambda r: 2 * r))
    assert second == pytest.approx(2 * first)


def test_a_saved_fit_holds_the_name_and_no_code(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    with h5py.File(path) as file:
        items = json.loads(file["bayesinf/state"][...].tobytes())["model"]["items"]
    assert [item[:2] for item in items if item[0] == "external"] == [["external", "falling"]]
    assert falling.__code__.co_code not in path.read_bytes()
    assert Path(__file__).stem.encode() not in path.read_bytes()

    bare, whole = bi.load(path), bi.load(path, functions={"falling": falling})
    bare.save(tmp_path / "again.nc")
    for loaded in bare, whole, bi.load(tmp_path / "again.nc"), pickle.loads(cloudpickle.dumps(fit)):
        assert (str(loaded), loaded.evidence().log) == (str(fit), fit.evidence().log)
        assert loaded.summary().equals(fit.summary())
    assert whole.predict("decay", 2.0).median == fit.predict("decay", 2.0).median
    for needs_it in lambda: bare.predict("decay", 2.0).median, lambda: bi.fit(bare.model):
        with pytest.raises(bi.BayesinfError, match=r"bi.load\(path, functions=\{'falling'"):
            needs_it()
    with pytest.raises(bi.SpecError, match="has other values"):
        bi.load(path, functions={"falling": lambda t, rate: 1 / (1 + rate * t)})
    with pytest.raises(bi.SpecError, match="no outside function 'f'; it has 'falling'"):
        bi.load(path, functions={"f": falling})


def test_a_discrete_argument_has_its_probabilities_also_without_the_function(tmp_path):
    power = bi.Parameter("power", bi.Discrete([1, 1.1]))
    shape = bi.external(lambda rate, power: falling(T**power, rate), RATE, power, shape=25)
    fit = bi.fit(bi.Model(bi.Measurements("y", Y, errors=ERROR, expected=HEIGHT * shape)), seed=1)
    odds = on_grid()[0] - on_grid(lambda t, rate: falling(t**1.1, rate))[0]
    assert_near(fit["power"].probabilities[1], special.expit(odds))
    fit.save(tmp_path / "fit.nc")
    bi.load(tmp_path / "fit.nc").save(tmp_path / "again.nc")
    assert str(bi.load(tmp_path / "again.nc")) == str(fit)


def test_toys_are_the_same_in_a_worker_and_a_checkpoint_knows_the_function(tmp_path):
    def toys(power, **options):
        model, truth = curve(lambda t, rate: np.exp(-rate * t**power)), {"rate": 1, "height": 2}
        return bi.ensemble(model, lambda fit: fit["rate"].median, truth, 2, seed=1, **options)

    here = toys(1, checkpoint=tmp_path / "toys.db")
    assert here["value"].tolist() == pytest.approx([1, 1], abs=0.3)
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert toys(1, executor=executor)["value"].tolist() == pytest.approx(here["value"].tolist())
    assert toys(1, checkpoint=tmp_path / "toys.db").equals(here)
    with pytest.raises(bi.SpecError, match="model"):
        toys(2, checkpoint=tmp_path / "toys.db")


def test_a_gradient_is_used_and_checked():
    used = []

    def gradient(t, rate):
        used.append(rate)
        return None, -t * falling(t, rate)

    assert_near(bi.fit(curve(gradient=gradient), seed=1).evidence().log, on_grid()[0])
    assert len(used) > 10
    with pytest.raises(bi.SpecError, match=r"gradient of .* 'falling' is wrong in argument 2"):
        bi.fit(curve(gradient=lambda t, rate: (None, -falling(t, rate))), seed=1)


def test_a_noisy_function_is_refused_and_a_little_noise_is_not(capsys):
    def noisy(size):
        rng = np.random.default_rng(0)
        return curve(lambda t, rate: falling(t, rate) + size * rng.standard_normal(len(t)))

    with pytest.raises(bi.SpecError, match="is noisy"):
        bi.fit(noisy(1e-3), seed=1)
    assert_near(bi.fit(noisy(1e-6), seed=1, progress=True).evidence().log, on_grid()[0])
    assert " calls" in capsys.readouterr().err


def test_where_a_function_fails_the_likelihood_is_zero():
    fit = bi.fit(curve(lambda t, rate: falling(t, rate) if rate < 1 else np.nan), seed=1)
    log_z, rates, shares = on_grid()
    assert_near(fit.evidence().log, log_z + np.log(shares[rates < 1].sum()))
    assert "gives NaN" in str(fit)


def test_dozens_of_sources_cost_no_calls():
    shifts = 0.03 * np.random.default_rng(1).standard_normal((40, 25))
    sources = sum(bi.Offset(f"source {i}", shift) for i, shift in enumerate(shifts))
    expected = 2 * bi.external(lambda rate: falling(T, rate), RATE, shape=25) + sources
    model = bi.Model(bi.Measurements("y", Y, errors=ERROR, expected=expected))
    str(fit := bi.fit(model, seed=1))
    assert model.functions[0].calls < 1000
    rates, covariance = np.linspace(0, 4, 2001), ERROR**2 * np.eye(25) + shifts.T @ shifts
    logs = stats.multivariate_normal(Y, covariance).logpdf(2 * falling(T, rates[:, None]))
    assert_near(fit.evidence().log, special.logsumexp(logs) - np.log(2000))
    assert_near(fit["rate"].mean, special.softmax(logs) @ rates)


def test_a_log_likelihood_with_a_bent_ridge():
    def log_likelihood(p):
        return -((p[0] - 1) ** 2 + 25 * (p[1] - p[0] ** 2) ** 2) / 2

    p = bi.Parameter("p", bi.Uniform([-5, -5], [7, 50]))
    fit = bi.fit(bi.Model(bi.Likelihood("own", bi.external(log_likelihood, p))), seed=1)
    assert_near(fit.evidence().log, np.log(2 * np.pi / 5 / (12 * 55)))
    assert_near(fit["p"][1].mean, 2)


def test_flat_priors_need_no_scale_and_may_be_improper():
    def counting(f, count):
        expected = bi.external(f, bi.Parameter("s", bi.Flat(0)))
        return bi.fit(bi.Model(bi.Counts("n", count, expected)), seed=1)

    assert_near(counting(lambda s: s * 1e39, 3)["s"].upper_limit(), stats.gamma(4).ppf(0.95) / 1e39)
    with pytest.raises(bi.ImproperError, match="'s' as it goes to inf"):
        counting(lambda s: 3 * np.tanh(s), 3)


@pytest.mark.parametrize("unit", [1e-6, 1e-12])
def test_a_lifetime_far_from_one_is_improper_only_if_its_plateau_has_mass(unit):
    def fitted(error):
        height, life = (bi.Parameter(name, bi.Flat(0)) for name in ("height", "life"))
        expected = bi.external(lambda h, t: h * falling(T, unit / t), height, life, shape=25)
        return bi.fit(bi.Model(bi.Measurements("y", Y, errors=error, expected=expected)), seed=1)

    lives = np.linspace(0.5, 2, 1500)
    shapes = falling(T, 1 / lives[:, None]) / ERROR
    precision = (shapes**2).sum(1)
    shares = special.softmax((shapes @ Y / ERROR) ** 2 / precision / 2 - np.log(precision) / 2)
    assert_near(fitted(ERROR)["life"].mean, unit * shares @ lives)
    with pytest.raises(bi.ImproperError, match="'life' as it goes to inf"):
        fitted(5 * ERROR)


@pytest.mark.parametrize(("first", "is_bare"), [(17.3, True), (-49.5, False), (-49.25, False)])
def test_the_aliases_of_a_period_are_found_whatever_their_phases(first, is_bare):
    rng = np.random.default_rng(2)
    t = first + np.sort(rng.choice(100, 60) + rng.normal(0, 0.006, 60))
    y = 2 * np.sin(2 * np.pi * 1.2 * t + 1) + rng.standard_normal(60)

    def wave(height, frequency, phase):
        return height * np.sin(2 * np.pi * frequency * t + phase)

    def log_likelihood(*values):
        return -(np.square(y - wave(*values)) + np.log(2 * np.pi)).sum(-1) / 2

    ranges = {"height": (0, 10), "frequency": (0.05, 2), "phase": (0, 2 * np.pi)}
    p = [bi.Parameter(name, bi.Uniform(*ends)) for name, ends in ranges.items()]
    if is_bare:
        observed = bi.Likelihood("y", bi.external(log_likelihood, *p))
    else:
        observed = bi.Measurements("y", y, errors=1, expected=bi.external(wave, *p, shape=60))
    fit = bi.fit(bi.Model(observed), seed=2)

    # The four aliases have all the mass, and the height has a closed form.
    frequencies = np.add.outer([0.2, 0.8, 1.2, 1.8], np.linspace(-0.005, 0.005, 101))
    shapes = wave(1, frequencies[..., None, None], (np.arange(200)[:, None] + 0.5) * np.pi / 100)
    precision = (shapes**2).sum(-1)
    logs = (shapes @ y).clip(0) ** 2 / precision / 2 + np.log(2 * np.pi / precision) / 2
    log_z = special.logsumexp(logs) + log_likelihood(0, 0, 0) + np.log(1e-4 / 1.95 / 200 / 10)
    assert_near(fit.evidence().log, log_z)
    assert_near(fit["frequency"].mean, (special.softmax(logs).sum(-1) * frequencies).sum())


def test_the_pendulum():
    """From the manual of lsqfit, which finds g/l = 39.8(9)."""
    angles = [1.477, 0.791, -0.046, -0.852, -1.523, -1.647, -1.216, -0.810, 0.185, 0.832]
    g, start = bi.Parameter("g", bi.Normal(40, 20)), bi.Parameter("start", bi.Normal(1.571, 0.05))

    def swing(t, g, start):
        def motion(_, state):
            return state[1], -g * np.sin(state[0])

        return solve_ivp(motion, (0, 1.2), [start, 0], dense_output=True, rtol=1e-5).sol(t)[0]

    def f(t):
        return bi.external(swing, t, g, start, shape=10)

    errors = {"y_errors": 0.079, "x_errors": 0.01, "true_x": bi.Flat()}
    found = bi.fit(bi.Model(bi.Curve("swing", np.arange(1, 11) / 10, angles, f, **errors)), seed=1)
    assert (found["g"].mean, found["g"].std) == pytest.approx((39.8, 0.9), abs=0.1)


def eccentric_anomaly(mean, e):
    anomaly = mean + e * np.sin(mean)
    for _ in range(6):
        anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
    return anomaly


def planets(data, count, is_traced=False):
    """The first data set of the evidence challenge of Nelson et al., arXiv:1806.04683."""
    t, velocities, errors = np.loadtxt(data / "fits/eprv3_rvs_0001.txt").T
    apart = t[:, None] - t
    covariance = 3 * np.exp(-2 * np.sin(np.pi * apart / 20) ** 2 - apart**2 / 5000)
    jitter = bi.Parameter("1 + jitter", bi.LogUniform(1, 100)) - 1
    covariance = covariance + np.diag(errors**2) + jitter**2 * np.eye(len(t))
    expected = bi.Parameter("offset", bi.Uniform(-1000, 1000))
    for i, periods in enumerate([(39.8107, 44.6684), (11.4815, 12.8825)][:count]):
        amplitude = bi.Parameter(f"1 + K{i}", bi.LogUniform(1, 1000)) - 1
        e = np.sqrt(bi.Parameter(f"e{i} squared", bi.Exponential(2 * 0.2**2, upper=1)))
        phase, omega = (bi.Parameter(f"{name}{i}", bi.Angle()) for name in ("phase", "omega"))
        mean = 2 * np.pi * t / bi.Parameter(f"period{i}", bi.LogUniform(*periods)) + phase
        anomaly = (
            eccentric_anomaly(mean, e)
            if is_traced
            else bi.external(eccentric_anomaly, mean, e, shape=len(t))
        )
        along = np.cos(omega) * (1 - e**2) * np.cos(anomaly)
        across = np.sin(omega) * np.sqrt(1 - e**2) * np.sin(anomaly)
        expected = expected + amplitude * (along - across) / (1 - e * np.cos(anomaly))
    errors = bi.Covariance(covariance)
    return bi.Model(bi.Measurements("velocities", velocities, errors=errors, expected=expected))


@pytest.mark.parametrize(
    ("count", "published", "error"), [(0, -211.9774, 1e-4), (1, -191.786, 3e-3)]
)
def test_the_evidence_for_a_planet(data, count, published, error):
    found = bi.fit(planets(data, count), seed=1).evidence().log
    assert_near(found, published * np.log(10), error * np.log(10))
