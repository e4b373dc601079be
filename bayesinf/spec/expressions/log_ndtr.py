"""ln Phi, as one PyTensor operation with its own derivative. Only the compiler loads this.

Built from simpler operations, it would need a guarded branch for each tail, and would take over a
hundred of them with its gradient. Every normal shape in a range or in bins has several.
"""

from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.tensor.elemwise import Elemwise
from scipy import special


class LogNdtr(scalar.UnaryScalarOp):
    name = "log_ndtr"
    # By this name, PyTensor finds the function for NumPy, numba and JAX.
    nfunc_spec = ("scipy.special.log_ndtr", 1, 1)

    def resolve_dtypes(self, dtypes: Any) -> Any:
        return scalar.erfcx.resolve_dtypes(dtypes)

    def impl(self, z: Any) -> Any:
        return special.log_ndtr(z)

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> Any:
        """The density over Phi, in a form that holds however far in either tail."""
        return [gradients[0] * np.sqrt(2 / np.pi) / scalar.erfcx(inputs[0] * -np.sqrt(0.5))]

    def c_code(self, node: Any, name: str, inputs: Any, outputs: Any, sub: Any) -> str:
        """PyTensor fuses into one loop only what it can also write in C."""
        x = f"({inputs[0]} * M_SQRT1_2)"
        lower, upper = f"log(0.5 * Faddeeva::erfcx(-{x})) - {x} * {x}", f"log1p(-0.5 * erfc({x}))"
        return f"{outputs[0]} = {x} < 0 ? {lower} : {upper};"

    def c_header_dirs(self, **options: Any) -> Any:
        return scalar.erfcx.c_header_dirs(**options)

    def c_support_code(self, **options: Any) -> Any:
        return scalar.erfcx.c_support_code(**options)


log_ndtr = Elemwise(LogNdtr())
