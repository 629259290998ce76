"""The tools of the content calendar."""

import datetime as dt
import re
from typing import Annotated, Any, Literal, Required, TypedDict

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row, Transaction, containing


class Asset(TypedDict, total=False):
    label: Required[str]
    type: str
    url: str
    path: str
    notes: str


Name = Annotated[str, {"minLength": 1, "maxLength": 250}]
OptionalName = Annotated[str | None, {"minLength": 1, "maxLength": 250}]
Texts = str | list[str] | None

_TEXTS = ("title", "status", "channel", "owner", "campaign", "summary", "description", "brief", "call_to_action")
_MOMENTS = ("scheduled_for", "publish_at", "due_at")
_LISTS = ("tags", "notes")
_FIELDS = (*_TEXTS, *_MOMENTS, *_LISTS, "assets", "metadata")


class Items:
    """`create_item` and `update_item` read their fields from the call, which tells null from absent."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def create_item(
        self,
        call: kota_core.Call,
        title: Name,
        id: Annotated[OptionalName, "Default: made from the title"] = None,
        status: Annotated[Name, "Such as idea, draft, scheduled, published"] = "idea",
        channel: str | None = None,
        owner: str | None = None,
        campaign: str | None = None,
        summary: str | None = None,
        description: str | None = None,
        brief: str | None = None,
        call_to_action: str | None = None,
        scheduled_for: str | None = None,
        publish_at: str | None = None,
        due_at: str | None = None,
        tags: Texts = None,
        notes: Texts = None,
        assets: list[Asset] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> Row:
        """Plan a post, article or video, from a first idea to a publishing date."""
        now = self._clock.now()
        item = dict.fromkeys(_FIELDS) | {"status": status} | self._read(call.arguments)
        with self._database.write() as tx:
            if id and _is_taken(tx, id):
                raise kota_core.ToolError(f"id: {id!r} is taken. Update that item, or choose another id.")
            identity = {"id": id or _free_id(tx, title), "created_at": now, "updated_at": now}
            return self._show(tx.insert(tx.tables["content_calendar"], item | self._derived(item) | identity))

    def update_item(
        self,
        call: kota_core.Call,
        id: str,
        title: OptionalName = None,
        status: OptionalName = None,
        status_note: Annotated[str | None, "Why, for the history"] = None,
        channel: str | None = None,
        owner: str | None = None,
        campaign: str | None = None,
        summary: str | None = None,
        description: str | None = None,
        brief: str | None = None,
        call_to_action: str | None = None,
        scheduled_for: str | None = None,
        publish_at: str | None = None,
        due_at: str | None = None,
        tags: Texts = None,
        append_tags: Texts = None,
        notes: Texts = None,
        append_notes: Texts = None,
        assets: list[Asset] | None = None,
        metadata: dict[str, Any] | None = None,
        merge_metadata: bool = False,
    ) -> Row:
        """Move a planned post along, or edit it. null clears a field; an absent field is kept."""
        given, now = self._read(call.arguments), self._clock.now()
        with self._database.write() as tx:
            table = tx.tables["content_calendar"]
            old = tx.require(table, id)
            item = old | given
            for field, added in (("tags", append_tags), ("notes", append_notes)):
                item[field] = _distinct([*(item[field] or ()), *_listed(added)])
            if merge_metadata and metadata is not None:
                item["metadata"] = (old["metadata"] or {}) | metadata
            changed = [field for field in _FIELDS if item[field] != old[field]]
            if changed or status_note:
                step = {"at": now.astimezone(dt.UTC).isoformat(), "changed": changed, "status": item["status"]}
                item["history"] = [*(old["history"] or ()), step | ({"note": status_note} if status_note else {})]
                item["updated_at"] = now
            return self._show(tx.update(table, id, item | self._derived(item)))

    def get_item(self, id: str) -> Row:
        """Read a planned post in full, with its history."""
        with self._database.read() as tx:
            row = tx.require(tx.tables["content_calendar"], id)
        history = [step | {"at": self._clock.write(_parse(step["at"]))} for step in row["history"] or ()]
        return self._show(row) | {"history": history}

    def list_items(
        self,
        status: Texts = None,
        channel: Texts = None,
        scheduled_from: str | None = None,
        scheduled_to: str | None = None,
        search: str = "",
        sort: Literal["scheduled", "created", "updated"] = "scheduled",
        limit: Limit = 50,
        offset: Offset = 0,
    ) -> Row:
        """See what content is planned, by status, channel, period or words."""
        import sqlalchemy as sa

        with self._database.read() as tx:
            table = tx.tables["content_calendar"]
            query = table.select().where(containing(search, table.c.search_text))
            for column, wanted in ((table.c.status, status), (table.c.channel, channel)):
                if wanted:
                    query = query.where(sa.func.lower(column).in_([sa.func.lower(each) for each in _listed(wanted)]))
            when = table.c.schedule_order
            if scheduled_from:
                query = query.where(
                    when >= self._clock.start_of(self._clock.read_moment(scheduled_from, "scheduled_from"))
                )
            if scheduled_to:
                last = self._clock.read_moment(scheduled_to, "scheduled_to")
                query = query.where(when <= last if isinstance(last, dt.datetime) else when < self._clock.end_of(last))
            order = when.nulls_last() if sort == "scheduled" else table.c[f"{sort}_at"].desc()
            return tx.page("items", query.order_by(order, table.c.id), limit, offset, self._digest)

    def delete_item(self, id: str) -> Row:
        """Erase a planned post and its history, when the user drops it."""
        with self._database.write() as tx:
            return {"deleted": self._show(tx.delete(tx.tables["content_calendar"], id))}

    def _read(self, arguments: Row) -> Row:
        fields = {field: arguments[field] or None for field in _FIELDS if field in arguments}
        for field, value in fields.items():
            if field in ("title", "status") and value is None:
                raise kota_core.ToolError(f"{field}: cannot be cleared. Leave it out to keep it.")
            if field in _LISTS:
                fields[field] = _distinct(_listed(value))
            elif field in _MOMENTS and value:
                moment = self._clock.read_moment(value, field)
                fields[field] = (moment.astimezone(dt.UTC) if isinstance(moment, dt.datetime) else moment).isoformat()
        return fields

    def _derived(self, item: Row) -> Row:
        moments = [self._clock.start_of(_parse(item[field])) for field in _MOMENTS if item[field]]
        texts = [text for field in (*_TEXTS, *_LISTS) for text in _listed(item[field])]
        return {"schedule_order": moments[0] if moments else None, "search_text": "\n".join(texts)}

    def _show(self, row: Row, *fields: str) -> Row:
        moments = {field: _parse(row[field]) for field in _MOMENTS if row[field]}
        return self._clock.show(row | moments, *(fields or ("id", *_FIELDS, "created_at", "updated_at")))

    def _digest(self, row: Row) -> Row:
        return self._show(row, "id", "title", "status", "channel", "owner", "campaign", *_MOMENTS, "tags")


def _parse(text: str) -> dt.date:
    return dt.datetime.fromisoformat(text) if "T" in text else dt.date.fromisoformat(text)


def _listed(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else texts or []


def _distinct(texts: list[str]) -> list[str] | None:
    return list(dict.fromkeys(text.strip() for text in texts if text.strip())) or None


def _is_taken(tx: Transaction, id: str) -> bool:
    table = tx.tables["content_calendar"]
    return tx.first(table.select().where(table.c.id == id)) is not None


def _free_id(tx: Transaction, title: str) -> str:
    slug = re.sub(r"[\W_]+", "-", title.lower())[:60].strip("-") or "item"
    id, number = slug, 1
    while _is_taken(tx, id):
        number += 1
        id = f"{slug}-{number}"
    return id
