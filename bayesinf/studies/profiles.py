"""The profile likelihood and asymptotic CLs: cross-checks of a posterior.

(Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727.)
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtri

from bayesinf.compiler.density import log_likelihood, log_prior
from bayesinf.compiler.plan import Choices, Plan
from bayesinf.compiler.rewrites.base import Rewritten, fresh_name
from bayesinf.compiler.rewrites.empty_bins import soften_empty_bins
from bayesinf.compiler.rewrites.reparametrise import decorrelate
from bayesinf.errors import ConvergenceError, SpecError
from bayesinf.fitting import refusals
from bayesinf.fitting.grids import finer_choices
from bayesinf.fitting.stages import MOST_PLANS, unsettled
from bayesinf.fitting.target import target_of
from bayesinf.inference.search.profile import AgainstWall, NoMaximum, Profiler
from bayesinf.inference.search.survey import survey
from bayesinf.inference.target import quietly
from bayesinf.report import rounding
from bayesinf.results.estimate import ONE_SIGMA, check_level
from bayesinf.spec.arrays import Array
from bayesinf.spec.distributions.flat import Flat
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.model import Model
from bayesinf.spec.observations.base import Likelihood
from bayesinf.studies import auxiliary
from bayesinf.studies.arguments import asymptotic_band, band_of, scalar_name

# The search is random, and what it finds should not be, so it has a seed of its own.
_SEED = 0
# The end of an interval is found to this share of its distance from the best fit.
_PRECISION = 1e-4
# A profile that has not crossed its level this many sigmas out never does.
_FARTHEST = 1e12
# Two heights of ln L that differ by less than this are the same, to a climber that met a kink.
_SAME_HEIGHT = 0.01
# Stands for the infinite rise of -2 ln L beyond a wall, which a root finder could not use.
_WALL = 1e6
_PLOTTED_POINTS, _PLOTTED_SIGMAS = 41, 3.0


class _Scan:
    """-2 ln L of one parameter, above its least, with all the others at their best."""

    def __init__(self, likelihood: Model, name: str) -> None:
        if likelihood.parameters[name].prior.circle:
            raise SpecError(
                f"a profile runs along a line, and {name!r} is an angle; with .with_priors, give "
                "it a bi.Uniform over the one turn that has its best value near the middle"
            )
        self.name, choices = name, Choices()
        for _ in range(MOST_PLANS):
            rewrites = choices.condensing, self._independent, choices.unrolling, soften_empty_bins
            self.plan = Plan(likelihood, choices, rewrites)
            target = target_of(self.plan, analysed=self.plan.unsummed)
            # A likelihood needs a maximum, and no finite integral.
            priors = replace(target.priors, improper=target.priors.improper & False)
            with self._searching():
                found = survey(replace(target, priors=priors), np.random.default_rng(_SEED))
                self.profiler = Profiler(found, int(self.plan.layout.positions[name]))
            if (finer := finer_choices(self.plan, self.profiler.at(self.best)[1][None])) is None:
                return
            choices = finer
        raise unsettled()

    def _independent(self, model: Model) -> Rewritten:
        """Correlated sources change coordinates, unless one of them is to be held."""
        if self.name not in (joint := model.correlated.names):
            return decorrelate(model)
        term = Likelihood(fresh_name(model, "sources"), log_prior(model, joint))
        model = model.with_observations([*model.observations.values(), term], {})
        return model.with_priors(dict.fromkeys(joint, Flat())), []

    @contextmanager
    def _searching(self) -> Iterator[None]:
        try:
            with quietly(), refusals.in_the_models_words(self.plan):
                yield
        except NoMaximum:
            raise self._no_maximum() from None
        except AgainstWall as error:
            raise SpecError(
                f"the profile of {self.name!r} runs into a wall, along which it cannot be "
                f"maximised. {' '.join(refusals.walls(self.plan, error.beyond))}"
            ) from None

    def _no_maximum(self) -> ConvergenceError:
        return ConvergenceError(
            f"the profile of {self.name!r} finds no highest point of the likelihood. Bound or fix "
            "the parameters that the data leave free, and keep fitted widths away from 0"
        )

    @property
    def best(self) -> float:
        return self.profiler.peaks[0]

    def rise(self, value: float) -> float:
        with self._searching():
            fall = self.profiler.top - self.profiler.at(value)[0]
        if fall < -_SAME_HEIGHT:
            raise self._no_maximum()
        return max(2 * fall, 0.0)

    def point(self, value: float) -> dict[str, Array]:
        """All the parameters, at their best for this value."""
        with self._searching():
            values = self.plan.values(self.profiler.at(value)[1][None], _SEED)
        return {name: values[name][0] for name in values}

    def end(self, excess: Callable[[float], float], side: int, step: float = 1.0) -> float:
        """Where `excess` turns positive beyond the last peak on one side; or else the bound."""
        peaks, bound = self.profiler.peaks, self.profiler.bounds[side > 0]
        outwards = sorted(peaks, key=lambda value: -side * value)
        inner = start = next((value for value in outwards if excess(value) < 0), self.best)
        while inner != bound and step < _FARTHEST:
            outer = float(np.clip(start + side * step * self.profiler.sigma, *self.profiler.bounds))
            if excess(outer) > 0:
                scale = min(abs(outer - start), self.profiler.sigma)
                return float(brentq(excess, inner, outer, xtol=_PRECISION * scale))
            inner, step = outer, 2 * step
        return bound

    def end_at(self, sigmas: float, side: int) -> float:
        # The root of the rise is nearly straight, so a few points find where it crosses.
        return self.end(
            lambda value: np.sqrt(min(self.rise(value), _WALL)) - sigmas, side, 1.2 * sigmas
        )


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The likelihood of one parameter, maximised over all the others."""

    _scan: _Scan

    @property
    def best(self) -> float:
        """The value with the highest likelihood, within the bounds of the prior."""
        return self._scan.best

    def interval(self, level: float = ONE_SIGMA) -> tuple[float, float]:
        """The outermost values at which -2 ln L has risen by Wilks's amount, or else the bounds."""
        sigmas = float(-ndtri((1 - check_level(level)) / 2))
        return self._scan.end_at(sigmas, -1), self._scan.end_at(sigmas, 1)

    @property
    def significance(self) -> float:
        """That of an excess over 0, in sigmas: the root of q0. A deficit has none."""
        scan, (lower, upper) = self._scan, self._scan.profiler.bounds
        if not lower <= 0 <= upper:
            raise SpecError(
                f"a significance compares with {scan.name} = 0, which its prior leaves out; "
                "widen that with .with_priors"
            )
        rise = scan.rise(0.0) if scan.best > 0 else 0.0
        return float(np.sqrt(rise))

    def plot(self, ax: Any = None) -> Any:
        """-2 ln L above its least, out to three sigma, as a matplotlib figure."""
        from bayesinf.report.figures import canvas, studies

        scan = self._scan
        ends = np.array([scan.end_at(_PLOTTED_SIGMAS, side) for side in (-1, 1)])
        ends = np.where(np.isinf(ends), scan.best + np.sign(ends) * 10 * scan.profiler.sigma, ends)
        peaks = np.clip(scan.profiler.peaks, *ends)
        values = np.union1d(np.linspace(*ends, _PLOTTED_POINTS), peaks)
        parameter = scan.plan.plain.parameters[scan.name]
        label = canvas.with_unit(parameter.label or scan.name, parameter.unit)
        return studies.profile(values, np.array([scan.rise(v) for v in values]), label, ax)

    def __repr__(self) -> str:
        lower, upper = self.interval()
        value: Any = f"{self.best:.4g}, from {lower:.4g} to {upper:.4g}"
        if -np.inf < lower < self.best < upper < np.inf:
            value = rounding.Rounded.of(self.best, upper - self.best, self.best - lower)
        return f"{self._scan.name} = {value} (profile likelihood, 68 %)"


