"""Stripe's webhook signature, scheme v1."""

import hmac
import time
from collections.abc import Mapping

from kota_core import JSON, decode_json

_TOLERANCE_SECONDS = 300


def verify(secret: str, headers: Mapping[str, str], body: bytes) -> JSON | None:
    """While a secret is being rolled, there is a signature for each."""
    fields = [field.strip().partition("=") for field in headers.get("stripe-signature", "").split(",")]
    stamp = next((value for name, _, value in fields if name == "t"), "")
    expected = hmac.digest(secret.encode(), f"{stamp}.".encode() + body, "sha256").hex().encode()
    if not any(hmac.compare_digest(value.encode(), expected) for name, _, value in fields if name == "v1"):
        return None
    if abs(time.time() - int(stamp)) > _TOLERANCE_SECONDS:
        return None
    event = decode_json(body)
    return {"id": event.get("id"), "type": event.get("type")}
