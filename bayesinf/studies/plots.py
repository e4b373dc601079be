"""The figures of studies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesinf.errors import SpecError
from bayesinf.report.figures import studies
from bayesinf.report.figures.canvas import percent, with_unit
from bayesinf.results.estimate import check_level
from bayesinf.spec.arrays import Array, as_array, require
from bayesinf.studies.arguments import SIGMAS


def _label(result: Any, name: Any) -> str:
    """The label that a study has left on its result."""
    return with_unit(result.attrs.get("label") or str(name), result.attrs.get("unit", ""))


def _numbers(values: Any, *columns: Any) -> tuple[Array, ...]:
    """True values and the columns of coverage, in rising order of the values."""
    x = as_array(values.to_numpy(), "the true values, which are the index,")
    order = np.argsort(x)
    return x[order], *(as_array(c.to_numpy(), "the coverage")[order] for c in columns)


def plot_limits(
    expected: Any,
    observed: Any = None,
    ax: Any = None,
    xlabel: str = "",
    ylabel: str | None = None,
) -> Any:
    """Observed limits over the bands of expected ones, as a matplotlib figure.

    Args:
        expected: A result of `expected_limits`, or a dict of them by mass or by name.
        observed: The observed limit; or one for each entry, as a dict or a list.
        ax: The axes to draw on.
        xlabel: What the keys are.
        ylabel: By default, the level and the parameter's label.
    """
    if isinstance(expected, pd.DataFrame):
        expected = dict(expected.iterrows() if list(expected) == SIGMAS else expected.items())
    bands = {"": expected} if isinstance(expected, pd.Series) else expected
    if (
        not isinstance(bands, Mapping)
        or not bands
        or not all(
            isinstance(band, pd.Series) and list(band.index) == SIGMAS for band in bands.values()
        )
    ):
        raise SpecError("plot_limits takes a result of bi.expected_limits, or a dict of them")
    if hasattr(observed, "keys"):
        if odd := set(observed.keys()) ^ set(bands):
            raise SpecError(f"the observed and the expected limits differ in the key {odd.pop()!r}")
        observed = [observed[key] for key in bands]
    if observed is not None:
        observed = as_array(observed, "observed").ravel()
        if observed.size != len(bands):
            raise SpecError(f"there are {len(bands)} expected limits, but {observed.size} observed")
        require(~np.isinf(observed), observed, "observed", "it must be finite, or NaN for none")
    places = [key.item() if isinstance(key, np.generic) else key for key in bands]
    order = np.arange(len(places))
    if all(isinstance(place, int | float) for place in places):
        order = np.argsort(places)
    first = next(iter(bands.values()))
    if ylabel is None and "level" in first.attrs:
        ylabel = f"{percent(first.attrs['level'])} upper limit on {_label(first, first.name)}"
    return studies.limits(
        [places[i] for i in order],
        as_array([band.to_numpy() for band in bands.values()], "the expected limits")[order].T,
        None if observed is None else observed[order],
        "" if xlabel is None else str(xlabel),
        "Upper limit" if ylabel is None else str(ylabel),
        ax,
    )


def plot_coverage(tables: Any, level: float | None = None, ax: Any = None) -> Any:
    """Coverage against the true value, as a matplotlib figure.

    Args:
        tables: A result of `coverage`, or a dict of them by label. A pandas Series of exact
            coverages, indexed by the true values, is drawn as a line.
        level: The nominal level. A result of `coverage` knows its own.
        ax: The axes to draw on.
    """
    alone = tables.name or "Exact" if isinstance(tables, pd.Series) else "Credible interval"
    tables = tables if isinstance(tables, Mapping) else {alone: tables}
    curves, label = dict[str, Any](), "True value"
    for name, table in tables.items():
        if isinstance(table, pd.DataFrame) and {"coverage", "error"} <= set(table):
            curves[str(name)] = _numbers(table.index, table["coverage"], table["error"])
            label = f"True {_label(table, table.index.name or 'value')}"
            level = table.attrs.get("level") if level is None else level
        elif isinstance(table, pd.Series):
            curves[str(name)] = *_numbers(table.index, table), None
    if not curves or len(curves) < len(tables):
        raise SpecError(
            "plot_coverage takes a result of bi.coverage, or pd.Series(coverages, true_values); "
            "or a dict of them"
        )
    return studies.coverage(curves, None if level is None else check_level(level), label, ax)
