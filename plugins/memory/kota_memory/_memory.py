"""The tools of memory."""

import builtins
import json
from typing import Annotated, Any, get_args

import kota_core
from kota_core import Call, Caller
from kota_dates import Clock
from kota_projects import Projects
from kota_storage import Database, Limit, Offset, Row, Transaction, search_terms

from . import _recall
from ._values import Category, encode, fold, guess_category, merge, texts_in

Key = Annotated[str, {"minLength": 1, "maxLength": 250}]

_NOTES_KEY = "conversation_notes"
_OF_A_PROJECT = f"{_NOTES_KEY}/"
_DEEPEST_PAGE = 10_000
_BRIEFING_CHARACTERS = 2000


class Memory:
    def __init__(self, database: Database, clock: Clock, projects: Projects) -> None:
        self._projects = projects
        self._database = database
        self._clock = clock

    def set(self, call: Call, key: Key, value: Any, category: Category | None = None) -> Row:
        """Remember a fact for later conversations. Replaces the key's value; memory_update adds to it."""
        if _is_for_notes(key):
            prefix = _split_category(key)[0]
            key = f"{prefix}:" * bool(prefix) + self._notes_key(call.caller)
        with self._database.write() as tx:
            old = _exact(tx, _split_category(key)[1])
            row = self._put(tx, key, value, category)
        # The caller may take "connections:sam" and "preferences:sam" for two keys.
        if old and old["category"] != row["category"] and old["value"] != row["value"]:
            return self._show(row) | {"replaced": {"category": old["category"], "value": json.loads(old["value"])}}
        return self._show(row)

    def get(self, call: Call, query: Annotated[Key, "A key, category:key, a few words or a question"]) -> Row:
        """Recall one fact: the exact key, else the best match with a confidence below 1."""
        with self._database.read() as tx:
            exact = self._find(tx, query, call.caller)
            category, words = _split_category(query)
            match = (exact, 1.0) if exact else _recall.best_match(tx, words, category)
            if match is None:
                related = _recall.related_keys(tx, words, category)
                return {"found": False} | ({"related_keys": related} if related else {})
        return {"found": True, **self._show(match[0]), "confidence": match[1]}

    def search(self, query: Key, category: Category | None = None, limit: Limit = 10, offset: Offset = 0) -> Row:
        """Find all that is remembered about a subject, by words in keys and values."""
        if offset > _DEEPEST_PAGE:
            raise kota_core.ToolError(f"offset: at most {_DEEPEST_PAGE}. Add words to narrow the search.")
        with self._database.read() as tx:
            rows, has_every_word = _recall.search(tx, _recall.query_terms(query), category, offset + limit + 1)
        page: Row = {"memories": [self._show(row) for row in rows[offset : offset + limit]]}
        if len(rows) > offset + limit:
            page["next_offset"] = offset + limit
        if rows and not has_every_word:
            page["note"] = "None has every word. These are the newest that have some."
        return page

    def update(self, call: Call, key: Key, addition: Any) -> Row:
        """Add to a remembered fact: objects merge, lists grow and text is joined."""
        with self._database.write() as tx:
            row = self._require(tx, key, call.caller)
            # What a project adds to the notes of no project is its own.
            own = self._notes_key(call.caller) if _is_for_notes(key) else row["key"]
            return self._show(self._put(tx, own, merge(json.loads(row["value"]), addition), row["category"]))

    def list_archived(self, limit: Limit = 20, offset: Offset = 0) -> Row:
        """Read cleared state and earlier conversation notes, newest first."""
        with self._database.read() as tx:
            archive = tx.tables["memory_archive"]
            return tx.page("archived", archive.select().order_by(archive.c.id.desc()), limit, offset, self._show)

    def delete(self, call: Call, key: Key) -> Row:
        """Forget a fact for good, when the user asks or it is wrong. Takes the exact key."""
        with self._database.write() as tx:
            return {"deleted": self._show(tx.delete(tx.tables["memory"], self._require(tx, key, call.caller)["id"]))}

    def clear_state(self, call: Call) -> Row:
        """Start afresh: move the state category to the archive, but for other projects' notes."""
        with self._database.write() as tx:
            table = tx.tables["memory"]
            rows = tx.rows(table.select().where(table.c.category == "state").order_by(table.c.id))
            own = fold(self._notes_key(call.caller))
            rows = [row for row in rows if row["folded_key"] == own or not row["folded_key"].startswith(_OF_A_PROJECT)]
            for row in rows:
                self._archive(tx, row)
        return {"archived": len(rows)}

    def save_conversation_notes(
        self,
        call: Call,
        summary: Annotated[str, {"minLength": 1}],
        flow: str | None = None,
        tone: str | None = None,
        highlights: builtins.list[str] | None = None,
        nextSteps: builtins.list[str] | None = None,
        additionalContext: str | None = None,
        capturedAt: str | None = None,
        metadata: dict[str, Any] | None = None,
        project: Annotated[str | None, "Default: this session's", {"pattern": r"^[\w.-]{1,100}$"}] = None,
    ) -> Row:
        """Before a conversation ends, leave notes for the project's next briefing. Its older notes are archived."""
        captured = self._clock.read_moment(capturedAt, "capturedAt", "past") if capturedAt else self._clock.now()
        notes = {"summary": summary, "flow": flow, "tone": tone, "highlights": highlights, "nextSteps": nextSteps}
        more = {"additionalContext": additionalContext, "capturedAt": captured, "metadata": metadata}
        key = _OF_A_PROJECT + project if project else self._notes_key(call.caller)
        with self._database.write() as tx:
            if earlier := _exact(tx, key):
                self._archive(tx, earlier)
            return self._show(self._put(tx, key, self._clock.show(notes | more), "state"))

    def section(self, caller: Caller) -> Any:
        if not self._database.is_used():
            return None
        with self._database.read() as tx:
            row = self._notes(tx, caller)
        if row is None:
            return None
        notes = json.loads(row["value"])
        if len(row["value"]) <= _BRIEFING_CHARACTERS:
            return notes
        summary = notes.get("summary", notes) if isinstance(notes, dict) else notes
        return {
            "summary": " ".join(texts_in(summary))[:_BRIEFING_CHARACTERS],
            "capturedAt": self._clock.write(row["last_updated"]),
            "more": f"memory_get with {_NOTES_KEY} gives the whole notes.",
        }

    def list(self, category: Category | None = None, limit: Limit = 100, offset: Offset = 0) -> Row:
        """See what is remembered, as category:key, newest first."""
        with self._database.read() as tx:
            table = tx.tables["memory"]
            query = table.select().where(table.c.category == category) if category else table.select()
            return tx.page("keys", query.order_by(table.c.id.desc()), limit, offset, "{category}:{key}".format_map)

    def _notes_key(self, caller: Caller) -> str:
        return _OF_A_PROJECT + project if (project := self._projects.name_for(caller)) else _NOTES_KEY

    def _notes(self, tx: Transaction, caller: Caller) -> Row | None:
        """Until a project has its own, those of no project. All notes from before projects are such."""
        return _exact(tx, self._notes_key(caller)) or _exact(tx, _NOTES_KEY)

    def _find(self, tx: Transaction, key: str, caller: Caller) -> Row | None:
        return self._notes(tx, caller) if _is_for_notes(key) else _exact(tx, key)

    def _require(self, tx: Transaction, key: str, caller: Caller) -> Row:
        if row := self._find(tx, key, caller):
            return row
        raise kota_core.ToolError(f"Not found: no memory has the key {key!r}. Find it with memory_search.")

    def _put(self, tx: Transaction, key: str, value: Any, category: str | None) -> Row:
        table, now = tx.tables["memory"], self._clock.now()
        prefix, key = _split_category(key)
        if not fold(key):
            raise kota_core.ToolError("key: it is blank. Give a name to find the fact by.")
        old = tx.first(table.select().where(table.c.folded_key == fold(key)))
        if old:
            # A new id keeps the order of the text index the order of last change.
            tx.delete(table, old["id"])
        values = {
            "key": key.strip(),
            "folded_key": fold(key),
            "category": category or prefix or (old["category"] if old else guess_category(key)),
            "value": encode(value),
            "key_terms": " ".join(search_terms(key)),
            "terms": " ".join(search_terms(" ".join([key, *texts_in(value)]))),
            "created_at": old["created_at"] if old else now,
            "last_updated": now,
        }
        return tx.insert(table, values)

    def _archive(self, tx: Transaction, row: Row) -> None:
        kept = {field: row[field] for field in ("key", "category", "value")}
        tx.insert(tx.tables["memory_archive"], kept | {"archived_at": self._clock.now()})
        tx.delete(tx.tables["memory"], row["id"])

    def _show(self, row: Row) -> Row:
        times = ("archived_at",) if "archived_at" in row else ("created_at", "last_updated")
        return self._clock.show(row, "key", "category", *times) | {"value": json.loads(row["value"])}


def _split_category(key: str) -> tuple[str | None, str]:
    prefix, _, rest = key.partition(":")
    if rest and fold(prefix) in get_args(Category):
        return fold(prefix), _split_category(rest)[1]
    return None, key


def _exact(tx: Transaction, key: str) -> Row | None:
    table = tx.tables["memory"]
    category, name = _split_category(key)
    row = tx.first(table.select().where(table.c.folded_key == fold(name)))
    return row if row and category in (None, row["category"]) else None


def _is_for_notes(key: str) -> bool:
    """Whether it means those of the caller's project."""
    return fold(_split_category(key)[1]) == _NOTES_KEY
