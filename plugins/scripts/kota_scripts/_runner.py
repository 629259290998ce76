"""Running scripts in Monty, which has no files, network or environment, and runs in processes of its own."""

import asyncio
import contextlib
import os
from collections import Counter
from functools import partial
from typing import Any

from pydantic_monty import (
    AsyncMonty,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    ResourceLimits,
)

from kota_core import JSON, Call, Refusal, ToolError, encode_json
from kota_scripts._calls import Calls
from kota_scripts._prelude import PRELUDE, PRELUDE_FILE, UNAWAITED
from kota_scripts._reaper import Reaper
from kota_scripts._settings import Limits
from kota_scripts._values import Converter, TooLarge

MOST_SCRIPTS, MOST_PER_SESSION, MOST_PER_TOKEN, KEPT_FOR_OWNER = 16, 12, 4, 4
_LONGEST_SCRIPT = 200_000
_LONGEST_CAUSE = 4000
_PRINTED_FACTOR = 10
_LOW_PRIORITY = 19
# A call may take several round trips to the interpreter. This only bounds a script that goes on past its last call.
_ROUND_TRIPS_PER_CALL = 8


class _Printed:
    def __init__(self, most: int) -> None:
        self._most = most
        self._parts: list[str] = []
        self._size = 0

    def write(self, _stream: str, text: str) -> None:
        self._parts += [text[: self._most - self._size]] if self._size < self._most else []
        self._size += len(text)
        if self._size > _PRINTED_FACTOR * self._most:
            raise RuntimeError(f"The script has printed far more than {self._most:,} characters. Print less.")

    def __str__(self) -> str:
        return "".join(self._parts) + f"\n[cut at {self._most:,} characters]" * (self._size > self._most)


def _holder(call: Call) -> str:
    return call.session.id if call.connection.has_own_servers else call.caller.name


