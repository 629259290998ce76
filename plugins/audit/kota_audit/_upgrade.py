"""The `kota setup` of 0.2.0 wrote `arguments = true` without asking. That is taken back, once.

Its record of the line, in `installs.json`, has no time; that of a later setup has one.
"""

import hashlib
import re
import tomllib

from kota_core import JSON, ConfigError, Gateway, JsonFile, TextFile

_PLACE = ["audit", "arguments"]
# As setup wrote it. A line with another layout, or with a comment, is the user's.
_LINE = re.compile(r"^(\[audit\].*\n(?:(?!\s*\[).*\n)*?[ \t]*arguments = )true(?=\r?$)", re.M)


def has_unchosen_arguments(gateway: Gateway) -> bool:
    """Whether the setting that this process has read is only what setup wrote."""
    settings, installs = TextFile(gateway.home / "kota.toml"), JsonFile(gateway.home / "installs.json")

    def digest() -> str:
        return hashlib.sha256(settings.path.read_bytes()).hexdigest()

    def take_back(document: JSON) -> None:
        record, change = _recorded(document)
        if change.get("wrote") is not True or "at" in change:  # another process was quicker
            return
        change["wrote"], is_untouched = False, record["digest"] == digest()
        if _LINE.search(settings.read_text() or ""):
            settings.update_text(lambda text: _LINE.sub(r"\1false", text, count=1))
            gateway.warn(
                f"{settings.path}: audit.arguments is now false, since an earlier setup had set it without asking. "
                "To keep argument values in the history, run `kota setup --keep-arguments`."
            )
        if is_untouched:  # so that an undo still restores the file to the byte
            record["digest"] = digest()

    try:
        change = _recorded(installs.read())[1]
    except (ConfigError, LookupError, TypeError, AttributeError):  # a broken record must not stop the history
        return False
    if not change or "at" in change:
        return False
    try:
        if change["wrote"]:
            installs.update(take_back)
        is_chosen = tomllib.loads(settings.read_text() or "").get("audit", {}).get("arguments")
    except (ConfigError, OSError, tomllib.TOMLDecodeError):  # as in a home that is read-only
        is_chosen = False
    return not is_chosen and "KOTA_AUDIT_ARGUMENTS" not in gateway.environ


def _recorded(installs: JSON) -> tuple[JSON, JSON]:
    """Setup's record of the file, and in it that of the line. A home that has moved may have two."""
    records = installs.get("setups", {}).values()
    found = ((record, each) for record in records for each in record["changes"] if each["place"] == _PLACE)
    return max(found, key=lambda pair: pair[1].get("at", 0), default=({}, {}))
