"""A check against an OpenAPI description that no package carries.

Save it as `<key>.yml` in a folder, and name that folder in `API_DESCRIPTIONS`. Without that, nothing is checked here.
"""

import functools
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema
import yaml

from support.fake_services.server import FakeService


@functools.cache
def _description(key):
    return _with_nulls(yaml.safe_load((Path(os.environ["API_DESCRIPTIONS"]) / f"{key}.yml").read_text()))


def _with_nulls(node):
    """OpenAPI's `nullable` in JSON Schema's terms."""
    if isinstance(node, list):
        return list(map(_with_nulls, node))
    if not isinstance(node, dict):
        return node
    node = {name: _with_nulls(inner) for name, inner in node.items()}
    return {"anyOf": [node, {"type": "null"}]} if node.get("nullable") is True else node


def _keys(value):
    if isinstance(value, dict):
        return set(value).union(*map(_keys, value.values()))
    return set().union(*map(_keys, value)) if isinstance(value, list) else set()


class DescribedService(FakeService):
    def check(self, request, status, body):
        if "API_DESCRIPTIONS" not in os.environ:
            return
        document = _description(self.key)

        def resolved(node):
            return functools.reduce(dict.get, node["$ref"].split("/")[1:], document) if "$ref" in node else node

        path = request.path.removeprefix(urlsplit(document["servers"][0]["url"]).path)
        found = [each for each in document["paths"] if re.fullmatch(re.sub("{.*?}", "[^/]+", each), path)]
        operation = document["paths"][min(found, key=lambda each: each.count("{"))][request.method.lower()]
        for scopes in (scopes for each in operation.get("security", ()) for scopes in each.values()):
            assert set(scopes) <= set(self.scope.split())
        parameters = {each["name"]: each for each in map(resolved, operation.get("parameters", ()))}
        for name, text in request.query.items():
            schema = parameters[name]["schema"]
            value = {"integer": int, "array": lambda text: text.split(",")}.get(schema["type"], str)(text)
            jsonschema.validate(value, schema)
        response = resolved(operation["responses"][str(status)])
        if status == 200:
            schema = response["content"]["application/json"]["schema"]
            jsonschema.Draft4Validator({"allOf": [schema], "components": document["components"]}).validate(body)
            assert _keys(body) <= _keys(document["components"])
