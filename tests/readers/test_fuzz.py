"""Damaged and oversize files give bayesinf's own errors, within caps on memory and time.

For a long run, set BAYESINF_FUZZ to the number of inputs for each reader.
"""

import hashlib
import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import yaml
from datacards import EVERY_LINE, shapes_file, write_card
from fuzzing import NUMBERS, damage, mutate, run_capped

import bayesinf as bi

INPUTS = int(os.environ.get("BAYESINF_FUZZ", 250))


def sample(name, data, *modifiers):
    keys = "name", "type", "data"
    modifiers = [dict(zip(keys, modifier, strict=True)) for modifier in modifiers]
    return {"name": name, "data": data, "modifiers": modifiers}


def channel(name):
    top = sample(
        "top",
        [30.0, 20.0],
        ("lumi", "lumi", None),
        ("jes", "histosys", {"hi_data": [32.0, 21.0], "lo_data": [29.0, 18.0]}),
        ("jes", "normsys", {"hi": 1.1, "lo": 0.9}),
        ("stat", "staterror", [2.0, 0.0]),
        ("k", "normfactor", None),
    )
    fakes = sample("fakes", [5.0, 4.0], (name, "shapesys", [1.0, 2.0]), ("f", "shapefactor", None))
    return {"name": name, "samples": [top, fakes]}


SETTINGS = [
    {"name": "lumi", "auxdata": [1.0], "sigmas": [0.02], "bounds": [[0.5, 1.5]], "inits": [1.0]},
    {"name": "k", "fixed": True, "inits": [1.2]},
    {"name": "jes", "auxdata": [0.1], "fixed": False},
    {"name": "SR", "auxdata": [20.0, 5.0], "factors": [25.0, 4.0]},
    {"name": "f", "bounds": [[0.0, 5.0], [0.0, 6.0]]},
]
WORKSPACE = {
    "channels": [channel("SR"), channel("CR")],
    "observations": [{"name": "SR", "data": [40.0, 22.0]}, {"name": "CR", "data": [33.0, 0.0]}],
    "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": SETTINGS}}],
    "version": "1.0.0",
}
SIGNAL = sample("signal", [3.0, 1.0], ("mu", "normfactor", None))
PATCH = [
    {"op": "add", "path": "/channels/0/samples/0", "value": SIGNAL},
    {"op": "copy", "from": "/channels/0/samples/0", "path": "/channels/1/samples/-"},
    {"op": "move", "from": "/channels/0", "path": "/channels/1"},
    {"op": "replace", "path": "/observations/0/data/1", "value": 25.0},
    {"op": "test", "path": "/version", "value": "1.0.0"},
    {"op": "remove", "path": "/measurements/0/config/parameters/2"},
]
DIGEST = hashlib.sha256(json.dumps(WORKSPACE, sort_keys=True).encode()).hexdigest()
PATCHSET = {
    "metadata": {"digests": {"sha256": DIGEST}, "labels": ["m1", "m2"]},
    "patches": [
        {"metadata": {"name": "a", "values": [100.0, "x"]}, "patch": PATCH[:1]},
        {"metadata": {"name": "b", "values": [200.0, "y"]}, "patch": PATCH[:2]},
    ],
}


def table_of(rows, *axes):
    return {
        "independent_variables": [{"header": {"name": "PT"}, "values": axis} for axis in axes],
        "dependent_variables": [{"header": {"name": "SIG", "units": "pb"}, "values": rows}],
    }


