"""A call's span is the child of the client's, and the parent of the upstream's. The context travels in `_meta`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from urllib.parse import unquote

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.re import parse_env_headers

from kota_core import JSON, Call, Handler, ProtocolError

_INTERNAL_ERROR = -32603


class Spans:
    def __init__(self, endpoint: str, environ: Mapping[str, str]) -> None:
        resource = Resource.create(_resource_attributes(environ))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._tracer = self._provider.get_tracer("kota")
        self._propagator = TraceContextTextMapPropagator()
        self._endpoint = endpoint
        headers = environ.get("OTEL_EXPORTER_OTLP_TRACES_HEADERS") or environ.get("OTEL_EXPORTER_OTLP_HEADERS", "")
        self._headers = dict(parse_env_headers(headers, liberal=True))

    @contextlib.asynccontextmanager
    async def exporting(self) -> AsyncIterator[None]:
        exporter = OTLPSpanExporter(self._endpoint, headers=self._headers, timeout=2)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        try:
            yield
        finally:
            await asyncio.to_thread(self._provider.shutdown)

    async def intercept(self, call: Call, proceed: Handler) -> JSON:
        meta, entry = dict(call.params.get("_meta") or {}), call.entry
        attributes = {"mcp.method.name": call.method, "kota.source": entry.source, "enduser.id": call.caller.name}
        named = entry.kind in ("tool", "prompt")
        if named:
            attributes[f"gen_ai.{entry.kind}.name"] = entry.name
        if entry.kind == "tool":
            attributes["gen_ai.operation.name"] = "execute_tool"
        # The text of an exception may hold arguments, so it is not recorded.
        with self._tracer.start_as_current_span(
            f"{call.method} {entry.name}" if named else call.method,
            self._propagator.extract({key: value for key, value in meta.items() if isinstance(value, str)}),
            SpanKind.INTERNAL if call.parent else SpanKind.SERVER,
            attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            self._propagator.inject(meta)
            call.params = {**call.params, "_meta": meta}
            failure: dict[str, str] = {}
            try:
                result = await proceed(call)
                failure = {"error.type": "tool_error"} if result.get("isError") else {}
                return result
            except BaseException as error:
                failure = _failure(error, call.method)
                raise
            finally:
                if failure:
                    span.set_attributes(failure)
                    span.set_status(StatusCode.ERROR)


def _failure(error: BaseException, method: str) -> dict[str, str]:
    """As the client will see it."""
    if isinstance(error, ProtocolError):
        code = error.code
    elif not isinstance(error, Exception):
        return {"error.type": type(error).__name__}
    elif method == "tools/call":
        return {"error.type": "tool_error"}
    else:
        code = _INTERNAL_ERROR
    return {"error.type": str(code), "rpc.response.status_code": str(code)}


def _resource_attributes(environ: Mapping[str, str]) -> dict[str, str]:
    """The SDK reads only the process's environment, which lacks the home's .env."""
    pairs = (pair.partition("=") for pair in environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    given = {name.strip(): unquote(value.strip()) for name, equals, value in pairs if equals}
    return given | {"service.name": environ.get("OTEL_SERVICE_NAME") or given.get("service.name") or "kota"}
