import json
import random

import attrs
import pytest

from kota_core import ConfigError, JsonFile, LineReader, hookimpl, new_gateway

COMMENTED = """\
// top
{
    "_comment": "mine",
    "list": [
        "a", // first
        "b", /* second */
        "c" // third
    ],
    "url": "http://x/*y*/", // stays
}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_and_stays_as_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "file.json"
    path.write_bytes(COMMENTED.replace("\n", newline).encode(encoding))
    assert JsonFile(path).read() == {"list": ["a", "b", "c"], "url": "http://x/*y*/"}
    JsonFile(path).update(lambda document: document.update(list=["a", "c", "é"], new=True))
    expected = COMMENTED.replace('\n        "b", /*', " /*").replace('"c" // third', '"c", // third\n        "é"')
    text = path.read_bytes().decode(encoding)
    assert JsonFile(path).read() == {"list": ["a", "c", "é"], "url": "http://x/*y*/", "new": True}
    assert all(comment in text for comment in ("// top", '"_comment": "mine"', "// first", "/* second */", "// stays"))
    assert expected.splitlines()[-4] in text.splitlines() and text.count("\n") == text.count(newline)


def random_value(rng, depth):
    if depth and (kind := rng.random()) < 0.6:
        items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        return items if kind < 0.3 else dict(zip(rng.sample("abcde", len(items)), items, strict=True))
    return rng.choice([1, True, None, 0, "x", "// no", "é\n", 2.5])


def with_comments(rng, value, comments):
    def gap():
        if rng.random() < 0.25:
            comments.append(f"c{len(comments)}.")
            return rng.choice([" // {}\n", "/* {} */"]).format(comments[-1])
        return rng.choice(["", " ", "\n  "])

    if not isinstance(value, dict | list):
        return json.dumps(value)
    pairs = [(f'"{k}"{gap()}:', v) for k, v in value.items()] if isinstance(value, dict) else [("", v) for v in value]
    items = [f"{gap()}{key}{gap()}{with_comments(rng, item, comments)}{gap()}" for key, item in pairs]
    body = ",".join(items) + ("," if items and rng.random() < 0.3 else "") + gap()
    return f"{{{body}}}" if isinstance(value, dict) else f"[{body}]"


def test_any_edit_of_any_layout_gives_the_wanted_value_and_keeps_the_comments(tmp_path):
    rng, path = random.Random(7), tmp_path / "file.json"
    for _ in range(400):
        comments, wanted = [], {key: random_value(rng, 2) for key in rng.sample("abc", rng.randrange(4))}
        path.write_text(with_comments(rng, {key: random_value(rng, 2) for key in "ab"}, comments))
        JsonFile(path).update(lambda document, wanted=wanted: (document.clear(), document.update(wanted)))
        assert json.dumps(JsonFile(path).read(), sort_keys=True) == json.dumps(wanted, sort_keys=True)
        assert [comment for comment in comments if comment not in path.read_text()] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n  "a": 1\n  "b": 2}', "line 3, column 3: expected a comma"),
        ("{'a': 1}", "straight double quotes"),
        ('{"a": "C:\\Users"}', "write each \\ as \\\\"),
        ('{"a": 1, "a": 2}', "appears twice"),
        ('{"a": [1', "the file ends"),
        ("[]", "expected an object"),
        ('{"a":' + "[" * 5000, "levels deep"),
    ],
)
def test_bad_syntax_names_the_file_and_the_place(tmp_path, text, message):
    (path := tmp_path / "file.json").write_text(text)
    with pytest.raises(ConfigError) as error:
        JsonFile(path).read()
    assert str(error.value).startswith(f"{path}: line") and message in str(error.value)


def test_a_write_follows_a_symlink_and_keeps_the_mode(tmp_path):
    (real := tmp_path / "real.json").write_text("{}")
    real.chmod(0o640)
    (link := tmp_path / "link.json").symlink_to(real)
    JsonFile(link).update(lambda document: document.update(a=1))
    assert link.is_symlink() and json.loads(real.read_text()) == {"a": 1} and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("chunk", [1, 7, 10_000])
def test_an_overlong_line_is_dropped_and_named_by_its_id(chunk):
    filler, lines, ids = "x" * 3000, [], []
    messages = [{"id": 1, "result": {"id": 9, "t": filler}}, {"ok": 1}, {"result": {"id": 9, "t": filler}, "id": "b"}]
    data = "".join(json.dumps(each) + "\n" for each in [*messages, {"params": {"t": filler, "id": 9}}]).encode()
    reader = LineReader(1000, lines.append, ids.append)
    for start in range(0, len(data), chunk):
        reader.feed(data[start : start + chunk])
    assert (lines, ids) == ([b'{"ok": 1}'], [1, "b", None])


@attrs.frozen
class ShopSettings:
    size: int = 1
    api_key: str | None = None
    tags: tuple[str, ...] = ()
    open: bool = False


class Shop:
    @hookimpl
    def kota_register(self, bundle):
        self.settings = bundle.settings(ShopSettings)


def test_settings_come_from_the_environment_then_dotenv_then_the_table(kota, kota_home):
    (kota_home / ".env").write_bytes("KOTA_SHOP_SIZE=3\r\nexport KOTA_SHOP_TAGS='a, b'\r\n".encode("utf-16"))
    table = '\ufeff[shop]\nsize = 2\napi_key = "123"\ntags = ["z"]\nsise = 1\n'
    gateway = kota(
        plugins={"shop": (shop := Shop())}, settings=table, env={"KOTA_SHOP_SIZE": "4", "KOTA_SHOP_OPEN": "yes"}
    )
    assert shop.settings == ShopSettings(4, "123", ("a", "b"), True)
    assert "shop.sise: unknown key, ignored. Did you mean size?" in gateway.gateway.process.warnings[0]


def test_a_wrong_setting_names_its_key_and_not_its_value(kota):
    (bundle,) = kota(plugins={"shop": Shop()}, settings='[shop]\nsize = "hunter2"').gateway.bundles.describe()[
        "bundles"
    ]
    assert "kota.toml: shop.size: expected an integer." in bundle["error"] and "hunter2" not in bundle["error"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("locked_bundles = [", "kota.toml: .* Correct the TOML"),
        ('locked_bundles = "x"', "locked_bundles: expected a list"),
        ('locked_bundle = ["x"]', "Did you mean locked_bundles"),
        ('[shop]\nlocked_bundles = ["x"]', "belongs at the top"),
        ('[shop]\nowner_bundles = ["x"]', "belongs at the top"),
        ('owner_bundle = ["x"]', "owner_bundles"),
    ],
)
def test_a_lock_that_cannot_be_read_stops_the_gateway(kota_home, text, message):
    (kota_home / "kota.toml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        new_gateway()


def test_a_key_that_only_begins_like_a_lock_is_ignored(kota):
    warnings = "".join(kota(settings='owner_name = "Ann"\nshared_dir = "/srv"').gateway.process.warnings)
    assert "owner_name: unknown key, ignored" in warnings and "shared_dir: unknown key, ignored" in warnings


def test_what_a_program_outside_the_lock_saves_during_an_update_stays(tmp_path):
    (path := tmp_path / "a.json").write_text("{}")

    def change(document, saves):
        document["ours"] = True
        if saves:
            path.write_text(json.dumps({"theirs": saves.pop()}))

    twice = [2, 1]
    JsonFile(path).update(lambda document: change(document, twice))
    assert json.loads(path.read_text()) == {"theirs": 2, "ours": True}
    path.write_text("{}")
    endless = list(range(100))
    with pytest.raises(ConfigError, match="keeps saving it"):
        JsonFile(path).update(lambda document: change(document, endless))
    assert json.loads(path.read_text()) == {"theirs": len(endless)}


@pytest.mark.parametrize("rest", ['"a": {"_comment": "x", "b": [1,  {"c": 2}]}', '"a": {"b": [1, /* x */ {"c": 2},]}'])
def test_a_large_file_is_read_and_edited_like_a_small_one(tmp_path, rest):
    outcomes = []
    for padding in ("p", "p" * 100_000):
        (path := tmp_path / "a.json").write_text(f'{{"padding": "{padding}", {rest}}}')
        JsonFile(path).update(lambda document: document["a"]["b"].append(3))
        outcomes.append((JsonFile(path).read()["a"], path.read_text().replace(f'"{padding}"', "")))
        for fault in ('{"k": 1, "k": 2}', "NaN"):
            path.write_text(f'{{"padding": "{padding}", "a": [{fault}]}}')
            with pytest.raises(ConfigError, match="line 1, column"):
                JsonFile(path).read()
    assert outcomes[0] == outcomes[1]