BINS = [{"low": 0.0, "high": 1.0}, {"low": 1.0, "high": 3.0, "value": 1.7}, {"value": "rest"}]
ERRORS = [
    {"label": "stat", "symerror": 0.3},
    {"label": "lumi", "symerror": "2%"},
    {"label": "scale", "asymerror": {"plus": "3%", "minus": "-1%"}},
    {"asymerror": {"plus": "", "minus": -0.1}},
]
ROWS = json.loads(json.dumps([{"value": value, "errors": ERRORS} for value in (8.0, -2.0, "-")]))
TABLE = table_of(ROWS, BINS)
SERVED = {
    "headers": [{"name": "PT", "colspan": 1}, {"name": "SIG", "colspan": 1}],
    "values": [{"x": [x], "y": [y | {"group": 0}]} for x, y in zip(BINS, ROWS, strict=True)],
}
CELLS = [{"value": value} for value in (0.09, 0.01, 0.09)]
COVARIANCE, NUMBERED = (
    table_of(CELLS, [a, a, b], [a, b, b]) for a, b in (BINS[:2], [{"value": 1.0}, {"value": 2.0}])
)
INDICES = [0, -1, 7, 10**30, 0.5, "stat", None, True, [], [0, 0], [True], [[0]], [[0], []], (0, 1)]
INDICES += [slice(0), slice(None, None, -1), slice(0, 2, 0), slice("a"), ..., {}]


def spoilt(document, folder, rng, suffix=".json"):
    """The path of a damaged copy of the document."""
    in_bytes = rng.random() < 0.3
    document = document if in_bytes else mutate(document, rng)
    if suffix == ".json":
        text = json.dumps(document)
    else:  # Parts that stand twice become aliases.
        text = yaml.dump(document, default_flow_style=rng.choice([None, False]))
    path = Path(folder, "spoilt" + suffix)
    path.write_bytes(damage(text.encode(), rng) if in_bytes else text.encode())
    return path


def given(document, folder, rng):
    return mutate(document, rng) if rng.random() < 0.3 else spoilt(document, folder, rng)


def workspace(folder, rng):
    str(bi.read_histfactory(given(WORKSPACE, folder, rng), rng.choice([None, PATCH[:1]])))


def patch(folder, rng):
    str(bi.read_histfactory(WORKSPACE, given(PATCH, folder, rng)))


def patchset(folder, rng):
    models = bi.read_patchset(WORKSPACE, given(PATCHSET, folder, rng))
    repr(models)
    assert models.get(rng.choice(INDICES)) is None
    assert rng.choice(INDICES) not in models
    for name in models:
        assert len(models.coordinates[name]) == len(models.labels)
        models[name]


def intact(document, folder):
    (path := Path(folder, "intact.json")).write_text(json.dumps(document))
    return bi.read_hepdata(path)


def use(table, covariance, rng):
    mu, labels = bi.Parameter("mu", bi.Flat()), list(table.errors)
    some = rng.sample(labels, min(len(labels), rng.randrange(3)))
    repr(table)
    for call in (
        table.matrix,
        lambda: covariance[rng.choice(INDICES)].matrix(),
        lambda: table[rng.choice(INDICES)].dropna().measurements("t", mu),
        lambda: table[rng.choice(INDICES)].measurements("t", mu, covariance=covariance),
        lambda: table.dropna().measurements("t", mu, correlated=some),
        lambda: table.dropna().measurements("t", mu, shared=dict.fromkeys(some, "source")),
        lambda: table.dropna().measurements("t", mu, covariance=covariance, covers=some),
        lambda: table.dropna().measurements("t", mu, covariance=covariance),
        lambda: table.dropna().measurements(
            "t", mu, **{rng.choice(["correlated", "shared", "covers"]): rng.choice(INDICES)}
        ),
    ):
        with suppress(bi.BayesinfError):
            call()
    assert all(np.isfinite(errors).all() for errors in table.dropna().errors.values())


def hepdata(folder, rng):
    document, suffix = rng.choice([(TABLE, ".yaml"), (TABLE, ".json"), (SERVED, ".json")])
    column = rng.choice(INDICES) if rng.random() < 0.05 else 0
    table = bi.read_hepdata(spoilt(document, folder, rng, suffix), column)
    use(table, intact(rng.choice([COVARIANCE, NUMBERED]), folder), rng)


def covariance(folder, rng):
    path = spoilt(rng.choice([COVARIANCE, NUMBERED]), folder, rng, rng.choice([".yaml", ".json"]))
    use(intact(TABLE, folder), bi.read_hepdata(path), rng)


