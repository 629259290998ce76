"""Reading the record, for `kota audit` and for other plugins."""

import contextlib
import heapq
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta

from kota_audit._journal import Journal
from kota_audit._listed import listed_at
from kota_audit._settings import AuditSettings
from kota_audit._store import CHANGE_METHOD, EVENT_METHOD, AuditStore, Wanted
from kota_core import JSON, Gateway, KotaError, current_user
from kota_storage import Row, StorageError

_NO_CALLS = {"caller": None, "user": None, "calls": 0, "errors": 0, "result_bytes": 0}


class History:
    """Get it with `gateway.service(History)`. Its methods block. Code that works for a user gets only theirs."""

    def __init__(self, gateway: Gateway, store: AuditStore, settings: AuditSettings) -> None:
        self.records_owner = settings.record == "all"
        """Whether the settings have the owner's own calls recorded."""
        self.keeps = {"arguments": settings.arguments, "result": settings.results}
        """Whether they have these parts of a record kept."""
        self._gateway = gateway
        self._store = store
        self._journal = Journal(gateway, store)

    def latest(
        self,
        limit: int,
        since: datetime | None,
        globs: Mapping[str, str],
        after: int = 0,
        *,
        until: datetime | None = None,
    ) -> list[JSON]:
        """The last records, oldest first. `globs` are by column; `after` is the id of one that was seen already."""
        return [_shown(row) for row in self._settled().latest(limit, Wanted(since, until, globs), after)]

    def in_order(
        self, since: datetime | None, until: datetime | None = None, globs: Mapping[str, str] | None = None
    ) -> Iterator[JSON]:
        """Every record, oldest first, without its result. Memory does not grow with their number."""
        return map(_shown, self._settled().in_order(Wanted(since, until, globs or {})))

    def last(
        self, count: int, since: datetime | None, until: datetime | None, globs: Mapping[str, str]
    ) -> tuple[Iterator[JSON], bool]:
        """The same for the last `count` of them, with whether there are earlier ones."""
        store, wanted = self._settled(), Wanted(since, until, globs)
        places = store.from_the_end(count, wanted)
        return map(_shown, itertools.islice(store.in_order(wanted, next(iter(places), None)), count)), len(places) > 1

    def sessions(
        self, since: datetime | None = None, until: datetime | None = None, limit: int | None = None
    ) -> list[JSON]:
        """Those that are open on this home, and those with recorded calls, oldest first."""
        return self._with_the_open(self._settled().sessions(since, until, limit), until)[-(limit or 0) :]

    def session(self, prefix: str) -> JSON:
        """The one whose id begins so, or the `last`. Raises a `KotaError` unless there is just one."""
        is_last = (prefix := prefix.strip().lower()) == "last"
        rows = self._settled().sessions(None, None, 1) if is_last else self._settled().sessions(None, None, 100, prefix)
        ids = [row["id"] for row in rows]
        found = [each for each in self._with_the_open(rows, None) if each["id"] in ids or each["id"].startswith(prefix)]
        if len({each["id"] for each in found}) != 1:
            problem = "Several sessions begin with" if found else "There is no session"
            raise KotaError(f"{problem} {prefix[:40]}. `kota sessions` lists them.")
        return found[0] | {key: sum(each[key] for each in found) for key in ("calls", "errors", "tokens")}

    def story(self, session: JSON, since: datetime | None = None, until: datetime | None = None) -> Iterator[JSON]:
        """Its records in order of time, each of the `kind` call, change or event, with what concerned all meanwhile."""
        parts = map(self._settled().in_order, _parts_of_story(session, since, until))
        return map(_step, heapq.merge(*parts, key=lambda row: row["at"]))

    def page(
        self,
        count: int,
        since: datetime | None,
        until: datetime | None,
        globs: Mapping[str, str],
        *,
        session: JSON | None = None,
        before: int = 0,
        after: int | None = None,
    ) -> JSON:
        """Some `records` of a session's story, or else of those that match, less wrappers. Oldest first.

        They are the last ones, or those `before` a record's id. Given the `seen` of an earlier page as `after`, they
        are those that have come since. `more` says whether others follow in the same direction.
        `instants` has their exact times, by which pages are merged.
        """
        store, wanted = self._settled(), [Wanted(since, until, globs, without_wrappers=True)]
        wanted, last = _parts_of_story(session, since, until) if session else wanted, store.last_id()
        if after is not None:
            seen = min(last, after + count)
            rows, more = [row for each in wanted for row in store.between(after + 1, seen, each)], seen < last
            rows.sort(key=_place)
        elif (place := store.one(before)) or not before:
            rows = sorted((row for each in wanted for row in store.before(count + 1, each, place)), key=_place)
            rows, more, seen = rows[-count:], len(rows) > count, last
        else:  # it has expired, and so has all that is older
            rows, more, seen = [], False, last
        instants = [row["at"].isoformat(timespec="microseconds") for row in rows]
        return {"records": list(map(_step, rows)), "instants": instants, "more": more, "seen": seen}

    def last_id(self) -> int:
        """That of the newest record, whoever's it is, or 0. It costs the same however many there are."""
        return self._settled().last_id()

    def one(self, record_id: int) -> JSON | None:
        """A record with its result, if that was kept."""
        row = self._settled().one(record_id)
        return row and _shown(row)

    def totals(self, since: datetime | None, globs: Mapping[str, str], *, until: datetime | None = None) -> JSON:
        """Calls by `tools` and by `sources`, the most used first, and the `unused` tools in clients' lists."""
        tools = self._settled().totals(Wanted(since, until, globs))
        sums: dict[str, Counter[str]] = {}
        for row in tools:
            sums.setdefault(row["source"], Counter()).update({key: row[key] for key in row.keys() - {"name", "source"}})
        sources = [{"source": name, **sums[name]} for name in sorted(sums, key=lambda name: -sums[name]["calls"])]
        sessions = [
            each for each in self._store.sessions(since, until, None) if globs.get("session", each["id"]) == each["id"]
        ]
        known = listed_at(self._gateway, {each for row in sessions for each in json.loads(row["endpoints"])})
        used = {row["name"] for row in tools}
        # A tool that leads to others, such as `kota_call`, is counted under their names.
        unused = [tool for tool in known if not tool.essential and used.isdisjoint((tool.name, *tool.aliases))]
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

    def _with_the_open(self, rows: list[Row], until: datetime | None) -> list[JSON]:
        toolboxes = self._gateway.collect("kota_toolboxes") if current_user() is None else []
        live = {each["id"]: each for service in toolboxes for each in service.open_sessions()}
        recorded = {row["id"] for row in rows}
        for each in (each for each in live.values() if each["id"] not in recorded and "started" in each):
            started = datetime.fromtimestamp(each["started"], UTC)
            if not until or started < until:
                rows = [
                    *rows,
                    *(
                        self._store.sessions(None, None, 1, each["id"])
                        or [each | _NO_CALLS | {"started": started, "last": started}]
                    ),
                ]
        return [_session(row, live.get(row["id"])) for row in sorted(rows, key=lambda row: row["started"])]

    def _settled(self) -> AuditStore:
        """With every call that has been answered on this home."""
        try:
            self._journal.settle()
        except (StorageError, OSError) as error:
            self._gateway.warn(f"The latest calls are not shown, since they cannot be written to the database. {error}")
        return self._store


