"""What clients write in their own config files, in KOTA's terms."""

import glob
import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from urllib.parse import urlsplit

from kota_core import JSON, ConfigError, is_loopback

_TYPES = {"streamable-http": "http", "streamablehttp": "http", "streamable_http": "http", "local": "stdio"}
_RUNS_KOTA = re.compile(r"(^| )kota(\.exe)?( --(config|log-level) \S+| --\S+)* stdio( |$)")


def in_own_terms(entry: JSON, environ: Mapping[str, str], path: str) -> JSON:
    """A server's entry with other clients' keys translated, and without nulls."""
    entry = {key: value for key, value in entry.items() if value is not None}
    if isinstance(nested := entry.get("command"), dict):  # Zed
        entry |= {key: value for key, value in nested.items() if value is not None}
        entry["command"] = entry.pop("path", None)
    if isinstance(entry.get("arguments"), list) and "args" not in entry:
        entry["args"] = entry.pop("arguments")
    if isinstance(words := entry.get("command"), list) and words and isinstance(entry.get("args", []), list):
        entry |= {"command": words[0], "args": [*words[1:], *entry.get("args", [])]}
    if "httpUrl" in entry:  # Gemini CLI
        entry |= {"type": "http", "url": entry.pop("httpUrl")}
    if "serverUrl" in entry:  # Windsurf
        entry["url"] = entry.pop("serverUrl")
    if isinstance(entry.get("auth"), dict) and "oauth" not in entry:  # Cursor
        entry["oauth"] = entry.pop("auth")
    if isinstance(kind := entry.pop("type", None) or entry.pop("transport", None), str):
        entry["type"] = _TYPES.get(kind.lower(), kind.lower())
    elif kind is not None:
        entry["type"] = kind
    if str(entry.pop("enabled", True)).lower() in ("false", "0", "no", "off"):
        entry["disabled"] = True
    if isinstance(env := entry.get("env"), dict):  # Gemini CLI's $NAME
        bare = {key for key, value in env.items() if str(value).startswith("$") and str(value)[1:] in environ}
        entry["env"] = {key: f"${{{value[1:]}}}" if key in bare else value for key, value in env.items()}
    for key, sign in (("includeTools", ""), ("excludeTools", "!"), ("disabledTools", "!")):
        if (names := entry.pop(key, None)) is not None:
            if not isinstance(names, list) or not isinstance(filters := entry.get("toolFilters", []), list):
                raise ConfigError(f"{path}.{key}: expected a list of tool names.")
            if not sign and any(not str(each).startswith("!") for each in filters):
                raise ConfigError(f"{path}.{key}: toolFilters admits tools too. Keep one of the two.")
            globs = [sign + glob.escape(str(name)) for name in names] or ([] if sign else ["!*"])
            entry["toolFilters"] = [*filters, *globs] or ["*"]
    return entry


def names_kota(name: str, entry: Mapping[str, object], endpoint: str | None = None) -> bool:
    """Whether a client's entry for a server points at KOTA itself, which serves `endpoint`."""
    arguments = entry.get("args")
    line = " ".join(map(str, [entry.get("command", ""), *(arguments if isinstance(arguments, list) else ())]))
    words = [PureWindowsPath(word.strip("'\"")).name for word in line.split()]
    if _RUNS_KOTA.search(" ".join(words)):
        return True
    try:
        url, own = urlsplit(str(entry.get("url", ""))), urlsplit(endpoint or "")
        is_own_port = own.port is not None and url.port == own.port
    except ValueError:
        return False
    return (is_loopback(url.hostname) or url.hostname == "0.0.0.0") and (is_own_port or name.lower() == "kota")
