"""Events in several columns: beside Minuit, and by the million."""

import resource
import sys
import time
from pathlib import Path

import numpy as np
from harness import timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def problem(kind, count, seed=1):
    """The model, its log likelihood by NumPy, and the truth."""
    import event_problems as problems

    rng = np.random.default_rng(seed)
    if kind == "mass and time":
        events, truth = problems.mass_and_time_events(count, rng), dict(problems.MASS_AND_TIME)
        truth |= {name: count * truth[name] for name in ("signal", "background")}
        model, plain = problems.mass_and_time(events), problems.mass_and_time_log_likelihood
    else:
        events, truth = problems.angular_events(count, rng), problems.ANGULAR
        model, plain = problems.angular(events), problems.angular_log_likelihood
    return model, lambda **values: plain(events, **values), truth


def beside_minuit(kind, count):
    """The largest shift of a median, in sigma, and the largest relative difference of an error."""
    from iminuit import Minuit

    import bayesinf as bi

    model, log_likelihood, truth = problem(kind, count)
    minuit = Minuit(
        lambda values: -2 * log_likelihood(**dict(zip(truth, values, strict=True))),
        list(truth.values()),
        name=list(truth),
    )
    minuit.migrad().hesse()
    start = time.perf_counter()
    fit = bi.fit(model, seed=1)
    seconds = time.perf_counter() - start
    shifts = [abs(fit[k].median - minuit.values[k]) / minuit.errors[k] for k in truth]
    ratios = [abs(fit[k].std / minuit.errors[k] - 1) for k in truth]
    return {"fit": seconds, "shift": float(max(shifts)), "error": float(max(ratios))}


def two_columns(count):
    import event_problems as problems

    import bayesinf as bi

    events = problems.mass_and_time_events(count, np.random.default_rng(1), resolution=0.1)
    start = time.perf_counter()
    text = str(bi.fit(problems.mass_and_time(events, resolution=0.1), seed=1))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"fit": time.perf_counter() - start, "MB": memory, "text": text}


def compare():
    for kind in "mass and time", "angular":
        timed(beside_minuit, kind, 1000)  # Fills the cache of compiled code.
        found = timed(beside_minuit, kind, 20_000)
        note = "within {shift:.2f} sigma of Minuit, and errors within {error:.1%}".format(**found)
        print(f"| 20,000 events, {kind} | | | {found['fit']:.3g} | | {note} |", flush=True)
    timed(two_columns, 100_000)
    for count in 100_000, 1_000_000:
        found = timed(two_columns, count)
        print(
            f"| {count:,} events in two columns | | | {found['fit']:.3g} | | {found['MB']:.0f} MB |"
        )
