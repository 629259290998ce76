"""The keys of the toolbox config, as a JSON Schema that both the reader and editors use."""

from typing import Any

from kota_core import JSON, Gateway
from kota_toolbox._config.extensions import ENTRY_KINDS
from kota_toolbox._config.overrides import OVERRIDE_KEYS

_TEXTS: JSON = {"type": "array", "items": {"type": "string"}}
_VALUES: JSON = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}
_SECONDS: JSON = {"type": "number", "exclusiveMinimum": 0}


def _key(schema: JSON | str, description: str) -> JSON:
    return {**({"type": schema} if isinstance(schema, str) else schema), "description": description}


OAUTH_KEYS: dict[str, JSON] = {
    "account": _key("string", "A name for its sign-in. Entries with the same url and account share one."),
    "perUser": _key("boolean", "Have each user of the gateway sign in to their own account."),
    "clientId": _key("string", "The id of an app that you registered with the issuer."),
    "clientSecret": _key("string", "That app's secret."),
    "privateKey": _key("string", "That app's key in PEM form, in place of a secret."),
    "signingAlgorithm": _key({"enum": ["RS256", "PS256", "ES256", "ES384", "EdDSA"]}, "Of privateKey; default RS256."),
    "clientMetadataUrl": _key("string", "Where you host a Client ID Metadata Document."),
    "grant": _key(
        {"enum": ["authorization_code", "client_credentials", "enterprise"]},
        "Who agrees: the user, nobody, or the company's identity provider.",
    ),
    "idpIssuer": _key("string", "The company's identity provider, for the grant enterprise."),
    "idpClientId": _key("string", "The id of the app that is registered there."),
    "idpClientSecret": _key("string", "That app's secret."),
    "idpIdToken": _key("string", "An ID token from there, in place of a sign-in."),
    "dpop": _key("boolean", "Bind tokens to a key; by default where the server and its issuer both offer that."),
    "issuer": _key("string", "The authorization server; by default the one that the server names."),
    "tokenUrl": _key("string", "Where a REST API's tokens come from."),
    "scopes": _key({**_TEXTS, "type": ["array", "string"]}, "What to ask for; by default what the server names."),
    "redirectUri": _key("string", "The address that the app was registered with."),
    "resource": _key({"type": ["string", "boolean"]}, "What to ask a token for; false sends no resource."),
    "audience": _key("string", "For an issuer that wants this in place of a resource."),
    "assumePkce": _key("boolean", "Go on though the issuer does not say that it supports PKCE."),
    "skipIssuerCheck": _key("boolean", "Go on though the issuer's metadata has another name for it."),
    "allowHttp": _key("boolean", "Send tokens and secrets to another host without TLS."),
}
SERVER_KEYS: dict[str, JSON] = {
    "type": _key("string", "The connector: stdio, http or sse. By default it follows from command or url."),
    "command": _key("string", "The program to run."),
    "args": _key({"type": "array", "items": {"type": ["string", "number"]}}, "Its arguments."),
    "env": _key(_VALUES, "Variables to add to its minimal environment."),
    "envFile": _key("string", "A file of NAME=value lines to add to its environment."),
    "inheritEnv": _key(
        {**_TEXTS, "type": ["array", "boolean"]}, "Globs of more variables of KOTA's to pass on; !glob excludes."
    ),
    "cwd": _key("string", "Its working directory."),
    "sandbox": _key({"type": ["boolean", "object"]}, "Confine it: true, or lists of what to read, write and network."),
    "lock": _key("boolean", "False keeps it out of kota.lock."),
    "url": _key("string", "Where a remote server is."),
    "headers": _key(_VALUES, "Headers for each request."),
    "oauth": _key({"type": ["object", "boolean"], "properties": OAUTH_KEYS}, "How to sign in; false for never."),
    "description": _key("string", "What it is for."),
    "disabled": _key("boolean", "Leave it out."),
    "forUsers": _key("boolean", "Let the gateway's users reach it, with the owner's credentials and state."),
    "prefix": _key("string", "What stands before its tools' own names."),
    "toolFilters": _key(_TEXTS, "Globs of the tools to admit; !glob excludes."),
    "flattenSchemas": _key("boolean", "Merge a union at the top of a tool's input schema into one object."),
    "toolOverrides": _key("object", "By a tool's own name: a name, description, annotations, or fixed arguments."),
    "timeout": _key(_SECONDS, "Seconds that a call may go without an answer or progress."),
    "startTimeout": _key(_SECONDS, "Seconds that it may take to start."),
    "watch": _key(_TEXTS, "Globs of files, from its folder; a change restarts it once its calls are done."),
    "idleTimeout": _key(_SECONDS, "Stop it after this many seconds without a call."),
    "instances": _key(
        {"enum": ["per-session", "per-folder", "one"]}, "Which of the owner's sessions on stdio share one run of it."
    ),
    "endDetached": _key("boolean", "End with it the processes that it has detached on purpose."),
    "serial": _key("boolean", "Send it one call at a time."),
    "roots": _key(
        {"anyOf": [{"enum": ["auto", "client"]}, {"type": "array"}]}, 'Folders, or "auto" for its client\'s.'
    ),
    "folders": _key(_TEXTS, "Offer it only to a client that works in or under one of these."),
    "trustAnnotations": _key("boolean", "Whether its read-only hints count."),
    "maxMessageBytes": _key({"type": "integer", "exclusiveMinimum": 0}, "The largest message to accept from it."),
    "era": _key({"enum": ["handshake", "stateless"]}, "Speak only this era of the protocol to it."),
}
TOOLBOX_KEYS: dict[str, JSON] = {
    "description": _key("string", "What it is for. A model reads this to decide whether to open it."),
    "autoOpen": _key("boolean", "Open it from the start."),
    "mcpServers": _key("object", "Its servers, by name."),
}
TOP_KEYS: dict[str, JSON] = {
    "toolMode": _key({"enum": ["dynamic", "proxy"]}, "Whether opened tools join the list, or are called by proxy."),
    "toolboxes": _key("object", "Toolboxes, by name."),
    "mcpServers": _key("object", "Servers that are each a toolbox, open from the start."),
    "servers": _key("object", "The same as mcpServers."),
}

