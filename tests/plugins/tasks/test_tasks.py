import datetime as dt
import json

import pytest
from support.databases import clock as clock
from support.databases import engine as engine
from support.processes import fetch

from kota_core import ToolError


@pytest.fixture
def gateway(kota, engine, clock):
    return kota("tasks", env={"MCP_AUTH_TOKEN": "a-test-token"})


def call(gateway, action, **arguments):
    return gateway.call(f"tasks_{action}", project_id="site", **arguments)


def test_agents_take_the_most_urgent_task_and_finish_it(gateway, clock):
    for title, priority in (("later", "low"), ("first", "high"), ("second", "high")):
        call(gateway, "create", title=title, priority=priority)
        clock.shift(1)
    claims = [call(gateway, "claim", adw_id=agent) for agent in "abcd"]
    assert [claim.get("title") for claim in claims] == ["first", "second", "later", None]
    first, second = claims[0]["task_id"], claims[1]["task_id"]
    assert call(gateway, "start", task_id=first, adw_id="a")["status"] == "in_progress"
    done = call(gateway, "complete", task_id=first, adw_id="a", result={"ok": True})
    assert call(gateway, "complete", task_id=first, adw_id="a") == done == call(gateway, "get", task_id=first)
    call(gateway, "fail", task_id=second, adw_id="b", error="No access")
    assert [task["error"] for task in call(gateway, "list", status="failed")["tasks"]] == ["No access"]
    assert gateway.call("tasks_list_projects")["projects"] == [
        {"project_id": "site", "pending": 0, "claimed": 1, "in_progress": 0, "completed": 1, "failed": 1}
    ]
    with pytest.raises(ToolError, match="is completed"):
        call(gateway, "claim", task_id=first, adw_id="a")
    with pytest.raises(ToolError, match="Not found"):
        gateway.call("tasks_get", project_id="other", task_id=first)


def test_a_claim_can_be_renewed_and_then_expires(gateway, clock):
    id = call(gateway, "create", title="t")["task_id"]
    for _ in range(2):
        call(gateway, "claim", task_id=id, adw_id="slow")
        clock.shift(dt.timedelta(minutes=59))
    with pytest.raises(ToolError, match="claimed, by slow"):
        call(gateway, "claim", task_id=id, adw_id="quick")
    clock.shift(dt.timedelta(minutes=1))
    assert [task["status"] for task in call(gateway, "list", status=["pending"])["tasks"]] == ["pending"]
    assert call(gateway, "claim", adw_id="quick")["task_id"] == id
    with pytest.raises(ToolError, match="by quick"):
        call(gateway, "complete", task_id=id, adw_id="slow")


def test_one_agent_needs_no_name_but_cannot_finish_a_named_ones_task(gateway, clock):
    free, nameless, held = (call(gateway, "create", title=title)["task_id"] for title in "abc")
    done = call(gateway, "complete", task_id=free)
    assert done["status"] == "completed" and "adw_id" not in done and call(gateway, "complete", task_id=free) == done
    assert call(gateway, "claim", task_id=nameless)["claimed"]
    with pytest.raises(ToolError, match="is claimed"):
        call(gateway, "claim", task_id=nameless)
    assert call(gateway, "fail", task_id=nameless, error="No access")["status"] == "failed"
    call(gateway, "claim", task_id=held, adw_id="worker")
    with pytest.raises(ToolError, match="give that name as adw_id"):
        call(gateway, "complete", task_id=held)
    clock.shift(dt.timedelta(hours=1))
    assert call(gateway, "start", task_id=held)["status"] == "in_progress"
    with pytest.raises(ToolError, match="Conflict"):
        call(gateway, "complete", task_id=held, adw_id="worker")


def test_the_rest_routes_are_the_same_queue_behind_auth(gateway):
    url = gateway.serve() + "/api/tasks"

    def rest(method, path, body=None):
        status, headers, reply = fetch(
            url + path, method, body and json.dumps(body), {"Authorization": "Bearer a-test-token"}
        )
        return status, reply and json.loads(reply), headers

    assert fetch(url + "/site", "POST", '{"title": "t"}')[0] == fetch(url)[0] == 401
    status, task, _ = rest("POST", "/site", {"title": "t", "tags": {"model": "any"}})
    path = f"/site/{task['task_id']}"
    assert (status, rest("GET", path)[1]) == (201, task)
    assert rest("PATCH", path, {"title": "u"})[1]["tags"] == {"model": "any"}
    assert rest("PATCH", path, {"status": "completed"})[0] == rest("POST", "/site", ["t"])[0] == 400
    assert rest("POST", path + "/start", {"adw_id": "a"})[0] == 409
    assert [rest("POST", path + "/claim", {"adw_id": agent})[0] for agent in "ab"] == [200, 409]
    rest("POST", "/site", {"title": "more"})
    _, page, headers = rest("GET", "/site?status=pending,claimed&limit=1")
    assert (len(page), headers["x-next-offset"]) == (1, "1")
    assert rest("POST", "/site/claim", {"adw_id": "b"})[1]["title"] == "more"
    assert [rest("DELETE", path)[0] for _ in range(2)] == [204, 404]
