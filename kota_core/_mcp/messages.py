"""Reading a client's JSON-RPC messages, and writing the responses."""

from typing import Any

from kota_core._base.errors import ProtocolError
from kota_core._base.json import JSON, MAX_DEPTH, decode_json, encode_json, nests_too_deeply
from kota_core._mcp.protocol import error_response
from kota_core.wire import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR


class BadMessage(Exception):
    """Carries the response that a malformed message gets."""

    def __init__(self, request_id: Any, code: int, problem: str) -> None:
        usable_id = request_id if type(request_id) in (int, str) else None
        self.response = error_response(usable_id, ProtocolError(code, problem))
        """What to send back."""


def read_message(data: bytes) -> JSON:
    """A request or notification, whose `params` is then an object, or a response."""
    try:
        message = decode_json(data)
    except ValueError as error:
        raise BadMessage(None, PARSE_ERROR, f"Parse error: {error}") from None
    if type(message) is not dict:
        raise BadMessage(None, INVALID_REQUEST, "Send one JSON-RPC message, as an object. Batches are not supported.")
    request_id = message.get("id")
    if nests_too_deeply(data, message):
        raise BadMessage(request_id, INVALID_REQUEST, f"The message is nested more than {MAX_DEPTH} levels deep.")
    if message.get("jsonrpc") != "2.0":
        raise BadMessage(request_id, INVALID_REQUEST, 'jsonrpc: expected "2.0".')
    if "method" not in message and ("result" in message or "error" in message):
        return message
    if type(message.get("method")) is not str:
        raise BadMessage(request_id, INVALID_REQUEST, "method: expected a string.")
    if "id" in message and type(request_id) is not int and type(request_id) is not str:
        raise BadMessage(None, INVALID_REQUEST, "id: expected a string or an integer.")
    if (params := message.get("params")) is None:
        message["params"] = {}
    elif type(params) is not dict or type(params.get("_meta") or {}) is not dict:
        raise BadMessage(request_id, INVALID_PARAMS, "params and params._meta: expected objects.")
    return message


def write_response(response: JSON) -> bytes:
    """A response as bytes; an error instead, if a plugin put something in it that JSON cannot carry."""
    try:
        return encode_json(response)
    except (TypeError, ValueError, RecursionError) as error:
        problem = ProtocolError(INTERNAL_ERROR, f"The result cannot be sent as JSON: {error}")
        return encode_json(error_response(response["id"], problem))
