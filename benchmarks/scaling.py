"""Time and memory at the usual size and at ten times it, and over a thousand fits."""

import gc
import resource
import tempfile
import time
from pathlib import Path

import curves
import numpy as np
import problems
from harness import timed


def peak(count):
    import bayesinf as bi

    rng = np.random.default_rng(1)
    x = np.append(rng.normal(125, 2, count // 50), 100 + rng.exponential(30, 2 * count))
    mass, width = (
        bi.Parameter("mass", bi.Uniform(110, 140)),
        bi.Parameter("width", bi.Uniform(0.5, 5)),
    )
    fall = bi.Exponential(bi.Parameter("fall", bi.LogUniform(5, 200)))
    spectrum = bi.Parameter("s", bi.Flat(0)) * bi.Normal(mass, width)
    spectrum += bi.Parameter("b", bi.Flat(0)) * fall
    return bi.Model(bi.Events("m", x[x < 160][:count], spectrum, range=(100, 160)))


MODELS = {
    "events": (peak, 100_000),
    "offsets on 1,000 points": (curves.offset_model, 300),
    "channels": (lambda size: problems.model("Channels", size), 30),
    "points on a curve": (lambda size: problems.model("Decay", size), 10_000),
    "points on a line, with errors in x": (curves.line_model, 10_000),
}


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def analysis(kind, factor, folder):
    import bayesinf as bi

    build, size = MODELS[kind]
    fit_model, start = bi.fit, time.perf_counter()
    fit = fit_model(build(size * factor), seed=1)
    result = {"text": str(fit), "fit": time.perf_counter() - start, "fit MB": peak_memory()}
    fit.goodness_of_fit()
    fit.report(f"{folder}/page.html")
    fit.save(f"{folder}/fit.nc")
    return result | {"all": time.perf_counter() - start, "all MB": peak_memory()}


def many_fits():
    import bayesinf as bi

    resident = {}
    for seed in range(1, 1001):
        bi.fit(problems.model("Average", 11, seed), seed=seed)["mean"].interval()
        if seed in (100, 500, 1000):
            gc.collect()
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            resident[f"{seed} fits"] = round(pages * resource.getpagesize() / 2**20)
    return resident


def compare():
    for kind, (_, size) in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            for factor in 1, 10:
                timed(analysis, kind, factor, folder)  # Fills the cache of compiled code.
                found = timed(analysis, kind, factor, folder)
                note = "{fit MB:.0f} MB; with report and save {all:.1f} s, {all MB:.0f} MB"
                task = f"{size * factor:,} {kind}"
                print(f"| {task} | | | {found['fit']:.3g} | | {note.format(**found)} |", flush=True)
    found = timed(many_fits)
    print(f"| 1,000 fits | | | {found.pop('process'):.3g} | | MB after {found} |")
