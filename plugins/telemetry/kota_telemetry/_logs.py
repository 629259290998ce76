"""Logs as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        return json.dumps({**fields, "message": super().format(record)})


def log_as_json() -> None:
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_JsonFormatter())