CARD_WORDS = (
    "- 0 1 -1 * 1/2 0/1 1e308 1e-320 1e30 nan [0,1] [1,1] [const] (a+)+ ( @9 a:b r MH".split()
)
CARD_WORDS += "lnN lnU gmN gmM trG unif shape shapeN shape? shapeU param FAKE addq $X 1/0 k".split()


def datacard(folder, rng):
    """Words are swapped, dropped or repeated, since damaged bytes seldom get past the parser."""
    path = write_card(Path(folder), EVERY_LINE, shapes=shapes_file())
    lines = [line.split() for line in EVERY_LINE.splitlines() if line]
    for _ in range(rng.choice([1, 1, 2, 3])):
        line = rng.choice(lines)
        at, word = rng.randrange(len(line)), rng.choice(rng.choice([CARD_WORDS, *lines[::3]]))
        line[at : at + 1] = rng.choice([[word], [rng.choice(CARD_WORDS)], [word, line[at]]])
        if rng.random() < 0.2:
            lines.insert(rng.randrange(len(lines)), rng.choice([list(line), line[:-1] or line]))
        if rng.random() < 0.2:
            lines.remove(rng.choice(lines))
    content = "\n".join(map(" ".join, lines)).encode()
    path.write_bytes(damage(content, rng) if rng.random() < 0.2 else content)
    str(bi.read_datacard(path, 125))


def card_numbers(folder, rng):
    """Extreme numbers get past the parser, and into the arithmetic."""
    pieces = re.split(r"(?<=[ /,\[])(\d+\.?\d*)", EVERY_LINE.replace("kmax 9", "kmax *"))
    for _ in range(rng.choice([1, 2, 3])):
        pieces[rng.randrange(21, len(pieces), 2)] = str(rng.choice(NUMBERS))
    str(bi.read_datacard(write_card(Path(folder), "".join(pieces)), 125))


def record(folder, rng):
    (source := Path(folder, "record")).mkdir()
    (source / "submission.yaml").write_text("comment: A\n---\n{name: T, data_file: t.json}")
    (source / "t.json").write_text(json.dumps(TABLE))
    path = Path(shutil.make_archive(source, rng.choice(["zip", "tar", "gztar", "xztar"]), source))
    path.write_bytes(damage(path.read_bytes(), rng))
    bi.read_hepdata(path, table="T")


def histograms(folder, rng):
    path = write_card(Path(folder), EVERY_LINE, shapes=damage(shapes_file(), rng))
    str(bi.read_datacard(path, 125))


READERS = {f.__name__: f for f in (workspace, patch, patchset, hepdata, covariance, record)}
READERS |= {f.__name__: f for f in (datacard, card_numbers, histograms)}


def read_damaged(case):
    with TemporaryDirectory() as folder:
        READERS[case[0]](folder, Random(str(case)))


def test_damaged_input_gives_only_our_errors():
    cases = [(name, seed) for name in READERS for seed in range(INPUTS)]
    accepted, refused, faults = run_capped(read_damaged, cases)
    assert not {cases[i]: fault for i, fault in faults.items()}
    assert all(15 < len(message) < 1500 for message in refused.values())
    # Damage that was always refused, or never, would test little.
    for outcome in accepted, refused:
        assert {cases[i][0] for i in outcome} == set(READERS)


def fourfold(value, times):
    for _ in range(times):
        value = [value, value, value, value]
    return value


def in_file(text, name, read=bi.read_hepdata):
    with TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_text(text)
        return read(path)


def with_sample(*arguments):
    patch = [{"op": "add", "path": "/channels/0/samples/0", "value": sample(*arguments)}]
    return bi.read_histfactory(WORKSPACE, PATCH[:1] + patch)


def patched(*operations):
    start = {"op": "add", "path": "/a", "value": {"text": "x" * 1000}}
    return bi.read_histfactory(WORKSPACE, [start, *operations])


def aliased(rows):
    return in_file(yaml.dump(table_of(rows)), "t.yaml")


def wide(bins, factors):
    only = sample("s", [1] * bins, *[(f"f{i}", "shapefactor", None) for i in range(factors)])
    return WORKSPACE | {
        "channels": [{"name": "SR", "samples": [only]}],
        "observations": [{"name": "SR", "data": [1] * bins}],
    }


