"""What is known of a plugin without importing it: its entry point and its package's metadata."""

import re
from collections.abc import Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points

from attrs import evolve

from kota_core._api.plugins import API_VERSION, KINDS, PluginInfo

_CORE = "kota-core"
# Every launch reads these of each plugin. `dist.metadata` and `packaging` would add a tenth to it.
_FIELD = re.compile(r"^(name|version|summary|keywords|requires-dist):[ \t]*(.*?)\s*$", re.IGNORECASE | re.MULTILINE)
_REQUIRED_NAME = re.compile(r"[\w.-]*")
_KEY = re.compile(r"[a-z][a-z0-9_]*")
_RESERVED = ("kota", "workbench", "core", "database", "redis")


def discover() -> dict[str, PluginInfo]:
    """Every plugin of the entry-point group `kota`, by key."""
    points = sorted(entry_points(group="kota"), key=lambda point: point.name)
    described = [(point, _headers(point)) for point in points]
    keys_of_package: dict[str, list[str]] = {}
    packages_of_key: dict[str, list[str]] = {}
    for point, headers in described:
        if (package := _canonical(_first(headers, "name"))) != _CORE:  # which every plugin depends on
            keys_of_package.setdefault(package, []).append(point.name)
        packages_of_key.setdefault(point.name, []).append(_first(headers, "name"))
    plugins: dict[str, PluginInfo] = {}
    for point, headers in described:
        plugin = _describe(point, headers, keys_of_package, packages_of_key[point.name])
        # Of two packages with one key the guard counts, so that a clash cannot switch it off.
        if plugin.guard or point.name not in plugins:
            plugins[point.name] = plugin
    successors = {old: key for key, plugin in plugins.items() for old in plugin.replaces}
    for key, plugin in plugins.items() if successors else ():
        if not successors.keys().isdisjoint(plugin.needs):
            needs = dict.fromkeys(successors.get(need, need) for need in plugin.needs)
            plugins[key] = evolve(plugin, needs=tuple(need for need in needs if need != key))
    # The built-in ones first, so that any other can use them as it registers.
    kept = sorted((each for each in plugins.values() if each.key not in successors), key=lambda each: not each.built_in)
    return {each.key: each for each in kept}


def successor_of(key: str, plugins: Mapping[str, PluginInfo]) -> str:
    """The key itself, unless another plugin has taken its place."""
    return key if key in plugins else next((new for new, each in plugins.items() if key in each.replaces), key)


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

    def said(topic: str) -> tuple[str, ...]:
        return tuple(word[len(topic) + 6 :] for word in keywords if word.startswith(f"kota:{topic}:"))

    needs = list(said("needs"))
    for requirement in headers.get("requires-dist", ()):
        if ";" not in requirement:
            needs += keys_of_package.get(_canonical(_REQUIRED_NAME.findall(requirement)[0]), ())
    api = next(iter(said("api")), "1")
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
    is_built_in = _canonical(package) == _CORE
    return PluginInfo(
        key=point.name,
        package=package,
        version=_first(headers, "version"),
        description=_first(headers, "summary"),
        tags=tuple(word for word in keywords if not word.startswith("kota:")),
        kind=next((kind for kind in KINDS if f"kota:kind:{kind}" in keywords), "guard" if is_guard else "bundle"),
        needs=tuple(dict.fromkeys(need for need in needs if need != point.name)),
        replaces=said("replaces"),
        guard=is_guard,
        required=is_built_in or "kota:required" in keywords,
        built_in=is_built_in,
        problem=problem,
        load=point.load,
    )


def _headers(point: EntryPoint) -> dict[str, list[str]]:
    text = point.dist and (point.dist.read_text("METADATA") or point.dist.read_text("PKG-INFO"))
    headers: dict[str, list[str]] = {}
    for name, value in _FIELD.findall((text or "").partition("\n\n")[0]):
        headers.setdefault(name.lower(), []).append(value)
    return headers


def _canonical(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def _first(headers: dict[str, list[str]], name: str) -> str:
    return headers.get(name, [""])[0]
