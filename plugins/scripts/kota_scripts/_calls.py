"""The calls of one script: each takes the one call path, as the script's own caller."""

import asyncio
import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

from attrs import define

from kota_core import JSON, Call, Entry, KotaError, Tool, decode_json, encode_json, has_more_values
from kota_scripts._prelude import AT_A_TIME
from kota_scripts._shapes import shape_of
from kota_scripts._values import Converter, TooLarge
from kota_search import advice_after_failure

_MOST_HELD_BYTES = 64 << 20
_MOST_PARSED_VALUES = 100_000
_LISTED_WRITES, _SHOWN_CHARACTERS = 100, 120
_STOP_SECONDS = 1
_TOOLS_EXPLAINED = 5
_MAY_HAVE_WRITTEN = (
    "These calls had been made, and their results are gone. Do not repeat a change that succeeded. "
    "One that only reads may be made again:"
)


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
        self._shapes: dict[str, str] = {}
        """By tool, that of its last value. The latest comes last."""
        self._advice: dict[str, str] = {}
        """By tool, on the arguments of a call that failed."""
        self._turns: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._held: list[int] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._has_ended = False

    def functions(self) -> dict[str, Any]:
        """What the prelude calls."""
        return {"_kota_call": self._make, "_kota_wait": self._wait, "_kota_wake": self._wake}

    async def _wait(self, number: int) -> None:
        with self._as_task():
            await self._turns[number].wait()
            del self._turns[number]

    def _wake(self, number: int) -> None:
        self._turns[number].set()

    async def _make(self, is_raw: bool, positional: tuple[Any, ...], arguments: JSON) -> tuple[Any, bool]:
        """The call's value, and whether that is JSON which the interpreter has yet to parse."""
        self._begun += 1
        if self._has_ended or self._begun > self._most:
            raise RuntimeError(f"A script may make {self._most:,} calls. calls under [scripts] sets the limit.")
        name, *rest = positional or (None,)
        if len(rest) == 1 and isinstance(rest[0], dict):
            arguments = {**rest.pop(), **arguments}
        if rest or not isinstance(name, str):
            raise TypeError("Give a tool's name, and then its arguments by keyword or as a dict: call('tool', a=1).")
        try:
            with self._as_task(), self._holding(arguments) as plain:
                result = await self._forward(name, plain)
        except TooLarge as error:
            raise ValueError(f"{name} was not run: {error}.") from None
        except KotaError as error:
            raise RuntimeError(str(error)) from None
        if result.get("isError") and not is_raw:
            raise RuntimeError(f"{name} failed: {_text_of(result)}")
        value, is_unparsed = (result, False) if is_raw else _value_of(result)
        self._shapes.pop(name, None)
        self._shapes[name] = f"JSON from {shape_of(value)}" if is_unparsed else shape_of(value)
        return value, is_unparsed

    @contextlib.contextmanager
    def _as_task(self) -> Iterator[None]:
        self._tasks.add(task := cast(asyncio.Task[Any], asyncio.current_task()))
        try:
            yield
        finally:
            self._tasks.discard(task)

    @contextlib.contextmanager
    def _holding(self, arguments: JSON) -> Iterator[JSON]:
        """The arguments as JSON, which count against the script while their call is under way."""
        if len(self._held) >= 2 * AT_A_TIME:  # only past the prelude, or while cancelled calls are ending
            raise TooLarge(f"more than {AT_A_TIME} calls are under way")
        converter = Converter()
        try:
            plain = converter.plain(arguments)
        except TooLarge as error:
            raise TooLarge(f"an argument {error}") from None
        if self._held and sum(self._held) + converter.size > _MOST_HELD_BYTES:
            problem = f"the arguments of the calls under way would take more than {_MOST_HELD_BYTES >> 20} MiB"
            raise TooLarge(f"{problem}. Gather fewer at a time")
        self._held.append(converter.size)
        try:
            yield plain
        finally:
            self._held.remove(converter.size)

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
        lines = [_MAY_HAVE_WRITTEN, *writes] if writes else []
        if counts := ", ".join(f"{name} ×{count}" for name, count in reads.items()):
            lines.append(f"Read-only calls, which may be made again: {counts}.")
        return "\n".join(lines) or "No tool had been called."

    def lessons(self) -> list[str]:
        """What a model needs to mend a script: the schemas that it missed, and the shapes that it was given."""
        shapes = [f"- {name}: {shape}" for name, shape in list(self._shapes.items())[-_TOOLS_EXPLAINED:]]
        lines = [
            *list(self._advice.values())[-_TOOLS_EXPLAINED:],
            *(["The last calls gave:", *shapes] if shapes else []),
        ]
        return list(map(self._call.gateway.secrets.redact, lines))

    async def _forward(self, name: str, arguments: JSON) -> JSON:
        tool = await self._call.find_tool(name)
        if self._read_only and not tool.read_only:
            raise RuntimeError(f"{tool.name} is not known to be read-only, so it was not run. Use kota_run.")
        if self._read_only and isinstance(tool, Tool) and tool.takes_url:
            raise RuntimeError(f"{tool.name} takes a URL, so it can send data out, and was not run. Use kota_run.")
        # An untrusted server's hint admits nothing, but is good enough to advise by.
        only_reads = tool.read_only or (tool.definition.get("annotations") or {}).get("readOnlyHint") is True
        self._made.append(made := _Made(tool.name, None if only_reads else self._shown(arguments)))
        try:
            result = await self._call.forward(
                tool.name, arguments, as_step=True, on_progress=partial(self._progress, tool.name)
            )
        except KotaError:
            await self._note_failure(made, tool, arguments)
            raise
        made.outcome = "succeeded"
        if result.get("isError"):
            await self._note_failure(made, tool, arguments)
        if result.get("resultType") == "task":
            raise RuntimeError(f"{tool.name} has begun a task, which a script cannot wait for.")
        return result

    async def _note_failure(self, made: _Made, tool: Entry, arguments: JSON) -> None:
        made.outcome = "failed"
        if tool.name not in self._advice and (advice := await advice_after_failure(tool, arguments)):
            self._advice[tool.name] = advice

    def _shown(self, arguments: JSON) -> str:
        text = encode_json(self._call.gateway.secrets.redact_json(_beginning(arguments))).decode()
        return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"

    def _progress(self, name: str, params: JSON) -> None:
        """Each tool counts for itself, and a client expects one number that only grows."""
        self._reports += 1
        count = "/".join(str(params[key]) for key in ("progress", "total") if params.get(key) is not None)
        self._call.progress(self._reports, message=f"{name}: {params.get('message') or count}")


def _beginning(value: Any) -> Any:
    """More of it than is shown, so that masking large arguments costs little. A text stays whole, for its secrets."""
    if isinstance(value, dict):
        return {key: _beginning(item) for key, item in itertools.islice(value.items(), _SHOWN_CHARACTERS)}
    return [_beginning(item) for item in value[:_SHOWN_CHARACTERS]] if isinstance(value, list) else value


def _value_of(result: JSON) -> tuple[Any, bool]:
    if "structuredContent" in result:
        return result["structuredContent"], False
    if own := [block for block in _blocks(result) if block.get("_meta") != {"kota/note": True}]:
        result = {"content": own}  # a REST API's headers are no part of its value
    if not (text := _text_of(result)) and any(block.get("type") != "text" for block in _blocks(result)):
        return result["content"], False
    if has_more_values(data := text.encode("utf-8", "replace"), _MOST_PARSED_VALUES):  # it would stall the gateway
        return text, True
    with contextlib.suppress(ValueError):
        return decode_json(data), False
    return text, False


def _blocks(result: JSON) -> list[JSON]:
    content = result.get("content")
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def _text_of(result: JSON) -> str:
    return "\n".join(str(block.get("text", "")) for block in _blocks(result) if block.get("type") == "text")
