"""Parts of a model that share no parameter each keep their own answer, however rugged they are."""

import numpy as np
from scipy import special

import bayesinf as bi

MOST_PULL = 5


def midpoints(lower, upper, count):
    return lower + (upper - lower) * (np.arange(count) + 0.5) / count


def weak_tone(i):
    """An observation, its ln Z, and P(f < 0.35), with the amplitude integrated in closed form."""
    rng = np.random.default_rng(10 + i)
    t = np.sort(rng.uniform(0, 20, 25))
    y = -1.2 * np.cos(2 * np.pi * 0.4 * t) + rng.normal(0, 1, 25)
    f, phases = midpoints(0.1, 1, 1800), midpoints(-np.pi, np.pi, 100)
    waves = np.cos(2 * np.pi * t * f[:, None, None] + phases[:, None])
    b, a = waves @ y, (waves**2).sum(-1) + 1 / 4
    logs = b**2 / (2 * a) - np.log(a) / 2 + special.log_ndtr(b / np.sqrt(a))
    total = special.logsumexp(logs)
    log_z = total - np.log(logs.size) - y @ y / 2 - len(y) * np.log(2 * np.pi) / 2
    angle = 2 * np.pi * t * bi.Parameter(f"f{i}", bi.Uniform(0.1, 1))
    wave = np.cos(angle + bi.Parameter(f"phase{i}", bi.Angle()))
    expected = bi.Parameter(f"height{i}", bi.Normal(0, 2, lower=0)) * wave
    observation = bi.Measurements(f"y{i}", y, errors=1, expected=expected)
    return observation, log_z, np.exp(logs[f < 0.35] - total).sum()


def test_two_weak_tones_and_a_bystander():
    observations, log_z, below = zip(*map(weak_tone, range(2)), strict=True)
    other = bi.Measurements("other", [0], errors=0.6, expected=bi.Parameter("x", bi.Normal(0, 0.8)))
    fit = bi.fit(bi.Model(*observations, other), seed=1)
    found = [fit.evidence().log, *(fit[f"f{i}"].probability(below=0.35) for i in range(2))]
    for answer, exact in zip(found, [sum(log_z) - np.log(2 * np.pi) / 2, *below], strict=True):
        assert abs(answer - exact) < MOST_PULL * answer.mc_error
        assert answer.mc_error < 0.035
