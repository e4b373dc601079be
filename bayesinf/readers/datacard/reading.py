"""From a datacard to a model."""

from collections.abc import Mapping
from contextlib import ExitStack
from numbers import Real
from typing import Any

import numpy as np

from bayesinf.errors import SpecError
from bayesinf.readers.datacard.card import Card, Column, is_number, number
from bayesinf.readers.datacard.channels import Channel, Channels
from bayesinf.readers.datacard.edits import matcher
from bayesinf.readers.datacard.expectations import Expectation, expectations_of
from bayesinf.readers.datacard.histograms import Histograms
from bayesinf.readers.datacard.parameters import parameters_of
from bayesinf.readers.datacard.parsing import parse
from bayesinf.readers.documents import brief
from bayesinf.readers.files import as_path
from bayesinf.spec.annotations import BIN_GROUP, Annotations
from bayesinf.spec.arrays import Reading, check_name
from bayesinf.spec.axes import binned
from bayesinf.spec.expressions.expression import Constant
from bayesinf.spec.model import Model, assemble
from bayesinf.spec.observations.counts import Counts


@np.errstate(all="ignore")  # What overflows is refused by the checks on the result.
def read_datacard(path: Any, mass: Any = None, signals: Mapping[str, Any] | None = None) -> Model:
    """The model of a CMS Combine datacard, of counts or of ROOT histograms.

    Constraints become priors, under Combine's names. The signal strength `r` is flat from 0.

    Args:
        path: The card. The ROOT files that it names are looked for beside it.
        mass: The value of `$MASS` in the names of histograms, and of `MH` in formulas.
        signals: Several strengths, as `{"ggH.*": "r_ggH", "qqH.*": "r_qqH"}`. Each key is a regular
            expression for signal processes, or for "channel/process". Each value is a name or a
            fixed number. A signal that no key matches keeps its rate.
    """
    card, mass = parse(path), _mass_text(mass)
    scales = _strengths(card, signals)
    strengths = list(dict.fromkeys(s for s in scales.values() if isinstance(s, str)))
    parameters = parameters_of(card, strengths, float(mass) if mass and is_number(mass) else None)
    values = parameters.values
    with ExitStack() as stack:
        histograms = Histograms(card, as_path(path).parent, mass, stack)
        by_column = {k: values[s] if isinstance(s, str) else Constant(s) for k, s in scales.items()}
        builder = Channels(card, histograms, values, by_column)
        channels = [builder.channel(name) for name in card.channels]
    _require_histograms_for_bin_errors(card, channels)
    with card.at(card.lines["rate"]):
        expectations = expectations_of(channels, parameters)
        observations = [_counts(c, expectations[c.name], c.name in values) for c in channels]
    of_bins = [name for found in expectations.values() for name in found.bin_parameters]
    annotations = Annotations(
        starts={name: np.array(parameters.starts[name]) for name in sorted(parameters.free)},
        fit_ranges=parameters.fit_ranges,
        groups={k: tuple(names) for k, names in ({BIN_GROUP: of_bins} | card.groups).items()},
    )
    fixed = {name: values[name] for name in parameters.starts if isinstance(values[name], Constant)}
    return assemble(observations, {}, next(iter(strengths), None), fixed, annotations)


def _mass_text(mass: Any) -> str | None:
    """As Combine writes it into a name: 125 for 125.0."""
    if mass is None or isinstance(mass, str):
        return mass
    if not isinstance(mass, Real) or isinstance(mass, bool):
        raise SpecError(f"the mass must be a plain number, not {brief(mass)}")
    return str(number(str(mass), "the mass")).removesuffix(".0")


def _strengths(card: Card, signals: Any) -> dict[Column, str | float]:
    """What scales each column of a signal, in the order of `signals`."""
    columns = [column for column in card.rates if column[1] in card.signals]
    if signals is None:
        return dict.fromkeys(columns, "r")
    if not isinstance(signals, Mapping) or not all(isinstance(key, str) for key in signals):
        raise SpecError("signals must map patterns to names, as in {'ggH.*': 'r_ggH'}")
    found: dict[Column, str | float] = {}
    for pattern, given in signals.items():
        what, matches = f"the strength of {pattern!r}", matcher(pattern)
        strength = number(str(given), what) if isinstance(given, Real) else check_name(given, what)
        chosen = [c for c in columns if matches("/".join(c) if "/" in pattern else c[1])]
        if not chosen:
            raise SpecError(
                f"{pattern!r} matches none of the signals {brief(sorted(card.signals))}"
            )
        for column in chosen:
            if found.setdefault(column, strength) != strength:
                raise SpecError(
                    f"signals gives {column[1]!r} both {found[column]!r} and {strength!r}; "
                    "make the patterns distinct"
                )
    return found


def _require_histograms_for_bin_errors(card: Card, channels: list[Channel]) -> None:
    honoured = {channel.bin_errors for channel in channels}
    for setting in card.bin_errors.values():
        if setting not in honoured:
            with card.at(setting.line):
                raise SpecError("autoMCStats needs histograms; for a count, write a gmN line")


def _counts(channel: Channel, expectation: Expectation, is_name_taken: bool) -> Counts:
    name, edges = channel.name + " (channel)" * is_name_taken, channel.edges
    observed = Reading(channel.observed, axes=() if edges is None else (binned(edges),))
    factors = tuple(process.factor for process in channel.processes)
    # The total has the value of the processes' sum, and a far smaller graph.
    counts = Counts(name, observed, expectation.processes)
    return counts.replace(expected=expectation.total, process_factors=factors)
