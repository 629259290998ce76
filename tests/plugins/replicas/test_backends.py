"""What hosted databases put between KOTA and its data: a pooler, and Redis in cluster mode."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis.asyncio
from support.databases import postgresql
from support.people import As, memory_keys
from support.processes import eventually, run_kota
from support.servers import Listening, free_port, need

from kota_policy import OverLimit
from kota_replicas._limiter import SharedLimiter

pytestmark = pytest.mark.replicas


def test_limits_hold_on_a_redis_in_cluster_mode(tmp_path):
    async def take_two(port):
        async with redis.asyncio.Redis(host="127.0.0.1", port=port) as client:
            limiter = SharedLimiter(client)
            async with limiter.slot("token:ci", 1, 1):
                pass
            with pytest.raises(OverLimit):
                await limiter.slot("token:ci", 1, 1).__aenter__()

    port, flags = free_port(), ["--cluster-enabled", "yes", "--cluster-port", free_port(), "--dir", tmp_path]
    with Listening([need("redis-server"), "--port", port, "--bind", "127.0.0.1", *flags], port):
        with redis.Redis(host="127.0.0.1", port=port) as admin:
            admin.execute_command("CLUSTER ADDSLOTS", *range(16384))
            eventually(lambda: admin.execute_command("CLUSTER INFO")["cluster_state"] == "ok")
        asyncio.run(take_two(port))


def test_writers_stay_apart_behind_pgbouncer_in_transaction_mode(kota, tmp_path, monkeypatch):
    server, port = postgresql(), free_port()
    database = server.new_database().partition("@/")[2].partition("?")[0]
    (settings := server.folder / "pgbouncer.ini").write_text(f"""
[databases]
pooled = host={server.folder} dbname={database} user=kota
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
""")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    monkeypatch.setenv("KOTA_DATABASE_URL", f"postgresql://kota@127.0.0.1:{port}/pooled")
    with Listening([need("pgbouncer"), *["--user", "nobody"] * (os.geteuid() == 0), settings], port):
        gateways = [kota("memory") for _ in range(3)]
        gateways[0].call("memory_set", key="seen", value=[])
        with ThreadPoolExecutor(9) as threads:
            list(threads.map(lambda n: gateways[n % 3].call("memory_update", key="seen", addition=[n]), range(60)))
            # The pooler hands the same two connections to everyone in turn.
            people = [*(As(gateways[0], user) for user in ("ann", "bob")), gateways[1]]
            list(threads.map(lambda n: people[n % 3].call("memory_set", key=f"k{n}", value=n), range(30)))
        run_kota("export", tmp_path / "all.jsonl")
        run_kota("restore", tmp_path / "all.jsonl", "--replace")
        assert [set(memory_keys(each)) - {"seen"} for each in people] == [
            {f"k{n}" for n in range(i, 30, 3)} for i in range(3)
        ]
        assert sorted(gateways[1].call("memory_get", query="seen")["value"]) == list(range(60))