def profile(model: Model, name: Any) -> Profile:
    """The profile likelihood: `.best`, `.interval(level)`, `.significance` and `.plot()`.

    Normal, lognormal and gamma priors count as auxiliary measurements, and flat ones as bounds.
    Any other is refused.
    """
    name = scalar_name(model, name)
    return Profile(_Scan(auxiliary.as_likelihood(model), name))


@dataclass(frozen=True, eq=False, repr=False)
class CLsLimit:
    """Upper limits by asymptotic CLs.

    Attributes:
        observed: That of the data.
        expected: Those of background alone, indexed from -2 to 2 sigma.
    """

    observed: float
    expected: pd.Series

    def __repr__(self) -> str:
        band = ", ".join(f"{limit:.4g}" for limit in self.expected)
        return (
            f"{self.expected.name} < {self.observed:.4g} at {100 * self.expected.attrs['level']:g}"
            f" % (asymptotic CLs); expected from -2 to 2 sigma: {band}"
        )


def cls_limit(model: Model, name: Any, level: float = 0.95) -> CLsLimit:
    """The upper limit by asymptotic CLs with q-tilde: `.observed`, and the band `.expected`.

    Priors count as in `profile`. That of `name` must be flat, and is taken from 0 with no upper
    end. The Asimov data, and the auxiliary measurements with them, are those of the best fit at 0.
    """
    name, size = scalar_name(model, name), 1 - check_level(level)
    likelihood = auxiliary.as_likelihood(_from_zero(model, name))
    data = _Scan(likelihood, name)
    asimov = _asimov(likelihood, data)

    def shortfall(value: float) -> float:
        """ln(size / CLs), which turns positive at the limit."""
        q = min(data.rise(value), _WALL) if value > data.best else 0.0
        if (a := np.sqrt(min(asimov.rise(value), _WALL))) == 0:
            return float(np.log(size))
        z = np.sqrt(q) if q <= a**2 else (q + a**2) / (2 * a)
        return float(np.log(size) - log_ndtr(-z) + log_ndtr(a - z))

    band = [asimov.end_at(sigmas, 1) for sigmas in asymptotic_band(level)]
    return CLsLimit(data.end(shortfall, 1, 2.0), band_of(model, name, level, band))


def _from_zero(model: Model, name: str) -> Model:
    parameter = model.parameters[name]
    lower, upper = parameter.prior.support
    if not (auxiliary.is_flat(parameter) and parameter.prior.is_numeric) or not (
        float(lower) <= 0 < float(upper)
    ):
        raise SpecError(
            f"CLs needs a signal strength that is free from 0 up, but {name!r} has the prior "
            f"{parameter.prior.brief(60)}; give .with_priors({{{name!r}: bi.Flat(0)}})"
        )
    return model.with_priors({name: Flat(0)})


def _asimov(likelihood: Model, data: _Scan) -> _Scan:
    if data.rise(0.0) == np.inf:
        raise SpecError(
            f"CLs compares with {data.name} = 0, where these data are impossible; add a background"
        )
    truth = data.point(0.0)
    scan = _Scan(auxiliary.recentred(likelihood, truth), data.name)
    of_data = log_likelihood(soften_empty_bins(scan.plan.settled)[0])
    if evaluate_at(of_data, scan.point(scan.best)) > evaluate_at(of_data, truth) + _SAME_HEIGHT:
        raise SpecError(
            "asymptotic CLs needs expected data whose best fit is their truth, and a fitted error "
            "or scatter spoils that; give it a value with .fix"
        )
    return scan
