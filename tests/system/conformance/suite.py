"""The official conformance suite, with KOTA as the server and as the client. `nox -s conformance` runs this."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from support.processes import HANDSHAKE, STATELESS, Serving
from support.servers import Listening, free_port, write_config

FOLDER = Path(sys.argv[1])
UNREQUIRED = ["auth/client-credentials-basic", "auth/client-credentials-jwt", "json-schema-2020-12-preservation"]
UNREQUIRED += ["auth/dpop", "auth/dpop-nonce", "auth/enterprise-managed-authorization"]


def suite(*arguments):
    """Run it on the Node that was installed with it."""
    programs = FOLDER / "node_modules/.bin"
    command = [programs / "node", programs / "conformance", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)


def server_outcomes(url, version):
    """For each scenario, the statuses of its checks."""
    with tempfile.TemporaryDirectory() as results:
        done = suite("server", "--url", url, "--suite", "all", "--spec-version", version, "--output-dir", results)
        checks = {path.parent.name: json.loads(path.read_text()) for path in Path(results).glob("*/checks.json")}
    if not checks:
        sys.exit(f"The suite ran no scenario:\n{done.stderr}")
    return {
        re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", name): {c["status"] for c in each} for name, each in checks.items()
    }


def as_server(home):
    """Every scenario that passes against a server must pass through KOTA too, and without a warning."""
    port = free_port()
    with Listening([sys.executable, FOLDER / "server.py", "--port", port], port) as server:
        write_config(home, {"everything": {"url": f"{server.url}/mcp", "prefix": ""}})
        with Serving(env={"KOTA_HOME": str(home)}) as gateway:
            for version in (HANDSHAKE, STATELESS):
                direct, through = (server_outcomes(f"{each.url}/mcp", version) for each in (server, gateway))
                passed = {name for name, statuses in direct.items() if "FAILURE" not in statuses}
                clean = {name for name, statuses in through.items() if not statuses & {"FAILURE", "WARNING"}}
                counts = f"{len(passed)} pass directly, and {len(clean)} through KOTA without a warning"
                print(f"Server, {version}: of {len(direct)} scenarios, {counts}", flush=True)
                yield from (f"{name} (server, {version})" for name in sorted(passed - clean))


def passes_as_client(scenario, version):
    """The suite fails a client for a warning too."""
    chosen = ["--scenario", scenario, "--spec-version", version, "--force"]
    done = suite("client", "--command", f'"{sys.executable}" client.py', *chosen, "--timeout", "120000")
    if done.returncode:
        print(done.stdout, done.stderr, sep="\n", file=sys.stderr)
    return done.returncode == 0


def as_client():
    for version in (HANDSHAKE, STATELESS):
        listed = suite("list", "--client", "--requirements", version).stdout
        required = re.findall(r"^  - (\S+)$", listed.partition("Client scenarios")[2].partition("\n\n")[0], re.M)
        if not required:
            sys.exit(f"The suite lists no required scenario:\n{listed}")
        # The suite would start them all at once, and then time the client.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            runs = {name: pool.submit(passes_as_client, name, version) for name in required + UNREQUIRED}
        failed = [name for name, run in runs.items() if not run.result()]
        counts = [f"{len(set(names) - set(failed))} of {len(names)}" for names in (required, UNREQUIRED)]
        print(f"Client, {version}: {counts[0]} required scenarios pass, and {counts[1]} others", flush=True)
        yield from (f"{name} (client, {version})" for name in failed)


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as home:
        failures = [*as_server(Path(home)), *as_client()]
    sys.exit(f"These fail: {', '.join(failures)}" if failures else 0)
