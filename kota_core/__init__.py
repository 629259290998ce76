"""The public API of KOTA. Every other module of this package, except `wire` and `testing`, is private."""

from kota_core import wire
from kota_core._base.errors import ConfigError, KotaError, ProtocolError, Refusal, StartupError, ToolError, did_you_mean
from kota_core._base.invisible import invisible_in
from kota_core._base.json import JSON, decode_json, encode_json, estimate_tokens, has_more_values
from kota_core._base.lines import LineReader
from kota_core._base.patterns import NamePatterns
from kota_core._base.secrets import Secrets
from kota_core._base.slips import is_slip, strays
from kota_core._base.terminal import printable
from kota_core._base.trust import http_client_options
from kota_core._base.version import VERSION
from kota_core._cli.call import call_from_shell
from kota_core._cli.serve import serving_privately
from kota_core._config.context import ContextStore
from kota_core._config.environment import SecretStore
from kota_core._config.files import JsonFile, TextFile
from kota_core._gateway import Gateway
from kota_core._model.accounts import AccountLinks, NotConnected, user_digest, user_folder
from kota_core._model.call import Call, Handler, ReplicaRelay
from kota_core._model.callers import Caller, Endpoint
from kota_core._model.commands import Command, print_json, print_table
from kota_core._model.connectors import Connector, Link, LinkError, LinkEvents, ServerSpec
from kota_core._model.entries import Entry, Tool
from kota_core._model.filters import FilterContext, Selection, ToolFilter, Tools, View
from kota_core._model.hooks import Hook, hookimpl
from kota_core._model.plugins import API_VERSION, PluginInfo
from kota_core._model.routes import Authenticator, HttpRequest, HttpResponse
from kota_core._model.sections import Section
from kota_core._model.sources import SingleServers, Source
from kota_core._model.users import acting_as, check_user_name, current_user
from kota_core._plugins.bundle import Bundle
from kota_core._runtime.forbidden import Forbidden
from kota_core._runtime.functions import RawResult
from kota_core._runtime.gate import ToolGateController
from kota_core._schema.annotations import json_schema

__version__ = VERSION

__all__ = [
    "API_VERSION",
    "JSON",
    "AccountLinks",
    "Authenticator",
    "Bundle",
    "Call",
    "Caller",
    "Command",
    "ConfigError",
    "Connector",
    "ContextStore",
    "Endpoint",
    "Entry",
    "FilterContext",
    "Forbidden",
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
    "PluginInfo",
    "ProtocolError",
    "RawResult",
    "Refusal",
    "ReplicaRelay",
    "SecretStore",
    "Secrets",
    "Section",
    "Selection",
    "ServerSpec",
    "SingleServers",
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
    "call_from_shell",
    "check_user_name",
    "current_user",
    "decode_json",
    "did_you_mean",
    "encode_json",
    "estimate_tokens",
    "has_more_values",
    "hookimpl",
    "http_client_options",
    "invisible_in",
    "is_slip",
    "json_schema",
    "print_json",
    "print_table",
    "printable",
    "serving_privately",
    "strays",
    "user_digest",
    "user_folder",
    "wire",
]
