"""The kinds of problem with normal data. Each takes a generator and a number of coupled nuisances.

A kind states its expectation twice: as a user would, and as `terms` for the exact answer.
"""

import numpy as np

import bayesinf as bi
from random_specs.hard.linear import Amplitude, Background, Signal, log_between
from random_specs.hard.quadrature import discrete, log_uniform, normal, uniform

TURN = 2 * np.pi


def _significance(rng, strongest=30):
    """In sigmas: absent, about as likely as the plateau beside it, or strong."""
    choices = [0, rng.uniform(2.5, 6), log_between(rng, 6, strongest)]
    return rng.choice(choices, p=[0.1, 0.6, 0.3])


def _peak(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def _spectrum(rng, count, points):
    x = rng.uniform(-1, 3) + np.linspace(0, 1, points)
    return log_between(rng, 0.1, 1000) * x, Background(rng, points, count)


def _position(name, x, width):
    return uniform(name, np.linspace(x[0], x[-1], int(np.ptp(x) / width) + 2))


def bump(rng, count, lower=-np.inf):
    x, background = _spectrum(rng, count, rng.integers(60, 260))
    width = (x[1] - x[0]) * rng.uniform(0.9, 3)
    shape = _peak(x, rng.uniform(x[0], x[-1]), width)
    unit = background.resolution(shape)
    height = unit * _significance(rng) * (rng.choice([-1, 1]) if lower < 0 else 1)
    a = Amplitude("a", sigma=max(abs(height), 3 * unit) * rng.uniform(0.7, 3), lower=lower)
    m = _position("m", x, width)

    def terms(m):
        return [], [(1, _peak(x, m[..., None], width))]

    expected = a.parameter * _peak(x, m.parameter, width)
    return Signal(background, [m], [a], expected, terms, height * shape)


def positive_bump(rng, count):
    return bump(rng, count, lower=0.0)


def bump_of_free_width(rng, count):
    x, background = _spectrum(rng, count, rng.integers(30, 50))
    least = (x[1] - x[0]) * rng.uniform(0.9, 1.3)
    widths = np.geomspace(least, least * rng.uniform(2, 6), 4)
    shape = _peak(x, rng.uniform(x[0], x[-1]), log_between(rng, least, widths[-1]))
    unit = background.resolution(shape)
    height = unit * _significance(rng, 12)
    a = Amplitude("a", sigma=max(height, 3 * unit) * rng.uniform(0.7, 3))
    m, w = _position("m", x, 1.5 * least), log_uniform("w", widths)

    def terms(m, w):
        return [], [(1, _peak(x, m[..., None], w[..., None]))]

    expected = a.parameter * _peak(x, m.parameter, w.parameter)
    return Signal(background, [m, w], [a], expected, terms, height * shape)


def exchangeable(rng, count):
    """Two alike peaks. Half of the time the priors of their heights tell them a little apart."""
    x, background = _spectrum(rng, count, rng.integers(40, 100))
    width = np.ptp(x) * rng.uniform(0.03, 0.07)
    shapes = [_peak(x, centre, width) for centre in rng.uniform(x[0], x[-1], 2)]
    heights = [background.resolution(shape) * log_between(rng, 3, 20) for shape in shapes]
    sigmas = max(heights) * rng.uniform(0.5, 2) * np.array([1, rng.choice([1, rng.uniform(1, 3)])])
    a = [Amplitude(f"a{i + 1}", np.mean(heights), sigmas[i]) for i in range(2)]
    m = [_position(f"m{i + 1}", x, width) for i in range(2)]

    def terms(*centres):
        return [], *([(1, _peak(x, centre[..., None], width))] for centre in centres)

    first, second = (a[i].parameter * _peak(x, m[i].parameter, width) for i in range(2))
    return Signal(background, m, a, first + second, terms, np.dot(heights, shapes))


def _wave(rng, count, most_cycles, strongest):
    """Times, at random or nightly, which gives aliases; the edges of frequency cells; a signal."""
    points, span = rng.integers(20, 60), log_between(rng, 20, most_cycles / 2)
    t = rng.uniform(0, span, points)
    if rng.random() < 0.5:
        t = np.round(t) + rng.normal(0, log_between(rng, 0.003, 0.1), points)
    t = np.sort(t) - rng.uniform(0.4, 0.6) * span
    lowest, highest = rng.uniform(1, 4) / span, rng.uniform(1.1, 2)
    edges = np.linspace(lowest, highest, int(2 * highest * span))
    background = Background(rng, points, count)
    shape = np.sin(TURN * rng.uniform(lowest, highest) * t + rng.uniform(0, TURN))
    unit = background.resolution(shape)
    height = 1.2 * unit * _significance(rng, strongest)
    return t, edges, background, height * shape, max(height, 3 * unit) * rng.uniform(0.7, 2)


def period(rng, count):
    t, frequencies, background, truth, sigma = _wave(rng, count, 2000, 30)
    p = log_uniform("p", 1 / frequencies[::-1])
    a, b = Amplitude("a", sigma=sigma), Amplitude("b", sigma=sigma)

    def terms(p):
        angle = TURN * t / p[..., None]
        return [], [(1, np.sin(angle))], [(1, np.cos(angle))]

    angle = TURN * t / p.parameter
    expected = a.parameter * np.sin(angle) + b.parameter * np.cos(angle)
    return Signal(background, [p], [a, b], expected, terms, truth)


def period_and_phase(rng, count):
    t, frequencies, background, truth, sigma = _wave(rng, count, 160, 12)
    f, phi = uniform("f", frequencies), uniform("phi", np.linspace(0, TURN, 9))
    a = Amplitude("a", sigma=sigma, lower=0.0)

    def terms(f, phi):
        angle = TURN * t * f[..., None]
        return [], [(np.cos(phi), np.sin(angle)), (np.sin(phi), np.cos(angle))]

    expected = a.parameter * np.sin(TURN * f.parameter * t + phi.parameter)
    return Signal(background, [f, phi], [a], expected, terms, truth)


def phase(rng, count):
    """A signed amplitude gives a second mode half a turn away. Often one lies across the cut."""
    t = np.sort(rng.uniform(0, TURN * rng.uniform(1, 8), rng.integers(20, 80)))
    background = Background(rng, len(t), count)
    significance = log_between(rng, 2, 300)
    true = rng.choice([rng.uniform(-np.pi, np.pi), np.pi + rng.normal() / significance])
    height = significance * background.resolution(np.cos(t + true))
    a = Amplitude("a", height * rng.uniform(0.1, 1), height * log_between(rng, 0.4, 2))
    phi = uniform("phi", np.linspace(-np.pi, np.pi, 25))

    def terms(phi):
        return [], [(1, np.cos(t + phi[..., None]))]

    expected = a.parameter * np.cos(t + phi.parameter)
    return Signal(background, [phi], [a], expected, terms, height * np.cos(t + true))


def _shapes(rng, count, number, **options):
    background = Background(rng, rng.integers(20, 80), count, **options)
    return background, *(background.random_shape(rng) for _ in range(number))


def sign(rng, count):
    """A rate measures the square of a coupling, and a weak interference its sign."""
    background, rate, interference = _shapes(rng, count, 2)
    true = log_between(rng, 0.01, 100) * rng.choice([-1, 1])
    rate = rate * log_between(rng, 3, 1000) / true**2
    interference = interference * log_between(rng, 0.1, 2.5) / true
    k = normal("k", true * rng.uniform(-0.5, 0.5), abs(true) * rng.uniform(0.7, 3))

    def terms(k):
        return ([(k**2, rate), (k, interference)],)

    expected = k.parameter**2 * rate + k.parameter * interference
    return Signal(background, [k], [], expected, terms, true**2 * rate + true * interference)


def relative_sign(rng, count):
    """Two couplings, whose squares are measured well and whose product is not: four modes."""
    background, *shapes = _shapes(rng, count, 3)
    first, second = (shape * log_between(rng, 4, 100) for shape in shapes[:2])
    mixed = shapes[2] * log_between(rng, 0.1, 2.5)
    axes = [normal(name, rng.uniform(-0.6, 0.6), rng.uniform(0.7, 2)) for name in ("k1", "k2")]

    def terms(k1, k2):
        return ([(k1**2, first), (k2**2, second), (k1 * k2, mixed)],)

    def rate(k1, k2):
        return k1**2 * first + k2**2 * second + k1 * k2 * mixed

    truth = rate(*rng.choice([-1, 1], 2) * rng.uniform(0.6, 1.4, 2))
    return Signal(background, axes, [], rate(*(axis.parameter for axis in axes)), terms, truth)


def hypotheses(rng, count):
    """A few, each with its own value of a well measured parameter, and up to 7 sigma off."""
    background, sharp, telling = _shapes(rng, count, 2)
    number = rng.integers(2, 6)
    k = discrete("k", log_between(rng, rng.choice([0.3, 1e-5]), 1, number))
    spread = log_between(rng, 3, 300)
    shifts, tensions = rng.normal(0, spread, number), rng.uniform(-7, 7, number)
    true = rng.integers(number)
    tensions[true] = rng.normal()
    d = Amplitude("d", sigma=spread * rng.uniform(1, 5))

    def terms(k):
        return [(shifts[k], sharp), (tensions[k], telling)], [(1, sharp)]

    expected = (d.parameter + bi.take(shifts, k.parameter)) * sharp
    expected = expected + bi.take(tensions, k.parameter) * telling
    truth = (rng.normal(0, d.sigma) + shifts[true]) * sharp
    return Signal(background, [k], [d], expected, terms, truth)


def fringes(rng, count):
    """A length is known finely up to a whole number of fringes, and roughly as a whole."""
    background, fine, rough = _shapes(rng, count, 2)
    fine, rough = fine * log_between(rng, 10, 300), rough / log_between(rng, 0.3, 10)
    number = rng.integers(30, 300)
    n, length = discrete("n", np.ones(number)), Amplitude("length", lower=0.0, upper=number + 1.0)

    def terms(n):
        return [(-n, fine)], [(1, fine + rough)]

    expected = (length.parameter - n.parameter) * fine + length.parameter * rough
    true = rng.uniform(0, number)
    return Signal(background, [n], [length], expected, terms, true % 1 * fine + true * rough)


def moving_hypotheses(rng, count):
    """The nuisance parameters can make up for each hypothesis, by moving many of their errors."""
    background, telling = _shapes(rng, count, 1, strengths=(10, 300))
    k = discrete("k", rng.uniform(0.2, 1, rng.integers(2, 5)))
    moves = rng.normal(size=count)
    shape = background.basis @ moves * rng.uniform(0.5, 3) / np.linalg.norm(moves)
    shape = shape + telling * rng.uniform(0, 2)

    def terms(k):
        return ([(k, shape)],)

    return Signal(background, [k], [], k.parameter * shape, terms, rng.choice(k.values) * shape)


def rescaling_hypotheses(rng, count):
    """Each hypothesis gives all the nuisance parameters another width."""
    background, shape = _shapes(rng, count, 1, strengths=(0.05, 1))
    k = discrete("k", rng.uniform(0.2, 1, rng.integers(2, 5)))
    scales = log_between(rng, 1.3, 4) ** (k.values - 1.0)
    a = Amplitude("a", sigma=rng.uniform(2, 10))

    def terms(k):
        return [], [(1, shape)]

    signal = Signal(background, [k], [a], a.parameter * shape, terms, rng.normal(0, 2) * shape)
    return signal._replace(scales=scales, true_scale=rng.choice(scales))


def decades(rng, name, top):
    """A log-uniform prior over 4 to 40 decades."""
    span = rng.uniform(4, 40)
    return log_uniform(name, np.geomspace(top * 10**-span, top, int(4 * span)))


def plateau(rng, count):
    background, shape = _shapes(rng, count, 1)
    unit = log_between(rng, 1e-6, 1e3)
    s = decades(rng, "s", unit * log_between(rng, 10, 1e4))

    def terms(s):
        return ([(s / unit, shape)],)

    truth = rng.uniform(0, 6.5) * shape
    return Signal(background, [s], [], s.parameter * (shape / unit), terms, truth)


def step(rng, count):
    """A change point. The likelihood jumps at each point, and has no gradient between them."""
    x = np.sort(rng.uniform(0, log_between(rng, 1, 1000), rng.integers(30, 200)))
    background = Background(rng, len(x), count)
    shape = 1.0 * (x > rng.uniform(x[2], x[-3]))
    unit = background.resolution(shape - shape.mean())
    height = unit * _significance(rng) * rng.choice([-1, 1])
    a = Amplitude("a", sigma=max(abs(height), 3 * unit) * rng.uniform(0.7, 3))
    level, t = Amplitude("level", sigma=a.sigma * rng.uniform(1, 5)), uniform("t", x)

    def terms(t):
        return [], [(1, 1.0 * (x > t[..., None]))], [(1, np.ones(len(x)))]

    expected = level.parameter + np.where(x > t.parameter, a.parameter, 0)
    truth = height * shape + rng.normal(0, level.sigma)
    return Signal(background, [t], [a, level], expected, terms, truth)


def parabolic_ridge(rng, count):
    """Only v + bend * u**2 is measured well. The bounds of v end the ridge, or cut it in two."""
    background, sharp, weak = _shapes(rng, count, 2)
    sharp, weak = sharp * log_between(rng, 30, 3000), weak * log_between(rng, 0.1, 3)
    u = uniform("u", np.linspace(-rng.uniform(1, 2), rng.uniform(1, 2), 41))
    v, bend = Amplitude("v", lower=-1.0, upper=rng.uniform(0.5, 2)), rng.uniform(0.5, 3)

    def terms(u):
        return [(bend * u**2, sharp), (u, weak)], [(1, sharp)]

    def mean(u, v):
        return (v + bend * u**2) * sharp + u * weak

    truth = mean(rng.uniform(-1, 1), rng.uniform(v.lower, v.upper))
    return Signal(background, [u], [v], mean(u.parameter, v.parameter), terms, truth, thin=True)


def hyperbolic_ridge(rng, count):
    """Only a product is measured, such as a cross-section times a branching fraction."""
    background, shape = _shapes(rng, count, 1)
    u = uniform("u", np.geomspace(log_between(rng, 1e-3, 0.1), 1, 30))
    v = Amplitude("v", lower=0.0, upper=log_between(rng, 0.1, 1000))
    significance, product = log_between(rng, 10, 3000), v.upper * log_between(rng, 0.01, 0.5)
    shape = shape * significance / product

    def terms(u):
        return [], [(u, shape)]

    expected = u.parameter * v.parameter * shape
    return Signal(background, [u], [v], expected, terms, product * shape, thin=True)
