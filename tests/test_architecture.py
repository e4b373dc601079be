import ast
import subprocess
import sys
from pathlib import Path

import bayesinf as bi

PACKAGE = Path(bi.__file__).parent
FLOORS = "errors release collector report spec compiler inference results studies".split()


def test_each_floor_imports_only_from_those_below():
    allowed = {floor: set(FLOORS[: i + 1]) for i, floor in enumerate(FLOORS)}
    allowed["readers"] = {"errors", "spec", "readers"}
    for path in PACKAGE.glob("*/**/*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
        used = {(name + ".").split(".")[1] for name in modules if name.startswith("bayesinf")}
        assert used <= allowed[path.relative_to(PACKAGE).parts[0]], path


def test_building_a_spec_imports_nothing_heavy():
    script = (
        "import runpy, sys; runpy.run_path('models/multichannel_search.py');"
        "print([m for m in ('scipy', 'pandas', 'pytensor', 'numba') if m in sys.modules])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1])
    assert output.strip() == b"[]"


def test_every_public_name_exists():
    assert all(getattr(bi, name) is not None for name in bi.__all__)


def test_the_help_text_needs_no_numpy():
    script = "import sys, bayesinf.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"
