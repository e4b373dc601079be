"""Runs each contestant in a process of its own, and prints what it took."""

import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

DATA = Path(os.environ.get("BAYESINF_DATA", Path(__file__).parents[2] / "shared" / "data"))
#: Samplers are compared at this many effective draws.
ESS = 1000
#: A peer is asked to match our error on a median, but never with more effective draws than this.
MOST_ESS = 10_000
PLAIN_XLA = "--xla_cpu_experimental_ynn_fusion_type= --xla_cpu_multi_thread_eigen=false"


def timed(contestant, *arguments, cold=False, cap=None):
    """Call a function in a new process. Returns its dict, with the whole time as "process".

    With `cold`, every cache of compiled code is empty. A process that reaches `cap` is stopped,
    and gives "capped" and whatever it last reported. One that uses JAX gets the faster of two runs:
    with XLA's defaults, and without its fusions and threads.
    """
    first = _timed(contestant, arguments, cold, cap, {})
    if not first.get("uses JAX"):
        return first
    second = _timed(contestant, arguments, cold, cap, {"XLA_FLAGS": PLAIN_XLA})
    return min(first, second, key=lambda result: result["process"])


def _timed(contestant, arguments, cold, cap, settings):
    module, name = contestant.__module__, contestant.__name__
    call = f"import harness, {module}; harness.report({module}.{name}(*{arguments!r}))"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        caches = {
            "BAYESINF_CACHE": folder,
            "NUMBA_CACHE_DIR": folder,
            "PYTENSOR_FLAGS": f"base_compiledir={folder}",
        }
        environment, result = os.environ | settings | (caches if cold else {}), {}
        start = time.perf_counter()
        try:
            command = [sys.executable, "-W", "ignore", "-c", call]
            options = {"cwd": Path(__file__).parent, "env": environment, "timeout": cap}
            done = subprocess.run(
                command, stdout=output, stderr=subprocess.PIPE, text=True, **options
            )
            if done.returncode < 0:  # Killed by the system, for want of memory.
                result["capped"] = True
            elif done.returncode:
                raise RuntimeError(f"{module}.{name} failed:\n{done.stderr[-2000:]}")
        except subprocess.TimeoutExpired:
            result["capped"] = True
        result["process"] = time.perf_counter() - start
        output.seek(0)
        reports = [line[7:] for line in output if line.startswith("RESULT ")]
    return result | (json.loads(reports[-1]) if reports else {})


def command(*words):
    """The seconds that a command takes."""
    here, start = Path(__file__).parent, time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(here)}
    subprocess.run(words, cwd=here, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def in_notebook(*cells):
    """The seconds that the last cell takes in a Jupyter kernel, with the display of its value."""
    import nbclient
    from nbformat import v4

    notebook = v4.new_notebook(cells=[v4.new_code_cell(source) for source in cells])
    nbclient.execute(notebook, cwd=str(Path(__file__).parent))
    stamps = notebook.cells[-1].metadata.execution
    busy, idle = (datetime.fromisoformat(stamps[f"iopub.status.{k}"]) for k in ("busy", "idle"))
    return (idle - busy).total_seconds()


def report(result):
    result = result | ({"uses JAX": True} if "jax" in sys.modules else {})
    print("RESULT", json.dumps(result, default=float), flush=True)


def best_of(count, contestant, *arguments):
    """The fastest of several processes, after one that fills the caches."""
    timed(contestant, *arguments)
    return min((timed(contestant, *arguments) for _ in range(count)), key=lambda r: r["process"])


def precision_of(marginal):
    """Its median and sigma, and the independent draws that would give that median's error."""
    median, (lower, upper) = marginal.median, marginal.interval()
    sigma = (upper - lower) / 2
    # The median of n independent draws has the error 1.25 sigma / sqrt(n).
    return {"median": median, "sigma": sigma, "ess": (1.25 * sigma / median.mc_error) ** 2}


def at_equal_ess(result):
    """A peer's time, with its draws scaled up or down to exactly ESS effective ones."""
    if result.get("capped"):
        return result["process"]
    return result["process"] + result["drawing"] * (ESS / result["ess"] - 1)


def row(task, peer, theirs, ours, note=""):
    print(
        f"| {task} | {peer} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.1f} | {note} |",
        flush=True,
    )


def side_by_side(task, contestant, peers):
    """A row for each peer, against our whole script with its compiled code cached."""
    cold = timed(contestant, cold=True)
    timed(contestant)
    mine = timed(contestant)
    for name, peer in peers.items():
        theirs = timed(peer)
        notes = [
            f"ESS {theirs['ess']:.0f} in {theirs['process']:.0f} s against {mine['ess']:.0f}",
            f"our first run ever {cold['process']:.1f} s",
            mine.get("answer"),
        ]
        row(task, name, at_equal_ess(theirs), mine["process"], "; ".join(filter(None, notes)))


def numpyro_nuts(kernel, draws, watched, **options):
    """Two chains in parallel, with the warm-up timed apart from the draws."""
    import jax
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import MCMC

    sampler = MCMC(kernel, num_warmup=500, num_samples=draws, num_chains=2, progress_bar=False)
    start = time.perf_counter()
    sampler.run(jax.random.PRNGKey(1), **options)
    samples = jax.block_until_ready(sampler.get_samples(group_by_chain=True))
    seconds = time.perf_counter() - start
    ess = min(effective_sample_size(samples[name]).min() for name in watched)
    # Compilation and warm-up do not grow with the draws. Half of the run is a generous share.
    return {"ess": ess, "drawing": seconds * min(0.5, draws / (draws + 500))}


def import_numpyro():
    import numpyro

    numpyro.set_host_device_count(2)
    numpyro.enable_x64()
    report({})  # A run that is stopped must still tell that it uses JAX.
    return numpyro
