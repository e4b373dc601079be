"""The meaning of each line of a counting card, and the forms in which a card may be written."""

import gzip
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_close
from scipy import integrate, stats

import bayesinf as bi
from bayesinf.cli import main
from bayesinf.readers.datacard.formulas import parse_formula
from bayesinf.spec.expressions.graph import evaluate_at
from bayesinf.spec.records import model_of, record_of

HEADER = """\
imax 2 channels
jmax 1
kmax *
----------
bin A B
observation 5 20
bin A A B
process sig bkg bkg
process 0 1 1
rate 2 4 10
"""


@pytest.fixture
def read(tmp_path):
    def read(lines="", header=HEADER, **options):
        (tmp_path / "card.txt").write_text(header + lines.replace("; ", "\n"))
        return bi.read_datacard(tmp_path / "card.txt", **options)

    return read


def counts(model, **point):
    return [float(evaluate_at(o.expected, {"r": 1} | point)) for o in model.observations.values()]


@pytest.mark.parametrize(
    ("lines", "x", "expected", "prior"),
    [
        ("x lnN 1.5 - 0.5 a 50% comment", 2, [8.5, 2.5], bi.Normal(0, 1)),
        ("x[nofloat] lnN 0.5/3 0 1", -2, [4.5, 10], bi.Normal(0, 1)),
        ("x lnN 0.5/3 - --", 0.5, [4 + 2 * 3**0.5, 10], bi.Normal(0, 1)),
        ("x lnN 2 - -; x lnN 2 - 2", 1, [12, 20], bi.Normal(0, 1)),
        ("x lnU - - 4", -0.5, [6, 5], bi.Uniform(-1, 1)),
        ("x shape? - - 4", 1, [6, 40], bi.Normal(0, 1)),
        ("x gmN 8 - 0.5 1.25", 4, [4, 5], bi.Gamma(9, 1)),
        ("x gmM - 0.5 0.5", 2, [10, 20], bi.Gamma(4, 4)),
        ("x trG - -0.25 0.5", 2, [4, 20], bi.Normal(0, 1, lower=-2, upper=4)),
        ("x unif -1 3 - - 0.5", 2, [6, 20], bi.Uniform(-1, 3)),
        ("x rateParam * b?g 1", 3, [14, 30], bi.Flat(0)),
        ("x rateParam B bkg 1 [-1, 5]", 3, [6, 30], bi.Uniform(-1, 5)),
        ("x rateParam B * 1; x param 1 0.5", 3, [6, 30], bi.Normal(1, 0.5)),
        ("x rateParam B * 1 [0,4]; x param 1 2", 3, [6, 30], bi.Normal(1, 2, lower=0, upper=4)),
        ("f rateParam B * 2^x x; x param 0 1 [-5,5]", 3, [6, 80], bi.Normal(0, 1)),
        ("g rateParam A bkg @0+1 f; f rateParam B * @0*@0 x; x extArg 1", 2, [22, 40], bi.Flat()),
        ("f rateParam B * @0*@1 x,c; c extArg 3 [const]; x flatParam", 2, [6, 60], bi.Flat()),
        ("f rateParam B * 1-@0*@1 r,x; x extArg 1 [0,2]", 0.25, [6, 7.5], bi.Uniform(0, 2)),
    ],
)
def test_each_kind_of_line(read, lines, x, expected, prior):
    model = read(lines)
    assert (model.poi, set(model.parameters)) == ("r", {"r", "x"})
    assert model.parameters["r"].prior.digest == bi.Flat(0).digest
    assert model.parameters["x"].prior.digest == prior.digest
    assert counts(model, x=x) == pytest.approx(expected)


def test_an_empty_sideband_still_gives_a_background(read):
    model = read("x gmN 0 - 0.5 -", HEADER.replace("2 4 10", "2 0 10"))
    assert counts(model, x=3) == [3.5, 10]


@pytest.mark.parametrize("bounds", ["", "[0.5,3]", "[1.5,4]", "[0,0.9]"])
def test_a_param_with_two_sigmas(read, bounds):
    model = read(f"x rateParam B bkg 1; x param 1 -0.2/+0.6 {bounds}")
    prior = model_of(record_of(model)).parameters["x"].prior
    lower, upper = json.loads(bounds or "[-5,9]")

    def shape(x):
        return math.exp(-0.5 * ((x - 1) / (0.2 if x < 1 else 0.6)) ** 2)

    area = integrate.quad(shape, lower, upper, points=[1])[0]
    for share in 0.01, 0.2, 0.5, 0.99:
        x = float(prior.quantile(np.array(share)))
        assert integrate.quad(shape, lower, x, points=[1])[0] / area == pytest.approx(share)
        assert prior.pdf(x) == pytest.approx(shape(x) / area)
        assert prior.cdf(x) == pytest.approx(share)


QUADRATURE = math.exp(math.hypot(math.log(1.2), math.log(1.3)))


