"""Each channel of a datacard, as its data and what acts on each of its processes."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.card import BinErrors, Card, Column, Effect, Systematic, is_shape
from bayesinf.readers.datacard.histograms import Histogram, Histograms
from bayesinf.spec.arrays import Array
from bayesinf.spec.expressions.expression import Expression, apply

# Combine's tolerances, each as a share of a total.
_SAME_DATA = 0.005  # Between an observation and its histogram.
_SAME_RATE = 0.01  # Between a rate and its histogram.
_SAME_GAMMA = 0.05  # Between a rate and its gmN line.
_SAME_TOTAL = 1e-3  # A shape that changes the total by less leaves the normalisation alone.
#: In place of a rate or an observation, this means the total of the histogram.
_FROM_HISTOGRAM = -1


class Scaling(NamedTuple):
    """A lognormal factor, by its logarithm at -1 and +1 sigma."""

    pull: Expression
    down: float
    up: float


class Morph(NamedTuple):
    """A template at `scale * pull` = -1 and +1."""

    pull: Expression
    scale: float
    down: Array
    up: Array


@dataclass
class Process:
    """The yield is rate * factors * scalings, and a template shares it out among the bins."""

    name: str
    is_signal: bool
    rate: float
    factors: list[Expression]
    scalings: list[Scaling] = field(default_factory=list)
    template: Histogram | None = None
    morphs: list[Morph] = field(default_factory=list)
    morphs_logarithm: bool = False

    @property
    def factor(self) -> Expression:
        return apply("multiply", 1.0, *self.factors)


class Channel(NamedTuple):
    """A plain count has no `edges`."""

    name: str
    observed: Array
    edges: Array | None
    processes: list[Process]
    bin_errors: BinErrors | None


class Channels:
    """Builds channels from a card, the value of each name, and the strength of each column."""

    def __init__(
        self,
        card: Card,
        histograms: Histograms,
        values: dict[str, Expression],
        strengths: dict[Column, Expression],
    ) -> None:
        self.card, self.histograms, self.values = card, histograms, values
        self.columns, self.factors = defaultdict(list), defaultdict(list)
        self.effects: dict[Column, list[tuple[Systematic, Effect]]] = defaultdict(list)
        for systematic in card.systematics:
            for column, effect in systematic.effects.items():
                self.effects[column].append((systematic, effect))
        for column, rate in card.rates.items():
            # With no events in its sideband, a background has the rate 0 and still counts.
            if rate or any(systematic.kind == "gmN" for systematic, _ in self.effects[column]):
                self.columns[column[0]].append(column)
        for column, strength in strengths.items():
            self.factors[column].append(strength)
        for declaration in card.declarations:
            for column in declaration.columns:
                self.factors[column].append(values[declaration.name])

    def channel(self, name: str) -> Channel:
        data = self._data(name)
        with self.card.at(self.card.lines["rate"]):
            processes = [p for column in self.columns[name] if (p := self._process(column, data))]
            if not processes:
                raise SpecError(f"every rate of the channel {name!r} is 0")
        if data is None:
            return Channel(name, np.array(self.card.observed[name]), None, processes, None)
        return Channel(name, data.contents, data.edges, processes, self.card.bin_errors.get(name))

    def _data(self, channel: str) -> Histogram | None:
        column, stated = (channel, "data_obs"), self.card.observed.get(channel, _FROM_HISTOGRAM)
        data = None
        if shapes := self.histograms.shapes_of(column):
            with self.card.at(shapes.line):
                data = self.histograms.get(shapes, column)
        with self.card.at(self.card.lines.get("observation", self.card.lines["bin"])):
            if data is None and stated < 0:
                raise SpecError(f"{channel!r} has no histograms, so it needs an observation >= 0")
            if data is None or stated == _FROM_HISTOGRAM:
                return data
            if abs((total := data.contents.sum()) - stated) > _SAME_DATA * max(stated, 2):
                raise SpecError(
                    f"the observation of {channel!r} is {stated:g}, but {data.where} holds "
                    f"{total:g}; write -1 to take that"
                )
        return data

    def _process(self, column: Column, data: Histogram | None) -> Process | None:
        channel, name = column
        rate, shapes = self.card.rates[column], self.histograms.shapes_of(column)
        process = Process(name, name in self.card.signals, rate, self.factors[column])
        if (shapes is None) != (data is None) or (shapes is None and rate == _FROM_HISTOGRAM):
            missing = "data_obs" if shapes else name
            raise SpecError(f"the channel {channel!r} needs a shapes line for {missing!r}")
        if shapes and data:
            with self.card.at(shapes.line):
                process.template = template = self.histograms.get(shapes, column)
                template.require_like(data)
            if rate == _FROM_HISTOGRAM and not template.contents.any():
                return None
            process.rate = self._rate(column, template)
        kinds, has_count = set(), False
        for systematic, effect in self.effects[column]:
            with self.card.at(systematic.line):
                if systematic.kind == "gmN" and has_count:
                    raise SpecError(f"{name!r} in {channel!r} has a gmN already")
                has_count |= systematic.kind == "gmN"
                if self._morph(process, column, systematic, effect):
                    kinds.add(systematic.kind.startswith("shapeN"))
                    if len(kinds) > 1:
                        raise SpecError(f"{name!r} in {channel!r} has both shape and shapeN lines")
                else:
                    self._scale(process, channel, systematic, effect)
        process.morphs_logarithm = True in kinds
        return process

    def _rate(self, column: Column, template: Histogram) -> float:
        stated, total = self.card.rates[column], float(template.contents.sum())
        has_bin_errors = column[0] in self.card.bin_errors
        if total == 0 or (total < 0 and has_bin_errors):
            raise SpecError(f"{template.where} has the total {total:g}; set its rate to 0")
        if stated not in (0, _FROM_HISTOGRAM) and abs(total - stated) > _SAME_RATE * max(1, stated):
            raise SpecError(
                f"the rate of {column[1]!r} in {column[0]!r} is {stated:g}, but {template.where} "
                f"holds {total:g}; write -1 to take that"
            )
        return total if stated == _FROM_HISTOGRAM or (has_bin_errors and stated) else stated

    def _scale(self, process: Process, channel: str, line: Systematic, effect: Effect) -> None:
        value = self.values[line.name]
        if line.kind == "gmN":
            count, scale = line.arguments[0], effect.value
            if abs(count * scale - process.rate) > max(_SAME_GAMMA * max(process.rate, 1), scale):
                raise SpecError(
                    f"{count:g} events times {scale:g} is not the rate of {process.name!r} in "
                    f"{channel!r}, {process.rate:g}"
                )
            is_histograms_own = count and process.template and channel in self.card.bin_errors
            process.rate = process.rate / count if is_histograms_own else scale
            process.factors.append(value)
        elif line.kind == "gmM":
            process.factors.append(value)
        elif line.kind in ("trG", "unif"):
            process.factors.append(1 + effect.value * value)
        elif effect.sides != (1, 1):
            up = np.log(effect.value)
            down = -up if effect.down is None else np.log(effect.down)
            process.scalings.append(Scaling(value, down, up))

    def _morph(self, process: Process, column: Column, line: Systematic, effect: Effect) -> bool:
        """Add the templates of a systematic, if it is one of shape."""
        if not is_shape(line.kind):
            return False
        shapes, nominal = self.histograms.shapes_of(column), process.template
        if line.kind.endswith("?") and not (
            shapes and self.histograms.find(shapes, column, effect.template + "Up")
        ):
            return False
        if shapes is None or nominal is None:
            raise SpecError(f"{line.name!r} is a shape, but {column[0]!r} has no histograms")
        if effect.down is not None:
            raise SpecError(
                f"{line.name!r} has histograms for {column[1]!r}, so it takes one number"
            )
        sides = [self.histograms.get(shapes, column, effect.template + s) for s in ("Down", "Up")]
        for side in sides:
            side.require_like(nominal)
        down, up = (side.contents for side in sides)
        pull, setting = self.values[line.name], self.card.bin_errors.get(column[0])
        if setting is None or setting.splits_normalisation:
            ratios = np.array([down.sum(), up.sum()]) / nominal.contents.sum()
            if not (ratios > 0).all():
                raise SpecError(f"{sides[ratios.argmin()].where} must have a positive total")
            down, up = down / ratios[0], up / ratios[1]
            if np.abs(ratios - 1).max() >= _SAME_TOTAL:
                process.scalings.append(Scaling(pull, *effect.value * np.log(ratios)))
        process.morphs.append(Morph(pull, effect.value, down, up))
        return True
