import base64
import io
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from specs import measured, shipped, sideband

import bayesinf as bi
from bayesinf.report import html, latex

NAME, LABEL = "<script>alert(1)</script> $a_b$ 5% x/y", "_Δm² $\\bad{$ & #1"
UNIT, DATA, SOURCE, POINT = "$/μs^2$", "<b>e/μ</b> $1$", "_jes $x$ 100%", "$<i>$"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def odd():
    x = bi.Parameter(NAME, bi.Uniform(0, 9), unit=UNIT, label=LABEL)
    expected = x + bi.Offset(SOURCE, [0.3, 0.1])
    data = bi.Measurements(DATA, [1, 2], errors=1, expected=expected, labels=[POINT, "β"])
    return bi.fit(bi.Model(data), seed=1)


def test_names_stay_text_in_figures(odd):
    cases = [
        (odd[NAME].plot, [f"{LABEL} [{UNIT}]"]),
        (odd.plot, [POINT]),
        (lambda: odd.plot_corner(NAME), [f"{LABEL} [{UNIT}]"]),
        (odd.plot_corner, [SOURCE]),
        (odd.plot_pulls, [SOURCE]),
        (lambda: odd.plot_error_budget(NAME), [SOURCE, f"Error on {LABEL} [{UNIT}]"]),
        (lambda: odd.plot_priors(NAME, {LABEL: bi.Exponential(3)}), [LABEL]),
        (odd.model.diagram, [LABEL, SOURCE, f"{DATA} [2]"]),
    ]
    for draw, wanted in cases:
        figure, buffer = draw(), io.StringIO()
        with mpl.rc_context({"svg.fonttype": "none"}):
            figure.savefig(buffer, format="svg")
        plt.close(figure)
        drawn = {e.text for e in ElementTree.fromstring(buffer.getvalue()).findall(".//{*}text")}
        assert set(wanted) <= drawn


def test_names_stay_text_in_notebooks_and_reports(odd, tmp_path):
    odd.report(tmp_path / "page.html")
    report = (tmp_path / "page.html").read_text("utf-8")
    for source, wanted in [
        (odd.model._repr_html_(), [NAME, DATA, SOURCE, UNIT]),
        (odd._repr_html_(), [LABEL, DATA, SOURCE, UNIT]),
        (odd[NAME]._repr_html_(), [LABEL, UNIT]),
        (report, [NAME, LABEL, DATA, SOURCE, UNIT]),
    ]:
        page = Page(source)
        assert not page.tags & {"script", "i"}
        assert all(words in page.text for words in wanted)


def test_names_stay_text_in_saved_files(odd, tmp_path):
    odd.save(tmp_path / "fit.nc")
    assert str(bi.load(tmp_path / "fit.nc")) == str(odd)
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        variable = tree.posterior[NAME.replace("/", "∕")]
        assert variable.attrs == {"units": UNIT, "long_name": LABEL}


def test_names_that_netcdf_would_confuse_stay_apart(tmp_path):
    names = ["a/b", "a∕b", "chain", "chain_", ".", "y_dim_0", "nul\0"]
    expected = [bi.Parameter(name, bi.Normal(0, 1)) for name in names]
    bi.fit(measured(expected, range(7), 1), seed=1).save(tmp_path / "fit.nc")
    assert list(bi.load(tmp_path / "fit.nc")) == names
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        assert len(tree.posterior.data_vars) == len(names)


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"])))
def test_any_text_comes_through_html(words):
    page = Page(html.tag("p", words))
    assert page.text == words
    assert page.tags <= {"p", "span"}


@pytest.mark.parametrize(
    ("words", "written"),
    [
        ("5% of $x_1$ & <y>", r"5\% of \$x\_1\$ \& \textless{}y\textgreater{}"),
        (r"\input{x}~^#", r"\textbackslash{}input\{x\}\textasciitilde{}\textasciicircum{}\#"),
        ("Λ µm Η", r"\ensuremath{\Lambda} \ensuremath{\mu}m H"),
        ("fb⁻¹", r"fb\textsuperscript{\ensuremath{-}}\textsuperscript{1}"),
    ],
)
def test_text_is_escaped_for_latex(words, written):
    assert latex.text(words) == written


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_with_no_package(odd, tmp_path):
    greek = latex.text(
        "αβγδεζηθικλμνξοπρςστυφχψω ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ ν̄ t̄ ± ℓ ° é [x] * χ̃₁⁰ x̂ ∑∆∫∂≲ T½"
    )
    body = "\n\n".join([odd.latex(), odd[NAME].latex(), odd[NAME].latex(kind="upper"), greek])
    source = f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\\end{{document}}"
    (tmp_path / "a.tex").write_text(source, "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "a"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-600:]


def test_latex_gives_rounded_numbers():
    mass = bi.Parameter("m_W", bi.Flat(), unit="MeV")
    assert (
        bi.fit(measured(mass, 80369.2, 13.3), seed=1)["m_W"].latex()
        == r"m\_W $= 80369 \pm 13$\,MeV"
    )
    tiny = bi.fit(measured(bi.Parameter("σ", bi.Flat(0)), 0, 1e-39), seed=1)["σ"]
    assert tiny.latex(kind="upper") == r"\ensuremath{\sigma} $< 1.96 \times 10^{-39}$"
    assert tiny.latex() == r"\ensuremath{\sigma} $= (7^{+7}_{-5}) \times 10^{-40}$"
    odds = bi.odds(sideband(), sideband().fix(s=0), seed=1)
    assert odds.latex() == r"$+38.2$\,dB"
    assert "+38.21 dB, or 6.6e3 to 1 in favour" in Page(odds._repr_html_()).text


@pytest.mark.parametrize("name", ["bump_hunt", "errors_on_both_axes", "loaded_die"])
def test_report_is_whole_and_self_contained(name, tmp_path):
    fit = bi.fit(shipped(name)["model"], seed=7)
    fit.report(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert len(page.links) >= 4
    for link in page.links:
        kind, content = link.split(",")
        assert kind == "data:image/svg+xml;base64"
        assert ElementTree.fromstring(base64.b64decode(content)).tag.endswith("svg")
    wanted = ["Converged", "seed7", f"bayesinf{bi.__version__}", *fit.model.parameters]
    assert all(words in page.text for words in wanted)
    assert not plt.get_fignums()


def test_a_fit_with_nothing_to_sample_or_no_data_has_a_report(tmp_path):
    x = bi.Parameter("x", bi.Cauchy(0, 1))
    for model in sideband().fix(s=1, b=3), bi.Model(bi.Likelihood("none", 0 * x)):
        (fit := bi.fit(model, seed=1)).report(tmp_path / "page.html")
        assert str(fit).splitlines()[-1] in Page((tmp_path / "page.html").read_text("utf-8")).text


def test_a_report_takes_only_its_own_odds(tmp_path):
    fit, other = bi.fit(sideband(), seed=1), sideband(n=9)
    for odds in 3.0, bi.odds(other, other.fix(s=0), seed=1):
        with pytest.raises(bi.SpecError, match="has this fit on one side"):
            fit.report(tmp_path / "page.html", odds)
