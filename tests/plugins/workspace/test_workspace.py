import os

import pytest
from support.databases import clock as clock
from support.databases import engine as engine

from kota_core import ToolError

NOTE = """---
title: Roof repair
tags: [house, no]
related: "[[Budget]]"
status: open
---
# Not the title
Ask the café's #builder, see [quote](quotes/first%20one.md), [[Budget#Spring|money]] and [web](https://example.org).
`#code`
"""
FACTS = {
    "title": "Roof repair",
    "tags": ["house", "no", "builder"],
    "links": ["Budget", "quotes/first one.md"],
    "front_matter": {"status": "open"},
}


@pytest.fixture
def folder(kota_home):
    folder = kota_home / "workspace"
    (folder / "home" / "deep").mkdir(parents=True)
    (folder / "home" / "roof.md").write_text(NOTE, encoding="utf-8")
    (folder / "home" / "deep" / "photo.png").write_bytes(b"\x89PNG")
    (folder / "Budget.md").write_text("# Budget\nThe roof comes first. #house")
    return folder


@pytest.fixture
def look(kota, folder):
    gateway = kota("workspace")
    return lambda **arguments: gateway.call("workspace_map", **arguments)


def paths(rows):
    return [row["path"] for row in rows]


def test_the_digest_counts_everything(look):
    digest = look(time_format="relative")
    assert (digest["files"], digest["folders"], digest["top_tags"]["house"]) == (3, 2, 2)
    assert digest["top_folders"] == {"home/": 2, "home/deep/": 1}
    assert digest["recent"][0]["modified"].endswith(" ago")


def test_the_tree_is_paged_and_says_where_it_stops(look):
    first = look(mode="explore", max_depth=2, limit=3)
    assert paths(first["tree"]) == ["Budget.md", "home/", "home/deep/"]
    assert first["tree"][2] == {"path": "home/deep/", "files": 1, "truncated": True}
    assert paths(look(mode="explore", max_depth=2, offset=first["next_offset"])["tree"]) == ["home/roof.md"]
    assert paths(look(mode="explore", path="home", exclude="deep")["tree"]) == ["home/roof.md"]


def test_a_search_puts_names_before_text(look):
    matches = look(search="ROOF", include_snippets=True)["matches"]
    assert paths(matches) == ["home/roof.md", "Budget.md"]
    assert (matches[1]["matched_in"], "roof comes first" in matches[1]["snippet"]) == (["text"], True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_note_reads_the_same_however_it_was_saved(look, folder, encoding):
    (folder / "home" / "roof.md").write_bytes(NOTE.replace("\n", "\r\n").encode(encoding))
    (note,) = look(search="café", mode="detailed")["matches"]
    assert {name: note[name] for name in FACTS} == FACTS


def test_a_broken_or_huge_note_is_shown_with_its_problem(look, folder):
    (folder / "bad.md").write_text("---\ntitle: [open\n---\n# Heading")
    (folder / "big.md").write_text("word " * 300_000)
    notes = {note["path"]: note for note in look(mode="explore")["tree"]}
    assert (notes["bad.md"]["title"], "not YAML" in notes["bad.md"]["problem"]) == ("Heading", True)
    assert "first 1,048,576 bytes" in notes["big.md"]["problem"]


def test_it_never_leaves_the_folder(look, folder, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private.md").write_text("# private")
    (folder / ".hidden.md").write_text("# private")
    (folder / "file.md").symlink_to(outside / "private.md")
    (folder / "door").symlink_to(outside)
    (folder / "loop").symlink_to(folder / "loop")
    os.mkfifo(folder / "pipe.md")
    result = look(search="private")
    assert (result["matches"], result["links_or_unreadable"]["first"]) == ([], ["door", "file.md", "loop"])
    for path in ("..", "home/../..", str(outside), "door", "file.md", "loop", ".hidden.md", "a\0b"):
        with pytest.raises(ToolError, match="not in the notes folder"):
            look(path=path)


@pytest.mark.parametrize("setting", [".", "..", "secrets"])
def test_a_folder_that_overlaps_the_home_is_refused(kota, kota_home, setting):
    (kota_home / "secrets").mkdir()
    with pytest.raises(ToolError, match="holds secrets"):
        kota("workspace", env={"KOTA_WORKSPACE_FOLDER": setting}).call("workspace_map")
