"""Setup and undo beside other commands, running clients, bad files, and entries that the user has moved."""

import json
import resource
import subprocess

import pytest
from support.client_files import give, kota, launch, load, save
from support.processes import KOTA, Process, eventually, run_kota
from support.servers import scripted

pytestmark = [pytest.mark.slow, pytest.mark.plugins()]


def keyed(key):
    return scripted({"env": {"KEY": key}})


def key_behind(entry):
    with launch(entry) as client:
        return client.value("facts")["env"]["KEY"]


def begin(*words):
    return Process([KOTA, *words], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)


def at_its_question(*words):
    asking = begin(*words)
    eventually(lambda: "Go ahead?" in asking.stderr)
    return asking


def agree(asking):
    asking.process.communicate(b"y\n")
    return asking.process.returncode


def test_overlapping_commands_take_turns_and_each_client_keeps_its_key(user, kota_home):
    files = {key: give(user, key, {"github": keyed(f"key of {key}")}) for key in ("cursor", "claude-code")}
    with (
        at_its_question("setup", "--client", "cursor") as asking,
        begin("setup", "--client", "claude-code", "--yes") as second,
        begin("add", "github", "--", "sh") as third,
    ):
        eventually(lambda: "Waiting for" in second.stderr and "Waiting for" in third.stderr)
        assert (agree(asking), second.process.wait(), third.process.wait()) == (0, 0, 1)
    assert [key_behind(load(path)["mcpServers"]["github"]) for path in files.values()] == [
        f"key of {key}" for key in files
    ]


def test_what_a_client_saves_during_setup_outlives_the_undo_too(user):
    path = give(user, "claude-code", {"one": keyed("a")})
    with at_its_question("setup") as asking:
        save(path, load(path) | {"saved": 1})
        assert agree(asking) == 0
    assert load(path)["saved"] == 1
    run_kota("setup", "--undo")
    assert load(path) == {"mcpServers": {"one": keyed("a")}, "saved": 1}


@pytest.mark.parametrize("edited", ["user/.cursor/mcp.json", "the toolbox config"])
def test_an_entry_that_is_edited_during_setup_is_not_replaced(user, kota_home, edited):
    path = give(user, "cursor", {"one": keyed("a")})
    path = path if edited.startswith("user") else kota_home / "workbench-config.json"
    with at_its_question("setup") as asking:
        save(path, {"mcpServers": {"one": keyed("b")}})
        assert agree(asking) == 1
        assert "edited meanwhile" in asking.stderr
    assert load(path) == {"mcpServers": {"one": keyed("b")}}


def test_a_backup_that_does_not_fit_leaves_nothing_and_stops_no_other_client(user):
    large = give(user, "claude-code", {"one": keyed("a")}, history="x" * 3_000_000)
    original, small = large.read_bytes(), give(user, "cursor", {"two": keyed("b")})
    done = subprocess.run(
        [KOTA, "setup", "--yes"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000)),
    )
    assert (done.returncode, large.read_bytes()) == (1, original)
    assert "bak: cannot be written" in done.stderr
    assert [path.name for path in user.glob("*claude*")] == [".claude.json"]
    assert "--server" in small.read_text()


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:-9], lambda text: "", lambda text: text + " " * (17 << 20)],
    ids=["cut", "empty", "huge"],
)
def test_undo_goes_on_past_a_bad_file_and_keeps_what_that_needs(user, damage):
    bad, good = give(user, "claude-code", {"one": keyed("a")}), give(user, "cursor", {"two": keyed("b")})
    originals = bad.read_bytes(), good.read_bytes()
    run_kota("setup", "--yes")
    bad.write_text(damage(whole := bad.read_text()))
    done = run_kota("setup", "--undo", check=False)
    assert (done.returncode, good.read_bytes()) == (1, originals[1])
    assert str(bad) in done.stderr
    bad.write_text(whole)
    assert key_behind(load(bad)["mcpServers"]["one"]) == "a"
    run_kota("setup", "--undo")
    assert bad.read_bytes() == originals[0]


def test_renamed_swapped_and_copied_entries_get_their_own_servers_back(user, kota_home):
    path = give(user, "cursor", {"a": keyed("a"), "b": keyed("b"), "c": keyed("c")})
    run_kota("setup", "--yes")
    now = load(path)["mcpServers"]
    give(user, "cursor", {"a": now["b"], "b": now["a"], "renamed": now["c"], "copy": now["c"]})
    run_kota("setup", "--undo")
    assert load(path)["mcpServers"] == {"a": keyed("b"), "b": keyed("a"), "renamed": keyed("c"), "copy": keyed("c")}
    assert not (kota_home / "workbench-config.json").exists()


@pytest.mark.parametrize(
    "place", ["copied to a client", "copied to a project", "in a broken file", "moved out of sight"]
)
def test_the_config_stays_for_an_entry_in_another_file(user, kota_home, place):
    path = give(user, "cursor", {"one": keyed("a")})
    run_kota("setup", "--yes")
    entry = (document := load(path))["mcpServers"]["one"]
    if place == "copied to a client":
        give(user, "zed", {"mine": entry})
    elif place == "copied to a project":
        save(user / "shop/.mcp.json", document)
        give(user, "claude-code", {}, projects={str(user / "shop"): {}})
    elif place == "in a broken file":
        (user / ".claude.json").write_text(json.dumps(document)[:-1])
    else:
        give(user, "cursor", {})
    assert kota("setup", "--undo")["kept"] == [str(kota_home / "workbench-config.json")]
    assert key_behind(entry) == "a"


def test_a_renamed_single_entry_keeps_what_was_blocked_for_it(user):
    path = give(user, "claude-code", {"one": scripted()})
    save(user / ".claude/settings.json", {"permissions": {"deny": ["mcp__one__die"]}})
    run_kota("setup", "--yes")
    entry = kota("install", "claude-code")["entry"]
    save(path, {"mcpServers": {"gateway": entry}})
    assert "the entry gateway" in run_kota("install", "claude-code", "--undo").stdout
    with launch(entry) as client:
        assert {"one__echo", "one__die"} & set(client.tools()) == {"one__echo"}


def test_rules_stay_while_their_single_entry_cannot_be_taken_out(user):
    path = give(user, "claude-code", {"one": scripted()})
    settings = save(user / ".claude/settings.json", {"permissions": {"ask": ["mcp__one__die"]}})
    run_kota("import")
    run_kota("install", "claude-code")
    path.write_text(path.read_text()[:-9])
    assert run_kota("install", "claude-code", "--undo", check=False).returncode == 1
    assert "mcp__kota__one__die" in load(settings)["permissions"]["ask"]


def test_remove_names_the_entry_that_still_starts_the_server(user):
    path = give(user, "cursor", {"one": scripted()})
    run_kota("setup", "--yes")
    assert f"The entry one in {path} still starts it" in run_kota("remove", "one", "--keep-entries").stdout
