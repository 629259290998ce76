"""An entry's keys, as the console shows and saves them."""

import json
import shlex
from types import SimpleNamespace

import pytest

from kota_console._masking import handover, masked, unmasked
from kota_core import KotaError, Secrets

GATEWAY = SimpleNamespace(secrets=Secrets())
REMOTE = {"url": "https://one.example/mcp", "headers": {"Authorization": "Bearer tiger-lily-4417"}}
LOCAL = {"command": "run", "args": ["shop@1.0"], "env": {"API_KEY": "tiger-lily-4417", "API": "https://one.example"}}
DOCKER = "docker run -i --rm -e API_KEY -v /a:/b shop/mcp:1.0 --port 80"


def started_by(line, key="tiger-lily-4417"):
    command, *args = shlex.split(line)
    return {"command": command, "args": args, "env": {"API_KEY": key}}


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
        (LOCAL, {"env": {"API_KEY": "***", "PGHOST": "two.example"}}),
        (REMOTE, {"url": "${OTHER}/mcp"}),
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


@pytest.mark.parametrize(
    "line",
    [
        DOCKER,
        "podman container run --cpus 2 --init localhost:5000/shop@sha256:ab12",
        "uv tool run shop==1.0",
        "uvx --python 3.12 shop",
        "uvx --from=shop serve",
        "cmd /c npx -y shop",
        "pnpm dlx shop",
        "sh -c 'npx -y shop --verbose'",
    ],
)
def test_another_image_or_package_is_a_new_recipient(line):
    edited = masked(GATEWAY, started_by(line.replace("shop", "other")))
    with pytest.raises(KotaError, match=r"would go to (localhost:5000/)?other(/mcp)?, so"):
        unmasked(GATEWAY, edited, started_by(line))


@pytest.mark.parametrize(
    ("line", "old", "new"),
    [
        (DOCKER, ":1.0", ":2.0"),
        (DOCKER, ":1.0", "@sha256:ab12"),
        (DOCKER, "-v /a:/b", "-e DEBUG --network host"),
        (DOCKER, "80", "81"),
        ("npx -y shop /a", "/a", "/b"),
        ("uvx shop==1.0", "1.0", "2.0"),
    ],
)
def test_a_tag_or_a_setting_is_no_new_recipient(line, old, new):
    edited = started_by(line.replace(old, new))
    assert unmasked(GATEWAY, masked(GATEWAY, edited), started_by(line)) == edited


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"headers": {"X-Shop": "${secret:shop.key}"}}, "${secret:shop.key}"),
        ({"headers": {"Authorization": "Bearer ${SHOP}"}}, "${SHOP}"),
        ({"headers": {"X-Shop": "${SHOP_TOKEN:-}"}}, "${SHOP_TOKEN}"),
        ({"oauth": {"clientSecret": "${SHOP}"}}, "${SHOP}"),
        ({"envFile": ".env"}, "what envFile gives"),
        ({"headers": {"X-Region": "${REGION}"}}, None),
    ],
)
def test_the_owner_is_told_where_a_named_key_would_go(keys, named):
    earlier, moved = ({"url": f"https://{host}.example/mcp"} for host in ("one", "two"))
    assert handover(moved | keys, earlier | keys) == (named and f"{named} would go to https://two.example.")
    assert handover(earlier | keys | {"prefix": "shop"}, earlier | keys) is None
    assert handover(moved | keys, earlier) is None
