"""A fit: the posterior of a model, and all that can be asked of it.

Methods import what answers them, so that a number never waits for pandas or matplotlib.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayesinf.compiler.plan import Draws, Plan, require_model
from bayesinf.errors import ConvergenceError, ImproperError, SpecError
from bayesinf.inference.posterior import Posterior
from bayesinf.inference.tails import Tail
from bayesinf.report import files, html
from bayesinf.results import display, refusals, sampling, thinning, verdict, versions
from bayesinf.results.estimate import ONE_SIGMA, Estimate, Evidence, check_level
from bayesinf.results.marginal import Marginal
from bayesinf.results.naming import as_list
from bayesinf.spec.distributions.base import Distribution
from bayesinf.spec.expressions.expression import Expression, as_expression
from bayesinf.spec.expressions.graph import names, substitute
from bayesinf.spec.expressions.quadrature import settled
from bayesinf.spec.model import Changes, Model, changes, require_known
from bayesinf.spec.observations.base import Observation

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from bayesinf.results.goodness import Goodness
    from bayesinf.results.maxima import Laplace


def fit(
    model: Model, seed: int | None = None, ess: float | None = None, progress: bool | None = None
) -> Fit:
    """Sample the posterior with NUTS, for as long as it takes to converge.

    Args:
        model: What to fit. It needs no starting values and no tuning.
        seed: The same seed gives the same numbers. Without one, `fit.seed` tells which was used.
        ess: Asks for at least this many effective draws of every parameter.
        progress: True or False to decide; by default a bar appears on long work.

    Raises:
        SpecError: The data are impossible, or the density is undefined where it matters.
        ImproperError: The posterior has no finite integral.
        ConvergenceError: The sampler cannot vouch for the answer.
    """
    model, seed = require_model(model, "fit"), sampling.check_seed(seed)
    return fitted(model, seed, sampling.check_ess(ess), progress)


def fitted(
    model: Model, seed: int, wanted: float, progress: bool | None, quick: bool = False
) -> Fit:
    """`fit`, with its arguments checked. A `quick` fit asks for less precision, and states it."""
    plan, posterior = sampling.sample(model, seed, wanted, progress, quick)
    result = Fit(model, seed, plan, posterior, refusals.walls(plan, posterior.beyond), wanted)
    if posterior.failure:
        raise ConvergenceError(refusals.unconverged(plan, posterior), result)
    return result


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior of a model. `fit[name]` and `fit[expression]` give marginals.

    Attributes:
        model: The spec.
        seed: The seed that reproduces it.
        method: "sampled"; or, after `with_priors`, "resampled" or "refitted".
    """

    model: Model
    seed: int
    plan: Plan
    posterior: Posterior
    walls: tuple[str, ...] = ()
    requested_ess: float = 0
    method: str = "sampled"
    #: The sampled fit that a resampled one was made from, and the priors in which they differ.
    origin: Fit | None = None
    changed: tuple[str, ...] = ()
    #: The versions that a loaded fit was made with.
    made_with: Mapping[str, str] | None = None
    _marginals: dict[bytes, Marginal] = field(default_factory=dict, init=False)
    _tails: dict[tuple[int, bool], Draws] = field(default_factory=dict, init=False)
    _thinned: dict[int, Fit] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        refusals.require_known_priors(self.model, self.sample_values, self.posterior.sample.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        from bayesinf.results import state

        return state.fit_of, (state.state_of(self),)

    def __deepcopy__(self, memo: Any) -> Fit:
        return self

    @property
    def versions(self) -> dict[str, str]:
        """The versions of bayesinf and of its libraries that made these numbers."""
        return dict(self.made_with or versions.installed())

    @cached_property
    def sample_values(self) -> Draws:
        """Every parameter at each weighted point."""
        return self.plan.values(self.posterior.sample.x, [self.seed, 0])

    @cached_property
    def draw_values(self) -> Draws:
        """Every parameter at each equally weighted draw."""
        chains, draws, size = self.posterior.draws.shape
        return self.plan.values(self.posterior.draws.reshape(chains * draws, size), [self.seed, 1])

    def tail_values(self, tail: Tail) -> Draws:
        """Every parameter along one far end of the posterior."""
        if (end := (tail.position, tail.upper)) not in self._tails:
            self._tails[end] = self.plan.values(tail.x, 0)
        return self._tails[end]

    def resolve(self, quantity: Any) -> Expression:
        """A name, or an expression whose parameters are matched by name, in the model's terms."""
        derived = {k: v for o in self.model.observations.values() for k, v in o.derived.items()}
        known = {**self.model.fixed, **derived, **self.model.parameters}
        if isinstance(quantity, str):
            require_known([quantity], known, "parameter")
            quantity = known[quantity]
        elif not isinstance(quantity, Expression | list | tuple):
            raise SpecError(f"a fit is indexed by a name or an expression, not by {quantity!r}")
        expression = as_expression(quantity)
        used = names(expression)
        require_known(used, known, "parameter")
        for name, node in used.items():
            if node.shape != known[name].shape:
                raise SpecError(f"{name!r} has shape {known[name].shape} here, not {node.shape}")
        expression = substitute(expression, known)
        if names(expression).keys() & self.model.fixed.keys():
            return self.resolve(expression)
        return settled(expression, lambda: self.plan.values(self.posterior.few_draws(), 0))

    def sized_for(self, expressions: Sequence[Expression]) -> Fit:
        """This fit; or one with fewer points, if these quantities would not fit in memory."""
        count = thinning.affordable(self.plan, expressions, self.requested_ess)
        if count >= len(self.posterior.sample.x):
            return self
        if count not in self._thinned:
            self._thinned.clear()
            sample = thinning.thinned(self.posterior.sample, count, self.seed)
            self._thinned[count] = replace(self, posterior=replace(self.posterior, sample=sample))
        return self._thinned[count]

    def __getitem__(self, quantity: str | Expression) -> Marginal:
        expression = self.resolve(quantity)
        if expression.digest not in self._marginals:
            if len(self._marginals) > 64:
                self._marginals.clear()
            self._marginals[expression.digest] = Marginal(self.sized_for([expression]), expression)
        return self._marginals[expression.digest]

    def __contains__(self, name: object) -> bool:
        return name in self.model.parameters

    def __iter__(self) -> Any:
        return iter(self.model.parameters)

    def log_integral(self) -> Estimate:
        """ln of the integral of prior times likelihood, with improper priors as they stand."""
        found = self.posterior.evidence
        if found is None:
            raise ConvergenceError(
                "the evidence cannot be trusted, because the posterior is too far from any "
                "Gaussian for so few draws; fit again with a larger ess=",
                self,
            )
        return Estimate(found.log, found.error)

    def evidence(self) -> Evidence:
        """The probability of the data under the model. It needs proper priors."""
        for name, parameter in self.model.parameters.items():
            if not parameter.prior.is_proper:
                raise ImproperError(
                    f"there is no evidence, because the prior of {name!r}, {parameter.prior}, is "
                    f"improper; bound it, as in model.with_priors({{{name!r}: bi.Uniform(...)}})"
                )
        return Evidence(self.log_integral())

    def refit(self, model: Model) -> Fit:
        """Another model, fitted with the seed and the precision of this one."""
        return fit(model, self.seed, self.requested_ess or None)

    def with_priors(self, priors: Changes = None, /, **named: Distribution) -> Fit:
        """The fit under other priors: by resampling where that is valid, and else by a refit.

        Its `method` tells which.
        """
        from bayesinf.results import priors as prior_changes

        model, origin = self.model.with_priors(priors, **named), self.origin or self
        changed = [*self.changed, *changes(priors, named, self.model.parameters, "parameter")]
        changed = list(dict.fromkeys(changed))
        if (found := prior_changes.resampled(origin, model, changed)) is None:
            return replace(self.refit(model), method="refitted")
        return replace(
            origin,
            model=model,
            plan=found[0],
            posterior=found[1],
            method="resampled",
            origin=origin,
            changed=tuple(changed),
        )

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
        from bayesinf.results import priors as prior_changes

        return prior_changes.compare_priors(self, name, priors, of, level)

    def likelihood(self, grid: Mapping[str, Any], name: str | None = None) -> Observation:
        """The joint marginal likelihood of up to three parameters, as an observation.

        Args:
            grid: The rising values of each parameter. They must cover the combined posterior.
            name: The name of the observation.
        """
        from bayesinf.results import likelihoods

        return likelihoods.observation(self, grid, name)

    def laplace(self) -> Laplace:
        """The Gaussian approximation: `.mode`, `.covariance` and `.log_evidence`."""
        from bayesinf.results import maxima

        return maxima.laplace(self)

    def predict(self, observation: str, x: Any = None) -> Marginal:
        """The marginal of an observation's expectation, at its own points or at new x."""
        from bayesinf.results import predictions

        return predictions.predict(self, observation, x)

    def residuals(self, observation: str) -> pd.DataFrame:
        """Each point's `data`, median `prediction`, `error` and `pull`."""
        from bayesinf.results import predictions

        return predictions.residuals(self, observation)

    def membership(self, observation: str, values: Any = None, signal: int = 0) -> Any:
        """Each event's probability of being signal, or each point's of being an outlier.

        Args:
            observation: The name of `Events`, or of an observation with `Outliers`.
            values: Other values to ask about, in place of the data.
            signal: Which term of the spectrum is the signal. By default, the first.
        """
        from bayesinf.results import predictions

        return predictions.membership(self, observation, values, signal)

    def goodness_of_fit(self, statistic: Any = None) -> Goodness:
        """The posterior predictive `.p_value`; and `.chi2` and `.dof`, where they apply.

        Args:
            statistic: A function of (data, prediction) that grows with the misfit, and is summed
                over the observations. By default it is the chi-squared, or the Poisson deviance.
        """
        from bayesinf.results import goodness

        return goodness.goodness_of_fit(self, statistic)

    def pulls(self) -> pd.DataFrame:
        """For each source, and each other parameter whose prior peaks: its `pull` from the prior
        mean and its `constraint`, both in sigmas of the prior."""
        from bayesinf.results import budget

        return budget.pulls(self)

    def error_budget(self, name: Any, groups: Any = None) -> pd.DataFrame:
        """The `error` that each source puts on a quantity, and the "statistical" rest.

        Args:
            name: A name or an expression.
            groups: Maps a label to the sources that are to share a row.
        """
        from bayesinf.results import budget

        return budget.error_budget(self, name, groups)

    def summary(self, level: float = ONE_SIGMA) -> pd.DataFrame:
        """One row for each parameter or element.

        The columns are `mean` and `std` (NaN if they do not exist), `median` and its `mc_error`,
        the central interval from `lower` to `upper`, the 95 % `upper_limit`, and `ess`.
        """
        from bayesinf.results import tables

        return tables.summary(self, level, self.model.parameters)

    def covariance(self, names: Any = None) -> pd.DataFrame:
        """The posterior covariance of all the parameters, or of these names and expressions."""
        from bayesinf.results import tables

        return tables.covariance(self, names)

    def to_arviz(self) -> xr.DataTree:
        """The draws, the sampler's statistics, the data and the pointwise log likelihood."""
        from bayesinf.results import export

        return export.to_arviz(self)

    def plot(
        self,
        observation: Any = None,
        ax: Any = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        bins: Any = None,
        x: Any = None,
    ) -> Any:
        """The data with the fitted band, over their pulls, as a matplotlib figure.

        Args:
            observation: A name, or a list of names. By default, the first twelve.
            ax: For one observation, the axes to draw on. The pulls take the bottom of them.
            xlabel: The label of the x axis.
            ylabel: The label of the y axis.
            bins: How many bins `Events` are shown in, or the edges of the bins of `Counts`.
            x: Where to draw each point, for data that have no x of their own.
        """
        from bayesinf.results.plots import observations

        return observations.figure(self, observation, ax, xlabel, ylabel, bins, x)

    def plot_corner(self, names: Any = None) -> Any:
        """Each marginal and each pair, for up to twelve names or expressions; by default six."""
        from bayesinf.results.plots import marginals

        return marginals.pairs(self, names)

    def plot_priors(self, name: str, priors: Any, of: Any = None, ax: Any = None) -> Any:
        """The posterior under each of several priors. The arguments are as for `compare_priors`."""
        from bayesinf.results.plots import marginals

        return marginals.under_priors(self, name, priors, of, ax)

    def plot_pulls(self, ax: Any = None, most: int = 30) -> Any:
        """The table of `pulls` as a figure, for the `most` sources that the data changed most."""
        from bayesinf.results.plots import sources

        return sources.pulls(self, most, ax)

    def plot_error_budget(
        self, name: Any, groups: Any = None, ax: Any = None, most: int = 15
    ) -> Any:
        """The table of `error_budget` as a figure. Past the `most` largest, rows are joined."""
        from bayesinf.results.plots import sources

        return sources.budget(self, name, groups, most, ax)

    def latex(self, names: Any = None, level: float = 0.95) -> str:
        """A LaTeX tabular of the parameters, or of these names and expressions.

        One that comes close to a bound of its prior also gets a limit, at this level.
        """
        chosen = [p.name for p in verdict.leading(self)] if names is None else names
        marginals = [self[q] for q in as_list(chosen)]
        return display.table_latex(marginals, check_level(level))

    def report(self, path: Any, odds: Any = None) -> None:
        """Write one self-contained HTML page: the result, the model, figures, seed and versions.

        Args:
            path: The file.
            odds: A result of `bi.odds` that has this fit on one side, to be shown too.
        """
        from bayesinf.results import page

        files.writable(path)
        files.write(path, page.page(self, odds).encode("utf-8", "replace"))

    def save(self, path: Any) -> None:
        """Write the fit and its spec to a netCDF file, which `bi.load` and ArviZ both open."""
        from bayesinf.results import saving

        saving.save(self, path)

    def _repr_html_(self) -> str:
        title = html.tag("b", verdict.title(self))
        return html.block(html.tag("p", title, f" (seed {self.seed})"), display.fit_html(self))

    def __str__(self) -> str:
        return verdict.text(self)

    __repr__ = __str__
