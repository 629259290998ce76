"""A list, a call, an announcement and `kota why` tell the same story."""

import json

import pytest
from support.packages import install_plugin
from support.processes import Serving, StdioClient, eventually, run_kota
from support.servers import scripted, write_config
from support.users import KEY, AccountsPage, user_token

RULE = """
def selects(entries, context):
    return [name for name in entries if name == "up__echo" and {holds}]

@hookimpl
def kota_rules():
    return [Rule("careful", "mine", "{then}", selects)]
"""


def why(*words):
    answer = json.loads(run_kota("why", *words, "--json").stdout)
    return answer["verdict"], [each["name"] for each in answer["reasons"]]


@pytest.mark.parametrize("toml", ["", "[large_results]\nmax_tokens = 2000"], ids=["bare", "observed"])
def test_a_rule_that_denies_a_tool_in_lists_denies_each_call_of_it(kota_home, site, toml):
    write_config(kota_home, {"up": scripted()})
    (kota_home / "kota.toml").write_text(toml)
    install_plugin(site, "careful", RULE.format(holds='context.arguments != {"branch": "dev"}', then="deny"))
    with StdioClient() as client:
        assert "up__echo" not in client.tools()
        assert "Unknown or blocked" in client.error("up__echo", branch="dev")
    assert why("up__echo", "branch=dev") == ("deny", ["mine"])


def test_a_rule_that_hides_is_named_once_and_judged_as_for_a_list(kota_home, site):
    write_config(kota_home, {"up": scripted()})
    install_plugin(site, "careful", RULE.format(holds='context.arguments != {"branch": "dev"}', then="hidden"))
    assert why("up__echo") == why("up__echo", "branch=dev") == ("hidden", ["mine"])


def test_why_knows_the_tools_of_a_users_own_server(kota_home, monkeypatch):
    monkeypatch.setenv("KOTA_SECRET_KEY", KEY)
    write_config(kota_home, {"up": scripted({"env": {"LABEL": "${user_secret:plant}"}}, personal=True)})
    with Serving() as server:
        AccountsPage(server.url, token := user_token("ann")).save("up", plant="fern-key")
        assert "up__of_fern" in server.client(token=token).tools()
    name = json.loads(run_kota("token", "list", "--json").stdout)["tokens"][0]["name"]
    assert why("up__of_fern", "--token", name) == ("allow", [])


def test_a_client_hears_of_a_bundle_that_is_named_like_a_server(kota_home):
    write_config(kota_home, {"memory": scripted()})
    with StdioClient() as client:
        assert {"memory_list", "memory__echo"} <= client.tools().keys()
        client.heard.clear()
        run_kota("bundles", "disable", "memory")
        eventually(lambda: client.notifications("notifications/tools/list_changed"))
        assert "memory_list" not in client.tools()
