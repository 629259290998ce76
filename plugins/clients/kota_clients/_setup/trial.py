"""Starting a new entry as its client will, to see that the server works that way."""

import asyncio
import os
import subprocess
from pathlib import Path

from kota_clients._documents import table
from kota_clients._entries import own_keys
from kota_core import JSON, KotaError, decode_json, encode_json

# Longer than a server may take to start, so that KOTA's own account of a failure arrives first.
_SECONDS = 150
_LONGEST_LINE = 64 << 20
_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "kota-setup", "version": "1"}}


async def count_tools(entry: JSON, folder: Path) -> int:
    """Raises a `KotaError` that says why the server did not answer."""
    entry = own_keys(entry)
    # A reference only passes on a variable that this process has too.
    env = {name: str(value) for name, value in table(entry, "env").items() if not str(value).startswith("$")}
    try:
        process = await asyncio.create_subprocess_exec(
            entry["command"],
            *entry["args"],
            "--log-level=error",
            cwd=folder / os.path.expanduser(entry.get("cwd", "")),
            env={**os.environ, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            limit=_LONGEST_LINE,
        )
    except OSError as error:
        raise KotaError(f"{error.strerror}: {error.filename or entry.get('cwd')}") from None
    assert process.stdin and process.stdout and process.stderr
    complaints = asyncio.create_task(process.stderr.read())
    try:
        async with asyncio.timeout(_SECONDS):
            return await _list(process.stdin, process.stdout)
    except TimeoutError:
        raise KotaError(f"no answer within {_SECONDS} s") from None
    except (EOFError, ConnectionError):
        said = (await complaints).decode(errors="replace").strip()
        raise KotaError(said.rpartition("\n")[2].removeprefix("kota: ") or "it ended without a word") from None
    finally:
        process.stdin.close()
        try:
            await asyncio.wait_for(process.wait(), 10)
        except TimeoutError:
            process.kill()


async def _list(requests: asyncio.StreamWriter, answers: asyncio.StreamReader) -> int:
    def send(**message: object) -> None:
        requests.write(encode_json({"jsonrpc": "2.0", **message}) + b"\n")

    async def request(method: str, params: JSON) -> JSON:
        send(id=method, method=method, params=params)
        while line := await answers.readline():
            if (message := decode_json(line)).get("id") == method and "method" not in message:
                if "error" in message:
                    raise KotaError(message["error"]["message"])
                return table(message, "result")
        raise EOFError

    greeting = await request("initialize", _HELLO)
    send(method="notifications/initialized")
    return len((await request("tools/list", {}))["tools"]) if "tools" in table(greeting, "capabilities") else 0
