"""A fit: the posterior of a model, and all that can be asked of it.

Methods import what answers them, so that a number never waits for pandas or matplotlib.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bayesinf.compiler.plan import Plan, require_model
from bayesinf.errors import SpecError, as_fit
from bayesinf.fitting.arguments import check_ess, check_seed
from bayesinf.fitting.stages import Request
from bayesinf.fitting.starts import check_start
from bayesinf.inference.posterior import Posterior
from bayesinf.report import files
from bayesinf.results.checks import predictions
from bayesinf.results.estimate import ONE_SIGMA, Estimate, Evidence
from bayesinf.results.marginal import Marginal
from bayesinf.results.solution import Solution, refit, solve
from bayesinf.results.storage import export, saving
from bayesinf.results.summaries import display, evidence, verdict
from bayesinf.results.summaries.quantity import quantity_of
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.expressions.expression import Expression
from bayesinf.spec.model import Changes, Model
from bayesinf.spec.observations.base import Observation

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from bayesinf.results.checks.goodness import Goodness
    from bayesinf.results.summaries.maxima import Laplace


def fit(
    model: Model,
    seed: int | None = None,
    ess: float | None = None,
    progress: bool | None = None,
    start: Any = None,
) -> Fit:
    """Find and sample the posterior, until two methods agree on it.

    Args:
        model: What to fit. It needs no starting values and no tuning.
        seed: The same seed gives the same numbers. Without one, `fit.seed` tells which was used.
        ess: Asks for at least this many effective draws of every parameter.
        progress: True or False to decide; by default a bar appears on long work.
        start: Values of some parameters: one more place for the search to look, for a peak so
            narrow that nothing else points to it. They change no answer that the search gets right.

    Raises:
        SpecError: The data are impossible, or the density is undefined where it matters.
        ImproperError: The posterior has no finite integral.
        ConvergenceError: The sampler cannot vouch for the answer.
    """
    model, seed = require_model(model, "fit"), check_seed(seed)
    return Fit(
        solve(model, Request(seed, check_ess(ess), start=check_start(model, start)), progress)
    )


def load(path: Any, functions: Mapping[str, Any] | None = None) -> Fit:
    """The fit that `fit.save` wrote, with the same numbers. Nothing in the file is run as code.

    Args:
        path: The file.
        functions: Those of `bi.external` by name, since a file holds only their names. Without
            them the stored numbers all work, and what needs a function raises.

    Raises:
        SpecError: The file is missing or damaged, is no saved fit, or is of a newer format.
    """
    return Fit(saving.load(path, functions))


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior of a model. `fit[name]` and `fit[expression]` give marginals."""

    solution: Solution

    def __post_init__(self) -> None:
        if not isinstance(self.solution, Solution):
            raise SpecError("a Fit is made by bi.fit(model), in lower case, or by bi.load(path)")

    @property
    def model(self) -> Model:
        """The spec."""
        return self.solution.model

    @property
    def seed(self) -> int:
        """The seed that reproduces it."""
        return self.solution.seed

    @property
    def samplers(self) -> tuple[str, ...]:
        """The name of the method that gave the numbers, and then of those that checked them."""
        return self.solution.posterior.samplers

    @property
    def method(self) -> str:
        """It is "sampled"; or, after `with_priors`, "resampled" or "refitted"."""
        return self.solution.method

    @property
    def versions(self) -> dict[str, str]:
        """The versions of bayesinf and of its libraries that made these numbers."""
        return self.solution.versions

    @property
    def walls(self) -> tuple[str, ...]:
        return self.solution.walls

    @property
    def plan(self) -> Plan:
        return self.solution.plan

    @property
    def posterior(self) -> Posterior:
        return self.solution.posterior

    def __deepcopy__(self, memo: Any) -> Fit:
        return self

    def __getitem__(self, quantity: str | Expression) -> Marginal:
        return Marginal(quantity_of(self.solution, quantity))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.model.parameters

    def __iter__(self) -> Iterator[str]:
        return iter(self.model.parameters)

    def log_integral(self) -> Estimate:
        """ln of the integral of prior times likelihood, with improper priors as they stand."""
        return evidence.log_integral(self.solution)

    def evidence(self) -> Evidence:
        """The probability of the data under the model. It needs proper priors."""
        return evidence.evidence(self.solution)

    def refit(self, model: Model) -> Fit:
        """Another model, fitted with the seed and the precision of this one."""
        return Fit(refit(self.solution, require_model(model, "refit")))

    def with_priors(self, priors: Changes = None, /, **named: Distribution) -> Fit:
        """The fit under other priors: by resampling where that is valid, and else by a refit.

        Its `method` tells which.
        """
        from bayesinf.results.comparison.priors import with_priors

        return Fit(with_priors(self.solution, priors, named))

    def given(self, values: Changes = None, /, **named: Any) -> Fit:
        """The fit conditional on values of discrete parameters, however improbable they are.

        Its evidence is the probability of the data given those values.
        """
        from bayesinf.results.summaries import conditioning

        return Fit(conditioning.given(self.solution, values, named))

    def compare_priors(
        self, name: str, priors: Any, of: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The answer under each of several priors, one a row.

        Args:
            name: The parameter whose prior changes.
            priors: A list of priors, or a dict of them by label.
            of: The name or expression to watch. By default it is the parameter itself.
            level: That of `upper_limit`. `lower` and `upper` are the central 68.27 % interval.

        The other columns are `median`, `log_evidence`, `method` and the limit's `mc_error`.
        """
        from bayesinf.results.comparison import sensitivity

        return sensitivity.compare_priors(self.solution, name, priors, of, level)

    def likelihood(self, grid: Mapping[str, Any], name: str | None = None) -> Observation:
        """The joint marginal likelihood of up to three parameters, as an observation.

        Args:
            grid: The rising values of each parameter. They must cover the combined posterior.
            name: The name of the observation.
        """
        from bayesinf.results.summaries import likelihoods

        return likelihoods.observation(self.solution, grid, name)

    def laplace(self) -> Laplace:
        """The Gaussian approximation: `.mode`, `.covariance` and `.log_evidence`."""
        from bayesinf.results.summaries import maxima

        return maxima.laplace(maxima.Located.of(self.solution))

    def predict(self, observation: str, x: Any = None, scatter: bool = False) -> Marginal:
        """The marginal of an observation's expectation, at its own points or at new x.

        Args:
            observation: Its name.
            x: The new x; for several predictors, a dict of them.
            scatter: Adds the intrinsic scatter, which gives the true value of a new object.
        """
        return Marginal(predictions.predict(self.solution, observation, x, scatter))

    def residuals(self, observation: str) -> pd.DataFrame:
        """Each point's `data`, median `prediction`, `error` and `pull`."""
        return predictions.residuals(self.solution, observation)

    def membership(self, observation: str, values: Any = None, signal: Any = 0) -> Any:
        """Each event's probability of being signal, or each point's of being an outlier.

        Args:
            observation: The name of `Events`, or of an observation with `Outliers`.
            values: Other values to ask about, in place of the data.
            signal: Which term of the spectrum is the signal, or a list. By default, the first.
        """
        return predictions.membership(self.solution, observation, values, signal)

    def goodness_of_fit(self, statistic: Any = None) -> Goodness:
        """The posterior predictive `.p_value`; and `.chi2` and `.dof`, where they apply.

        Args:
            statistic: A function of (data, prediction) that grows with the misfit, and is summed
                over the observations. By default it is the chi-squared, or the Poisson deviance.
        """
        from bayesinf.results.checks import goodness

        return goodness.goodness_of_fit(self.solution, statistic)

    def pulls(self) -> pd.DataFrame:
        """For each source, and each other parameter whose prior peaks: its `pull` from the prior
        mean and its `constraint`, both in sigmas of the prior."""
        from bayesinf.results.checks import budget

        return budget.pulls(self.solution)

    def error_budget(self, name: Any, groups: Any = None) -> pd.DataFrame:
        """The `error` that each source puts on a quantity, and the "statistical" rest.

        Args:
            name: A name or an expression.
            groups: Maps a label to the sources that are to share a row. By default, the groups of
                the model's datacard.
        """
        from bayesinf.results.checks import budget

        return budget.error_budget(self.solution, name, groups)

    def impacts(self, name: Any) -> pd.DataFrame:
        """For each other parameter, the shift of a quantity when that moves one posterior sigma.

        The columns are the signed shifts `up` and `down`, with their `mc_error`; and the `pull`
        and `constraint` of `pulls`, which are NaN for a free parameter. The largest comes first.
        """
        from bayesinf.results.checks import impacts

        return impacts.impacts(self.solution, name)

    def yields(self, observation: Any = None, prefit: bool = False) -> pd.DataFrame:
        """The expected events of each process and their `total`: `mean`, `std` and `mc_error`.

        Args:
            observation: A name, or a list of names to add up. By default, all with named processes.
            prefit: Gives them as before the fit. Constrained parameters then vary by their priors,
                the parameter of interest is 1, and a free one has the file's starting value, or
                else its posterior median.
        """
        from bayesinf.results.checks import yields

        return yields.yields(self.solution, observation, prefit)

    def summary(self, level: float = ONE_SIGMA) -> pd.DataFrame:
        """One row for each parameter or element.

        The columns are `mean` and `std` (NaN if they do not exist), `median` and its `mc_error`,
        the central interval from `lower` to `upper`, the 95 % `upper_limit`, and `ess`.
        """
        from bayesinf.results.summaries import tables

        return tables.summary(self.solution, level, self.model.parameters)

    def covariance(self, names: Any = None) -> pd.DataFrame:
        """The posterior covariance of all the parameters, or of these names and expressions."""
        from bayesinf.results.summaries import tables

        return tables.covariance(self.solution, names)

    def to_arviz(self) -> xr.DataTree:
        """The draws, the sampler's statistics, the data and the pointwise log likelihood."""
        return export.to_arviz(self.solution)

    def plot(
        self,
        observation: Any = None,
        ax: Any = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        bins: Any = None,
        x: Any = None,
        prefit: bool = False,
    ) -> Any:
        """The data with the fitted band, over their pulls, as a matplotlib figure.

        Named processes are stacked, over the ratio of the data to their sum.

        Args:
            observation: A name, or a list of names. By default, the first twelve.
            ax: For one observation, the axes to draw on. The pulls take the bottom of them.
            xlabel: The label of the x axis.
            ylabel: The label of the y axis.
            bins: How many bins `Events` are shown in, or `Counts` are merged into; or the edges
                of the bins of `Counts`.
            x: Where to draw each point, for data that have no x of their own; or the name of the
                one predictor to show.
            prefit: Shows the model as it was before the fit, as `yields` defines that.
        """
        from bayesinf.results.plots import observations

        return observations.figure(self.solution, observation, ax, xlabel, ylabel, bins, x, prefit)

    def contours(self, x: Any, y: Any, levels: Any = (0.6827, 0.95)) -> dict[float, list[Any]]:
        """For each level, the smallest region of two quantities that holds that probability.

        It is a list of closed polygons, each an array of rows (x, y). One that runs clockwise is a
        hole. An angle lies within about half a turn of its median, past the cut if need be.
        """
        from bayesinf.results.plots import pairs

        return pairs.contours(self.solution, x, y, levels)

    def plot_corner(self, names: Any = None, levels: Any = (0.6827, 0.95)) -> Any:
        """Each marginal and each pair, for up to twelve names or expressions; by default six.

        The shaded regions hold the probabilities `levels`.
        """
        from bayesinf.results.plots import pairs

        return pairs.figure(self.solution, names, levels)

    def plot_priors(self, name: str, priors: Any, of: Any = None, ax: Any = None) -> Any:
        """The posterior under each of several priors. The arguments are as for `compare_priors`."""
        from bayesinf.results.plots import marginals

        return marginals.under_priors(self.solution, name, priors, of, ax)

    def plot_pulls(self, ax: Any = None, most: int = 30) -> Any:
        """The table of `pulls` as a figure, for the `most` sources that the data changed most."""
        from bayesinf.results.plots import sources

        return sources.pulls(self.solution, most, ax)

    def plot_error_budget(
        self, name: Any, groups: Any = None, ax: Any = None, most: int = 15
    ) -> Any:
        """The table of `error_budget` as a figure. Past the `most` largest, rows are joined."""
        from bayesinf.results.plots import sources

        return sources.budget(self.solution, name, groups, most, ax)

    def plot_impacts(self, name: Any, ax: Any = None, most: int = 20) -> Any:
        """The `most` largest rows of `impacts`, as bars, with each pull on top of them."""
        from bayesinf.results.plots import sources

        return sources.impacts(self.solution, name, most, ax)

    def latex(self, names: Any = None, level: float = 0.95) -> str:
        """A LaTeX tabular of the parameters, or of these names and expressions.

        One that lies against a bound of its prior also gets a limit, at this level.
        """
        return display.fit_latex(self.solution, names, level)

    def report(self, path: Any, odds: Any = None) -> None:
        """Write one self-contained HTML page: the result, the model, figures, seed and versions.

        Args:
            path: The file.
            odds: A result of `bi.odds` that has this fit on one side, to be shown too.
        """
        from bayesinf.results.storage import page

        files.writable(path)
        files.write(path, page.page(self.solution, odds).encode("utf-8", "replace"))

    def save(self, path: Any) -> None:
        """Write the fit and its spec to a netCDF file, which `bi.load` and ArviZ both open."""
        saving.save(self.solution, path)

    def _repr_html_(self) -> str:
        return display.fit_block(self.solution)

    def __str__(self) -> str:
        return verdict.text(self.solution)

    __repr__ = __str__


as_fit.register(Solution, Fit)
