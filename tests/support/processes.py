"""Running `kota` as its users do, and talking raw JSON-RPC to it."""

import contextlib
import http.client
import itertools
import json
import os
import queue
import re
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from concurrent.futures import Future
from pathlib import Path

import psutil

from support import forks

KOTA = str(Path(sys.executable).with_name("kota"))
_FORKED = (KOTA, str(Path(__file__).with_name("sdk_server.py")))
HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
META = "io.modelcontextprotocol/"


def _start(command, env, **options):
    command = list(map(str, command))
    env = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    script = command[1:] if command[0] == sys.executable else command
    if script[0] in _FORKED and forks.server and forks.server.suits(env):
        return forks.Forked(script, env=env, **options)
    return subprocess.Popen(command, env=env, **options)


def run_kota(*arguments, env=None, stdin="", check=True):
    """Run one command to its end. `KOTA_HOME` comes from the `kota_home` fixture."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with _start([KOTA, *arguments], env, text=True, **pipes) as process:
        try:
            output = process.communicate(stdin)
        finally:
            process.kill()
    done = subprocess.CompletedProcess(process.args, process.returncode, *output)
    assert not check or done.returncode == 0, done.stderr
    return done


def eventually(condition, seconds=20):
    """Wait until `condition()` is true, and return it."""
    deadline, pause = time.monotonic() + seconds, 0.002
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(pause := min(pause * 1.5, 0.02))
    return outcome


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def status():
    return json.loads(run_kota("status", "--json").stdout)


def resident_pid():
    """That of the one which takes new sessions."""

    def find():
        listening = (each["pid"] for each in status()["gateways"] if each["is_resident"] and each["takes_clients"])
        return next(listening, None)

    return eventually(find)


class Process:
    """A process whose stderr is kept. Use it in `with`."""

    def __init__(self, command, env=None, **streams):
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        weakref.finalize(self, self._stderr.close)
        self.process = _start(command, env, stderr=self._stderr, **streams)

    @property
    def stderr(self):
        return os.pread(self._stderr.fileno(), 1 << 24, 0).decode(errors="replace")

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class RawClient:
    """A client with no SDK in the way. `answers` maps a server's request to a function of its params."""

    def __init__(self, version, answers):
        self.version, self.answers = version, answers or {}
        self.capabilities = {method.partition("/")[0]: {} for method in self.answers}
        self.greeting = {"clientInfo": {"name": "test", "version": "1"}}
        self.heard = []
        self._ids = itertools.count(1)

    def greet(self):
        if self.version == STATELESS:
            self.hello = self.result("server/discover")
        else:
            self.hello = self.result(
                "initialize", protocolVersion=self.version, capabilities=self.capabilities, **self.greeting
            )
            self.notify("notifications/initialized")
        return self

    def begin(self, method, /, **params):
        """Send a request. The future has its `id`, and gives the whole response."""
        if self.version == STATELESS:
            envelope = {f"{META}protocolVersion": STATELESS, f"{META}clientCapabilities": self.capabilities}
            params["_meta"] = {**envelope, **params.get("_meta", {})}
        response = Future()
        response.id = next(self._ids)
        self._send({"jsonrpc": "2.0", "id": response.id, "method": method, "params": params}, response)
        return response

    def request(self, method, /, **params):
        """The final response, after answering any `input_required`."""
        response = self.begin(method, **params).result(90)
        while (result := response.get("result", {})).get("resultType") == "input_required":
            asked = result.get("inputRequests", {})
            retry = {"inputResponses": {key: self.answers[q["method"]](q.get("params")) for key, q in asked.items()}}
            retry |= {"requestState": result["requestState"]} if "requestState" in result else {}
            response = self.begin(method, **params, **retry).result(90)
        return response

    def result(self, method, /, **params):
        response = self.request(method, **params)
        assert "result" in response, response
        return response["result"]

    def tools(self, **params):
        return {tool["name"]: tool for tool in self.result("tools/list", **params)["tools"]}

    def call(self, name, /, **arguments):
        return self.result("tools/call", name=name, arguments=arguments)

    def value(self, name, /, **arguments):
        """The JSON in the first text block of a successful call."""
        result = self.call(name, **arguments)
        assert not result.get("isError"), result
        return json.loads(result["content"][0]["text"])

    def error(self, name, /, **arguments):
        """The text of a failed call, whether a tool error or a protocol error."""
        response = self.request("tools/call", name=name, arguments=arguments)
        if "error" in response:
            return response["error"]["message"]
        assert response["result"].get("isError"), response
        return response["result"]["content"][0]["text"]

    def notify(self, method, /, **params):
        self._send({"jsonrpc": "2.0", "method": method, "params": params}, None)

    def notifications(self, method):
        return [message.get("params", {}) for message in self.heard if message["method"] == method]

    def listen(self, *uris):
        """Ask for list changes, and updates of these resources, in the way of this client's era."""
        if self.version == STATELESS:
            wanted = dict.fromkeys(["toolsListChanged", "promptsListChanged", "resourcesListChanged"], True)
            self.begin("subscriptions/listen", notifications={**wanted, "resourceSubscriptions": list(uris)})
            eventually(lambda: self.notifications("notifications/subscriptions/acknowledged"))
        else:
            self._open_stream()
            for uri in uris:
                self.result("resources/subscribe", uri=uri)
        return self

    def _open_stream(self):
        pass

    def _hear(self, message):
        self.heard.append(message)
        if "id" in message:
            answer = self.answers.get(message["method"])
            body = {"result": answer(message.get("params"))} if answer else {"error": {"code": -32601, "message": "no"}}
            self._send({"jsonrpc": "2.0", "id": message["id"], **body}, None)


