"""What is known of a plugin without importing it: its entry point and its package's metadata."""

import re
from collections.abc import Iterable, Mapping

from kota_core._base.distributions import EntryPoint, entry_points
from kota_core._model.plugins import API_VERSION, KINDS, PluginInfo

_KEY = re.compile(r"[a-z][a-z0-9_]*")
_RESERVED = ("kota", "workbench", "core", "database", "redis")


def discover() -> dict[str, PluginInfo]:
    """Every plugin of the entry-point group `kota`, by key."""
    points = sorted(entry_points("kota"), key=lambda point: point.name)
    described = [(point, _headers(point)) for point in points]
    keys_of_package: dict[str, list[str]] = {}
    packages_of_key: dict[str, list[str]] = {}
    for point, headers in described:
        keys_of_package.setdefault(_normal(_first(headers, "name")), []).append(point.name)
        packages_of_key.setdefault(point.name, []).append(_first(headers, "name"))
    plugins: dict[str, PluginInfo] = {}
    for point, headers in described:
        plugin = _describe(point, headers, keys_of_package, packages_of_key[point.name])
        # Of two packages with one key the guard counts, so that a clash cannot switch it off.
        if plugin.guard or point.name not in plugins:
            plugins[point.name] = plugin
    return plugins


def with_needs(keys: Iterable[str], plugins: Mapping[str, PluginInfo]) -> list[str]:
    """These keys and all that they need, each after its needs."""
    ordered: list[str] = []
    seen: set[str] = set()

    def visit(key: str) -> None:
        if key in plugins and key not in seen:
            seen.add(key)
            for need in plugins[key].needs:
                visit(need)
            ordered.append(key)

    for key in keys:
        visit(key)
    return ordered


def _describe(
    point: EntryPoint, headers: dict[str, list[str]], keys_of_package: dict[str, list[str]], packages: list[str]
) -> PluginInfo:
    keywords = [word for word in re.split(r"\s*,\s*", _first(headers, "keywords")) if word]
    needs = [word.removeprefix("kota:needs:") for word in keywords if word.startswith("kota:needs:")]
    for requirement in headers.get("requires-dist", ()):
        if ";" not in requirement:
            needs += keys_of_package.get(_normal(re.split(r"[^\w.-]", requirement)[0]), ())
    api = next((word.removeprefix("kota:api:") for word in keywords if word.startswith("kota:api:")), "1")
    package, problem, is_guard = _first(headers, "name"), None, "kota:guard" in keywords
    if len(packages) > 1:
        problem = f"the packages {' and '.join(packages)} both have this key. Uninstall one of them."
    elif not _KEY.fullmatch(point.name) or point.name in _RESERVED:
        problem = f"{package} must rename its entry point: a key matches {_KEY.pattern}, and is none of {_RESERVED}."
    elif not (api.isdecimal() and 1 <= int(api) <= API_VERSION):
        problem = (
            f"{package} needs version {api} of the plugin API, and this KOTA has version {API_VERSION}. "
            f"Upgrade kota-core, or install a release of {package} made for this one."
        )
    return PluginInfo(
        key=point.name,
        package=package,
        version=_first(headers, "version"),
        description=_first(headers, "summary"),
        tags=tuple(word for word in keywords if not word.startswith("kota:")),
        kind=next((kind for kind in KINDS if f"kota:kind:{kind}" in keywords), "guard" if is_guard else "bundle"),
        needs=tuple(dict.fromkeys(need for need in needs if need != point.name)),
        relays=tuple(word.removeprefix("kota:relays:") for word in keywords if word.startswith("kota:relays:")),
        skips=tuple(word.removeprefix("kota:skips:") for word in keywords if word.startswith("kota:skips:")),
        guard=is_guard,
        required="kota:required" in keywords,
        problem=problem,
        load=point.load,
        read_record=lambda: point.dist.read_text("RECORD"),
    )


def _headers(point: EntryPoint) -> dict[str, list[str]]:
    """The one-line fields of the package's metadata."""
    text = point.dist.read_text("METADATA") or point.dist.read_text("PKG-INFO")
    headers: dict[str, list[str]] = {}
    for line in (text or "").partition("\n\n")[0].splitlines():
        name, _, value = line.partition(":")
        headers.setdefault(name.lower(), []).append(value.strip())
    return headers


def _first(headers: dict[str, list[str]], name: str) -> str:
    return headers.get(name, [""])[0]


def _normal(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()
