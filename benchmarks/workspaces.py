"""Published HistFactory likelihoods, beside pyhf on JAX under NumPyro."""

import json

from harness import DATA, at_equal_ess, import_numpyro, numpyro_nuts, report, row, timed

FOLDER = DATA / "histfactory"
SBOTTOM = "sbottom_A_BkgOnly", "sbottom_A_patch_1300_205_60"
GRID = "three_lepton_BkgOnly", "three_lepton_patchset"


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def ours(name, patch=None):
    import bayesinf as bi

    model = bi.read_histfactory(load(name), patch and load(patch))
    return {"limit": bi.fit(model, seed=1)[model.poi].upper_limit()}


def our_card():
    import bayesinf as bi

    limit = bi.fit(bi.read_datacard(DATA / "combine/mssm/200/combined.txt", 200), seed=1)[
        "r"
    ].upper_limit()
    return {"limit": limit, "error": limit.mc_error}


def our_grid():
    import bayesinf as bi

    models = bi.read_patchset(*map(load, GRID)).values()
    return {"done": len([bi.fit(model, seed=1)[model.poi].upper_limit() for model in models])}


def pyhf_nuts(document):
    numpyro = import_numpyro()
    import jax.numpy as jnp
    import numpy as np
    import pyhf
    from numpyro import distributions as dist

    pyhf.set_backend("jax")
    workspace = pyhf.Workspace(document)
    model = workspace.model()
    data, config = jnp.array(workspace.data(model)), model.config
    start, free = (
        jnp.array(config.suggested_init()),
        np.flatnonzero(~np.array(config.suggested_fixed())),
    )
    lower, upper = np.array(config.suggested_bounds(), float).T
    upper[config.poi_index] = 1000

    def posterior():
        x = numpyro.sample("x", dist.Uniform(lower[free], upper[free]))
        numpyro.factor("likelihood", model.logpdf(start.at[free].set(x), data)[0])

    strategy = numpyro.infer.init_to_value(values={"x": start[free]})
    return numpyro_nuts(numpyro.infer.NUTS(posterior, init_strategy=strategy), 1000, ["x"])


def peer(name, patch=None):
    import jsonpatch

    return pyhf_nuts(jsonpatch.apply_patch(load(name), load(patch)) if patch else load(name))


def peer_grid():
    import jsonpatch

    for done, patch in enumerate(load(GRID[1])["patches"]):
        report({"done": done})
        pyhf_nuts(jsonpatch.apply_patch(load(GRID[0]), patch["patch"]))
    return {"done": done + 1}


def compare(tasks=(("sbottom", SBOTTOM), ("ttbar", ("ttbar",)))):
    for task, files in tasks:
        cold = timed(ours, *files, cold=True)["process"]
        mine = timed(ours, *files)["process"]
        theirs = timed(peer, *files, cap=max(10.5 * mine, 120))
        state = (
            "stopped unfinished"
            if theirs.get("capped")
            else f"ESS {theirs['ess']:.0f} in {theirs['process']:.0f} s"
        )
        row(
            task,
            "pyhf, NumPyro",
            at_equal_ess(theirs),
            mine,
            f"peer {state}; our first run ever {cold:.1f} s",
        )
    cold, mine = timed(our_card, cold=True)["process"], timed(our_card)
    note = f"limit {mine['limit']:.3f} ± {mine['error']:.3f}; our first run ever {cold:.1f} s"
    print(f"| CMS MSSM card | | | {mine['process']:.3g} | | {note} |", flush=True)
    mine, theirs = timed(our_grid), timed(peer_grid, cap=120)
    estimate = theirs["process"] * mine["done"] / (theirs["done"] + bool(theirs.get("capped")))
    note = f"extrapolated: the peer finished {theirs['done']} in {theirs['process']:.0f} s"
    row(f"{mine['done']} patches", "pyhf, NumPyro", estimate, mine["process"], note)
