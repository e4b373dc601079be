import os
import re
from pathlib import Path

import matplotlib.pyplot as plt
import nbclient
import nbformat
import pytest
from pictures import PAGES, examples

import bayesinf as bi
from bayesinf.spec.expressions import tracing

ROOT = Path(__file__).parents[1]
NUMBER = r"[-+]?\d+\.?\d*"


def words_and_numbers(text):
    """Equal errors are written out as two, since rounding decides whether they print as one."""
    text = re.sub(r"Converged: .*|error [^)]*", "", text)
    text = re.sub(r"± *([\d.]+)", r"+\1 -\1", text)
    return re.sub(rf"{NUMBER}| +", "", text), re.findall(NUMBER, text)


def assert_prints(printed, shown):
    """Another processor may give other draws, so the last digit may differ."""
    (words, numbers), (shown_words, shown_numbers) = map(words_and_numbers, (printed, shown))
    assert (words, len(numbers)) == (shown_words, len(shown_numbers))
    for found, quoted in zip(numbers, shown_numbers, strict=True):
        last_digit = 10.0 ** -len(quoted.partition(".")[2])
        assert float(found) == pytest.approx(float(quoted), abs=2.1 * last_digit)


@pytest.mark.parametrize(
    "printed", ["b 9.9 +0.7 -0.6", "b 3.9 +1.7 -0.6", "b -3.9 ± 0.6", "b 3.9", "c 3.9 ± 0.6"]
)
def test_wrong_output_is_noticed_however_its_errors_are_written(printed):
    assert_prints("b  4.0 +0.7 -0.6", "b 3.9 ± 0.6")
    with pytest.raises(AssertionError):
        assert_prints(printed, "b 3.9 ± 0.6")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code, shown in examples(page):
        exec(code, scope)
        printed = capsys.readouterr().out
        if shown:
            assert_prints(printed, shown)
        # A comment that holds only numbers states the value of its line.
        for line, quoted in re.findall(r"^(\S.*?) +# ([\d., ]+)$", code, re.MULTILINE):
            assert eval(line, scope) == pytest.approx(eval(quoted), rel=5e-3)
    plt.close("all")
    pictures = re.findall(r"images/(\S+\.png)", page.read_text("utf-8"))
    assert sorted(pictures) == sorted(path.name for path in tmp_path.glob("*.png"))


def test_the_manual_lists_every_public_name_and_every_model():
    listed = re.findall(r":: (?:bayesinf.)?(\w+)", (ROOT / "docs/api.md").read_text("utf-8"))
    assert set(bi.__all__) <= set(listed)
    linked = re.findall(r"models/(\w+\.py)", (ROOT / "docs/choosing.md").read_text("utf-8"))
    assert sorted(linked) == sorted(path.name for path in ROOT.glob("models/*.py"))


def test_listed_functions_can_be_traced():
    rows = re.findall(
        r"^\| (?:NumPy|`scipy).*?\| `(.*)` \|$",
        (ROOT / "docs/models.md").read_text("utf-8"),
        re.MULTILINE,
    )
    listed = {name.replace("abs", "absolute") for row in rows for name in row.split()}
    assert len(listed) > 90
    assert listed <= tracing.UFUNCS.keys() | tracing.FUNCTIONS.keys()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_committed_with_their_figures(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell.outputs]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not any(o.output_type == "error" or o.get("name") == "stderr" for o in outputs)


def test_a_notebook_shows_each_result_once():
    sources = [
        "import bayesinf as bi; model = bi.average([1, 2], 1); model",
        "fit = bi.fit(model, seed=1, progress=False); fit",
        "fit['mean']",
        "fit['mean'].plot()",
        "figure = fit.plot()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.NotebookClient(notebook).execute(
        env={k: v for k, v in os.environ.items() if k != "MPLBACKEND"}
    )
    shown = [[set(output.data) - {"text/plain"} for output in c.outputs] for c in notebook.cells]
    assert shown == [[{"text/html"}]] * 3 + [[{"image/png"}]] * 2
