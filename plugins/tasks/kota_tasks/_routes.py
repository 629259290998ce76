"""The queue as REST. Each route calls its tool, so that arguments, policy and audit are the same on both."""

import functools

import kota_core
from kota_core import HttpRequest, HttpResponse

from ._queue import CONFLICT, NOT_FOUND

_PROJECT = "/api/tasks/{project_id}"
_TASK = _PROJECT + "/{task_id}"
_ROUTES = [
    ("GET", "/api/tasks", "list_projects"),
    ("GET", _PROJECT, "list"),
    ("POST", _PROJECT, "create"),
    ("POST", _PROJECT + "/claim", "claim"),
    ("GET", _TASK, "get"),
    ("PATCH", _TASK, "update"),
    ("DELETE", _TASK, "delete"),
    *(("POST", f"{_TASK}/{action}", action) for action in ("claim", "start", "complete", "fail")),
]
_FAILURES = {NOT_FOUND: 404, CONFLICT: 409, "Database": 503}


def add_routes(bundle: kota_core.Bundle) -> None:
    for method, path, action in _ROUTES:
        respond = functools.partial(_respond, bundle.gateway, action)
        bundle.add_route(path, respond, methods=[method], tool=f"tasks_{action}")


async def _respond(gateway: kota_core.Gateway, action: str, request: HttpRequest) -> HttpResponse:
    result = await gateway.call(f"tasks_{action}", _arguments(request) | dict(request.params), caller=request.caller)
    if result.get("isError"):
        message = result["content"][0]["text"]
        status = next((status for start, status in _FAILURES.items() if message.startswith(start)), 400)
        return HttpResponse.json({"error": message}, status)
    value = result["structuredContent"]
    if action == "delete":
        return HttpResponse(status=204)
    if action not in ("list", "list_projects"):
        return HttpResponse.json(value, 201 if action == "create" else 200)
    page = HttpResponse.json(value["tasks" if action == "list" else "projects"])
    more = {"x-next-offset": str(value["next_offset"])} if "next_offset" in value else {}
    return HttpResponse(page.body, headers={**page.headers, **more})


def _arguments(request: HttpRequest) -> kota_core.JSON:
    if request.method == "GET":
        return {name: _from_query(name, text) for name, text in request.query.items()}
    body = request.json() if request.body else {}
    if not isinstance(body, dict):
        raise kota_core.KotaError("The body must be a JSON object.")
    return body


def _from_query(name: str, text: str) -> object:
    if name == "status":
        return text.split(",")
    return int(text) if name in ("limit", "offset") and text.isdecimal() and len(text) < 20 else text
