"""A bundle's manifest as a config entry."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path

from kota_core import JSON, KotaError
from kota_registry._inputs import Inputs, Unfit, literal

_VARIABLE = re.compile(r"\$\{([^{}]+)\}")
_SYSTEMS = {"darwin": "darwin|macos|osx|apple", "win32": "windows|win32|win64|win", "linux": "linux"}
_MACHINES = ("x86_64|amd64|x64", "arm64|aarch64")


def refuse_another_platform(address: str) -> None:
    """A listing says which of its bundles is for which machine only by their names."""

    def names(words: str) -> bool:
        return bool(re.search(f"(?<![a-z0-9])({words})(?![a-z0-9])", address.rpartition("/")[2], re.I))

    machine = next((each for each in _MACHINES if platform.machine().lower() in each.split("|")), None)
    for own, kinds in ((_SYSTEMS.get(sys.platform), _SYSTEMS.values()), (machine, _MACHINES)):
        if any(map(names, kinds)) and not (own and names(own)):
            raise Unfit("it is for another kind of machine")


def bundle_entry(manifest: JSON, folder: Path, inputs: Inputs) -> JSON:
    if sys.platform not in (systems := (manifest.get("compatibility") or {}).get("platforms") or [sys.platform]):
        raise Unfit(f"it runs only on {', '.join(map(literal, systems))}")
    server = manifest["server"]
    config = server.get("mcp_config") or {}
    if not config and server.get("type") == "uv":
        config = {"command": "uv", "args": ["run", "--directory", "${__dirname}", server["entry_point"]]}
    own = (config.get("platform_overrides") or {}).get(sys.platform) or {}
    texts = _Texts(manifest.get("user_config") or {}, folder, inputs)
    command = "".join(texts.filled((config | own)["command"], is_argument=True))
    if "/" in command and not os.path.isabs(command):
        command = str(folder / command)
    if sys.platform == "win32" and server.get("type") == "binary" and not Path(command).suffix:
        command += ".exe"
    words: list[str] = []
    for word in (config | own).get("args") or ():
        if not (filled := texts.filled(word, is_argument=True)) and words and _VARIABLE.fullmatch(word):
            words = words[:-1] if words[-1].startswith("-") and not texts.is_a_list(word) else words  # and its flag
        words += filled
    command = "python3" if command == "python" and not shutil.which(command) else command
    target = {"command": command, "args": words, "cwd": str(folder)}
    kept = inputs.kept(target, "env")
    wanted = (config.get("env") or {}) | (own.get("env") or {})
    # What names the earlier version's folder must not be kept.
    fresh = {name: text for name, text in wanted.items() if name not in kept or not texts.is_kept(str(text))}
    env = {literal(name): ",".join(values) for name, text in fresh.items() if (values := texts.filled(str(text)))}
    inputs.kept_names = [name for name in inputs.kept_names if name not in env]
    return target | {"env": env | inputs.rest()}


class _Texts:
    def __init__(self, options: JSON, folder: Path, inputs: Inputs) -> None:
        self._options, self._inputs = options, inputs
        self._known = {"__dirname": str(folder), "HOME": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        self._known |= {name.upper(): str(Path.home() / name) for name in ("Desktop", "Documents", "Downloads")}

    def is_a_list(self, word: str) -> bool:
        return bool(self._options.get(word[2:-1].removeprefix("user_config."), {}).get("multiple"))

    def is_kept(self, text: str) -> bool:
        names = [name.removeprefix("user_config.") for name in _VARIABLE.findall(text) if name not in self._known]
        return bool(names) and not any(map(self._inputs.is_given, names))

    def filled(self, text: str, *, is_argument: bool = False) -> list[str]:
        """Nothing if it needs a value that nobody gave, and several words for a list."""
        pieces = _VARIABLE.split(text)
        values = [self._values(piece) if at % 2 else [literal(piece)] for at, piece in enumerate(pieces)]
        words = values[1] if _VARIABLE.fullmatch(text) else ["".join(map(",".join, values))] * all(values)
        if any(word.count("${") > sum(each.count("${") for value in values for each in value) for word in words):
            literal(words[0])  # pieces that are harmless alone have made a reference
        return [self._inputs.as_argument("".join(pieces[1::2]), word) for word in words] if is_argument else words

    def _values(self, variable: str) -> list[str]:
        if variable in self._known:
            return [self._known[variable]]
        if (option := self._options.get(name := variable.removeprefix("user_config."))) is None or name == variable:
            raise Unfit(f"it uses ${{{variable[:80]}}}, which it does not declare")
        kind, about = option.get("type"), str(option.get("description") or option.get("title") or "")
        wanted = {"isRequired": option.get("required"), "isSecret": option.get("sensitive"), "description": about}
        wanted |= {"description": f"{about}; several with {os.pathsep} between"} if option.get("multiple") else {}
        wanted |= {"choices": ["true", "false"]} if kind == "boolean" else {}
        if (default := option.get("default")) is not None:
            each = (
                default if isinstance(default, list) else [str(default).lower() if type(default) is bool else default]
            )
            wanted["default"] = _VARIABLE.sub(
                lambda found: self._known.get(found[1], found[0]), os.pathsep.join(map(str, each))
            )
        if (value := self._inputs.or_default(name, wanted)) is None:
            return []
        if kind == "number" and not re.fullmatch(r"-?\d+(\.\d+)?|\$\{.*\}", value):
            raise KotaError(f"{name} must be a number. Nothing was written.")
        values = value.split(os.pathsep) if option.get("multiple") and "${" not in value else [value]
        is_a_path = kind in ("file", "directory") and "${" not in value
        return [os.path.abspath(os.path.expanduser(each)) for each in values] if is_a_path else values
