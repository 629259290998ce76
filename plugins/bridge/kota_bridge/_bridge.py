"""The standard streams of `kota stdio --connect`."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Mapping
from typing import Any

from kota_bridge._relay import MAX_MESSAGE_BYTES, Relay
from kota_bridge._targets import Address
from kota_core import JSON, Gateway, LineReader, decode_json, encode_json, wire

# For `echo … | kota stdio`, which closes stdin before the answer is ready.
_LAST_ANSWERS_SECONDS = 3
_MOST_CHUNKS_AHEAD = 1024


async def run(gateway: Gateway, address: Address, query: Mapping[str, str]) -> None:
    """Relay until stdin closes, or a signal comes."""
    loop = asyncio.get_running_loop()
    patience: asyncio.Future[float] = loop.create_future()
    output, sys.stdout = sys.stdout.buffer, sys.stderr

    def stop(seconds: float = 0) -> None:
        if not patience.done():
            patience.set_result(seconds)

    def emit(message: JSON) -> None:
        # Blocking here is the back pressure: while the client does not read, neither does the bridge.
        try:
            output.write(encode_json(message) + b"\n")
            output.flush()
        except OSError:
            stop()

    def refuse(request_id: Any, code: int, problem: str) -> None:
        emit({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": problem}})

    def on_line(line: bytes) -> None:
        if not (line := line.removeprefix(b"\xef\xbb\xbf").strip()):
            return
        try:
            message = decode_json(line)
        except (ValueError, RecursionError):
            refuse(None, wire.PARSE_ERROR, "The line is not valid JSON.")
            return
        if isinstance(message, dict) and message.get("params", {}) is None:
            del message["params"]
        if _is_well_formed(message):
            relay.take(message)
        else:
            request_id = message.get("id") if isinstance(message, dict) else None
            refuse(request_id, wire.INVALID_REQUEST, "Expected one JSON-RPC message, with objects as params and _meta.")

    def on_oversize(request_id: int | str | None) -> None:
        refuse(request_id, wire.INVALID_REQUEST, f"The message is larger than {MAX_MESSAGE_BYTES >> 20} MiB.")

    relay, lines = Relay(gateway, address, query, emit), LineReader(MAX_MESSAGE_BYTES, on_line, on_oversize)
    room = threading.Semaphore(_MOST_CHUNKS_AHEAD)

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            with contextlib.suppress(OSError):
                while room.acquire() and (data := os.read(0, 1 << 16)):
                    loop.call_soon_threadsafe(lines.feed, data)
                    loop.call_soon_threadsafe(room.release)
            loop.call_soon_threadsafe(lines.flush)
            loop.call_soon_threadsafe(stop, _LAST_ANSWERS_SECONDS)

    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):  # Windows
            loop.add_signal_handler(number, stop)
    threading.Thread(target=read, daemon=True).start()
    await relay.close(await patience)


def _is_well_formed(message: Any) -> bool:
    if not isinstance(message, dict) or not isinstance(params := message.get("params", {}), dict):
        return False
    return isinstance(message.get("method", ""), str) and isinstance(params.get("_meta") or {}, dict)
