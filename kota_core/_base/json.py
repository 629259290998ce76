"""JSON in wire form: what the gateway carries between its edges."""

import json
from typing import Any, TypeAlias

import msgspec.json

JSON: TypeAlias = dict[str, Any]

MAX_DEPTH = 128

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def encode_json(value: Any) -> bytes:
    """Compact UTF-8 JSON, on one line."""
    try:
        return _encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which JavaScript makes when it cuts a string
        return json.dumps(value, separators=(",", ":")).encode()


def decode_json(data: bytes | bytearray) -> Any:
    """Parse JSON, keeping integers of any size. Raises `ValueError`."""
    try:
        try:
            return _decode(data)
        except ValueError:  # the standard parser also takes half surrogate pairs and NaN
            return json.loads(data.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def nests_too_deeply(data: bytes | bytearray, value: Any) -> bool:
    """Whether `value`, parsed from `data`, has more than `MAX_DEPTH` levels."""
    if len(data) < 4096 and data.count(b"{") + data.count(b"[") <= MAX_DEPTH:
        return False
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def estimate_tokens(value: Any) -> int:
    """What a text or a JSON value costs a model, taken as one token for four bytes of UTF-8."""
    data = value.encode("utf-8", "replace") if isinstance(value, str) else encode_json(value)
    return (len(data) + 3) // 4
