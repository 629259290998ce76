"""Read and change Google Calendar events."""

import datetime as dt
from typing import Annotated, Any

import attrs

import kota_core
from kota_dates import Clock
from kota_google import Google
from kota_oauth import Account, connect, connection

_SCOPES = ["https://www.googleapis.com/auth/calendar.events"]


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings:
    calendars: Annotated[tuple[str, ...], "The ids of the calendars that the agenda shows."] = ("primary",)
    base_url: Annotated[str, "The Calendar API."] = "https://www.googleapis.com/calendar/v3"


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings, google = bundle.settings(_Settings), bundle.gateway.service(Google)

    def build() -> object:
        from ._events import Events

        api = google.api("Google Calendar", settings.base_url, bundle=bundle)
        events = Events(api, bundle.gateway.service(Clock), settings.calendars)
        bundle.add_tool(events.list_events, read_only=True)
        bundle.add_tool(events.create_event, destructive=False)
        for changer in (events.update_event, events.delete_event):
            bundle.add_tool(changer, idempotent=True)
        return events

    connect(bundle, google.account, build, scopes=_SCOPES)


@kota_core.hookimpl
def kota_google_scopes() -> list[str]:
    return _SCOPES


@kota_core.hookimpl
def kota_logins(bundle: kota_core.Bundle) -> list[Account]:
    return [bundle.gateway.service(Google).login_as(bundle.key)]


@kota_core.hookimpl
def kota_calendars(bundle: kota_core.Bundle) -> list[tuple[str, Any]]:
    def events_between(start: dt.datetime, end: dt.datetime) -> Any:
        events = connection(bundle).client()
        return events.for_agenda(start, end) if events else []

    # With no calendar on offer, the agenda says that none is set up, and not that the day is free.
    return [(bundle.key, events_between)] if bundle.gateway.service(Google).has_app else []
