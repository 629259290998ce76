"""`${VAR}` in the strings of a server's entry, with the spellings that clients use in their own files.

A plugin's `${KIND:NAME}` stays as it is written until the server starts.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from kota_core import ConfigError
from kota_toolbox._config.extensions import RESERVED_KINDS

_VARIABLE = r"(env:|input:)?([A-Za-z_][\w.-]*?|/)(?::-((?:[^{}]|\{[^{}]*\})*))?"
_REFERENCE = re.compile(rf"\$(\$)?\{{(?:{_VARIABLE}|([A-Za-z_]\w*):([^{{}}]*))\}}")
LATE_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*):([^{}]*)\}")
_LATE_NAME = re.compile(r"\w[\w.-]*")


def with_client_variables(environ: Mapping[str, str], config: Path) -> dict[str, str]:
    """`environ`, and the variables that editors define."""
    folder = config.absolute().parent
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    if folder.name in (".vscode", ".cursor") or config.name == ".mcp.json":
        workspace = folder if config.name == ".mcp.json" else folder.parent
        known |= {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}
    return {**known, **environ}


def map_texts(value: Any, change: Callable[[str, str], str], path: str) -> Any:
    """`value` with each string as `change(text, its path)`."""
    if isinstance(value, dict):
        return {key: map_texts(item, change, f"{path}.{key}".lstrip(".")) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change, f"{path}[{index}]") for index, item in enumerate(value)]
    return change(value, path) if isinstance(value, str) else value


def texts_in(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Each string's path, and the string."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(item, f"{path}.{key}".lstrip(".") if isinstance(value, dict) else f"{path}[{key}]")
    elif isinstance(value, str):
        yield path, value


class Expansion:
    """Replaces the references of one entry. Raises a `ConfigError` that begins with the key's path."""

    def __init__(
        self, secret_variables: Mapping[str, str], variables: Mapping[str, str], late_kinds: Collection[str]
    ) -> None:
        self._secret_variables = secret_variables
        self._variables = variables
        self._late_kinds = late_kinds
        self.late: set[str] = set()
        """The references that it has left for the server's start."""
        self.used: dict[str, str | None] = {}
        self.leaves_unset = False
        """Whether a variable that is not set stays as it is written."""

    def expand(self, value: Any, path: str) -> Any:
        return map_texts(value, lambda text, at: _REFERENCE.sub(lambda found: self._replace(found, at), text), path)

    def _replace(self, reference: re.Match[str], path: str) -> str:
        escaped, scope, name, default, kind, late_name = reference.groups()
        if kind and kind not in self._late_kinds:
            if not escaped and kind.lower().rstrip("s") in RESERVED_KINDS:
                raise ConfigError(f"{path}: {reference[0]} is unknown. Did you mean {kind.lower().rstrip('s')}?")
            return reference[0]
        if escaped:
            return reference[0][1:]
        if kind:
            if not _LATE_NAME.fullmatch(late_name):
                raise ConfigError(f"{path}: expected ${{{kind}:NAME}}. Use letters, digits, _ . and -, and no default.")
            self.late.add(reference[0])
            return reference[0]
        if scope == "input:":
            raise ConfigError(f"{path}: KOTA cannot prompt for {reference[0]}. Use a variable, such as ${{MY_TOKEN}}.")
        if name in self._secret_variables:
            return str(self.expand(f"${{secret:{self._secret_variables[name]}}}", path))
        self.used[name] = self._variables.get(name)
        if name in self._variables:
            return self._variables[name]
        if default is None and self.leaves_unset:
            return reference[0]
        if default is None:
            raise ConfigError(f"{path}: {name} is not set. Export it, put it in .env, or write ${{{name}:-}} for none.")
        return str(self.expand(default, path))
