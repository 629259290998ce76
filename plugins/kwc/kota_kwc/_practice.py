"""The tools of Kendama World Cup practice."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Annotated, NotRequired, TypedDict

import kota_core
from kota_dates import Clock
from kota_storage import Database, Limit, Offset, Row, Transaction

from ._statistics import outliers, run_figures, spread, times_by_trick, trend


class Attempt(TypedDict):
    durationSeconds: Annotated[float, {"minimum": 0, "maximum": 86400}]


class Trick(TypedDict):
    code: Annotated[str, "Level and number, such as 9-4", {"minLength": 1, "maxLength": 32}]
    label: NotRequired[str]
    score: NotRequired[Annotated[float, "Default: its level", {"minimum": 0}]]


class TimedTrick(Trick):
    attempts: Annotated[list[Attempt], {"minItems": 1}]


TimedTricks = Annotated[list[TimedTrick], {"minItems": 1, "maxItems": 30}]
OptionalTimedTricks = Annotated[list[TimedTrick] | None, {"minItems": 1, "maxItems": 30}]
Days = Annotated[int | None, "How far to look back", {"minimum": 1, "maximum": 3660}]


class Practice:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def get_lineup(self) -> Row:
        """See the tricks that the user practises for the Kendama World Cup."""
        with self._database.read() as tx:
            table = tx.tables["kwc_lineups"]
            row = tx.first(table.select().order_by(table.c.id.desc()))
        return self._clock.show(row, "tricks", "updated_at") if row else {"tricks": []}

    def set_lineup(self, tricks: Annotated[list[Trick], {"minItems": 1, "maxItems": 30}]) -> Row:
        """Replace the kendama lineup, when the user changes tricks."""
        with self._database.write() as tx:
            table = tx.tables["kwc_lineups"]
            tx.connection.execute(table.delete())
            row = tx.insert(table, {"tricks": _scored(tricks), "updated_at": self._clock.now()})
        return self._clock.show(row, "tricks", "updated_at")

    def list_runs(self, date: str | None = None, limit: Limit = 10, offset: Offset = 0) -> Row:
        """Review kendama runs with their attempts, newest first."""
        with self._database.read() as tx:
            table = tx.tables["kwc_runs"]
            query = table.select().order_by(table.c.date.desc(), table.c.id.desc())
            if date:
                query = query.where(table.c.date == self._clock.read_date(date, "date", "past"))
            return tx.page("runs", query, limit, offset, self._show)

    def add_run(self, date: str, tricks: TimedTricks, notes: str | None = None) -> Row:
        """Record a kendama run after practice. Its recorded_at identifies it."""
        values = {"date": self._clock.read_date(date, "date", "past"), "tricks": _scored(tricks), "notes": notes}
        with self._database.write() as tx:
            table = tx.tables["kwc_runs"]
            recorded_at = self._clock.now().astimezone(dt.UTC)
            if latest := tx.first(table.select().order_by(table.c.recorded_at.desc())):
                recorded_at = max(recorded_at, latest["recorded_at"] + dt.timedelta(microseconds=1))
            return self._show(tx.insert(table, values | {"recorded_at": recorded_at}))

    def update_run(
        self, recorded_at: str, date: str | None = None, tricks: OptionalTimedTricks = None, notes: str | None = None
    ) -> Row:
        """Correct a kendama run. Fields that are left out are kept."""
        with self._database.write() as tx:
            run = self._require(tx, recorded_at)
            changes = {
                "date": self._clock.read_date(date, "date", "past") if date else run["date"],
                "tricks": _scored(tricks) if tricks else run["tricks"],
                "notes": run["notes"] if notes is None else notes or None,
            }
            return self._show(tx.update(tx.tables["kwc_runs"], run["id"], changes))

    def delete_run(self, recorded_at: str) -> Row:
        """Erase a kendama run that was recorded by mistake."""
        with self._database.write() as tx:
            return {"deleted": self._show(tx.delete(tx.tables["kwc_runs"], self._require(tx, recorded_at)["id"]))}

    def get_trick_stats(self, trick_code: str, days: Days = None) -> Row:
        """Judge how consistent one kendama trick is: median time to land it, spread and outliers."""
        seconds = [value for _, value in self._times(trick_code, days)]
        return {"trick_code": trick_code, "samples": len(seconds), **spread(seconds), "outliers": outliers(seconds)}

    def get_run_stats(self, days: Days = None, top: Annotated[int, {"minimum": 1, "maximum": 20}] = 5) -> Row:
        """Judge whole kendama runs: median total time, spread, and the most even runs."""
        runs = [self._show(run) for run in self._runs(days)]
        if not runs:
            return {"runs": 0}
        seconds = [run["total_seconds"] for run in runs]
        evenest = sorted(runs, key=lambda run: run["trick_variance"])[:top]
        figures = [{field: value for field, value in run.items() if field != "tricks"} for run in evenest]
        return {"runs": len(runs), **spread(seconds), "outliers": outliers(seconds), "most_consistent": figures}

    def get_trend(
        self,
        trick_code: str | None = None,
        days: Days = None,
        window: Annotated[int, "Days in the rolling median", {"minimum": 1, "maximum": 30}] = 7,
    ) -> Row:
        """See whether kendama times are improving: one trick day by day, or every trick's direction."""
        if trick_code:
            return {"trick_code": trick_code, **trend(self._times(trick_code, days), window)}
        trends = {code: trend(times, window) for code, times in sorted(times_by_trick(self._runs(days)).items())}
        return {"tricks": [{"trick_code": code, **each.pop("points")[-1], **each} for code, each in trends.items()]}

    def _runs(self, days: int | None) -> list[Row]:
        with self._database.read() as tx:
            table = tx.tables["kwc_runs"]
            query = table.select().order_by(table.c.date, table.c.id)
            return tx.rows(query.where(table.c.date > self._clock.today() - dt.timedelta(days)) if days else query)

    def _times(self, trick_code: str, days: int | None) -> list[tuple[dt.date, float]]:
        times = times_by_trick(self._runs(days))
        if trick_code.strip() not in times:
            known = ", ".join(sorted(times)) or "none"
            raise kota_core.ToolError(f"Not found: no run in that period has {trick_code!r}. Timed tricks: {known}.")
        return times[trick_code.strip()]

    def _require(self, tx: Transaction, recorded_at: str) -> Row:
        instant = self._clock.start_of(self._clock.read_moment(recorded_at, "recorded_at", "past"))
        table = tx.tables["kwc_runs"]
        if run := tx.first(table.select().where(table.c.recorded_at == instant)):
            return run
        raise kota_core.ToolError(f"Not found: no run was recorded at {recorded_at}. Copy it from kwc_list_runs.")

    def _show(self, run: Row) -> Row:
        identity = {"recorded_at": run["recorded_at"].isoformat()}
        return identity | self._clock.show(run, "date", "notes", "tricks") | run_figures(run)


def _scored(tricks: Sequence[Trick]) -> list[Row]:
    scored = []
    for trick in tricks:
        code = trick["code"].strip()
        level = re.match(r"\d+", code)
        scored.append({**trick, "code": code, "score": trick.get("score", int(level[0]) if level else 0)})
    return scored
