import json

import pytest
from plugins.search.catalogs import Catalog, docker_tools, found, tool, write_filters
from support.processes import run_kota

from kota_core import ConfigError, KotaError, ProtocolError


def catalog():
    shortened = tool("x_1a2b", "Erase a disk.", aliases=("ops__disks__erase",), original_name="erase", read_only=True)
    return {"test": Catalog(*docker_tools(), shortened)}


@pytest.mark.parametrize("entry", ["x_1a2b", "ops__disks__erase", "erase", "ops__*", " erase "])
def test_any_name_of_a_tool_blocks_it_under_every_name(kota, kota_home, entry):
    write_filters(kota_home, blocklist=[entry])
    gateway = kota("policy", "gating", plugins=catalog(), settings='[search]\npinned = ["*"]')
    for request in ({}, {"view": "search"}, {"query": "erase a disk"}):
        assert "x_1a2b" not in gateway.tools(**request)
    assert found(gateway, "erase a disk") == found(gateway, "x_1a2b") == []
    for name in ("x_1a2b", "ops__disks__erase"):
        with pytest.raises(ProtocolError, match="blocked"):
            gateway.call(name)
        for wrapper in ("kota_call", "kota_call_readonly"):
            with pytest.raises(KotaError, match="blocked"):
                gateway.call(wrapper, name=name)
    with pytest.raises(KotaError) as raised:
        gateway.call("kota_call", name="x_1a2")
    assert "x_1a2b" not in str(raised.value)
    assert gateway.call("get-logs")["tool"] == "get-logs"


def test_an_edit_blocks_at_once_and_a_broken_one_unblocks_nothing(kota, kota_home):
    gateway = kota("policy", "search", plugins=catalog())
    assert found(gateway, "logs") == ["get-logs"]
    write_filters(kota_home, blocklist=["get-*"])
    assert "get-logs" not in gateway.tools()
    assert found(gateway, "logs") == []
    for broken in ('{"blocklist": [', '{"blocklist": "none"}', ""):
        (kota_home / "filter-config.json").write_text(broken)
        assert "get-logs" not in gateway.tools()


def test_neither_a_tool_nor_the_context_switches_it_off(kota, kota_home):
    write_filters(kota_home, blocklist=["get-logs"])
    (kota_home / "context.json").write_text('{"disabled_bundles": ["policy", "security"]}')
    gateway = kota("policy", "toolkit", plugins=catalog())
    with pytest.raises(KotaError, match="guard"):
        gateway.call("toolkit_disable_bundle", bundle="policy")
    assert "get-logs" not in gateway.tools()


def test_a_blocklist_without_this_plugin_stops_the_start(kota, kota_home):
    write_filters(kota_home, blocklist=["get-logs"])
    with pytest.raises(ConfigError, match="no installed plugin enforces it"):
        kota("toolkit")


def test_a_filter_that_raises_denies(kota, kota_home, monkeypatch):
    gateway = kota("policy", plugins=catalog())
    monkeypatch.setattr("kota_policy._blocklist.SecurityFilter.apply", lambda *_: 1 / 0)
    assert gateway.tools() == {}
    with pytest.raises(ProtocolError, match="blocked"):
        gateway.call("get-logs")


@pytest.mark.parametrize("blocklist", ["get-logs", {"get-logs": True}, [3], [""], None])
def test_a_malformed_blocklist_stops_the_start(kota, kota_home, blocklist):
    write_filters(kota_home, blocklist=blocklist)
    with pytest.raises(ConfigError, match=r"filter-config\.json: blocklist"):
        kota("policy")


def test_the_shell_is_blocked_too_and_told_why(kota_home):
    write_filters(kota_home, blocklist=["toolkit_list_bundles"])
    refused = run_kota("call", "toolkit_list_bundles", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    hidden = {row["name"]: row["reason"] for row in json.loads(run_kota("tools", "--json").stdout)["hidden"]}
    assert hidden["toolkit_list_bundles"] == "on the blocklist"


def test_a_home_that_names_the_former_guard_is_guarded_by_this_one(kota, kota_home):
    write_filters(kota_home, blocklist=["get-logs"])
    assert "get-logs" not in kota("security", plugins=catalog(), settings='guards = ["security"]').tools()


def test_locking_this_plugin_does_not_lift_the_blocklist(kota, kota_home):
    write_filters(kota_home, blocklist=["get-logs"])
    with pytest.raises(ConfigError, match="no installed plugin enforces it"):
        kota("policy", settings='locked_bundles = ["policy"]')
