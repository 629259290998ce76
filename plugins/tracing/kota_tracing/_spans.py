"""A call's span is the child of the client's, and the parent of the upstream's. The context travels in `_meta`."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.re import parse_env_headers

from kota_core import JSON, Call, Handler


class Spans:
    def __init__(self, endpoint: str, environ: Mapping[str, str]) -> None:
        resource = Resource.create({"service.name": environ.get("OTEL_SERVICE_NAME", "kota")})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._tracer = self._provider.get_tracer("kota")
        self._propagator = TraceContextTextMapPropagator()
        self._endpoint = endpoint
        self._headers = dict(parse_env_headers(environ.get("OTEL_EXPORTER_OTLP_HEADERS", ""), liberal=True))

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
        # The text of an exception may hold arguments, so only its type is recorded.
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
            failure = None
            try:
                result = await proceed(call)
                failure = "tool_error" if result.get("isError") else None
                return result
            except BaseException as error:
                failure = type(error).__name__
                raise
            finally:
                if failure:
                    span.set_attribute("error.type", failure)
                    span.set_status(StatusCode.ERROR)
