"""The public API of KOTA. Every other module of this package, except `testing`, is private."""

from kota_core._call import Call, ReplicaRelay
from kota_core._commands import Command, print_json, print_table
from kota_core._config.context import ContextStore
from kota_core._config.files import JsonFile, TextFile
from kota_core._connectors import Connector, Link, LinkError, LinkEvents, ServerSpec
from kota_core._entries import Caller, Entry, Handler, Source, Tool
from kota_core._errors import ConfigError, KotaError, ProtocolError, StartupError, ToolError, did_you_mean
from kota_core._gate import FilterContext, Selection, ToolFilter, ToolGateController, Tools
from kota_core._gateway import Gateway
from kota_core._json import JSON, decode_json, encode_json, estimate_tokens
from kota_core._lines import LineReader
from kota_core._patterns import NamePatterns
from kota_core._plugins.bundle import Bundle
from kota_core._plugins.discovery import API_VERSION, PluginInfo
from kota_core._plugins.hooks import hookimpl
from kota_core._routes import Authenticator, HttpRequest, HttpResponse
from kota_core._sections import Section
from kota_core._tools.functions import RawResult
from kota_core._tools.schema import json_schema

__version__ = "0.1.0"

__all__ = [
    "API_VERSION",
    "JSON",
    "Authenticator",
    "Bundle",
    "Call",
    "Caller",
    "Command",
    "ConfigError",
    "Connector",
    "ContextStore",
    "Entry",
    "FilterContext",
    "Gateway",
    "Handler",
    "HttpRequest",
    "HttpResponse",
    "JsonFile",
    "KotaError",
    "LineReader",
    "Link",
    "LinkError",
    "LinkEvents",
    "NamePatterns",
    "PluginInfo",
    "ProtocolError",
    "RawResult",
    "ReplicaRelay",
    "Section",
    "Selection",
    "ServerSpec",
    "Source",
    "StartupError",
    "TextFile",
    "Tool",
    "ToolError",
    "ToolFilter",
    "ToolGateController",
    "Tools",
    "decode_json",
    "did_you_mean",
    "encode_json",
    "estimate_tokens",
    "hookimpl",
    "json_schema",
    "print_json",
    "print_table",
]
