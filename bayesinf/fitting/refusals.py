"""What went wrong in a fit, in the words of the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from bayesinf.backend.density import SamplerFailed
from bayesinf.compiler.plan import Plan
from bayesinf.errors import ConvergenceError, ImpossibleData, ImproperError, SpecError
from bayesinf.inference.outside.noise import NOISE, Noisy
from bayesinf.inference.posterior import Posterior
from bayesinf.inference.samplers.convergence import R_HAT
from bayesinf.inference.search.scans import Unresolved
from bayesinf.inference.search.starts import Nowhere
from bayesinf.inference.search.survey import Diverges, TooNarrow
from bayesinf.inference.search.tails import Tail
from bayesinf.spec.arrays import Array, locate
from bayesinf.spec.expressions.external import functions_in
from bayesinf.spec.expressions.graph import evaluate, names, outside
from bayesinf.spec.expressions.printing import numbers


class _Fault(NamedTuple):
    where: str
    why: str
    values: str
    #: The remedy, if the term is NaN or +inf and not merely zero.
    undefined: str


def _faults(plan: Plan, points: Array) -> Iterator[_Fault]:
    """Each term of the density that is not finite at one of the points."""
    values = plan.layout.split(points)
    terms = [
        (f"{type(o).__name__} {name!r}", o.pointwise, o.wall, o.undefined, o.labels)
        for name, o in plan.model.observations.items()
    ]
    terms += [
        (f"the prior of {name!r}", p.prior.log_density(p), "its density is zero", "Bound it", None)
        for name, p in plan.model.parameters.items()
    ]
    for owner, term, wall, remedy, labels in terms:
        found = evaluate(term, values).reshape(-1, term.size)
        undefined = np.isnan(found) | (found == np.inf)
        bad = undefined if undefined.any() else np.isinf(found)
        if bad.any():
            point, element = np.argwhere(bad)[0]
            for node in outside(term) if functions_in(term) else ():
                if node.op == "external" and not np.isfinite(evaluate(node, values)[point]).all():
                    wall = f"the outside function {node.static[0].name!r} gives NaN or an infinity"
            used = list(names(term))[:6]
            shown = ", ".join(f"{name} = {numbers(values[name][point])}" for name in used)
            where = owner + locate(element, term.shape, labels)
            yield _Fault(where, wall, shown, remedy if undefined.any() else "")


def _undefined(fault: _Fault) -> SpecError:
    return SpecError(
        f"{fault.where} is undefined (NaN or infinite) at {fault.values}, which the posterior "
        f"reaches. {fault.undefined}"
    )


def walls(plan: Plan, beyond: Array) -> tuple[str, ...]:
    """A note on each wall that the posterior touches. Where the density is NaN, raise."""
    notes = []
    for fault in _faults(plan, beyond[:64]) if len(beyond) else ():
        if fault.undefined:
            raise _undefined(fault)
        notes.append(
            f"The posterior touches a wall of zero likelihood in {fault.where}: {fault.why}."
        )
    return tuple(notes)


def nowhere(plan: Plan, point: Array) -> SpecError:
    fault = next(_faults(plan, point[None]), None)
    if fault is None:
        return SpecError("the model's density or its gradient overflows at every point tried")
    if fault.undefined:
        return _undefined(fault)
    at = f" At {fault.values}" if fault.values else " Here"
    return ImpossibleData(
        f"the data are impossible at every point tried within the priors.{at}, {fault.where} "
        f"has zero likelihood, as when {fault.why}"
    )


def improper(plan: Plan, tail: Tail) -> ImproperError:
    parameter, name = plan.layout.owner(tail.position)
    side = "upper" if tail.upper else "lower"
    end = plan.bounds[tail.upper][tail.position]
    if advice := plan.plain.advice_on(parameter.name):
        return ImproperError(f"the posterior is improper: the data do not bound {name}. {advice}")
    return ImproperError(
        f"the posterior is improper: the data do not bound {name} as it goes to {end:g}, and "
        f"nor does its prior, {parameter.prior}. Any answer would depend on a cut-off, so give "
        f"the prior {'an' if tail.upper else 'a'} {side} bound ({side}=...)"
    )


@contextmanager
def in_the_models_words(plan: Plan) -> Iterator[None]:
    """Turn what inference raises, which knows only positions, into an error that names things."""
    try:
        yield
    except Nowhere as error:
        raise nowhere(plan, error.point) from None
    except Diverges as error:
        raise improper(plan, error.tail) from None
    except TooNarrow as error:
        name = plan.layout.owner(error.position)[1]
        raise SpecError(
            f"the posterior of {name} is so narrow that floating point can hardly tell its values "
            f"apart at {error.value:.17g}. Subtract a reference value from it and from the data, "
            "before they are floats, and fit the difference"
        ) from None
    except Unresolved as error:
        parameter, name = plan.layout.owner(error.position)
        raise ConvergenceError(
            f"the likelihood has too many peaks along {name} to be scanned: its prior, "
            f"{parameter.prior}, takes over {error.cells} cells. Narrow that prior; for a period, "
            "raise its lower end"
        ) from None
    except Noisy as error:
        listed = " or ".join(repr(function.name) for function in plan.model.functions)
        raise SpecError(
            f"the outside function {listed} is noisy: called again with the same arguments, it "
            f"moved ln L by {error.change:.2g}, and {NOISE} is the most that leaves the answer "
            "right. Give it the same random numbers at each call, or more of them"
        ) from None
    except SamplerFailed as error:
        raise ConvergenceError(
            "NUTS could not take a step, since the gradient is zero or undefined around the mode. "
            f"Look for a parameter that enters only through a comparison ({error})"
        ) from None


def unconverged(plan: Plan, posterior: Posterior) -> str:
    found = posterior.diagnostics
    if posterior.failure == "modes" or found is None:
        return (
            "the posterior has several modes or a plateau, whose weights could not be found "
            "reliably. Narrow the priors of the parameters that it is nonlinear in, and compare "
            "the pieces by their odds"
        )
    if found.divergences > 0.0005 * found.draws:
        problem = (
            f"{found.divergences} of {found.draws} trajectories diverged, even with small steps"
        )
    else:
        name = (
            plan.layout.owner(found.worst)[1] if found.worst < plan.layout.size else "a parameter"
        )
        problem = (
            f"{name} has R-hat {found.r_hat:.4g} (at most {R_HAT} is needed) and "
            f"{found.ess:.0f} effective draws out of {found.draws}"
        )
    return (
        f"NUTS did not converge: {problem}. Look for parameters that the data cannot tell apart, "
        "and for jumps in the likelihood; this error's .fit holds the unfinished draws"
    )
