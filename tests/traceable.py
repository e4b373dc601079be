"""NumPy code of every supported kind, as functions of a number a and a vector v of length 4."""

import numpy as np
from scipy import sparse, special

POINT = {"a": np.array(0.613), "v": np.array([0.217, 0.811, 0.523, 0.359])}
MATRIX = np.arange(12.0).reshape(3, 4) / 7
GRID = np.array([0.0, 0.3, 0.7, 1.5])

_UNARY = (
    "exp expm1 exp2 log log1p log2 log10 sqrt cbrt square reciprocal sin cos tan sinh cosh tanh "
    "arcsin arccos arctan arcsinh arctanh abs sign floor ceil negative deg2rad rad2deg sinc"
)
_SPECIAL = "erf erfc erfcx erfinv ndtr ndtri log_ndtr gammaln gamma psi expit logit exprel i0 j0 j1"
_BINARY = "maximum minimum hypot arctan2 logaddexp power remainder heaviside"

FUNCTIONS = {
    **{name: lambda a, v, f=getattr(np, name): f(a * v) for name in _UNARY.split()},
    **{name: lambda a, v, f=getattr(special, name): f(a * v) for name in _SPECIAL.split()},
    **{name: lambda a, v, f=getattr(np, name): f(a, v) for name in _BINARY.split()},
    "operators": lambda a, v: (1 - a) * v / (2 + a) - v**3 + 2**a + v**a + (-v) ** 2,
    "comparisons": lambda a, v: 1.0 * ((v > a) | (v <= 0.3)) + 2.0 * (~(v >= a) & (v != 0.1)),
    "incomplete": lambda a, v: special.gammainc(2.5, v) + special.betainc(2, 3, a * v),
    "xlogy": lambda a, v: special.xlogy(GRID, a * v) + special.betaln(a, v),
    "far tail": lambda a, v: special.log_ndtr(100 * (a - v - 0.1)),
    "where": lambda a, v: np.where(v > a, v * a, a),
    "select": lambda a, v: np.select([v < 0.3, v < 0.7], [a, 2 * v], a * v),
    "clip": lambda a, v: np.clip(v, 0.3, a),
    "reductions": lambda a, v: np.sum(v) + np.mean(v) * np.prod(a + v) + v.max() - np.min(v),
    "axes": lambda a, v: np.sum(MATRIX * v, axis=1) + (a * MATRIX).mean(axis=-1, keepdims=True),
    "cumsum": lambda a, v: np.cumsum(a * v) + np.cumsum(MATRIX * v, axis=0),
    "diff": lambda a, v: np.diff(a * v) + np.diff(MATRIX * v, axis=0)[0, :3],
    "dot": lambda a, v: np.dot(v, v) + MATRIX @ v + v @ (a * MATRIX.T) + np.dot(a, 2),
    "matrices": lambda a, v: (MATRIX * v) @ (a * MATRIX).T + np.outer(v, v)[:3, 1:],
    "indexing": lambda a, v: v[0] + v[-1] * v[1:3] + v[[0, 2]] * v[GRID > 0.5] + a,
    "new axes": lambda a, v: v[:, None] * v[None] + a[..., None] + np.diag(v),
    "stack": lambda a, v: np.stack([a, 2 * a, 1.0]) * np.stack([v, GRID], axis=1)[:3, 0],
    "concatenate": lambda a, v: np.concatenate([v, GRID, a * v]) + np.append(v, a).sum(),
    "reshape": lambda a, v: (a * v).reshape(2, 2).T.ravel() + np.flip(v) + np.roll(v, 1),
    "interp": lambda a, v: np.interp(3 * v - a, GRID, GRID**2) + np.interp(GRID + a, GRID, v),
    "moving table": lambda a, v: np.interp(v, a * GRID, GRID**2, left=-1, right=5),
    "polyval": lambda a, v: np.polyval(v, GRID) + np.polyval([a, 2, a], v),
    "trapezoid": lambda a, v: np.trapezoid(a * v, GRID) + np.trapezoid(MATRIX * v, dx=a, axis=0),
    "rounding": lambda a, v: np.round(v * 9, 1) + (7 * v) // a + np.copysign(v, a - v),
    "sparse": lambda a, v: sparse.csr_array(MATRIX) @ v + np.bincount([2, 0, 2, 1], a * v),
    "complex": lambda a, v: np.angle(np.sqrt(1 / (a + 1j * v))) + abs(np.tanh(v + 1j * a)),
    "Bessel": lambda a, v: special.jv(2, a * v) + special.kv(2, v) + special.iv(2, a),
    "wofz": lambda a, v: special.wofz(v + 1j * a).imag,
    "likes": lambda a, v: np.ones_like(v) * a + np.zeros_like(v) + np.linalg.norm(v),
}
