"""Each operation of a description as a tool, and what is needed to call it."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from kota_core import JSON
from kota_openapi._description import swagger
from kota_openapi._description.arguments import Arguments
from kota_openapi._description.documents import Documents, listed, table
from kota_openapi._description.routes import VARIABLE, shape_of, steps_of, unmarked
from kota_openapi._description.schemas import Schemas, shortened
from kota_openapi._description.sources import Unusable

_METHODS = ("get", "put", "post", "delete", "patch", "head", "options", "query")
# TRACE would show the model the request's credentials, and CONNECT names no resource.
_USABLE_METHOD = re.compile(r"(?!(trace|track|connect)$)[a-z][a-z0-9_-]*", re.I | re.A)
_MEDIA = re.compile(r"[\w.+-]+/[\w.+-]+", re.A)
# A description can be wrong in any way, and that must cost only the operation.
_FAULTS = (Unusable, TypeError, ValueError, AttributeError, LookupError, RecursionError)


class Description:
    def __init__(self, documents: Documents, fixed: list[str]) -> None:
        self._documents, self._root, self._schemas = documents, documents.root, Schemas(documents)
        root, self._is_swagger = documents.root, "swagger" in documents.root
        if not re.match(r"[23](\.|$)", str(root.get("openapi", root.get("swagger")))):
            raise Unusable('it is no description: it has no "openapi": "3.x" or "swagger": "2.0"')
        self.warnings: list[str] = []
        self.servers = swagger.servers_of(root) if self._is_swagger else _servers(root) or ["/"]
        schemes = table(root.get("securityDefinitions") or table(root.get("components")).get("securitySchemes"))
        self._schemes = [documents.resolve(each) for each in schemes.values()]
        keys = [
            (each.get("in"), str(each.get("name")).lower()) for each in self._schemes if each.get("type") == "apiKey"
        ]
        self.keys = [f"{at}:{name.replace('_', '-') if at == 'header' else name}" for at, name in keys]
        self.fixed = {*fixed, *self.keys}
        """The parameters that no argument may set."""

    def token_url(self) -> str | None:
        flows = (table(table(each.get("flows")).get("clientCredentials")) for each in self._schemes)
        older = (each for each in self._schemes if each.get("flow") == "application")
        return next((str(each["tokenUrl"]) for each in (*flows, *older) if each.get("tokenUrl")), None)

    def operations(self) -> list[JSON]:
        found = list(self._found())
        wanted = [
            shortened(operation.get("operationId"), 200) or _name(method, path) for method, path, _, operation in found
        ]
        uses = Counter(wanted)
        usable = []
        for name, (method, path, item, operation) in zip(wanted, found, strict=True):
            if uses[name] > 1:  # none keeps the name, so that a new order cannot turn a rule on another operation
                name += "_" + hashlib.sha256(f"{method.lower()} {path}".encode()).hexdigest()[:6]
            try:
                usable.append(self._operation(name, method, path, item, operation))
            except _FAULTS as error:
                self._leave_out(f"{method} {path}", error)
        # Whoever must send If-Match needs the ETag, which descriptions seldom declare.
        guarded = {
            each["path"] for each in usable for at in each["places"].values() if at["name"].lower() == "if-match"
        }
        for each in usable:
            each["headers"] = list(dict.fromkeys(each["headers"] + ["ETag"] * (each["path"] in guarded)))
        return usable

    def _leave_out(self, what: str, error: Exception) -> None:
        reason = error if isinstance(error, Unusable) else f"it is malformed ({error})"
        self.warnings.append(shortened(f"{what} is left out: {reason}.", 500))

    def _found(self) -> Iterator[tuple[str, str, JSON, JSON]]:
        for path, node in table(self._root.get("paths")).items():
            try:
                item = {} if path.startswith("x-") else self._documents.resolve(node)
                fixed = {method.upper(): item[method] for method in _METHODS if method in item}
                for method, operation in (fixed | table(item.get("additionalOperations"))).items():
                    yield method, path, item, self._documents.resolve(operation)
            except _FAULTS as error:
                self._leave_out(path, error)

    def _operation(self, name: str, method: str, path: str, item: JSON, operation: JSON) -> JSON:
        route = path.partition("#")[0]  # a way to describe one route twice
        if not route.startswith("/") or {".", ".."} & set(route.split("/")):
            raise Unusable("its path does not stay under the API's address")
        if not _USABLE_METHOD.fullmatch(method):
            raise Unusable("KOTA does not send that method")
        route, parameters = self._parameters(route, item, operation)
        shapes = {each["name"]: each["shape"] for each in parameters if each.get("shape")}
        if self._is_swagger:
            parameters, body = swagger.upgraded(self._root, operation, parameters)
        else:
            body = self._documents.resolve(operation.get("requestBody"))
        arguments = Arguments(self._schemas, self.fixed)
        arguments.add(parameters, body, method)
        responses = {code: self._response(each) for code, each in table(operation.get("responses")).items()}
        texts = dict.fromkeys(shortened(operation.get(key), 800) for key in ("summary", "description"))
        lines = ["Deprecated." if operation.get("deprecated") is True else "", *texts, f"{method} {route}"]
        hints = {"readOnlyHint": method in ("GET", "HEAD", "OPTIONS", "QUERY")}
        hints |= {"idempotentHint": True} if method in ("PUT", "DELETE") else {}
        tool = {"name": name, "description": "\n".join(filter(None, lines)), "annotations": hints}
        return {
            "tool": tool | {"inputSchema": arguments.input_schema()},
            "method": method,
            "path": route,
            "steps": steps_of(route, shapes),
            "base_path": self._own_base_path(_servers(operation) or _servers(item)),
            "places": arguments.places,
            "body": arguments.body,
            "accept": self._accept(operation, responses),
            "headers": [name for each in responses.values() for name in table(each.get("headers"))],
        }

    def _parameters(self, route: str, item: JSON, operation: JSON) -> tuple[str, list[JSON]]:
        """With the route, whose variables are now just the parameters' names."""
        given = [self._documents.resolve(each) for own in (item, operation) for each in listed(own.get("parameters"))]
        if not all(isinstance(each.get(key), str) for each in given for key in ("name", "in")):
            raise Unusable('one of its parameters lacks "name" or "in"')
        route, marked = unmarked(route, {each["name"] for each in given})
        in_route = VARIABLE.findall(route)
        found: dict[tuple[str, str], JSON] = {}
        for each in [*({"in": "path", "name": name, "type": "string"} for name in in_route), *given]:
            place, name = each["in"].strip().lower().replace("formdata", "formData"), each["name"]
            if place != "path" or name in in_route:
                found[place, name] = each | {"in": place}
                found[place, name]["shape"] = shape_of(each, marked.get(name)) if place == "path" else None
        return route, list(found.values())

    def _response(self, node: Any) -> JSON:
        try:
            return self._documents.resolve(node)
        except Unusable:  # the operation can be called without it
            return {}

    def _own_base_path(self, servers: list[str]) -> str | None:
        if not servers or set(servers) & set(self.servers):
            return None
        hosts = {"", *(urlsplit(each).netloc for each in self.servers)}
        for server in (server for server in map(urlsplit, servers) if server.netloc in hosts):
            return "/" + server.path.lstrip("/")
        raise Unusable(f"it is on another host, {servers[0]}")

    def _accept(self, operation: JSON, responses: dict[str, JSON]) -> str:
        offered = listed(operation.get("produces", self._root.get("produces")))
        for status, response in responses.items():
            is_success = status.startswith("2") or list(responses) == ["default"]
            offered = offered + list(table(response.get("content")) if is_success else ())
        usable = [media for each in offered if _MEDIA.fullmatch(media := str(each).partition(";")[0].strip())]
        liked = [each for each in usable if each.endswith(("/json", "+json"))] or usable or ["application/json"]
        return f"{liked[0]}, */*;q=0.8"


def _servers(holder: JSON) -> list[str]:
    def address(server: Any) -> str:
        defaults = {name: str(table(each).get("default", "")) for name, each in table(server.get("variables")).items()}
        return VARIABLE.sub(lambda found: defaults.get(found[1], found[0]), str(server["url"]))

    return [address(server) for server in listed(holder.get("servers")) if table(server).get("url")]


def _name(method: str, path: str) -> str:
    """As `get_pets_by_id`."""
    return "_".join([method.lower(), *re.findall(r"[A-Za-z0-9]+", VARIABLE.sub(r"by_\1", path))])
