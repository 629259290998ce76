"""What the page can ask of the history. Each public method is an action.

`filters` has texts: a `session` for its story, or globs by column; and `since` and `until`, as people type them.
"""

from datetime import UTC, datetime, timedelta

from kota_audit import History, exported, period
from kota_core import JSON, Bundle, KotaError

_PAGE, _EXPORTED_AT_A_TIME, _CHART_STEPS = 100, 5000, 24
_COLUMNS = ("source", "client", "caller", "user", "outcome")
_LARGEST = 2**62


class Records:
    def __init__(self, bundle: Bundle) -> None:
        self._run = bundle.run
        self._gateway = bundle.gateway
        self._history = bundle.gateway.service(History)

    async def sessions(self, filters: dict, most: int) -> JSON:  # type: ignore[type-arg]
        found = await self._run(self._history.sessions, *self._period(filters), (most := _bounded(most) or 1) + 1)
        return {"sessions": found[::-1][:most], "more": len(found) > most, "recordsOwner": self._history.records_owner}

    async def history(self, filters: dict, before: int) -> JSON:  # type: ignore[type-arg]
        return await self._run(self._page, _PAGE, filters, before, None)

    async def news(self, filters: dict, seen: int) -> JSON:  # type: ignore[type-arg]
        return await self._run(self._page, _EXPORTED_AT_A_TIME, filters, 0, _bounded(seen))

    async def export(self, filters: dict, form: str, before: int) -> JSON:  # type: ignore[type-arg]
        """A piece of the file, from its end backwards, and the id to ask for the next one by."""
        page = await self._run(self._page, _EXPORTED_AT_A_TIME, filters, before, None)
        text = exported(page["records"], "csv" if form == "csv" else "jsonl", with_heading=not page["more"])
        return {"text": text, "before": page["records"][0]["id"] if page["more"] else None}

    async def record(self, id: int) -> JSON:
        if (record := await self._run(self._history.one, id)) is None:
            raise KotaError("That record has expired.")
        return {**record, "keeps": self._history.keeps}

    async def totals(self, filters: dict) -> JSON:  # type: ignore[type-arg]
        since, until = self._period(filters)
        tools = (await self._run(self._history.totals, since, _globs(filters), until=until))["tools"]
        return {key: sum(each[key] for each in tools) for key in ("calls", "errors")}

    async def usage(self, filters: dict) -> JSON:  # type: ignore[type-arg]
        since = self._period(filters)[0] or datetime.now(UTC) - timedelta(days=1)
        totals: JSON = await self._run(self._history.totals, since, {})
        return totals | {"timeline": await self._run(self._history.timeline, since, _CHART_STEPS)}

    def _page(self, count: int, filters: JSON, before: int, after: int | None) -> JSON:
        session = self._history.session(str(filters["session"])) if filters.get("session") else None
        page = self._history.page(
            count, *self._period(filters), _globs(filters), session=session, before=before, after=after
        )
        return page | {"session": session, "recordsOwner": self._history.records_owner}

    def _period(self, filters: JSON) -> tuple[datetime | None, datetime | None]:
        try:
            return period(self._gateway, *(str(filters.get(key) or "").strip() or None for key in ("since", "until")))
        except KotaError as error:
            raise KotaError(str(error).replace("--since", "From").replace("--until", "Until")) from None


def _globs(filters: JSON) -> dict[str, str]:
    """A tool is found by a part of its name. The rest must match whole, so that `git` is not `github`."""
    globs = {key: text for key in (*_COLUMNS, "name") if (text := str(filters.get(key) or "").strip()[:500])}
    return globs | ({"name": f"*{globs['name']}*"} if "name" in globs and globs["name"][0] != "!" else {})


def _bounded(number: int) -> int:
    return min(max(number, 0), _LARGEST)
