"""Calls of an outside function beside nautilus, dynesty and emcee, for the same accuracy.

Ours is measured against a long reference run: the rms error of ln Z, and that of the probability
below five quantiles of each parameter, as the number of independent draws that would do as well.
Each peer is run to a modest precision, and its cost is scaled from there by its own law.
"""

import numpy as np
import outside_problems
from harness import ESS, row, timed

LEVELS = np.array([0.05, 0.16, 0.5, 0.84, 0.95])
#: The error of ln Z that gives 0.2 dB on odds.
PLAIN_ERROR = 0.033


def ours(name, seeds):
    import bayesinf as bi

    problem, found = getattr(outside_problems, name)(), {}
    exact, p, weights = problem.reference(2_000_000)
    edges = np.quantile(p, LEVELS, axis=0, weights=weights, method="inverted_cdf")
    for way in "prediction", "likelihood":
        calls, misses, variances = [], [], []
        for seed in range(seeds):
            problem.calls = 0
            fit = bi.fit(problem.model(bi, opaque=way == "likelihood"), seed=seed)
            sample = fit.posterior.sample
            below = np.array([sample.weights @ (sample.x < edge) for edge in edges]).T
            calls.append(problem.calls)
            misses.append(fit.evidence().log - exact)
            variances.append(np.mean((below - LEVELS) ** 2 / (LEVELS * (1 - LEVELS))))
        error = np.sqrt(np.mean(np.square(misses)))
        found[way] = {"calls": np.mean(calls), "error": error, "ess": 1 / np.mean(variances)}
    return found | {"exact": exact}


def nautilus(name, live):
    """Few live points, and the points of the exploration kept: that takes the fewest calls.

    Past the exploration, calls grow as the effective points. It is granted any precision in ln Z.
    """
    import nautilus

    problem = getattr(outside_problems, name)()
    sampler = nautilus.Sampler(
        problem.prior, problem.log_likelihood, problem.size, n_live=live, seed=1
    )
    sampler.run(n_eff=ESS)
    calls, ess, log_z = problem.calls, sampler.n_eff, sampler.log_z
    sampler.run(n_eff=ess + 4 * ESS)
    each = (problem.calls - calls) / (sampler.n_eff - ess)
    return {"calls": calls, "ess": ess, "each": each, "log_z": log_z}


def dynesty(name, live):
    """Uniform draws from ellipsoids. Calls grow as the live points, and so does 1 / error**2."""
    import dynesty

    problem = getattr(outside_problems, name)()
    options = {"nlive": live, "sample": "unif", "bootstrap": 0, "enlarge": 1.25}
    sampler = dynesty.NestedSampler(
        problem.log_likelihood,
        problem.prior,
        problem.size,
        rstate=np.random.default_rng(1),
        **options,
    )
    sampler.run_nested(print_progress=False)
    results, weights = sampler.results, sampler.results.importance_weights()
    found = {"error": results.logzerr[-1], "log_z": results.logz[-1]}
    return found | {"calls": problem.calls, "ess": 1 / (weights @ weights)}


def emcee(name):
    """Differential evolution from the true modes, with no burn-in charged. It gives no evidence."""
    import emcee

    problem, rng = getattr(outside_problems, name)(), np.random.default_rng(1)
    _, p, weights = problem.reference(40_000)

    def log_density(p):
        inside = ((p > problem.lower) & (p < problem.upper)).all(1)
        return np.where(inside, problem.log_likelihoods(problem.prediction(p)), -np.inf)

    moves = [(emcee.moves.DEMove(), 0.9), (emcee.moves.DEMove(gamma0=1), 0.1)]
    sampler = emcee.EnsembleSampler(40, problem.size, log_density, moves=moves, vectorize=True)
    sampler.run_mcmc(rng.choice(p, 40, replace=False, p=weights), 4000)
    return {"each": sampler.get_autocorr_time(quiet=True).mean()}


def needed(peers, ess, error):
    """The calls that each peer needs for so many effective draws and such an error of ln Z."""
    first, second = peers["nautilus"], peers["dynesty"]
    return {
        "nautilus": first["calls"] + first["each"] * max(ess - first["ess"], 0),
        "dynesty": second["calls"] * max(ess / second["ess"], (second["error"] / error) ** 2),
        "emcee": peers["emcee"]["each"] * ess,
    }


def compare(names=("Saturation", "TwoLines", "Spectrum"), seeds=8):
    for name in names:
        size = getattr(outside_problems, name)().size
        mine = timed(ours, name, seeds)
        peers = {
            "nautilus": timed(nautilus, name, max(100, 30 * size)),
            "dynesty": timed(dynesty, name, 250),
            "emcee": timed(emcee, name),
        }
        plain = needed(peers, ESS, PLAIN_ERROR)
        for way in "prediction", "likelihood":
            own = mine[way]
            calls = needed(peers, own["ess"], own["error"])
            best = min(calls, key=calls.get)
            listed = ", ".join(f"{k} {calls[k]:,.0f} ({plain[k]:,.0f})" for k in calls)
            misses = [peers[k]["log_z"] - mine["exact"] for k in ("nautilus", "dynesty")]
            note = (
                f"calls, not seconds; ln Z to {own['error']:.2g} and {own['ess']:,.0f} effective "
                f"draws; {listed}, with in brackets the calls for {ESS} draws and 0.2 dB; the "
                f"peers' runs missed ln Z by {misses[0]:.2g} and {misses[1]:.2g}"
            )
            task = f"Outside {way}, {size} parameters"
            row(task, best, calls[best], own["calls"], note)
