import json
import re
from pathlib import Path

import pytest

from bayesinf.spec import tracing

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/models.md", "docs/results.md", "docs/studies.md"]
)
def test_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    scope = {}
    for block in blocks:
        exec(block, scope)
        # A comment that holds only numbers states the value of its line.
        for line, quoted in re.findall(r"^(\S.*?) +# ([\d., ]+)$", block, re.MULTILINE):
            assert eval(line, scope) == pytest.approx(eval(quoted), rel=5e-3)


def test_listed_functions_can_be_traced():
    rows = re.findall(
        r"^\| (?:NumPy|`scipy).*?\| `(.*)` \|$",
        (ROOT / "docs/models.md").read_text("utf-8"),
        re.MULTILINE,
    )
    listed = {
        name.split(".")[-1].replace("abs", "absolute") for row in rows for name in row.split()
    }
    assert len(listed) > 90
    assert listed <= tracing.UFUNCS.keys() | tracing.FUNCTIONS.keys()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(path):
    scope = {}
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), scope)
    assert "Converged" in str(scope["fit"])
