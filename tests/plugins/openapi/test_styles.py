"""Each style of parameter, as the service receives it. The forms are those of RFC 6570 and OpenAPI 3.1.1."""

import json

import pytest
from support.processes import StdioClient
from support.servers import write_config

pytestmark = pytest.mark.plugins()

VALUES = {"string": "a b", "array": ["x", "y"], "object": {"k": 1, "m": 2}}
WRITTEN = {
    ("path", "simple", False): ["a%20b", "x,y", "k,1,m,2"],
    ("path", "simple", True): ["a%20b", "x,y", "k=1,m=2"],
    ("path", "label", False): [".a%20b", ".x,y", ".k,1,m,2"],
    ("path", "label", True): [".a%20b", ".x.y", ".k=1.m=2"],
    ("path", "matrix", False): [";v=a%20b", ";v=x,y", ";v=k,1,m,2"],
    ("path", "matrix", True): [";v=a%20b", ";v=x;v=y", ";k=1;m=2"],
    ("query", "form", False): ["v=a%20b", "v=x,y", "v=k,1,m,2"],
    ("query", "form", True): ["v=a%20b", "v=x&v=y", "k=1&m=2"],
    ("query", "spaceDelimited", False): [None, "v=x%20y", "v=k%201%20m%202"],
    ("query", "pipeDelimited", False): [None, "v=x%7Cy", "v=k%7C1%7Cm%7C2"],
    ("query", "deepObject", True): [None, None, "v%5Bk%5D=1&v%5Bm%5D=2"],
}


def test_every_style_is_written_as_the_standard_says(app, kota_home):
    paths, expected = {}, {}
    for (where, style, explode), forms in WRITTEN.items():
        for kind, form in (each for each in zip(VALUES, forms, strict=True) if each[1]):
            name = f"{where}_{style}_{explode}_{kind}"
            parameter = {"name": "v", "in": where, "style": style, "explode": explode, "schema": {"type": kind}}
            route = f"/raw/{name}/{{v}}" if where == "path" else f"/raw/{name}"
            paths[route] = {"get": {"operationId": name, "parameters": [parameter]}}
            expected[name, kind] = [f"/raw/{name}/{form}", ""] if where == "path" else [route, form]
    (kota_home / "api.json").write_text(json.dumps({"openapi": "3.1.1", "paths": paths}))
    write_config(kota_home, {"api": {"openapi": "api.json", "baseUrl": app.url}})
    with StdioClient() as client:
        client.tools()
        received = {(name, kind): client.value(f"api__{name}", v=VALUES[kind])[:2] for name, kind in expected}
    assert received == expected
