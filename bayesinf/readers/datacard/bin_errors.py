"""autoMCStats: which parameters carry the statistical errors of the simulation.

A bin that is worth more events than the threshold gets one normal pull for its total (Barlow and
Beeston, as simplified by Conway). In any other, each process gets a parameter of its own: a gamma
factor if it is itself worth no more than the threshold, and otherwise a normal pull.
"""

from typing import NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.card import BinErrors
from bayesinf.readers.datacard.channels import Channel
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.continuous import Gamma
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.systematics import UNIT_NORMAL

#: Combine's floor under a template, and under the total of a bin that has statistical errors.
FLOOR = 1e-9
MOST_BIN_PARAMETERS = 100_000
#: One simulated event has its content for its error, up to this rounding.
_ONE_EVENT = 0.999


class BinPulls(NamedTuple):
    """The parameter, or None, of each bin and each cell of some channels, and their names."""

    of_bins: list[Parameter | None]
    of_cells: list[Parameter | None]
    factors: list[Parameter | None]
    names: dict[str, list[str]]


def bin_pulls(channels: list[Channel], coefficients: Array) -> BinPulls:
    """`coefficients` scale each template at the starting values, where the choices are made."""
    found, given = BinPulls([], [], [], {}), iter(coefficients)
    for channel in channels:
        scales = np.array([next(given) for _ in channel.processes])
        assert channel.bin_errors is not None
        if not np.isfinite(scales).all():
            raise SpecError(f"a rateParam of {channel.name!r} is not finite at the starting values")
        _add_channel(found, channel, channel.bin_errors, scales)
    return found


def _events(contents: Array, errors: Array) -> Array:
    return np.floor(0.5 + (contents / errors) ** 2)


def _add_channel(found: BinPulls, channel: Channel, setting: BinErrors, scales: Array) -> None:
    templates = [process.template for process in channel.processes if process.template]
    contents = np.maximum([template.contents for template in templates], FLOOR)
    errors = np.array([template.errors for template in templates])
    weights = scales * [setting.includes_signal or not p.is_signal for p in channel.processes]
    error = np.sqrt(weights**2 @ errors**2)
    is_varied = (error > 0) & (setting.threshold >= 0)
    is_sparse = is_varied & (_events(weights @ contents, error) <= setting.threshold)
    events, has_own = _events(contents, errors), is_sparse & (errors > 0)
    is_counted = has_own & (contents >= _ONE_EVENT * errors) & (events <= setting.threshold)
    if has_own.sum() + is_varied.sum() > MOST_BIN_PARAMETERS:
        raise SpecError(f"{channel.name!r} has over {MOST_BIN_PARAMETERS:,} statistical errors")
    names = found.names[channel.name] = []

    def parameter(suffix: str, count: float | None = None) -> Parameter:
        names.append(f"prop_bin{channel.name}_bin{suffix}")
        return Parameter(names[-1], UNIT_NORMAL if count is None else Gamma(count + 1, count))

    for j, is_whole in enumerate(is_varied & ~is_sparse):
        found.of_bins.append(parameter(str(j)) if is_whole else None)
    for (i, j), is_own in np.ndenumerate(has_own):
        suffix, is_factor = f"{j}_{channel.processes[i].name}", is_counted[i, j]
        found.factors.append(parameter(suffix, events[i, j]) if is_factor else None)
        found.of_cells.append(parameter(suffix) if is_own and not is_factor else None)
