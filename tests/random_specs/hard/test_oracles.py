"""The exact answers, against direct evaluations of each model's density and against plain sums."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bayesinf as bi
from random_specs.hard import checks
from random_specs.hard.bystanders import awkward_bystanders, normal_bystanders
from random_specs.hard.campaign import summarise
from random_specs.hard.generator import KINDS, STRUCTURES, first_seed, generate
from random_specs.hard.marginals import Moments, Normals, Table
from random_specs.hard.questions import _quantile

LINEAR = [
    (kind, setting)
    for kind, setting in STRUCTURES
    if setting in ("alone", "parameters") and not kind.startswith(("counted", "many"))
] + [("moving_hypotheses", "offsets")]


def smallest(kind, setting):
    return generate(first_seed(kind, setting, 0 if setting == "alone" else 15))


def likely_point(problem):
    """Each hard parameter at a value that its own marginal favours."""
    marginals = problem.solutions[1].marginals

    def likely(marginal):
        if isinstance(marginal, Table):
            return marginal.values[marginal.probabilities.argmax()]
        return marginal.quantile(0.3)

    return {a.name: likely(marginals[a.name]) for factor in problem.factors for a in factor.axes}


def at_point(factor, hard):
    """The oracle's log density at one point, and the marginals of the easy parameters there."""
    log, easy = factor.log_density(*np.ix_(*([value] for value in hard.values())))
    return log.item(), easy(np.ones(log.shape), 7)


def as_function(model, hard):
    """The names of the elements of the easy parameters, and the log density of a vector of them."""
    easy = {name: p for name, p in model.parameters.items() if name not in hard}
    labels = [
        f"{name}[{i}]" if p.shape else name for name, p in easy.items() for i in range(p.size)
    ]
    ends = np.cumsum([p.size for p in easy.values()], dtype=int)

    def log_density(x):
        parts = zip(easy.items(), np.split(x, ends), strict=False)
        return bi.log_density(model, hard | {n: part.reshape(p.shape) for (n, p), part in parts})

    return labels, log_density


def gaussian_integral(f, centre, sizes):
    """The log integral, means and covariance of exp(f), by finite differences of a quadratic f."""
    steps, middle = np.diag(sizes), f(centre)
    up, down = (np.array([f(centre + side * step) for step in steps]) for side in (1, -1))
    curvature = np.diag(2 * middle - up - down)
    for i, j in zip(*np.triu_indices(len(centre), 1), strict=True):
        both = f(centre + steps[i] + steps[j])
        curvature[i, j] = curvature[j, i] = up[i] + up[j] - middle - both
    covariance, slope = np.linalg.inv(curvature), (up - down) / 2
    log = middle + slope @ covariance @ slope / 2 + np.log(sizes).sum()
    log += np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    return log, centre + sizes * (covariance @ slope), covariance * np.outer(sizes, sizes)


@pytest.mark.parametrize(("kind", "setting"), LINEAR)
def test_linear_parameters_are_integrated_out_exactly(kind, setting):
    problem = smallest(kind, setting)
    hard = likely_point(problem)
    exact, marginals = at_point(problem.factors[0], hard)
    labels, f = as_function(problem.model, hard)
    if not labels:
        assert f(np.zeros(0)) == pytest.approx(exact, abs=1e-6)
        return
    overall = problem.solutions[1].marginals
    centre = np.array([overall[name].mean if name in overall else 0 for name in labels])
    sizes = np.array([overall[name].std / 4 if name in overall else 1 for name in labels])
    log, means, covariance = gaussian_integral(f, centre, sizes)
    for i, name in enumerate(labels):
        prior = problem.model.parameters[name.partition("[")[0]].prior
        if np.isfinite(float(prior.lower)):
            sigma = np.sqrt(covariance[i, i])
            a, b = ((float(end) - means[i]) / sigma for end in (prior.lower, prior.upper))
            log += np.log(stats.norm.sf(a) - stats.norm.sf(b))
            shift, variance = stats.truncnorm.stats(a, b)
            regression = covariance[i] / sigma
            means = means + regression * shift
            covariance = covariance - np.outer(regression, regression) * (1 - variance)
    assert log == pytest.approx(exact, abs=1e-4)
    for name, marginal in marginals.items():
        i = labels.index(name)
        assert marginal.mean == pytest.approx(means[i], abs=1e-3 * marginal.std)
        assert marginal.std == pytest.approx(np.sqrt(covariance[i, i]), rel=1e-3)


def one_by_one(model, hard, start, grids):
    """The log integral over independent parameters, and for each its masses on its grid."""
    labels, f = as_function(model, hard)
    start = np.array([start(label) for label in labels])
    log, found = (middle := f(start)), {}
    for i, label in enumerate(labels):
        x, weights = grids(label)
        logs = [f(np.where(np.arange(len(start)) == i, value, start)) - middle for value in x]
        log += special.logsumexp(logs, b=weights)
        found[label] = Moments.of_mixture(special.softmax(logs + np.log(weights)), x, 0)
    return log, found


def gauss(lower, upper, points, stretch=lambda u: u):
    u, weights = special.roots_legendre(points)
    u, weights = lower + (upper - lower) * (u + 1) / 2, weights * (upper - lower) / 2
    return stretch(u), weights * (stretch(u + 1e-5) - stretch(u - 1e-5)) / 2e-5


def assert_moments(marginals, found):
    for name, marginal in marginals.items():
        assert (marginal.mean, marginal.std) == pytest.approx(found[name], abs=1e-3 * marginal.std)


