"""A tool's arguments as a request. No argument can choose the host or the route, or set what the entry sets."""

import re
from collections import defaultdict
from typing import Any
from urllib.parse import quote, unquote, urljoin

from attrs import define

from kota_core import JSON, ToolError, did_you_mean, encode_json
from kota_openapi._calling import bodies
from kota_openapi._calling.styles import as_text, escaped, escaping, joined, pairs
from kota_openapi._description.loading import Loaded
from kota_openapi._description.routes import ANY_STEPS, VARIABLE

_WITH_A_BODY = ("POST", "PUT", "PATCH", "QUERY")


@define
class Request:
    """Still without credentials."""

    method: str
    url: str
    headers: dict[str, str]
    content: bytes | None = None


class Requests:
    def __init__(self, loaded: Loaded, base_url: str) -> None:
        self._base_url = base_url
        self._fixed = frozenset(loaded.facts["fixed"])
        self._routes: dict[tuple[str, int | None], list[JSON]] = defaultdict(list)
        """By method and number of steps, which is None where it varies."""
        for operation in loaded.operations.values():
            steps = operation["steps"]
            self._routes[operation["method"], None if ANY_STEPS in "/".join(steps) else len(steps)].append(operation)

    def build(self, operation: JSON, arguments: JSON) -> Request:
        """Raises `ToolError`."""
        _check_names(operation, arguments)
        in_path, headers = {}, {"accept": operation["accept"]}
        listed: dict[str, list[str]] = {"query": [], "cookie": []}
        for_body: dict[str, JSON] = {"field": {}, "body": {}, "media": {}}
        for argument, value in arguments.items():
            place = operation["places"].get(argument) or {"in": "field", "name": argument}
            where, name = place["in"], place["name"]
            if where in for_body:
                for_body[where][name] = value
            elif value is not None:
                value = encode_json(value).decode() if place.get("json") else value
                if where == "path":
                    in_path[name] = _in_path(operation["path"], argument, value, place)
                elif where == "header":
                    headers[name] = _header(argument, joined(name, value, place, as_text))
                else:
                    listed["cookie" if where == "cookie" else "query"] += self._pairs(argument, value, place)
        if listed["cookie"]:
            headers["cookie"] = "; ".join(listed["cookie"])
        path, _, own_query = VARIABLE.sub(lambda found: in_path[found[1]], operation["path"]).partition("?")
        self._check_route(operation, path, in_path)
        base = urljoin(self._base_url, operation["base_path"] or "").rstrip("/")
        query = "&".join(filter(None, [own_query, *listed["query"]]))
        url = base + quote(path, safe="/%:@!$&'()*+,;=") + (f"?{query}" if query else "")
        request = Request(operation["method"], url, headers)
        if operation["body"] and (body := _body(operation, for_body)):
            headers["content-type"], request.content = body
        return request

    def _pairs(self, argument: str, value: Any, place: JSON) -> list[str]:
        where = "cookie" if place["in"] == "cookie" else "query"
        if "form" in place:
            written = list(bodies.form_pairs(place["form"], value))
        elif place["in"] == "querystring":
            return [escaped(value)]
        else:
            written = pairs(place["name"], value, place, _in_cookie if place["style"] == "cookie" else escaping(place))
        for name, _ in written:
            if f"{where}:{name.lower()}" in self._fixed:
                raise ToolError(f"{argument}: {name} comes from the config, and cannot be given.")
        return [f"{quote(name, safe='$')}={text}" for name, text in written]

    def _check_route(self, operation: JSON, path: str, values: dict[str, str]) -> None:
        """Many servers decode a path before they route it, so escaping is not enough."""
        for name, text in values.items():
            steps = [step.partition(";")[0] for step in re.split(r"[/\\]", unquote(unquote(text)))]
            if not text.strip(".") or {".", ".."} & set(steps) or not unquote(text).strip("/"):
                raise ToolError(f"{name}: cannot be empty, or have . or .. as a step, since it is part of the path.")
        steps, method = [step for step in unquote(path).split("/") if step], operation["method"]
        for other in [*self._routes[method, len(steps)], *self._routes[method, None]] if values else ():
            if _exactness(other["steps"]) > _exactness(operation["steps"]) and _fits(steps, other["steps"]):
                raise ToolError(f"These arguments make the path of another operation. Use {other['tool']['name']}.")


def _in_path(route: str, argument: str, value: Any, place: JSON) -> str:
    text = joined(place["name"], value, place, escaping(place))
    if not (shape := place["shape"]):
        return text
    if shape != ANY_STEPS and not _fits(text.split("/"), shape.split("/")):
        raise ToolError(f"{argument}: expected the form {shape}, where * is a name.")
    return text.lstrip("/") if f"/{{{place['name']}}}" in route else text  # Azure's ids begin with a slash


def _in_cookie(value: Any) -> str:
    return quote(as_text(value), safe="!#$%&'()*+/:<=>?@[]^`{|}")


def _body(operation: JSON, given: dict[str, JSON]) -> tuple[str, bytes] | None:
    body, fields, media = operation["body"], given["field"], given["media"].get("contentType")
    ways, is_spread = body["ways"], body.get("is_spread", False)
    if "body" in given["body"] and not (is_spread and given["body"]["body"] is None):
        if fields:
            raise ToolError(f"body: takes the place of {', '.join(fields)}. Give one or the other.")
        value = given["body"]["body"]
        return bodies.encoded(bodies.chosen_way(ways, value, media), value)
    # Many services want {} for a body whose fields are all optional, though they call the body optional too.
    may_be_empty = operation["method"] in _WITH_A_BODY and not ways[0]["needs_fields"]
    if is_spread and (fields or body["required"] or may_be_empty):
        return bodies.encoded(ways[0] if media is None else bodies.chosen_way(ways, fields, media), fields)
    return None


def _exactness(template: list[str]) -> tuple[int, int]:
    """A server prefers the route with more fixed steps, and then one with a fixed ending such as :cancel."""
    return sum("*" not in step for step in template), sum(step.strip("*").startswith(":") for step in template)


def _fits(steps: list[str], template: list[str]) -> bool:
    reached = {0}
    for part in template:
        start, is_open, end = part.partition("*")[0], "*" in part, part.rpartition("*")[2]
        begins = [at for at in reached if at < len(steps) and steps[at].startswith(start)]
        lasts = range(min(begins), len(steps)) if ANY_STEPS in part and begins else begins
        reached = {at + 1 for at in lasts if (steps[at].endswith(end) if is_open else steps[at] == part)}
    return len(steps) in reached


def _check_names(operation: JSON, arguments: JSON) -> None:
    places = operation["places"]
    for name in () if operation["body"] and operation["body"]["open"] else arguments.keys() - places.keys():
        hint = did_you_mean(name, places) or f" The arguments are: {', '.join(places) or 'none'}."
        raise ToolError(f"{name}: unknown argument.{hint}")
    for name in operation["tool"]["inputSchema"].get("required", ()):
        if name not in arguments or (arguments[name] is None and places[name]["in"] not in ("field", "body")):
            raise ToolError(f"{name}: is required.")


def _header(argument: str, text: str) -> str:
    if not text.replace("\t", " ").isprintable():
        raise ToolError(f"{argument}: is sent as a header, so it cannot have a line break or a control character.")
    return text.strip()
