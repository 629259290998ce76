"""Tasks, notes and the briefing follow the session's project."""

import contextlib
import datetime as dt
import json

import pytest
from support.processes import StdioClient, run_kota

from kota_core import Caller, Endpoint
from kota_storage import Storage
from kota_tasks._migrations import MIGRATIONS


@pytest.mark.plugins("tasks", "memory", "briefing")
def test_each_project_has_its_own_notes_and_tasks(shop, tmp_path, user):
    (blog := tmp_path / "blog").mkdir()
    (deep := shop.add_worktree(tmp_path / "beside") / "src").mkdir()
    with contextlib.ExitStack() as sessions:

        def session_in(folder):
            with contextlib.chdir(folder):
                return sessions.enter_context(StdioClient())

        of_shop, of_worktree, of_blog, of_none = map(session_in, [shop.folder, deep, blog, user])
        of_none.value("memory_save_conversation_notes", summary="general")
        assert of_blog.value("briefing_get")["conversation_notes"]["summary"] == "general"
        for client, name in ((of_shop, "shop"), (of_blog, "blog")):
            client.value("memory_save_conversation_notes", summary=name)
            client.value("tasks_create", title=f"for the {name}")
        assert of_blog.value("memory_clear_state") == {"archived": 2}
        briefing = of_worktree.value("briefing_get")
        assert briefing["conversation_notes"]["summary"] == "shop"
        assert [task["title"] for task in briefing["pending_tasks"]] == ["for the shop"]
        assert of_worktree.value("memory_get", query="conversation_notes")["value"]["summary"] == "shop"
        assert of_none.value("tasks_claim", project_id="SHOP")["project_id"] == "Shop"
    assert json.loads(run_kota("briefing").stdout)["pending_tasks"][0]["status"] == "claimed"


def test_stored_projects_that_differ_by_case_become_one(kota):
    with kota("storage").gateway.service(Storage).database("tasks", MIGRATIONS[:1]).write() as tx:
        for number, project in enumerate(["Shop", "shop", "STRAßE", "blog"]):
            task = {"id": str(number), "project_id": project, "title": project, "status": "pending", "priority": 1}
            tx.insert(tx.tables["tasks"], task | {"created_at": dt.datetime(2026, 1, 1, tzinfo=dt.UTC)})
    tasks = kota("tasks")
    counts = {each["project_id"]: each["pending"] for each in tasks.call("tasks_list_projects")["projects"]}
    assert {name.casefold(): count for name, count in counts.items()} == {"shop": 2, "strasse": 1, "blog": 1}
    assert [each["title"] for each in tasks.call("tasks_list", project_id="sHOP")["tasks"]] == ["Shop", "shop"]
    assert tasks.call("tasks_create", title="in no folder")["project_id"] == "default"


def session_of(kota, folder):
    def call(tool, **arguments):
        caller = Caller(endpoint=Endpoint(folder=folder))
        return kota.request("tools/call", {"name": tool, "arguments": arguments}, caller=caller)["structuredContent"]

    folder.mkdir(parents=True, exist_ok=True)
    return call


def test_folders_of_one_name_are_projects_of_their_own(kota, tmp_path):
    bundles = kota("tasks", "memory")
    folders = [tmp_path / each for each in ("shop/api", "blog/API", "old/blog/api", "default")]
    names = []
    for folder in folders:
        (call := session_of(bundles, folder))("memory_save_conversation_notes", summary=str(folder))
        names.append(call("tasks_create", title="one")["project_id"])
    assert names[:2] == ["api", "blog-API"]
    assert len({*names, "default"}) == 5
    (tmp_path / "shop").rename(tmp_path / "moved")
    for was, now in zip(reversed(folders), [*folders[:0:-1], tmp_path / "moved/api"], strict=True):
        notes = (call := session_of(bundles, now))("memory_get", query="conversation_notes")
        assert (notes["value"]["summary"], len(call("tasks_list")["tasks"])) == (str(was), 1)


def test_each_tool_of_memory_means_the_projects_notes(kota, tmp_path):
    memory = kota("memory")
    memory.call("memory_save_conversation_notes", summary="general")
    call, key = session_of(memory, tmp_path / "shop"), "state:conversation_notes"
    call("memory_update", key=key, addition={"tone": "calm"})
    assert call("memory_get", query=key)["value"].keys() >= {"summary", "tone"}
    call("memory_set", key=key, value={"summary": "set"})
    assert call("memory_delete", key=key)["deleted"]["value"] == {"summary": "set"}
    assert memory.call("memory_get", query=key)["value"].keys() == {"summary", "capturedAt"}
