"""Cards with histograms, against Combine's formulas written out one process at a time."""

import numpy as np
import pytest
from datacards import EVERY_LINE, HEADER, HISTOGRAMS, root_file, write_card
from kernels import assert_kernel_is_right, structure

import bayesinf as bi
from bayesinf.readers.datacard import expectations
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.parameter import typical_point

CONTENTS = {name: np.array(contents, float) for name, (contents, _) in HISTOGRAMS.items()}
PROCESSES = ("sig125", "top", "fakes")
PULLS = [(0, 0), (0.2, -0.3), (-0.7, 0.6), (1.5, -2.5), (3, 1)]


@pytest.fixture
def read(tmp_path):
    def read(lines="", header=HEADER, mass=125.0, **histograms):
        shapes = root_file(HISTOGRAMS | histograms) if histograms else None
        return bi.read_datacard(write_card(tmp_path, header + lines, shapes), mass)

    return read


def step(x):
    return np.sign(x) if abs(x) >= 1 else x * (3 * x**4 - 10 * x**2 + 15) / 8


def morphed(name, pulls, scales, is_log=False, unit=None, splits=True):
    """A template in the given unit, by default its own total, and the factor on its yield."""
    nominal, width = CONTENTS[name], min([1, *scales.values()])
    unit = unit or nominal.sum()
    change, log_factor = np.zeros(3), 0
    for source, scale in scales.items():
        down, up = (CONTENTS[f"{name}_{source}{side}"] for side in ("Down", "Up"))
        if splits:
            low, high = down.sum() / nominal.sum(), up.sum() / nominal.sum()
            odd, even = np.log(high / low) / 2, np.log(high * low) / 2
            log_factor += scale * pulls[source] * (odd + even * step(2 * pulls[source]))
            down, up = down / low, up / high
        down, up = (np.log(side / nominal) if is_log else side - nominal for side in (down, up))
        x = scale * pulls[source]
        change += x / 2 * (up - down + (up + down) * step(x / width))
    template = nominal * np.exp(change) if is_log else nominal + change
    return np.maximum(template / unit, 1e-9), np.exp(log_factor)


def expected(model, point):
    return evaluate_at(model.observations["SR"].expected, point)


@pytest.mark.parametrize("kind", ["shape", "shapeN", "shapeU", "shape?"])
@pytest.mark.parametrize("scale", [1, 0.5, 2])
def test_templates_are_moved_floored_and_normalised(read, kind, scale):
    model = read(f"jes {kind} 1 {scale} -\nisr {kind} - 1 -")
    assert model.observations["SR"].x.tolist() == [5, 20, 50]
    for jes, isr in PULLS:
        point, exact = {"r": 2, "jes": jes, "isr": isr}, 0
        sources = {"jes": 1}, {"jes": scale, "isr": 1}, {}
        for name, rate, scales in zip(PROCESSES, (14, 46.5, 11.8), sources, strict=True):
            template, factor = morphed(name, point, scales, kind == "shapeN")
            exact += rate * factor * template / template.sum()
        np.testing.assert_allclose(expected(model, point), exact)


@pytest.mark.parametrize("mode", [1, 2])
def test_statistical_errors_of_the_simulation(read, mode):
    model = read(f"jes shape - 1 -\nk rateParam SR top 1\nSR autoMCStats 10 0 {mode}")
    # The backgrounds' bins are worth 500, 6 and 1 events. Top has 36 and 4 in the last two.
    priors = {"0": None, "1_sig": None, "1_top": None, "1_fakes": None}
    priors |= {"2_sig": 5, "2_top": 4, "2_fakes": None}
    names = {f"prop_binSR_bin{key}": count for key, count in priors.items()}
    assert set(model.annotations.groups["autoMCStats"]) == names.keys()
    for name, count in names.items():
        prior = bi.Gamma(count + 1, count) if count else bi.Normal(0, 1)
        assert model.parameters[name].prior.digest == prior.digest
    for jes, x in [*PULLS, (0, -9)]:
        point = {"r": 2, "k": 1.1, "jes": jes} | {n: 1.3 if c else x for n, c in names.items()}
        top, factor = morphed("top", point, {"jes": 1}, unit=1, splits=mode == 1)
        cells = np.array([CONTENTS["sig125"], top, CONTENTS["fakes"].clip(1e-9)])
        errors, scales = np.array([HISTOGRAMS[p][1] for p in PROCESSES]), [2, 1.1 * factor, 1]
        cells[:, 1] += x * errors[:, 1]
        cells[:, 2] = 1.3 * cells[0, 2], 1.3 * cells[1, 2], cells[2, 2] + x * errors[2, 2]
        exact = scales @ cells + [x * np.linalg.norm(scales * errors[:, 0]), 0, 0]
        np.testing.assert_allclose(expected(model, point), exact.clip(1e-9))


