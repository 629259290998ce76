"""The secrets that stand in a server's entry, or that it inherits."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from kota_core import NamePatterns, Secrets
from kota_toolbox._config.variables import LATE_REFERENCE, texts_in

_URL_LOGIN = re.compile(r"://([^/\s:@]{0,256}:([^/\s]{1,256}))@")
# Such as the password `postgres`, or `TOKEN_LIMIT=100000`. Masking it would garble a server's results and its tools.
_ORDINARY = re.compile(r"[A-Z]?[a-z]{1,11}|[A-Z]{1,11}|\d{1,11}")
_NAMES_AN_ID = re.compile(r"--?([\w-]*[-_])?id", re.I)


class _Finder(Secrets):
    """Collects what `Secrets` takes for a secret by its name or its look."""

    def __init__(self) -> None:
        super().__init__()
        self.values: list[str] = []

    def add(self, value: str, *, user: str | None = None) -> None:
        is_path = os.path.isabs(path := os.path.expanduser(value)) and os.path.exists(path)
        if len(value) >= 6 and not (is_path or _ORDINARY.fullmatch(value) or LATE_REFERENCE.search(value)):
            self.values.append(value)


def secrets_in(options: Mapping[str, Any], environ: Mapping[str, str]) -> list[str]:
    """Those that the server gets as they are written. The keys of its `oauth` go to the issuer, and not to it."""
    finder, given = _Finder(), {key: value for key, value in options.items() if key != "oauth"}
    given["env"] = {**_inherited(options, environ), **options.get("env", {})}
    for path, text in texts_in(given):
        if "." in path and not path.endswith(".description"):
            finder.add_named({path.rpartition(".")[2]: text})
        for login in _URL_LOGIN.finditer(text):
            for value in (login[1], login[2], unquote(login[2])):
                finder.add(value)
    for value in _basic_passwords(finder.values):
        finder.add(value)
    words = options.get("args", [])
    plain = [word for before, word in zip(["", *words], words, strict=False) if not _is_id(before, word)]
    finder.add_arguments([options.get("url") or "", *plain])
    return finder.values


def has_owners_keys(options: Mapping[str, Any], environ: Mapping[str, str]) -> bool:
    """Whether a server that takes its users' credentials is given one of the owner's too."""
    oauth = options["oauth"] if isinstance(options.get("oauth"), dict) else {}
    texts = texts_in({key: value for key, value in options.items() if key != "oauth"})
    is_stored = any("${secret:" in text for _, text in texts)
    return is_stored or oauth.get("grant") == "client_credentials" or bool(secrets_in(options, environ))


def _inherited(options: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
    if "command" not in options or not (globs := options.get("inheritEnv")):
        return {}
    wanted = NamePatterns(["*"] if globs is True else globs)
    return {name: environ[name] for name in environ if wanted.matches([name])}


def _is_id(before: str, word: str) -> bool:
    """It looks like a key, but the model needs to read it."""
    return bool(_NAMES_AN_ID.fullmatch(word.partition("=")[0] if word.startswith("-") else before))


def _basic_passwords(values: list[str]) -> Iterator[str]:
    for value in [each for each in values if each.startswith("Basic ")]:
        try:
            yield base64.b64decode(value.removeprefix("Basic ")).decode().partition(":")[2]
        except ValueError:
            continue
