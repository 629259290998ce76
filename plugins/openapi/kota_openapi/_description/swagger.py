"""Swagger 2.0 in the terms of OpenAPI 3."""

from kota_core import JSON
from kota_openapi._description.documents import listed, table

_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def servers_of(root: JSON) -> list[str]:
    path = "/" + str(root.get("basePath") or "").lstrip("/")
    if not root.get("host"):
        return [path]
    schemes = [each for each in ("https", "http") if each in listed(root.get("schemes"))] or ["https", "http"]
    return [f"{scheme}://{root['host']}{path}" for scheme in schemes]


def upgraded(root: JSON, operation: JSON, parameters: list[JSON]) -> tuple[list[JSON], JSON]:
    """The parameters, and the request's body."""
    consumes = [str(each) for each in listed(operation.get("consumes", root.get("consumes")))]
    plain = [each | _style(each) | {"schema": table(each.get("schema")) or each} for each in parameters]
    body: JSON = {}
    if fields := [each for each in plain if each["in"] == "formData"]:
        has_file = any(each.get("type") == "file" for each in fields)
        media = _MULTIPART if has_file or (_MULTIPART in consumes and _FORM not in consumes) else _FORM
        required = [each["name"] for each in fields if each.get("required")]
        schema = {"properties": {each["name"]: each["schema"] for each in fields}, "required": required}
        content = {"schema": schema, "encoding": {each["name"]: _style(each) for each in fields}}
        body = {"required": bool(required), "content": {media: content}}
    for each in (each for each in parameters if each["in"] == "body"):
        body = each | {"content": {media: {"schema": each.get("schema")} for media in consumes or ["application/json"]}}
    return [each for each in plain if each["in"] not in ("body", "formData")], body


def _style(parameter: JSON) -> JSON:
    form = str(parameter.get("collectionFormat"))
    return {"explode": form == "multi"} | ({"style": _STYLES[form]} if form in _STYLES else {})
