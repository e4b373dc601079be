"""What studies of one parameter take and give."""

from typing import Any

import pandas as pd
from scipy.special import ndtr, ndtri

from bayesinf.compiler.plan import require_model
from bayesinf.errors import SpecError
from bayesinf.spec.arrays import Array
from bayesinf.spec.model import Model, require_known
from bayesinf.spec.parameter import Parameter

#: Where in their distribution expected limits are given.
SIGMAS = [-2, -1, 0, 1, 2]


def scalar_name(model: Model, name: Any) -> str:
    name = name.name if isinstance(name, Parameter) else name
    if not isinstance(name, str):
        raise SpecError(f"name must be the name of a parameter, not {name!r}")
    require_known([name], require_model(model, "a study").parameters, "parameter")
    if model.parameters[name].shape:
        raise SpecError(f"{name!r} is a vector, and a single number is needed here")
    return name


def attributes(model: Model, name: str, level: float) -> dict[Any, Any]:
    """What a figure of the result needs to know."""
    parameter = model.parameters[name]
    return {"level": level, "label": parameter.label, "unit": parameter.unit}


def asymptotic_band(level: float) -> Array:
    """The expected limits on a positive quantity that is measured with a unit normal error."""
    return SIGMAS - ndtri((1 - level) * ndtr(SIGMAS))


def band_of(model: Model, name: str, level: float, limits: Any) -> pd.Series:
    band = pd.Series(limits, pd.Index(SIGMAS, name="sigma"), name=name)
    band.attrs = attributes(model, name, level)
    return band
