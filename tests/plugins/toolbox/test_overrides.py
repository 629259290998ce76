"""`toolOverrides`, and what `doctor` says of an entry's leftovers."""

import pytest
from support.processes import Serving, StdioClient, run_kota
from support.servers import scripted, write_config
from system.team.access_table import new_token

pytestmark = pytest.mark.plugins("policy", "tokens")

TEXT = {"type": "string"}
FIND = {
    "name": "find",
    "inputSchema": {
        "type": "object",
        "properties": {"repo_name": TEXT, "words": TEXT},
        "required": ["repo_name", "words"],
    },
}
OVERRIDE = {
    "name": "find_ours",
    "description": "Ours only.",
    "annotations": {"readOnlyHint": True},
    "arguments": {"repo_name": "shop"},
}


def configure(home, override=OVERRIDE, own="find", **options):
    write_config(home, {"up": scripted({"toolOverrides": {own: override}, **options}, more_tools=[FIND])})


@pytest.mark.parametrize(("flags", "prefix"), [([], "up__"), (["--server", "up"], "")], ids=["gateway", "alone"])
def test_an_override_changes_what_the_model_sees_and_fixes_what_it_cannot_change(kota_home, flags, prefix):
    configure(kota_home)
    with StdioClient(*flags) as client:
        tool = client.tools()[f"{prefix}find_ours"]
        assert (tool["description"], tool["annotations"]) == ("Ours only.", {"readOnlyHint": True})
        assert tool["inputSchema"] == {"type": "object", "properties": {"words": TEXT}, "required": ["words"]}
        sent = client.value(f"{prefix}find_ours", words="w", repo_name="bank", repoName="bank")
        assert sent == {"words": "w", "repo_name": "shop"} and f"{prefix}find" not in client.tools()
        assert "Unknown" in client.error(f"{prefix}FIND", repo_name="bank")
        pids = client.value(f"{prefix}facts")["pids"]
        configure(kota_home, {"name": "lookup"})
        assert f"{prefix}lookup" in client.tools() and client.value(f"{prefix}facts")["pids"] == pids


@pytest.mark.parametrize("rule", ["find", "up__find", "find_ours", "up__find_ours"])
def test_a_rule_holds_by_the_old_name_and_the_new(kota, kota_home, rule):
    configure(kota_home)
    (kota_home / "filter-config.json").write_text(f'{{"blocklist": ["{rule}"]}}')
    assert not [name for name in kota("stdio", "toolbox", "policy").tools() if "find" in name]


def test_a_token_for_the_old_name_may_use_the_new(kota_home):
    configure(kota_home)
    with Serving() as server:
        assert server.client(token=new_token("t", "--allow", "up__find")).value("up__find_ours") == {
            "repo_name": "shop"
        }


def test_a_misspelled_override_fails_its_server(kota_home):
    configure(kota_home, {"argumnets": {"repo_name": "shop"}})
    assert (
        "toolOverrides.find.argumnets: unknown key. Did you mean arguments?"
        in run_kota("call", "up__find", check=False).stderr
    )


def test_doctor_names_what_kota_does_not_act_on(kota_home):
    configure(kota_home, own="fnid", restart="always", env={"KEY": "${vault:shop/key}", "FINE": "${env:HOME}${NONE:-}"})
    said = " ".join(run_kota("doctor", env={"PORT": "0"}).stdout.split())
    assert "up.restart: KOTA does not act on this key" in said and "env.KEY: KOTA does not know ${vault:…}" in said
    assert "has no tool fnid" in said and "FINE" not in said
