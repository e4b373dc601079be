"""The native code between nutpie and a kernel. It is the same for all models.

It takes the sampler's point through the whitening and the bounds, calls the kernel there, and
brings the density and the gradient back. All that varies is in a context array, so nutpie calls
it from its own threads with no Python involved.
"""

from typing import Any

import numpy as np

from bayesinf.backend import transform
from bayesinf.backend.cache import Native, Source, native

#: The entries of the context. All are addresses but COUNT, the number of points in the call,
#: JACOBIAN, and RANK, the rows of OUTWARD. Those from POINTS on may be 0: x is then not given out,
#: and u is z.
KERNEL, TABLE, COUNT, JACOBIAN, BOUNDS, POINTS, RANK, WHITENING, OUTWARD, INWARD = range(10)
ENTRIES = 10
# Slopes are multiplied up, to save logarithms, for as long as the product stays within this factor.
_PRODUCT_RANGE = 1e20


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
    constrain, stretch, skew = map(
        inlined, (transform.constrain, transform.stretch, transform.skew)
    )

    @njit(fastmath={"reassoc", "contract"}, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def dot(a: Any, i: int, b: Any, k: int) -> float:
        """Of two rows. The sum is in any order, so that it can be vectorised."""
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j] * b[k, j]
        return total

    def density(d: int, points: Any, gradients: Any, values: Any, context: Any) -> int:
        # The rows of `Transform.table`, and of the whitening.
        anchor, lower, upper, floor, ceiling = 0, 1, 2, 3, 4
        shift, diagonal, scale, centre, rate = 0, 1, 2, 3, 4
        bounds = carray(as_pointer(context[BOUNDS]), (5, d), np.float64)
        whitening = carray(as_pointer(context[WHITENING]), (5, d), np.float64)
        outward = carray(as_pointer(context[OUTWARD]), (context[RANK], d), np.float64)
        inward = carray(as_pointer(context[INWARD]), (context[RANK], d), np.float64)
        out = carray(as_pointer(context[POINTS]), (context[COUNT], d), np.float64)
        scratch = np.empty((9, d))
        x, by_x, u, dx_du, by_u, y, by_y, dy_dz, value = 0, 1, 2, 3, 4, 5, 6, 7, 8
        address = np.int64(scratch.ctypes.data)
        # These choose between whole loops. A masked load from address 0 is very slow.
        is_whitened, has_inward = context[WHITENING] != 0, context[INWARD] != 0
        rank, has_jacobian, gives_points = context[RANK], context[JACOBIAN], context[POINTS] != 0
        status = 0
        for n in range(context[COUNT]):
            at, log_jacobian, product, inside = n * d, 0.0, 1.0, True
            for i in range(d):
                scratch[u, i] = points[at + i]
            for i in range(d if is_whitened else 0):
                scratch[y, i], scratch[dy_dz, i], gradients[at + i] = stretch(
                    points[at + i], whitening[scale, i]
                )
                scratch[u, i] = whitening[shift, i] + whitening[diagonal, i] * scratch[y, i]
                if whitening[scale, i]:
                    log_jacobian += np.log(scratch[dy_dz, i])
            for k in range(rank):
                along = dot(inward, k, scratch, y) if has_inward else scratch[y, k]
                for i in range(d):
                    scratch[u, i] += outward[k, i] * along
            for i in range(d):
                place, lean, turn = scratch[u, i], 1.0, 0.0
                if is_whitened and whitening[rate, i]:
                    place, lean, turn = skew(place, whitening[centre, i], whitening[rate, i])
                point, slope, bend = constrain(
                    place, bounds[anchor, i], bounds[lower, i], bounds[upper, i]
                )
                slope, bend = slope * lean, bend * lean + turn
                if not has_jacobian:
                    bend = 0.0
                elif 1 / _PRODUCT_RANGE < product * slope < _PRODUCT_RANGE:
                    product *= slope
                else:
                    log_jacobian += np.log(slope)
                inside &= bounds[floor, i] <= point <= bounds[ceiling, i]
                scratch[x, i], scratch[dx_du, i], scratch[by_u, i] = point, slope, bend
                scratch[by_x, i] = 0.0
                if gives_points:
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
                log_jacobian += np.log(product)
                values[n] = scratch[value, 0] + log_jacobian if done else np.nan
            for i in range(d):
                scratch[by_u, i] += scratch[by_x, i] * scratch[dx_du, i]
            for i in range(d if is_whitened else 0):
                scratch[by_y, i] = whitening[diagonal, i] * scratch[by_u, i]
            for k in range(rank):
                along = dot(outward, k, scratch, by_u)
                if not has_inward:
                    scratch[by_y, k] += along
                for i in range(d if has_inward else 0):
                    scratch[by_y, i] += inward[k, i] * along
            status = 0 if abs(values[n]) < np.inf else 1
            for i in range(d if is_whitened else 0):
                slope = gradients[at + i] + scratch[by_y, i] * scratch[dy_dz, i]
                scratch[by_u, i] = transform.LEAST_SLOPE if slope == 0 else slope
            for i in range(d):
                gradients[at + i] = scratch[by_u, i]
                if not abs(gradients[at + i]) < np.inf:
                    status = 1
        return status

    floats, integers = types.CPointer(types.float64), types.CPointer(types.int64)
    return Source(density, types.int64(types.int64, floats, floats, floats, integers))
