"""The tool."""

import datetime as dt
from collections import defaultdict
from typing import Annotated, Literal

from kota_core import JSON, ToolError
from kota_dates import Clock
from kota_outbound import Api, ApiError, read_available, read_period, try_each

from ._money import totals, written

_LISTS = ("charges", "refunds", "disputes", "payouts", "customers", "subscriptions")
_PAGE = 100
_TOO_MANY = "Raise max_pages, or shorten the period."
_NOTES = ("description", "failure_message", "reason", "name", "email", "customer")


class Activity:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock

    def activity_summary(
        self,
        start: Annotated[str | None, "Default: the last 7 days"] = None,
        end: str | None = None,
        currency: Annotated[str | None, {"pattern": "^[A-Za-z]{3}$"}] = None,
        detail: Literal["numbers", "full"] = "numbers",
        max_items: Annotated[int, "Of each kind, with full", {"minimum": 1, "maximum": 100}] = 10,
        max_pages: Annotated[int, "Of 100, for each kind", {"minimum": 1, "maximum": 100}] = 10,
    ) -> JSON:
        """Total a period's new Stripe charges, refunds, disputes, payouts, customers and subscriptions."""
        since, until = read_period(self._clock, start, end)
        created = {"created[gte]": int(since.timestamp()), "created[lt]": int(until.timestamp())}

        def section(kind: str) -> JSON:
            try:
                objects, cursor, missing = self._read(kind, created, max_pages)
            except ApiError as error:
                if error.status != 403 or not (error.reply and error.reply.is_json):
                    raise
                return {"unavailable": f"The key may not read {kind}. Allow that in Stripe's dashboard."}
            partial = f"Only the newest {len(objects)} are counted. {missing or _TOO_MANY}"
            if currency and kind != "customers":
                objects = [each for each in objects if each["currency"] == currency.lower()]
            summary = _summarize(objects) | ({"partial": partial} if cursor else {})
            if detail == "full" and objects:
                summary["newest"] = [self._show(each) for each in objects[:max_items]]
            return summary

        outcomes = dict(zip(_LISTS, try_each(section, _LISTS), strict=True))
        failures = {kind: error for kind, error in outcomes.items() if isinstance(error, ToolError)}
        if len(failures) == len(outcomes):
            raise failures["charges"]
        sections = outcomes | {kind: {"unavailable": str(error)} for kind, error in failures.items()}
        return self._clock.show({"start": since, "end": until - dt.timedelta(seconds=1), **sections})

    def _read(self, kind: str, created: JSON, max_pages: int) -> tuple[list[JSON], str | None, str | None]:
        status = "all" if kind == "subscriptions" else None  # by default, cancelled ones are left out

        def fetch(after: str | None, _: int) -> tuple[list[JSON], str | None]:
            page = self._api.get(f"/{kind}", **created, status=status, limit=_PAGE, starting_after=after)
            return page["data"], page["data"][-1]["id"] if page["has_more"] else None

        return read_available(fetch, max_pages * _PAGE, most_pages=max_pages)

    def _show(self, found: JSON) -> JSON:
        money = (
            f"{written(_amount(found), found['currency'])} {found['currency'].upper()}" if "amount" in found else None
        )
        created = dt.datetime.fromtimestamp(found["created"], dt.UTC)
        shown = {"id": found["id"], "created": created, "status": _status(found), "amount": money}
        return self._clock.show(shown | {note: found.get(note) for note in _NOTES})


def _summarize(objects: list[JSON]) -> JSON:
    """By status, since money that failed or is pending must not join money that arrived."""
    by_status = defaultdict(list)
    for each in objects:
        if status := _status(each):
            by_status[status].append(each)
    summary: JSON = {"count": len(objects)}
    for status, group in by_status.items():
        amounts = totals((_amount(each), each["currency"]) for each in group if "amount" in each)
        summary[status] = {"count": len(group)} | ({"amount": amounts} if amounts else {})
    return summary


def _status(found: JSON) -> str | None:
    """A charge that only holds money has the status of one that took it."""
    is_held = found.get("status") == "succeeded" and found.get("captured") is False
    return "uncaptured" if is_held else found.get("status")


def _amount(found: JSON) -> int:
    return int(found["amount_captured" if found.get("captured") and found["status"] == "succeeded" else "amount"])
