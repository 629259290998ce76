"""An operation's parameters and body as the arguments of a tool, and where each goes in the request."""

import re
from collections.abc import Collection
from typing import Any

from kota_core import JSON
from kota_openapi._description.documents import listed, table
from kota_openapi._description.schemas import Schemas, branches_of, types_of
from kota_openapi._description.sources import Unusable

_MOST_ARGUMENTS = 500
_DEFAULT_STYLES = {"path": "simple", "header": "simple", "query": "form", "cookie": "form"}
# These sign in, frame the request, or have a server or a proxy take it for another.
_OWN_HEADER = re.compile(
    r"(proxy-)?authorization|cookie|host|content-(type|length)|transfer-encoding|connection|upgrade|te|expect|accept"
    r"|forwarded|x-forwarded-.*|x-(original|rewrite)-ur[il]|x-(http-)?method(-override)?"
)
_KINDS = {"json": r".*[/+]json", "form": "application/x-www-form-urlencoded", "multipart": "multipart/form-data"}
_TEXT = {"type": "string"}
_FILE: JSON = {
    "description": "A file's content: its text, or an object with filename and either text or base64. Not a path.",
    "anyOf": [_TEXT, {"properties": dict.fromkeys(("filename", "text", "base64", "contentType"), _TEXT)}],
}


class Arguments:
    def __init__(self, schemas: Schemas, fixed: Collection[str]) -> None:
        self._schemas = schemas
        self._fixed = fixed
        self._nodes: JSON = {}
        self._required: list[str] = []
        self.places: dict[str, JSON] = {}
        """For each argument: `in`, `name`, and how it is written."""
        self.body: JSON | None = None

    def add(self, parameters: list[JSON], body: JSON) -> None:
        shown = [each for each in parameters if not self._is_hidden(each)]
        whole = self._choose_body(body)
        fields = self._fields(whole) if whole else None
        if whole and (fields is None or {each["name"] for each in shown} & fields.keys()):
            self._add_whole_body(whole, body)
            fields = None
        for parameter in sorted(shown, key=lambda each: each["in"] != "path"):
            self._add_parameter(parameter)
        if self.body and whole and fields is not None:
            schema = self._schemas.flat(whole["schema"])
            required = listed(schema.get("required")) if self.body["required"] else []
            self.body["open"] = schema.get("additionalProperties", False) is not False
            for name, node in fields.items():
                self._put({"in": "field", "name": name}, node, name in required)

    def input_schema(self) -> JSON:
        if len(self._nodes) > _MOST_ARGUMENTS:
            raise Unusable(f"it has more than {_MOST_ARGUMENTS} arguments")
        schema = {"type": "object", "properties": self._schemas.inlined(self._nodes)}
        return schema | {"required": self._required} if self._required else schema

    def _is_hidden(self, parameter: JSON) -> bool:
        place, name = parameter["in"], parameter["name"].lower()
        if place == "header":
            name = name.replace("_", "-")  # many servers take the one for the other
        return f"{place}:{name}" in self._fixed or (place == "header" and bool(_OWN_HEADER.fullmatch(name)))

    def _put(self, place: JSON, node: Any, required: bool) -> None:
        """Providers allow only these characters in the name of an argument."""
        plain = name = place["name"]
        if not re.fullmatch(r"[\w.-]{1,64}", name, re.A):
            plain = name = re.sub(r"[^\w.-]+", "_", name, flags=re.A).strip("_")[:52] or "value"
        number = 1
        while name in self.places:
            name, number = f"{plain[:52]}_{place['in']}{number if number > 1 else ''}", number + 1
        self.places[name], self._nodes[name] = place, node
        self._required += [name] if required else []

    def _add_parameter(self, parameter: JSON) -> None:
        if (where := parameter["in"]) not in _DEFAULT_STYLES:
            raise Unusable(f"its parameter {parameter['name']} is in {where!r}, which is no part of a request")
        place = {"in": where, "name": parameter["name"], **_style(parameter, _DEFAULT_STYLES[where])}
        node = parameter.get("schema", _TEXT)
        for media, content in list(table(parameter.get("content")).items())[:1]:
            node, place["json"] = table(content).get("schema"), _kind(media) == "json"
        self._put(place, _described(node, parameter), where == "path" or parameter.get("required") is True)

    def _choose_body(self, body: JSON) -> JSON | None:
        """The media type that suits a model best. Gives its schema, with files as a model can write them."""
        if not (content := table(body.get("content"))):
            return None
        media = min(content, key=lambda media: ([*_KINDS, "raw"].index(_kind(media)), media != "application/json"))
        kind, node = _kind(media), table(content[media]).get("schema")
        schema, encoding = self._schemas.flat(node), table(table(content[media]).get("encoding"))
        if "*" in media:
            is_json = kind == "json" or (media.endswith("/*") and types_of(schema) in (["object"], ["array"]))
            kind, media = ("json", "application/json") if is_json else ("raw", "application/octet-stream")
        self.body = {"kind": kind, "media": media, "required": body.get("required") is True, "open": False}
        self.body["encoding"] = {
            name: _style(table(each), "form") | {"media": table(each).get("contentType")}
            for name, each in encoding.items()
        }
        if kind == "raw":
            node = _FILE if self._is_file(node) or not re.search("^text/|xml|yaml|json", media) else _TEXT
        elif kind == "multipart":
            files = {name: file for name, each in self._schemas.writable(schema).items() if (file := self._file(each))}
            self.body["files"] = list(files)
            node = schema | {"properties": table(schema.get("properties")) | files}
        return {"schema": node}

    def _is_file(self, node: Any) -> bool:
        schema = self._schemas.flat(node)
        is_raw = "contentMediaType" in schema and not {"contentEncoding", "contentSchema"} & schema.keys()
        return schema.get("type") == "file" or schema.get("format") == "binary" or is_raw

    def _file(self, node: Any) -> JSON | None:
        schema = self._schemas.flat(node)
        for each in (schema, *map(self._schemas.flat, branches_of(schema))):
            if self._is_file(each):
                return _FILE
            if self._is_file(each.get("items")):
                return {"type": "array", "items": _FILE}
        return None

    def _fields(self, whole: JSON) -> JSON | None:
        """The body's properties, if they tell all of it."""
        schema = self._schemas.flat(whole["schema"])
        own = table(schema.get("properties")).keys()
        adds_more = any(table(self._schemas.flat(each).get("properties")).keys() - own for each in branches_of(schema))
        is_plain = "object" in types_of(schema) and 0 < len(own) <= _MOST_ARGUMENTS // 2 and not adds_more
        return self._schemas.writable(schema) if is_plain else None

    def _add_whole_body(self, whole: JSON, body: JSON) -> None:
        node = whole["schema"] if whole["schema"] is _FILE else _described(whole["schema"], body)
        self._put({"in": "body", "name": "body"}, node, body.get("required") is True)


def _kind(media: str) -> str:
    plain = media.partition(";")[0].strip().lower()
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, plain)), "raw")


def _style(node: JSON, default: str) -> JSON:
    style = str(node.get("style", default))
    return {"style": style, "explode": node.get("explode", style == "form") is True}


def _described(node: Any, holder: JSON) -> Any:
    return {"allOf": [node], "description": holder["description"]} if holder.get("description") else node
