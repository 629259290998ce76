"""A record of any kind, flat and in units that people use."""

import datetime as dt

from kota_core import JSON
from kota_dates import Clock

_KEPT = ("id", "cycle_id", "sleep_id", "sport_name", "nap")
_KILOJOULES_PER_KCAL = 4.184


def show(record: JSON, clock: Clock) -> JSON:
    shown = {name: record[name] for name in _KEPT if record.get(name)}
    times = ("start", "end") if "start" in record else ("created_at",)
    shown |= {name: dt.datetime.fromisoformat(record[name]) for name in times if record.get(name)}
    if record["score_state"] != "SCORED" or not record.get("score"):
        return clock.show(shown | {"score_state": record["score_state"]})
    return clock.show(shown | _flat(record["score"]))


def _flat(score: JSON) -> JSON:
    flat: JSON = {}
    for name, value in score.items():
        if value is None:
            continue
        if name == "sleep_needed":
            flat["sleep_needed_minutes"] = _minutes(sum(value.values()))
        elif isinstance(value, dict):
            flat |= _flat(value)
        elif name == "kilojoule":
            flat["kcal"] = round(value / _KILOJOULES_PER_KCAL)
        elif name == "hrv_rmssd_milli":
            flat["hrv_ms"] = round(value, 1)
        elif name.endswith("_milli"):
            flat[f"{name.removeprefix('total_').removesuffix('_milli').removesuffix('_time')}_minutes"] = _minutes(
                value
            )
        else:
            flat[name] = round(value, 1) if isinstance(value, float) else value
    return flat


def _minutes(milliseconds: float) -> int:
    return round(milliseconds / 60_000)
