"""Random priors of every family. Each is of order 1 once it is divided by its unit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

import bayesinf as bi

INF = np.inf
#: How far the coordinate t reaches: seventeen decades.
REACH = 40.0


@dataclass(frozen=True)
class Law:
    """A prior, and the log of its shape in y = x / unit, which is normalised here by quadrature."""

    prior: object
    log_shape: object
    lower: float = -INF
    upper: float = INF
    proper: bool = True
    has_jumps: bool = False

    def at(self, t):
        """y, which runs between the bounds as t runs along the line, and the log density of t."""
        lower, upper = self.lower, self.upper
        if np.isfinite(upper - lower):
            y = lower + (upper - lower) * special.expit(t)
            slope = (upper - lower) * special.expit(t) * special.expit(-t)
        elif np.isfinite(lower):
            y, slope = lower + np.exp(t), np.exp(t)
        elif np.isfinite(upper):
            y, slope = upper - np.exp(-t), np.exp(-t)
        else:
            y, slope = np.sinh(t), np.cosh(t)
        y = np.clip(y, np.nextafter(lower, INF), np.nextafter(upper, -INF))
        return y, self.log_shape(y) + np.log(slope)

    @cached_property
    def _table(self):
        s = np.linspace(-1, 1, 40_001) * np.arcsinh(REACH)
        mass = np.exp(self.at(np.sinh(s))[1]) * np.cosh(s) * (s[1] - s[0])
        return np.sinh(s), np.cumsum(mass) - mass / 2

    @property
    def log_normaliser(self):
        return np.log(self._table[1][-1]) if self.proper else 0.0

    def draw(self, rng):
        """A value of t."""
        t, running = self._table
        return np.interp(rng.random() * running[-1], running, t) if self.proper else rng.normal()


@dataclass(frozen=True)
class Atoms:
    """A discrete prior."""

    prior: object
    values: np.ndarray
    probabilities: np.ndarray
    proper = True


def spread(rng, low, high, size=None):
    """Uniform in the logarithm."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def real(form, rng, unit):
    centre, width = rng.normal(), spread(rng, 0.1, 3)
    kind = form.choice(["normal", "student", "cauchy", "ball", "maxent", "bounded", "positive"])
    if kind == "positive":
        return positive(form, rng, unit)
    if kind == "bounded":
        return bounded(form, rng, unit, centre - width, centre + width)
    if kind == "maxent":
        prior = bi.MaxEnt((-INF, INF), mean=centre * unit, sigma=width * unit)
        return Law(prior, stats.norm(centre, width).logpdf)
    start = centre + width * rng.uniform(-3, 3)
    ends = [(-INF, INF), (start, INF), (-INF, start), (start, start + width * spread(rng, 0.3, 9))]
    return _peaked(kind, rng, unit, centre, width, *ends[form.choice(4, p=[0.5, 0.2, 0.1, 0.2])])


def _peaked(kind, rng, unit, centre, width, lower, upper):
    dof, alpha = spread(rng, 2, 20), rng.uniform(0.7, 2.5)
    place, cut = (centre * unit, width * unit), {"lower": lower * unit, "upper": upper * unit}
    prior, shape = {
        "normal": lambda: (bi.Normal(*place, **cut), stats.norm(centre, width)),
        "student": lambda: (bi.StudentT(dof, *place, **cut), stats.t(dof, centre, width)),
        "cauchy": lambda: (bi.Cauchy(*place, **cut), stats.cauchy(centre, width)),
        "ball": lambda: (
            bi.CrystalBall(*place, alpha, dof + 1, **cut),
            stats.crystalball(alpha, dof + 1, centre, width),
        ),
    }[kind]()
    return Law(prior, shape.logpdf, lower, upper)


