"""A fit as plain data, and back. Nothing is sampled or compiled again."""

import copyreg
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from bayesinf.compiler.density import log_likelihood
from bayesinf.compiler.plan import Choices, Plan
from bayesinf.errors import SpecError
from bayesinf.fitting.arguments import check_ess, check_seed
from bayesinf.fitting.stages import Request
from bayesinf.inference.gaussian import Gaussian
from bayesinf.inference.posterior import InTwoSteps, Posterior
from bayesinf.inference.sample import BATCHES, Integral, Sample
from bayesinf.inference.samplers.convergence import Diagnostics
from bayesinf.inference.search.modes import Mode
from bayesinf.inference.search.tails import Tail
from bayesinf.inference.target import Frame, quietly
from bayesinf.results.solution import Solution, solve
from bayesinf.results.summaries import misfit, verdict
from bayesinf.spec import records
from bayesinf.spec.expressions.functions import Function, MissingFunction
from bayesinf.spec.expressions.graph import evaluate


def _coordinates(plan: Plan) -> list[list[Any]]:
    return [[name, list(parameter.shape)] for name, parameter in plan.layout.parameters.items()]


def _can_leave_evidence_rough(solution: Solution) -> bool:
    """A precise one can take minutes, and under an improper prior only odds would ask for it.

    A loaded fit then gets it by fitting again, so that must need nothing which is not saved.
    """
    model, request = solution.model, solution.request
    return (
        isinstance(solution.posterior.integrate, InTwoSteps)
        and not all(parameter.prior.is_proper for parameter in model.parameters.values())
        and not (model.functions or (request and request.start))
    )


def state_of(solution: Solution) -> dict[str, Any]:
    """Lists, dicts, text, numbers and arrays."""
    posterior = solution.posterior
    sample, is_rough = posterior.sample, _can_leave_evidence_rough(solution)
    evidence = posterior.rough_evidence if is_rough else posterior.evidence
    return ({"misfit": misfit.notes(solution)} if solution.model.functions else {}) | {
        "model": records.record_of(solution.model),
        "seed": solution.seed,
        "ess": solution.requested_ess or None,
        "method": solution.method,
        "walls": solution.walls,
        "versions": solution.versions,
        "choices": asdict(solution.plan.choices),
        "coordinates": _coordinates(solution.plan),
        "sample": {"x": sample.x, "log_weights": sample.log_weights, "batch": sample.batch},
        "draws": posterior.draws,
        "statistics": posterior.statistics,
        "diagnostics": posterior.diagnostics and asdict(posterior.diagnostics),
        "evidence": evidence and asdict(evidence),
        "is_evidence_rough": is_rough,
        "samplers": posterior.samplers,
        "failure": posterior.failure,
        "frame": posterior.frame and posterior.frame._asdict(),
        "modes": [
            {"shape": asdict(m.shape), "log_density": m.log_density} for m in posterior.modes
        ],
        "tails": [asdict(tail) for tail in posterior.tails.values()],
    }


@quietly()
def solution_of(state: dict[str, Any], functions: Mapping[str, Function] | None = None) -> Solution:
    """The fit of a state. One that is malformed raises whatever it runs into."""
    model = records.model_of(state["model"], functions)
    plan = Plan(model, Choices(**state["choices"]))
    if _coordinates(plan) != state["coordinates"]:
        raise SpecError("its draws are not of the parameters of its model")
    evidence = state["evidence"] and Integral(**state["evidence"])
    tails = [Tail(**t | {"shapes": [Gaussian(**s) for s in t["shapes"]]}) for t in state["tails"]]
    seed, ess = check_seed(state["seed"]), check_ess(state["ess"])

    def refitted() -> Integral | None:
        return solve(model, Request(seed, ess), None).posterior.evidence

    posterior = Posterior(
        Sample(**state["sample"]),
        state["draws"],
        state["statistics"],
        state["diagnostics"] and Diagnostics(**state["diagnostics"]),
        InTwoSteps(lambda: evidence, refitted)
        if state.get("is_evidence_rough")
        else lambda: evidence,
        tuple(map(str, state["samplers"])),
        state["failure"],
        frame=state["frame"] and Frame(**state["frame"]),
        modes=[Mode(**mode | {"shape": Gaussian(**mode["shape"])}) for mode in state["modes"]],
        tails={(tail.position, tail.upper): tail for tail in tails},
    )
    _require_consistent(posterior, plan.layout.size)
    walls, made_with = tuple(map(str, state["walls"])), dict(state["versions"])
    notes = tuple(map(str, state["misfit"])) if "misfit" in state else None
    solution = Solution(
        model,
        seed,
        plan,
        posterior,
        walls,
        ess,
        str(state["method"]),
        made_with=made_with,
        misfit=notes,
    )
    _try_out(solution)
    return solution


def _try_out(solution: Solution) -> None:
    """Use each part once, so that one of the wrong kind fails now and not in the user's hands."""
    _ = (
        str(solution.model),
        verdict.title(solution),
        verdict.status(solution),
        verdict.leading(solution),
    )
    point = solution.plan.values(solution.posterior.sample.x[:1], 0)
    if not solution.model.functions:
        evaluate(log_likelihood(solution.model), point)
    with suppress(MissingFunction):
        if any(point[name].shape[1:] != p.shape for name, p in solution.model.parameters.items()):
            raise SpecError("its draws do not have the shapes of its parameters")


def _require_consistent(posterior: Posterior, size: int) -> None:
    sample, frame, count = posterior.sample, posterior.frame, len(posterior.sample.x)
    chains, draws, _ = posterior.draws.shape
    shapes = [(sample.x, (count, size)), (posterior.draws, (chains, draws, size))]
    shapes += [
        (sample.log_weights, (count,)),
        (sample.batch, (count,)),
        (sample.shares, (BATCHES,)),
    ]
    shapes += [(values, (chains, draws)) for values in posterior.statistics.values()]
    shapes += [(mode.shape.colour(np.zeros(size)), (size,)) for mode in posterior.modes]
    shapes += [(tail.x, (len(tail.log_mass), size)) for tail in posterior.tails.values()]
    shapes += [(frame.anchor, (size,))] if frame else []
    if any(array.shape != shape for array, shape in shapes) or min(count, chains * draws) < BATCHES:
        raise SpecError("the shapes of its arrays do not agree")


# Compiled code cannot be pickled, so a fit travels between processes as its state.
copyreg.pickle(
    Solution, lambda fit: (solution_of, (state_of(fit), records.functions_of(fit.model)))
)
