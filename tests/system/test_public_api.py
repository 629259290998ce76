"""Pins the public API of the core and the plugins. An addition passes; a change that could break a plugin fails.

To pin what has been added: uv run --all-packages --group dev python tests/system/test_public_api.py
That never drops or changes a pin. A break that is meant needs a new `API_VERSION`, and an edit of public_api.txt.
"""

import importlib
import inspect
import re
from pathlib import Path

import pytest

PINS = Path(__file__).with_name("public_api.txt")
PLUGINS = sorted(path.parent.name for path in Path(__file__).parents[2].glob("plugins/*/pyproject.toml"))


def current_api():
    """The shape of each public name: "" for a value, and for a callable its parameters as in a `def`."""
    from kota_core._base.secrets import Secrets
    from kota_core._model.hookspecs import CORE_HOOKS
    from kota_core._plugins.bundles import Bundles

    public = {"gateway.bundles": Bundles, "gateway.secrets": Secrets}
    for name in ("kota_core", "kota_core.testing", "kota_core.wire", *(f"kota_{key}" for key in PLUGINS)):
        module = importlib.import_module(name)
        public |= {f"{name}.{each}": getattr(module, each) for each in getattr(module, "__all__", ())}
    api = {f"hook.{name}": "" for name in CORE_HOOKS}
    for source in PINS.parents[2].glob("plugins/*/kota_*/**/*.py"):
        api |= {
            f"hook.{name}": "" for name in re.findall(r'Hook(?:\[.*\])?\(\s*"(kota_\w+)"', source.read_text("utf-8"))
        }
    for name, value in public.items():
        api[name] = shape(value) if not name.startswith("gateway.") else ""
        if inspect.isclass(value) and value.__module__.startswith("kota_"):
            api |= {f"{name}.{member}": shape(inspect.getattr_static(value, member, None)) for member in members(value)}
    return api


def members(cls):
    names = set()
    for base in (base for base in cls.__mro__ if base.__module__.startswith("kota_")):
        names |= {*vars(base), *inspect.get_annotations(base)}
        if inspect.isfunction(init := vars(base).get("__init__")) and Path(init.__code__.co_filename).exists():
            names |= set(re.findall(r"self\.(\w+)(?=(?::[^=\n]+)? =)", inspect.getsource(init)))
    return sorted(name for name in names if not name.startswith("_"))


def shape(value):
    value = value.__func__ if isinstance(value, classmethod | staticmethod) else value
    if inspect.isclass(value) and getattr(value, "_is_protocol", False):
        return f"protocol {' '.join(members(value))}"
    if inspect.isclass(value) and not (inspect.isfunction(value.__init__) or hasattr(value, "_fields")):
        return ""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return ""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in inspect.signature(value).parameters.values()
    ]
    return "async " * inspect.iscoroutinefunction(value) + str(inspect.Signature(bare)).replace("=0", "=...")


def is_compatible(pinned, now):
    """Whether each call that the pinned shape takes still means the same."""
    if not pinned or pinned == now:
        return True
    # A protocol that gains a member breaks those who implement it.
    if "(" not in pinned or "(" not in now or pinned.startswith("async") != now.startswith("async"):
        return False
    old, new = (
        inspect.signature(eval(f"lambda {text[text.index('(') + 1 : -1]}: 0")).parameters for text in (pinned, now)
    )
    for position, (name, was) in enumerate(old.items()):
        if name not in new or (was.default is not was.empty and new[name].default is was.empty):
            return False
        if new[name].kind != was.kind and new[name].kind != was.POSITIONAL_OR_KEYWORD:
            return False
        if was.kind <= was.POSITIONAL_OR_KEYWORD and list(new).index(name) != position:
            return False
    added = [each for name, each in new.items() if name not in old]
    return all(each.default is ... or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in added)


def read_pins():
    return dict(line.partition(" ")[::2] for line in PINS.read_text().splitlines())


def test_nothing_that_is_pinned_has_broken():
    api, pins = current_api(), read_pins()
    broken = [
        f"{name} {was} is now {api.get(name, 'gone')}"
        for name, was in pins.items()
        if name not in api or not is_compatible(was, api[name])
    ]
    assert "kota_core.Bundle.add_tool" in pins and broken == []


@pytest.mark.parametrize(
    ("now", "compatible"),
    [
        ("(a, b=..., d=..., *, c=..., e=..., **more)", True),
        ("(a=..., b=..., c=...)", True),
        ("(a, *, c=...)", False),
        ("(a, b, *, c=...)", False),
        ("(a, d=..., b=..., *, c=...)", False),
        ("(a, *, b=..., c=...)", False),
        ("(a, b=..., *, c=..., e)", False),
        ("async (a, b=..., *, c=...)", False),
        ("", False),
    ],
)
def test_additions_pass_and_breaks_do_not(now, compatible):
    assert is_compatible("(a, b=..., *, c=...)", now) == compatible


if __name__ == "__main__":
    api, pins = current_api(), read_pins()
    # A shape that has grown is pinned anew; one that has broken keeps its pin.
    pins |= {name: now for name, now in api.items() if is_compatible(pins.get(name, ""), now)}
    PINS.write_text("".join(f"{name} {pins[name]}".rstrip() + "\n" for name in sorted(pins)))
