"""`kota new-plugin`."""

import json
import re
import shlex
from argparse import Namespace
from importlib import resources
from pathlib import Path
from string import Template

from kota_core import API_VERSION, Gateway, KotaError, did_you_mean, print_json
from kota_packages import pinned_requirements

_KEY = re.compile(r"[a-z](?:[a-z0-9_]{0,38}[a-z0-9])?")
_RESERVED = ("kota", "workbench", "core", "database", "redis")
# For each kind: its description, and the command that shows it at work.
_KINDS = {
    "bundle": ("Greet someone", """kota call ${key}_greet '{"name": "Ada"}'"""),
    "connector": ("Reach servers of the type ${key}", """kota call demo__echo '{"text": "hi"}' --config ${example}"""),
    "filter": ("List only read-only tools when a query asks for them", "kota tools --query 'read only'"),
    "guard": ("Refuse every call that asks for force", """kota why toolkit_list_bundles '{"force": true}'"""),
    "section": ("Tell the model how much disk space is free", "kota briefing"),
}


def run(gateway: Gateway, arguments: Namespace) -> None:
    key, kind = _key(arguments.name), arguments.kind
    if not _KEY.fullmatch(key) or key in _RESERVED:
        raise KotaError(
            f"{arguments.name!r} cannot be a plugin's key. Use up to 40 lower-case letters, digits and _, "
            f"beginning with a letter, and none of {', '.join(_RESERVED)}."
        )
    if key in gateway.bundles.installed:
        raise KotaError(f"{gateway.bundles.installed[key].package} has the key {key} already. Choose another name.")
    folder: Path = arguments.folder or Path(arguments.name)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise KotaError(f"{folder} exists, and is not an empty folder. Choose another name, or add --folder.")
    needs = [_key(word) for words in arguments.needs for word in words.lower().replace(",", " ").split()]
    needs = [need for need in dict.fromkeys(["toolbox"] * (kind == "connector") + needs) if need != "core"]
    pins = pinned_requirements([_package(each) for each in ("core", *needs)], arguments.source)
    for need in needs:
        if _package(need) not in pins and need not in gateway.bundles.installed:
            raise KotaError(
                f"--needs: {need!r} is neither one of KOTA's plugins nor installed."
                f"{did_you_mean(need, gateway.bundles.installed)} `kota plugins list` shows the keys."
            )
    files = _files(key, kind, needs, list(pins.values()))
    try:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
    except OSError as error:
        raise KotaError(f"{folder} cannot be written ({error.strerror}). Choose another with --folder.") from None
    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    steps = [f"kota plugins add {place} --editable", _trial(key, kind, folder)]
    if arguments.json:
        print_json({"key": key, "kind": kind, "folder": str(folder.absolute()), "files": list(files), "next": steps})
    else:
        print(f"Wrote the {kind} {key} to {place}. To install and try it:\n", *steps, sep="\n  ")
        print(f"\nTo test it: cd {place} && uv run pytest")


def _key(name: str) -> str:
    return name.replace("-", "_").removeprefix("kota_")


def _package(key: str) -> str:
    return f"kota-{key.replace('_', '-')}"


def _trial(key: str, kind: str, folder: Path) -> str:
    return Template(_KINDS[kind][1]).substitute(key=key, example=shlex.quote(str(folder / "example.json")))


def _files(key: str, kind: str, needs: list[str], pins: list[str]) -> dict[str, str]:
    keywords = [f"kota:api:{API_VERSION}", f"kota:kind:{'bundle' if kind == 'section' else kind}"]
    keywords += ["kota:guard"] * (kind == "guard")
    values = {
        "key": key,
        "package": _package(key),
        "Class": key.title().replace("_", ""),
        "description": Template(_KINDS[kind][0]).substitute(key=key),
        "keywords": json.dumps([*keywords, *(f"kota:needs:{need}" for need in needs)]),
        "pins": "\n".join(f"    {json.dumps(pin)}," for pin in pins),
        "trial": _trial(key, kind, Path()),
    }
    templates = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        ".gitignore": "gitignore",
        f"kota_{key}/__init__.py": f"{kind}.py",
        f"tests/test_{key}.py": f"test_{kind}.py",
    }
    templates |= {"example.json": "example.json"} if kind == "connector" else {}
    folder = resources.files("kota_authoring") / "templates"
    texts = {name: (folder / f"{template}.in").read_text("utf-8") for name, template in templates.items()}
    return {name: Template(text).substitute(values) for name, text in texts.items()} | {f"kota_{key}/py.typed": ""}
