"""The public API of KOTA. Every other module of this package, except `wire`, `transport` and `testing`, is private."""

from kota_core import wire
from kota_core._api.access import Decision, Rule
from kota_core._api.call import Approver, Call, Handler
from kota_core._api.callers import Caller, Endpoint
from kota_core._api.commands import Command, print_json, print_table
from kota_core._api.connectors import Connector, Link, LinkError, LinkEvents, ServerSpec
from kota_core._api.entries import Entry, Tool
from kota_core._api.environment import Environment, SecretStore
from kota_core._api.filters import FilterContext, Selection, ToolFilter, Tools, View
from kota_core._api.gate import Forbidden, ToolGateController
from kota_core._api.gateway import Gateway
from kota_core._api.hooks import Hook, hookimpl
from kota_core._api.plugins import API_VERSION, PluginInfo
from kota_core._api.routes import Authenticator, HttpRequest, HttpResponse
from kota_core._api.sections import Section
from kota_core._api.sessions import Connection, Origin, Session, current_connection
from kota_core._api.sources import Front, Source
from kota_core._api.users import acting_as, check_user_name, current_user, user_digest, user_folder
from kota_core._app import new_gateway
from kota_core._base.errors import (
    ConfigError,
    KotaError,
    NotConnected,
    ProtocolError,
    Refusal,
    StartupError,
    ToolError,
    did_you_mean,
)
from kota_core._base.invisible import invisible_in, made_visible
from kota_core._base.json import JSON, decode_json, encode_json, estimate_tokens, has_more_values
from kota_core._base.lines import LineReader
from kota_core._base.patterns import NamePatterns
from kota_core._base.secrets import Secrets
from kota_core._base.slips import is_slip, strays
from kota_core._base.terminal import ask_yes_or_no, printable
from kota_core._base.trust import http_client_options, is_loopback
from kota_core._base.version import VERSION
from kota_core._config.context import ContextStore
from kota_core._config.files import JsonFile, TextFile
from kota_core._plugins.bundle import Bundle
from kota_core._typed.annotations import json_schema
from kota_core._typed.functions import RawResult

__version__ = VERSION

__all__ = [
    "API_VERSION",
    "JSON",
    "Approver",
    "Authenticator",
    "Bundle",
    "Call",
    "Caller",
    "Command",
    "ConfigError",
    "Connection",
    "Connector",
    "ContextStore",
    "Decision",
    "Endpoint",
    "Entry",
    "Environment",
    "FilterContext",
    "Forbidden",
    "Front",
    "Gateway",
    "Handler",
    "Hook",
    "HttpRequest",
    "HttpResponse",
    "JsonFile",
    "KotaError",
    "LineReader",
    "Link",
    "LinkError",
    "LinkEvents",
    "NamePatterns",
    "NotConnected",
    "Origin",
    "PluginInfo",
    "ProtocolError",
    "RawResult",
    "Refusal",
    "Rule",
    "SecretStore",
    "Secrets",
    "Section",
    "Selection",
    "ServerSpec",
    "Session",
    "Source",
    "StartupError",
    "TextFile",
    "Tool",
    "ToolError",
    "ToolFilter",
    "ToolGateController",
    "Tools",
    "View",
    "acting_as",
    "ask_yes_or_no",
    "check_user_name",
    "current_connection",
    "current_user",
    "decode_json",
    "did_you_mean",
    "encode_json",
    "estimate_tokens",
    "has_more_values",
    "hookimpl",
    "http_client_options",
    "invisible_in",
    "is_loopback",
    "is_slip",
    "json_schema",
    "made_visible",
    "new_gateway",
    "print_json",
    "print_table",
    "printable",
    "strays",
    "user_digest",
    "user_folder",
    "wire",
]