_PLAIN_KEYWORDS = frozenset({"type", "description", "items", "additionalProperties", "properties"})
_TYPES = {str: "string", bool: "boolean", list: "array", dict: "object"}
_WORDS = {"integer": "a whole number", "boolean": "true or false", "array": "a list", "object": "an object"}


def config_schema(gateway: Gateway | None = None) -> JSON:
    """The JSON Schema of the toolbox config; with a gateway, also of the keys of its connectors."""

    def with_servers(keys: dict[str, JSON]) -> dict[str, JSON]:
        servers = {"additionalProperties": {"$ref": "#/$defs/server"}}
        return {key: {**schema, **servers} if key.endswith("ervers") else schema for key, schema in keys.items()}

    override = {"type": "object", "properties": OVERRIDE_KEYS, "additionalProperties": False}
    server = SERVER_KEYS | {"toolOverrides": {**SERVER_KEYS["toolOverrides"], "additionalProperties": override}}
    for kind in gateway.collect(ENTRY_KINDS) if gateway else ():
        server = {**server, **kind.keys}
    top = with_servers(TOP_KEYS)
    toolbox = {"type": "object", "properties": with_servers(TOOLBOX_KEYS)}
    top["toolboxes"] = {**top["toolboxes"], "additionalProperties": toolbox}
    return {"type": "object", "properties": top, "$defs": {"server": {"type": "object", "properties": server}}}


def fits(value: Any, schema: JSON) -> bool:
    """A null within an object counts as left out."""
    if _plainly_fits(value, schema):  # as nearly every value does, so a launch need not import jsonschema
        return True
    from jsonschema import Draft202012Validator

    given = {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value
    # The keys of an inner object are checked one by one, for a message that names them.
    return Draft202012Validator({key: each for key, each in schema.items() if key != "properties"}).is_valid(given)


def _plainly_fits(value: Any, schema: JSON) -> bool:
    if isinstance(value, str) and schema.keys() <= {"enum", "description"}:
        return value in schema.get("enum", ())
    if not _PLAIN_KEYWORDS.issuperset(schema) or "type" not in schema or _TYPES.get(type(value)) not in _kinds(schema):
        return False
    inner = schema.get("items" if isinstance(value, list) else "additionalProperties")
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return inner is None or (isinstance(inner, dict) and all(_plainly_fits(each, inner) for each in members))


def expectation(schema: JSON) -> str:
    if "anyOf" in schema:
        return " or ".join(map(expectation, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " or ".join(f'"{value}"' for value in schema.get("enum", [schema.get("const")]))
    kind = _kinds(schema)[0]
    of_strings = " of strings" if "items" in schema or "additionalProperties" in schema else ""
    return _WORDS.get(kind, f"a {kind}") + of_strings + (" above 0" if "exclusiveMinimum" in schema else "")


def _kinds(schema: JSON) -> list[str]:
    return [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
