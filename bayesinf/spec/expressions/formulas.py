"""Elementwise formulas, written with NumPy so that they run on arrays and trace on expressions."""

from typing import Any

import numpy as np

LOG_ROOT_2PI = 0.5 * float(np.log(2 * np.pi))


def normal(z: Any) -> Any:
    return -0.5 * z**2 - LOG_ROOT_2PI


def cauchy(z: Any) -> Any:
    return -np.log1p(z**2) - np.log(np.pi)


def student_t(z: Any, dof: Any) -> Any:
    from scipy.special import betaln

    return -(dof + 1) / 2 * np.log1p(z**2 / dof) - betaln(0.5, dof / 2) - 0.5 * np.log(dof)


def beta(x: Any, a: Any, b: Any) -> Any:
    from scipy.special import betaln, xlog1py, xlogy

    return xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)


def log_exprel(t: Any) -> Any:
    """ln((exp(t) - 1) / t), for any size of t."""
    small = np.abs(t) < 1e-4
    size = np.where(small, 1.0, np.abs(t))
    exact = np.maximum(t, 0.0) + np.log(-np.expm1(-size) / size)
    return np.where(small, t / 2 + t**2 / 24, exact)


def log_difference(larger: Any, smaller: Any) -> Any:
    """ln(exp(larger) - exp(smaller))."""
    gap = np.minimum(smaller - np.maximum(larger, -1e300), 0.0)
    return larger + np.log(-np.expm1(gap))


# The trapezoidal rule below is off by exp(-(pi / step)**2), and its nodes reach past 6.
_STEP = 0.5
_NODES = _STEP * np.arange(-13, 13)


def faddeeva(x: Any, y: Any) -> tuple[Any, Any]:
    """The real and imaginary parts of w(z) = exp(-z**2) erfc(-iz), at z = x + iy.

    It is the trapezoidal rule for (i / pi) * integral of exp(-t**2) / (z - t), with x midway
    between two nodes, plus the residue of the pole (Matta and Reichel, Math. Comp. 25, 339, 1971).
    Above the real axis, the real part is a sum of positive terms, so it is precise far into the
    wings of a line.
    """
    t = ((x + _STEP / 2) % _STEP)[..., None] + _NODES
    across, up = x[..., None] - t, y[..., None]
    terms = np.exp(-(t**2)) * (_STEP / np.pi) / (across**2 + up**2)
    reach = np.pi / _STEP
    low = np.minimum(y, reach)
    pole = (y < reach) * 2 * np.exp((low - x) * (low + x)) / (1 + np.exp(2 * reach * low))
    return (
        np.sum(terms * up, -1) + pole * np.cos(2 * x * low),
        np.sum(terms * across, -1) - pole * np.sin(2 * x * low),
    )


def offset(pull: Any, shifts: Any) -> Any:
    return pull * shifts


def smooth_abs(pull: Any) -> Any:
    """|pull| beyond 1 sigma, and within it the even polynomial that joins on twice smoothly."""
    square = pull**2
    return np.where(square < 1, square * (15 + square * (3 * square - 10)) / 8, np.abs(pull))


def offset_two_sided(pull: Any, up: Any, down: Any) -> Any:
    """HistFactory's interpolation code 4p."""
    return pull * ((up - down) / 2) + smooth_abs(pull) * ((up + down) / 2)


def normalisation(pull: Any, factor: Any) -> Any:
    return np.exp(pull * np.log(factor))


def normalisation_two_sided(pull: Any, high: Any, low: Any) -> Any:
    """HistFactory's interpolation code 4.

    Exponential beyond 1 sigma. Within it, the polynomial of degree 6 that is 1 at 0 and matches
    the value and two derivatives at both ends; its odd and even parts are solved separately.
    """
    log_high, log_low = np.log(high), np.log(low)
    up = [high, high * log_high, high * log_high**2]
    down = [low, low * log_low, low * log_low**2]
    o0, o1, o2 = ((u - d) / 2 for u, d in zip(up, down, strict=True))
    e0, e1, e2 = ((u + d) / 2 for u, d in zip(up, down, strict=True))
    coefficients = [
        (8 * (e0 - 1) - 5 * e1 + e2) / 8,
        (3 * o0 - 3 * o1 + o2) / 8,
        (-12 * (e0 - 1) + 7 * e1 - e2) / 4,
        (-5 * o0 + 5 * o1 - o2) / 4,
        (24 * (e0 - 1) - 9 * e1 + e2) / 8,
        (15 * o0 - 7 * o1 + o2) / 8,
    ]
    within = coefficients[0]
    for coefficient in [*coefficients[1:], 1.0]:
        within = within * pull + coefficient
    beyond = np.exp(pull * np.where(pull > 0, log_high, -log_low))
    return np.where(np.abs(pull) < 1, within, beyond)
