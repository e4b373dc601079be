"""The native code between nutpie and a kernel. It is the same for all models.

It takes the sampler's point through the whitening and the bounds, calls the kernel there, and
brings the density and the gradient back. All that varies is in a context array, so nutpie calls
it from its own threads with no Python involved.
"""

from typing import Any

import numpy as np

from bayesinf.backend import transform
from bayesinf.backend.cache import Native, Source, native

#: The entries of the context. All are addresses but COUNT, the number of points in the call, and
#: JACOBIAN. Those from POINTS on may be 0: x is then not given out, and u is z.
KERNEL, TABLE, COUNT, JACOBIAN, BOUNDS, POINTS, WHITENING, ROOT, ROOT_TRANSPOSED = range(9)
ENTRIES = 9


def density_function() -> Native:
    return native("density", _density_source)


def copy_function() -> Native:
    return native("copy", _copy_source)


def _copy_source() -> Source:
    from numba import types

    def copy(size: int, expanded: int, z: Any, out: Any, context: Any) -> int:
        for i in range(size):
            out[i] = z[i]
        return 0

    floats = types.CPointer(types.float64)
    return Source(copy, types.int64(types.int64, types.int64, floats, floats, types.voidptr))


def _density_source() -> Source:
    from numba import carray, njit, types

    from bayesinf.backend.pointers import as_pointer, call_kernel

    inlined = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
    constrain, stretch = inlined(transform.constrain), inlined(transform.stretch)

    def density(d: int, points: Any, gradients: Any, values: Any, context: Any) -> int:
        # The rows of `Transform.table`, and of the whitening.
        anchor, lower, upper, floor, ceiling = 0, 1, 2, 3, 4
        shift, diagonal, scale = 0, 1, 2
        bounds = carray(as_pointer(context[BOUNDS]), (5, d), np.float64)
        whitening = carray(as_pointer(context[WHITENING]), (3, d), np.float64)
        root = carray(as_pointer(context[ROOT]), (d, d), np.float64)
        transposed = carray(as_pointer(context[ROOT_TRANSPOSED]), (d, d), np.float64)
        out = carray(as_pointer(context[POINTS]), (context[COUNT], d), np.float64)
        scratch = np.empty((7, d))
        x, by_x, u, dx_du, by_u, dy_dz, value = 0, 1, 2, 3, 4, 5, 6
        address = np.int64(scratch.ctypes.data)
        status = 0
        for n in range(context[COUNT]):
            at, log_jacobian, inside = n * d, 0.0, True
            for i in range(d):
                scratch[u, i] = whitening[shift, i] if context[WHITENING] else points[at + i]
            for i in range(d if context[WHITENING] else 0):
                y, scratch[dy_dz, i], gradients[at + i] = stretch(
                    points[at + i], whitening[scale, i]
                )
                if whitening[scale, i]:
                    log_jacobian += np.log(scratch[dy_dz, i])
                if context[ROOT]:
                    for j in range(d):
                        scratch[u, j] += transposed[i, j] * y
                else:
                    scratch[u, i] += whitening[diagonal, i] * y
            for i in range(d):
                point, slope, bend = constrain(
                    scratch[u, i], bounds[anchor, i], bounds[lower, i], bounds[upper, i]
                )
                if not context[JACOBIAN]:
                    bend = 0.0
                elif slope != 1.0:
                    log_jacobian += np.log(slope)
                inside &= bounds[floor, i] <= point <= bounds[ceiling, i]
                scratch[x, i], scratch[dx_du, i], scratch[by_u, i] = point, slope, bend
                scratch[by_x, i] = 0.0
                if context[POINTS]:
                    out[n, i] = point
            values[n] = -np.inf
            if inside:
                done = call_kernel(
                    context[KERNEL],
                    as_pointer(address),
                    as_pointer(address + 8 * d * by_x),
                    as_pointer(address + 8 * d * value),
                    as_pointer(context[TABLE]),
                )
                values[n] = scratch[value, 0] + log_jacobian if done else np.nan
            for i in range(d):
                scratch[by_u, i] += scratch[by_x, i] * scratch[dx_du, i]
                scratch[u, i] = 0.0
            if context[ROOT]:
                for i in range(d):
                    slope = scratch[by_u, i]
                    for j in range(d):
                        scratch[u, j] += root[i, j] * slope
            status = 0 if abs(values[n]) < np.inf else 1
            for i in range(d):
                if not context[WHITENING]:
                    gradients[at + i] = scratch[by_u, i]
                elif context[ROOT]:
                    gradients[at + i] += scratch[u, i] * scratch[dy_dz, i]
                else:
                    gradients[at + i] += (
                        whitening[diagonal, i] * scratch[by_u, i] * scratch[dy_dz, i]
                    )
                if context[WHITENING] and gradients[at + i] == 0:
                    gradients[at + i] = transform.LEAST_SLOPE
                if not abs(gradients[at + i]) < np.inf:
                    status = 1
        return status

    floats, integers = types.CPointer(types.float64), types.CPointer(types.int64)
    return Source(density, types.int64(types.int64, floats, floats, floats, integers))
