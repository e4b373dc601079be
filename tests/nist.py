"""NIST's Statistical Reference Datasets for regression, as models."""

import re

import numpy as np

import bayesinf as bi


def gauss(b, x):
    peaks = b[2] * np.exp(-((x - b[3]) ** 2) / b[4] ** 2) + b[5] * np.exp(
        -((x - b[6]) ** 2) / b[7] ** 2
    )
    return b[0] * np.exp(-b[1] * x) + peaks


FUNCTIONS = {
    "BoxBOD": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Misra1a": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Chwirut2": lambda b, x: np.exp(-b[0] * x) / (b[1] + b[2] * x),
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": gauss,
    "Longley": lambda b, x: b[0] + sum(b[i + 1] * x[:, i] for i in range(6)),
    "Pontius": lambda b, x: np.polyval(b[::-1], x),
}


def model_of(f, x, y, sigma, spans):
    """Uniform priors from a tenth of the smallest value in each span to ten times the largest."""
    b = []
    for i, span in enumerate(spans):
        ends = np.outer([min(span), max(span)], [0.1, 10])
        b.append(bi.Parameter(f"b{i}", bi.Uniform(ends.min(), ends.max())))
    return bi.Model(bi.Curve("data", x, y, lambda x: f(b, x), y_errors=sigma))


def read(path):
    text = path.read_text()
    rows = re.findall(r"^\s*[bB]\d+\s*=?((?:\s+[-\d.Ee+]+){2,4})\s*$", text, re.MULTILINE)
    table = np.array([row.split() for row in rows], float)
    sigma = float(re.search(r"Residual\s+Standard Deviation:?\s+(\S+)", text)[1])
    data = np.loadtxt(text.splitlines()[60:])
    x = data[:, 1] if data.shape[1] == 2 else data[:, 1:]
    return (
        model_of(FUNCTIONS[path.stem], x, data[:, 0], sigma, table[:, :-1]),
        table[:, -2],
        table[:, -1],
    )
