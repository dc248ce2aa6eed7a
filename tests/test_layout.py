"""The package's layers, import graph and naming rules."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "nbmagic"
TESTS = ROOT / "tests"
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")
# A layer may import only the layers listed before it.
LAYERS = [
    "arrays",
    "exceptions",
    "options",
    "formatting",
    "findings",
    "progress",
    "parallel",
    "files",
    "datasets",
    "parsing",
    "preprocessing",
    "schema_inference",
    "privacy",
    "model",
    "metrics",
    "export",
    "monitoring",
    "training",
    "model_selection",
    "diagnostics",
    "summary",
    "report",
    "api",
    "estimator",
    "notebook",
]
# (module, later layer or module) -> the methods that import it when they are called.
DEFERRED_IMPORTS = {
    ("api/model.py", "api/comparison.py"): {"refit"},
    ("api/comparison.py", "estimator"): {"models"},
    ("api/comparison.py", "notebook"): {"panel", "_build_panel_source", "_ipython_display_"},
}
LAYERS_BY_LIBRARY = {
    "IPython": {"notebook"},
    "ipywidgets": {"notebook"},
    "nbconvert": {"notebook"},
    "matplotlib": {"report"},
    "jinja2": {"report"},
    "dask": {"model", "training"},
}
REPOSITORY_TESTS = {"test_docs.py", "test_examples.py", "test_layout.py"}


def get_relative_path(path):
    return path.relative_to(PACKAGE).as_posix()


def get_layer(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def is_within(path, layer_or_module):
    return layer_or_module in (get_layer(path), get_relative_path(path))


@cache
def parse_nodes(path):
    return list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))


def iter_imported_names(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def find_module(dotted_name):
    """Return the file of the longest prefix of `dotted_name` that is a module, or None."""
    parts = dotted_name.split(".")
    while parts:
        stem = ROOT.joinpath(*parts)
        for path in (stem.with_suffix(".py"), stem / "__init__.py"):
            if path in MODULES:
                return path
        parts.pop()
    return None


def find_imported_modules(nodes):
    names = (name for name in iter_imported_names(nodes) if name.startswith("nbmagic."))
    return set(map(find_module, names)) - {None}


@cache
def build_import_graph():
    """Map each module to those it imports, also in functions and under TYPE_CHECKING."""
    graph = {path: find_imported_modules(parse_nodes(path)) for path in MODULES}
    for relative_path, layer in DEFERRED_IMPORTS:
        path = PACKAGE / relative_path
        graph[path] = {imported for imported in graph[path] if not is_within(imported, layer)}
    return graph


def test_every_layer_is_listed():
    assert set(map(get_layer, MODULES)) == set(LAYERS)


def test_layers_import_only_earlier_layers():
    violations = [
        f"{get_relative_path(path)} -> {get_relative_path(imported)}"
        for path, imported_modules in build_import_graph().items()
        for imported in sorted(imported_modules)
        if LAYERS.index(get_layer(imported)) > LAYERS.index(get_layer(path))
    ]
    assert violations == []


def test_modules_have_no_import_cycle():
    try:
        TopologicalSorter(build_import_graph()).prepare()
    except CycleError as error:
        pytest.fail(" <- ".join(map(get_relative_path, error.args[1])))


@pytest.mark.parametrize(("relative_path", "layer"), DEFERRED_IMPORTS)
def test_later_layer_is_imported_only_by_the_listed_methods(relative_path, layer):
    nodes = parse_nodes(PACKAGE / relative_path)
    # Module-level imports are allowed under TYPE_CHECKING only, for the return annotation.
    scopes = {"<module>": nodes[0].body} | {
        node.name: ast.walk(node) for node in nodes if isinstance(node, ast.FunctionDef)
    }
    importers = [
        name
        for name, scope in scopes.items()
        if any(is_within(imported, layer) for imported in find_imported_modules(scope))
    ]
    assert set(importers) == DEFERRED_IMPORTS[relative_path, layer]


@pytest.mark.parametrize(("library", "layers"), LAYERS_BY_LIBRARY.items())
def test_library_is_imported_only_by_its_layers(library, layers):
    importing_layers = {
        get_layer(path)
        for path in MODULES
        for name in iter_imported_names(parse_nodes(path))
        if name.split(".")[0] == library
    }
    assert importing_layers == layers


def test_class_names_are_unique():
    counts = Counter(
        node.name
        for path in MODULES
        for node in parse_nodes(path)
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []


def test_no_module_accesses_foreign_private_names_or_dict():
    violations = set()
    for path in MODULES:
        nodes = parse_nodes(path)
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        targets = [getattr(node, "target", None) for node in nodes]
        defined_names = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        defined_names |= {target.id for target in targets if isinstance(target, ast.Name)}
        defined_names |= {
            node.attr for node in attributes if getattr(node.value, "id", None) == "self"
        }
        names = {node.attr for node in attributes} - defined_names
        names |= {part for name in iter_imported_names(nodes) for part in name.split(".")}
        violations |= {
            (get_relative_path(path), name)
            for name in names
            if re.fullmatch(r"_[a-zA-Z]\w*|__dict__", name)
        }
    assert violations == set()


def test_unit_tests_mirror_the_package():
    unmatched = []
    for path in sorted(TESTS.rglob("test_*.py")):
        relative_path = path.relative_to(TESTS)
        if relative_path.parts[0] in {"integration", *REPOSITORY_TESTS}:
            continue
        directory, name = PACKAGE / relative_path.parent, path.stem.removeprefix("test_")
        # A package is tested as a whole either from its parent directory or from its own.
        is_package = (directory / name / "__init__.py").exists() or (
            name == directory.name and (directory / "__init__.py").exists()
        )
        if not (is_package or (directory / f"{name}.py").exists()):
            unmatched.append(relative_path.as_posix())
    assert unmatched == []


def test_no_directory_has_twenty_modules():
    counts = Counter(path.parent for path in PACKAGE.rglob("*.py"))
    assert [directory.name for directory, count in counts.items() if count >= 20] == []


def test_pyproject_lists_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in PACKAGE.rglob("__init__.py")
    }
    assert set(settings["tool"]["setuptools"]["packages"]) == packages | {"nbmagic_templates"}


def test_architecture_page_lists_layers_in_order():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert re.findall(r"^\| `(\w+)(?:\.py|/)` \|", page, re.M)[: len(LAYERS)] == LAYERS


def test_package_import_loads_no_heavy_library():
    code = "import sys, nbmagic; print({'sklearn', 'matplotlib', 'pandas'} & set(sys.modules))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "set()"
