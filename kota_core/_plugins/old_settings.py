"""Which edits of `kota.toml` and `.env` a running gateway has not applied."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kota_core._config.environment import read_dotenv
from kota_core._config.settings import Settings, refuse_at_once
from kota_core._dispatch.registry import Registry

_PROTECTING = ("locked_bundles", "guards")


def old_settings(
    home: Path, settings: Settings, dotenv: Mapping[str, str], registry: Registry, is_guard: Callable[[str], bool]
) -> dict[str, bool]:
    """Each that differs from its file, and whether it bears on a guard. Raises what would refuse a new start."""
    fresh, variables = settings.as_now(), read_dotenv(home / ".env", refuse_at_once)
    guards, known = [key for key in registry.active if is_guard(key)], registry.active.keys() | settings.tables()
    fresh.refuse_unclaimed(known)
    fresh.refuse_misspelled(guards, known)
    found = {}
    for key in _differing(settings.document, fresh.document):
        plugin = registry.active.get(key)
        if plugin and any(watch.path == home / "kota.toml" for watch in plugin.watches):
            continue  # it follows its table
        for cls in plugin.settings_classes if plugin and plugin.info.guard else ():
            fresh.read(cls, key, strict=True)
        found[key] = key in guards or key in _PROTECTING
    # Any of KOTA's own variables may be a guard's setting, its key, or the database that has its rules.
    return found | {name: name.startswith("KOTA_") for name in _differing(dotenv, variables)}


def _differing(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
