"""The identity, as a PyTensor operation that refuses a gradient. Only the compiler loads this."""

from typing import Any, NoReturn

from pytensor.compile.ops import ViewOp

from bayesinf.errors import SpecError


class BesselOrder(ViewOp):
    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> NoReturn:
        raise SpecError(
            "the order of a Bessel function depends on a continuous parameter, and has no "
            "gradient. Fix the order, make it a discrete parameter, or tabulate the function "
            "and use np.interp"
        )


bessel_order = BesselOrder()
