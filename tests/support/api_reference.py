"""The pages of the Python API, from the public names and their docstrings."""

import ast
import importlib
import inspect
import re
import sys
from functools import cache
from pathlib import Path

import kota_core

CORE = ("kota_core", "kota_core.transport", "kota_core.testing", "kota_core.wire")


@cache
def tree_of(module):
    return ast.parse(Path(sys.modules[module].__file__).read_text("utf-8"))


def definitions(body):
    """Each name that these statements define, with its statement and its docstring."""
    for statement, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield statement.name, statement, ast.get_docstring(statement) or ""
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            target = statement.target if isinstance(statement, ast.AnnAssign) else statement.targets[0]
            has_text = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            yield ast.unparse(target), statement, inspect.cleandoc(following.value.value) if has_text else ""


def find(module, name):
    """The definition of a name that a module has, or has imported."""
    if own := [found[1:] for found in definitions(tree_of(module).body) if found[0] == name]:
        return own[-1]
    for statement in (each for each in tree_of(module).body if isinstance(each, ast.ImportFrom)):
        for alias in (each for each in statement.names if (each.asname or each.name) == name):
            source = importlib.import_module("." * statement.level + (statement.module or ""), module)
            is_module = inspect.ismodule(getattr(source, alias.name))
            return (None, "See below.") if is_module else find(source.__name__, alias.name)
    raise LookupError(f"{module}.{name}")


def members(cls):
    found = {name: rest for name, *rest in definitions(cls.body)}
    for name, *rest in definitions(found["__init__"][0].body) if "__init__" in found else ():
        if name.startswith("self."):
            found.setdefault(name.removeprefix("self."), rest)
    # A property's setter follows it, and has no docstring.
    found |= {name: rest for name, *rest in definitions(cls.body) if rest[1]}
    return {name: rest for name, rest in found.items() if not name.startswith("_")}


def spelled(name, statement):
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        return f"`{name}`"
    if any(re.search("property|fixture", ast.unparse(each)) for each in statement.decorator_list):
        return f"`{name}`"
    bare = ast.parse(ast.unparse(statement)).body[0].args
    for argument in (each for each in ast.walk(bare) if isinstance(each, ast.arg)):
        argument.annotation = None
    parameters = re.sub(r"^(self|cls)(, )?", "", ast.unparse(bare))
    return f"`{'await ' * isinstance(statement, ast.AsyncFunctionDef)}{name}({parameters})`"


def first_sentence(text):
    return re.split(r"(?<=[a-z`)]{2}\.)\s(?=[A-Z`])", " ".join(text.split()))[0]


def lines(named):
    """One for each that has a docstring. The rest explain themselves, and share one."""
    yield ""
    yield from (f"- {spelled(name, node)}: {first_sentence(text)}" for name, (node, text) in named.items() if text)
    if plain := [spelled(name, node) for name, (node, text) in named.items() if not text]:
        yield f"- {', '.join(plain)}"


def class_lines(name, cls, text, known=()):
    bases = [f"It extends `{each}`." for each in map(ast.unparse, cls.bases) if each in known]
    yield f"\n### {name}\n\n{' '.join([first_sentence(text), *bases])}"
    yield from lines(members(cls))


def module_lines(module):
    found = {name: find(module, name) for name in sorted(importlib.import_module(module).__all__, key=str.lower)}
    classes = {name: each for name, each in found.items() if isinstance(each[0], ast.ClassDef) and members(each[0])}
    if found:
        yield f"\n## {module}"
    if rest := {name: each for name, each in found.items() if name not in classes}:
        yield from lines(rest)
    for name, each in classes.items():
        yield from class_lines(name, *each, {*found, *kota_core.__all__, "Lifetime"})


def core_lines():
    yield "# Python API"
    yield "\nEvery public name of the core, with the first sentence of its docstring. `help(NAME)` has the rest. The"
    yield "[plugin API](../plugins.md) shows how they fit together."
    for module in CORE:
        yield from module_lines(module)
    yield "\n## What you are handed, and need not import"
    for module, name in (
        ("sessions", "Lifetime"),
        ("plugins", "Bundles"),
        ("process", "Process"),
        ("erasures", "Erasures"),
    ):
        yield from class_lines(name, *find(f"kota_core._api.{module}", name))


def plugin_lines(keys):
    yield "# Python API of the plugins"
    yield "\nTo use one of these names, give your plugin the keyword `kota:needs:KEY`. `help(NAME)` explains it.\n"
    for module in (importlib.import_module(f"kota_{key}") for key in keys):
        if names := sorted(getattr(module, "__all__", ()), key=str.lower):
            yield f"- **`{module.__name__}`**: {', '.join(f'`{name}`' for name in names)}"
