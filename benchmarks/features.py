"""What follows a fit: odds, priors, checks, toys, figures and files. And the two readers.

Each contestant returns a function to be timed. Its first call, with the imports, is the script; a
later call is the cell.
"""

import io
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import problems
from harness import ESS, MOST_ESS, command, import_numpyro, row, timed

SMALL, LARGE = ("Channels", 2), ("Channels", 100)


def clocked(name, *arguments):
    call = globals()[name](*arguments)
    call()
    first, times = time.perf_counter(), []
    while len(times) < 3 and sum(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return {"cell": min(times), "after": time.perf_counter() - first}


def loaded(path):
    import bayesinf as bi

    return bi.load(path)


def tree(path):
    import xarray as xr

    with xr.open_datatree(path, engine="h5netcdf") as file:
        return file.load()


def prepare(problem, folder):
    import bayesinf as bi

    fit = bi.fit(problems.model(*problem), seed=1)
    fit.save(f"{folder}/fit.nc")
    fit.to_arviz().to_netcdf(f"{folder}/tree.nc", engine="h5netcdf")
    return {}


def our_odds(size):
    import bayesinf as bi

    model = problems.model("TurnOn", size)
    return lambda: bi.odds(model, model.fix(plateau=0.95), seed=1).db


def dynesty_odds(size):
    import dynesty

    problem, data = problems.PROBLEMS["TurnOn"], problems.data("TurnOn", size)
    lower, upper, _ = np.array(list(problem.bounded.values())).T

    def evidence(*fixed):
        n = 3 - len(fixed)
        sampler = dynesty.NestedSampler(
            lambda p: problem.density(np, [*p, *fixed], None, *data),
            lambda u: lower[:n] + u * (upper - lower)[:n],
            n,
            rstate=np.random.default_rng(1),
        )
        sampler.run_nested(print_progress=False)
        return sampler.results.logz[-1]

    return lambda: evidence() - evidence(0.95)


def our_priors(folder):
    import bayesinf as bi

    fit = loaded(f"{folder}/fit.nc")
    priors = [bi.Uniform(0, 8), bi.Uniform(0, 50), bi.Exponential(2), bi.Exponential(5)]
    return lambda: fit.compare_priors("mu", [*priors, bi.Normal(1, 3, lower=0)])


def our_toys(count):
    import bayesinf as bi

    return lambda: bi.expected_limits(problems.model(*SMALL), "mu", {"mu": 0}, n=count, seed=1)


def our_checks(folder, _):
    fit = loaded(f"{folder}/fit.nc")
    return lambda: (fit.goodness_of_fit().p_value, fit.pulls(), fit.error_budget("mu"))


def numpyro_checks(folder, problem):
    numpyro = import_numpyro()
    import jax
    import jax.numpy as jnp

    observed, *templates = problems.data(*problem)
    posterior, kind = tree(f"{folder}/tree.nc").posterior, problems.PROBLEMS[problem[0]]
    names = [f"shape {k}" for k in range(len(templates[2]))]
    names += [f"rate {i}" for i in range(len(observed))]
    mu, *pulls = (posterior[name].values.ravel()[:2000] for name in ["mu", *names])

    @jax.jit
    def checks(mu, pulls):
        expected = kind.expected(jnp, mu[:, None], pulls, *templates)
        toys = numpyro.distributions.Poisson(expected).sample(jax.random.PRNGKey(1))
        toy, real = (
            (jax.scipy.special.xlogy(n, n / expected) - n).sum((1, 2))
            for n in (toys.astype(float), observed.astype(float))
        )
        return (toy > real).mean(), pulls.mean(0), pulls.std(0), jnp.cov(mu, pulls.T)[0]

    return lambda: jax.block_until_ready(checks(mu, np.transpose(pulls)))


def drawn(draw):
    import matplotlib.pyplot as plt

    def call():
        draw()
        plt.gcf().savefig(io.BytesIO(), format="png", dpi=100)
        plt.close("all")

    return call


def our_marginal(folder):
    return drawn(loaded(f"{folder}/fit.nc")["mu"].plot)


def arviz_marginal(folder):
    import arviz as az

    found = tree(f"{folder}/tree.nc")
    return drawn(lambda: az.plot_dist(found, var_names=["mu"]))


CORNER = ["mu", "shape 0", "shape 1", "rate 0", "rate 1"]


def our_corner(folder):
    fit = loaded(f"{folder}/fit.nc")
    return drawn(lambda: fit.plot_corner(CORNER))


def corner_corner(folder):
    import corner

    posterior = tree(f"{folder}/tree.nc").posterior
    draws = np.transpose([posterior[name].values.ravel() for name in CORNER])
    return drawn(lambda: corner.corner(draws, labels=CORNER, smooth=1, plot_datapoints=False))


def our_save(folder):
    fit = loaded(f"{folder}/fit.nc")
    return lambda: fit.save(f"{folder}/out.nc")


def arviz_save(folder):
    found = tree(f"{folder}/tree.nc")
    return lambda: found.to_netcdf(f"{folder}/out.nc", engine="h5netcdf")


def our_load(folder):
    return lambda: loaded(f"{folder}/fit.nc")["mu"].median


def arviz_load(folder):
    import xarray as xr

    def call():
        with xr.open_dataset(f"{folder}/tree.nc", group="posterior", engine="h5netcdf") as file:
            return np.median(file["mu"])

    return call


def write_workspace(path, size):
    observed, signal, background, shifts = (a.tolist() for a in problems.data("Channels", size))

    def channel(i):
        modifiers = [{"name": f"rate {i}", "type": "normsys", "data": {"hi": 1.08, "lo": 0.93}}]
        for k, shift in enumerate(shifts):
            up, down = (np.add(background[i], np.multiply(s, shift[i])).tolist() for s in (1, -1))
            sides = {"hi_data": up, "lo_data": down}
            modifiers.append({"name": f"shape {k}", "type": "histosys", "data": sides})
        mu = [{"name": "mu", "type": "normfactor", "data": None}]
        samples = [("signal", signal[i], mu), ("background", background[i], modifiers)]
        return [{"name": name, "data": data, "modifiers": own} for name, data, own in samples]

    document = {
        "version": "1.0.0",
        "channels": [{"name": f"c{i}", "samples": channel(i)} for i in range(size)],
        "observations": [{"name": f"c{i}", "data": counts} for i, counts in enumerate(observed)],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
    }
    path.write_text(json.dumps(document))


def our_workspace(path):
    import bayesinf as bi

    return lambda: bi.read_histfactory(path)


def pyhf_workspace(path):
    import pyhf

    return lambda: pyhf.Workspace(json.loads(Path(path).read_text())).model()


def write_table(path, size):
    x, y = problems.data("Decay", size)
    errors = "errors: [{symerror: 0.5, label: stat}, {symerror: 2%, label: lumi}]"
    lines = ["independent_variables:", "- header: {name: t}", "  values:"]
    lines += [f"  - {{value: {value:.5f}}}" for value in x]
    lines += ["dependent_variables:", "- header: {name: rate}", "  values:"]
    path.write_text("\n".join([*lines, *(f"  - {{value: {v:.5f}, {errors}}}" for v in y)]))


def our_table(path):
    import bayesinf as bi

    return lambda: bi.read_hepdata(path)


def yaml_table(path):
    import yaml

    def call():
        document = yaml.load(Path(path).read_bytes(), yaml.CSafeLoader)
        return np.array([entry["value"] for entry in document["dependent_variables"][0]["values"]])

    return call


def times(contestant, *arguments):
    found = timed(clocked, contestant.__name__, *arguments)
    return found["process"] - found["after"], found["cell"]


def pair(task, ours, peer, theirs, *arguments):
    times(ours, *arguments)  # Fills the cache of compiled code.
    mine, other = times(ours, *arguments), times(theirs, *arguments)
    for interface, a, b in zip(("script", "cell"), other, mine, strict=True):
        row(f"{task}: {interface}", peer, a, b)
    return other


def repeated(task, mine, problem, count, ess):
    """The peers would refit, so theirs is the time of one further fit, times the count."""
    contestants = [peers.numpyro, peers.emcee] if problem == SMALL else [peers.numpyro]
    found = {}
    for contestant in contestants:
        theirs = timed(contestant, *problem)
        each = theirs["cell"] + theirs["drawing"] * (ess / theirs["ess"] - 1)
        start = theirs["process"] - theirs["after"] - theirs["cell"]
        found[contestant.__name__] = start + count * each, count * each
    for column, interface in enumerate(("script", "cell")):
        best = min(found, key=lambda name: found[name][column])
        row(f"{task}: {interface}", best, found[best][column], mine[column], "scaled from one fit")


def compare():
    for size in problems.PROBLEMS["TurnOn"].sizes:
        pair(f"Odds, {size} points", our_odds, "dynesty", dynesty_odds, size)
    times(our_toys, 2)
    repeated("300 toys", times(our_toys, 300), SMALL, 300, ESS)
    for problem in SMALL, LARGE:
        with tempfile.TemporaryDirectory() as folder:
            timed(prepare, problem, folder)
            size, ess = f"{problem[1]} channels", MOST_ESS if problem == SMALL else ESS
            times(our_priors, folder)
            repeated(f"Five priors, {size}", times(our_priors, folder), problem, 5, ess)
            pair(f"Checks, {size}", our_checks, "NumPyro", numpyro_checks, folder, problem)
            pair(f"Marginal figure, {size}", our_marginal, "ArviZ", arviz_marginal, folder)
            pair(f"Corner plot, {size}", our_corner, "corner", corner_corner, folder)
            pair(f"Save, {size}", our_save, "xarray", arviz_save, folder)
            pair(f"Load, {size}", our_load, "xarray", arviz_load, folder)
    with tempfile.TemporaryDirectory() as folder:
        for size in 2, 300:
            write_workspace(path := Path(folder) / "workspace.json", size)
            pair(f"HistFactory, {size} channels", our_workspace, "pyhf", pyhf_workspace, str(path))
        for size in 20, 20_000:
            write_table(path := Path(folder) / "table.yaml", size)
            pair(f"HEPData, {size} rows", our_table, "PyYAML, unchecked", yaml_table, str(path))
    spec = "import problems; problems.model('Channels', 2)"
    pymc, *mine = (
        min(command(sys.executable, *arguments) for _ in range(5))
        for arguments in (["-c", "import pymc"], ["-c", spec], ["-m", "bayesinf", "--help"])
    )
    for task, seconds in zip(("Import and build a spec", "bayesinf --help"), mine, strict=True):
        row(task, "import pymc", pymc, seconds)
