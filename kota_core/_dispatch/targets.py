"""What a request is about."""

from kota_core._api.call import Call
from kota_core._api.entries import Kind
from kota_core._base.errors import ProtocolError
from kota_core.wire import INVALID_PARAMS

_LONGEST_NAME = 8192
SKILL_METHODS = ("skills/get", "resources/directory/read")
_TARGETS: dict[str, tuple[Kind, str]] = {
    **dict.fromkeys(SKILL_METHODS, ("resource", "uri")),
    "tools/call": ("tool", "name"),
    "prompts/get": ("prompt", "name"),
    "resources/read": ("resource", "uri"),
    "resources/subscribe": ("resource", "uri"),
    "resources/unsubscribe": ("resource", "uri"),
}
_COMPLETION_TARGETS: dict[object, tuple[Kind, str]] = {
    "ref/prompt": ("prompt", "name"),
    "ref/resource": ("template", "uri"),
}


def target_of(call: Call) -> tuple[Kind, str] | None:
    """The kind and name of what a request is about."""
    holder, target = call.params, _TARGETS.get(call.method)
    if call.method == "completion/complete":
        holder = call.params["ref"] if isinstance(call.params.get("ref"), dict) else {}
        if (target := _COMPLETION_TARGETS.get(str(holder.get("type")))) is None:
            raise ProtocolError(INVALID_PARAMS, "params.ref: expected a ref/prompt or a ref/resource.")
    if target is None:
        return None
    if not isinstance(name := holder.get(target[1]), str):
        raise ProtocolError(INVALID_PARAMS, f"params.{target[1]}: expected a string.")
    if len(name) > _LONGEST_NAME and not (target[1] == "uri" and call.caller.permits is None):
        raise ProtocolError(INVALID_PARAMS, f"params.{target[1]}: longer than {_LONGEST_NAME:,} characters.")
    return target[0], name
