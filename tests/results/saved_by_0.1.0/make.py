"""How the fits in this folder were made, by release 0.1.0. They are never written again.

Each is thinned to a few hundred points, to keep its file small. `numbers.json` holds what that
release gave on loading each file.
"""

import gzip
import json
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

import bayesinf as bi
from bayesinf.inference.sample import BATCHES, Sample
from bayesinf.results import saving

HERE, P = Path(__file__).parent, bi.Parameter
rng = np.random.default_rng(0)


def hierarchy():
    members = P(
        "members", bi.Normal(P("centre", bi.Normal(0, 10)), P("spread", bi.Uniform(0, 9))), 6
    )
    values = [1.2, -0.7, 3.1, 0.4, 2.2, -1.9]
    return bi.Model(bi.Measurements("runs", values, errors=0.05, expected=members))


def curve_with_x_errors():
    size, life = P("size", bi.Uniform(0, 30), unit="V"), P("life", bi.Uniform(0.5, 9), unit="s")
    x = np.linspace(0.5, 5, 8)
    y = 10 * np.exp(-x / 2) + rng.normal(0, 0.2, 8)
    errors = {"y_errors": 0.2, "x_errors": 0.1, "true_x": bi.Uniform(0, 6)}
    return bi.Model(bi.Curve("decay", x, y, lambda x: size * np.exp(-x / life), **errors))


def condensed_events():
    masses = np.append(rng.normal(5, 0.4, 700), rng.uniform(0, 10, 4300)).round(2)
    peak = P("signal", bi.Uniform(0, 3000)) * bi.Normal(P("mass", bi.Uniform(4, 6)), 0.4)
    rest = P("background", bi.Uniform(0, 9000)) * bi.Uniform(0, 10)
    return bi.Model(bi.Events("m", np.sort(masses), peak + rest, range=(0, 10)))


def workspace():
    def sample(name, data, **modifiers):
        listed = [{"name": k, "type": kind, "data": v} for k, (kind, v) in modifiers.items()]
        return {"name": name, "data": data, "modifiers": listed}

    shape = "histosys", {"hi_data": [33, 12.5], "lo_data": [28, 11]}
    scale, free, lumi = ("normsys", {"hi": 1.1, "lo": 0.85}), ("normfactor", None), ("lumi", None)
    signal = [
        sample("signal", [4, 7], mu=free, lumi=lumi),
        sample("top", [30, 12], k=free, jes=shape, theory=scale, mc=("staterror", [2, 1])),
        sample("fakes", [5, 2], fake_rate=("shapesys", [1.5, 0.8])),
    ]
    settings = {"name": "lumi", "auxdata": [1], "sigmas": [0.02], "bounds": [[0.5, 1.5]]}
    model = bi.read_histfactory(
        {
            "version": "1.0.0",
            "channels": [
                {"name": "SR", "samples": signal},
                {"name": "CR", "samples": [sample("top", [200], k=free)]},
            ],
            "observations": [{"name": "SR", "data": [41, 22]}, {"name": "CR", "data": [214]}],
            "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": [settings]}}],
        }
    )
    return model.with_priors(mu=bi.Uniform(0, 10), k=bi.Uniform(0, 10))


def several_modes():
    root, shift = P("root", bi.Normal(0.5, 3)), P("shift", bi.Normal(0, 0.3))
    return bi.Model(bi.Measurements("square", [4.1, 3.8], errors=0.2, expected=root**2 + shift))


def discrete():
    charge, gain = P("charge", bi.Discrete([1, 2, 3, 4])), P("gain", bi.Normal(5, 1))
    return bi.Model(bi.Counts("hits", [11, 14], charge * gain))


def resampled():
    expected = P("s", bi.Uniform(0, 50)) + P("b", bi.Sideband(40, 0.095))
    return bi.Model(bi.Counts("events", 17, expected))


def thinned(fit):
    posterior, sample = fit.posterior, fit.posterior.sample
    batches = [np.flatnonzero(sample.batch == batch) for batch in range(BATCHES)]
    kept = np.concatenate([np.sort(rng.choice(rows, 15, replace=False)) for rows in batches])
    small = replace(
        posterior,
        sample=Sample(sample.x[kept], sample.log_weights[kept], sample.batch[kept]),
        draws=posterior.draws[:, :40],
        statistics={name: values[:, :40] for name, values in posterior.statistics.items()},
        integrate=lambda: posterior.evidence,
    )
    return replace(fit, posterior=small)


def numbers(fit):
    def pair(estimate):
        return [np.asarray(estimate).tolist(), np.asarray(estimate.mc_error).tolist()]

    drawn = {name for step in fit.plan.removed if not step.formulas for name in step.names}
    point = {name: fit[name].draws[0].tolist() for name in fit}
    return {
        "seed": fit.seed,
        "method": fit.method,
        "log_evidence": pair(fit.evidence().log),
        "point": point,
        "log_density": bi.log_density(fit.model, point),
        "drawn_again": sorted(drawn),
        "means": {name: pair(fit[name].mean) for name in fit},
        "quantiles": {name: pair(fit[name].quantile([0.16, 0.5, 0.84])) for name in fit},
    }


if __name__ == "__main__":
    assert bi.__version__ == "0.1.0"
    saving.MOST_NUMBERS, known = 20_000, {}  # The pointwise likelihood of events would be large.
    makers = hierarchy, curve_with_x_errors, condensed_events, workspace, several_modes, discrete
    for make in *makers, resampled:
        fit = bi.fit(make(), seed=1)
        fit = fit.with_priors(s=bi.Exponential(10)) if make is resampled else fit
        print(fit, asdict(fit.plan.choices), len(fit.posterior.modes), fit.method)
        with tempfile.TemporaryDirectory() as folder:
            thinned(fit).save(path := Path(folder, "fit.nc"))
            (HERE / f"{make.__name__}.nc.gz").write_bytes(gzip.compress(path.read_bytes()))
            known[make.__name__] = numbers(bi.load(path))
    lines = [f"{json.dumps(name)}: {json.dumps(found)}" for name, found in known.items()]
    (HERE / "numbers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
