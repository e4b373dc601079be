"""Each function adds one random observation, with toy data, to a problem."""

import numpy as np
from scipy import special, stats

import bayesinf as bi
from random_specs.noise import measured
from random_specs.priors import spread
from random_specs.problem import Impossible


def log_poisson(n, mean):
    return np.where(mean < 0, -np.inf, special.xlogy(n, mean) - mean - special.gammaln(n + 1))


def poisson_toy(problem, expected):
    mean = expected(problem.truth)
    if np.min(mean) < 0:
        raise Impossible
    observed = problem.rng.poisson(mean)
    observation = bi.Counts(problem.name, observed, expected(problem.parameters))
    problem.observe(observation, lambda v: log_poisson(observed, expected(v)))


def counts(problem):
    rng = problem.rng
    bins = rng.integers(2, 9) if problem.chance(0.7) else 1
    signal, background = spread(rng, 0.5, 300) * spread(rng, 0.05, 1, (2, bins))
    s = problem.quantity("real" if problem.chance(0.15) else "positive")
    lumi, shift = problem.normalisation(0.5), problem.offset(0.15 * background, 0.4)
    b, efficiency = problem.quantity("positive", 0.6), problem.quantity("fraction", 0.3)
    poisson_toy(
        problem, lambda v: s(v) * efficiency(v) * lumi(v) * signal + b(v) * background + shift(v)
    )


def trials(problem):
    rng, points = problem.rng, problem.rng.integers(2, 7)
    plateau, x = problem.quantity("fraction"), np.linspace(-1, 3, points)
    threshold = problem.quantity("real", 0.5)

    def chance(v):
        return plateau(v) * (0.1 + 0.9 * special.expit(2 * (x - threshold(v))))

    size = np.ceil(spread(rng, 1, 1000) * rng.uniform(0.5, 1, points)).astype(int)
    if problem.chance(0.7):
        k, n, stop = rng.binomial(size, chance(problem.truth)), size, "trials"
    else:
        k, n, stop = size, size + rng.negative_binomial(size, chance(problem.truth)), "successes"
    ways = np.log(k / n) if stop == "successes" else 0
    problem.observe(
        bi.Trials(problem.name, k, n, chance(problem.parameters), stop=stop),
        lambda v: stats.binom.logpmf(k, n, chance(v)) + ways,
    )


def categories(problem):
    rng = problem.rng
    f, g = problem.quantity("fraction"), problem.quantity("fraction", 0.5)
    a, b, c = rng.dirichlet(np.ones(rng.integers(3, 8)), 3)

    def shares(v):
        return f(v) * a + (1 - f(v)) * (g(v) * b + (1 - g(v)) * c)

    n = rng.multinomial(int(spread(rng, 3, 1e4)), shares(problem.truth))
    ways = special.gammaln(n.sum() + 1) / len(n) - special.gammaln(n + 1)
    problem.observe(
        bi.Categories(problem.name, n, shares(problem.parameters)),
        lambda v: special.xlogy(n, shares(v)) + ways,
    )


def error_bars(problem, unit, count, least=0.003):
    return unit * spread(problem.rng, least, 3) * problem.rng.uniform(0.5, 1.5, count)


def measurements(problem):
    unit, mean = problem.unit(), problem.quantity("real")
    sigmas = error_bars(problem, unit, problem.rng.integers(2, 10))
    first, second = problem.offset(sigmas, 0.6), problem.offset(sigmas, 0.5)
    scale = problem.normalisation(0.3)

    def expected(v):
        return unit * mean(v) * scale(v) + first(v) + second(v)

    values, errors, masks, log_likelihood = measured(problem, expected, sigmas, unit)
    prediction = expected(problem.parameters)
    problem.observe(
        bi.Measurements(problem.name, values, errors=errors, expected=prediction, **masks),
        log_likelihood,
    )


def _function(problem):
    kind = problem.form.choice(["line", "decay", "power", "peak", "saturation"])
    a = problem.quantity("real" if kind in ("line", "peak") else "positive")
    b = problem.quantity(
        {"line": "real", "peak": "fraction", "power": "fraction"}.get(kind, "positive")
    )
    return {
        "line": lambda v, x: a(v) + b(v) * x,
        "decay": lambda v, x: a(v) * np.exp(-(x + 1) * b(v)),
        "power": lambda v, x: a(v) * (x + 1.5) ** (3 * b(v)),
        "peak": lambda v, x: a(v) / (1 + 10 * (x + 1 - 2 * b(v)) ** 2),
        "saturation": lambda v, x: a(v) * (x + 1.1) / (x + 1.1 + b(v)),
    }[kind]