def _parts_of_story(session: JSON, since: datetime | None, until: datetime | None) -> list[Wanted]:
    started = datetime.fromisoformat(session["started"])
    ended = None if session["is_open"] else datetime.fromisoformat(session["last"])
    meanwhile = max(filter(None, (since, started))), min(filter(None, (until, ended)), default=None)
    own = Wanted(since, until, {"session": session["id"]}, with_events=True)
    return [own, Wanted(*meanwhile, only_what_concerns_all=True)]


def _place(row: Row) -> tuple[datetime, int]:
    return row["at"], row["id"]


def _step(row: Row) -> JSON:
    return {"kind": {CHANGE_METHOD: "change", EVENT_METHOD: "event"}.get(row["method"], "call"), **_shown(row)}


def _tokens(size: int | None) -> int | None:
    return None if size is None else (size + 3) // 4


def _session(row: Row, live: JSON | None) -> JSON:
    return {
        **{key: row[key] for key in ("id", "client", "folder", "caller", "user", "calls", "errors")},
        **{key: row[key].isoformat(timespec="milliseconds") for key in ("started", "last")},
        "tokens": _tokens(row["result_bytes"]),
        "is_open": live is not None,
        "marks": live["marks"] if live else [],
    }


def _shown(row: Row) -> JSON:
    record = {**row, "at": row["at"].isoformat(timespec="milliseconds"), "tokens": _tokens(row["result_bytes"])}
    record["is_wrapper"] = bool(row["is_wrapper"])
    for key in record.keys() & {"arguments", "result"}:
        with contextlib.suppress(TypeError, ValueError):  # none was recorded, or it was cut
            record[key] = json.loads(record[key])
    return record
