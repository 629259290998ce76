"""The shape of a day's log, and how logs are added up."""

from collections import defaultdict
from typing import Annotated, Any, Required, TypedDict

Log = dict[str, Any]


class Entry(TypedDict, total=False):
    name: Required[Annotated[str, {"minLength": 1}]]
    category: Annotated[str, "food (default), drink, snack, supplement, substance, activity, training or note"]
    meal: str
    time: str
    quantity: Annotated[dict[str, Any], "value, unit, grams"]
    macros: Annotated[dict[str, float], "calories, protein_g, carbs_g, fat_g, fiber_g, sugar_g"]
    micros: dict[str, float]
    duration_minutes: Annotated[float, {"minimum": 0}]
    metrics: Annotated[dict[str, float], "Of an activity, such as calories burned"]
    notes: str
    tags: list[str]
    brand: str
    source: str
    sourceText: str
    metadata: dict[str, Any]


def extend(log: Log, addition: Log) -> Log:
    """Lists grow and objects merge, at every depth; any other value is replaced."""
    extended = dict(log)
    for field, new in addition.items():
        old = log.get(field)
        if isinstance(old, dict) and isinstance(new, dict):
            extended[field] = extend(old, new)
        elif isinstance(old, list) and isinstance(new, list):
            extended[field] = old + new
        elif field == "rawText" and old:
            extended[field] = f"{old}\n{new}"
        else:
            extended[field] = new
    return extended


def add_up(entries: list[Entry]) -> Log:
    totals: dict[str, float] = defaultdict(float)
    micros: dict[str, float] = defaultdict(float)
    for entry in entries:
        for sums, amounts in ((totals, entry.get("macros", {})), (micros, entry.get("micros", {}))):
            for name, amount in amounts.items():
                sums[name] += amount
        if entry.get("category") in ("activity", "training"):
            totals["activity_minutes"] += entry.get("duration_minutes", 0)
            totals["calories_burned"] += entry.get("metrics", {}).get("calories", 0)
    return _rounded(totals) | ({"micros": _rounded(micros)} if micros else {})


def _rounded(sums: dict[str, float]) -> Log:
    return {name: round(amount, 3) for name, amount in sums.items() if amount}
