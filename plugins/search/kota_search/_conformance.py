"""Whether arguments fit a tool's schema. Imported on first use: it is slow to."""

from jsonschema import Draft202012Validator, validators
from referencing import Registry

from kota_core import JSON, Entry


def _unchecked(*_: object) -> tuple[()]:
    return ()


# An upstream's schema must not make the gateway fetch an address or run a regular expression.
_Validator = validators.extend(Draft202012Validator, {"pattern": _unchecked})  # type: ignore[no-untyped-call]


def may_be_at_fault(tool: Entry, arguments: JSON) -> bool:
    """Whether the arguments could be why a call failed: they break the schema, or it cannot be checked."""
    schema = tool.definition.get("inputSchema", {})
    if "'patternProperties'" in repr(schema):
        return True
    try:
        unknown = "properties" in schema and arguments.keys() - schema["properties"].keys()
        return bool(unknown) or not _Validator(schema, registry=Registry()).is_valid(arguments)
    except Exception:
        return True
