"""Reading the record, for `kota audit` and for other plugins."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from kota_audit._journal import Journal
from kota_audit._store import CHANGE_METHOD, AuditStore
from kota_core import JSON, Gateway, current_user
from kota_storage import Row, StorageError

_PAGE = 1000


class History:
    """Get it with `gateway.service(History)`. Its methods block. Code that works for a user gets only theirs."""

    def __init__(self, gateway: Gateway, store: AuditStore, *, records_owner: bool) -> None:
        self.records_owner = records_owner
        """Whether the settings have the owner's own calls recorded."""
        self._gateway = gateway
        self._store = store
        self._journal = Journal(gateway, store)

    def latest(self, limit: int, since: datetime | None, globs: Mapping[str, str], after: int = 0) -> list[JSON]:
        """The last records, oldest first. `globs` are by column; `after` is the id of one that was seen already."""
        return [_shown(row) for row in self._settled().latest(limit, since, globs, after)]

    def in_order(self, since: datetime | None) -> Iterator[JSON]:
        """Every record, oldest first, without its result. Memory does not grow with their number."""
        store, last = self._settled(), None
        while rows := store.page(_PAGE, since, last):
            yield from map(_shown, rows)
            last = rows[-1]

    def last_id(self) -> int:
        """That of the newest record, whoever's it is, or 0. It costs the same however many there are."""
        return self._settled().last_id()

    def one(self, record_id: int) -> JSON | None:
        """A record with its result, if that was kept."""
        row = self._settled().one(record_id)
        return row and _shown(row)

    def totals(self, since: datetime | None, globs: Mapping[str, str]) -> JSON:
        """Tool calls by `tools` and by `sources`, the most used first, and the listed tools that are `unused`."""
        tools = self._settled().totals(since, globs)
        sums: dict[str, Counter[str]] = {}
        for row in tools:
            sums.setdefault(row["source"], Counter()).update({key: row[key] for key in row.keys() - {"name", "source"}})
        sources = [{"source": name, **sums[name]} for name in sorted(sums, key=lambda name: -sums[name]["calls"])]
        used, known = {row["name"] for row in tools}, self._gateway.tools().values()
        unused = [tool for tool in known if tool.listed and used.isdisjoint((tool.name, *tool.aliases))]
        rows: list[JSON] = [{"name": tool.name, "source": tool.source, "tokens": tool.tokens} for tool in unused]
        return {"tools": tools, "sources": sources, "unused": sorted(rows, key=lambda row: -row["tokens"])}

    def timeline(self, since: datetime, steps: int) -> list[JSON]:
        """The `calls` and `errors` in each of this many equal periods up to now."""
        step = max(datetime.now(UTC) - since, timedelta(seconds=1)) / steps
        starts = [since + step * number for number in range(steps)]
        counts = self._settled().counts_from(starts)
        return [
            {"at": start.isoformat(), "calls": calls, "errors": errors}
            for start, (calls, errors) in zip(starts, counts, strict=True)
        ]

    def note(
        self, caller: str, source: str, action: str, details: JSON, outcome: str, session: str | None = None
    ) -> None:
        """Record a change that was no tool call, whatever the settings say."""
        arguments = json.dumps(self._gateway.secrets.redact_json(details))
        facts = {"caller": caller, "client": source, "source": source, "name": action, "arguments": arguments}
        record = {**facts, "user": current_user(), "at": datetime.now(UTC), "method": CHANGE_METHOD}
        self._store.add([{**record, "outcome": outcome, "duration_ms": 0, "session": session}])

    def _settled(self) -> AuditStore:
        """With every call that has been answered on this home."""
        try:
            self._journal.settle()
        except (StorageError, OSError) as error:
            self._gateway.warn(f"The latest calls are not shown, since they cannot be written to the database. {error}")
        return self._store


def _shown(row: Row) -> JSON:
    record = {**row, "at": row["at"].isoformat(timespec="milliseconds")}
    for key in record.keys() & {"arguments", "result"}:
        with contextlib.suppress(TypeError, ValueError):  # none was recorded, or it was cut
            record[key] = json.loads(record[key])
    return record
