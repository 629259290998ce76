"""Showing a server's entry without its keys, and putting them back when it is saved."""

from collections.abc import Callable
from typing import Any

from kota_core import JSON, Gateway, KotaError
from kota_toolbox import secrets_in

_MASK = "***"
_Path = tuple[str, ...]


def masked(gateway: Gateway, entry: JSON) -> JSON:
    return dict(_mapped(entry, _masker(gateway, entry)))


def unmasked(gateway: Gateway, edited: JSON, earlier: JSON) -> JSON:
    """A masked text that stands under the same keys as before is what it was."""
    mask, originals = _masker(gateway, earlier), dict[tuple[_Path, str], list[str]]()
    _mapped(earlier, lambda path, text: originals.setdefault((path, mask(path, text)), []).append(text))
    counts = {key: len(texts) for key, texts in originals.items() if len(set(texts)) > 1 and _MASK in key[1]}

    def restore(path: _Path, text: str) -> str:
        if _MASK not in text:
            return text
        if not (texts := originals.get((path, text))):
            raise KotaError(
                f"{'.'.join(path)}: has {_MASK} in the place of a key. Leave it as it was, or type it whole."
            )
        return texts.pop(0)

    entry = dict(_mapped(edited, restore))
    for path, _ in (key for key, count in counts.items() if 0 < len(originals[key]) < count):
        raise KotaError(f"{'.'.join(path)}: it is not clear which {_MASK} you have kept. Type that key whole.")
    return entry


def _masker(gateway: Gateway, entry: JSON) -> Callable[[_Path, str], str]:
    keys = {each for each in secrets_in(_as_the_reader_has_it(entry), {}) if "${" not in each}

    def mask(path: _Path, text: str) -> str:
        if path[0] == "oauth" and "secret" in path[-1].lower() and "${" not in text:
            return _MASK
        for key in sorted(keys, key=len, reverse=True):
            text = text.replace(key, _MASK)
        return gateway.secrets.redact(text)

    return mask


def _as_the_reader_has_it(entry: JSON) -> JSON:
    """Enough for `secrets_in`, also where the entry is broken or has a whole line as its command."""
    lists = [entry[key] for key in ("command", "args") if key in entry]
    words = [str(word) for each in lists for word in (each if isinstance(each, list) else str(each).split())]
    env = entry["env"] if isinstance(entry.get("env"), dict) else {}
    return entry | {"args": words, "env": env, "url": str(entry.get("url") or ""), "inheritEnv": False}


def _mapped(value: Any, change: Callable[[_Path, str], object], path: _Path = ()) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, change, path) for item in value]
    return change(path, value) if isinstance(value, str) else value
