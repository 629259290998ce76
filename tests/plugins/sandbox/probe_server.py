"""A server whose one tool tries an action, and says how it went."""

import json
import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path


def connect(family, address):
    with socket.socket(family) as connection:
        connection.settimeout(10)
        connection.connect(address)
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return connection.makefile().readline().split()[1]


def in_a_grandchild(*action):
    shell = ["sh", "-c", '"$@"; exit $?', "sh"]
    return subprocess.check_output([*shell, sys.executable, __file__, json.dumps(action)], text=True).strip()


ACTIONS = {
    "read": lambda path: Path(path).read_text(),
    "write": lambda path: Path(os.path.expandvars(path)).write_text("written"),
    "shell": lambda line, folder: subprocess.check_output(["sh", "-ec", line], cwd=folder, text=True),
    "fetch": lambda url: urllib.request.urlopen(url, timeout=10).status,
    "connect": lambda port: connect(socket.AF_INET, ("127.0.0.1", port)),
    "local_socket": lambda path: connect(socket.AF_UNIX, path),
    "signal": lambda pid: os.kill(pid, 0),
    "grandchild": in_a_grandchild,
    "linger": lambda word: subprocess.Popen(["sh", "-c", "sleep 300; :", word], start_new_session=True, env={}).pid,
    "environment": lambda: dict(os.environ),
    "die": lambda: os._exit(3),
}


def attempt(action, *arguments):
    try:
        return {"done": ACTIONS[action](*arguments)}
    except (OSError, IndexError, subprocess.CalledProcessError) as error:
        return {"refused": repr(error)}


def answer(method, params):
    if method == "initialize":
        about = {"name": "probe", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": "try", "inputSchema": {"type": "object"}}]}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": json.dumps(attempt(*params["arguments"]["action"]))}]}}
    return {"error": {"code": -32601, "message": "Unknown method"}}


if len(sys.argv) > 1:
    action, *arguments = json.loads(sys.argv[1])
    print(ACTIONS[action](*arguments))
else:
    for request in (request for request in map(json.loads, sys.stdin) if "id" in request):
        response = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
