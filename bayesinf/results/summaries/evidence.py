"""The probability of the data under a model."""

from bayesinf.errors import ConvergenceError, ImproperError
from bayesinf.results.estimate import Estimate, Evidence
from bayesinf.results.solution import Solution


def log_integral(solution: Solution) -> Estimate:
    """ln of the integral of prior times likelihood, with improper priors as they stand."""
    found = solution.posterior.evidence
    if found is None:
        raise ConvergenceError(
            "the evidence cannot be trusted, because the posterior is too far from any "
            "Gaussian for so few draws; fit again with a larger ess=",
            solution,
        )
    return Estimate(found.log, found.error)


def evidence(solution: Solution) -> Evidence:
    """The probability of the data under the model. It needs proper priors."""
    for penalty in solution.model.penalties:
        raise ImproperError(
            f"there is no evidence, because the Penalty {penalty.name!r} is not normalised. It "
            "cancels in bi.odds if both hypotheses have it; or else write it as a prior, such as "
            "bi.MultivariateNormal"
        )
    for name, parameter in solution.model.parameters.items():
        if not parameter.prior.is_proper:
            if advice := solution.model.advice_on(name):
                raise ImproperError(f"there is no evidence, because a prior is improper. {advice}")
            raise ImproperError(
                f"there is no evidence, because the prior of {name!r}, {parameter.prior}, is "
                f"improper; bound it, as in model.with_priors({{{name!r}: bi.Uniform(...)}})"
            )
    return Evidence(log_integral(solution))
