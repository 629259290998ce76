"""An entry's keys, as the console shows and saves them."""

import json
from types import SimpleNamespace

import pytest

from kota_console._masking import masked, unmasked
from kota_core import KotaError, Secrets

GATEWAY = SimpleNamespace(secrets=Secrets())
REMOTE = {"url": "https://one.example/mcp", "headers": {"Authorization": "Bearer tiger-lily-4417"}}
LOCAL = {"command": "run", "args": ["shop@1.0"], "env": {"API_KEY": "tiger-lily-4417", "API": "https://one.example"}}


@pytest.mark.parametrize(
    "entry",
    [
        {"command": 'run --password "tiger 44 lily"'},
        {"command": "sh", "args": ["-c", "run --token tiger-lily-4417"]},
        {"command": "run", "env": {"API_KEY": "${KEY:-tiger-lily-4417}"}},
        {"url": "https://one.example", "oauth": {"privateKey": "tiger-lily-4417"}},
        {"url": "https://one.example", "oauth": {"clientSecret": "${KEY:-tiger-lily-4417}"}},
    ],
)
def test_a_key_is_hidden_and_comes_back(entry):
    shown = masked(GATEWAY, entry)
    assert "lily" not in json.dumps(shown)
    assert unmasked(GATEWAY, shown, entry) == entry


@pytest.mark.parametrize(
    ("entry", "edit"),
    [
        (REMOTE, {"url": "https://two.example/mcp"}),
        (REMOTE, {"url": "http://one.example/mcp"}),
        (LOCAL, {"command": "other"}),
        (LOCAL, {"args": ["other@1.0"]}),
        (LOCAL, {"env": {"API_KEY": "***", "API": "https://two.example"}}),
    ],
)
def test_a_hidden_key_goes_to_nobody_new_unless_it_is_typed(entry, edit):
    edited = masked(GATEWAY, entry) | edit
    with pytest.raises(KotaError, match="would go to"):
        unmasked(GATEWAY, edited, entry)
    typed = json.loads(json.dumps(edited).replace("***", "fern-frond-5521"))
    assert unmasked(GATEWAY, typed, entry) == typed


def test_a_key_stays_through_a_new_path_or_version():
    for entry, edit in ((REMOTE, {"url": "https://one.example/v2"}), (LOCAL, {"args": ["-v", "shop@2.0"]})):
        assert unmasked(GATEWAY, masked(GATEWAY, entry) | edit, entry) == entry | edit


def test_a_key_moves_with_its_flag():
    token, password = ["--token", "tiger-lily-4417"], ["--password", "fern-frond-5521"]
    edited = {"command": "run", "args": ["--password", "***", "--token", "***"]}
    assert unmasked(GATEWAY, edited, {"command": "run", "args": token + password})["args"] == password + token
