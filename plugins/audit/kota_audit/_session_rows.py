"""The table of sessions. It is kept up as records come, so that a list of them need not count a million calls."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from kota_storage import Row, Transaction

_MOST_ENDPOINTS = 200


def count_in(tx: Transaction, calls: Sequence[Row]) -> None:
    """Each record also has its session's `started`, and now and then its `endpoints`."""
    table, by_key = tx.tables["audit_sessions"], dict[str, list[Row]]()
    for record in (each for each in calls if each.get("session")):
        # The gateway's own session has every caller's routes.
        by_key.setdefault(json.dumps([record["session"], record["caller"], record["user"]]), []).append(record)
    known = {row["key"]: row for row in tx.rows(table.select().where(table.c.key.in_(by_key)))} if by_key else {}
    for key, records in by_key.items():
        first, counted = records[0], [each for each in records if not each.get("is_wrapper")]
        row = known.get(key) or {
            "key": key,
            "id": first["session"],
            **{name: first.get(name) for name in ("client", "folder", "caller", "user")},
            "started": datetime.fromtimestamp(first["started"], UTC) if "started" in first else first["at"],
            "last": first["at"],
            **dict.fromkeys(("calls", "errors", "result_bytes"), 0),
            "endpoints": "[]",
        }
        endpoints = {
            *json.loads(row["endpoints"]),
            *(each for record in records for each in record.get("endpoints", ())),
        }
        row |= {
            "last": max(row["last"], *(each["at"] for each in records)),
            "calls": row["calls"] + len(counted),
            "errors": row["errors"] + sum(each["outcome"] in ("error", "denied") for each in counted),
            # What a script's calls return never reaches the model.
            "result_bytes": row["result_bytes"] + sum(each["result_bytes"] or 0 for each in records if not each["via"]),
            "endpoints": json.dumps(sorted(endpoints)[:_MOST_ENDPOINTS]),
        }
        tx.connection.execute(table.update().filter_by(key=key) if key in known else table.insert(), row)