@pytest.mark.parametrize(
    ("edit", "same"),
    [
        ("add bkg [AB] z lnN 0.9/1.1", "x lnN 1.2 1.2 1.2; y lnN - - 1.3; z lnN - .9/1.1 .9/1.1"),
        ("add * B x lnN 1.3 overwrite", "x lnN 1.2 1.2 1.3; y lnN - - 1.3"),
        ("add * B x lnN 1.3 addq", f"x lnN 1.2 1.2 {QUADRATURE}; y lnN - - 1.3"),
        ("drop b.* * x|y", "x lnN 1.2 - -"),
        ("drop b * x ifexists", "x lnN 1.2 1.2 1.2; y lnN - - 1.3"),
        ("rename bkg A x y", "x lnN 1.2 - 1.2; y lnN - 1.2 1.3"),
        ("rename x z", "z lnN 1.2 1.2 1.2; y lnN - - 1.3"),
        ("merge * * x y", f"x lnN 1.2 1.2 {QUADRATURE}"),
        ("split * * y u v 1.1 1.25", "x lnN 1.2 1.2 1.2; u lnN - - 1.1; v lnN - - 1.25"),
        ("changepdf y lnU", "x lnN 1.2 1.2 1.2; y lnU - - 1.3"),
        ("freeze y.*", "x lnN 1.2 1.2 1.2"),
    ],
)
def test_an_edit_is_the_card_written_out(read, edit, same):
    edited, written = read(f"x lnN 1.2 1.2 1.2; y lnN - - 1.3; nuisance edit {edit}"), read(same)
    assert edited.parameters.keys() == written.parameters.keys()
    point = {name: 0.1 * i + 0.3 for i, name in enumerate(written.parameters)}
    assert bi.log_density(edited, point) == pytest.approx(bi.log_density(written, point))


def test_starting_values_frozen_values_and_groups(read):
    model = read(
        "k rateParam A bkg 1.5; c rateParam B bkg 3; x lnN 2 - -; y lnN - 2 -; nuisance edit "
        "freeze c; g group = x; g group += y c; nuisance edit rename y z"
    )
    assert (model.fixed["c"].value, model.annotations.starts) == (3, {"r": 1, "k": 1.5})
    assert model.annotations.groups == {"g": ("x", "z")}


def test_groups_are_the_rows_of_the_error_budget(read):
    sources = "x lnN - 1.2 -; y lnN - 1.3 -; z lnN - 1.1 -; k rateParam B bkg 1"
    fit = bi.fit(read(f"{sources}; theory group = x y k; late group = y"), seed=1)
    apart, budget = (fit.error_budget("r", groups)["error"] for groups in ({}, None))
    assert set(budget.index) == set(apart.index) - {"x", "y"} | {"theory"}
    assert budget["theory"] == pytest.approx(np.hypot(apart["x"], apart["y"]))


def test_several_strengths(read):
    header = "bin A A A B\nprocess ggH qqH VH ggH\nprocess -2 -1 0 -2\nrate 1 10 100 5\n"
    header = "observation 3 4\n" + header
    model = read("", header, signals={"gg.*": "a", "qqH": "b"})
    assert (model.poi, counts(model, a=2, b=3)) == ("a", [132, 10])
    assert counts(read("", header, signals={"A/.*H": 0.5, "B/ggH": "r"}), r=2) == [55.5, 10]
    for signals, message in ({"gg": "a"}, "matches none"), ({".*": "a", "VH": "b"}, "both"):
        with pytest.raises(bi.SpecError, match=message):
            read("", header, signals=signals)


