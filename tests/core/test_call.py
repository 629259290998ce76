"""`kota call` from a shell."""

import json
import subprocess

import pytest
from support.processes import KOTA, Serving, run_kota
from support.servers import scripted, write_config

from kota_toolkit._assignments import WrongWords, arguments_of

pytestmark = pytest.mark.plugins()

FIELDS = {
    "text": {"type": "string", "description": "What to say."},
    "count": {"type": ["integer", "null"], "default": 3},
    "loud": {"type": "boolean"},
    "tone": {"$ref": "#/$defs/tone"},
    "ids": {"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "null"}]},
    "tags": {"type": "array", "items": {"type": "string"}},
    "where": {"type": "object"},
    "any": {},
}
SCHEMA = {"type": "object", "properties": FIELDS, "required": ["text"], "$defs": {"tone": {"enum": ["warm", "7"]}}}


@pytest.fixture(autouse=True)
def _servers(kota_home):
    say = {"name": "say", "description": "Say it.", "inputSchema": SCHEMA}
    write_config(
        kota_home,
        {"broken": {"command": "${UNSET}"}},
        toolboxes={"box": {"mcpServers": {"up": scripted({"prefix": "up"}, more_tools=[say])}}},
    )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("text=007 count=7 loud=Yes tone=7", {"text": "007", "count": 7, "loud": True, "tone": "7"}),
        ("text=a=b count=null any=[1] other=x", {"text": "a=b", "count": None, "any": [1], "other": "x"}),
        ("ids=1 ids=[2,3] tags=1 tags=b", {"ids": [1, 2, 3], "tags": ["1", "b"]}),
        ('{"text":"a=b","loud":true} text=@@me where={"x":1}', {"text": "@me", "loud": True, "where": {"x": 1}}),
        ("text:=5 any=NaN", {"text": 5, "any": "NaN"}),
        ("any=12e4567", {"any": "12e4567"}),
    ],
)
def test_words_are_typed_by_the_schema(words, expected):
    assert arguments_of(words.split(), SCHEMA) == expected


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("count=1.5", "count: expected integer"),
        ("txet=a", "Did you mean text"),
        ("ids=[1,", "ids: expected array"),
        ("text=a text=b", "given twice"),
        ("text=@absent", "no such file"),
        ("hello", "Write key=value"),
    ],
)
def test_a_wrong_word_is_explained(words, said):
    with pytest.raises(WrongWords, match=said):
        arguments_of(words.split(), SCHEMA)


@pytest.fixture(params=["own", "shared", "connect"])
def way(request):
    if request.param == "connect":
        with Serving() as server:
            yield ["--connect", server.url]
    else:
        yield ["--shared"] * (request.param == "shared")
    run_kota("stop")


def test_a_call_prints_only_its_result_and_a_running_gateway_keeps_its_servers(way, tmp_path):
    (tmp_path / "note").write_text("two\nlines", "utf-8-sig")
    done = run_kota("call", "up__say", f"text=@{tmp_path / 'note'}", *way, "count=2")
    assert (json.loads(done.stdout), done.stderr) == ({"text": "two\nlines", "count": 2}, "")
    pids = [json.loads(run_kota("call", *way, "up__facts").stdout)["pids"] for _ in range(2)]
    assert (pids[0] == pids[1]) == bool(way)
    described = run_kota("call", *way, "up__say", "--help").stdout
    assert all(part in described for part in ("Say it.", "text=string  (required)", "tone=warm|7", "Default: 3"))
    assert run_kota("call", *way, "up__say", "count=x", check=False).returncode == 2
    unknown = run_kota("call", *way, "up__sai", "a=1", check=False)
    assert (unknown.returncode, unknown.stdout) == (1, "") and "Did you mean up__say" in unknown.stderr


@pytest.mark.parametrize(
    ("line", "offered"), [("up__sa", "up__say"), ("up__say lo", "loud="), ("up__say tone=w", "tone=warm")]
)
def test_the_shell_completes_tools_arguments_and_values(line, offered, tmp_path, monkeypatch):
    run_kota("refresh", "box")
    typed, output = f"kota call {line}", tmp_path / "completions"
    variables = {
        "_ARGCOMPLETE": "1",
        "COMP_LINE": typed,
        "COMP_POINT": str(len(typed)),
        "_ARGCOMPLETE_STDOUT_FILENAME": str(output),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    subprocess.run([KOTA], check=True)
    assert output.read_text().strip() == offered
