"""An OpenTelemetry span for each call, once `OTEL_EXPORTER_OTLP_ENDPOINT` names a collector."""

from kota_core import Bundle, hookimpl

__all__: list[str] = []


@hookimpl
def kota_register(bundle: Bundle) -> None:
    environ = bundle.gateway.environ
    base = environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").rstrip("/")
    endpoint = environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or (base and f"{base}/v1/traces")
    if endpoint and environ.get("OTEL_SDK_DISABLED", "").lower() != "true":
        from kota_tracing._spans import Spans

        spans = Spans(endpoint, environ)
        bundle.add_interceptor(spans.intercept, phase="record", order=10)
        bundle.add_lifespan(spans.exporting)
