"""The expected counts of a datacard's channels, with Combine's interpolations.

A template moves with a pull as in HistFactory's code 4p, and so does the logarithm of a lognormal
factor, but with its smooth part within half a sigma.

Channels with histograms are computed together in blocks, so that the size of the graph does not
grow with the number of processes. A cell is one bin of one process.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.bin_errors import FLOOR, BinPulls, bin_pulls
from bayesinf.readers.datacard.channels import Channel, Process, Scaling
from bayesinf.readers.datacard.parameters import Parameters, at_start
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Constant, Expression, apply
from bayesinf.spec.expressions.formulas import smooth_abs
from bayesinf.spec.expressions.shaping import concatenate, gather, stack
from bayesinf.spec.templates import in_bins

#: A lognormal factor is smoothed within 1 / this many sigmas.
_STRETCH = 2.0
#: The most cells times sources in a block. Beyond it, the zeros of its matrix cost more than
#: another block does.
_BLOCK_SIZE = 200_000
#: A channel is never split between blocks, so one alone may be this large.
MOST_CHANNEL_SIZE = 20_000_000


class Expectation(NamedTuple):
    """A channel's total, the processes that add up to it, and the names of its bins' own pulls."""

    total: Expression
    processes: dict[str, Expression]
    bin_parameters: Sequence[str] = ()


def expectations_of(channels: list[Channel], parameters: Parameters) -> dict[str, Expectation]:
    found = {channel.name: _count(channel) for channel in channels if channel.edges is None}
    for has_bin_errors in False, True:
        alike = [
            c for c in channels if c.name not in found and bool(c.bin_errors) == has_bin_errors
        ]
        for block in _blocks(alike):
            found |= _block(block, parameters)
    return found


def _count(channel: Channel) -> Expectation:
    processes = {
        process.name: apply(
            "multiply", process.rate, *process.factors, *map(_factor, process.scalings)
        )
        for process in channel.processes
    }
    return Expectation(apply("add", *processes.values()), processes)


def _factor(scaling: Scaling) -> Expression:
    pull, down, up = scaling
    if down == -up:
        return apply("normalisation", pull, np.exp(up))
    return np.exp(apply("offset_two_sided", _STRETCH * pull, up / _STRETCH, down / _STRETCH))


def _blocks(channels: list[Channel]) -> Iterator[list[Channel]]:
    block: list[Channel] = []
    cells, sources = 0, set[Any]()
    for channel in channels:
        more = len(channel.observed) * len(channel.processes)
        own = {(m.pull.digest, m.scale / _width(p)) for p in channel.processes for m in p.morphs}
        own |= {(s.pull.digest, 0.0) for p in channel.processes for s in p.scalings}
        if more * len(own) > MOST_CHANNEL_SIZE:
            raise SpecError(
                f"the channel {channel.name!r} is over the limit of {MOST_CHANNEL_SIZE:,} bins "
                "times processes times systematics"
            )
        if block and (cells + more) * len(sources | own) > _BLOCK_SIZE:
            yield block
            block, cells, sources = [], 0, set()
        block.append(channel)
        cells, sources = cells + more, sources | own
    if block:
        yield block


def _width(process: Process) -> float:
    """Templates are smoothed up to the nearest one that was given, and at most to 1."""
    return min([1.0, *(morph.scale for morph in process.morphs)])


class _Shifts:
    """The sum of many two-sided offsets, as one matrix times the pulls and their smooth sizes."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.columns: dict[tuple[bytes, float], tuple[Expression, Array]] = {}

    def add(self, rows: Any, pull: Expression, stretch: float, down: Any, up: Any) -> None:
        """Add the offset that is `down` and `up` where `stretch * pull` is -1 and +1."""
        if (key := (pull.digest, stretch)) not in self.columns:
            self.columns[key] = pull, np.zeros((2, self.length))
        odd, even = self.columns[key][1]
        odd[rows] += (up - down) / 2
        even[rows] += (up + down) / 2

    def total(self) -> Expression:
        if not self.columns:
            return Constant(np.zeros(self.length))
        pulls, parts = zip(*self.columns.values(), strict=True)
        stretched = stack(pulls) * np.array([stretch for _, stretch in self.columns])
        matrix = np.transpose(parts, (2, 1, 0)).reshape(self.length, -1)
        _require_finite(matrix)
        return apply("matvec", matrix, concatenate([stretched, smooth_abs(stretched)]))


def _require_finite(numbers: Array) -> None:
    if not np.isfinite(numbers).all():
        raise SpecError("the histograms or their variations are so large that they overflow")


