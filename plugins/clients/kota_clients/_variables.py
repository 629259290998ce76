"""References to variables, which each client spells and fills in in its own way."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path

from kota_clients._clients import Client
from kota_core import JSON, ConfigError

_REFERENCE = re.compile(r"(?<!\$)\$\{(?:(\w+):(?!-))?([^{}:]+)(:-[^{}]*)?\}")
_BARE_REFERENCE = re.compile(r"(?<!\$)\$([A-Za-z_]\w*)")
_EDITOR_VARIABLES = ("userHome", "pathSeparator", "/")
_EXPANDED_BY_KOTA = re.compile(r"\$\{(env:|input:)?([A-Za-z_][\w.-]*|/)(:-[^{}]*)?\}")
_OPENCODE_REFERENCE = re.compile(r"\{(env|file):([^{}]+)\}")


def variables_in(server: JSON, *, needed: bool = False) -> list[str]:
    """The names that an entry refers to; with `needed`, only those without a default."""
    references = _REFERENCE.findall(json.dumps(server, default=str))
    variables = [(name, default) for scope, name, default in references if scope in ("", "env", "input")]
    names = [name for name, default in variables if not (needed and default) and name not in _EDITOR_VARIABLES]
    return list(dict.fromkeys(names))


def defaults_in(server: JSON) -> dict[str, str]:
    references = _REFERENCE.findall(json.dumps(server, default=str))
    return {name: default.removeprefix(":-") for _, name, default in references if default}


def prompts_in(entry: JSON) -> dict[str, str]:
    """A client's `${input:…}` references, by the variable that stands for each in KOTA."""
    references = _REFERENCE.finditer(json.dumps(entry, default=str))
    return {_input_variable(each[2]): each[0] for each in references if each[1] == "input"}


def as_literal(text: str) -> str:
    """What KOTA passes on as `text`."""
    return _EXPANDED_BY_KOTA.sub(lambda reference: f"${reference[0]}", text)


def from_opencode(text: str) -> str:
    def replace(reference: re.Match[str]) -> str:
        if reference[1] == "file":
            raise ConfigError(f"it uses {reference[0]}, which only opencode can fill in")
        return f"${{{reference[2]}:-}}"

    return _OPENCODE_REFERENCE.sub(replace, as_literal(text))


def _input_variable(name: str) -> str:
    return re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", name).upper()


class Variables:
    """Rewrites the references in one key of an entry, so that KOTA gives the server what its client did."""

    def __init__(self, server: JSON, key: str, client: Client, project: Path | None, note: Callable[[str], None]):
        self._server, self._key, self._client, self._project, self._note = server, key, client, project, note

    def translate(self, text: str) -> str:
        if self._client.like == "gemini":
            text = _BARE_REFERENCE.sub(self._brace, text)
        return _REFERENCE.sub(self._replace, text)

    def _brace(self, reference: re.Match[str]) -> str:
        if self._key != "args":
            return f"${{{reference[1]}:-}}"
        # Gemini passes an unset one on as it is: it may be a shell's own, as in `rm -r $folder/*`.
        return reference[0] if reference[1] in self._server.get("env", ()) else f"${{{reference[1]}:-{reference[0]}}}"

    def _replace(self, reference: re.Match[str]) -> str:
        scope, name, default = reference.groups("")
        if scope == "input":
            variable = _input_variable(name)
            self._note(f"KOTA cannot prompt for {reference[0]}, so it reads {variable}")
            return f"${{{variable}}}"
        if self._client.like == "opencode":
            return reference[0]
        if scope == "env":
            return f"${{{name}{default}}}"
        if name in ("workspaceFolder", "workspaceRoot", "workspaceFolderBasename", "CLAUDE_PROJECT_DIR"):
            if self._project is None:
                raise ConfigError(f"it uses {reference[0]}, which differs from project to project")
            return self._project.name if name.endswith("Basename") else str(self._project)
        if scope and self._client.expands_variables:
            raise ConfigError(f"it uses {reference[0]}, which only {self._client.title} can fill in")
        # Programs such as a shell or mcp-remote expand their own arguments.
        is_for_the_program = name in self._server.get("env", ()) or not (
            self._client.expands_variables or name in os.environ
        )
        return f"${reference[0]}" if self._key == "args" and is_for_the_program and not scope else reference[0]
