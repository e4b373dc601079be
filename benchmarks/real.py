"""The real problems, each beside the Bayesian peers that can solve it.

A peer's result gives the seconds of its sampling without imports or compilation as `cell`, the part
of them that grows with the draws as `drawing`, and what the process spent on timing as `after`.
"""

import time

import numpy as np
import real_problems
from harness import ESS, MOST_ESS, import_numpyro, precision_of, row, timed

# A peer that has not finished after so many seconds is stopped.
CAP = 120
# A peer is right if its median lies within so many of our sigmas, and its ln Z within this of ours.
SIGMAS, LOG_EVIDENCE = 0.3, 0.5


def ours(name, again):
    import bayesinf as bi

    problem = getattr(real_problems, name)()

    def answer(seed):
        fit = bi.fit(problem.model(bi), seed=seed)
        evidence = {"ln Z": fit.evidence().log} if fit.model.has_evidence else {}
        return precision_of(fit[problem.watched]) | evidence

    found, start = answer(1), time.perf_counter()
    if again:
        answer(2)
    return found | dict.fromkeys(("cell", "after"), time.perf_counter() - start)


def _weighted(values, log_weights):
    order, weights = np.argsort(values), np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    median = np.interp(0.5, np.cumsum(weights[order]), values[order])
    return {"median": median, "ess": 1 / (weights @ weights), "after": 0}


def nautilus(name):
    """Vectorised. Its exploration is kept, and what follows is all that grows with the draws."""
    from nautilus import Sampler

    problem, start = getattr(real_problems, name)(), time.perf_counter()
    options = {"n_live": 100 * problem.size, "n_networks": 2, "vectorized": True, "seed": 1}
    sampler = Sampler(problem.prior, problem.log_likelihood, problem.size, **options)
    sampler.run(n_eff=0)
    before, explored = sampler.n_eff, time.perf_counter()
    sampler.run(n_eff=before + ESS)
    points, log_weights, _ = sampler.posterior()
    found, end = _weighted(points[:, 0], log_weights), time.perf_counter()
    drawing = (end - explored) * found["ess"] / (found["ess"] - before)
    return found | {"ln Z": sampler.log_z, "cell": end - start, "drawing": drawing}


def dynesty(name):
    """All its time grows with its live points, and so with the draws."""
    from dynesty import NestedSampler

    problem, start = getattr(real_problems, name)(), time.perf_counter()
    options = {"nlive": 250, "sample": "rwalk", "rstate": np.random.default_rng(1)}
    sampler = NestedSampler(problem.log_likelihood, problem.prior, problem.size, **options)
    sampler.run_nested(print_progress=False)
    results, cell = sampler.results, time.perf_counter() - start
    found = _weighted(results.samples[:, 0], results.logwt)
    return found | {"ln Z": results.logz[-1], "cell": cell, "drawing": cell}


def numpyro(name, warm=200, draws=400):
    """The whole run is one compiled function, with a dense mass matrix and a chain on each core."""
    numpyro = import_numpyro()
    import jax
    from jax.scipy import special
    from numpyro.infer import MCMC, NUTS, init_to_value

    problem = getattr(real_problems, name)()

    def chain(key):
        start = init_to_value(values=problem.start)
        kernel = NUTS(
            lambda: problem.numpyro_model(numpyro, jax.numpy, special),
            dense_mass=True,
            init_strategy=start,
        )
        sampler = MCMC(kernel, num_warmup=warm, num_samples=draws, progress_bar=False)
        sampler.run(key)
        return sampler.get_samples()[problem.watched]

    keys = jax.random.split(jax.random.PRNGKey(1), 2)
    both, start = jax.pmap(chain).lower(keys).compile(), time.perf_counter()
    values, cell = np.asarray(both(keys)), time.perf_counter() - start
    found = {"median": np.median(values), "ess": numpyro.diagnostics.effective_sample_size(values)}
    # A step of the warm-up takes about three times as long as one with the final mass matrix.
    return found | {"cell": cell, "drawing": cell * draws / (3 * warm + draws), "after": 0}


PEERS = dict.fromkeys(("Planet", "Battery", "Lattice"), (nautilus, dynesty))
PEERS |= dict.fromkeys(("Lines", "Decays"), (numpyro,))


def compare(only=()):
    for name in only or PEERS:
        cold = timed(ours, name, False, cold=True)["process"]
        timed(ours, name, False)
        mine = timed(ours, name, True)
        ess = np.clip(mine["ess"], ESS, MOST_ESS)
        for peer in PEERS[name]:
            if (theirs := timed(peer, name, cap=CAP)).get("capped"):
                row(
                    f"{name}: script", peer.__name__, CAP, mine["process"] - mine["after"], "capped"
                )
                continue
            miss = abs(theirs["median"] - mine["median"]) / mine["sigma"]
            off = theirs.get("ln Z", 0) - mine.get("ln Z", 0)
            note = f"{'right' if miss < SIGMAS and abs(off) < LOG_EVIDENCE else 'WRONG'}: median "
            note += f"{miss:.2f} sigma and ln Z {off:.2f} from ours; ESS {theirs['ess']:.0f} "
            note += f"in {theirs['process']:.1f} s, scaled to {ess:.0f}"
            more = theirs["drawing"] * (ess / theirs["ess"] - 1)
            script = theirs["process"] + more
            row(f"{name}: first run", peer.__name__, script, cold, note)
            row(f"{name}: script", peer.__name__, script, mine["process"] - mine["after"])
            row(f"{name}: cell", peer.__name__, theirs["cell"] + more, mine["cell"])
