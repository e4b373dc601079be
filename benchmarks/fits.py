"""Each kind of observation, small and large: as a script, a notebook cell and a command."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import peers
from harness import ESS, MOST_ESS, command, in_notebook, precision_of, row, timed
from problems import PROBLEMS


def ours(name, size, seed=0):
    import problems

    import bayesinf as bi

    fit = bi.fit(problems.model(name, size, seed), seed=1)
    return precision_of(fit[next(iter(PROBLEMS[name].bounded))])


def peer_times(name, size, mine, ess):
    """Each peer's seconds for `ess` effective draws, as a script and as a cell."""
    is_large, found = size == PROBLEMS[name].sizes[1], {}
    contestants = {"NumPyro": peers.numpyro}
    # Walkers do not mix among the many parameters of the last two.
    if not is_large and name not in ("Bins", "BlurredDecay"):
        contestants["emcee"] = peers.emcee
    if is_large and name == "Decay":
        contestants["lsqfit"] = peers.lsqfit
    for label, contestant in contestants.items():
        theirs = timed(contestant, name, size)
        if abs(theirs["median"] - mine["median"]) > 0.3 * mine["sigma"]:
            raise RuntimeError(f"{label} and bayesinf disagree on {name}: {theirs} and {mine}")
        more = theirs["drawing"] * (ess / theirs["ess"] - 1)
        found[label] = theirs["process"] - theirs["after"] + more, theirs["cell"] + more
    return found


def compare(only=()):
    for name, problem in PROBLEMS.items():
        for size in problem.sizes if name in (only or PROBLEMS) else ():
            cold, mine = timed(ours, name, size, cold=True), timed(ours, name, size, 1)
            script = timed(ours, name, size)["process"]
            cell = in_notebook(
                "import problems, bayesinf as bi",
                f"bi.fit(problems.model({name!r}, {size}), seed=1)",
                f"bi.fit(problems.model({name!r}, {size}, 1), seed=1)",
            )
            with tempfile.TemporaryDirectory() as folder:
                spec = Path(folder) / "spec.py"
                spec.write_text(f"import problems\nmodel = problems.model({name!r}, {size})")
                shell = command(sys.executable, "-m", "bayesinf", "run", spec, "--seed", "1")
            ess = np.clip(mine["ess"], ESS, MOST_ESS)
            theirs, task = peer_times(name, size, mine, ess), f"{name}, {size:,}"
            for interface, seconds, column in [
                ("first run", cold["process"], 0),
                ("script", script, 0),
                ("command", shell, 0),
                ("cell", cell, 1),
            ]:
                best = min(theirs, key=lambda label: theirs[label][column])
                row(f"{task}: {interface}", best, theirs[best][column], seconds, f"ESS {ess:.0f}")
