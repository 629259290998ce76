"""The secrets that stand in a server's entry, or that it inherits."""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from kota_core import NamePatterns, Secrets
from kota_toolbox._config.oauth import GRANTS_OF_AN_APP
from kota_toolbox._config.variables import LATE_REFERENCE, texts_in

_URL_LOGIN = re.compile(r"(?:://|^(?=\S{1,512}@(?:tcp|unix)\())([^/\s:@]{0,256}:([^/\s]{1,256}))@")  # or Go's DSN
# Such as the password `postgres`, or `TOKEN_LIMIT=100000`. Masking it would garble a server's results and its tools.
_ORDINARY = re.compile(r"[A-Z]?[a-z]{1,11}|[A-Z]{1,11}|\d{1,11}")
_NAMES_AN_ID = re.compile(r"--?([\w-]*[-_])?id", re.I)
_ALSO_SECRET = re.compile(r"(^|[_-])(PASS|PWD?|PAT)$|-AUTH$|(^|[_-])(API|ACCESS|SECRET|PRIVATE)_?KEY(S|_\w+)$", re.I)
# These name a setting as often as a secret: `PRIMARY_KEY=user_id`, `AUTH=oauth2`. So the value decides.
_MAYBE_SECRET = re.compile(
    r"(PROJECT|SPACE|ISSUE|TEAM|PARTITION|SORT|PRIMARY|CACHE)[_-]?KEY$|TOKENIZER"
    r"|(^|_)AUTH$|(^|[_-])(BEARER|JWT|SIG|SIGNATURE|SESSION)$"
    r"|(TOKEN|SECRET|CREDENTIAL|AUTHORIZATION|COOKIE|KEY).*[_-](NAME|TYPE|MODE|METHOD|PREFIX|ENDPOINT|URI|ENV|VAR)$",
    re.I,
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!.*://).{20,}")
_ISSUED = re.compile(
    r"\b(?:gh[opsur]_|github_pat_|glpat-|[sr]k[-_]|xox[a-z]-|hf_|ntn_|AIza|eyJ)(?=[\w.-]*[A-Za-z\d]{16})[\w.-]{20,}"
)
# As in a connection string, a query or a cookie.
_PAIR = re.compile(r"""(?<![\w-])([\w-]{1,64}) ?= ?(?=('[^']*'|"[^"]*"|\{[^}]*\}|[^;&\s]{1,2048}))""")
_LONGEST_LIST = 16_384
_AFTER_A_SCHEME = re.compile(r"^[A-Za-z-]+ (\S+)$")


class _Finder(Secrets):
    """Collects what `Secrets` takes for a secret by its name or its look."""

    def __init__(self) -> None:
        super().__init__()
        self.values: list[str] = []

    def add(self, value: str, *, user: str | None = None) -> None:
        is_path = os.path.isabs(path := os.path.expanduser(value)) and os.path.exists(path)
        # A pair in braces may have lost the end of its reference.
        if len(value) >= 6 and not (is_path or _ORDINARY.fullmatch(value) or LATE_REFERENCE.search(value + "}")):
            self.values.append(value)

    def add_named(self, values: Mapping[str, str], *, user: str | None = None) -> None:
        for name, value in values.items():
            parts = [value, *_AFTER_A_SCHEME.findall(value)]
            if "cookie" in name.lower():
                parts += filter(_RANDOM.fullmatch, (pair[2] for pair in _PAIR.finditer(value)))
            is_unsure = _MAYBE_SECRET.search(name)
            for part in filter(_RANDOM.fullmatch, parts) if is_unsure else parts:
                super().add_named({"SECRET" if is_unsure or _ALSO_SECRET.search(name) else name: part})

    def add_within(self, path: str, text: str) -> None:
        """Those in a text of an entry. It may be a URL, a connection string, or JSON with more of the kind."""
        if path.endswith(".description"):
            return
        if "." in path:
            self.add_named({path.rpartition(".")[2].partition("[")[0]: text})
        if "WEBHOOK" in path.upper() and "://" in text:  # its address is its key
            self.add_arguments([text])
        for value in _ISSUED.findall(text):
            self.add(value)
        for login in _URL_LOGIN.finditer(text):
            for value in (login[1], login[2], unquote(login[2])):
                self.add(value)
        for name, value in _PAIR.findall(text[:_LONGEST_LIST]):
            for form in (value, unquote(value)):
                self.add_named({name: form[1:-1] if form[0] + form[-1] in ("''", '""', "{}") else form})
        if "{" in text:
            with suppress(ValueError, RecursionError):
                for inner in texts_in(json.loads(text[text.index("{") :]), "json"):
                    self.add_within(*inner)


def secrets_in(options: Mapping[str, Any], environ: Mapping[str, str]) -> list[str]:
    """Those that the server gets as they are written. The keys of its `oauth` go to the issuer, and not to it."""
    finder, given = _Finder(), {key: value for key, value in options.items() if key != "oauth"}
    given["env"] = {**_inherited(options, environ), **options.get("env", {})}
    texts = dict(texts_in(given))
    for path, text in texts.items():
        finder.add_within(path, text)
    # `"GH": "${MY_TOKEN}"` is a secret by the name that it had.
    whole = "\n".join(texts.values())
    finder.add_named({name: value for name, value in environ.items() if value in whole})
    words = options.get("args", [])
    plain = [word for before, word in zip(["", *words], words, strict=False) if not _is_id(before, word)]
    finder.add_arguments([options.get("url") or "", *plain])
    for value in _basic_passwords(finder.values):
        finder.add(value)
    return finder.values


def has_owners_keys(options: Mapping[str, Any], environ: Mapping[str, str]) -> bool:
    """Whether a server that takes its users' credentials is given one of the owner's too."""
    oauth = options["oauth"] if isinstance(options.get("oauth"), dict) else {}
    texts = texts_in({key: value for key, value in options.items() if key != "oauth"})
    is_stored = any("${secret:" in text for _, text in texts)
    return is_stored or oauth.get("grant") in GRANTS_OF_AN_APP or bool(secrets_in(options, environ))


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
