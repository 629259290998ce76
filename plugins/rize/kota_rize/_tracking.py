"""The tools."""

import datetime as dt
from collections import Counter
from typing import Annotated, Any

from kota_core import JSON, ToolError
from kota_dates import Clock
from kota_outbound import Api, read_available, read_period

_PAGE = 100
_MOST_ENTRIES = 10_000
_USER = "query { currentUser { name email } }"
_NAMED = """
query($first: Int, $after: String) {
  page: %s(first: $first, after: $after) {
    edges { node { id name status lastUsedAt updatedAt } }
    pageInfo { hasNextPage endCursor }
  }
}"""
_ENTRIES = """
query($start: ISO8601DateTime!, $end: ISO8601DateTime!, $first: Int, $after: String) {
  page: timeEntries(startTime: $start, endTime: $end, first: $first, after: $after) {
    edges { node { title startTime duration client { name } project { name } task { name } } }
    pageInfo { hasNextPage endCursor }
  }
}"""

Limit = Annotated[int, {"minimum": 1, "maximum": 200}]


class Tracking:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock

    def current_user(self) -> JSON:
        """Get the user's Rize name and email."""
        data, note = self._api.graphql_partial(_USER)
        if not (user := data["currentUser"]):
            raise ToolError("Rize knows no user for this key. Make a new one, and run `kota auth rize`.")
        return dict(user) | ({"partial": note} if note else {})

    def recent_projects(self, limit: Limit = 10, offset: Annotated[int, {"minimum": 0}] = 0) -> JSON:
        """List the user's Rize projects, the last used first."""
        return self._recent("projects", limit, offset)

    def recent_tasks(self, limit: Limit = 10, offset: Annotated[int, {"minimum": 0}] = 0) -> JSON:
        """List the user's Rize tasks, the last used first."""
        return self._recent("tasks", limit, offset)

    def time_entries(
        self,
        start: Annotated[str | None, "Default: the last 7 days"] = None,
        end: str | None = None,
        client_name: str | None = None,
        limit: Annotated[int, "Entries to show; the totals cover all", {"minimum": 0, "maximum": 200}] = 20,
        offset: Annotated[int, {"minimum": 0}] = 0,
    ) -> JSON:
        """Total the time tracked in Rize in a period, by client and project, and list the entries, newest first."""
        since, until = read_period(self._clock, start, end)
        entries, note = self._entries(since, until)
        if client_name:
            clients = sorted({name for entry in entries if (name := _name(entry, "client"))})
            entries = [
                entry for entry in entries if (_name(entry, "client") or "").casefold() == client_name.casefold()
            ]
            note |= {} if entries else {"clients_in_period": clients}
        shown = [self._show(entry) for entry in entries[offset : offset + limit]]
        listing = {"entries": shown, "next_offset": offset + limit if limit and offset + limit < len(entries) else None}
        return self._clock.show(
            {"start": since, "end": until - dt.timedelta(seconds=1)} | _totals(entries) | note | listing
        )

    def snapshot(self, moment: dt.datetime) -> JSON | None:
        entries, note = self._entries(self._clock.start_of(moment.astimezone(self._clock.zone).date()), moment)
        return _totals(entries) | note | {"latest": self._show(entries[0])} if entries else note or None

    def _entries(self, since: dt.datetime, until: dt.datetime) -> tuple[list[JSON], JSON]:
        entries, note = self._read_all(_ENTRIES, start=self._clock.write(since), end=self._clock.write(until))
        return sorted(entries, key=lambda entry: dt.datetime.fromisoformat(entry["startTime"]), reverse=True), note

    def _recent(self, kind: str, limit: int, offset: int) -> JSON:
        """Rize promises no order, so all are read and sorted here."""
        nodes, note = self._read_all(_NAMED % kind)
        for node in nodes:
            node["last_used"] = dt.datetime.fromisoformat(node["lastUsedAt"] or node["updatedAt"])
        nodes.sort(key=lambda node: node["last_used"], reverse=True)
        shown = [self._clock.show(node, "id", "name", "status", "last_used") for node in nodes[offset : offset + limit]]
        return self._clock.show(
            {kind: shown, "next_offset": offset + limit if offset + limit < len(nodes) else None} | note
        )

    def _read_all(self, query: str, **variables: Any) -> tuple[list[JSON], JSON]:
        """The nodes of every page, and a note if any are missing."""
        notes = []

        def fetch(after: str | None, _: int) -> tuple[list[JSON], str | None]:
            data, note = self._api.graphql_partial(query, first=_PAGE, after=after, **variables)
            edges, info = data["page"]["edges"] or [], data["page"]["pageInfo"]
            nodes = [edge["node"] for edge in edges if edge and edge["node"]]
            notes.append(note or ("Rize withheld some." if len(nodes) < len(edges) else None))
            return nodes, info["endCursor"] if info["hasNextPage"] else None

        nodes, cursor, missing = read_available(fetch, _MOST_ENTRIES, most_pages=2 * _MOST_ENTRIES // _PAGE)
        notes += [f"Only {len(nodes)} were read, and there are more.", missing] if cursor else []
        return nodes, {"partial": " ".join(dict.fromkeys(filter(None, notes)))} if any(notes) else {}

    def _show(self, entry: JSON) -> JSON:
        start, minutes = dt.datetime.fromisoformat(entry["startTime"]), round((entry["duration"] or 0) / 60)
        names = {kind: _name(entry, kind) for kind in ("client", "project", "task")}
        return self._clock.show({"start": start, "minutes": minutes, "title": entry["title"], **names})


def _name(entry: JSON, kind: str) -> str | None:
    return entry[kind]["name"] if entry[kind] else None


def _totals(entries: list[JSON]) -> JSON:
    totals: JSON = {"count": len(entries), "hours": round(sum(entry["duration"] or 0 for entry in entries) / 3600, 2)}
    for kind in ("client", "project"):
        seconds: Counter[str] = Counter()
        for entry in entries:
            seconds[_name(entry, kind) or "(none)"] += entry["duration"] or 0
        totals[f"hours_by_{kind}"] = {name: round(total / 3600, 2) for name, total in seconds.most_common()}
    return totals
