import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError


@pytest.fixture
def gateway(kota, engine, clock):
    return kota("content_calendar", env={"KOTA_TIMEZONE": "Asia/Tokyo"})


def create(gateway, title, **fields):
    return gateway.call("content_calendar_create_item", title=title, **fields)


def ids(gateway, **filters):
    return [item["id"] for item in gateway.call("content_calendar_list_items", **filters)["items"]]


def test_null_clears_a_field_and_an_absent_one_is_kept(gateway):
    assets = [{"label": "Cover", "path": "cover.png"}]
    create(gateway, "Launch", channel="blog", due_at="2031-04-01", tags="a", assets=assets, metadata={"x": 1})
    gateway.call(
        "content_calendar_update_item",
        id="launch",
        due_at=None,
        status="draft",
        status_note="Outlined",
        append_tags=["b", "a"],
        metadata={"y": 2},
        merge_metadata=True,
    )
    item = gateway.call("content_calendar_get_item", id="launch")
    assert "due_at" not in item
    assert (item["channel"], item["assets"], item["tags"], item["metadata"]) == (
        "blog",
        assets,
        ["a", "b"],
        {"x": 1, "y": 2},
    )
    assert item["history"] == [
        {
            "at": "2031-03-12T21:00:00+09:00",
            "changed": ["status", "due_at", "tags", "metadata"],
            "status": "draft",
            "note": "Outlined",
        }
    ]
    with pytest.raises(ToolError, match="title: cannot be cleared"):
        gateway.call("content_calendar_update_item", id="launch", title=None)


def test_ids_come_from_titles_and_never_collide(gateway):
    assert [create(gateway, title)["id"] for title in ("Hi, all!", "hi all", "!!!")] == ["hi-all", "hi-all-2", "item"]
    with pytest.raises(ToolError, match="taken"):
        create(gateway, "Other", id="item")
    gateway.call("content_calendar_delete_item", id="item")
    assert len(ids(gateway)) == 2


def test_filters_use_the_users_days(gateway):
    create(gateway, "idea", notes="About Kyōto")
    late = create(gateway, "late", scheduled_for="2031-04-01T16:00:00Z", status="scheduled")
    create(gateway, "day", scheduled_for="April 1", channel="Blog")
    assert late["scheduled_for"] == "2031-04-02T01:00:00+09:00"
    assert ids(gateway) == ["day", "late", "idea"]
    assert ids(gateway, scheduled_from="2031-04-01", scheduled_to="2031-04-01") == ["day"]
    assert ids(gateway, channel="blog") == ["day"]
    assert ids(gateway, status=["scheduled", "published"]) == ["late"]
    assert ids(gateway, search="KYŌTO") == ["idea"]
