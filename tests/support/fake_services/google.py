"""Google's sign-in, and a check of every exchange against the discovery documents in Google's own client."""

import functools
import json
import re
from datetime import datetime
from importlib.metadata import distribution

from support.fake_services.server import FakeService

_TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}


@functools.cache
def discovery(name):
    path = f"googleapiclient/discovery_cache/documents/{name}.json"
    return json.loads(distribution("google-api-python-client").locate_file(path).read_text())


def _methods(node):
    yield from node.get("methods", {}).values()
    for resource in node.get("resources", {}).values():
        yield from _methods(resource)


class FakeGoogle(FakeService):
    document = None
    rotates = False

    def settings(self):
        return {"google": self.app_settings(), self.key: {"base_url": self.url + self.base_path}}

    def check(self, request, status, body):
        document = discovery(self.document)
        path = request.path.removeprefix("/" + document["servicePath"])
        (method,) = [
            method
            for method in _methods(document)
            if method["httpMethod"] == request.method and re.fullmatch(re.sub("{.*?}", "[^/]+", method["path"]), path)
        ]
        assert set(self.scope.split()) & set(method["scopes"]), f"no scope for {method['id']}"
        for name, values in request.lists.items():
            parameter = method["parameters"][name]
            assert parameter["location"] == "query" and (len(values) == 1 or parameter.get("repeated"))
            assert set(values) <= set(
                parameter.get("enum", ["true", "false"] if parameter["type"] == "boolean" else values)
            )
            assert parameter.get("format") != "date-time" or datetime.fromisoformat(values[0]).tzinfo
        assert ("request" in method) == (request.json is not None)
        if request.json is not None:
            self._fits(request.json, method["request"])
        if status == 200:
            self._fits(body, method["response"])

    def _fits(self, value, schema):
        schema = discovery(self.document)["schemas"][schema["$ref"]] if "$ref" in schema else schema
        if value is None:
            return
        assert type(value) is _TYPES[schema["type"]], (value, schema)
        assert schema.get("format") != "date-time" or datetime.fromisoformat(value).tzinfo
        for name, inner in value.items() if isinstance(value, dict) else ():
            self._fits(inner, schema["properties"][name])
        for inner in value if isinstance(value, list) else ():
            self._fits(inner, schema["items"])
