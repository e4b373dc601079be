"""Complex data have the given error on each part."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesinf as bi

r, c = bi.Parameter("r", bi.Flat()), bi.Parameter("c", bi.Flat())
POINT = {"r": 2.0, "c": 0.1}
OMEGA, SIGMAS = np.array([1.0, 3, 10, 30]), np.array([0.02, 0.03, 0.04, 0.05])
Z = np.array([1.92 - 0.39j, 1.47 - 0.88j, 0.41 - 0.80j, 0.08 - 0.30j])


def impedance(omega, r=r, c=c):
    return r / (1 + 1j * omega * r * c)


def log_likelihood(z, omega, sigmas):
    residual = z - impedance(omega, **POINT)
    return stats.norm.logpdf([residual.real, residual.imag], 0, sigmas).sum()


def density(observation):
    return bi.log_density(bi.Model(observation), POINT)


def both_kinds(z, errors):
    yield bi.Measurements("z", z, errors=errors, expected=impedance(OMEGA))
    yield bi.Curve("z", OMEGA, z, impedance, y_errors=errors)


@pytest.mark.parametrize(
    ("z", "errors"),
    [
        (Z, SIGMAS),
        (Z.tolist(), bi.Covariance(np.diag(SIGMAS**2))),
        (Z, bi.Covariance(np.diag(np.tile(SIGMAS, 2) ** 2))),
        (pd.Series(Z, list("abcd")), pd.Series(SIGMAS, list("abcd"))),
        (Z * u.ohm, 1000 * SIGMAS * u.mOhm),
    ],
)
def test_each_part_has_the_given_error(z, errors):
    for observation in both_kinds(z, errors):
        assert density(observation) == pytest.approx(log_likelihood(Z, OMEGA, SIGMAS))
        changed = observation.with_data(Z + 0.01j)
        assert density(changed) == pytest.approx(log_likelihood(Z + 0.01j, OMEGA, SIGMAS))


def test_a_single_value_and_a_real_expectation():
    single = bi.Measurements("z", 2.1 + 0.2j, errors=0.1, expected=r + 0 * c)
    assert density(single) == pytest.approx(stats.norm.logpdf([0.1, 0.2], 0, 0.1).sum())


def test_a_curve_takes_a_scatter_new_points_and_a_bootstrap():
    curve = bi.Curve("z", OMEGA, Z, impedance, y_errors=0.03, scatter=0.04, labels=list("abcd"))
    assert density(curve) == pytest.approx(log_likelihood(Z, OMEGA, 0.05))
    assert curve.labels[3:5] == ("Re d", "Im a")
    fewer = curve.with_data({"x": OMEGA[:3], "y": Z[:3], "labels": None})
    assert density(fewer) == pytest.approx(log_likelihood(Z[:3], OMEGA[:3], 0.05))
    again = bi.Curve("z", OMEGA, Z, impedance, y_errors=SIGMAS).resampled(np.random.default_rng(1))
    picked = np.searchsorted(OMEGA, again.x)
    assert density(again) == pytest.approx(log_likelihood(Z[picked], again.x, SIGMAS[picked]))
    assert again.at_new([1, 2, 3]).shape == (2, 3)


@pytest.mark.parametrize(
    ("attempt", "advice"),
    [
        (lambda: list(both_kinds(Z.real, 0.1)), "np.real"),
        (lambda: bi.Curve("z", OMEGA, Z.real, impedance, y_errors=1), "np.real"),
        (lambda: list(both_kinds(Z, [1, 2, 3])), "lengths differ"),
        (lambda: list(both_kinds(Z * [1, np.nan, 1, 1], 1)), "index 1"),
        (lambda: list(both_kinds(pd.Series(Z), pd.Series(SIGMAS)[::-1])), "another order"),
        (lambda: bi.Curve("z", OMEGA, Z, impedance, y_errors=1, x_errors=1), "x_errors"),
        (lambda: bi.Curve("z", OMEGA, Z, impedance, y_errors=1, upper_limits=True), "limit"),
    ],
)
def test_refusals(attempt, advice):
    with pytest.raises(bi.SpecError, match=advice):
        attempt()


def test_a_fit_predicts_plots_and_is_saved(tmp_path):
    """The curve is linear in its parameters, so least squares gives the exact posterior."""
    curve = bi.Curve("z", OMEGA, Z, lambda w: r * np.exp(-0.1j * w) + 1j * c, y_errors=0.5)
    bi.fit(bi.Model(curve), seed=1).save(tmp_path / "fit.nc")
    fit = bi.load(tmp_path / "fit.nc")
    design = np.column_stack([np.exp(-0.1j * OMEGA), np.full(4, 1j)])
    best = np.linalg.solve((design.conj().T @ design).real, (design.conj().T @ Z).real)
    expected = best[0] * np.exp(-0.1j * np.array([0, 5, 7])) + 1j * best[1]
    found = fit.predict("z", [0, 5, 7]).mean
    assert (np.abs(found - [expected.real, expected.imag]) < 5 * found.mc_error + 1e-9).all()
    assert fit.residuals("z")["data"].tolist() == [*Z.real, *Z.imag]
    assert 0 < fit.goodness_of_fit().p_value < 1
    figure = fit.plot()
    figure.savefig(tmp_path / "fit.png")
    assert np.isfinite(figure.axes[0].get_xlim()).all()


def test_the_impedance_of_a_battery(data):
    """Two arcs and a finite diffusion, whose W and tau the data know only as W / sqrt(tau)."""
    frequency, real, imaginary = np.loadtxt(data / "fits/battery_impedance.csv", delimiter=",").T
    omega, z = 2 * np.pi * frequency[imaginary < 0], (real + 1j * imaginary)[imaginary < 0]
    r0, r1, r2, w = (bi.Parameter(k, bi.LogUniform(1e-4, 1)) for k in ("R0", "R1", "R2", "W"))
    c1, c2 = (bi.Parameter(k, bi.LogUniform(0.01, 1000)) for k in ("C1", "C2"))
    tau = bi.Parameter("tau", bi.LogUniform(1, 1e4))

    def circuit(omega):
        q = np.sqrt(1j * omega * tau)
        diffusion = r2 + w / (q * np.tanh(q))
        return r0 + 1 / (1 / r1 + 1j * omega * c1) + 1 / (1 / diffusion + 1j * omega * c2)

    error = bi.Parameter("error", bi.LogUniform(1e-5, 0.1))
    fit = bi.fit(bi.Model(bi.Curve("cell", omega, z, circuit, y_errors=error)), seed=1)
    assert fit["R0"].median == pytest.approx(0.0165, abs=1e-4)
    # The two arcs can change places, and each way is a peak with its own R1 and C1.
    for name, peaks in ("R1", (0.00534, 0.00878)), ("C1", (0.220, 3.41)):
        for (low, high), peak in zip(fit[name].regions(0.95), peaks, strict=True):
            assert low < peak < high
    assert fit[np.log(w / np.sqrt(tau))].std < 0.1 * fit[np.log(tau)].std
