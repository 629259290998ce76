"""The tools, and the events that the agenda gets."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import Annotated

from kota_core import JSON, ToolError
from kota_dates import Clock
from kota_outbound import Api, read_available, segment, try_each

from ._spans import from_wire, span, to_wire

_MOST_FOR_AGENDA = 10_000
_DESCRIPTION_CHARACTERS = 500

Start = Annotated[str, "A date alone makes it all-day"]
End = Annotated[str | None, "For all-day, the last day"]
Notify = Annotated[bool, "Email the attendees"]


class Events:
    def __init__(self, api: Api, clock: Clock, calendars: Sequence[str]) -> None:
        self._api = api
        self._clock = clock
        self._calendars = calendars

    def list_events(
        self,
        start: str = "today",
        end: Annotated[str | None, "A date counts whole. Default: the day of start"] = None,
        query: str | None = None,
        max_results: Annotated[int, {"minimum": 1, "maximum": 250}] = 50,
        cursor: str | None = None,
        calendar_id: str = "primary",
    ) -> JSON:
        """List Google Calendar events in a period, by start. Each occurrence of a series has its own id."""
        clock = self._clock
        since = clock.start_of(clock.read_moment(start, "start"))
        until = clock.end_of(clock.read_moment(end, "end") if end else since.date())
        if until <= since:
            raise ToolError("end: must be after start.")
        events, cursor, missing = self._read(calendar_id, since, until, max_results, cursor, query)
        return clock.show(
            {"events": [self._show(event) for event in events], "next_cursor": cursor, "partial": missing}
        )

    def create_event(
        self,
        title: str,
        start: Start,
        end: End = None,
        description: str | None = None,
        location: str | None = None,
        attendees: list[str] | None = None,
        notify: Notify = False,
        calendar_id: str = "primary",
    ) -> JSON:
        """Add an event to Google Calendar. Without an end it lasts an hour, or one whole day."""
        first, last = span(self._clock, start, end, None)
        event = _fields(title, description, location) | {"start": to_wire(first), "end": to_wire(last)}
        if attendees:
            event["attendees"] = [{"email": email} for email in attendees]
        return self._show(self._api.request("POST", _path(calendar_id), params=_updates(notify), json=event))

    def update_event(
        self,
        id: str,
        title: str | None = None,
        start: str | None = None,
        end: End = None,
        description: str | None = None,
        location: str | None = None,
        attendees: Annotated[list[str] | None, "The whole new list"] = None,
        notify: Notify = False,
        calendar_id: str = "primary",
    ) -> JSON:
        """Change a Google Calendar event. What is not given is kept; a new start alone keeps the length."""
        path, changes = _path(calendar_id, id), _fields(title, description, location)
        current = self._api.get(path) if start or end or attendees is not None else {}
        if start or end:
            edges = span(self._clock, start, end, (from_wire(current["start"]), from_wire(current["end"])))
            for name, edge in zip(("start", "end"), edges, strict=True):
                # A patch merges objects, so the other kind of time has to be cleared.
                changes[name] = {"date": None, "dateTime": None} | to_wire(edge)
                if current.get("recurrence") and isinstance(edge, dt.datetime):
                    changes[name]["timeZone"] = current[name].get("timeZone") or self._zone_name()
        if attendees is not None:
            known = {each.get("email", "").lower(): each for each in current.get("attendees", ())}
            changes["attendees"] = [known.get(email.lower(), {"email": email}) for email in attendees]
        if not changes:
            raise ToolError("Nothing to change. Give at least one field.")
        return self._show(self._api.request("PATCH", path, params=_updates(notify), json=changes))

    def delete_event(self, id: str, notify: Notify = False, calendar_id: str = "primary") -> JSON:
        """Delete a Google Calendar event: one occurrence by its id, or all by their series_id."""
        self._api.request("DELETE", _path(calendar_id, id), params=_updates(notify))
        return {"deleted": id}

    def for_agenda(self, start: dt.datetime, end: dt.datetime) -> Iterator[JSON]:
        events, problems = [], []
        outcomes = try_each(lambda calendar: self._read(calendar, start, end, _MOST_FOR_AGENDA), self._calendars)
        for calendar, outcome in zip(self._calendars, outcomes, strict=True):
            found, cursor, missing = ([], None, str(outcome)) if isinstance(outcome, ToolError) else outcome
            events += [_essentials(event) for event in found if _takes_time(event)]
            if missing or cursor:
                problems.append(f"{calendar}: {missing or 'There are too many events. Ask for a shorter period.'}")
        return _as_far_as_read(events, problems)

    def _zone_name(self) -> str:
        """Google needs one to repeat a series at the same time of day."""
        if not (name := getattr(self._clock.zone, "key", None)):
            raise ToolError("A series needs a named time zone. Set timezone in kota.toml, such as Europe/Berlin.")
        return str(name)

    def _read(
        self,
        calendar: str,
        since: dt.datetime,
        until: dt.datetime,
        limit: int,
        cursor: str | None = None,
        query: str | None = None,
    ) -> tuple[list[JSON], str | None, str | None]:
        def fetch(token: str | None, wanted: int) -> tuple[list[JSON], str | None]:
            page = self._api.get(
                _path(calendar),
                timeMin=self._clock.write(since),
                timeMax=self._clock.write(until),
                singleEvents=True,
                orderBy="startTime",
                q=query,
                maxResults=min(wanted, 2500),
                pageToken=token,
            )
            return page.get("items", []), page.get("nextPageToken")

        return read_available(fetch, limit, cursor)

    def _show(self, event: JSON) -> JSON:
        shown = {"id": event["id"], **_essentials(event)}
        if "date" in event["start"]:
            # The tools take and give the last day, so that an event that is read can be written back.
            shown |= {"end": shown["end"] - dt.timedelta(1), "all_day": True}
        description = event.get("description", "")
        cut = "…" if len(description) > _DESCRIPTION_CHARACTERS else ""
        details = {
            "description": description[:_DESCRIPTION_CHARACTERS] + cut,
            "attendees": [each["email"] for each in event.get("attendees", ()) if "email" in each],
            "response": _own_response(event),
            "meeting_link": event.get("hangoutLink"),
            "series_id": event.get("recurringEventId"),
        }
        return self._clock.show(shown | {name: value for name, value in details.items() if value})


def _as_far_as_read(events: list[JSON], problems: list[str]) -> Iterator[JSON]:
    """The agenda keeps what it was given before an error."""
    yield from events
    if problems:
        raise ToolError(" ".join(problems))


def _takes_time(event: JSON) -> bool:
    return _own_response(event) != "declined" and event.get("eventType") != "workingLocation"


def _path(calendar: str, event: str | None = None) -> str:
    events = f"/calendars/{segment(calendar, 'calendar_id')}/events"
    return events if event is None else f"{events}/{segment(event, 'id')}"


def _updates(notify: bool) -> JSON:
    return {"sendUpdates": "all"} if notify else {}


def _fields(title: str | None, description: str | None, location: str | None) -> JSON:
    given = {"summary": title, "description": description, "location": location}
    return {name: value for name, value in given.items() if value is not None}


def _essentials(event: JSON) -> JSON:
    times = {"start": from_wire(event["start"]), "end": from_wire(event["end"])}
    return {"title": event.get("summary", "(no title)"), **times, "location": event.get("location") or None}


def _own_response(event: JSON) -> str | None:
    return next((each.get("responseStatus") for each in event.get("attendees", ()) if each.get("self")), None)
