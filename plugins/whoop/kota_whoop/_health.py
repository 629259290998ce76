"""The tools."""

import datetime as dt
from collections.abc import Callable
from typing import Annotated
from uuid import UUID

from kota_core import JSON, Bundle, ToolError
from kota_dates import Clock
from kota_outbound import Api, Reply, read_available, try_each

from ._records import show

_PAGE = 25
_COLLECTIONS = {
    "get_recovery": ("/recovery", "recovery scores, with HRV and resting heart rate"),
    "get_sleep": ("/activity/sleep", "sleeps and naps, with stages and performance"),
    "get_workouts": ("/activity/workout", "workouts, with strain and heart rate zones"),
    "get_cycles": ("/cycle", "cycles (physiological days), with strain and calories"),
}


def judge(reply: Reply) -> None:
    """WHOOP gives the seconds to wait in a header of its own."""
    reset = reply.headers.get("x-ratelimit-reset", "")
    if reply.status == 429 and reply.retry_after is None and reset.isdigit():
        reply.retry_after = int(reset)


class Health:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock

    def add_tools(self, bundle: Bundle) -> None:
        for name, (path, subject) in _COLLECTIONS.items():
            description = f"List the user's WHOOP {subject}, newest first."
            bundle.add_tool(self._lister(path), name=name, description=description, read_only=True)
        for reader in (
            self.get_profile,
            self.get_body_measurements,
            self.get_sleep_by_id,
            self.get_workout_by_id,
            self.get_cycle_by_id,
            self.get_cycle_recovery,
            self.get_cycle_sleep,
        ):
            bundle.add_tool(reader, read_only=True)

    def get_profile(self) -> JSON:
        """Get the user's WHOOP name and email."""
        return dict(self._api.get("/user/profile/basic"))

    def get_body_measurements(self) -> JSON:
        """Get the user's height, weight and maximum heart rate from WHOOP."""
        return dict(self._api.get("/user/measurement/body"))

    def get_sleep_by_id(self, id: UUID) -> JSON:
        """Get one WHOOP sleep."""
        return self._one(f"/activity/sleep/{id}")

    def get_workout_by_id(self, id: UUID) -> JSON:
        """Get one WHOOP workout."""
        return self._one(f"/activity/workout/{id}")

    def get_cycle_by_id(self, cycle_id: int) -> JSON:
        """Get one WHOOP cycle."""
        return self._one(f"/cycle/{cycle_id}")

    def get_cycle_recovery(self, cycle_id: int) -> JSON:
        """Get the recovery of a WHOOP cycle."""
        return self._one(f"/cycle/{cycle_id}/recovery")

    def get_cycle_sleep(self, cycle_id: int) -> JSON:
        """Get the sleep of a WHOOP cycle."""
        return self._one(f"/cycle/{cycle_id}/sleep")

    def snapshot(self, moment: dt.datetime) -> JSON | None:
        paths = {"recovery": "/recovery", "sleep": "/activity/sleep", "cycle": "/cycle"}
        period = {"start": _utc(moment - dt.timedelta(days=2)), "end": _utc(moment)}
        pages = try_each(lambda path: self._api.get(path, limit=1, **period).get("records"), paths.values())
        outcomes = dict(zip(paths, pages, strict=True))
        failures = {name: error for name, error in outcomes.items() if isinstance(error, ToolError)}
        if len(failures) == len(outcomes):
            raise failures["recovery"]
        latest = {
            name: show(page[0], self._clock) for name, page in outcomes.items() if isinstance(page, list) and page
        }
        return latest | {name: {"unavailable": str(error)} for name, error in failures.items()} or None

    def _one(self, path: str) -> JSON:
        return show(self._api.get(path), self._clock)

    def _lister(self, path: str) -> Callable[..., JSON]:
        clock = self._clock

        def list_records(
            start: str | None = None,
            end: str | None = None,
            limit: Annotated[int, {"minimum": 1, "maximum": 200}] = 10,
            cursor: str | None = None,
        ) -> JSON:
            since = _utc(clock.start_of(clock.read_moment(start, "start", "past"))) if start else None
            until = _utc(clock.end_of(clock.read_moment(end, "end", "past"))) if end else None
            if since and until and until <= since:
                raise ToolError("end: must be after start.")

            def fetch(token: str | None, wanted: int) -> tuple[list[JSON], str | None]:
                page = self._api.get(path, start=since, end=until, limit=min(wanted, _PAGE), nextToken=token)
                return page.get("records", []), page.get("next_token")

            records, cursor, missing = read_available(fetch, limit, cursor)
            shown = [show(record, clock) for record in records]
            return clock.show({"records": shown, "next_cursor": cursor, "partial": missing})

        return list_records


def _utc(moment: dt.datetime) -> str:
    return moment.astimezone(dt.UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
