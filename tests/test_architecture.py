"""Imports run one way. Those inside functions and those for types alone count too."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import bayesinf as bi

PACKAGE = Path(bi.__file__).parent
#: The modules beside the floors that any of them may import.
GROUND = {"errors", "release", "arguments"}
FLOORS = "report spec compiler backend inference fitting results studies".split()
ALLOWED = {floor: GROUND | set(FLOORS[: i + 1]) for i, floor in enumerate(FLOORS)}
ALLOWED |= dict.fromkeys(GROUND, GROUND) | {"readers": GROUND | {"spec", "readers"}}
#: The modules on top, which only the user imports.
TOP = {"", "__main__", "cli", "frequentist"}
#: What users hold. Nothing in the folders of results/ may know of it.
FRONT = {"bayesinf.results.fit", "bayesinf.results.marginal"}


def modules_of(package):
    """The syntax tree of each module, by its dotted name. A package keeps its "__init__"."""
    return {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): ast.parse(
            path.read_text(encoding="utf-8")
        )
        for path in package.rglob("*.py")
    }


def imported_names(module, tree):
    """The dotted name of all that a module imports, wherever it does so."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = module.split(".")[: -node.level] if node.level else []
            source = [*base, *filter(None, [node.module])]
            yield from (".".join([*source, alias.name]) for alias in node.names)


def home_of(name, modules):
    """The module that a dotted name is, or that holds it."""
    for candidate in name, name.rpartition(".")[0]:
        for module in candidate, f"{candidate}.__init__":
            if module in modules:
                return module
    raise AssertionError(f"{name} is imported, but there is no such module")


@cache
def imports_of(package):
    modules = modules_of(package)
    return {
        module: {
            home_of(name, modules)
            for name in imported_names(module, tree)
            if name.split(".")[0] == package.name
        }
        for module, tree in modules.items()
    }


def circle_in(package):
    try:
        TopologicalSorter(imports_of(package)).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def floor_of(module):
    return module.split(".")[1].removeprefix("__init__")


def test_each_floor_imports_only_from_those_below():
    upwards = [
        f"{module} imports {other}"
        for module, used in imports_of(PACKAGE).items()
        if floor_of(module) not in TOP
        for other in used
        if floor_of(other) not in ALLOWED[floor_of(module)]
    ]
    assert not upwards


def test_no_files_import_each_other_in_a_circle():
    assert circle_in(PACKAGE) is None


@pytest.mark.parametrize(
    "back",
    [
        "import house.a",
        "from house import a",
        "from . import a",
        "def f():\n    from house.a import x",
        "if TYPE_CHECKING:\n    from .a import x",
    ],
)
def test_a_circle_is_found_however_it_is_written(tmp_path, back):
    (house := tmp_path / "house").mkdir()
    for name, text in {"__init__": "", "a": "from house.b import y", "b": back}.items():
        (house / f"{name}.py").write_text(text)
    assert set(circle_in(house)) == {"house.a", "house.b"}


def test_the_folders_of_results_do_not_know_the_classes_on_top_of_them():
    for module, used in imports_of(PACKAGE).items():
        if floor_of(module) == "results" and module.count(".") > 2:
            assert not used & FRONT, module


def test_no_module_imports_a_private_name_of_another():
    private = [
        f"{module} imports {name}"
        for module, tree in modules_of(PACKAGE).items()
        for name in imported_names(module, tree)
        if name.startswith("bayesinf.") and "._" in name and not name.endswith("__")
    ]
    assert not private


def loaded_by(script, *libraries):
    """Those of the libraries that a script imports, in a fresh process."""
    script += f"\nimport sys; print(*[m for m in {libraries} if m in sys.modules])"
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).split()


def test_building_a_spec_imports_nothing_heavy():
    script = "import runpy; runpy.run_path('models/multichannel_search.py')"
    assert not loaded_by(script, "scipy", "pandas", "pytensor", "numba")


def test_a_number_waits_for_neither_pandas_nor_matplotlib():
    script = (
        "import bayesinf as bi; n = bi.Parameter('n', bi.Discrete({1: 0.5, 2: 0.5}))\n"
        "fit = bi.fit(bi.Model(bi.Counts('k', 3, n)), seed=1); str(fit), fit['n'].mean"
    )
    assert not loaded_by(script, "pandas", "matplotlib")


def test_the_help_text_needs_no_numpy():
    assert not loaded_by("import bayesinf.cli", "numpy")


def test_every_public_name_exists():
    assert all(getattr(bi, name) is not None for name in bi.__all__)
