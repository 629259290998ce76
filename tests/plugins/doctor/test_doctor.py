import json
import os
import pty
import socket
import subprocess

import pytest
from support.packages import install_plugin
from support.processes import KOTA, run_kota
from support.servers import free_port, scripted, write_config


@pytest.fixture(autouse=True)
def _any_port(kota_home, monkeypatch):
    monkeypatch.setenv("PORT", "0")


def doctor(*flags, **env):
    """The findings that are not fine, as "level: message fix" by subject."""
    done = run_kota("doctor", "--json", *flags, env=env, check=False)
    report, found = json.loads(done.stdout), {}
    assert done.returncode == int(not report["ok"]) == int(any(f["level"] == "error" for f in report["findings"]))
    for each in (each for each in report["findings"] if each["level"] != "ok"):
        assert each["fix"], each
        found[each["subject"]] = found.get(each["subject"], "") + "{level}: {message} {fix}".format(**each)
    return found


def test_a_sound_set_up_passes(kota_home):
    write_config(kota_home, {"demo": scripted()})
    output = run_kota("doctor").stdout
    assert "has 12 tools" in output and "0 errors, 0 warnings" in output and "\x1b" not in output


def test_each_broken_server_gets_its_cause_and_a_fix(kota_home):
    dies = {"command": "sh", "args": ["-c", 'echo "bad key $API_KEY" >&2; exit 3'], "env": {"API_KEY": "s3cr3t-value"}}
    servers = {
        "absent": {"command": "no-such-program"},
        "unset": scripted({"env": {"A": "${NOT_SET_ANYWHERE}"}}),
        "dies": dies,
        "down": {"url": f"http://127.0.0.1:{free_port()}/mcp"},
        "typo": scripted({"timeot": 3}),
    }
    write_config(kota_home, servers)
    found = doctor()
    assert "not found" in found["server absent"] and "NOT_SET_ANYWHERE is not set" in found["server unset"]
    assert "bad key" in found["server dies"] and "s3cr3t" not in str(found)
    assert "cannot be reached" in found["server down"] and "kota auth down" in found["sign-in down"]
    assert "Did you mean timeout?" in found["config"] and "server typo" not in found
    assert {name for name in doctor("--offline") if name.startswith("server")} == {"server absent", "server unset"}


def test_every_broken_file_is_reported_in_one_run(kota_home):
    for name in ("workbench-config.json", "filter-config.json", "context.json"):
        (kota_home / name).write_text('{\n  "a": }')
    found = doctor()
    for name in ("workbench-config.json", "filter-config.json", "context.json"):
        assert found[name].startswith("error") and "line 2, column 8" in found[name]


def test_misspellings_get_did_you_mean(kota_home):
    write_config(kota_home, {"demo": scripted()})
    (kota_home / "filter-config.json").write_text('{"blocklist": ["demo__mirorr", "die"]}')
    (kota_home / "context.json").write_text('{"disabled_bundle": []}')
    (kota_home / "kota.toml").write_text("[toolbx]\nname_limit = 40")
    found = doctor()
    assert "Did you mean demo__mirror" in found["filter-config.json"] and "die matches" not in str(found)
    assert "Did you mean disabled_bundles?" in found["context.json"] and "Did you mean toolbox" in found["kota.toml"]
    (kota_home / "filter-config.json").rename(kota_home / "filter_config.json")
    assert "Did you mean filter-config.json?" in doctor("--offline")["home"]


def test_a_server_that_can_write_to_the_home_is_a_warning(kota_home, tmp_path):
    def given(word, **ways):
        entry = scripted(**ways)
        return {**entry, "args": [*entry["args"], word]}

    (elsewhere := tmp_path / "elsewhere").mkdir()
    reader = [{"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]
    risky = {
        "parent": given(str(tmp_path)),
        "mount": given(f"{tmp_path}:/data"),
        "root": scripted({"roots": [str(kota_home)]}),
        "shell": scripted(tools=[{"name": "run_command", "inputSchema": {"type": "object"}}]),
    }
    safe = {
        "apart": given(str(elsewhere)),
        "ro": given(f"{tmp_path}:/data:ro"),
        "r": given(str(tmp_path), tools=reader),
    }
    write_config(kota_home, risky | safe)
    assert {name for name, text in doctor().items() if "can write to" in text} == {f"server {name}" for name in risky}


def test_ports_and_modes(kota_home):
    write_config(kota_home, {}).chmod(0o666)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        found = doctor(PORT=str(taken.getsockname()[1]))
    assert "in use" in found["port"] and "chmod o-w" in found["permissions"]


def test_plugins_are_reported_and_may_add_checks(site):
    install_plugin(site, "broken", "raise RuntimeError('oops')")
    source = """
        from kota_doctor import Finding

        async def fuel(gateway):
            return [Finding("warning", "fuel", "It is low.", "Add some.")]

        @hookimpl
        def kota_register(bundle):
            bundle.mark_unavailable("it has no key. Set ROCKET_KEY.")

        @hookimpl
        def kota_checks():
            return [lambda gateway: 1 / 0, fuel]
    """
    install_plugin(site, "rocket", source)
    found = doctor()
    assert found["plugin broken"].startswith("error") and "oops" in found["plugin broken"]
    assert "Set ROCKET_KEY." in found["plugin rocket"] and found["fuel"] == "warning: It is low. Add some."
    assert "ZeroDivisionError" in found["test_rocket"]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_is_refused(no_color):
    screen, terminal = pty.openpty()
    with subprocess.Popen([KOTA, "doctor"], stdout=terminal, env={**os.environ, "TERM": "xterm", "NO_COLOR": no_color}):
        shown = b""
        while b" errors, " not in shown:
            shown += os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)
    assert (b"\x1b[" in shown) == (not no_color)


def test_a_misspelled_name_among_the_disabled_servers_is_reported(kota_home):
    write_config(kota_home, {"demo": scripted(), "other": scripted()})
    (kota_home / "context.json").write_text('{"disabled_servers": ["Demo", "other", "gone"]}')
    said = doctor()["context.json"]
    assert "named Demo. Did you mean demo?" in said and "named gone" in said and "other" not in said
    run_kota("enable", "gone")
    assert "named gone" not in doctor()["context.json"]
