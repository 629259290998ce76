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
from kota_openapi._description.schemas import Schemas, shortened
from kota_openapi._description.sources import Unusable

_METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
_VARIABLE = re.compile(r"\{([^{}]+)\}")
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

    def operations(self) -> Iterator[JSON]:
        found = list(self._found())
        wanted = [
            shortened(operation.get("operationId"), 200) or _name(method, path) for method, path, _, operation in found
        ]
        uses = Counter(wanted)
        for name, (method, path, item, operation) in zip(wanted, found, strict=True):
            if uses[name] > 1:  # none keeps the name, so that a new order cannot turn a rule on another operation
                name += "_" + hashlib.sha256(f"{method} {path}".encode()).hexdigest()[:6]
            try:
                yield self._operation(name, method, path, item, operation)
            except _FAULTS as error:
                self._leave_out(f"{method.upper()} {path}", error)

    def _leave_out(self, what: str, error: Exception) -> None:
        reason = error if isinstance(error, Unusable) else f"it is malformed ({error})"
        self.warnings.append(shortened(f"{what} is left out: {reason}.", 500))

    def _found(self) -> Iterator[tuple[str, str, JSON, JSON]]:
        for path, node in table(self._root.get("paths")).items():
            try:
                item = {} if path.startswith("x-") else self._documents.resolve(node)
                for method in (method for method in _METHODS if method in item):
                    yield method, path, item, self._documents.resolve(item[method])
            except _FAULTS as error:
                self._leave_out(path, error)

    def _operation(self, name: str, method: str, path: str, item: JSON, operation: JSON) -> JSON:
        route = path.partition("#")[0]  # a way to describe one route twice
        if not route.startswith("/") or {".", ".."} & set(route.split("/")):
            raise Unusable("its path does not stay under the API's address")
        parameters = self._parameters(route, item, operation)
        if self._is_swagger:
            parameters, body = swagger.upgraded(self._root, operation, parameters)
        else:
            body = self._documents.resolve(operation.get("requestBody"))
        arguments = Arguments(self._schemas, self.fixed)
        arguments.add(parameters, body)
        texts = dict.fromkeys(shortened(operation.get(key), 800) for key in ("summary", "description"))
        lines = ["Deprecated." if operation.get("deprecated") is True else "", *texts, f"{method.upper()} {route}"]
        hints = {"readOnlyHint": method in ("get", "head", "options")}
        hints |= {"idempotentHint": True} if method in ("put", "delete") else {}
        tool = {"name": name, "description": "\n".join(filter(None, lines)), "annotations": hints}
        return {
            "tool": tool | {"inputSchema": arguments.input_schema()},
            "method": method.upper(),
            "path": route,
            "base_path": self._own_base_path(_servers(operation) or _servers(item)),
            "places": arguments.places,
            "body": arguments.body,
            "accept": self._accept(operation),
        }

    def _parameters(self, route: str, item: JSON, operation: JSON) -> list[JSON]:
        in_route = _VARIABLE.findall(route)
        found = {("path", name): {"in": "path", "name": name, "type": "string"} for name in in_route}
        for each in map(self._documents.resolve, listed(item.get("parameters")) + listed(operation.get("parameters"))):
            if not isinstance(each.get("name"), str) or not isinstance(each.get("in"), str):
                raise Unusable('one of its parameters lacks "name" or "in"')
            place = each["in"].strip().lower().replace("formdata", "formData")
            if place != "path" or each["name"] in in_route:
                found[place, each["name"]] = each | {"in": place}
        return list(found.values())

    def _own_base_path(self, servers: list[str]) -> str | None:
        if not servers or set(servers) & set(self.servers):
            return None
        hosts = {"", *(urlsplit(each).netloc for each in self.servers)}
        for server in (server for server in map(urlsplit, servers) if server.netloc in hosts):
            return "/" + server.path.lstrip("/")
        raise Unusable(f"it is on another host, {servers[0]}")

    def _accept(self, operation: JSON) -> str:
        offered = listed(operation.get("produces", self._root.get("produces")))
        for status, response in table(operation.get("responses")).items():
            offered = offered + list(table(table(response).get("content")) if status.startswith("2") else ())
        liked = (each for each in map(str, offered) if re.fullmatch(r"[\w.+-]+/([\w.-]+\+)?json", each, re.A))
        return f"{next(liked, 'application/json')}, */*;q=0.8"


def _servers(holder: JSON) -> list[str]:
    def address(server: Any) -> str:
        defaults = {name: str(table(each).get("default", "")) for name, each in table(server.get("variables")).items()}
        return _VARIABLE.sub(lambda found: defaults.get(found[1], found[0]), str(server["url"]))

    return [address(server) for server in listed(holder.get("servers")) if table(server).get("url")]


def _name(method: str, path: str) -> str:
    """As `get_pets_by_id`."""
    return "_".join([method, *re.findall(r"[A-Za-z0-9]+", _VARIABLE.sub(r"by_\1", path))])
