import json
import time
from http.server import BaseHTTPRequestHandler

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families
from support.databases import engine as engine
from support.processes import Serving, StdioClient, eventually, fetch, run_kota
from support.servers import scripted, write_config
from system.team.access_table import new_token
from system.team.issuer import serving


def audit(*flags):
    return json.loads(run_kota("audit", "--json", *flags).stdout)["records"]


def test_each_call_of_a_token_is_recorded_without_its_arguments(kota_home, engine):
    write_config(kota_home, {"up": scripted()})
    token = new_token("ci", "--allow", "!up__facts")
    with Serving(env={"MCP_AUTH_TOKEN": "the-owners-token"}) as server:
        server.client(token="the-owners-token").call("up__echo")
        client = server.client(token=token)
        client.call("kota_call", name="up__echo", arguments={"text": "private"})
        client.error("up__facts")
        client.error("up__die")
        client.request("resources/read", uri="note://day/\0")
        client.begin(
            "tools/call", name="up__wait", arguments={"seconds": 0.05, "steps": 999}, _meta={"progressToken": 1}
        )
        eventually(lambda: client.notifications("notifications/progress"))
    assert [(each["name"], each["via"], each["outcome"]) for each in audit("--caller", "token:*")] == [
        ("kota_call", None, "ok"),
        ("up__echo", "kota_call", "ok"),
        ("up__facts", None, "denied"),
        ("up__die", None, "error"),
        ("note://day/\\x00", None, "denied"),
        ("up__wait", None, "cancelled"),
    ]
    assert all(
        each["caller"] == "token:ci" and each["arguments"] is None and each["duration_ms"] > 0 for each in audit()
    )
    assert len(audit("--outcome", "denied")) == 2 and audit("--since", "2999-01-01") == []


def test_arguments_are_recorded_on_request_with_secrets_masked_and_old_records_go(kota_home):
    write_config(kota_home, {"up": scripted()})
    (kota_home / "kota.toml").write_text('[audit]\nrecord = "all"\narguments = true')
    arguments = {"text": "uses sk-0123456789", "deep": [{"api_key": "x"}]}
    run_kota("call", "up__echo", json.dumps(arguments), env={"SOME_TOKEN": "sk-0123456789"})
    assert [each["arguments"] for each in audit()] == [{"text": "uses ***", "deep": [{"api_key": "***"}]}]
    time.sleep(2)
    run_kota("call", "toolkit_get_context", env={"KOTA_AUDIT_RETENTION_DAYS": str(2 / 86_400)})
    assert "up__echo" not in [each["name"] for each in audit()]


def test_metrics_readiness_and_json_logs(kota_home):
    write_config(kota_home, {"up": scripted()})
    with Serving(env={"KOTA_TELEMETRY_LOG_FORMAT": "json"}) as server:
        client = server.client()
        client.call("up__echo"), client.call("up__echo"), client.error("up__die")
        families = text_string_to_metric_families(fetch(f"{server.url}/metrics")[2].decode())
        samples = {(s.name, s.labels.get("outcome"), s.labels.get("le")): s.value for f in families for s in f.samples}
        assert (samples["kota_calls_total", "ok", None], samples["kota_calls_total", "error", None]) == (2, 1)
        assert samples["kota_call_duration_seconds_bucket", "ok", "+Inf"] == 2
        assert fetch(f"{server.url}/ready")[0] == 200
        assert [json.loads(line)["level"] for line in server.stderr.splitlines()] == ["info", "warning"]


@pytest.fixture
def collector(monkeypatch):
    """The spans and the resources that reach an OTLP endpoint."""
    spans, resources = [], []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(span for each in request.resource_spans for scope in each.scope_spans for span in scope.spans)
            resources.extend(each.resource for each in request.resource_spans)
            self.send_response(200)
            self.end_headers()

    with serving(Collector) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        yield spans, resources


def attributes_of(record):
    return {each.key: each.value.string_value for each in record.attributes}


def test_a_span_stands_between_the_clients_and_the_upstreams(kota_home, collector):
    write_config(kota_home, {"up": scripted()})
    trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
    with StdioClient() as client:
        result = client.result("tools/call", name="up__facts", _meta={"traceparent": f"00-{trace}-{parent}-01"})
    (span,) = eventually(lambda: collector[0])
    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == ("tools/call up__facts", trace, parent)
    received = json.loads(result["content"][0]["text"])["seen"][-1]["params"]["_meta"]["traceparent"]
    assert received == f"00-{trace}-{span.span_id.hex()}-01"


def test_spans_follow_the_conventions_for_mcp(kota_home, collector):
    write_config(kota_home, {"up": scripted()})
    with StdioClient() as client:
        client.error("up__refuse", error={"code": -32001, "message": "Busy."})
        client.error("memory_delete", key="absent")
        client.result("prompts/get", name="up__greet", arguments={"who": "Ada"})
    eventually(lambda: collector[0][2:])
    names = ("gen_ai.operation.name", "error.type", "rpc.response.status_code")
    assert [[attributes_of(span).get(name) for name in names] for span in collector[0]] == [
        ["execute_tool", "-32001", "-32001"],
        ["execute_tool", "tool_error", None],
        [None, None, None],
    ]


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ("", "kota"),
        ("OTEL_RESOURCE_ATTRIBUTES=team=a, service.name=my%20gateway", "my gateway"),
        ("OTEL_RESOURCE_ATTRIBUTES=service.name=lesser\nOTEL_SERVICE_NAME=edge", "edge"),
    ],
)
def test_the_environment_names_the_service(kota_home, collector, variables, name):
    (kota_home / ".env").write_text(variables)
    run_kota("call", "toolkit_get_context")
    assert [attributes_of(resource)["service.name"] for resource in collector[1]] == [name]