def test_a_card_shares_sources_with_a_native_model(read):
    both = read("jes lnN - 1.1 1.2") + bi.Measurements(
        "m", 1, errors=1, expected=bi.Offset("jes", 1)
    )
    exact = stats.poisson.logpmf([5, 20], [6.4, 12]).sum() + stats.norm.logpdf([0, 1]).sum()
    assert bi.log_density(both, {"r": 1, "jes": 1}) == pytest.approx(exact)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(" ", "\t  ").encode(),
        lambda text: text.replace(" ", "\xa0").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " # by Müller\n\n  # 1 2\n=====\n").encode("latin-1"),
        lambda text: ("Combination of a.txt b.txt\nA shape analysis\n" + text).encode(),
        lambda text: text.replace(
            "sig bkg bkg\nprocess 0 1 1", "0 1 1\nprocess sig bkg bkg"
        ).encode(),
        lambda text: text.replace("bin A B\n", "").replace("obs", "Obs").encode(),
    ],
)
@pytest.mark.parametrize("name", ["saved.txt", "saved.txt.gz"])
def test_a_card_reads_the_same_however_it_is_saved(read, tmp_path, saved, name):
    lines = "x lnN 1.2 - 0.9/1.1\nk rateParam B bkg 1 [0,5]\n"
    content = saved(HEADER + lines)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert bi.read_datacard(tmp_path / name).digest == read(lines).digest


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("x lnN 1.1 -", "2 entries for 3"),
        ("x lnN 1.1 - - 1.2", "4 entries for 3"),
        ("x lnN 1,1 - -", "'1,1'"),
        ("x lnN -1.1 - -", "negative"),
        ("x lnn 1.1 - -", "kind 'lnn'"),
        ("stray", "not supported"),
        ("x gmN 3 - 0.5 -", "not the rate"),
        ("x shape 1 - -", "no histograms"),
        ("x lnN 2 - -; x lnU - 2 -", "different constraints"),
        ("r lnN 2 - -", "signal strength"),
        ("x discrete", "RooWorkspace"),
        ("x extArg w.root:w", "RooWorkspace"),
        ("x rateParam A bkg w.root:w", "RooWorkspace"),
        ("x rateParam C* bkg 1", "'C\\*' matches none"),
        ("x rateParam A bkg 7 [0,5]", "outside its range"),
        ("x rateParam A bkg 1; y param 1 0.1", "'y' is no rateParam"),
        ("f rateParam A bkg @0 y", "argument 'y'"),
        ("f rateParam A bkg @0 MH", "give the mass"),
        ("f rateParam A bkg @0 f", "itself"),
        ("f rateParam A bkg __import__('os').getcwd() r", "none of its arguments"),
        ("f rateParam A bkg 1/2*@0 r", "decimal point"),
        ("* autoMCStats 0", "needs histograms"),
        ("g group = nobody", "'nobody'"),
        ("nuisance edit drop * * x", "matches nothing"),
        ("x lnN 2 - -; nuisance edit add sig A x lnN 3", "addq or overwrite"),
    ],
)
def test_a_bad_line_is_refused_with_its_number(read, lines, message):
    with pytest.raises(bi.SpecError, match=f"card.txt, line {11 + lines.count(';')}: .*{message}"):
        read(lines)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("imax 2", "imax 3", "line 1: imax is 3"),
        ("kmax *", "kmax 1", "line 3: kmax is 1"),
        ("observation", "observed", "line 6: .*'observed'"),
        ("imax 2", "shape * * a.root $PROCESS\nimax 2", "line 1: .*did you mean 'shapes'"),
        ("imax 2", "x lnN 2 - -\nimax 2", "line 1: .*after the 'rate'"),
        ("bin A B", "bin A C", "line 5: .*'C'"),
        ("5 20", "5 -1", "line 6: .*observation >= 0"),
        ("2 4 10", "2 4", "line 10: it has 2 entries"),
        ("2 4 10", "2 4 0", "line 10: every rate"),
        ("rate 2 4 10", "", "cut short"),
    ],
)
def test_a_bad_header(read, old, new, message):
    with pytest.raises(bi.SpecError, match=message):
        read("", HEADER.replace(old, new))


def formula(text, a, b):
    values = {name: bi.Parameter(name, bi.Flat()) for name in "ab"}
    return float(evaluate_at(parse_formula(text, "ab", values), {"a": a, "b": b}))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-@0^2+2**-x[1]", -3.875),
        ("TMath::Power(a,b)/TMath::Max(a,4e0)", 2),
        ("a<b&&!(b==2)?exp(log(b)):0", 3),
        ("(a>=2)+(b!=3||a>5)+1./2+6/3", 3.5),
        ("cos(TMath::Pi())*sqrt(abs(a-b-3))", -2),
    ],
)
def test_formulas(text, value):
    assert formula(text, 2, 3) == pytest.approx(value)


@given(
    st.recursive(
        st.sampled_from(["a", "b", "1.5", ".25e1"]),
        lambda terms: (
            st.tuples(terms, st.sampled_from(["+", "-", "*", "*-", "/b*"]), terms).map("".join)
            | terms.map("({})".format)
            | terms.map("-({})**2".format)
        ),
        max_leaves=8,
    )
)
def test_arithmetic_has_the_usual_precedence(text):
    exact = eval(text, {"a": 0.7, "b": 1.3})
    assert formula(text, 0.7, 1.3) == pytest.approx(exact, abs=1e-9)


def test_the_command_line(tmp_path, capsys):
    card = "bin A\nobservation 0\nbin A\nprocess s\nprocess 0\nrate 1\nf rateParam A s MH/100 MH"
    (path := tmp_path / "card.txt").write_text(card)
    assert main(["run", str(path)]) == 1
    assert capsys.readouterr().err.startswith(f"bayesinf: {path}, line 7: ")
    assert main(["run", str(path), "--mass", "200", "--json", "--seed", "1"]) == 0
    found = json.loads(capsys.readouterr().out)["parameters"]["r"]["upper_limit"]
    limit = bi.fit(bi.read_datacard(path, 200), seed=1)["r"].upper_limit()
    assert found == limit
    assert_close(limit, np.log(20) / 2)
