"""The calls of one script: each takes the one call path, as the script's own caller."""

import asyncio
import contextlib
from collections import Counter
from functools import partial
from typing import Any, cast

from attrs import define

from kota_core import JSON, Call, KotaError, decode_json, encode_json
from kota_scripts._values import Converter, TooLarge

_AT_A_TIME = 16
_LISTED_WRITES, _SHOWN_CHARACTERS = 100, 120
_STOP_SECONDS = 1


@define
class _Made:
    name: str
    arguments: str | None
    """Kept of a tool that may change something."""
    outcome: str = "was cancelled, and may have run"


class Calls:
    def __init__(self, call: Call, most: int, *, read_only: bool) -> None:
        self._call = call
        self._most = most
        self._read_only = read_only
        self._begun = self._reports = 0
        self._made: list[_Made] = []
        self._turns = asyncio.Semaphore(_AT_A_TIME)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._has_ended = False

    async def call(self, /, *positional: Any, **arguments: Any) -> Any:
        result, name = await self.call_raw(*positional, **arguments), positional[0]
        if result.get("isError"):
            raise RuntimeError(f"{name} failed: {_text_of(result)}")
        if "structuredContent" in result:
            return result["structuredContent"]
        if not (text := _text_of(result)) and any(block.get("type") != "text" for block in _blocks(result)):
            return result["content"]
        with contextlib.suppress(ValueError):
            return decode_json(text.encode("utf-8", "replace"))
        return text

    async def call_raw(self, /, *positional: Any, **arguments: Any) -> JSON:
        self._begun += 1
        if self._has_ended or self._begun > self._most:
            raise RuntimeError(f"A script may make {self._most:,} calls. calls under [scripts] sets the limit.")
        if len(positional) != 1 or not isinstance(name := positional[0], str):
            raise TypeError("Give a tool's name, and then its arguments by keyword: call('tool', a=1, **others).")
        self._tasks.add(task := cast(asyncio.Task[Any], asyncio.current_task()))
        try:
            async with self._turns:
                return await self._forward(name, Converter().plain(arguments))
        except TooLarge as error:
            raise ValueError(f"{name} was not run: an argument {error}.") from None
        except KotaError as error:
            raise RuntimeError(str(error)) from None
        finally:
            self._tasks.discard(task)

    async def end(self) -> bool:
        """Cancel the calls that are still under way. True if there were any."""
        self._has_ended = True
        if running := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(running, timeout=_STOP_SECONDS)
        return bool(running)

    def report(self) -> str:
        """What has run, so that a model repeats no write."""
        writes = [
            f"- {each.name}({each.arguments}) {each.outcome}" for each in self._made if each.arguments is not None
        ]
        if len(writes) > _LISTED_WRITES:
            half = _LISTED_WRITES // 2
            writes[half:-half] = [f"- … {len(writes) - 2 * half:,} more, in the script's order …"]
        reads = Counter(each.name for each in self._made if each.arguments is None)
        lines = ["These calls had already been made. Do not repeat those that succeeded:", *writes] if writes else []
        lines += [f"Read-only calls made: {', '.join(f'{name} ×{count}' for name, count in reads.items())}."] * bool(
            reads
        )
        return "\n".join(lines) or "No tool had been called."

    async def _forward(self, name: str, arguments: JSON) -> JSON:
        tool = await self._call.find_tool(name)
        if self._read_only and not tool.read_only:
            raise RuntimeError(f"{tool.name} is not known to be read-only, so it was not run. Use kota_run.")
        self._made.append(made := _Made(tool.name, None if tool.read_only else self._shown(arguments)))
        try:
            result = await self._call.forward(tool.name, arguments, on_progress=partial(self._progress, tool.name))
        except KotaError:
            made.outcome = "failed"
            raise
        made.outcome = "failed" if result.get("isError") else "succeeded"
        if result.get("resultType") == "task":
            raise RuntimeError(f"{tool.name} has begun a task, which a script cannot wait for.")
        return result

    def _shown(self, arguments: JSON) -> str:
        text = encode_json(self._call.gateway.secrets.redact_json(arguments)).decode()
        return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"

    def _progress(self, name: str, params: JSON) -> None:
        """Each tool counts for itself, and a client expects one number that only grows."""
        self._reports += 1
        count = "/".join(str(params[key]) for key in ("progress", "total") if params.get(key) is not None)
        self._call.progress(self._reports, message=f"{name}: {params.get('message') or count}")


def _blocks(result: JSON) -> list[JSON]:
    content = result.get("content")
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _text_of(result: JSON) -> str:
    return "\n".join(str(block.get("text", "")) for block in _blocks(result) if block.get("type") == "text")
