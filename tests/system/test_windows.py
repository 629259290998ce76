"""The main job on Windows Python, under Wine. `nox -s windows` runs this."""

import json

import pytest
from support import wine
from support.processes import StdioClient, eventually
from support.servers import HERE, need, write_config
from support.wine import windows_path

pytestmark = [pytest.mark.windows, pytest.mark.timeout(300)]

DATABASE = "postgres://me:secret@db.example/app?sslmode=require&application_name=kota"
# Without a %, since the cmd.exe of Wine expands what a variable or an argument has given it.
AWKWARD = [
    DATABASE,
    "a|b<c>d^e",
    "wow!",
    "two words",
    "",
    "C:\\my folder\\",
    '{"a": "b&c"}',
    "(x),y;z=1",
]


@pytest.fixture(scope="module", autouse=True)
def _installed(tmp_path_factory):
    wine.install(tmp_path_factory.mktemp("build"))


@pytest.fixture
def variables(kota_home, tmp_path):
    return {**wine.VARIABLES, "KOTA_HOME": windows_path(kota_home), "CLAUDE_CONFIG_DIR": windows_path(tmp_path)}


class WindowsClient(StdioClient):
    def __init__(self, *arguments, variables, command=(wine.KOTA, "stdio"), **options):
        # Python under Wine refuses a file as its stderr.
        piped = ["bash", "-c", 'exec "$@" 2> >(cat >&2)', "-", need("wine"), *command]
        super().__init__(*arguments, command=piped, env=variables, **options)

    def close(self):
        self.process.stdin.close()
        self.process.wait(30)


def program(**ways):
    return {
        "command": "python",
        "args": ["-I", "-S", "-X", "utf8", windows_path(HERE / "upstream.py"), json.dumps(ways)],
    }


def batch_file(tmp_path, *arguments, **ways):
    (folder := tmp_path / "my tools").mkdir()
    (folder / "server.cmd").write_text(f'@echo off\r\npython -I -S "{windows_path(HERE / "upstream.py")}" %*\r\n')
    return {"command": windows_path(folder / "server.cmd"), "args": [json.dumps(ways), *arguments]}


def running():
    """The Windows ids of all processes."""
    listed = wine.run("wmic", "process", "get", "processid")
    return {int(word) for word in listed.replace("\0", "").split() if word.isdecimal()}


def test_a_server_answers_asks_and_is_restarted_after_a_crash(kota_home, variables, version):
    write_config(kota_home, {"up": program()})
    answers = {"elicitation/create": lambda _: {"action": "decline"}}
    with WindowsClient(variables=variables, version=version, answers=answers) as client:
        assert client.value("up__echo", text="café\r\n") == {"text": "café\r\n"}
        assert client.value("up__ask") == {"action": "decline"}
        assert "exited with code 3" in client.error("up__die")
        assert client.value("up__facts")["cwd"].startswith("Z:\\")


def test_arguments_reach_a_batch_file_as_text(kota_home, tmp_path, variables):
    write_config(kota_home, {"up": batch_file(tmp_path, *AWKWARD)})
    with WindowsClient(variables=variables) as client:
        assert client.value("up__facts")["argv"][2:] == AWKWARD


def test_a_line_break_is_refused_before_a_batch_file_could_run_what_follows(kota_home, tmp_path, variables):
    write_config(kota_home, {"up": batch_file(tmp_path, "one\ntwo")})
    with WindowsClient(variables=variables) as client:
        assert "args[1]: a batch file cannot be given a line break" in client.error("up__facts")


def test_a_database_url_reaches_a_server_behind_npx(kota_home, tmp_path, variables):
    # The launcher that npm writes for a package does not run under Wine. So npx is to find `node` in the project.
    (tmp_path / "node_modules/.bin").mkdir(parents=True)
    (tmp_path / "node_modules/.bin/node").touch()
    (tmp_path / "package.json").write_text("{}")
    env = {"npm_config_cache": windows_path(tmp_path / "cache"), "npm_config_update_notifier": "false"}
    arguments = ["--offline", "node", windows_path(HERE / "arguments_server.js"), DATABASE]
    entry = {"command": "npx", "args": arguments, "env": env, "cwd": windows_path(tmp_path)}
    write_config(kota_home, {"up": entry})
    with WindowsClient(variables=variables) as client:
        assert client.value("up__arguments") == [DATABASE]


@pytest.mark.parametrize("ending", ["killed", "stopped"])
def test_no_descendant_outlives_the_gateway(kota_home, tmp_path, variables, ending):
    write_config(kota_home, {"up": batch_file(tmp_path, clingy=True)})
    # Not through kota.exe, whose launcher has a job object of its own.
    main = "from importlib.metadata import entry_points as e; e(group='console_scripts')['kota'].load()()"
    with WindowsClient(variables=variables, command=(wine.PYTHON, "-c", main, "stdio")) as client:
        descendants = set(client.value("up__facts")["pids"])
        assert len(descendants) == 3 and descendants <= running()
        if ending == "killed":
            wine.run("taskkill", "/F", "/PID", eventually(lambda: list(kota_home.glob("run/*.json")))[0].stem)
    eventually(lambda: not descendants & running())


def test_two_bridges_share_one_gateway_that_ends_after_them(kota_home, variables):
    write_config(kota_home, {"up": program()})
    (kota_home / "kota.toml").write_text("[bridge]\nlinger = 1\n")
    with WindowsClient("--shared", variables=variables) as second:
        with WindowsClient("--shared", variables=variables) as first:
            pids = first.value("up__facts")["pids"]
        assert second.value("up__facts")["pids"] == pids
    eventually(lambda: not set(pids) & running(), 40)


def test_setup_puts_kota_under_a_client_and_is_undone(tmp_path, variables):
    original = (
        json.dumps({"mcpServers": {"up": batch_file(tmp_path, DATABASE)}}, indent=2).replace("\n", "\r\n").encode()
    )
    (file := tmp_path / ".claude.json").write_bytes(original)
    wine.run(wine.KOTA, "setup", "--client", "claude-code", "--yes", env=variables)
    entry = json.loads(file.read_bytes())["mcpServers"]["up"]
    assert entry["command"].lower().endswith("kota.exe")
    with WindowsClient(variables=variables, command=(entry["command"], *entry["args"])) as client:
        assert client.value("facts")["argv"][2:] == [DATABASE]
    wine.run(wine.KOTA, "setup", "--undo", "--yes", env=variables)
    assert file.read_bytes() == original
