"""Bayesian intervals, limits and odds for experimental physics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesinf.collector import paused
from bayesinf.release import __version__ as __version__

if TYPE_CHECKING:
    from bayesinf import frequentist
    from bayesinf.compiler.density import log_density
    from bayesinf.errors import BayesinfError, ConvergenceError, ImproperError, SpecError
    from bayesinf.readers.hepdata import read_hepdata
    from bayesinf.readers.histfactory import read_histfactory, read_patchset
    from bayesinf.results.comparison import compare, update
    from bayesinf.results.fit import Fit, fit
    from bayesinf.results.marginal import Marginal
    from bayesinf.results.odds import Odds, odds
    from bayesinf.results.propagation import propagate
    from bayesinf.results.pymc_export import to_pymc
    from bayesinf.results.saving import load
    from bayesinf.spec.distributions.continuous import (
        Beta,
        Cauchy,
        Exponential,
        Gamma,
        LogNormal,
        Normal,
        Sideband,
        StudentT,
    )
    from bayesinf.spec.distributions.discrete import Discrete
    from bayesinf.spec.distributions.flat import Flat, LogUniform, PowerLaw, Uniform
    from bayesinf.spec.distributions.maxent import MaxEnt
    from bayesinf.spec.distributions.population import Population
    from bayesinf.spec.distributions.shapes import Bernstein, CrystalBall, Shape, Voigt
    from bayesinf.spec.distributions.tabulated import Histogram, Tabulated
    from bayesinf.spec.distributions.vectors import Dirichlet, MultivariateNormal
    from bayesinf.spec.error_models import Asymmetric, AtLeast, Covariance, ErrorOnError, Outliers
    from bayesinf.spec.expressions.expression import Expression
    from bayesinf.spec.expressions.quadrature import integral
    from bayesinf.spec.expressions.shaping import take
    from bayesinf.spec.model import Model, average
    from bayesinf.spec.observations.base import Likelihood
    from bayesinf.spec.observations.counting import Categories, Counts, Trials
    from bayesinf.spec.observations.curve import Curve
    from bayesinf.spec.observations.events import Events
    from bayesinf.spec.observations.measurements import Measurements
    from bayesinf.spec.parameter import Parameter
    from bayesinf.spec.systematics import Normalisation, Offset
    from bayesinf.spec.templates import Template
    from bayesinf.studies.ensembles import bootstrap, coverage, ensemble, expected_limits, scan
    from bayesinf.studies.plots import plot_coverage, plot_limits
    from bayesinf.studies.toys import asimov, simulate

# Each name is imported when it is first used, since the sampler's libraries take a second.
_HOMES = {
    "compiler.density": "log_density",
    "errors": "BayesinfError ConvergenceError ImproperError SpecError",
    "readers.hepdata": "read_hepdata",
    "readers.histfactory": "read_histfactory read_patchset",
    "results.comparison": "compare update",
    "results.fit": "Fit fit",
    "results.marginal": "Marginal",
    "results.odds": "Odds odds",
    "results.propagation": "propagate",
    "results.pymc_export": "to_pymc",
    "results.saving": "load",
    "spec.distributions.continuous": "Beta Cauchy Exponential Gamma LogNormal Normal Sideband "
    "StudentT",
    "spec.distributions.discrete": "Discrete",
    "spec.distributions.flat": "Flat LogUniform PowerLaw Uniform",
    "spec.distributions.maxent": "MaxEnt",
    "spec.distributions.population": "Population",
    "spec.distributions.shapes": "Bernstein CrystalBall Shape Voigt",
    "spec.distributions.tabulated": "Histogram Tabulated",
    "spec.distributions.vectors": "Dirichlet MultivariateNormal",
    "spec.error_models": "Asymmetric AtLeast Covariance ErrorOnError Outliers",
    "spec.expressions.expression": "Expression",
    "spec.model": "Model average",
    "spec.observations.base": "Likelihood",
    "spec.observations.counting": "Categories Counts Trials",
    "spec.observations.curve": "Curve",
    "spec.observations.events": "Events",
    "spec.observations.measurements": "Measurements",
    "spec.parameter": "Parameter",
    "spec.expressions.quadrature": "integral",
    "spec.expressions.shaping": "take",
    "spec.systematics": "Normalisation Offset",
    "spec.templates": "Template",
    "studies.ensembles": "bootstrap coverage ensemble expected_limits scan",
    "studies.plots": "plot_coverage plot_limits",
    "studies.toys": "asimov simulate",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}

__all__ = [
    "Asymmetric",
    "AtLeast",
    "BayesinfError",
    "Bernstein",
    "Beta",
    "Categories",
    "Cauchy",
    "ConvergenceError",
    "Counts",
    "Covariance",
    "CrystalBall",
    "Curve",
    "Dirichlet",
    "Discrete",
    "ErrorOnError",
    "Events",
    "Exponential",
    "Expression",
    "Fit",
    "Flat",
    "Gamma",
    "Histogram",
    "ImproperError",
    "Likelihood",
    "LogNormal",
    "LogUniform",
    "Marginal",
    "MaxEnt",
    "Measurements",
    "Model",
    "MultivariateNormal",
    "Normal",
    "Normalisation",
    "Odds",
    "Offset",
    "Outliers",
    "Parameter",
    "Population",
    "PowerLaw",
    "Shape",
    "Sideband",
    "SpecError",
    "StudentT",
    "Tabulated",
    "Template",
    "Trials",
    "Uniform",
    "Voigt",
    "asimov",
    "average",
    "bootstrap",
    "compare",
    "coverage",
    "ensemble",
    "expected_limits",
    "fit",
    "frequentist",
    "integral",
    "load",
    "log_density",
    "odds",
    "plot_coverage",
    "plot_limits",
    "propagate",
    "read_hepdata",
    "read_histfactory",
    "read_patchset",
    "scan",
    "simulate",
    "take",
    "to_pymc",
    "update",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with paused():
        module = import_module(f"{__name__}.{_HOME_OF.get(name, name)}")
    return globals().setdefault(name, getattr(module, name) if name in _HOME_OF else module)


def __dir__() -> list[str]:
    return __all__