def curve(problem):
    x_unit, unit, count = problem.unit(), problem.unit(), problem.rng.integers(4, 16)
    x, f = problem.rng.uniform(-1, 1, count), _function(problem)
    sigmas = error_bars(problem, unit, count, 0.02)
    scale, shift = problem.normalisation(0.2), problem.offset(sigmas, 0.3)

    def expected(v, x=x):
        return unit * f(v, x) * scale(v) + shift(v)

    def traced(x):
        return expected(problem.parameters, x / x_unit)

    y, errors, masks, log_likelihood = measured(problem, expected, sigmas, unit)
    observation = bi.Curve(problem.name, x * x_unit, y, traced, y_errors=errors, **masks)
    problem.observe(observation, log_likelihood)


def line_with_x_errors(problem):
    """With a normal population, each point is a normal pair."""
    rng, (x_unit, unit) = problem.rng, (problem.unit(), problem.unit())
    a, b = problem.quantity("real"), problem.quantity("real")
    scatter, width = problem.quantity("positive", 0.4), problem.quantity("positive", 0.4)
    centre, count = problem.quantity("real", 0.3), rng.integers(3, 20)
    sx, sy = error_bars(problem, 0.3, count, 0.1), error_bars(problem, 1, count, 0.05)
    rho, t, p = rng.uniform(-0.8, 0.8) * problem.chance(0.4), problem.truth, problem.parameters
    true_x, (e, f, g) = rng.normal(centre(t), width(t), count), rng.normal(size=(3, count))
    x = true_x + sx * e
    y = a(t) + b(t) * true_x + sy * (rho * e + np.sqrt(1 - rho**2) * f) + 0.3 * scatter(t) * g

    def log_likelihood(v):
        w2, dx = width(v) ** 2, x - centre(v)
        vx = w2 + sx**2
        gain = (b(v) * w2 + rho * sx * sy) / vx
        rest = (
            (b(v) * sx - rho * sy) ** 2 * w2 / vx + sy**2 * (1 - rho**2) + (0.3 * scatter(v)) ** 2
        )
        of_y = stats.norm.logpdf(y, a(v) + b(v) * centre(v) + gain * dx, np.sqrt(rest))
        return stats.norm.logpdf(dx, 0, np.sqrt(vx)) + of_y - np.log(x_unit * unit)

    observation = bi.Curve(
        problem.name,
        x * x_unit,
        y * unit,
        lambda x: unit * (a(p) + b(p) * x / x_unit),
        y_errors=sy * unit,
        x_errors=sx * x_unit,
        xy_correlation=rho,
        scatter=0.3 * scatter(p) * unit,
        true_x=bi.Population(mean=centre(p) * x_unit, width=width(p) * x_unit),
    )
    problem.observe(observation, log_likelihood)


def bend_with_x_errors(problem):
    rng, (x_unit, unit), count = problem.rng, (problem.unit(), problem.unit()), 5
    height, is_even = problem.quantity("fraction"), problem.chance(0.5)

    def f(v, x):
        return 3 * height(v) * (x**2 if is_even else np.exp(x) / 2)

    sx, sy = spread(rng, 0.03, 0.2), spread(rng, 0.1, 1)
    true_x = rng.uniform(-1, 1, count)
    x, y = rng.normal(true_x, sx), rng.normal(f(problem.truth, true_x), sy)
    nodes, weights = np.polynomial.legendre.leggauss(160)
    log_weights = stats.norm.logpdf(x[:, None], nodes, sx) + np.log(weights / 2 / x_unit / unit)

    def log_likelihood(v):
        there = f({name: value[..., None] for name, value in v.items()}, nodes)
        return special.logsumexp(stats.norm.logpdf(y[:, None], there, sy) + log_weights, -1)

    observation = bi.Curve(
        problem.name,
        x * x_unit,
        y * unit,
        lambda x: unit * f(problem.parameters, x / x_unit),
        y_errors=sy * unit,
        x_errors=sx * x_unit,
        true_x=bi.Uniform(-x_unit, x_unit),
    )
    problem.observe(observation, log_likelihood)
