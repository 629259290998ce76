"""Showing a server's entry without its keys, and putting them back when it is saved."""

import re
import shlex
from collections.abc import Callable
from typing import Any

from kota_core import JSON, Gateway, KotaError
from kota_toolbox import secrets_in
from kota_toolbox.recipients import hosts_in, programs_in

_MASK = "***"
_DEFAULT = re.compile(r"\$\{\w+:-([^{}]*)\}")
_REFERENCE = re.compile(r"\$\{((?:\w+:)?\w[\w.-]*)(?::-[^{}]*)?\}")
_Path = tuple[str, ...]


def masked(gateway: Gateway, entry: JSON) -> JSON:
    return dict(_mapped(entry, _masker(gateway, entry)))


def unmasked(gateway: Gateway, edited: JSON, earlier: JSON) -> JSON:
    """A masked text that stands under the same keys, or after the same flag, as before is what it was."""
    mask, originals = _masker(gateway, earlier), dict[tuple[_Path, str], list[str]]()
    _mapped(earlier, lambda path, text: originals.setdefault((path, mask(path, text)), []).append(text))
    counts = {key: len(texts) for key, texts in originals.items() if len(set(texts)) > 1 and _MASK in key[1]}

    masked_texts: list[str] = []

    def restore(path: _Path, text: str) -> str:
        if _MASK not in text:
            return text
        if not (texts := originals.get((path, text))):
            raise KotaError(
                f"{'.'.join(path)}: has {_MASK} in the place of a key. Leave it as it was, or type it whole."
            )
        if texts[0] != text:
            masked_texts.append(text)
        return texts.pop(0)

    entry = dict(_mapped(edited, restore))
    for path, _ in (key for key, count in counts.items() if 0 < len(originals[key]) < count):
        raise KotaError(f"{'.'.join(path)}: it is not clear which {_MASK} you have kept. Type that key whole.")
    if masked_texts and (new := _recipients(entry) - _recipients(earlier)):
        raise KotaError(
            f"A key that shows as {_MASK} would go to {' and '.join(sorted(new))}, so nothing was saved. "
            "Type it whole, or write ${secret:NAME}."
        )
    return entry


def handover(edited: JSON, earlier: JSON) -> str | None:
    """A sentence for the owner, if a key that the entry names would follow an edit to somebody new."""
    kept = _named_keys(edited) & _named_keys(earlier)
    new = kept and _recipients(edited) - _recipients(earlier)
    return f"{' and '.join(sorted(kept))} would go to {' and '.join(sorted(new))}." if new else None


def _named_keys(entry: JSON) -> set[str]:
    """Each stored secret, each variable that is a key by its name or by its place, and variables in bulk."""
    names = {name for _, text in _texts_of(entry) for name in _REFERENCE.findall(text)}
    stand_ins = {name: f"stand-in-{at}-value" for at, name in enumerate(names)}
    filled = _mapped(entry, lambda _, text: _REFERENCE.sub(lambda found: stand_ins.get(found[1], ""), text))
    keys = " ".join([*_keys_in(filled), *_keys_in({"env": stand_ins}), str(filled.get("oauth"))])
    named = {f"${{{name}}}" for name in names if name.startswith("secret:") or stand_ins[name] in keys}
    return named | {f"what {key} gives" for key in ("envFile", "inheritEnv") if entry.get(key)}


def _texts_of(entry: JSON) -> list[tuple[_Path, str]]:
    texts: list[tuple[_Path, str]] = []
    _mapped(entry | {"description": None}, lambda path, text: texts.append((path, text)))
    return texts


def _recipients(entry: JSON) -> set[str]:
    words: list[str] = []
    for word in _words_of(entry):
        words += _split(word) if words[-1:] in (["-c"], ["-lc"], ["/c"]) else [word]  # a line for a shell
    return hosts_in(_texts_of(entry)) | programs_in(words, _keys_in(entry))


def _masker(gateway: Gateway, entry: JSON) -> Callable[[_Path, str], str]:
    keys = _keys_in(entry)

    def mask(path: _Path, text: str) -> str:
        is_an_apps = path[0] == "oauth" and re.search("secret|private_?key$", path[-1], re.I)
        if is_an_apps and "${" not in _DEFAULT.sub(lambda found: found[1] or found[0], text):
            return _MASK
        for key in sorted(keys, key=len, reverse=True):
            text = text.replace(key, _MASK)
        return gateway.secrets.redact(text)

    return mask


def _keys_in(entry: JSON) -> set[str]:
    """Also those that are a variable's default, or stand in a line for a shell."""
    plain = _as_the_reader_has_it(_mapped(entry, lambda _, text: _DEFAULT.sub(r"\1", text)))
    in_lines = {"args": [word for line in plain["args"] if " " in line for word in _split(line)]}
    return {key for each in (plain, in_lines) for key in secrets_in(each, {}) if "${" not in key}


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line.replace("\\", "\\\\"))  # a key must be found as it is written
    except ValueError:
        return line.split()


def _words_of(entry: JSON) -> list[str]:
    lists = [entry[key] for key in ("command", "args") if key in entry]
    return [str(word) for each in lists for word in (each if isinstance(each, list) else _split(str(each)))]


def _as_the_reader_has_it(entry: JSON) -> JSON:
    """Enough for `secrets_in`, also where the entry is broken or has a whole line as its command."""
    env = entry["env"] if isinstance(entry.get("env"), dict) else {}
    return entry | {"args": _words_of(entry), "env": env, "url": str(entry.get("url") or ""), "inheritEnv": False}


def _mapped(value: Any, change: Callable[[_Path, str], object], path: _Path = ()) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        flags = [(each,) if isinstance(each, str) and re.fullmatch(r"--?[\w-]+", each) else () for each in value]
        return [_mapped(item, change, path + flag) for flag, item in zip([(), *flags], value, strict=False)]
    return change(path, value) if isinstance(value, str) else value
