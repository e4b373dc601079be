"""The split normal, or bifurcated Gaussian."""

from typing import Any

import numpy as np

from bayesinf.spec.arrays import Array
from bayesinf.spec.component import component
from bayesinf.spec.distributions.continuous import Normal, special
from bayesinf.spec.distributions.truncated import Truncated
from bayesinf.spec.expressions.expression import Expression, Operand
from bayesinf.spec.expressions.tracing import where

_UNIT = Normal(0, 1)


@component
class SplitNormal(Truncated):
    """Two halves of normals that meet at `mode`, with the sigmas `below` and `above`."""

    mode: Operand
    below: Operand
    above: Operand

    def check(self) -> None:
        super().check()
        self.require_finite("mode")
        self.require_positive("below", "above")

    @property
    def peak(self) -> Expression:
        return self.mode

    def log_shape(self, x: Expression) -> Expression:
        z = (x - self.mode) / where(x < self.mode, self.below, self.above)
        return _UNIT.log_density(z) + np.log(2 / (self.below + self.above))

    def log_tail(self, x: Expression, upper: bool) -> Expression:
        near, far = (self.above, self.below) if upper else (self.below, self.above)
        outwards = x - self.mode if upper else self.mode - x
        sigma = where(outwards > 0, near, far)
        beyond = _UNIT.log_tail(abs(outwards) / sigma, True) + np.log(2 * sigma / (near + far))
        return where(outwards > 0, beyond, np.log1p(-np.exp(beyond)))

    def invert_tail(self, log_probability: Array, upper: bool) -> Any:
        near, far = self.below.value, self.above.value
        near, far = (far, near) if upper else (near, far)
        is_near = log_probability < np.log(near / (near + far))
        log_beyond = np.where(is_near, log_probability, np.log(-np.expm1(log_probability)))
        sigma = np.where(is_near, near, far)
        distance = -sigma * special("ndtri_exp", log_beyond - np.log(2 * sigma / (near + far)))
        return self.mode.value + np.where(is_near == upper, distance, -distance)
