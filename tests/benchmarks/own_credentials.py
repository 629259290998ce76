"""What a call of a remote server with a header of each user's own costs with 200 users, against two.

    python tests/benchmarks/own_credentials.py

One client calls `kota serve` with each user's token in turn. The server does next to nothing, so the gateway's part
shows. The two teams are timed alternately. Exits 1 if the ratio is over 1.5, or if connections pass their bound.
"""

import asyncio
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.clients import Posted
from support.processes import Serving, eventually
from support.servers import Listening, free_port, write_config
from support.users import KEY, AccountsPage

USERS, CALLS, ROUNDS, LIMIT, FEW_LINKS = 200, 1000, 5, 1.5, 50
HELLO = {"capabilities": {"tools": {}}, "supportedVersions": ["2026-07-28"]}


def serve(port):
    """A stateless server whose tool says whose key it got, and how many connections are open."""
    connections = set()

    async def answer(reader, writer):
        connections.add(writer)
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n"):
                headers = dict(line.split(": ", 1) for line in head[1:] if line)
                request = json.loads(await reader.readexactly(int(headers["content-length"])))
                said = json.dumps([headers.get("x-key", "").removeprefix("key-of-"), len(connections)])
                results = {
                    "server/discover": HELLO,
                    "tools/list": {"tools": [{"name": "who", "inputSchema": {"type": "object"}}]},
                    "tools/call": {"content": [{"type": "text", "text": said}]},
                }
                body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]})
                head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
                writer.write(f"{head}\r\n\r\n{body}".encode())
        except (asyncio.IncompleteReadError, ConnectionError):
            connections.remove(writer)
            writer.close()

    async def run():
        await (await asyncio.start_server(answer, "127.0.0.1", port)).serve_forever()

    asyncio.run(run())


def in_turn(clients, calls):
    """The median milliseconds, and the most connections that the server had."""
    times, most = [], 0
    for number, client in itertools.islice(itertools.cycle(enumerate(clients)), calls):
        began = time.perf_counter()
        result = client.request("tools/call", name="up__who")
        times.append(time.perf_counter() - began)
        key, connections = json.loads(result["content"][0]["text"])
        assert key == f"user-{number}", result
        most = max(most, connections)
    return statistics.median(times) * 1000, most


def clients_of(server, tokens):
    return [Posted(int(server.url.rpartition(":")[2]), True, token) for token in tokens]


def measure(home, upstream):
    from kota_policy import Grant
    from kota_storage import Storage
    from kota_tokens._store import MIGRATIONS, TokenStore

    os.environ.update(KOTA_HOME=str(home), KOTA_SECRET_KEY=KEY)
    write_config(home, {"up": {"url": f"{upstream.url}/mcp", "headers": {"X-Key": "${user_secret:key}"}}})
    store = TokenStore(Storage(home, "").database("tokens", MIGRATIONS))
    tokens = [store.create(f"t{number}", Grant(), None, f"user{number}")[0] for number in range(USERS)]
    with Serving() as server:
        for number, token in enumerate(tokens):
            AccountsPage(server.url, token).save("up", key=f"key-of-user-{number}")
        clients = clients_of(server, tokens)
        print(f"A user's first call: {in_turn(clients, USERS)[0]:.0f} ms")
        rounds = [[in_turn(team, CALLS) for team in (clients[:2], clients)] for _ in range(ROUNDS)]
        few, many = (statistics.median(ms for ms, _ in team) for team in zip(*rounds, strict=True))
        most = max(connections for _, (_, connections) in rounds)
        print(f"A call: {few:.2f} → {many:.2f} ms, ratio {many / few:.2f}, at most {most} connections")
    (home / "kota.toml").write_text(f"[toolbox]\nuser_links = {FEW_LINKS}\nuser_idle = 2")
    with Serving() as server:
        crowded, capped = in_turn(clients := clients_of(server, tokens), 2 * USERS)
        print(f"With user_links = {FEW_LINKS}: {crowded:.1f} ms, at most {capped} connections")
        eventually(lambda: in_turn(clients[:1], 1)[1] == 1)
        print("With all users but one idle: 1 connection")
    return many / few <= LIMIT and most <= USERS and capped <= FEW_LINKS + 1


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(int(sys.argv[1]))
    with tempfile.TemporaryDirectory() as home, Listening([sys.executable, __file__, port := free_port()], port) as up:
        sys.exit(not measure(Path(home), up))
