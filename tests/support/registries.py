"""A registry of npm packages and a Python index, on loopback, whose releases are small MCP servers."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NODE_SERVER = """#!/usr/bin/env node
const { version, tools } = require("./package.json");
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} } },
    "tools/list": { tools },
    "tools/call": { content: [{ type: "text", text: [version, ...process.argv.slice(2)].join(" ") }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"""
PYTHON_SERVER = """import json, sys
def main():
    for message in map(json.loads, sys.stdin):
        asked = message.get("params", {}).get("protocolVersion")
        result = {
            "initialize": {"protocolVersion": asked, "capabilities": {"tools": {}}},
            "tools/list": {"tools": TOOLS},
            "tools/call": {"content": [{"type": "text", "text": " ".join([VERSION, *sys.argv[1:]])}]},
        }.get(message["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


def tool(name, *arguments):
    return {"name": name, "inputSchema": {"type": "object", "properties": {each: {} for each in arguments}}}


class Registries:
    """Both have one package, `demo-server`, in the same versions."""

    def __init__(self):
        self.files, self.downloading, self.may_answer = {}, threading.Event(), threading.Event()
        self.may_answer.set()
        self._npm = {"name": "demo-server", "dist-tags": {}, "versions": {}, "time": {}}
        self._index = {"meta": {"api-version": "1.1"}, "name": "demo-server", "versions": [], "files": []}
        registries = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                registries.answer(self)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.may_answer.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        kind, body = "application/octet-stream", self.files.get(request.path)
        if body:
            self.downloading.set()
            self.may_answer.wait()
        elif request.path == "/demo-server":
            kind, body = "application/json", json.dumps(self._npm).encode()
        elif request.path == "/simple/demo-server/":
            kind, body = "application/vnd.pypi.simple.v1+json", json.dumps(self._index).encode()
        request.send_response(200 if body else 404)
        request.send_header("content-type", kind)
        request.send_header("content-length", str(len(body or b"")))
        request.send_header("cache-control", "no-store")
        request.end_headers()
        request.wfile.write(body if body and request.command == "GET" else b"")

    def publish(self, version, tools, *, days_old=30, **more):
        at = (datetime.now(UTC) - timedelta(days=days_old)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        manifest = {"name": "demo-server", "version": version, "bin": {"demo-server": "index.js"}, **more}
        path = f"/demo-server/-/demo-server-{version}.tgz"
        self.files[path] = _tarball({"package.json": json.dumps(manifest | {"tools": tools}), "index.js": NODE_SERVER})
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(self.files[path]).digest()).decode()
        self._npm["versions"][version] = manifest | {"dist": {"tarball": self.url + path, "integrity": integrity}}
        self._npm["dist-tags"]["latest"], self._npm["time"][version] = version, at

        name = f"demo_server-{version}-py3-none-any.whl"
        self.files[f"/{name}"] = wheel = _wheel(version, tools)
        facts = {"filename": name, "url": f"{self.url}/{name}", "size": len(wheel), "upload-time": at}
        self._index["files"] = [each for each in self._index["files"] if each["filename"] != name]
        self._index["files"].append(facts | {"hashes": {"sha256": hashlib.sha256(wheel).hexdigest()}})
        self._index["versions"].append(version)


def _tarball(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def _wheel(version, tools):
    info = f"demo_server-{version}.dist-info"
    files = {
        "demo_server.py": f"VERSION, TOOLS = {version!r}, {tools!r}\n{PYTHON_SERVER}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: demo-server\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ndemo-server = demo_server:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()
