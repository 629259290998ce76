"""What an entry says that KOTA does not act on. Clients keep much in their files, so it is no error."""

import re
from collections.abc import Collection, Iterator

from kota_core import JSON, did_you_mean
from kota_toolbox._config.extensions import EntryKind
from kota_toolbox._config.schema import SERVER_KEYS
from kota_toolbox._config.variables import texts_in

_REFERENCE = re.compile(r"(?<!\$)\$\{([A-Za-z_]\w*):(?![-?+=])[^{}]*\}")
_KNOWN_KINDS = ("env", "input")
_OWN_TYPES = ("stdio", "http", "sse")


def ignored_in(
    entry: JSON, plugins_keys: Collection[str], plugins_kinds: Collection[str], claimant: EntryKind | None
) -> Iterator[str]:
    """Each begins with the key's path in the entry, and ends with a fix."""
    keys = {*SERVER_KEYS, *(claimant.keys if claimant else ())}
    if claimant or entry.get("type", "stdio") in _OWN_TYPES:  # another connector has keys of its own
        for key in (key for key in entry if key not in keys and key not in plugins_keys):
            if not any(is_near(key, known) for known in keys):  # such a one is warned of at every start
                yield f"{key}: KOTA does not act on this key. Remove it, unless a client reads it."
    for path, text in texts_in(entry):
        for kind in sorted(set(_REFERENCE.findall(text)).difference(_KNOWN_KINDS, plugins_kinds)):
            yield f"{path}: KOTA does not know ${{{kind}:…}}, and passes it on as text. Use ${{NAME}} for a variable."


def is_near(key: str, known: str) -> bool:
    return abs(len(key) - len(known)) <= 2 and key[:1].lower() == known[0] and bool(did_you_mean(key, [known]))
