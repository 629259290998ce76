"""The values that a listing leaves to the user."""

import getpass
import re
import sys
from collections.abc import Callable, Mapping

from kota_core import JSON, KotaError, printable

_VARIABLE = re.compile(r"\{([^{}]+)\}")


def literal(text: object) -> str:
    """The config would read `${…}` as one of the user's own variables or secrets."""
    if "${" in str(text) or not str(text).isprintable():
        raise KotaError(f"The listing has {str(text)[:80]!r}, which is not safe in a config. Add the server by hand.")
    return str(text)


def ask(question: str, *, secret: bool = False) -> str:
    question = " ".join(printable(question).split()) + " "
    if secret and sys.stdin.isatty():
        return getpass.getpass(question).strip()
    print(question, end="" if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


class Inputs:
    def __init__(self, server: str, given: Mapping[str, str], merged: Callable[[JSON], JSON]) -> None:
        self._server = server
        self._merged = merged
        self.unused = dict(given)
        self.kept_names: list[str] = []
        self.secrets: dict[str, str] = {}
        """To be stored once the user agrees."""

    def kept(self, target: JSON, key: str) -> JSON:
        """The variables or headers that the entry which is being replaced hands on, and that are not given anew."""
        given = {name.lower() for name in self.unused}
        values = self._merged(target | {key: self.unused}).get(key) or {}
        self.kept_names = [name for name in values if name.lower() not in given]
        return {name: values[name] for name in self.kept_names}

    def value(self, name: str, wanted: JSON, *, is_secret: bool = False) -> str | None:
        """None for an optional one that nobody gave."""
        is_secret = is_secret or wanted.get("isSecret") is True
        if "value" in wanted and name not in self.unused:
            return self.filled(wanted["value"], wanted.get("variables") or {}, wanted.get("isRequired"), is_secret)
        answer = self.unused.pop(name, "")
        if not answer and not wanted.get("isRequired"):
            return None
        if not answer and wanted.get("default") not in (None, ""):
            return literal(wanted["default"])
        choices = [str(each) for each in wanted.get("choices") or ()]
        about = "; ".join(filter(None, [str(wanted.get("description", "")), " or ".join(choices)]))
        if not (answer := answer or ask(f"{name} ({about or 'required'}):", secret=is_secret)):
            raise KotaError(f"{name} is required. Type it, or give --env {name}=VALUE. Nothing was written.")
        if choices and answer not in choices:
            raise KotaError(f"{name} must be {' or '.join(choices)}. Nothing was written.")
        if not is_secret or re.search(r"\$\{[\w:.-]+\}", answer):
            return answer
        key = re.sub(r"[^\w.-]", "_", f"{self._server}.{name}", flags=re.A).lstrip(".-")
        self.secrets[key] = answer
        return f"${{secret:{key}}}"

    def filled(self, template: object, variables: JSON, is_required: object, is_secret: bool = False) -> str | None:
        values = {}
        for name in dict.fromkeys(_VARIABLE.findall(text := literal(template))):
            if name in variables:
                wanted = variables[name] | ({"isRequired": True} if is_required or "default" in variables[name] else {})
                if (value := self.value(name, wanted, is_secret=is_secret)) is None:
                    return None
                values[name] = value
        whole = _VARIABLE.sub(lambda found: values.get(found[1], found[0]), text)
        if whole.count("${") > sum(values.get(name, "").count("${") for name in _VARIABLE.findall(text)):
            literal(whole)  # pieces that are harmless alone have made a reference
        return whole
