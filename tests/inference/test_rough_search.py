"""A search by way of a rougher grid finds what one on the real grid does."""

from dataclasses import replace

import numpy as np
import pytest

import bayesinf as bi
from bayesinf.compiler.plan import Choices, Plan
from bayesinf.fitting.rough_search import survey_cheaply
from bayesinf.fitting.target import target_of
from bayesinf.inference.search.survey import survey
from bayesinf.inference.target import quietly


class Counting:
    """A density that counts the points at which it is evaluated."""

    def __init__(self, density):
        self.density, self.size, self.work, self.count = density, density.size, density.work, 0

    def evaluate(self, transform, u, report):
        self.count += len(u)
        return self.density.evaluate(transform, u, report)


def both_ways(signal, width, masses):
    """For the rough search and the plain one: the top, its height, and the real evaluations."""
    rng = np.random.default_rng(0)
    values = np.append(rng.uniform(0, 10, 100_000), rng.normal(4.321, width, signal))
    peak = bi.Normal(bi.Parameter("mass", bi.Uniform(*masses)), width)
    spectrum = bi.Parameter("s", bi.Uniform(0, 10_000)) * peak + 100_000 * bi.Flat()
    plan = Plan(bi.Model(bi.Events("e", values, spectrum, (0, 10))), Choices(refinement={"e": 2}))
    for search in (lambda target, rng: survey_cheaply(plan, target, rng)), survey:
        target = target_of(plan)
        with quietly():
            found = search(replace(target, density=(density := Counting(target.density))), rng)
        top = found.space.evaluate(found.modes[0].shape.mean)
        assert found.modes[0].log_density == pytest.approx(top.log_density, abs=1e-6)
        yield plan.layout.split(top.x[None]), top.log_density, density.count


def test_a_smooth_peak_is_found_with_few_dear_evaluations():
    (rough, height, count), (plain, exact, many) = both_ways(5000, 0.1, (4.2, 4.5))
    assert height == pytest.approx(exact, abs=1e-4)
    assert rough["mass"] == pytest.approx(plain["mass"], abs=1e-4)
    assert count < many / 3


def test_a_peak_narrower_than_the_rough_grid_is_not_lost():
    (rough, height, _), (_, exact, _) = both_ways(150, 0.003, (3, 6))
    assert height == pytest.approx(exact, abs=1e-4)
    assert rough["mass"] == pytest.approx(4.321, abs=0.003)
