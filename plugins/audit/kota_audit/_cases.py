"""The calls that `kota replay` makes again: from the history, or from a file."""

import re
from pathlib import Path
from typing import Any

from attrs import Factory, define

from kota_audit._history import History
from kota_core import JSON, ConfigError, JsonFile, KotaError, did_you_mean

_FILE_KEYS = ("calls", "ignore", "ignore_text")
_CALL_KEYS = ("tool", "arguments", "outcome", "result", "ignore", "ignore_text")


@define(kw_only=True)
class Case:
    label: str
    tool: str
    arguments: JSON
    outcome: str
    result: Any = None
    """None if only the outcome is known. A text is the beginning of one that the history has cut."""
    ignore: list[str] = Factory(list)
    ignore_text: list[str] = Factory(list)

    @property
    def is_recorded(self) -> bool:
        return self.label[0] == "#"

    def as_saved(self) -> JSON:
        keys = {key: getattr(self, key) for key in _CALL_KEYS}
        return {key: value for key, value in keys.items() if value not in (None, [])}


@define
class Cases:
    calls: list[Case]
    ignore: list[str] = Factory(list)
    ignore_text: list[str] = Factory(list)
    folder: Path = Factory(Path.cwd)
    """Where they run. A server's name and a relative path may mean something else in each."""

    def save(self, path: Path) -> None:
        lists = {key: getattr(self, key) for key in _FILE_KEYS[1:]}
        JsonFile(path).update(lambda document: document.update(lists, calls=[each.as_saved() for each in self.calls]))


def from_history(history: History, ids: list[int]) -> Cases:
    records = {each: history.one(each) for each in ids}
    cases = [_recorded(records[each], each) for each in ids]
    folder, *others = {Path(each["folder"] or Path.home()) for each in records.values() if each}
    if others:
        raise KotaError("These calls were made in different folders. Replay those of one folder at a time.")
    if not folder.is_dir():
        raise KotaError(f"These calls were made in {folder}, which is gone. Use `kota call`.")
    return Cases(cases, folder=folder)


def _recorded(record: JSON | None, number: int) -> Case:
    if record is None or record["method"] != "tools/call":
        raise KotaError(f"Record {number} is no call of a tool, or has expired. `kota audit` shows the ids.")
    if record["user"]:
        raise KotaError(f"Record {number} is a call of the user {record['user']}, and would run on your data.")
    if record["arguments"] is None:
        raise KotaError(f"Record {number} has no arguments. To keep those, set arguments = true under [audit].")
    if not isinstance(record["arguments"], dict):
        raise KotaError(f"The arguments of record {number} were too long to be kept whole. Use `kota call`.")
    outcome = "ok" if record["outcome"] == "ok" else "error"
    result = record["result"] if isinstance(record["result"], dict) or str(record["result"])[:1] == "{" else None
    return Case(label=f"#{number}", tool=record["name"], arguments=record["arguments"], outcome=outcome, result=result)


def from_file(path: Path) -> Cases:
    if not path.is_file():
        raise KotaError(f"{path} is neither a file nor the id of a record. `kota audit` shows the ids.")
    document = _checked(JsonFile(path).read(), _FILE_KEYS, f"{path}: ")
    if not isinstance(calls := document.get("calls"), list) or not calls:
        raise ConfigError(f"{path}: calls: expected a list of calls. `kota replay ID --save FILE` writes one.")
    cases = [_written(each, f"{path}: calls[{number}].", number) for number, each in enumerate(calls)]
    return Cases(cases, **_ignoring(document, f"{path}: "))


def _written(call: Any, place: str, number: int) -> Case:
    call = _checked(call, _CALL_KEYS, place)
    for key, kind, default in (("tool", str, None), ("arguments", dict, {}), ("result", dict, {})):
        if not isinstance(call.get(key, default), kind):
            raise ConfigError(f"{place}{key}: expected {'a name in quotes' if kind is str else 'an object'}.")
    usual = "error" if call.get("result", {}).get("isError") else "ok"
    if (outcome := str(call.get("outcome", usual)).strip().lower()) not in ("ok", "error"):
        raise ConfigError(f'{place}outcome: expected "ok" or "error".')
    own = {"tool": call["tool"].strip(), "arguments": call.get("arguments", {}), "result": call.get("result")}
    return Case(label=f"calls[{number}]", outcome=outcome, **own, **_ignoring(call, place))


def _checked(value: Any, known: tuple[str, ...], place: str) -> JSON:
    if not isinstance(value, dict):
        raise ConfigError(f"{place.rstrip('.')}: expected an object.")
    for key in (each for each in value if each not in known and not each.startswith("_comment")):
        raise ConfigError(f"{place}{key}: unknown key.{did_you_mean(key.lower(), known)}")
    return value


def _ignoring(holder: JSON, place: str) -> JSON:
    lists = {key: holder.get(key, []) for key in ("ignore", "ignore_text")}
    for key, texts in lists.items():
        if not isinstance(texts, list) or not all(isinstance(each, str) for each in texts):
            raise ConfigError(f"{place}{key}: expected a list of texts in quotes.")
    patterns_of(lists["ignore_text"], f"{place}ignore_text")
    return lists


def patterns_of(texts: list[str], place: str = "--ignore-text") -> list[re.Pattern[str]]:
    try:
        return [re.compile(each) for each in texts]
    except re.error as error:
        raise ConfigError(f"{place}: {error.pattern!r} is no regular expression ({error.msg}). Correct it.") from None
