"""How long each shipped model and each real problem compiles, beside the README's example."""

import runpy
import time
from pathlib import Path

import real_problems
from harness import timed
from real import PEERS

MODELS = Path(__file__).parents[1] / "models"


def ours(name):
    """With the imports of PyMC and numba, as a user's first fit has them."""
    import bayesinf as bi
    from bayesinf.compiler.plan import Plan
    from bayesinf.fitting.target import target_of

    if name in PEERS:
        model = getattr(real_problems, name)().model(bi)
    else:
        model = runpy.run_path(str(MODELS / f"{name}.py"))["model"]
    start = time.perf_counter()
    target_of(Plan(model))
    return {"seconds": time.perf_counter() - start}


def compare():
    readme = timed(ours, "sideband_search", cold=True)["seconds"]
    for name in [*sorted(path.stem for path in MODELS.glob("*.py")), *PEERS]:
        seconds = timed(ours, name, cold=True)["seconds"]
        note = f"{seconds / readme:.1f} times the README's example"
        print(f"| Compiling {name} | | | {seconds:.3g} | | {note} |", flush=True)
