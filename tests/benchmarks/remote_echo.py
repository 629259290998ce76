"""A quick remote server of the handshake era, on uvicorn. Usage: remote_echo.py PORT"""

import json
import sys

import uvicorn

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("echo", "connections", "who")]
callers = set()


def result_of(method, params, scope):
    if method == "initialize":
        info = {"name": "remote", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": TOOLS}
    if method != "tools/call":
        return None
    callers.add(scope["client"])
    if params["name"] == "who":
        value = (
            dict(scope["headers"]).get(b"x-key", b"").decode().removeprefix("key-of-")
        )  # the key itself would be masked
    else:
        value = params.get("arguments") if params["name"] == "echo" else len(callers)
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


async def app(scope, receive, send):
    body, more = b"", True
    while more:
        part = await receive()
        body, more = body + part.get("body", b""), part.get("more_body")
    status, message, answer = 202 if scope["method"] == "POST" else 405, json.loads(body or "{}"), b""
    if "id" in message:
        result = result_of(message["method"], message.get("params"), scope)
        outcome = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
        status, answer = 200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": answer})


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), lifespan="off", log_level="error", proxy_headers=False)
