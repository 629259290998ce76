"""Stores events once, and keeps the count of those that nobody has dealt with."""

import datetime as dt
import json
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

from kota_dates import Clock
from kota_storage import Database, Row, Transaction

_RETRY_WINDOW = dt.timedelta(hours=1)


class Inbox:
    def __init__(self, database: Database, clock: Clock, duplicate_window: dt.timedelta) -> None:
        self._database = database
        self._clock = clock
        self._duplicate_window = duplicate_window

    def store(
        self, source: str, event_type: str, delivery_id: str | None, body: bytes, awaits_retry: Callable[[Row], bool]
    ) -> tuple[Row, bool]:
        """The committed event, and whether it was there before.

        `awaits_retry` tells whether the sender of an unprocessed event was left without a 200.
        """
        import hashlib

        identity = [source, event_type, delivery_id or {"body": hashlib.sha256(body).hexdigest()}]
        fingerprint = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
        event = {"source": source, "event_type": event_type, "fingerprint": fingerprint, **_encode(body)}
        with self._database.write() as tx:
            table, now = tx.tables["webhooks"], self._clock.now()
            query = table.select().where(table.c.fingerprint == fingerprint)
            if delivery_id:
                earlier = tx.first(query)
            else:
                # The same body is a new event, as when a door is opened again, unless it is known to be a retry.
                window = self._duplicate_window
                earlier = tx.first(query.where(table.c.received_at > now - window)) if window else None
                pending = query.where(table.c.received_at > now - _RETRY_WINDOW, ~table.c.processed).limit(100)
                earlier = earlier or next(filter(awaits_retry, tx.rows(pending)), None)
            if earlier:
                return earlier, True
            _count(tx, source, 1)
            return tx.insert(table, event | {"received_at": now, "processed": False}), False

    def mark_processed(
        self,
        event_id: Annotated[int | list[int], "One id or several", {"maxItems": 200}],
        processed: bool = True,
    ) -> Row:
        """Mark webhook events as dealt with, so that the briefing stops counting them."""
        with self._database.write() as tx:
            table = tx.tables["webhooks"]
            events = [tx.require(table, id) for id in ({event_id} if isinstance(event_id, int) else set(event_id))]
            changing = [event for event in events if event["processed"] != processed]
            ids = [event["id"] for event in changing]
            tx.connection.execute(table.update().where(table.c.id.in_(ids)).values(processed=processed))
            for source, count in Counter(event["source"] for event in changing).items():
                _count(tx, source, -count if processed else count)
            return {"changed": len(changing), "unprocessed": _backlog(tx)}

    def unprocessed(self) -> int:
        with self._database.read() as tx:
            return _backlog(tx)

    def suggest(self, limit: int, offset: int) -> list[Row]:
        count = self.unprocessed()
        suggestion = {
            "id": "webhooks-unprocessed",
            "priority": "low",
            "title": f"{count} unprocessed webhook event{'s' * (count != 1)}",
            "action": "Read them with webhooks_get_events (processed: false), then call webhooks_mark_processed.",
        }
        return [suggestion] if count and not offset else []


def payload_of(event: Row) -> Any:
    """Parsed if it is JSON; else the text, or the bytes in Base64."""
    if event["encoding"] == "base64":
        return {"base64": event["payload"]}
    return json.loads(event["payload"]) if event["encoding"] == "json" else event["payload"]


def parse_json(body: bytes) -> Any:
    """The body's JSON, or None if it has none that every client could be sent."""
    try:
        value = json.loads(body)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    level = [value]
    for _ in range(64):
        containers = [part for part in level if isinstance(part, dict | list)]
        level = [child for part in containers for child in (part.values() if isinstance(part, dict) else part)]
    return None if level else value


def _encode(body: bytes) -> Row:
    if (value := parse_json(body)) is not None:
        # Written again without escapes, so that a search for "café" finds it.
        return {"encoding": "json", "payload": json.dumps(value, ensure_ascii=False, separators=(",", ":"))}
    text = body.decode(errors="replace")
    if text.encode() == body and "\0" not in text:
        return {"encoding": "text", "payload": text}
    import base64

    return {"encoding": "base64", "payload": base64.b64encode(body).decode()}


def _count(tx: Transaction, source: str, change: int) -> None:
    table = tx.tables["webhooks_backlog"]
    update = table.update().where(table.c.source == source).values(unprocessed=table.c.unprocessed + change)
    if not tx.connection.execute(update).rowcount:
        tx.insert(table, {"source": source, "unprocessed": change})


def _backlog(tx: Transaction) -> int:
    return sum(row["unprocessed"] for row in tx.rows(tx.tables["webhooks_backlog"].select()))
