"""The commands that change KOTA's own environment, by what manages it."""

import importlib.util
import json
import shutil
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from kota_core import JSON, KotaError
from kota_packages._folded import SUCCESSORS
from kota_packages._origin import Origin
from kota_packages._receipt import LISTS, option_flags, requirement_line
from kota_packages._requests import Request, own_request

_PREFIX = Path(sys.prefix)
PINS = _PREFIX / "kota-constraints.txt"


class Invocation(NamedTuple):
    command: list[str]
    env: dict[str, str]
    pins: list[str]
    """The lines of `PINS`."""
    lists: tuple[tuple[Path, list[str]], ...] = ()
    """Further files that the command reads, with their lines."""


def manager() -> str:
    if (_PREFIX / "uv-receipt.toml").exists():
        return "uv tool"
    if (_PREFIX / "pipx_metadata.json").exists():
        return "pipx"
    return "uv" if shutil.which("uv") or not importlib.util.find_spec("pip") else "pip"


def install(requests: list[Request], origin: Origin) -> Invocation:
    match manager():
        case "uv tool":
            return _uv_tool(requests, [], origin)
        # `pipx inject` refuses a package whose install rebuilds the core, as pip does with a pinned folder.
        case "pipx" if not shutil.which("uv"):
            words = ["install", "--constraint", PINS.as_uri(), *_words(requests)]
            return Invocation(*_pipx("runpip", words), _pip_pins(origin))
        case "uv" | "pipx":
            words = _words([*requests, *_editables(origin, requests)])
            command = [_program("uv"), "pip", "install", "--python", sys.executable, *_uv_flags(requests, origin)]
            return Invocation([*command, *words], {}, _uv_pins(origin))
    command = [sys.executable, "-m", "pip", "install", "--constraint", str(PINS), *_words(requests)]
    return Invocation(command, {}, _pip_pins(origin))


def upgrade(packages: list[str], origin: Origin) -> Invocation:
    """Each is installed anew, since a clone or a branch changes without a change of version."""
    # The receipt says what a uv tool has, with the extras that may now bring more.
    requests = [] if manager() == "uv tool" else [_from_receipt({"name": name}, origin) for name in packages]
    plain = install(requests, origin)
    if "--constraint" in plain.command:  # pip's spelling
        # A linked package is pinned to its installed version, which may be just what has changed.
        pins = [line for line in plain.pins if "==" not in line.partition(" @ ")[0]]
        return plain._replace(command=[*plain.command, "--upgrade", "--force-reinstall"], pins=pins)
    flags = [f"--{verb}-package={name}" for name in packages for verb in ("upgrade", "reinstall")]
    return plain._replace(command=[*plain.command, *(flag for flag in flags if flag not in plain.command)])


def uninstall(packages: list[str], source: str | None) -> Invocation:
    match manager():
        case "uv tool":
            return _uv_tool([], packages, Origin(source))
        case "pipx":
            injected = json.loads((_PREFIX / "pipx_metadata.json").read_text("utf-8"))["injected_packages"]
            if set(packages) <= set(map(canonicalize_name, injected)):
                return Invocation(*_pipx("uninject", ["--leave-deps", *packages]), [])
            return Invocation(*_pipx("runpip", ["uninstall", "--yes", *packages]), [])
        case "uv":
            return Invocation([_program("uv"), "pip", "uninstall", "--python", sys.executable, *packages], {}, [])
    return Invocation([sys.executable, "-m", "pip", "uninstall", "--yes", *packages], {}, [])


def _program(name: str) -> str:
    if (found := shutil.which(name)) is None:
        raise KotaError(f"{name} manages {_PREFIX}, and is not on PATH. Install it, or add its folder to PATH.")
    return found


def _words(requests: list[Request]) -> list[str]:
    return [word for each in requests for word in (["--editable"] * each.editable + [each.text])]


def _uv_pins(origin: Origin) -> list[str]:
    return [origin.pin(name) for name in origin.packages()]


def _pip_pins(origin: Origin) -> list[str]:
    # pip has no editable constraints, and would replace a linked package by a copy.
    linked = {name for name in origin.packages() if origin.location(name).editable}
    return [f"{name}=={metadata.version(name)}" if name in linked else origin.pin(name) for name in origin.packages()]


def _editables(origin: Origin, given: list[Request]) -> list[Request]:
    """Our packages that are linked to a clone. Naming them keeps them so."""
    skipped = {*SUCCESSORS, *(each.name for each in given)}
    requests = (own_request(name, [], origin) for name in origin.packages() if name not in skipped)
    return [each for each in requests if each.editable]


def _uv_flags(requests: list[Request], origin: Origin) -> list[str]:
    # A package's own `tool.uv.sources` would name other copies of ours; and uv does not notice an edit of a module.
    ours = origin.packages()
    fresh = [f"--reinstall-package={each.name}" for each in requests if each.name and each.name not in ours]
    return ["--compile-bytecode", "--no-sources", "--constraints", PINS.as_uri(), *fresh]


def _pipx(verb: str, words: list[str]) -> tuple[list[str], dict[str, str]]:
    return [_program("pipx"), verb, _PREFIX.name, *words], {"PIPX_HOME": str(_PREFIX.parents[1])}


def _uv_tool(requests: list[Request], removed: list[str], origin: Origin) -> Invocation:
    """uv rebuilds a tool from its receipt at each upgrade, so the change must go through `uv tool install`."""
    receipt = tomllib.loads((_PREFIX / "uv-receipt.toml").read_text("utf-8"))["tool"]
    main, *others = (_from_receipt(each, origin) for each in receipt["requirements"])
    for name in set(removed) - {each.name for each in others}:
        raise KotaError(f"{name} came with another package or an extra. Use `kota bundles disable` instead.")
    replaced = {*removed, *(each.name for each in requests)}
    others = [each for each in dict.fromkeys(others) if each.name not in replaced] + requests
    others += [each for each in _editables(origin, [main, *others]) if each.name not in removed]
    command = [_program("uv"), "tool", "install", *_uv_flags(requests, origin), *_words([main])]
    command += [f"--with{'-editable' * each.editable}={each.text}" for each in others]
    command += ["--python", receipt["python"]] if "python" in receipt else []
    command += option_flags(receipt.get("options", {}))
    ours, lists = origin.packages(), []
    for name, flag in LISTS.items():
        recorded = [each for each in receipt.get(name, ()) if name != "constraints" or each["name"] not in ours]
        if recorded:
            lists.append((_PREFIX / f"kept-{name}.txt", list(map(requirement_line, recorded))))
            command += [flag, lists[-1][0].as_uri()]
    env = {"UV_TOOL_DIR": str(_PREFIX.parent)}
    if scripts := receipt.get("entrypoints"):
        env["UV_TOOL_BIN_DIR"] = str(Path(scripts[0]["install-path"]).parent)
    return Invocation(command, env, _uv_pins(origin), tuple(lists))


def _from_receipt(requirement: JSON, origin: Origin) -> Request:
    name, extras = requirement["name"], requirement.get("extras", [])
    if name in origin.packages():
        return own_request(name, extras, origin)
    brackets = f"[{','.join(extras)}]" if extras else ""
    if (location := origin.outside_location(name)) is None:
        marker = f"; {requirement['marker']}" if "marker" in requirement else ""
        return Request(f"{name}{brackets}{requirement.get('specifier', '')}{marker}", name)
    text = f"{location.url}{brackets}" if location.editable else f"{name}{brackets} @ {location.url}"
    return Request(text, name, location.editable)
