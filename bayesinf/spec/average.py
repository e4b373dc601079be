"""The ready-made model of an average."""

from typing import Any

from bayesinf.spec.arrays import read
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.model import Model
from bayesinf.spec.observations.measurements import Measurements
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.spectrum import as_distribution


def average(values: Any, errors: Any, labels: Any = None, scatter: Any = 0) -> Model:
    """The model of one quantity, `mean`, with a flat prior, that was measured several times.

    `scatter` is a dark uncertainty, which all the errors lack: a value, an expression, or the
    prior of a parameter of that name.
    """
    unit = read(values, "Measurements 'values': values").unit
    shown = str(unit) if unit and unit.dimension else ""
    if isinstance(scatter := as_distribution(scatter), Distribution):
        scatter = Parameter("scatter", scatter, unit=shown)
    mean = Parameter("mean", Flat(), unit=shown)
    return Model(
        Measurements("values", values, errors=errors, expected=mean, labels=labels, scatter=scatter)
    )
