"""An OpenAPI 3.1 service that tells what it received."""

import sys
from collections import Counter
from typing import Annotated

import uvicorn
from fastapi import Cookie, FastAPI, Form, Header, Query, Request, Response, UploadFile
from pydantic import BaseModel

app = FastAPI(generate_unique_id_function=lambda route: route.name)
tries = Counter()


class Node(BaseModel):
    name: str
    note: str | None = "none"
    children: list["Node"] = []


@app.get("/items/{key}")
def read(
    key: str, tags: Annotated[list[int], Query()], x_trace: Annotated[str, Header()], mood: Annotated[str, Cookie()]
):
    return {"key": key, "tags": tags, "x_trace": x_trace, "mood": mood}


@app.get("/items/{key}/owner")
def owner(key: str):
    return key


@app.post("/nodes")
def create(node: Node):
    return node


@app.put("/nodes/{name}")
def rename(name: str, node: Node):
    return [name, node.name]


@app.post("/form")
def form(word: Annotated[str, Form()], numbers: Annotated[list[int], Form()]):
    return [word, numbers]


@app.post("/upload")
def upload(label: Annotated[str, Form()], file: UploadFile):
    return [label, file.filename, list(file.file.read())]


@app.get("/busy")
@app.post("/busy")
def busy(request: Request):
    tries[request.method] += 1
    return Response(f"try {tries[request.method]}", 503, media_type="text/plain")


@app.get("/away")
def away(to: str):
    return Response(status_code=302, headers={"location": to})


@app.get("/picture")
def picture():
    return Response(b"\x89PNG", media_type="image/png")


@app.get("/described", include_in_schema=False)
def described(server: str = "/", reference: str = "#/x-parameter"):
    paths = {"/a": {"get": {"parameters": [{"$ref": reference}]}}}
    return {
        "openapi": "3.1.0",
        "servers": [{"url": server}],
        "paths": paths,
        "x-parameter": {"name": "a", "in": "query"},
    }


@app.post("/token")
def token(request: Request):
    return {"access_token": "granted-token"} if request.headers.get("authorization") == "Basic aWQ6aHVzaA==" else {}


@app.get("/raw/{rest:path}", include_in_schema=False)
def raw(request: Request):
    is_signed_in = request.headers.get("authorization") == "Bearer granted-token"
    return [request.scope["raw_path"].decode(), request.url.query, is_signed_in]


@app.post("/numbered-token")
def numbered_token():
    tries["token"] += 1
    return {"access_token": f"token-number-{tries['token']}", "expires_in": 3600}


@app.post("/once-per-token", include_in_schema=False)
def once_per_token(authorization: Annotated[str, Header()]):
    tries[authorization] += 1
    return Response(status_code=401) if tries[authorization] > 1 else tries["token"]


@app.post("/bytes", include_in_schema=False)
async def received_bytes(request: Request):
    is_signed_in = request.headers.get("authorization") == "Basic bWU6YSBsb25nIHBhc3N3b3Jk"
    return [request.headers["content-type"], list(await request.body()), is_signed_in]


@app.get("/long", include_in_schema=False)
def long(size: int):
    return Response("x" * size, media_type="text/plain")


uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
