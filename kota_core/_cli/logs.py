"""Logging to stderr, with secrets masked and no terminal controls."""

import logging
import traceback
from typing import Any

from kota_core._api.gateway import Gateway
from kota_core._base.terminal import printable

LEVELS = ("debug", "info", "warning", "error")
_OTHER_NAMES = {"trace": "debug", "warn": "warning", "fatal": "error", "critical": "error", "silent": "error"}


def configure_logging(level: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S", level=logging.WARNING)
    logging.getLogger("kota").setLevel(level.upper())


def set_level(gateway: Gateway, level: str) -> None:
    level = _OTHER_NAMES.get(level.lower(), level.lower())
    if level not in LEVELS:
        gateway.warn(f"LOG_LEVEL: expected one of {', '.join(LEVELS)}.")
        level = "info"
    logging.getLogger("kota").setLevel(level.upper())


def protect_logs(gateway: Gateway) -> None:
    """Mask secrets in each record as it is made, whichever handler formats it."""
    make_record = logging.getLogRecordFactory()

    def make_masked_record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make_record(*arguments, **keywords)
        try:
            text = record.getMessage()
        except (TypeError, ValueError):
            text = str(record.msg)
        if record.exc_info and record.exc_info[1]:
            text += "\n" + "".join(traceback.format_exception(record.exc_info[1])).rstrip()
        record.msg = gateway.secrets.redact(printable(text), all_users=True)
        record.args, record.exc_info = None, None
        return record

    logging.setLogRecordFactory(make_masked_record)
