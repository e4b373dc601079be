"""Each stage of inference by itself, so that a fallback cannot hide one that is broken."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import bayesinf as bi
from bayesinf.compiler.linearity import hardness
from bayesinf.compiler.plan import Plan
from bayesinf.fitting.target import target_of
from bayesinf.inference import checks, mixtures
from bayesinf.inference.evidence.bridge import bridge
from bayesinf.inference.sample import Sample
from bayesinf.inference.samplers import convergence, importance
from bayesinf.inference.samplers.collapsed import Direct
from bayesinf.inference.samplers.importance import Goal, Witnesses
from bayesinf.inference.samplers.proposals import Student
from bayesinf.inference.search.bends import BENT, STRAIGHT
from bayesinf.inference.search.newton import ascend
from bayesinf.inference.search.survey import Diverges, survey
from bayesinf.inference.table import Table
from bayesinf.inference.target import quietly

COUNTS = np.arange(30) % 7 + 1
#: With a Gamma(2, 1) prior on each rate, the counts are negative binomial.
LOG_Z_OF_RATES = stats.nbinom.logpmf(COUNTS, 2, 0.5).sum()
GRID = np.linspace(-4, 4, 160_001)
SIGN = stats.norm.pdf(GRID, 0.3, 1) * stats.norm.pdf(4, GRID**2, 0.1)
NEGATIVE = SIGN[GRID < 0].sum() / SIGN.sum()
LOG_Z_OF_SIGN = np.log(np.trapezoid(SIGN, GRID)) + LOG_Z_OF_RATES


def rates():
    return bi.Counts("n", COUNTS, bi.Parameter("rate", bi.Gamma(2, 1), len(COUNTS)))


def sign():
    k = bi.Parameter("k", bi.Normal(0.3, 1))
    return bi.Measurements("square", 4.0, errors=0.1, expected=k**2)


def surveyed(*observations):
    plan = Plan(bi.Model(*observations))
    return survey(target_of(plan), np.random.default_rng(1)), plan.layout.positions


@pytest.fixture(autouse=True)
def rng():
    with quietly():
        yield np.random.default_rng(1)


@pytest.fixture
def two_modes():
    found, positions = surveyed(sign(), rates())
    return found, int(positions["k"])


@pytest.fixture(scope="module")
def chains():
    with quietly():
        found, _ = surveyed(rates())
        shape, rng = found.modes[0].shape, np.random.default_rng(1)
        return found.space, convergence.converge(found.space, shape, 1000, rng)


def test_the_graph_tells_hard_parameters_from_easy_ones():
    x, flat = np.linspace(0, 1, 9), bi.Uniform(0, 1)
    mass, height, level = (bi.Parameter(name, flat) for name in ("mass", "height", "level"))
    expected = (level + height * np.exp(-((x - mass) ** 2))) * bi.Normalisation("lumi", 0.1)
    hard = hardness(bi.Model(bi.Counts("n", np.ones(9), expected))).nonlinear
    assert "mass" in hard
    assert not hard & {"level", "lumi"}


def test_a_table_has_the_quantiles_and_the_integral_of_its_density():
    knots = np.array([0, 0.3, 2, 5, 40])
    table, levels = Table(knots, 3 - knots), np.array([0.01, 0.5, 0.9999])
    assert table.log_integral == pytest.approx(3)
    assert table.quantile(levels) == pytest.approx(stats.expon.ppf(levels))


def test_the_search_finds_both_signs_with_their_masses(two_modes):
    found, k = two_modes
    peaks = found.landscape.peaks
    assert found.landscape.hard.tolist() == peaks.rest.core.tolist() == [k]
    assert found.space.evaluate(peaks.summit.u).x[:, k] == pytest.approx([2, -2], abs=0.01)
    assert special.softmax(peaks.log_mass)[1] == pytest.approx(NEGATIVE, rel=0.01)


def test_a_scan_has_the_marginal_density(two_modes, rng):
    found, k = two_modes
    table = mixtures.complete_scan(found.landscape, 0, k, rng).table
    assert table.cdf(-found.space.frame.anchor[k]) == pytest.approx(NEGATIVE, rel=0.02)


def test_climbers_come_down_a_straight_slope():
    # Far out, the log density of this logit has no curvature at all.
    found, _ = surveyed(bi.Trials("t", 5, 5, bi.Parameter("p", bi.Beta(0.05, 0.05))))
    u = np.concatenate([-np.geomspace(10, 1e6, 50), np.geomspace(10, 1e6, 50)])[:, None]
    tops = ascend(found.space, u, np.abs(u)[:, None] / 100, 100).u
    assert found.space.evaluate(tops).x == pytest.approx(np.log(5.05 / 0.05), abs=0.02)


def test_a_jump_is_not_taken_for_a_smooth_peak():
    x, edge = np.arange(40.0), bi.Parameter("edge", bi.Uniform(0, 39))
    step = bi.Measurements("y", 1.0 * (x > 17.5), errors=0.2, expected=np.where(x > edge, 1.0, 0))
    assert not surveyed(step)[0].landscape.has_one_peak


def test_one_coordinate_is_held_along_a_bent_ridge(rng):
    a, b = bi.Parameter("a", bi.Uniform(0, 50)), bi.Parameter("b", bi.Beta(12, 8))
    found, _ = surveyed(bi.Measurements("rate", 3.0, errors=1e-4, expected=a * b))
    assert found.bend.depth > BENT
    assert len(mixtures.splits(found, np.zeros(0, int), rng)[0]) == 1
    assert surveyed(rates())[0].bend.depth < STRAIGHT


def test_the_march_finds_the_end_that_diverges():
    with pytest.raises(Diverges) as caught:
        surveyed(bi.Counts("n", 3, bi.Parameter("s", bi.LogUniform(0, np.inf)) + 2))
    assert not caught.value.tail.upper


def test_nuts_has_the_means_of_skewed_rates(chains):
    x = chains[1].chains.x
    found = np.array([Sample.of_chains(x).mean(column) for column in x.reshape(-1, 30).T])
    pulls = (found[:, 0] - (COUNTS + 2) / 2) / found[:, 1]
    assert chains[1].converged
    assert np.abs(pulls).max() < 5
    assert 0.5 < pulls.std() < 1.6


def test_the_bridge_and_annealing_each_have_the_evidence(chains, rng):
    space, run = chains
    for found in bridge(space, run.chains, run.shape, rng), checks.annealed_evidence(*chains, rng):
        assert abs(found.log - LOG_Z_OF_RATES) < 4 * found.error < 0.2


def test_annealing_objects_to_chains_that_are_off(chains, rng):
    space, run = chains
    assert checks.agree_with_annealing(space, run, rng)
    u = run.chains.u.copy()
    u[..., 7] += 1.5 * u[..., 7].std()
    off = replace(run, chains=replace(run.chains, u=u, x=space.evaluate(u).x))
    assert not checks.agree_with_annealing(space, off, rng)


def test_tempering_finds_both_signs(two_modes, rng):
    found, k = two_modes
    x = found.space.evaluate(checks.tempered_particles(found, rng)[1]).x
    # Its particles are correlated, and are worth a hundred or so.
    assert np.mean(x[:, k] < 0) == pytest.approx(NEGATIVE, abs=4 * np.sqrt(NEGATIVE / 100))


def test_a_mixture_of_the_hard_coordinate_weighs_all_of_them(two_modes, rng):
    found, k = two_modes
    proposal = mixtures.proposal(found, np.array([k]), rng)
    peaks = Witnesses.of(proposal.integrand, found.landscape.peaks.summit.u)
    weighted = importance.weighted_sample(*proposal, peaks, Goal(1000, False), rng)
    share, error = weighted.sample.mean(1.0 * (weighted.sample.x[:, k] < 0))
    assert weighted.is_sound
    assert abs(share - NEGATIVE) < 4 * error < 0.05
    assert abs(weighted.evidence.log - LOG_Z_OF_SIGN) < 4 * weighted.evidence.error < 0.1


def test_a_witness_in_a_missed_mode_objects(rng):
    found, _ = surveyed(sign())
    integrand, (first, second) = Direct(found.space), (mode.shape for mode in found.modes)
    for shape, is_sound in (first, True), (second, False):
        sequence = importance.Sequence(integrand, [(1.0, Student(first))], 4096, rng)
        assert sequence.grow(Witnesses.of(integrand, shape.mean[None])).is_sound == is_sound


def test_chains_in_one_mode_have_not_seen_all(two_modes, rng):
    found, _ = two_modes
    run = convergence.converge(found.space, found.modes[0].shape, 400, rng)
    assert run.converged
    assert not checks.have_seen_all(found, run)


def test_a_dear_density_gets_brief_chains_as_its_witness():
    times = np.random.default_rng(0).exponential(2.0, 60_000)
    lifetime = bi.Parameter("lifetime", bi.Uniform(0, 10))
    terms = np.log(np.exp(-times / lifetime) / lifetime + 1e-300)
    fit = bi.fit(bi.Model(bi.Likelihood("decays", terms)), seed=1)
    assert fit.samplers == ("importance sampling", "NUTS")
    assert fit.to_arviz().posterior.sizes["chain"] == 1
    limit, law = fit["lifetime"].upper_limit(), stats.invgamma(len(times) - 1, scale=times.sum())
    assert abs(limit - law.ppf(0.95)) < 5 * limit.mc_error


def test_the_ridge_of_each_mode_gets_a_scan_of_its_own():
    x = bi.Parameter("x", bi.Normal(0, 3))
    # A peak on a plateau, which is the same for either sign of k.
    found, positions = surveyed(sign(), bi.Likelihood("bump", np.log1p(30 * np.exp(-50 * x**2))))
    landscape, k = found.landscape, int(positions["k"])
    for peak in 0, 1:
        cells = landscape.scan_through(peak, int(positions["x"])).cells
        assert cells.u[:, k] == pytest.approx(landscape.peaks.summit.u[peak, k], abs=0.1)
