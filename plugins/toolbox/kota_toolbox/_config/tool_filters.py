"""Which of a server's tools its entry admits. A mistyped name in `toolFilters` or `toolOverrides` opens none."""

from collections.abc import Iterator

from kota_core import JSON, NamePatterns, is_slip, strays
from kota_toolbox._config.overrides import loosely
from kota_toolbox._config.servers import ServerConfig


def admitted(config: ServerConfig, tools: list[JSON]) -> list[JSON]:
    if "toolFilters" not in config.options and "toolOverrides" not in config.options:
        return tools
    globs, held = _globs(config), dict(held_back(config, tools))
    return [tool for tool in tools if globs.matches([tool["name"]]) and tool["name"] not in held]


def held_back(config: ServerConfig, tools: list[JSON]) -> Iterator[tuple[str, str]]:
    """The own names of those that a restriction with a slip in it was meant for, each with that slip."""
    schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
    overrides = config.options.get("toolOverrides", {})
    restricted = [own for own, each in overrides.items() if each.keys() & {"arguments", "annotations"}]
    for key, names in (("toolFilters", _globs(config).excepted), ("toolOverrides", restricted)):
        for typed in strays(names, schemas):
            for own in schemas:
                shown = overrides.get(own, {}).get("name", own)
                if any(is_slip(typed, prefix + name) for prefix in ("", *config.prefixes) for name in {own, shown}):
                    yield own, f"{typed} in {key}"
    for own in schemas.keys() & overrides.keys():
        known = schemas[own].get("properties") or {}
        fixed = overrides[own].get("arguments", {})
        left_to_model = [name for name in known if loosely(name) not in map(loosely, fixed)]
        for typed in fixed.keys() - known.keys():
            if any(is_slip(typed, name) for name in left_to_model):
                yield own, f"{typed} in toolOverrides.{own}.arguments"


def _globs(config: ServerConfig) -> NamePatterns:
    return NamePatterns(map(str.strip, config.options.get("toolFilters", ["*"])), or_all=True)
