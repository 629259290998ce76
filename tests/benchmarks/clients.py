"""Clients that cost as little as they can, so that a measurement shows the gateway. Each has one request in flight."""

import itertools
import json
import socket
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.running import launched
from support.processes import HANDSHAKE, META, STATELESS


class LeanClient:
    def __init__(self, stateless):
        self.stateless = stateless
        self.ids = itertools.count(1)

    def message(self, method, params):
        if self.stateless:
            params = {**params, "_meta": {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": {}}}
        return {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}

    def request(self, method, /, **params):
        self.send(message := self.message(method, params))
        response = self.receive()
        assert response["id"] == message["id"] and "result" in response, response
        return response["result"]

    def greet(self):
        if not self.stateless:
            client = {"name": "benchmark", "version": "1"}
            self.request("initialize", protocolVersion=HANDSHAKE, capabilities={}, clientInfo=client)
            self.notify("notifications/initialized")
        return self

    def notify(self, method, /, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def tool_names(self):
        names, cursor = [], {}
        while True:
            page = self.request("tools/list", **cursor)
            names += [tool["name"] for tool in page["tools"]]
            if not page.get("nextCursor"):
                return names
            cursor = {"cursor": page["nextCursor"]}


class Piped(LeanClient):
    def __init__(self, process, stateless=False):
        super().__init__(stateless)
        self._process = process

    def send(self, message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def receive(self):
        while "method" in (message := json.loads(self._process.stdout.readline())):
            pass
        return message


def launch_ms(command, home, stateless=False):
    """From the start of a stdio server until its tools are listed."""
    began = time.perf_counter()
    with launched(command, home) as process:
        Piped(process, stateless).greet().tool_names()
        return (time.perf_counter() - began) * 1000


class Posted(LeanClient):
    def __init__(self, port, stateless=False, token=None):
        super().__init__(stateless)
        self._port, self._session = port, ""
        self._bearer = f"Authorization: Bearer {token}\r\n" if token else ""
        self.connect()

    def connect(self):
        deadline = time.monotonic() + 60
        while True:
            try:
                self.socket = socket.create_connection(("127.0.0.1", self._port), timeout=60)
                break
            except ConnectionRefusedError:
                assert time.monotonic() < deadline, "the gateway does not listen"
                time.sleep(0.002)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self.socket.makefile("rb", 1 << 16)

    def close(self):
        self._stream.close()
        self.socket.close()

    def notify(self, method, /, **params):
        super().notify(method, **params)
        self.receive()

    def send(self, message):
        body, name = json.dumps(message).encode(), message["params"].get("name")
        head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{self._port}\r\nContent-Length: {len(body)}\r\n{self._session}"
            f"{self._bearer}Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {STATELESS if self.stateless else HANDSHAKE}\r\n"
        )
        if self.stateless:
            head += f"Mcp-Method: {message['method']}\r\n" + (f"Mcp-Name: {name}\r\n" if name else "")
        self.socket.sendall(head.encode() + b"\r\n" + body)

    def receive(self):
        headers = {}
        assert self._stream.readline(), "the connection closed"
        while line := self._stream.readline().rstrip():
            name, _, value = line.decode().partition(":")
            headers[name.lower()] = value.strip()
        if "mcp-session-id" in headers:
            self._session = f"Mcp-Session-Id: {headers['mcp-session-id']}\r\n"
        body = self._stream.read(int(headers["content-length"])) if "content-length" in headers else self._chunks()
        if "event-stream" in headers.get("content-type", ""):
            body = body.rpartition(b"\ndata:" if b"\ndata:" in body else b"data:")[2].partition(b"\n")[0]
        return json.loads(body) if body.lstrip().startswith(b"{") else None

    def _chunks(self):
        chunks = []
        while size := int(self._stream.readline(), 16):
            chunks.append(self._stream.read(size))
            self._stream.readline()
        self._stream.readline()
        return b"".join(chunks)
