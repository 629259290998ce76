"""An operation's parameters and body as the arguments of a tool, and where each goes in the request."""

import re
from collections.abc import Collection
from typing import Any

from kota_core import JSON
from kota_openapi._description.documents import listed, table
from kota_openapi._description.media import FILE, TEXT, Way, kind_of, style_of, way_of, ways_of
from kota_openapi._description.routes import keeps_reserved
from kota_openapi._description.schemas import Schemas, branches_of, types_of
from kota_openapi._description.sources import Unusable

_MOST_ARGUMENTS = 500
_DEFAULT_STYLES = {"path": "simple", "header": "simple", "query": "form", "querystring": "form", "cookie": "form"}
# These sign in, frame the request, or have a server or a proxy take it for another.
_OWN_HEADER = re.compile(
    r"(proxy-)?authorization|cookie|host|content-(type|length)|transfer-encoding|connection|upgrade|te|expect|accept"
    r"|forwarded|x-forwarded-.*|x-(original|rewrite)-ur[il]|x-(http-)?method(-override)?"
)


class Arguments:
    def __init__(self, schemas: Schemas, fixed: Collection[str]) -> None:
        self._schemas = schemas
        self._fixed = fixed
        self._nodes: JSON = {}
        self._required: list[str] = []
        self.places: dict[str, JSON] = {}
        """For each argument: `in`, `name`, and how it is written."""
        self.body: JSON | None = None

    def add(self, parameters: list[JSON], body: JSON, method: str) -> None:
        shown = [each for each in parameters if not self._is_hidden(each)]
        ways = ways_of(self._schemas, table(body.get("content")), method)
        fields = self._fields(ways[0].schema) if ways else None
        if ways:
            self.body = {"ways": [way.how for way in ways], "required": body.get("required") is True, "open": False}
        if ways and (fields is None or {each["name"] for each in shown} & fields.keys()):
            self._add_whole_body(ways, body, body.get("required") is True)
            fields = None
        for parameter in sorted(shown, key=lambda each: each["in"] != "path"):
            self._add_parameter(parameter)
        if self.body and fields is not None:
            schema = self._schemas.flat(ways[0].schema)
            others = [way for way in ways if way.schema != ways[0].schema]
            required = listed(schema.get("required")) if self.body["required"] and not others else []
            self.body |= {"open": schema.get("additionalProperties", False) is not False, "is_spread": True}
            for name, node in fields.items():
                self._put({"in": "field", "name": name}, node, name in required)
            if others:
                self._add_whole_body(others, {"description": "Another kind of body, in place of its fields."}, False)
        if len(ways) > 1:
            choice = {"type": "string", "enum": list(dict.fromkeys(way.how["media"] for way in ways))}
            choice["description"] = "How the body is sent. By default, as the first of these that suits it."
            self._put({"in": "media", "name": "contentType"}, choice, False)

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
        where, node = parameter["in"], parameter.get("schema", TEXT)
        if where not in _DEFAULT_STYLES:
            raise Unusable(f"its parameter {parameter['name']} is in {where!r}, which is no part of a request")
        place = {"in": where, "name": parameter["name"], **style_of(parameter, _DEFAULT_STYLES[where])}
        place |= {"reserved": keeps_reserved(parameter), "shape": parameter.get("shape")}
        for media, content in list(table(parameter.get("content")).items())[:1]:
            described = self._schemas.flat(content)
            node, place["json"] = described.get("schema"), kind_of(media) == "json"
            if where == "querystring" and kind_of(media) == "form":
                place["form"] = way_of(self._schemas, media, described).how
        self._put(place, _described(node, parameter), where == "path" or parameter.get("required") is True)

    def _fields(self, node: Any) -> JSON | None:
        """The body's properties, if they tell all of it."""
        schema = self._schemas.flat(node)
        own = table(schema.get("properties")).keys()
        adds_more = any(table(self._schemas.flat(each).get("properties")).keys() - own for each in branches_of(schema))
        is_plain = "object" in types_of(schema) and 0 < len(own) <= _MOST_ARGUMENTS // 2 and not adds_more
        return self._schemas.writable(schema) if is_plain else None

    def _add_whole_body(self, ways: list[Way], holder: JSON, required: bool) -> None:
        nodes = [way.schema for at, way in enumerate(ways) if way.schema not in [each.schema for each in ways[:at]]]
        node = nodes[0] if len(nodes) == 1 else {"anyOf": nodes}
        self._put({"in": "body", "name": "body"}, node if node is FILE else _described(node, holder), required)


def _described(node: Any, holder: JSON) -> Any:
    return {"allOf": [node], "description": holder["description"]} if holder.get("description") else node