def _block(channels: list[Channel], parameters: Parameters) -> dict[str, Expectation]:
    processes = [process for channel in channels for process in channel.processes]
    lengths = [len(channel.observed) for channel in channels for _ in channel.processes]
    owner = np.repeat(np.arange(len(processes)), lengths)
    cells_of = np.split(np.arange(len(owner)), np.cumsum(lengths)[:-1])
    starts = np.cumsum([0, *(len(channel.observed) for channel in channels)])
    bins_of = [np.arange(start, end) for start, end in pairwise(starts)]
    pairs = zip(channels, bins_of, strict=True)
    bin_of = np.concatenate([bins for channel, bins in pairs for _ in channel.processes])
    histograms = [process.template for process in processes if process.template]
    contents = np.concatenate([histogram.contents for histogram in histograms])
    sums = np.bincount(owner, contents)
    factors = [process.factor for process in processes]
    rates = np.array([process.rate for process in processes])
    yields = _stacked(factors) * _scalings(processes)

    if channels[0].bin_errors is None:
        templates = _templates(processes, cells_of, contents, sums[owner])
        cells = templates * gather(rates * yields / _summed(templates, owner), owner)
        totals, pulls = _summed(cells, bin_of), None
    else:
        # Here Combine leaves the templates in events, and does not normalise them again.
        coefficients = gather(rates / sums * yields, owner)
        templates = _templates(processes, cells_of, contents, np.ones(len(owner)))
        errors = np.concatenate([histogram.errors for histogram in histograms])
        at_first = rates / sums * [at_start(factor, parameters) for factor in factors]
        pulls = bin_pulls(channels, at_first)
        totals, cells = _with_bin_errors(pulls, coefficients, templates, errors, bin_of)

    found, rows = {}, iter(cells_of)
    for channel, bins in zip(channels, bins_of, strict=True):
        named = {process.name: gather(cells, next(rows)) for process in channel.processes}
        own = pulls.names[channel.name] if pulls else ()
        found[channel.name] = Expectation(gather(totals, bins), named, own)
    return found


def _stacked(values: list[Expression]) -> Expression:
    """As `stack`, with each distinct value computed once."""
    distinct = {value.digest: value for value in values}
    place = {digest: i for i, digest in enumerate(distinct)}
    return gather(stack(list(distinct.values())), np.array([place[v.digest] for v in values]))


def _summed(values: Expression, segments: Array) -> Expression:
    start = np.zeros(segments.max() + 1)
    return apply("segment_sum", values, Constant(segments, index=True), start)


def _scalings(processes: list[Process]) -> Expression:
    logs = _Shifts(len(processes))
    for i, process in enumerate(processes):
        for pull, down, up in process.scalings:
            logs.add(i, pull, _STRETCH, down / _STRETCH, up / _STRETCH)
    return np.exp(logs.total())


def _templates(
    processes: list[Process], cells_of: list[Array], contents: Array, units: Array
) -> Expression:
    """The cells as the pulls have moved them, in the given units, and kept above the floor."""
    nominal = contents / units
    _require_finite(nominal)
    shifts, logs = _Shifts(len(nominal)), _Shifts(len(nominal))
    for process, cells in zip(processes, cells_of, strict=True):
        width = _width(process)
        for morph in process.morphs:
            sides, centre = np.array([morph.down, morph.up]) / units[cells], nominal[cells]
            if process.morphs_logarithm:
                changes = np.log(np.where((sides > 0) & (centre > 0), sides / centre, 1))
            else:
                changes = sides - centre
            target = logs if process.morphs_logarithm else shifts
            target.add(cells, morph.pull, morph.scale / width, *width * changes)
    return np.maximum(nominal * np.exp(logs.total()) + shifts.total(), FLOOR)


def _with_bin_errors(
    pulls: BinPulls, coefficients: Expression, templates: Expression, errors: Array, bin_of: Array
) -> tuple[Expression, Expression]:
    """The totals and the cells. A cell takes its share of the variance from its bin's pull."""

    def placed(parameters: Sequence[Expression | None], otherwise: float) -> Expression:
        if not (given := [parameter for parameter in parameters if parameter is not None]):
            return Constant(otherwise)
        return in_bins(np.array([p is not None for p in parameters]), stack(given), otherwise)

    varied = templates * placed(pulls.factors, 1) + errors * placed(pulls.of_cells, 0)
    cells = coefficients * varied
    variances = (coefficients * errors) ** 2 + FLOOR**2  # The root of 0 would have no gradient.
    plain, variance = _summed(cells, bin_of), _summed(variances, bin_of)
    totals = np.maximum(plain + placed(pulls.of_bins, 0) * np.sqrt(variance), FLOOR)
    return totals, cells + variances * gather((totals - plain) / variance, bin_of)
