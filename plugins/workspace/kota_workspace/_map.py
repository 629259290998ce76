"""The tool that shows a notes folder."""

import datetime as dt
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import kota_core
from kota_dates import Clock

from ._folder import LARGEST_NOTE, Item, checked_root, read_start, walk, while_wanted

Record = dict[str, Any]
TimeFormat = Literal["absolute", "relative", "both"]

_TOP = 10
_SNIPPET = 200
_MOST_WORDS = 32


class Workspace:
    def __init__(self, folder: Path, home: Path, clock: Clock) -> None:
        self._folder = folder
        self._home = home
        self._clock = clock

    def map(
        self,
        call: kota_core.Call,
        path: str = ".",
        search: Annotated[str, "Words in names, tags, links or text"] = "",
        mode: Annotated[
            Literal["summary", "explore", "detailed", "stats", "full"], "A digest, the tree, or the tree with links"
        ] = "summary",
        max_depth: Annotated[int, "Of the tree", {"minimum": 1}] = 4,
        limit: Annotated[int, {"minimum": 1, "maximum": 500}] = 50,
        offset: Annotated[int, {"minimum": 0}] = 0,
        exclude: Annotated[str | list[str] | None, "Paths, names or globs"] = None,
        include_snippets: bool = False,
        context: Literal["summary", "detailed"] = "summary",
        time_format: TimeFormat = "absolute",
    ) -> Record:
        """Find your way in the user's notes folder: get a digest or a tree of it, or search it."""
        if len(words := _fold(search).split()) > _MOST_WORDS:
            raise kota_core.ToolError(f"search: at most {_MOST_WORDS} words.")
        root = checked_root(self._folder, self._home)
        items, skipped = walk(root, path, [exclude] if isinstance(exclude, str) else exclude or [], call)
        files = [item for item in items if not item.is_folder]
        result: Record = {"files": len(files), "folders": len(items) - len(files)}
        if skipped:
            result["links_or_unreadable"] = {"count": len(skipped), "first": skipped[:_TOP]}
        if not words and mode in ("summary", "stats"):
            return result | self._digest(files, time_format, call)

        found = (
            _search(while_wanted(files, call), words)
            if words
            else [(item, {}) for item in items if item.depth <= max_depth]
        )
        sizes = Counter(folder for item in files for folder in _folders_of(item))
        is_detailed = "detailed" in (mode, context)
        shown = []
        for item, reasons in found[offset : offset + limit]:
            if item.is_folder:
                is_cut = item.depth == max_depth and sizes[item.path]
                shown.append({"path": item.path, "files": sizes[item.path]} | ({"truncated": True} if is_cut else {}))
                continue
            facts, body = _read(item)
            if not is_detailed:
                facts = {name: facts[name] for name in ("title", "tags", "problem") if name in facts}
            record = {"path": item.path, "modified": self._when(item, time_format), **facts, **reasons}
            if is_detailed:
                record["bytes"] = item.size
            if include_snippets and body.strip():
                record["snippet"] = _snippet(body, words)
            shown.append(record)
        result |= {"matches" if words else "tree": shown, "total": len(found)}
        return result | ({"next_offset": offset + limit} if offset + limit < len(found) else {})

    def _digest(self, files: list[Item], time_format: TimeFormat, call: kota_core.Call) -> Record:
        notes = [_read(item)[0] for item in while_wanted(files, call)]
        counts = {
            "top_types": Counter(Path(item.path).suffix.lower() or "none" for item in files),
            "top_folders": Counter(folder for item in files for folder in _folders_of(item)),
            "top_tags": Counter(tag for facts in notes for tag in facts.get("tags", ())),
            "most_linked": Counter(link for facts in notes for link in facts.get("links", ())),
        }
        recent = sorted(files, key=lambda item: -item.modified)[:_TOP]
        return {name: dict(count.most_common(_TOP)) for name, count in counts.items() if count} | {
            "recent": [{"path": item.path, "modified": self._when(item, time_format)} for item in recent]
        }

    def _when(self, item: Item, time_format: TimeFormat) -> str:
        modified = dt.datetime.fromtimestamp(item.modified, dt.UTC)
        minutes = max(0, int((self._clock.now() - modified).total_seconds() // 60))
        size, unit = (1440, "day") if minutes >= 1440 else (60, "hour") if minutes >= 60 else (1, "minute")
        absolute, relative = self._clock.write(modified), f"{minutes // size} {unit}{'s' * (minutes // size != 1)} ago"
        return {"absolute": absolute, "relative": relative, "both": f"{absolute} ({relative})"}[time_format]


def _read(item: Item) -> tuple[Record, str]:
    from ._notes import read_note

    try:
        data = read_start(item)
    except OSError as error:
        return {"problem": f"It cannot be read: {error.strerror}."}, ""
    facts, body = read_note(data or b"")
    if data and item.size > LARGEST_NOTE:
        facts["problem"] = f"Only its first {LARGEST_NOTE:,} bytes were read."
    return facts, body


def _search(files: Iterable[Item], words: list[str]) -> list[tuple[Item, Record]]:
    """The files that have every word; first those that need no word from their text, then the newest."""
    ranked = []
    for item in files:
        facts, body = _read(item)
        places = {"path": item.path, "title": facts.get("title", ""), "text": body}
        places |= {name: " ".join(facts.get(name, ())) for name in ("tags", "topics", "links")}
        places["front_matter"] = " ".join(facts.get("front_matter", {}).values())
        folded = {name: _fold(text) for name, text in places.items()}
        hits = [{name for name, text in folded.items() if word in text} for word in words]
        if all(hits):
            rank = (hits.count({"text"}), -item.modified)
            ranked.append((rank, item, {"matched_in": sorted(set().union(*hits))}))
    return [(item, reasons) for _, item, reasons in sorted(ranked, key=lambda each: each[0])]


def _folders_of(item: Item) -> list[str]:
    return [item.path[: end + 1] for end, character in enumerate(item.path) if character == "/"]


def _snippet(body: str, words: list[str]) -> str:
    text = " ".join(body.split())
    start = max(0, min((at for word in words if (at := _fold(text).find(word)) >= 0), default=0) - _SNIPPET // 4)
    return "…" * (start > 0) + text[start : start + _SNIPPET] + "…" * (start + _SNIPPET < len(text))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
