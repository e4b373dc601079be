"""Angles, sampled on an interval that begins wherever the posterior is thin.

A sampler sees a peak on the cut of a circle as two. So each angle is a function of a coordinate
that spans one turn from another cut. The model still sees the angle within the range of its prior.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from bayesinf.compiler.rewrites.base import Rewritten, derived, fresh_name
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.expressions.graph import replacing
from bayesinf.spec.model import Model
from bayesinf.spec.parameter import Parameter

#: For each angle, where the coordinate of each of its elements begins.
type Cuts = Mapping[str, Sequence[float]]


def unroll_angles(model: Model, cuts: Cuts) -> Rewritten:
    formulas: dict[str, Expression] = {}
    for name, parameter in model.parameters.items():
        if circle := (prior := parameter.prior).circle:
            cut = np.resize(cuts.get(name, prior.first_cut), parameter.shape)
            own = fresh_name(model, f"{name}.unrolled")
            formulas[name] = circle.wrapped(Parameter(own, prior.unrolled(cut), parameter.shape))
    if not formulas:
        return model, []
    return model.transformed(replacing(formulas)), [derived(formulas)]
