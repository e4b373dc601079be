"""The native code between nutpie and a kernel. It is the same for all models.

It takes the sampler's point z through

    u = shift + root @ stretch(z)        which whitens, and reaches into heavy tails,
    x = bounded(u)                       which maps the real line into the bounds,

calls the kernel at x, and brings the density and the gradient back. All that varies is in a
context array, so nutpie calls it from its own threads with no Python involved.
"""

import math
from contextlib import nullcontext
from typing import Any

import numpy as np

from bayesinf.compiler.cache import Native, native
from bayesinf.compiler.kernel import as_pointer

#: The entries of the context. All are addresses but COUNT, the number of points in the call, and
#: NATURAL, which leaves out the Jacobian of the bounds.
KERNEL, TABLE, COUNT, COLUMNS, ROOT, ROOT_TRANSPOSED, POINTS, NATURAL = range(8)
#: The rows of the columns, each with one number for each coordinate.
LOWER, UPPER, ANCHOR, FLOOR, CEILING, SHIFT, SCALE, STRETCH = range(8)


def density_function() -> Native:
    return native("density", lambda: nullcontext(_build_density()))


def copy_function() -> Native:
    return native("copy", lambda: nullcontext(_build_copy()))


def _build_copy() -> tuple[Any, Any]:
    from numba import types

    def copy(size: int, expanded: int, z: Any, out: Any, context: Any) -> int:
        for i in range(size):
            out[i] = z[i]
        return 0

    floats = types.CPointer(types.float64)
    return copy, types.int64(types.int64, types.int64, floats, floats, types.voidptr)


def _kernel_caller() -> Any:
    from llvmlite import ir
    from numba import types
    from numba.extending import intrinsic

    def typer(context: Any, address: Any, x: Any, gradient: Any, value: Any, table: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments[1:]])
            return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

        return types.int64(address, x, gradient, value, table), generate

    return intrinsic(typer)


def _build_density() -> tuple[Any, Any]:
    from numba import carray, types

    pointer, call = as_pointer(), _kernel_caller()

    def density(d: int, points: Any, gradients: Any, values: Any, context: Any) -> int:
        columns = carray(pointer(context[COLUMNS]), (8, d), np.float64)
        root = carray(pointer(context[ROOT]), (d, d), np.float64)
        transposed = carray(pointer(context[ROOT_TRANSPOSED]), (d, d), np.float64)
        out = carray(pointer(context[POINTS]), (context[COUNT], d), np.float64)
        scratch = np.empty((7, d))
        x, slope, u, dx_du, pull, dy_dz, value = 0, 1, 2, 3, 4, 5, 6
        address = np.int64(scratch.ctypes.data)
        status = 0
        for n in range(context[COUNT]):
            at, log_jacobian, inside = n * d, 0.0, True
            for i in range(d):
                scratch[u, i] = columns[SHIFT, i]
            for i in range(d):
                y, stretch = points[at + i], columns[STRETCH, i]
                scratch[dy_dz, i], gradients[at + i] = 1.0, 0.0
                if stretch > 0:
                    scratch[dy_dz, i] = math.cosh(y / stretch)
                    gradients[at + i] = math.tanh(y / stretch) / stretch
                    log_jacobian += math.log(scratch[dy_dz, i])
                    y = stretch * math.sinh(y / stretch)
                if context[ROOT]:
                    for j in range(d):
                        scratch[u, j] += transposed[i, j] * y
                else:
                    scratch[u, i] += columns[SCALE, i] * y
            for i in range(d):
                t, anchor = scratch[u, i], columns[ANCHOR, i]
                lower, upper = columns[LOWER, i], columns[UPPER, i]
                a, b = anchor - lower, upper - anchor
                # Near the anchor x is built from it, and further off from the nearer bound, so
                # no digits are lost in a narrow peak or against a bound.
                if a == np.inf and b == np.inf:
                    point, step, lean = anchor + t, 1.0, 0.0
                elif b == np.inf:
                    step, lean = a * math.exp(t), 1.0
                    point = anchor + a * math.expm1(t) if t > -0.5 else lower + step
                elif a == np.inf:
                    step, lean = b * math.exp(-t), -1.0
                    point = anchor - b * math.expm1(-t) if t < 0.5 else upper - step
                else:
                    grown = a * math.exp(t)
                    p, q = grown / (grown + b), b / (grown + b)
                    step, lean = (a + b) * p * q, q - p
                    if abs(t) < 0.5:
                        point = anchor + a * q * math.expm1(t)
                    else:
                        point = lower + (a + b) * p if p < q else upper - (a + b) * q
                if context[NATURAL]:
                    lean = 0.0
                elif step != 1.0:
                    log_jacobian += math.log(step)
                inside &= columns[FLOOR, i] <= point <= columns[CEILING, i]
                scratch[x, i], scratch[dx_du, i], scratch[pull, i] = point, step, lean
                if context[POINTS]:
                    out[n, i] = point
            values[n] = -np.inf
            if inside:
                done = call(
                    context[KERNEL],
                    pointer(address),
                    pointer(address + 8 * d * slope),
                    pointer(address + 8 * d * value),
                    pointer(context[TABLE]),
                )
                values[n] = scratch[value, 0] + log_jacobian if done else np.nan
            status = 0 if abs(values[n]) < np.inf else 1
            for i in range(d):
                scratch[pull, i] += scratch[slope, i] * scratch[dx_du, i]
                scratch[u, i] = 0.0 if context[ROOT] else columns[SCALE, i] * scratch[pull, i]
            if context[ROOT]:
                for i in range(d):
                    lean = scratch[pull, i]
                    for j in range(d):
                        scratch[u, j] += root[i, j] * lean
            for i in range(d):
                gradients[at + i] += scratch[u, i] * scratch[dy_dz, i]
                if not abs(gradients[at + i]) < np.inf:
                    status = 1
        return status

    floats = types.CPointer(types.float64)
    return density, types.int64(types.int64, floats, floats, floats, types.CPointer(types.int64))
