import ast
import graphlib
import re
import tomllib

import grimp
import pytest
from support import plugin_lists
from support.servers import ROOT

PLUGINS = plugin_lists.plugin_folders()
BUILT_IN = [ROOT / "plugins" / key for key in ("resident", "sdk", "serve")]


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())


def ours(requirements):
    return {re.split(r"[^\w-]", requirement)[0] for requirement in requirements if requirement.startswith("kota-")}


def imports(package):
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_the_extras_have_every_plugin_and_none_is_looked_up_on_an_index():
    root, names = project(ROOT), {project(plugin)["project"]["name"] for plugin in PLUGINS}
    extras = {extra: ours(requirements) for extra, requirements in root["project"]["optional-dependencies"].items()}
    assert extras["standard"] < extras["all"] == names == root["tool"]["uv"]["sources"].keys()


def test_the_lists_of_plugins_agree_with_the_packages():
    for name, text in plugin_lists.generate().items():
        assert (ROOT / name).read_text("utf-8") == text, "run `python tests/support/plugin_lists.py`"


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda plugin: plugin.name)
def test_the_guards_and_no_others_are_of_that_kind(plugin):
    keywords = project(plugin)["project"]["keywords"]
    assert ("kota:guard" in keywords) == ("kota:kind:guard" in keywords)


def test_no_module_is_in_a_circle_of_imports():
    config = project(ROOT)["tool"]["importlinter"]
    assert not [contract for contract in config["contracts"] if "ignored_imports" in contract]
    graph = grimp.build_graph(*config["root_packages"], cache_dir=None)
    needs = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(graphlib.TopologicalSorter(needs).static_order()) == graph.modules


def test_the_core_imports_no_plugin():
    assert {name.partition(".")[0] for name in imports(ROOT / "kota_core") if name.startswith("kota_")} == {"kota_core"}


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda plugin: plugin.name)
def test_a_plugin_declares_its_sources(plugin):
    metadata = project(plugin)
    assert ours(metadata["project"]["dependencies"]) <= metadata["tool"]["uv"]["sources"].keys()


@pytest.mark.parametrize("plugin", PLUGINS + BUILT_IN, ids=lambda plugin: plugin.name)
def test_a_plugin_imports_only_public_names(plugin):
    own = f"kota_{plugin.name}"
    others = [name for name in imports(plugin / own) if name.startswith("kota_") and name.partition(".")[0] != own]
    assert others and [name for name in others if re.search(r"\._(?!_)", name)] == []
