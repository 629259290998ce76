"""WHOOP's webhook signature, which is keyed with the app's client secret."""

import base64
import hmac
import time
from collections.abc import Mapping

from kota_core import JSON, decode_json

# WHOOP retries for about an hour, and promises no fresh timestamp. The signed trace id stops replays meanwhile.
_TOLERANCE_SECONDS = 2 * 3600


def verify(secret: str, headers: Mapping[str, str], body: bytes) -> JSON | None:
    stamp = headers.get("x-whoop-signature-timestamp", "")
    expected = base64.b64encode(hmac.digest(secret.encode(), stamp.encode() + body, "sha256"))
    if not hmac.compare_digest(headers.get("x-whoop-signature", "").encode(), expected):
        return None
    if abs(time.time() - int(stamp) / 1000) > _TOLERANCE_SECONDS:
        return None
    event = decode_json(body)
    return {"id": event.get("trace_id"), "type": event.get("type")}