class StdioClient(Process, RawClient):
    """`with StdioClient("--config", path) as client:` runs `kota stdio` and greets it."""

    def __init__(self, *arguments, version=HANDSHAKE, answers=None, env=None, command=(KOTA, "stdio")):
        Process.__init__(self, [*command, *arguments], env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        RawClient.__init__(self, version, answers)
        self._waiting, self._writing = {}, threading.Lock()
        self.unmatched = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        try:
            return self.greet()
        except BaseException:
            self.close()
            raise

    @property
    def stderr(self):
        """A stub writes what its resident has logged, so this waits until the stub has nothing left to do."""
        with contextlib.suppress(OSError, AssertionError):
            eventually(lambda: Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2][1] not in "RD", 2)
        return super().stderr

    def close(self):
        """A stub that a shell has started outlives that shell, until its input ends."""
        super().close()
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def write(self, data):
        with self._writing:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def cancel(self, response):
        self.notify("notifications/cancelled", requestId=response.id)

    def _send(self, message, response):
        if response:
            self._waiting[message["id"]] = response
        self.write(json.dumps(message).encode() + b"\n")

    def _read(self):
        try:
            for line in (line for line in self.process.stdout if line.endswith(b"\n")):  # a kill may cut the last
                message = json.loads(line)
                if "method" in message:
                    self._hear(message)
                elif message["id"] in self._waiting:
                    self._waiting.pop(message["id"]).set_result(message)
                else:
                    self.unmatched.put(message)
        finally:
            self.process.wait()
            for response in list(self._waiting.values()):
                response.set_exception(AssertionError(f"the process ended:\n{self.stderr}"))


class HttpClient(RawClient):
    """Streamable HTTP, with a connection for each message. Call `greet()` first."""

    def __init__(self, url, version=HANDSHAKE, answers=None, token=None):
        super().__init__(version, answers)
        self._host, self._path = re.fullmatch(r"http://([^/]+)(.*)", url).groups()
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self.headers |= {"MCP-Protocol-Version": version} | ({"Authorization": f"Bearer {token}"} if token else {})

    def cancel(self, response):
        if self.version == STATELESS:
            response.socket.shutdown(2)
        else:
            self.notify("notifications/cancelled", requestId=response.id)

    def _send(self, message, response):
        headers = dict(self.headers)
        if self.version == STATELESS:
            params = message["params"]
            name = params.get("name") or params.get("uri") or params.get("taskId")
            headers |= {"Mcp-Method": message["method"]} | ({"Mcp-Name": name} if name else {})
        connection = http.client.HTTPConnection(self._host, timeout=120)
        connection.request("POST", self._path or "/mcp", json.dumps(message), headers)
        if response:
            response.socket = connection.sock
            threading.Thread(target=self._read, args=(connection, response), daemon=True).start()
        else:
            self._read(connection, Future())

    def _open_stream(self):
        connection = http.client.HTTPConnection(self._host)
        connection.request("GET", self._path or "/mcp", headers=self.headers)
        opened = Future()
        threading.Thread(target=self._read, args=(connection, opened), daemon=True).start()
        eventually(lambda: getattr(opened, "status", None))

    def _read(self, connection, response):
        with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
            answer = connection.getresponse()
            response.status = answer.status
            if session := answer.getheader("Mcp-Session-Id"):
                self.headers["Mcp-Session-Id"] = session
            streamed = "event-stream" in answer.getheader("Content-Type", "")
            bodies = (line[5:] for line in answer if line.startswith(b"data:")) if streamed else [answer.read()]
            for message in (json.loads(body) for body in bodies if body.strip().startswith(b"{")):
                self._hear(message) if "method" in message else response.set_result(message)
        if not response.done():
            response.set_exception(ConnectionError("the stream ended with no response"))


class Serving(Process):
    """`with Serving("--config", path) as server:` runs `kota serve` on a free port; `server.url` has no path."""

    def __init__(self, *arguments, env=None, command=(KOTA, "serve")):
        super().__init__([*command, "--port", "0", *arguments], env, stdout=subprocess.DEVNULL)
        try:
            eventually(lambda: self.process.poll() is not None or "/mcp" in self.stderr, 60)
            found = re.search(r"http://[\w.]+:(\d+)/mcp", self.stderr)
            assert found, self.stderr
        except BaseException:
            self.close()
            raise
        self.url = f"http://127.0.0.1:{found[1]}"

    def client(self, path="/mcp", **options):
        return HttpClient(self.url + path, **options).greet()


def fetch(url, method="GET", body=None, headers=None):
    """One HTTP request, as (status, headers, body)."""
    host, path = re.fullmatch(r"http://([^/]+)(.*)", url).groups()
    with contextlib.closing(http.client.HTTPConnection(host, timeout=60)) as connection:
        connection.request(method, path, body, headers or {})
        answer = connection.getresponse()
        return answer.status, answer.headers, answer.read()
