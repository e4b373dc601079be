"""A peak on a background, from 1 to 2 in some unit: as events, or in bins."""

import numpy as np
from scipy import special

import bayesinf as bi
from random_specs.observations import log_poisson
from random_specs.priors import spread

_BINS = 24
_EDGES = np.linspace(1, 2, _BINS + 1)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_X = (_EDGES[:-1, None] + (_NODES + 1) / (2 * _BINS)).ravel()


def _crystal_ball(z, alpha=1.3, n=4.0):
    tail = np.exp(-(alpha**2) / 2) * (1 - alpha / n * (alpha + np.minimum(z, -alpha))) ** -n
    return np.where(z > -alpha, np.exp(-(z**2) / 2), tail)


def _peak(problem, unit):
    """A line shape, and its density in any scale."""
    place, size = problem.quantity("fraction", 0.5), problem.quantity("fraction", 0.25)
    make, standard = [
        (bi.Normal, lambda z: np.exp(-(z**2) / 2)),
        (bi.Cauchy, lambda z: 1 / (1 + z**2)),
        (lambda m, w: bi.CrystalBall(m, w, 1.3, 4), _crystal_ball),
        (lambda m, w: bi.Voigt(m, w / 2, w), lambda z: special.voigt_profile(z, 1, 0.5)),
    ][problem.form.choice(4, p=[0.5, 0.2, 0.2, 0.1])]

    def where(v):
        return 1.1 + 0.8 * place(v), 0.025 + 0.08 * size(v)

    mean, width = where(problem.parameters)
    return make(mean * unit, width * unit), lambda v, x: standard((x - where(v)[0]) / where(v)[1])


def _background(problem, unit):
    kind, p = problem.form.integers(4), problem.parameters
    if kind == 0:
        return bi.Uniform(unit, 2 * unit), lambda v, x: np.ones_like(x)
    k = problem.quantity("fraction", 0.4)
    if kind == 1:
        return bi.Exponential((0.2 + k(p)) * unit), lambda v, x: np.exp(-x / (0.2 + k(v)))
    if kind == 2:
        return bi.PowerLaw(-5 * k(p)), lambda v, x: x ** (-5 * k(v))
    return bi.Bernstein([k(p), 0.5]), lambda v, x: k(v) * (2 - x) + 0.5 * (x - 1)


def _in_bins(shape, v):
    heights = shape(v, _X)
    return heights.reshape(*heights.shape[:-1], _BINS, -1) @ _WEIGHTS / (2 * _BINS)


def _spectrum(problem, most, extended=True):
    unit, size = problem.unit(), spread(problem.rng, 3, most)
    if extended:
        s, b = problem.quantity("positive"), problem.quantity("positive", 0.6)
        yields = [lambda v: 0.3 * size * s(v), lambda v: size * b(v)]
    else:
        share = problem.quantity("fraction")
        yields = [share, lambda v: 1 - share(v)]
    (peak, signal), (rest, background) = _peak(problem, unit), _background(problem, unit)
    spectrum = yields[0](problem.parameters) * peak + yields[1](problem.parameters) * rest
    return unit, size, spectrum, list(zip(yields, (signal, background), strict=True))


def binned(problem):
    unit, _, spectrum, parts = _spectrum(problem, 3000)

    def expected(v):
        bins = [(n(v), _in_bins(shape, v)) for n, shape in parts]
        return sum(n * each / each.sum(-1, keepdims=True) for n, each in bins)

    observed = problem.rng.poisson(expected(problem.truth))
    problem.observe(
        bi.Counts(problem.name, observed, spectrum.binned(_EDGES * unit)),
        lambda v: log_poisson(observed, expected(v)),
    )


def events(problem):
    extended, rng = problem.chance(0.7), problem.rng
    unit, size, spectrum, parts = _spectrum(problem, 40, extended)

    def intensity(v, x):
        return sum(n(v) * f(v, x) / _in_bins(f, v).sum(-1, keepdims=True) for n, f in parts)

    def total(v):
        return sum(n(v) for n, _ in parts) + np.zeros(1)

    count = rng.poisson(total(problem.truth)[0]) if extended else int(size)
    fine = np.linspace(1, 2, 20_001)
    running = np.cumsum(np.append(0, intensity(problem.truth, (fine[1:] + fine[:-1]) / 2)))
    x = np.interp(rng.random(count) * running[-1], running, fine)

    def log_likelihood(v):
        each = sum(
            np.log(intensity(v, part) / unit).sum(-1, keepdims=True)
            for part in np.array_split(x, 1 + count // 50)
        )
        return each - extended * (total(v) + special.gammaln(count + 1))

    span = unit, 2 * unit
    problem.observe(bi.Events(problem.name, x * unit, spectrum, span, extended), log_likelihood)
