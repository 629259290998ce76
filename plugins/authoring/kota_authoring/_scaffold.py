"""`kota new-plugin`."""

import json
import re
import shlex
from argparse import Namespace
from importlib import resources
from pathlib import Path
from string import Template

from kota_core import API_VERSION, Gateway, KotaError, print_json
from kota_packages import pinned_requirement

_KEY = re.compile(r"[a-z](?:[a-z0-9_]{0,38}[a-z0-9])?")
_RESERVED = ("kota", "workbench", "core", "database", "redis")
# For each kind: its description, and the command that shows it at work.
_KINDS = {
    "bundle": ("Greet someone", """kota call ${key}_greet '{"name": "Ada"}'"""),
    "connector": ("Reach servers of the type ${key}", """kota call demo__echo '{"text": "hi"}' --config ${example}"""),
    "filter": ("List only read-only tools when a query asks for them", "kota tools --query 'read only'"),
    "section": ("Tell the model how much disk space is free", "kota briefing"),
}


def run(gateway: Gateway, arguments: Namespace) -> None:
    key, kind = arguments.name.removeprefix("kota-").removeprefix("kota_").replace("-", "_"), arguments.kind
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
    files = _files(key, kind, arguments.source)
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


def _trial(key: str, kind: str, folder: Path) -> str:
    return Template(_KINDS[kind][1]).substitute(key=key, example=shlex.quote(str(folder / "example.json")))


def _files(key: str, kind: str, source: str | None) -> dict[str, str]:
    needs = ["toolbox"] if kind == "connector" else []
    pins = [pinned_requirement(f"kota-{each}", source) for each in ("core", *needs)]
    values = {
        "key": key,
        "package": f"kota-{key.replace('_', '-')}",
        "Class": key.title().replace("_", ""),
        "description": Template(_KINDS[kind][0]).substitute(key=key),
        "keywords": json.dumps([f"kota:api:{API_VERSION}", *(f"kota:needs:{need}" for need in needs)]),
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
