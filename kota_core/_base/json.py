"""JSON in wire form: what the gateway carries between its edges."""

import json
from typing import Any, TypeAlias

import msgspec.json

JSON: TypeAlias = dict[str, Any]
"""A JSON object."""

MAX_DEPTH = 128
MOST_VALUES = 500_000
_SLICE_BYTES = 1 << 16
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[{,'))

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def encode_json(value: Any) -> bytes:
    """Compact UTF-8 JSON, on one line."""
    try:
        return _encode(value)
    except UnicodeEncodeError:  # half a surrogate pair, which JavaScript makes when it cuts a string
        # The standard encoder escapes it, but writes NaN, which is not JSON. msgspec writes null.
        without_nan = json.loads(json.dumps(value), parse_constant=lambda _: None)
        return json.dumps(without_nan, separators=(",", ":")).encode()


def decode_json(data: bytes | bytearray) -> Any:
    """Parse JSON, keeping integers of any size. Raises `ValueError`."""
    try:
        try:
            return _decode(data)
        except ValueError:  # the standard parser also takes half surrogate pairs and NaN
            return json.loads(data.decode("utf-8-sig", "replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def has_more_values(data: bytes, most: int = MOST_VALUES) -> bool:
    """Whether JSON has more than about `most` values. It takes a small part of the time and memory of parsing it."""
    count, in_string, escape = 0, False, b""
    for start in range(0, len(data), _SLICE_BYTES) if len(data) > most else ():
        part = escape + data[start : start + _SLICE_BYTES]
        if b"\\" in part:
            part = part.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if part.endswith(b"\\") else b""
        if in_string and b'"' not in part:
            continue
        # Each value but the first follows a comma or an opening bracket that is outside every string.
        pieces = part.translate(None, _ALL_BUT_STRUCTURE).split(b'"')
        count += sum(map(len, pieces[in_string::2]))
        in_string ^= len(pieces) % 2 == 0
        if count > most:
            return True
    return False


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
