"""The 95 % limit of the sideband search. The peers draw just enough for an error of 0.5 %."""

import time

import numpy as np
from harness import best_of, row, timed

NEXT = [12, 15, 20]


def per_data_set(limit, data_sets):
    result = {"limit": limit(17)}
    start = time.perf_counter()
    for n in data_sets:
        limit(n)
    return result | {"next": (time.perf_counter() - start) / max(len(data_sets), 1)}


def search():
    import bayesinf as bi

    s = bi.Parameter("s", bi.Uniform(0, 50))
    b = bi.Parameter("b", bi.Sideband(40, 0.095))
    return bi.Model(bi.Counts("events", 17, expected=s + b))


def ours(data_sets=()):
    import bayesinf as bi

    model = search()
    return per_data_set(
        lambda n: bi.fit(model.with_data(events=n), seed=1)["s"].upper_limit(), data_sets
    )


def pymc_model(prior=None):
    import pymc as pm

    with pm.Model() as model:
        s = prior(pm) if prior else pm.Uniform("s", 0, 50)
        b = pm.Gamma("b", 41, 1 / 0.095)
        pm.Poisson("events", s + b, observed=pm.Data("n", 17))
    return model


def pymc_limit(model):
    import pymc as pm

    # 0.5 % on this limit takes about 10,000 effective draws.
    trace = pm.sample(3500, chains=4, model=model, random_seed=1, progressbar=False)
    return np.quantile(trace.posterior["s"], 0.95)


def pymc(data_sets=()):
    model = pymc_model()

    def limit(n):
        model.set_data("n", n)
        return pymc_limit(model)

    return per_data_set(limit, data_sets)


def nutpie_compiled_once(data_sets=()):
    import nutpie

    compiled = nutpie.compile_pymc_model(pymc_model())

    def limit(n):
        trace = nutpie.sample(
            compiled.with_data(n=n), draws=3500, chains=4, seed=1, progress_bar=False
        )
        return np.quantile(trace.posterior["s"], 0.95)

    return per_data_set(limit, data_sets)


def emcee_vectorised(data_sets=()):
    import emcee

    def density(points, n):
        s, b = points.T
        with np.errstate(invalid="ignore"):
            value = n * np.log(s + b) - s - b + 40 * np.log(b) - b / 0.095
        return np.where((s > 0) & (s < 50) & (b > 0), value, -np.inf)

    def limit(n):
        # The autocorrelation time is near 30 steps, so this is 10,000 effective draws too.
        sampler = emcee.EnsembleSampler(256, 2, density, args=[n], vectorize=True)
        sampler.run_mcmc(np.random.default_rng(1).uniform([5, 3], [20, 5], (256, 2)), 1350)
        return np.quantile(sampler.get_chain(discard=150)[..., 0], 0.95)

    return per_data_set(limit, data_sets)


def compare():
    first, new, later = timed(ours, cold=True), best_of(2, ours), timed(ours, NEXT)
    row("Limit, first run ever", "PyMC", timed(pymc, cold=True)["process"], first["process"])
    for name, peer in ("PyMC", pymc), ("emcee", emcee_vectorised):
        row("Limit, new process", name, best_of(2, peer)["process"], new["process"])
    for name, peer in (
        ("PyMC", pymc),
        ("nutpie, compiled once", nutpie_compiled_once),
        ("emcee", emcee_vectorised),
    ):
        row("Limit, next data set", name, timed(peer, NEXT)["next"], later["next"])
