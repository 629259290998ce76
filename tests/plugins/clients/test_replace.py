"""`kota add --replace` changes what it is told to, and no more."""

import pytest
from support.client_files import kota, load
from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config

pytestmark = pytest.mark.plugins()

LIMITS = {"toolFilters": ["echo", "facts"], "toolOverrides": {"echo": {"name": "say"}}, "prefix": "d", "timeout": 9}
KEYED = {
    "url": "https://a.test/mcp",
    "headers": {"Authorization": "Bearer one", "X-Team": "t"},
    "oauth": {"clientId": "c"},
}


@pytest.fixture
def replace(kota_home):
    def replace(earlier, *words):
        config = write_config(kota_home, {"demo": earlier})
        notes = kota("add", "demo", "--replace", *words)["notes"]
        return load(config)["mcpServers"]["demo"], " ".join(notes)

    return replace


def test_a_new_version_runs_with_the_filters_and_variables_of_the_old(replace):
    new = scripted(label="new")
    replace(scripted({"env": {"A": "old", "B": "old"}, **LIMITS}), "--env", "B=new", "--", new["command"], *new["args"])
    with StdioClient() as client:
        assert {name for name in client.tools() if "__" in name} == {"d__say", "d__facts"}
        assert client.value("d__facts")["env"].items() >= {"A": "old", "B": "new"}.items()


@pytest.mark.parametrize(
    ("flags", "changed"), [([], {}), (["--sandbox"], {}), (["--network", "b.test"], {"network": ["b.test"]})]
)
def test_the_sandbox_changes_only_in_the_list_that_is_given(replace, flags, changed):
    sandbox = {"read": ["/usr"], "network": ["a.test"]}
    entry, _ = replace({"command": "old", "args": ["x"], "sandbox": sandbox, "forUsers": True}, *flags, "--", "sh")
    assert entry == {"command": "sh", "sandbox": sandbox | changed, "forUsers": True}


def test_the_same_host_keeps_its_credentials(replace):
    entry, _ = replace(KEYED, "https://a.test/v2", "--header", "authorization: Bearer two")
    assert entry == KEYED | {"url": "https://a.test/v2", "headers": {"X-Team": "t", "authorization": "Bearer two"}}


@pytest.mark.parametrize(
    "url", ["https://b.test/mcp", "http://a.test/mcp", "https://a.test:444/", "https://a.test@b.test/"]
)
def test_another_host_gets_the_limits_and_no_credential(replace, url):
    entry, notes = replace(KEYED | LIMITS, url)
    assert entry == {"url": url, **LIMITS}
    assert "headers, oauth" in notes


@pytest.mark.parametrize(
    ("earlier", "words", "named"),
    [
        (
            {"command": "sh", "args": ["https://a.test"], "env": {"TOKEN": "made-up"}},
            ["--", "sh", "https://b.test"],
            "env.TOKEN",
        ),
        ({"command": "sh", "env": {"A": "${secret:A}"}}, ["--env", "API_HOST=b.test", "--", "sh"], "env.A"),
        (
            {"command": "sh", "env": {"PGHOST": "/run/a", "A": "${secret:A}"}},
            ["--env", "PGHOST=/run/b", "--", "sh"],
            "env.A",
        ),
        (
            {"command": "sh", "args": ["notes.sh"], "env": {"TOKEN": "made-up"}},
            ["--", "python3", "other.py"],
            "env.TOKEN",
        ),
        (KEYED | {"toolOverrides": {"t": {"arguments": {"k": "${K}"}}}}, ["https://b.test"], "t.arguments.k"),
    ],
)
def test_a_credential_that_cannot_be_left_out_stops_a_change_of_host_or_program(kota_home, earlier, words, named):
    before = (config := write_config(kota_home, {"demo": earlier})).read_bytes()
    assert f"{named} would go to another host" in run_kota("add", "demo", "--replace", *words, check=False).stderr
    assert config.read_bytes() == before


def test_a_server_in_a_toolbox_is_replaced_there(kota_home):
    config = write_config(kota_home, toolboxes={"work": {"mcpServers": {"demo": {"command": "old", **LIMITS}}}})
    assert kota("add", "demo", "--replace", "--", "sh")["added"] == "work/demo"
    assert load(config) == {"toolboxes": {"work": {"mcpServers": {"demo": {"command": "sh", **LIMITS}}}}}
