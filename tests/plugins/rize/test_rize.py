import graphql
import pytest
from support.fake_services.gateways import snapshot, start
from support.fake_services.server import KeyedService, page, route
from support.fake_services.troubles import KeyTroubles

# Rize shows its schema only to an account. docs/handlers/RIZE.md says where each of these fields is attested.
SCHEMA = graphql.build_schema("""
scalar ISO8601DateTime
type PageInfo { hasNextPage: Boolean!, endCursor: String }
type User { name: String, email: String! }
type Named { id: ID!, name: String!, status: String, lastUsedAt: ISO8601DateTime, updatedAt: ISO8601DateTime! }
type Entry { title: String, startTime: ISO8601DateTime!, duration: Int, client: Named, project: Named, task: Named }
type NamedEdge { node: Named }
type EntryEdge { node: Entry }
type NamedPage { edges: [NamedEdge], pageInfo: PageInfo! }
type EntryPage { edges: [EntryEdge], pageInfo: PageInfo! }
type Query {
  currentUser: User
  projects(first: Int, after: String): NamedPage!
  tasks(first: Int, after: String): NamedPage!
  timeEntries(startTime: ISO8601DateTime, endTime: ISO8601DateTime, first: Int, after: String): EntryPage!
}""")


def connection(nodes):
    def resolve(info, first, after=None, **period):
        found, cursor = page(nodes, after, first)
        return {
            "edges": [{"node": node} for node in found],
            "pageInfo": {"hasNextPage": bool(cursor), "endCursor": cursor},
        }

    return resolve


class Rize(KeyedService):
    key, base_path = "rize", "/api/v1/graphql"

    def __init__(self):
        super().__init__()
        self.named = [{"id": n, "name": f"Job {n}", "updatedAt": "2031-01-01T00:00:00Z"} for n in range(120)]
        self.named[110]["lastUsedAt"] = "2031-03-12T08:00:00Z"
        entry = {"startTime": "2031-03-12T08:00:00Z", "duration": 1800, "project": {"name": "Site"}}
        self.entries = [entry | {"client": {"name": "Acme"} if n % 5 == 0 else None} for n in range(250)]

    @route("POST", "")
    def query(self, request):
        root = {"currentUser": {"name": "Me", "email": "me@example.com"}, "timeEntries": connection(self.entries)}
        root |= {"projects": connection(self.named), "tasks": connection(self.named[:3])}
        result = graphql.graphql_sync(SCHEMA, request.json["query"], root, variable_values=request.json["variables"])
        assert result.data is not None, result.errors
        return result.formatted


@pytest.fixture
def service():
    with Rize() as service:
        yield service


@pytest.fixture
def client(kota, service):
    return start(kota, service)


class TestTroubles(KeyTroubles):
    tool = "rize_current_user"


def test_the_user_and_what_was_last_used_on_any_page(client):
    assert client.value("rize_current_user") == {"name": "Me", "email": "me@example.com"}
    latest = {"id": "110", "name": "Job 110", "last_used": "2031-03-12T09:00:00+01:00"}
    assert client.value("rize_recent_projects", limit=1) == {"projects": [latest], "next_offset": 1}
    assert [task["id"] for task in client.value("rize_recent_tasks")["tasks"]] == ["0", "1", "2"]


def test_totals_cover_all_pages_whatever_the_limit(client, service):
    found = client.value("rize_time_entries", start="2031-03-12", end="2031-03-12", limit=1)
    assert (found["count"], found["hours"], found["hours_by_client"]) == (250, 125, {"(none)": 100, "Acme": 25})
    assert found["entries"] == [
        {"start": "2031-03-12T09:00:00+01:00", "minutes": 30, "client": "Acme", "project": "Site"}
    ]
    assert found["next_offset"] == 1 and service.requests[0].json["variables"]["end"] == "2031-03-13T00:00:00+01:00"
    assert client.value("rize_time_entries", client_name="acme")["hours_by_project"] == {"Site": 25}
    assert client.value("rize_time_entries", client_name="Acne")["clients_in_period"] == ["Acme"]
    service.entries = []
    assert client.value("rize_time_entries")["hours"] == 0


def test_errors_that_come_as_200_are_errors(client, service):
    service.faults = [(200, {"data": None, "errors": [{"message": "Not on this plan"}]})]
    assert "Not on this plan" in client.error("rize_time_entries")


def test_a_snapshot_has_the_day_so_far(kota, service):
    assert snapshot(kota, service)["rize"]["hours"] == 125


def test_totals_that_lack_an_entry_or_a_page_say_so(client, service):
    service.entries[1] = PermissionError("Not your team")
    found = client.value("rize_time_entries")
    assert (found["count"], found["hours"]) == (249, 124.5) and "Not your team" in found["partial"]
    service.fault_for = lambda request: request.json["variables"]["after"] == "after-200" and (500, b"")
    found = client.value("rize_time_entries")
    assert found["count"] == 199 and "Only 199" in found["partial"] and "500" in found["partial"]
