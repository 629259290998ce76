"""`${VAR}` in the strings of a server's entry, with the spellings that clients use in their own files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kota_core import ConfigError

_REFERENCE = re.compile(r"\$(\$)?\{(env:|input:)?([A-Za-z_][\w.-]*?|/)(?::-((?:[^{}]|\{[^{}]*\})*))?\}")


def with_client_variables(environ: Mapping[str, str], config: Path) -> dict[str, str]:
    """`environ`, and the variables that editors define."""
    folder = config.absolute().parent
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    if folder.name in (".vscode", ".cursor") or config.name == ".mcp.json":
        workspace = folder if config.name == ".mcp.json" else folder.parent
        known |= {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}
    return {**known, **environ}


def expand(value: Any, variables: Mapping[str, str], path: str) -> Any:
    """`value` with every reference replaced. Raises a `ConfigError` that begins with the key's path."""
    if isinstance(value, dict):
        return {key: expand(item, variables, f"{path}.{key}") for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item, variables, f"{path}[{index}]") for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value

    def replace(reference: re.Match[str]) -> str:
        escaped, scope, name, default = reference.groups()
        if escaped:
            return reference[0][1:]
        if scope == "input:":
            raise ConfigError(f"{path}: KOTA cannot prompt for {reference[0]}. Use a variable, such as ${{MY_TOKEN}}.")
        if name in variables:
            return variables[name]
        if default is None:
            raise ConfigError(f"{path}: {name} is not set. Export it, put it in .env, or write ${{{name}:-}} for none.")
        return str(expand(default, variables, path))

    return _REFERENCE.sub(replace, value)
