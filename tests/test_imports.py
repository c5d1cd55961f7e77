"""Imports go one way, with no circles, also inside functions."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# A package may import those on later lines, and on its own line those that do not import it.
LAYERS = [
    {"cli", "api", "__main__"},
    {"runner", "analysis", "predict", "mastery"},
    {"training"},
    {"plan"},
]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def imports():
    paths = {module_name(path): path for path in (ROOT / "distill").rglob("*.py")}
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                inner = [f"{node.module}.{alias.name}" for alias in node.names]
                found[name] |= {module if module in paths else node.module for module in inner}
    return found


def package(module):
    return module.split(".")[1] if module.startswith("distill.") else None


def layer(module):
    return next((depth for depth, packages in enumerate(LAYERS) if package(module) in packages), len(LAYERS))


def test_no_module_imports_from_a_higher_layer(imports):
    assert not [(name, other) for name, own in imports.items() for other in own if layer(other) < layer(name)]


def test_neither_modules_nor_packages_form_a_circle(imports):
    graphlib.TopologicalSorter(imports).prepare()
    packages = {}
    for name, own in imports.items():
        packages.setdefault(package(name), set()).update({package(other) for other in own} - {package(name), None})
    graphlib.TopologicalSorter(packages).prepare()


def test_analysis_and_mastery_never_reach_torch(imports):
    reached = {name for name in imports if package(name) in ("analysis", "mastery", "results")}
    while more := {other for name in reached for other in imports.get(name, ())} - reached:
        reached |= more
    assert "numpy" in reached and not [name for name in reached if name.split(".")[0] == "torch"]


def test_only_the_command_line_knows_hydra_and_nothing_patches(imports):
    for name, own in imports.items():
        tops = {other.split(".")[0] for other in own}
        assert "unittest" not in tops and (package(name) == "cli" or "hydra" not in tops), name
