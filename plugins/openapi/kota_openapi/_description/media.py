"""The media types in which an operation takes its body."""

import re
from typing import Any

from attrs import frozen

from kota_core import JSON
from kota_openapi._description.documents import listed, table
from kota_openapi._description.schemas import Schemas, branches_of, types_of

TEXT = {"type": "string"}
FILE: JSON = {
    "description": "A file's content: its text, or an object with filename and either text or base64. Not a path.",
    "anyOf": [TEXT, {"properties": dict.fromkeys(("filename", "text", "base64", "contentType"), TEXT)}],
}
_KINDS = {"json": r".*[/+]json", "form": "application/x-www-form-urlencoded", "multipart": "multipart/form-data"}
_JSON_PATCH = "application/json-patch+json"
_PATCH_STEP = {"properties": {"op": TEXT, "path": TEXT, "from": TEXT, "value": {}}, "required": ["op", "path"]}


@frozen
class Way:
    """One way to send a body."""

    how: JSON
    """`kind` and `media`, and for a form its `encoding` and `files`. `takes` has the JSON types that it suits."""
    schema: Any
    """With files as a model can write them."""


def kind_of(media: str) -> str:
    plain = media.partition(";")[0].strip().lower()
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, plain)), "raw")


def style_of(node: JSON, default: str) -> JSON:
    style = str(node.get("style", default))
    return {"style": style, "explode": node.get("explode", style in ("form", "cookie")) is True}


def ways_of(schemas: Schemas, content: JSON, method: str) -> list[Way]:
    """The one that suits a model best comes first. Another is left out if it only spells the same thing otherwise."""

    def rank(media: str) -> tuple[int, bool, bool]:
        return [*_KINDS, "raw"].index(kind_of(media)), media != "application/json", media == _JSON_PATCH

    # ASP.NET lists JSON Patch beside plain JSON for every body, and reads them alike.
    patches_differ = method == "PATCH" and "application/json" not in content
    ways: list[Way] = []
    seen = []
    for media in sorted(content, key=rank):
        described = schemas.flat(content[media])
        schema = schemas.flat(described.get("schema"))
        is_a_patch = "patch" in media and (patches_differ or (method == "PATCH" and media != _JSON_PATCH))
        is_a_file = media.startswith(("image/", "audio/", "video/"))
        if not ways or is_a_patch or is_a_file or (schema and schema not in seen):
            if media == _JSON_PATCH and ways and "array" not in types_of(schema):
                described = {"schema": {"type": "array", "items": _PATCH_STEP}}
            ways.append(way_of(schemas, media, described))
            seen.append(schema)
    return ways


def way_of(schemas: Schemas, media: str, described: JSON) -> Way:
    kind, node = kind_of(media), described.get("schema")
    types = types_of(schema := schemas.flat(node))
    is_structured = types in (["object"], ["array"])
    if "*" in media:
        is_json = kind == "json" or (media.endswith("/*") and is_structured)
        kind, media = ("json", "application/json") if is_json else ("raw", "application/octet-stream")
    elif "yaml" in media and is_structured:  # JSON is YAML too
        kind, node = "yaml", {"anyOf": [node, TEXT]}
    how: JSON = {"kind": kind, "media": media, "takes": types, "encoding": {}}
    for name, each in table(described.get("encoding")).items():
        if table(each).keys() & {"style", "explode", "allowReserved"}:  # these overrule contentType
            how["encoding"][name] = style_of(each, "form") | {"reserved": each.get("allowReserved") is True}
        else:
            how["encoding"][name] = {"media": table(each).get("contentType")}
    if kind == "raw":
        node = FILE if _is_file(schemas, node) or not re.search("^text/|xml|yaml|json", media) else TEXT
        how["takes"] = ["string", "object"] if node is FILE else ["string"]
    elif kind == "multipart":
        files = {name: file for name, each in schemas.writable(schema).items() if (file := _file(schemas, each))}
        how["files"] = list(files)
        node = schema | {"properties": table(schema.get("properties")) | files}
    how["fields"] = list(table(schemas.flat(node).get("properties"))) or (["text", "base64"] if node is FILE else [])
    how["needs_fields"] = bool(listed(schema.get("required")))
    return Way(how, node)


def _is_file(schemas: Schemas, node: Any) -> bool:
    schema = schemas.flat(node)
    is_raw = "contentMediaType" in schema and not {"contentEncoding", "contentSchema"} & schema.keys()
    return schema.get("type") == "file" or schema.get("format") == "binary" or is_raw


def _file(schemas: Schemas, node: Any) -> JSON | None:
    schema = schemas.flat(node)
    for each in (schema, *map(schemas.flat, branches_of(schema))):
        if _is_file(schemas, each):
            return FILE
        if _is_file(schemas, each.get("items")):
            return {"type": "array", "items": FILE}
    return None
