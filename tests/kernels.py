"""Checks on compiled code."""

import numpy as np
import pytest

import bayesinf as bi
from bayesinf.compiler.blueprint import Blueprint
from bayesinf.compiler.plan import Plan
from bayesinf.fitting.target import target_of
from bayesinf.inference.target import Frame, Space
from bayesinf.spec.parameter import typical_point


def assert_kernel_is_right(model, point=None):
    """Its value against NumPy on the unmerged model, and its gradient against differences."""
    plan = Plan(model)
    x = plan.layout.join(point or typical_point(plan.model.parameters))
    space = Space(target_of(plan), Frame(x))
    found = space.evaluate(np.zeros_like(x))
    values = {name: draws[0] for name, draws in plan.layout.split(x[None]).items()}
    expected = bi.log_density(plan.model, values) + np.log(space.slope(x)).sum()
    assert np.isfinite(expected)
    assert found.raw == pytest.approx(expected, rel=1e-10)
    steps = 1e-6 * np.eye(len(x))
    slopes = (space.evaluate(steps).raw - space.evaluate(-steps).raw) / 2e-6
    np.testing.assert_allclose(found.gradient, slopes, rtol=1e-5, atol=1e-5)


def structure(model):
    return Blueprint.of(Plan(model)).structure
