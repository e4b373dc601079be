"""The problems under other tools. Each is run twice: as a script, and again on new data as a cell.

A result gives the seconds of the second run, the share of them that grows with the draws, and the
effective draws of the watched parameter. `after` is what the process spent beyond the first run.
"""

import time

import numpy as np
import problems
from harness import import_numpyro
from problems import PROBLEMS


def _twice(run, effective, name, size, drawing):
    run(problems.data(name, size))
    first, data = time.perf_counter(), problems.data(name, size, 1)
    start = time.perf_counter()
    draws = run(data)
    cell = time.perf_counter() - start
    found = {"ess": effective(draws), "median": np.median(draws), "sigma": np.std(draws)}
    return found | {"cell": cell, "drawing": drawing * cell, "after": time.perf_counter() - first}


def _box(problem, data):
    lower, upper, truth = np.array(list(problem.bounded.values()), float).T
    free = problem.unbounded(*data) if hasattr(problem, "unbounded") else np.zeros(0)
    return lower, upper, truth, free


def emcee(name, size, walkers=128, burn=150, steps=600):
    """Vectorised over its walkers."""
    import emcee

    problem = PROBLEMS[name]

    def run(data):
        lower, upper, truth, free = _box(problem, data)

        def density(points):
            bounded = points[:, : len(truth)]
            with np.errstate(all="ignore"):
                value = problem.density(np, bounded.T[..., None], points[:, len(truth) :], *data)
            inside = ((bounded > lower) & (bounded < upper)).all(1) & np.isfinite(value)
            return np.where(inside, value, -np.inf)

        start = np.append(truth, free)
        sampler = emcee.EnsembleSampler(walkers, len(start), density, vectorize=True)
        ball = 0.01 * np.random.default_rng(1).standard_normal((walkers, len(start)))
        sampler.run_mcmc(start + ball, burn + steps)
        return sampler.get_chain(discard=burn)[..., 0]

    def effective(draws):
        return draws.size / emcee.autocorr.integrated_time(draws, tol=0)[0]

    return _twice(run, effective, name, size, steps / (burn + steps))


def numpyro(name, size, warm=300, draws=700):
    """The whole run is one compiled function of the data, with a chain on each of two cores."""
    numpyro = import_numpyro()
    import jax
    import jax.numpy as jnp
    from numpyro import distributions as dist
    from numpyro.infer import MCMC, NUTS, init_to_value

    problem = PROBLEMS[name]
    lower, upper, truth, free = _box(problem, problems.data(name, size))

    def model(*data):
        bounded = numpyro.sample("bounded", dist.Uniform(lower, upper))
        anywhere = dist.ImproperUniform(dist.constraints.real, (), free.shape)
        pulls = numpyro.sample("free", anywhere) if len(free) else None
        numpyro.factor("data", problem.density(jnp, bounded[:, None], pulls, *data))

    def chain(key, data):
        start = init_to_value(values={"bounded": truth, "free": free})
        dense = True if len(free) < 12 else [("bounded",)]
        kernel = NUTS(model, dense_mass=dense, init_strategy=start)
        sampler = MCMC(kernel, num_warmup=warm, num_samples=draws, progress_bar=False)
        sampler.run(key, *data)
        return sampler.get_samples()["bounded"][:, 0]

    both, keys = jax.pmap(chain, in_axes=(0, None)), jax.random.split(jax.random.PRNGKey(1), 2)
    effective = numpyro.diagnostics.effective_sample_size
    return _twice(
        lambda d: np.asarray(both(keys, d)), effective, name, size, draws / (warm + draws)
    )


def lsqfit(name, size):
    """The Gaussian approximation, which is the same answer only where the data are plentiful."""
    import lsqfit

    problem = PROBLEMS[name]

    def run(data):
        import gvar

        x, y = data
        fit = lsqfit.nonlinear_fit(
            udata=(x, gvar.gvar(y, np.full(len(y), 0.5), fast=True)),
            fcn=lambda x, p: problem.curve(np, x, *p),
            p0=_box(problem, data)[2],
        )
        return fit.pmean[0] + fit.psdev[0] * np.array([-1, 1])

    return _twice(run, lambda _: np.inf, name, size, 0)
