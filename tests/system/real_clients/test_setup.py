"""After `kota setup` the model sees the same tools, and the same calls are allowed, asked about and stopped."""

import pytest
from system.real_clients.guarded_user import HOOK_SAYS, attempts, effects, text_of

pytestmark = [pytest.mark.clients, pytest.mark.timeout(400)]


def test_nothing_changes_for_the_model(station):
    calls = [*attempts(station.name), (station.name("demo", "get-env"), {})]
    before = station.converse(calls)
    assert effects(station) == {"allowed"}
    assert str(station.project) in text_of(before.results[0]) and HOOK_SAYS in text_of(before.results[4])
    assert len(before.definitions) > 20

    original = station.config.read_bytes()
    report = station.kota("setup", "--yes")
    assert [row["outcome"] for row in report["servers"]] == ["converted"] * 3
    after = station.converse(calls)
    assert effects(station) == {"allowed"}
    assert after.definitions == before.definitions
    assert list(map(text_of, after.results[:5])) == list(map(text_of, before.results[:5]))
    for mark in ("from the shell", "made-up-shop-token", "as written", "SHOP_KEY"):
        assert (mark in text_of(after.results[5])) == (mark in text_of(before.results[5])), mark
    assert "SHOP_KEY" in text_of(after.results[5])
    instruction = "Server Instructions"  # the heading of those of mcp-server-everything
    assert (instruction in text_of(after.requests[-1])) == (instruction in text_of(before.requests[-1]))

    history = text_of(station.kota("audit"))
    assert "files__create_directory" in history and "files__write_file" not in history
    undone = {each["file"]: each["exact"] for each in station.kota("setup", "--undo")["undone"]}
    # Claude Code writes to its file whenever it runs.
    assert station.config.read_bytes() == original if undone[str(station.config)] else station.client == "claude-code"
    assert "--server" not in station.config.read_text()