def positive(form, rng, unit):
    kinds = "lognormal exponential gamma sideband normal cauchy log power pareto bounded discrete"
    kind, size = form.choice(kinds.split()), spread(rng, 0.3, 3)
    if kind == "bounded":
        return bounded(form, rng, unit, form.choice([0, 0.3]) * size, 3 * size)
    if kind == "discrete":
        values = size * np.cumsum(rng.uniform(0.1, 0.6, rng.integers(2, 7)))
        probabilities = rng.dirichlet(np.full(len(values), 3))
        return Atoms(bi.Discrete(values * unit, probabilities), values, probabilities)
    if kind in ("normal", "cauchy"):
        return _peaked(
            kind, rng, unit, size * rng.uniform(-1, 2), size * rng.uniform(0.2, 1), 0, INF
        )
    if kind in ("log", "power", "pareto"):
        lower, upper = size * spread(rng, 1e-3, 0.5), size * spread(rng, 2, 30)
        index = -1 if kind == "log" else rng.uniform(-2.5, 1.5)
        if kind == "pareto":
            index, lower, upper = rng.uniform(-5, -2), size / 2, INF
        ends = lower * unit, upper * unit
        prior = bi.LogUniform(*ends) if kind == "log" else bi.PowerLaw(index, *ends)
        return Law(prior, lambda y: index * np.log(y), lower, upper)
    start, stop = size * rng.uniform(0.2, 1.2), size * rng.uniform(1.3, 3)
    ends = [(0, INF), (start, INF), (0, stop), (start, stop)]
    lower, upper = ends[form.choice(4, p=[0.55, 0.15, 0.15, 0.15])]
    cut = {"lower": lower * unit, "upper": upper * unit}
    factor, k, n = 1 + spread(rng, 0.05, 3), spread(rng, 0.5, 50), int(spread(rng, 1, 300)) - 1
    prior, shape = {
        "lognormal": lambda: (
            bi.LogNormal(size * unit, factor, **cut),
            stats.lognorm(np.log(factor), scale=size),
        ),
        "exponential": lambda: (bi.Exponential(size * unit, **cut), stats.expon(scale=size)),
        "gamma": lambda: (bi.Gamma(k, k / size / unit, **cut), stats.gamma(k, scale=size / k)),
        "sideband": lambda: (
            bi.Sideband(n, size * unit / (n + 1), **cut),
            stats.gamma(n + 1, scale=size / (n + 1)),
        ),
    }[kind]()
    return Law(prior, shape.logpdf, lower, upper)


def fraction(form, rng, unit):
    """Between 0 and 1. The unit is 1."""
    kind = form.choice(["beta", "beta", "cut beta", "normal", "bounded", "bounded"])
    if kind == "bounded":
        return bounded(form, rng, unit, 0, 1)
    if kind == "normal":
        return _peaked(kind, rng, unit, rng.random(), spread(rng, 0.02, 0.5), 0, 1)
    a, b = spread(rng, 0.5, 30, 2)
    lower, upper = (0, 1) if kind == "beta" else (rng.uniform(0, 0.4), rng.uniform(0.6, 1))
    return Law(bi.Beta(a, b, lower=lower, upper=upper), stats.beta(a, b).logpdf, lower, upper)


def bounded(form, rng, unit, lower, upper):
    kinds = "uniform uniform uniform flat tabulated histogram bernstein shape voigt"
    kind, span = form.choice(kinds.split()), upper - lower
    cut = {"lower": lower * unit, "upper": upper * unit}
    knots, heights = np.linspace(lower, upper, 6), rng.uniform(0.1, 1, 6)
    centre, (gamma, sigma) = rng.uniform(lower, upper), span * spread(rng, 0.03, 0.5, 2)
    prior, shape = {
        "uniform": lambda: (bi.Uniform(**cut), np.ones_like),
        "flat": lambda: (bi.Flat(**cut), np.ones_like),
        "tabulated": lambda: (
            bi.Tabulated(knots * unit, heights),
            lambda y: np.interp(y, knots, heights),
        ),
        "histogram": lambda: (
            bi.Histogram(knots * unit, heights[1:]),
            lambda y: heights[np.searchsorted(knots, y)],
        ),
        "bernstein": lambda: (
            bi.Bernstein(heights, **cut),
            lambda y: stats.binom.pmf(np.arange(6), 5, (y[..., None] - lower) / span) @ heights,
        ),
        "shape": lambda: (
            bi.Shape(lambda x: 1.2 + np.cos((x / unit - centre) * 5 / span), **cut),
            lambda y: 1.2 + np.cos((y - centre) * 5 / span),
        ),
        "voigt": lambda: (
            bi.Voigt(centre * unit, gamma * unit, sigma * unit, **cut),
            lambda y: special.voigt_profile(y - centre, sigma, gamma),
        ),
    }[kind]()
    return Law(
        prior, lambda y: np.log(shape(np.asarray(y))), lower, upper, True, kind == "histogram"
    )


def improper(form, rng, unit, is_real):
    if is_real:
        return Law(bi.Flat(), np.zeros_like, proper=False)
    if form.random() < 0.5:
        return Law(bi.Flat(0), np.zeros_like, 0, proper=False)
    index = rng.uniform(-0.5, 1)
    return Law(bi.PowerLaw(index), lambda y: index * np.log(y), 0, proper=False)


PULL = Law(None, stats.norm.logpdf)
