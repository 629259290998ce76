"""The JSON Schemas of the config files."""

from kota_core import JSON, Gateway, json_schema
from kota_toolbox import config_schema

_NAMES: JSON = {"type": "array", "items": {"type": "string"}}
_NAMES_BY_TYPE: JSON = {"type": "object", "additionalProperties": _NAMES}
_LIMIT: JSON = {"type": ["integer", "null"], "minimum": 1}
_LISTS: JSON = {
    "active_contexts": {**_NAMES, "description": "What the user is working on."},
    "disabled_bundles": {**_NAMES, "description": "The keys of the bundles that are off."},
    "disabled_servers": {**_NAMES, "description": "The servers and toolboxes that are off."},
    "disabled_tools": {**_NAMES, "description": "Names or globs of the tools that are off."},
}
CONTEXT: JSON = {
    "type": "object",
    "properties": {
        **_LISTS,
        "presets": {
            "type": "object",
            "additionalProperties": {"type": "object", "properties": _LISTS},
            "description": "What `kota context save` has stored, by name.",
        },
        "updated": {"type": ["string", "null"], "description": "When KOTA last wrote the file."},
    },
}
_FILTERS: JSON = {
    "type": "object",
    "properties": {
        "blocklist": {**_NAMES, "description": "Names or globs of tools that cannot be listed, found or called."},
        "task_type_allowlists": {**_NAMES_BY_TYPE, "description": "The tools to list for each task type."},
        "intent_keywords": {**_NAMES_BY_TYPE, "description": "Words and phrases that mark a query's task type."},
        "ranked_tools": {**_LIMIT, "description": "How many tools to list for a query that matches no keyword."},
        "max_tools": {**_LIMIT, "description": "The most tools in a list."},
        "max_tokens": {**_LIMIT, "description": "The most tokens that a list may cost."},
        "filters": {
            "type": "object",
            "additionalProperties": {"type": "boolean"},
            "description": "Switches filters on or off, by name.",
        },
    },
}


def schemas(gateway: Gateway) -> dict[str, JSON]:
    """By the file's name without its ending. That of `kota.toml` has a table for each enabled plugin."""
    files = {"workbench-config.json": config_schema(gateway), "filter-config.json": _FILTERS, "context.json": CONTEXT}
    files["kota.toml"] = _settings(gateway)
    dialect = "https://json-schema.org/draft/2020-12/schema"
    files["kota.project.toml"] = _project(files["workbench-config.json"], files["kota.toml"])
    short = {name: name.split(".")[-2] for name in files}
    return {short[name]: {"$schema": dialect, "title": name, **schema} for name, schema in files.items()}


def _project(config: JSON, settings: JSON) -> JSON:
    switches = {key: schema for key, schema in _LISTS.items() if key != "active_contexts"}
    properties = {
        "name": {"type": "string", "description": "What tasks and notes call it. By default its folder's name."},
        "servers": {"type": "object", "additionalProperties": {"$ref": "#/$defs/server"}},
        "rules": settings["properties"].get("rules", {"type": "array"}),
        "presets": {
            "type": "object",
            "additionalProperties": {"type": "object", "properties": switches, "additionalProperties": False},
        },
    }
    return {"type": "object", "properties": properties, "additionalProperties": False, "$defs": config["$defs"]}


def _settings(gateway: Gateway) -> JSON:
    tables = {
        key: {name: field for cls in classes for name, field in json_schema(cls)["properties"].items()}
        for key, classes in sorted(gateway.bundles.settings_classes().items())
        if classes
    }
    properties = tables.pop("")
    # Nothing is required, since a variable may give any key.
    for key, fields in tables.items():
        description = gateway.bundles.installed[key].description
        properties[key] = {"type": "object", "description": description, "properties": fields}
        properties[key]["additionalProperties"] = False
    for key, cls in gateway.collect("kota_table_lists"):
        properties[key] = {"type": "array", "items": {**json_schema(cls), "additionalProperties": False}}
    return {"type": "object", "properties": properties}