def card(lines, columns=1):
    names = " ".join(f"c{i}" for i in range(columns))
    header = f"bin {names}\nprocess{' s' * columns}\n"
    header += "".join(f"{key}{' 1' * columns}\n" for key in ("observation", "process", "rate"))
    return in_file(header + lines, "card.txt", bi.read_datacard)


WRAP = [
    {"op": "add", "path": "/b", "value": {}},
    {"op": "move", "from": "/a", "path": "/b/a"},
    {"op": "move", "from": "/b", "path": "/a"},
]
#: What the message must say, and a small input that would grow without bound.
OVERSIZE = [
    ("lines", lambda: card("\n" * 200_000)),
    ("entries", lambda: card("", 60_000)),
    ("entries", lambda: card("k rateParam c0 s 1\n" * 1000, 40_000)),
    ("nested", lambda: card(f"k extArg 1\nf rateParam * s {'(' * 3000}@0{')' * 3000} k")),
    ("nested", lambda: card(f"k extArg 1\nf rateParam * s {'-' * 3000}@0 k")),
    ("intricate", lambda: card(f"{'a' * 60} lnN 1.1\nnuisance edit freeze (a+)+b")),
    (
        "copies",
        lambda: patched(*({"op": "copy", "from": "/a", "path": f"/a/{i}"} for i in range(30))),
    ),
    ("nested", lambda: patched(*WRAP * 2000)),
    ("nested", lambda: patched(*WRAP * 2000, {"op": "copy", "from": "/a", "path": "/c"})),
    ("operation", lambda: patched(*WRAP * 2000, {"op": "remove", "path": "/a/b/c"})),
    ("larger", lambda: with_sample("s", fourfold(1.0, 20))),
    ("larger", lambda: bi.read_patchset(WORKSPACE | {"a": fourfold("x" * 10**6, 8)}, PATCHSET)),
    (
        "name",
        lambda: with_sample("s" * 10**6, [1, 1], *[(f"n{i}", "lumi", None) for i in range(5000)]),
    ),
    ("values", lambda: in_file("[" + "[]," * 11_000_000 + "0]", "w.json", bi.read_histfactory)),
    ("aliases", lambda: aliased([{"value": fourfold(1, 20)}])),
    ("aliases", lambda: aliased([{"value": 1, "errors": [{"symerror": 1}] * 2000}] * 2000)),
    ("times bins", lambda: bi.read_histfactory(wide(20_000, 5000))),
    ("lists", lambda: in_file("[" + '{"a":{"a":{"a":{}}}},' * 1_900_000 + "0]", "t.json")),
    ("alias", lambda: in_file("&a [*a]", "t.yaml")),
    (
        "nested",
        lambda: in_file("- &0 []\n" + "".join(f"- &{i + 1} [*{i}]\n" for i in range(99)), "t.yaml"),
    ),
    (
        "labels",
        lambda: in_file(
            json.dumps(
                table_of(
                    [{"value": 1, "errors": [{"symerror": 1, "label": i}]} for i in range(20_000)]
                )
            ),
            "t.json",
        ),
    ),
    (
        "dependent",
        lambda: in_file(
            json.dumps({"headers": [{"colspan": 1000}] * 400_000, "values": []}), "t.json"
        ),
    ),
]


def read_oversize(i):
    OVERSIZE[i][1]()


def test_oversize_input_is_refused():
    outcomes = run_capped(read_oversize, range(len(OVERSIZE)))
    assert not outcomes.faults
    assert not outcomes.accepted
    for i, message in outcomes.refused.items():
        assert OVERSIZE[i][0] in message


def misbehave(case):
    if case == "slow":
        while True:
            pass
    return bytearray(3 << 30) if case == "large" else 1 / case


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps the address space")
def test_the_caps_hold():
    accepted, _, faults = run_capped(misbehave, [0, "large", "slow", 1], seconds=1)
    assert accepted == [3]
    for i, word in enumerate(["ZeroDivisionError", "MemoryError", "Timeout"]):
        assert word in faults[i]