@pytest.mark.parametrize("setting", ["alone", "template"])
@pytest.mark.parametrize("kind", ["counted_limit", "counted_plateau", "counted_bump"])
def test_a_template_is_integrated_out_exactly(kind, setting):
    problem = smallest(kind, setting)
    hard = likely_point(problem)
    exact, marginals = at_point(problem.factors[0], hard)
    rule = gauss(0, 3.5, 70, np.square)
    log, found = one_by_one(problem.model, hard, lambda _: 1.0, lambda _: rule)
    assert log == pytest.approx(exact, abs=1e-4)
    assert_moments(marginals, found)


def test_a_template_under_millions_of_events():
    problem = smallest("counted_ridge", "alone")
    hard = likely_point(problem)
    exact, marginals = at_point(problem.factors[0], hard)
    _, f = as_function(problem.model, hard)
    coarse = np.linspace(0.01, 2.5, 250)
    peaks = {
        "mc[0]": max(coarse, key=lambda x: f(np.array([x, 1]))),
        "mc[1]": max(coarse, key=lambda x: f(np.array([1, x]))),
    }
    log, found = one_by_one(
        problem.model, hard, peaks.get, lambda k: gauss(peaks[k] - 0.012, peaks[k] + 0.012, 200)
    )
    assert log == pytest.approx(exact, abs=1e-4)
    assert_moments(marginals, found)


def test_normal_bystanders():
    observations, (known,) = normal_bystanders(np.random.default_rng(0), 5)
    _, f = as_function(bi.Model(*observations), {})
    log, means, covariance = gaussian_integral(f, np.zeros(5), np.ones(5))
    assert log == pytest.approx(known.solution.log_evidence, abs=1e-6)
    assert_moments(known.solution.marginals, {"other[0]": (means[0], np.sqrt(covariance[0, 0]))})


@pytest.mark.parametrize("seed", range(5))
def test_awkward_bystanders(seed):
    observations, (known,) = awkward_bystanders(np.random.default_rng(seed), 3)
    rules = {
        "skewed": gauss(0, 6, 100, np.square),
        "bounded": gauss(0, 1, 100),
        "heavy": gauss(-6, 6, 150, np.sinh),
    }
    model = bi.Model(*observations)
    log, found = one_by_one(model, {}, lambda _: 0.5, lambda label: rules[label[:-3]])
    assert log == pytest.approx(known.solution.log_evidence, abs=1e-4)
    assert_moments(known.solution.marginals, found)


def test_many_signs_are_independent_factors():
    problem = smallest("many_signs", "alone")
    k = np.array(list(likely_point(problem).values()))
    exact = sum(factor.log_density(x)[0] for factor, x in zip(problem.factors, k, strict=True))
    assert bi.log_density(problem.model, {"k": k}) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_the_reference_is_far_more_precise_than_a_fit_need_be(kind):
    for position, (name, _) in enumerate(STRUCTURES):
        if name == kind:
            for question in generate(position).questions:
                assert question.exact_error < 0.1 * question.useful, question


@pytest.mark.parametrize("kind", ["bump", "period", "sign", "plateau", "step", "parabolic_ridge"])
def test_the_adaptive_rule_agrees_with_a_plain_sum(kind):
    problem = smallest(kind, "parameters")
    (axis,), fine = problem.factors[0].axes, problem.solutions[1]
    cells = len(axis.edges) - 1
    places = np.linspace(0, cells, cells * (60_000 // cells) + 1)
    edges = np.interp(places, np.arange(cells + 1), axis.edges)
    logs = problem.factors[0].log_density((edges[1:] + edges[:-1]) / 2)[0] + np.log(np.diff(edges))
    assert special.logsumexp(logs) == pytest.approx(fine.log_evidence, abs=1e-3)
    below = np.append(0, np.cumsum(special.softmax(logs)))
    for level in 0.05, 0.5, 0.95:
        quantile = fine.marginals[axis.name].quantile(level)
        assert np.interp(quantile, edges, below) == pytest.approx(level, abs=2e-3)


def test_a_cut_mixture_agrees_with_scipy():
    means, sigmas, weights = np.array([-8.0, 1.0]), np.array([1.0, 0.5]), np.array([0.3, 0.7])
    mixture = Normals(weights, means, sigmas, 0, 2)
    parts = stats.truncnorm(-means / sigmas, (2 - means) / sigmas, means, sigmas)
    for x in 0.01, 0.5, 1.9:
        assert mixture.cdf(x) == pytest.approx(weights @ parts.cdf(x))
    assert mixture.mean == pytest.approx(integrate.quad(lambda x: 1 - mixture.cdf(x), 0, 2)[0])


class Stated(float):
    mc_error = 0.01


class TwoModes:
    """Stands for a fit of equal modes at -10 and 10, and for its marginal."""

    def __init__(self, median):
        self.median = Stated(median)

    def __getitem__(self, name):
        return self

    def probability(self, below):
        return Stated(0.5)


def test_a_median_in_a_gap_is_judged_in_probability():
    exact = Normals(np.array([0.5, 0.5]), np.array([-10.0, 10.0]), np.ones(2))
    question = _quantile("median", "x", exact, exact, 0.5)
    assert not checks.compare(TwoModes(8.0), None, question).wrong
    assert checks.compare(TwoModes(10.0), None, question).wrong
    single = Normals(1.0, 0.0, 1.0)
    assert all(_quantile("", "x", single, single, p).gap is None for p in (0.5, 0.95, 0.999))


@pytest.mark.parametrize(
    ("found", "error", "passes"),
    [(0.01, 0.01, True), (0.09, 0.01, False), (0.01, 0.1, False), (np.nan, 0.01, False)],
)
def test_a_campaign_fails_on_a_wrong_or_vague_answer(found, error, passes):
    outcome = checks.Outcome([checks.Comparison("mean", "x", found, error, 0, 0, 0.03)], [])
    assert summarise({0: outcome}, {0: 1.0}) == passes
    assert bool(outcome.failures) != passes
