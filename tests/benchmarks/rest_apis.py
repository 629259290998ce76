"""REST APIs as tools, beside FastMCP: a call, other calls during a large load, and the load of each given description.

uv run --all-packages --group dev python tests/benchmarks/rest_apis.py [FILE.json…]
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from jsonschema import Draft202012Validator

sys.path.insert(0, str(Path(__file__).parents[1]))
from running import table
from support.processes import StdioClient, run_kota
from support.servers import Listening, free_port, python_server, scripted, write_config

HERE = Path(__file__).parent
METHODS = {"get", "put", "post", "delete", "patch", "head", "options", "trace"}
CALLS, PATIENCE_SECONDS = 300, 30


def fastmcp(*arguments):
    python = Path(python_server("fastmcp")["command"]).with_name("python")
    return [python, HERE / "peers/fastmcp_openapi.py", *arguments]


@contextlib.contextmanager
def empty_home():
    with tempfile.TemporaryDirectory() as home:
        os.environ["KOTA_HOME"] = home
        yield Path(home)


def timed(work, *arguments, **keywords):
    began = time.perf_counter()
    outcome = work(*arguments, **keywords)
    return time.perf_counter() - began, outcome


def calls(home):
    port = free_port()
    with Listening([sys.executable, HERE.parent / "plugins/openapi/echoing_app.py", port], port) as app:
        file, _ = urllib.request.urlretrieve(f"{app.url}/openapi.json", home / "api.json")
        run_kota("add", "api", "--openapi", file, "--base-url", app.url)
        with StdioClient() as ours, StdioClient(command=fastmcp(file, app.url)) as theirs:
            ways = (ours, "api__owner"), (theirs, "owner")
            turns = [[timed(client.value, tool, key="a")[0] for client, tool in ways] for _ in range(CALLS)]
    kota, peer = (statistics.median(each) * 1000 for each in zip(*turns, strict=True))
    print(f"A call: {kota:.2f} ms through KOTA, {peer:.2f} ms through FastMCP")


def calls_during_a_load(home):
    def operation(number):
        fields = {
            f"field_{each}": {"type": "string", "description": f"{number}: " + "word " * 30} for each in range(50)
        }
        body = {"content": {"application/json": {"schema": {"type": "object", "properties": fields}}}}
        return {"post": {"operationId": f"make_{number}", "requestBody": body}}

    paths = {f"/things/{number}": operation(number) for number in range(1000)}
    size = (home / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    write_config(home, {"other": scripted(), "large": {"openapi": "api.json", "baseUrl": "http://127.0.0.1"}})
    run_kota("refresh", "other")
    with StdioClient() as client:
        client.value("other__echo")
        loading, seconds = client.begin("tools/call", name="large__make_0", arguments={"unknown": 1}), []
        while not loading.done():
            seconds.append(timed(client.value, "other__echo")[0])
        assert sum(name.startswith("large__") for name in client.tools()) == len(paths)
    median, slowest = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"{len(seconds):,} calls while {size / 1e6:.1f} MB load: median {median:.2f} ms, slowest {slowest:.0f} ms")


def load(file):
    operations = sum(len(METHODS & item.keys()) for item in json.loads(file.read_bytes())["paths"].values())
    with empty_home():
        run_kota("add", "api", "--openapi", file, "--base-url", "http://127.0.0.1")
        first, later = (timed(run_kota, "refresh")[0] for _ in range(2))
        with StdioClient() as client:
            schemas = [tool["inputSchema"] for name, tool in client.tools().items() if name.startswith("api__")]
    for text in {json.dumps(each) for each in schemas}:
        Draft202012Validator.check_schema(json.loads(text))
    try:
        peer, done = timed(subprocess.run, fastmcp(file), capture_output=True, check=True, timeout=PATIENCE_SECONDS)
        theirs = [int(done.stdout), f"{peer:.1f}"]
    except subprocess.TimeoutExpired:
        theirs = [None, f"over {PATIENCE_SECONDS}"]
    return [file.stem, operations, len(schemas), f"{first:.1f}", f"{later:.1f}", *theirs]


if __name__ == "__main__":
    os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", KOTA_RESIDENT_LINGER="0")
    for measure in (calls, calls_during_a_load):
        with empty_home() as home:
            measure(home)
    columns = ["API", "Operations", "Tools", "First load, s", "Later loads, s", "FastMCP's tools", "Its load, s"]
    print(table(columns, [load(Path(file)) for file in sys.argv[1:]]))
