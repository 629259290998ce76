"""What a call on a user's own tables costs with 200 users, against two.

    python tests/benchmarks/private_data.py [sqlite] [postgresql]

One client calls `kota serve` with each user's JWT in turn.
The two teams are timed alternately. KOTA_STORAGE_OPEN_USER_FILES is passed on.
Exits 1 if a ratio is over 1.5.
"""

import http.client
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.databases import postgresql
from support.processes import Serving
from system.team.issuer import Issuer

USERS, ROUNDS, LIMIT = 200, 3, 1.5
CALLS = {"memory_get": {"query": "k"}, "memory_set": {"key": "k", "value": "a value"}, "briefing_get": {}}


def median_ms(connection, tool, tokens):
    times = []
    for token in itertools.islice(itertools.cycle(tokens), USERS):
        arguments = CALLS[tool] | ({"value": time.time()} if "value" in CALLS[tool] else {})
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Accept": "*/*"}
        began = time.perf_counter()
        connection.request("POST", "/mcp", json.dumps(request).encode(), headers)
        answer = connection.getresponse().read()
        times.append(time.perf_counter() - began)
        assert b'"result"' in answer and b'"isError":true' not in answer, answer
    return statistics.median(times) * 1000


def measure(engine, home, issuer):
    url = postgresql().new_database() if engine == "postgresql" else ""
    (home / "kota.toml").write_text(f"{issuer.settings()}users = true\n")
    tokens = [issuer.token(sub=f"user{number}", scope="kota:admin") for number in range(USERS)]
    with Serving(env={"KOTA_HOME": str(home), "KOTA_DATABASE_URL": url}) as server:
        connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
        for tool in ("memory_set", "briefing_get"):
            print(f"{engine}: a user's first {tool}: {median_ms(connection, tool, tokens):.0f} ms")
        for tool in CALLS:
            rounds = [[median_ms(connection, tool, team) for team in (tokens[:2], tokens)] for _ in range(ROUNDS)]
            few, many = map(statistics.median, zip(*rounds, strict=True))
            files = len(os.listdir(f"/proc/{server.process.pid}/fd"))
            print(f"{engine}: {tool}: {few:.1f} → {many:.1f} ms, ratio {many / few:.2f}, {files} descriptors")
            yield many / few


if __name__ == "__main__":
    ratios = []
    for engine in sys.argv[1:] or ["sqlite", "postgresql"]:
        with tempfile.TemporaryDirectory() as home, Issuer().running() as issuer:
            ratios += measure(engine, Path(home), issuer)
    sys.exit(max(ratios) > LIMIT)
