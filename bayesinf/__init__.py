"""Bayesian intervals, limits and odds for experimental physics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesinf.collector import paused
from bayesinf.errors import BayesinfError, ConvergenceError, ImproperError, SpecError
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
from bayesinf.spec.expression import Expression
from bayesinf.spec.model import Model, average
from bayesinf.spec.observations.base import Likelihood
from bayesinf.spec.observations.counting import Categories, Counts, Trials
from bayesinf.spec.observations.curve import Curve
from bayesinf.spec.observations.events import Events
from bayesinf.spec.observations.measurements import Measurements
from bayesinf.spec.parameter import Parameter
from bayesinf.spec.quadrature import integral
from bayesinf.spec.shaping import take
from bayesinf.spec.systematics import Normalisation, Offset
from bayesinf.spec.templates import Template

if TYPE_CHECKING:
    from bayesinf import frequentist
    from bayesinf.compiler.density import log_density
    from bayesinf.readers.hepdata import read_hepdata
    from bayesinf.readers.histfactory import read_histfactory, read_patchset
    from bayesinf.results.comparison import compare, update
    from bayesinf.results.fit import Fit, fit
    from bayesinf.results.marginal import Marginal
    from bayesinf.results.odds import Odds, odds
    from bayesinf.results.propagation import propagate
    from bayesinf.results.pymc_export import to_pymc
    from bayesinf.results.saving import load
    from bayesinf.studies.ensembles import bootstrap, coverage, ensemble, expected_limits, scan
    from bayesinf.studies.plots import plot_coverage, plot_limits
    from bayesinf.studies.toys import asimov, simulate

__version__ = "0.1.0"

# The sampler and its libraries take seconds to import, so they wait until they are used.
_LAZY = {
    "compiler.density": ["log_density"],
    "results.pymc_export": ["to_pymc"],
    "readers.hepdata": ["read_hepdata"],
    "readers.histfactory": ["read_histfactory", "read_patchset"],
    "results.comparison": ["compare", "update"],
    "results.propagation": ["propagate"],
    "results.fit": ["Fit", "fit"],
    "results.marginal": ["Marginal"],
    "studies.ensembles": ["bootstrap", "coverage", "ensemble", "expected_limits", "scan"],
    "results.saving": ["load"],
    "studies.plots": ["plot_coverage", "plot_limits"],
    "studies.toys": ["asimov", "simulate"],
    "results.odds": ["Odds", "odds"],
}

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
    if name == "frequentist":
        return import_module(f"{__name__}.{name}")
    for module, names in _LAZY.items():
        if name in names:
            with paused():
                return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
