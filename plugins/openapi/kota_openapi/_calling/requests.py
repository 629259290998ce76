"""A tool's arguments as a request. No argument can choose the host or the route, or set what the entry sets."""

import re
from collections import defaultdict
from typing import Any
from urllib.parse import quote, unquote, urljoin

from attrs import define

from kota_core import JSON, ToolError, did_you_mean, encode_json
from kota_openapi._calling import bodies
from kota_openapi._calling.styles import as_text, escaped, joined, pairs
from kota_openapi._description.loading import Loaded

_VARIABLE = re.compile(r"\{([^{}]+)\}")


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
        self._routes: dict[tuple[str, int], list[JSON]] = defaultdict(list)
        for operation in loaded.operations.values():
            self._routes[operation["method"], len(_segments(operation["path"]))].append(operation)

    def build(self, operation: JSON, arguments: JSON) -> Request:
        """Raises `ToolError`."""
        _check_names(operation, arguments)
        in_path, headers, fields = {}, {"accept": operation["accept"]}, {}
        listed: dict[str, list[str]] = {"query": [], "cookie": []}
        for argument, value in arguments.items():
            place = operation["places"].get(argument) or {"in": "field", "name": argument}
            where, name = place["in"], place["name"]
            if where == "field":
                fields[name] = value
            elif where != "body" and value is not None:
                value = encode_json(value).decode() if place.get("json") else value
                if where == "path":
                    in_path[name] = joined(name, value, place, escaped)
                elif where == "header":
                    headers[name] = _header(argument, joined(name, value, place, as_text))
                else:
                    listed[where] += self._pairs(argument, value, place)
        if listed["cookie"]:
            headers["cookie"] = "; ".join(listed["cookie"])
        path, _, own_query = _VARIABLE.sub(lambda found: in_path[found[1]], operation["path"]).partition("?")
        self._check_route(operation, path, in_path)
        base = urljoin(self._base_url, operation["base_path"] or "").rstrip("/")
        query = "&".join(filter(None, [own_query, *listed["query"]]))
        url = base + quote(path, safe="/%:@!$&'()*+,;=") + (f"?{query}" if query else "")
        request = Request(operation["method"], url, headers)
        if body := operation["body"]:
            is_whole = operation["places"].get("body", {}).get("in") == "body"
            if "body" in arguments if is_whole else fields or body["required"]:
                headers["content-type"], request.content = bodies.encoded(
                    body, arguments["body"] if is_whole else fields
                )
        return request

    def _pairs(self, argument: str, value: Any, place: JSON) -> list[str]:
        written = pairs(place["name"], value, place)
        for name, _ in written:
            if f"{place['in']}:{name.lower()}" in self._fixed:
                raise ToolError(f"{argument}: {name} comes from the config, and cannot be given.")
        return [f"{quote(name, safe='$')}={text}" for name, text in written]

    def _check_route(self, operation: JSON, path: str, values: dict[str, str]) -> None:
        """Many servers decode a path before they route it, so escaping is not enough."""
        for name, text in values.items():
            steps = [step.partition(";")[0] for step in re.split(r"[/\\]", unquote(unquote(text)))]
            if not text.strip(".") or {".", ".."} & set(steps) or not unquote(text).strip("/"):
                raise ToolError(f"{name}: cannot be empty, or have . or .. as a step, since it is part of the path.")
        steps, own = _segments(unquote(path).replace("?", "%3F")), _segments(operation["path"])
        for other in self._routes[operation["method"], len(steps)] if values else ():
            theirs = _segments(other["path"])
            if _literals(theirs) > _literals(own) and all(map(_fits, steps, theirs)):
                raise ToolError(f"These arguments make the path of another operation. Use {other['tool']['name']}.")


def _segments(path: str) -> list[str]:
    return path.partition("?")[0].rstrip("/").split("/")


def _literals(template: list[str]) -> int:
    return sum("{" not in each for each in template)


def _fits(step: str, template: str) -> bool:
    if "{" not in template:
        return step == template
    return step.startswith(template.partition("{")[0]) and step.endswith(template.rpartition("}")[2])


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
