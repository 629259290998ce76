"""Medians, spread and trends of timed attempts. A trick's time in a run is the sum of its attempts."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

Record = dict[str, Any]

_STEADY_WITHIN = 0.05


def trick_seconds(trick: Record) -> float:
    return float(sum(attempt["durationSeconds"] for attempt in trick["attempts"]))


def times_by_trick(runs: Sequence[Record]) -> dict[str, list[tuple[dt.date, float]]]:
    times = defaultdict(list)
    for run in runs:
        for trick in run["tricks"]:
            times[trick["code"]].append((run["date"], trick_seconds(trick)))
    return dict(times)


def spread(seconds: Sequence[float]) -> Record:
    import statistics

    low, median, high = statistics.quantiles(seconds, method="inclusive") if len(seconds) > 1 else [seconds[0]] * 3
    return {"median_seconds": round(median, 3), "iqr_seconds": round(high - low, 3)}


def outliers(seconds: Sequence[float]) -> list[float]:
    median = spread(seconds)["median_seconds"]
    return [round(value, 3) for value in seconds if value > 2 * median]


def run_figures(run: Record) -> Record:
    import statistics

    seconds = [trick_seconds(trick) for trick in run["tricks"]]
    return {
        "total_score": sum(trick["score"] for trick in run["tricks"]),
        "total_seconds": round(sum(seconds), 3),
        "trick_variance": round(statistics.pvariance(seconds), 3),
    }


def trend(times: Sequence[tuple[dt.date, float]], window: int) -> Record:
    """For each day of practice, the spread over the `window` days that end on it."""
    points = [
        {"date": day.isoformat(), **spread([value for date, value in times if 0 <= (day - date).days < window])}
        for day in sorted({date for date, _ in times})
    ]
    first, last = points[0]["median_seconds"], points[-1]["median_seconds"]
    if len(points) < 2 or not first:
        return {"direction": "insufficient-data", "points": points}
    change = (last - first) / first
    direction = "stable" if abs(change) < _STEADY_WITHIN else "improving" if change < 0 else "regressing"
    return {"direction": direction, "change_percent": round(100 * change, 1), "points": points}