@pytest.mark.parametrize(
    ("setting", "bins"),
    [("0", "0 1 2"), ("-1", ""), ("5 1", "0 1 2"), ("5", "0 1 2_sig 2_top 2_fakes")],
)
def test_the_threshold_and_the_signal_choose_the_parameters(read, setting, bins):
    names = {f"prop_binSR_bin{suffix}" for suffix in bins.split()}
    assert read(f"* autoMCStats {setting}").parameters.keys() == {"r", *names}


def test_a_renamed_shape_keeps_its_histograms_and_a_missing_one_is_lognormal(read):
    model = read("jes shape? - 1 1.5\nnuisance edit rename top SR jes other")
    plain = read("jes shape - 1 -\nnorm lnN - - 1.5")
    np.testing.assert_allclose(
        expected(model, {"r": 1, "other": 0.7, "jes": -1}),
        expected(plain, {"r": 1, "jes": 0.7, "norm": -1}),
    )


def test_every_kind_of_line_compiles_in_one_block_or_several(read, monkeypatch):
    text = EVERY_LINE.replace("SR autoMC", "* autoMC")
    model = read(text, "")
    assert_kernel_is_right(model)
    monkeypatch.setattr(expectations, "_BLOCK_SIZE", 1)
    apart, point = read(text, ""), typical_point(model.parameters)
    assert apart.digest != model.digest
    assert bi.log_density(apart, point) == pytest.approx(bi.log_density(model, point))


@pytest.mark.parametrize("setting", ["", "* autoMCStats 10", "* autoMCStats 0"])
@pytest.mark.parametrize("pull", [0.4, -9])
def test_named_processes_add_up_to_the_total(read, setting, pull):
    model = read(f"jes shape 1 1 -\nlumi lnN 1.1 0.9/1.2 -\n{setting}")
    point, channel = dict.fromkeys(model.parameters, pull) | {"r": 2}, model.observations["SR"]
    counts = {name: evaluate_at(part, point) for name, part in channel.processes.items()}
    assert list(counts) == ["sig", "top", "fakes"]
    np.testing.assert_allclose(sum(counts.values()), expected(model, point), atol=1e-12)
    nominal = evaluate_at(channel.processes["sig"], dict.fromkeys(point, 0) | {"r": 2})
    assert nominal[:2] == pytest.approx([2, 8])
    assert channel.axes[0].keys.tolist() == [[0, 10], [10, 30], [30, 70]]


def test_the_graph_does_not_grow_with_the_processes(read):
    def size(count):
        lines = [
            "shapes * * shapes.root top top_$SYSTEMATIC",
            "shapes data_obs * shapes.root data_obs",
            "bin" + " SR" * count,
            "process " + " ".join(f"p{i}" for i in range(count)),
            "process " + " ".join(map(str, range(count))),
            "rate" + " -1" * count,
            "jes shape" + " 1" * count,
            "lumi lnN" + " 0.9/1.2" * count,
        ]
        return len(structure(read("\n".join(lines), "")))

    assert size(60) == size(3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": HEADER.replace("* * shapes", "* Sr shapes")}, "no shapes line is for"),
        ({"header": "shape top SR a.root top\n" + HEADER}, "line 1: .*did you mean 'shapes'"),
        ({"mass": None}, "line 5: .*mass="),
        ({"mass": 125.5}, "line 5: .*no histogram 'sig125.5'"),
        ({"lines": "isr shape 1 - -"}, "line 12: .*no histogram 'sig125_isrDown'"),
        ({"lines": "jes shape - 1 -\nisr shapeN - 1 -"}, "line 13: .*both shape and shapeN"),
        ({"lines": "jes shape - 1 -", "top_jesUp": ([0, 0, 0], None)}, "line 12: .*positive total"),
        ({"top": ([40, 6, 0.5], None, [0, 1, 2, 3])}, "line 4: 'top' .* other bins"),
        ({"fakes": ([1, 1, 1], None)}, "line 11: .*'fakes'.* holds 3"),
        ({"data_obs": ([1, 1, 1], None)}, "line 7: .* holds 3"),
        ({"header": HEADER.replace("* shapes.root", "* card.txt")}, "line 4: cannot read card.txt"),
        ({"header": HEADER.replace("shapes.root", "none.root")}, "line 4: there is no file"),
        ({"header": HEADER.replace("$PROCESS$MASS ", "w:sig ")}, "line 5: .*RooWorkspace"),
    ],
)
def test_shapes_that_cannot_be_honoured(read, changes, message):
    with pytest.raises(bi.SpecError, match=message):
        read(**changes)