class Runner:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._pool = AsyncMonty(min_processes=0, max_processes=MOST_SCRIPTS)
        self._reaper = Reaper()
        self._opening: asyncio.Future[Any] | None = None
        self._running: Counter[str] = Counter()

    async def close(self) -> None:
        if self._opening and self._opening.done() and not self._opening.exception():
            await self._pool.__aexit__(None, None, None)
        await asyncio.to_thread(self._reaper.close)

    async def run(self, call: Call, read_only: bool) -> JSON:
        code, name = self._admit(call), _holder(call)
        calls, printed = Calls(call, self._limits.calls, read_only=read_only), _Printed(self._limits.characters)
        self._running[name] += 1
        try:
            (value, unawaited), cause = await self._interpret(code, calls, printed), None
        except MontyError as error:
            value, unawaited, cause = None, [], self._cause(error, code)
        finally:
            self._running -= Counter([name])
            had_loose_ends = await calls.end()
        try:
            if cause is None:
                return self._result(
                    value, str(printed), _notices(unawaited, calls.report() if had_loose_ends else None)
                )
        except TooLarge as error:
            cause = f"The script ran to its end, but its value {error}. Return less."
        output = [f"It printed:\n{text}"] if (text := str(printed)) else []
        raise ToolError("\n".join([cause, *calls.lessons(), calls.report(), *output]))

    def _admit(self, call: Call) -> str:
        if not isinstance(code := call.arguments.get("code"), str) or len(code) > _LONGEST_SCRIPT:
            raise ToolError(f'{call.entry.name} needs {{"code": "…"}}, of up to {_LONGEST_SCRIPT:,} characters.')
        if _is_within_a_script(call.parent):
            raise ToolError("A script cannot run another. Write a function instead.")
        is_owner = call.caller.permits is None
        share = MOST_PER_SESSION if call.gateway.process.is_resident else MOST_SCRIPTS
        is_full = self._running.total() >= MOST_SCRIPTS - KEPT_FOR_OWNER * (not is_owner)
        if is_full or self._running[_holder(call)] >= (share if is_owner else MOST_PER_TOKEN):
            raise Refusal("Too many scripts are running, so this one was not run. Try again shortly.")
        return code.encode("utf-8", "replace").decode()

    async def _interpret(self, code: str, calls: Calls, printed: _Printed) -> tuple[Any, list[str]]:
        """Its value, and the tools whose calls it has prepared and never awaited."""
        self._opening = self._opening or asyncio.ensure_future(self._pool.__aenter__())
        await asyncio.shield(self._opening)
        limits = ResourceLimits(
            max_feed_duration_secs=self._limits.seconds,
            max_total_sleep_secs=self._limits.seconds,
            max_memory=self._limits.megabytes << 20,
            max_suspensions=1000 + _ROUND_TRIPS_PER_CALL * self._limits.calls,
        )
        async with self._pool.checkout(limits=limits, os_policy={"sleep_system_max": self._limits.seconds}) as session:
            with contextlib.suppress(AttributeError, OSError):  # so that a runaway leaves the cores to the gateway
                if session.worker_pid:
                    os.setpriority(os.PRIO_PROCESS, session.worker_pid, _LOW_PRIORITY)
            feed = partial(session.feed_run, external_lookup=calls.functions(), print_callback=printed.write)
            with self._reaper.watching(session.worker_pid):
                await feed(PRELUDE)
                value = await feed(code)
                with contextlib.suppress(MontyError):  # the script has used these names for something else
                    return value, await feed(UNAWAITED)
                return value, []

    def _cause(self, error: MontyError, code: str) -> str:
        if isinstance(error, MontyCrashedError):
            return f"The script {'ran out of time' if error.timed_out else 'crashed its interpreter'}."
        if not isinstance(error, MontyRuntimeError | MontySyntaxError):
            return f"The script failed: {error}"
        cause, frames = error.display("type-msg")[:_LONGEST_CAUSE], error.traceback()
        frames = [frame for frame in frames if frame.filename != PRELUDE_FILE]
        if cause.startswith("RuntimeError: suspension limit"):
            cause = f"It began far more than {self._limits.calls:,} calls or sleeps. See calls under [scripts]."
        key = {"TimeoutError": "seconds", "MemoryError": "megabytes"}.get(cause.partition(":")[0])
        cause += f" ({key} under [scripts] in kota.toml sets the limit)" if key and "limit" in cause else ""
        places = [(frame.line, frame.source_line or "") for frame in frames[-1:]]
        if error.traceback() and not places:  # a gathered call is a task, whose traceback has no line of the script
            places = [(number, line) for number, line in enumerate(code.split("\n"), 1) if "gather(" in line]
        if len(places) != 1:
            return f"The script failed: {cause}"
        return f"The script failed at line {places[0][0]}: {cause}\n    {places[0][1].strip()[:200]}"

    def _result(self, value: Any, output: str, notices: list[str]) -> JSON:
        converter, most = Converter(lifts_content=True), self._limits.characters
        answer = {"result": converter.plain(value)}
        if len(text := encode_json(answer["result"]).decode()) > most:
            answer["result"] = text[:most]
            notices.append(f"The value has {len(text):,} characters as JSON, and this is their beginning. Return less.")
        answer |= {key: each for key, each in (("output", output), ("notices", notices)) if each}
        blocks = [{"type": "text", "text": encode_json(answer).decode()}, *converter.blocks]
        return {"content": blocks, "structuredContent": answer}


def _notices(unawaited: list[str], report: str | None) -> list[str]:
    never = f"A call of {', '.join(str(name)[:200] for name in unawaited)} was not awaited, so it was not run."
    return [never] * bool(unawaited) + [f"The script ended before all its calls had. {report}"] * bool(report)


def _is_within_a_script(call: Call | None) -> bool:
    return call is not None and ("script" in call.entry.tags or _is_within_a_script(call.parent))
