"""What a launch leaves out, and that it finds the same plugins and settings as the slower ways would."""

import sys
import zipfile
from importlib import metadata
from typing import Annotated, Literal

import attrs
import pytest
from support.packages import PING, imported, install_plugin
from support.processes import StdioClient, run_kota
from support.servers import scripted, write_config

from kota_core import ConfigError, Secrets
from kota_core._base.distributions import entry_points
from kota_core._config.settings import Settings

pytestmark = pytest.mark.fresh

SKIPS = "kota:skips:stdio:--server"
STAMP = """
async def stamp(call, proceed):
    return {**await proceed(call), "stamp": 1}

@hookimpl
def kota_register(bundle):
    bundle.add_interceptor(stamp)
"""


def test_one_server_alone_leaves_out_only_the_plugins_that_ask_for_it(kota_home, site):
    write_config(kota_home, {"up": scripted()})
    (kota_home / "filter-config.json").write_text('{"max_tools": 5}')
    install_plugin(site, "idle", PING, keywords=SKIPS)
    install_plugin(site, "needed", PING, keywords=SKIPS)
    install_plugin(site, "careful", PING, keywords=f"{SKIPS},kota:guard")
    install_plugin(site, "stamp", STAMP, requires=["test-needed"])
    with StdioClient("--server", "up", "--view", "search", env={"PYTHONPROFILEIMPORTTIME": "1"}) as client:
        assert client.call("facts")["stamp"] == 1 and imported(site) == {"needed", "careful", "stamp"}
        assert "kota_toolbox" in client.stderr and "no enabled filter" not in client.stderr
        assert not [name for name in ("kota_memory", "kota_search", "importlib.metadata") if name in client.stderr]
    assert "pong" in run_kota("call", "idle_ping").stdout


@pytest.mark.parametrize("zipped", [False, True])
def test_plugins_are_found_as_importlib_finds_them(tmp_path, monkeypatch, zipped):
    for folder, key in (("first", "winner"), ("second", "shadowed")):
        install_plugin(tmp_path / folder, key, PING, package="Twice.Installed")
    install_plugin(tmp_path / "second", "odd", PING)
    (tmp_path / "second/test_odd-1.0.dist-info/entry_points.txt").write_text(
        "[other]\r\nno = no\r\n\r\n[kota]\r\n# off = off\r\n odd=os.path : join.__name__ [extra]\r\n"
    )
    paths = [tmp_path / "first", tmp_path / "second", tmp_path / "missing"]
    if zipped:
        with zipfile.ZipFile(tmp_path / "second.zip", "w") as archive:
            for path in paths[1].rglob("*"):
                archive.write(path, path.relative_to(paths[1]))
        paths[1] = tmp_path / "second.zip"
    monkeypatch.setattr(sys, "path", [*map(str, paths), *sys.path])
    found = {each.name: each for each in entry_points("kota")}
    assert {name: each.value for name, each in found.items()} == {
        each.name: each.value for each in metadata.entry_points(group="kota")
    }
    assert "winner" in found and "shadowed" not in found and found["odd"].load() == "join"


@attrs.frozen
class Plain:
    count: Annotated[int, "A count.", {"minimum": 1, "maximum": 9}] = 1
    seconds: Annotated[float | None, {"minimum": 0}] = None
    names: tuple[str, ...] = ()
    text: str = ""
    mode: Literal["on", "off"] = "on"
    flag: bool = False


@pytest.mark.parametrize("key", attrs.fields_dict(Plain))
def test_a_plain_setting_is_read_as_the_validator_reads_it(tmp_path, key):
    def read(environ):
        settings = Settings(tmp_path / "kota.toml", environ, Secrets(), pytest.fail)
        settings.read_top_level(pytest.fail)
        try:
            return repr(settings.read(Plain, "plain", strict=True))
        except ConfigError as error:
            return str(error)

    by_validator = {"KOTA_PLAIN_TEXT": ""} if key == "flag" else {"KOTA_PLAIN_FLAG": "false"}
    for value in ["0", "5", "10", "-1", "2.5", "true", '"5"', '"off"', "[]", '["a"]', "[1]", "{}"]:
        (tmp_path / "kota.toml").write_text(f"[plain]\n{key} = {value}\n")
        assert read({}) == read(by_validator)
