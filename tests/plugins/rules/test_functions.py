"""`under`, `host` and `sql_reads_only`, against the system, Python's own client and SQLite."""

import contextlib
import os
import random
import sqlite3
import unicodedata
from urllib.parse import urlsplit

import httpx2
import pytest
from pydantic_core import Url

from kota_rules._errors import Unclear
from kota_rules._hosts import host
from kota_rules._paths import Paths, Place
from kota_rules._sql import sql_reads_only


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for folder in ("project/src/deep", "project-2", "secret/inner", "café"):
        (tmp_path / folder).mkdir(parents=True)
    links = {"out": "../secret", "far": "../secret/inner", "in": "src/deep", "me": "/proc/self/cwd", "loop": "loop"}
    for name, target in {**links, "dangling": "../secret/new"}.items():
        (tmp_path / "project" / name).symlink_to(target)
    (tmp_path / "alias").symlink_to("project")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def under(tree, path, folder="project", folders=("project",)):
    """None if it cannot be worked out."""
    with contextlib.suppress(Unclear):
        return Paths(lambda: Place([str(tree / each) for each in folders])).under(path.format(tree), str(tree / folder))
    return None


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((each, True) for each in ("{}/project", "{}/project/new/file", "src/a", "", "./in/x", "~/project/a")),
        *((each, True) for each in ("{}/alias/src", "{}//project/./src/../a", "a b/100%.txt", "{}/project/a$b")),
        *((each, False) for each in ("{}/project-2/a", "../secret/a", "out/key", "~/secret", "dangling", "/")),
        *((each, None) for each in ("far/../a", "in/../../a", "..\\secret\\a", "%2e%2e/secret", "$HOME/secret")),
        *((each, None) for each in (" {}/secret", '"{}/secret"', "file://{}/secret", "$UNSET/a", "a" * 5000)),
        *((each, None) for each in ("/proc/self/cwd/a", "me/a", "loop/a", "/dev/fd/3/a", "a%00b")),
    ],
)
def test_a_path_is_under_a_folder_only_if_every_reading_of_it_is(tree, path, expected):
    assert under(tree, path) is expected


def test_folders_that_are_links_unknown_or_spelled_with_another_accent(tree):
    assert under(tree, "{}/project/a", "alias") is True
    assert [under(tree, path, "absent") for path in ("{}/absent/a", "{}/absent2")] == [True, False]
    assert under(tree, "a", folders=()) is None
    assert under(tree, "a", folders=("project", "secret")) is None
    assert under(tree, unicodedata.normalize("NFD", "{}/café/a"), "café") is None


def test_no_generated_path_is_judged_otherwise_than_the_system_or_node_resolves_it(tree):
    seeded, judged = random.Random(1), 0
    parts = ["..", "..", ".", "", "src", "deep", "in", "out", "far", "project", "secret", "alias", "new", "dangling"]
    for _ in range(1500):
        path = seeded.choice(["", "", f"{tree}/", "~/"]) + "/".join(seeded.choices(parts, k=seeded.randint(1, 6)))
        if (answer := under(tree, path)) is not None:
            whole = os.path.join(tree / "project", os.path.expanduser(path))
            places = {os.path.realpath(whole), os.path.realpath(os.path.normpath(whole))}
            assert {f"{each}/".startswith(f"{tree}/project/") for each in places} == {answer}, path
            judged += 1
    assert judged > 1200


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://Example.COM/a?b=\\#c", "example.com"),
        ("https://example.com.:8443", "example.com"),
        ("https://example.com@evil.test/", "evil.test"),
        ("https://evil.test#@example.com", "evil.test"),
        ("https://evil.test?@example.com", "evil.test"),
        ("https://bücher.example/a b", "xn--bcher-kva.example"),
        ("ssh://git@Example.com/a", "example.com"),
        ("http://[0:0::1]:80/", "::1"),
        ("http://[::ffff:7f00:1]/", "127.0.0.1"),
    ],
)
def test_the_host_of_a_url(url, expected):
    assert host(url) == expected


@pytest.mark.parametrize(
    "url",
    [
        *("example.com/a", "//example.com", "https:example.com", "https:///example.com", "git@example.com:a", ""),
        *("https://evil.test\\@example.com", "https://a@b@example.com", "https://exam\tple.com", " https://a.test"),
        *("http://2130706433/", "http://0x7f.1/", "http://127.1", "redis://0177.0.0.1", "https://ex%61mple.com"),
        *("https://faß.example", "https://example.com:80:80", "https://example.com。evil.test", "file:///etc/passwd"),
        *("https://evil.test;@example.com", "https://example.com evil.test", "http://a.test:99999"),
    ],
)
def test_a_url_that_parsers_read_differently_has_no_host(url):
    with pytest.raises(Unclear):
        host(url)


def test_three_parsers_agree_on_each_generated_url_that_has_a_host():
    seeded, judged = random.Random(2), 0
    parts = ["good.test", "Evil.test", "good.test", *"@:/\\?#.;% \t[]", "%40", "%2e", "80", "127.0.0.1", "0x1"]
    for _ in range(5000):
        url = seeded.choice(["https://", "http://", "http:/"]) + "".join(seeded.choices(parts, k=seeded.randint(1, 5)))
        with contextlib.suppress(Unclear):
            found = host(url)
            others = (urlsplit(url).hostname, Url(url).host, httpx2.URL(url).host)
            assert {each.lower().removesuffix(".") for each in others} == {found}, url
            judged += 1
    assert judged > 300


READS = [
    "select * from t",
    "SELECT a, count(*) FROM t WHERE b = 'DELETE; it''s' GROUP BY a ORDER BY 2 DESC LIMIT 5;",
    "-- why\nSELECT 1; /* and */ SELECT 2; -- done",
    "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 5) SELECT * FROM c",
    "SELECT strftime('%Y', a), julianday('now'), ifnull(b, ''), round(avg(a), 2), replace(b, 'a', 'b') FROM t",
    "SELECT \"a b\", `c`, [d e], größe, t.commit FROM t JOIN u USING (id) WHERE a IN (SELECT 1) AND b LIKE 'a\\_%'",
    "SELECT data->>'a', x::int, row_number() OVER (PARTITION BY a), ARRAY['a', 'b'] FROM t WHERE id = $1",
    "SELECT TOP 5 * FROM dbo.t",
    "EXPLAIN QUERY PLAN SELECT 1e3, 1.5e-3, 0x1F, a1 FROM `my-table`, pragma_table_list",
    "SELECT pg_size_pretty(pg_total_relation_size('t')) FROM t TABLESAMPLE SYSTEM (1)",
    "SELECT date(time(date(char(a)))), " + "CAST(round(a + 1, 2) AS text), " * 300 + "1 FROM t",
    *("(SELECT 1) UNION (SELECT 2)", "VALUES (1)", "PRAGMA table_info(t)", "EXPLAIN SELECT 1", "SHOW TABLES"),
]
OTHERS = [
    *("", ";", "-- nothing", "delete from t", "SELECT 1; DROP TABLE t", "SELEC 1", "SELECT (", "VACUUM", "BEGIN"),
    "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
    "WITH a AS (SELECT 1) UPDATE t SET a = 1",
    *("SELECT * INTO u FROM t", "SELECT * FROM t INTO OUTFILE '/tmp/a'", "SELECT * FROM t FOR UPDATE"),
    *("SELECT pg_sleep(9)", "SELECT nextval('s')", "SELECT s.nextval FROM dual", "SELECT NEXT VALUE FOR s"),
    *("SELECT load_extension('a')", "SELECT writefile('a', 'b')", "SELECT * FROM dblink('a', 'b') AS t(a int)"),
    *(
        "SELECT mine.lower(a)",
        'SELECT "Lower"(a)',
        'SELECT "Lower"/**/(a)',
        "SELECT ſum(a)",
        "SELECT * FROM a.count(1)",
    ),
    *("SELECT @a := 1", "SELECT a [pg_sleep(1)]", "SELECT a OPERATOR(mine.+) b", "SELECT * FROM read_csv('a')"),
    *("SELECT 1 DELETE FROM t", "SELECT 1 SHUTDOWN", "SELECT * FROM t WITH (UPDLOCK)", "EXPLAIN ANALYZE DELETE FROM t"),
    *("PRAGMA writable_schema = 1", "PRAGMA journal_mode(off)", "ATTACH 'a' AS b", "COPY t TO '/tmp/a'", "CALL p()"),
    *("REPLACE INTO t VALUES (1)", "SET a = 1", "DO $$ BEGIN END $$", "SHOW TABLES WHERE sleep(9)"),
    "SELECT '\\'; DELETE FROM t; --'",
    "SELECT '\\''; DELETE FROM t; -- '",
    "SELECT 1 /*! ; DELETE FROM t */",
    "SELECT 1 /* /* */ ; DELETE FROM t; /* */ */",
    "SELECT 1 /* /* */ ' */ ; DELETE FROM t; -- '",
    "SELECT 1 -- a\r; DELETE FROM t",
    "SELECT 1 --1; DELETE FROM t",
    "SELECT 1 # '\n; DELETE FROM t; -- '",
    "SELECT $a$'$a$; DELETE FROM t; -- '",
    "SELECT 1 [']; DELETE FROM t; -- ']",
    *("SELECT 1DELETE FROM t", "SELECT 1e1DELETE t", "SELECT 1.DELETE t", "SELECT * FROM t TABLESAMPLE mine (1)"),
    *("EXPLAIN PRAGMA foreign_keys = 0", "EXPLAIN QUERY PLAN PRAGMA foreign_keys = 0", "SELECT * FROM pragma_optimize"),
    *("SELECT * FROM 'pragma_optimize'", "SELECT 1 WHERE 1 IN pragma_optimize", "SELECT * FROM main.[pragma_optimize]"),
    "EXPLAIN QUERY PLAN SELECT 1; DELETE FROM t",
    "SELECT " + "struct(" * 30 + "1" + ")" * 30,
    "SELECT " + "(" * 5000 + "1" + ")" * 5000,
    "SELECT " + "ARRAY[" * 40 + "1" + "]" * 40,
    "SELECT 1 FROM " + "(a JOIN " * 60 + "b",
    "SELECT " + "1," * 20_000 + "1",
]


@pytest.mark.parametrize("text", READS)
def test_a_read(text):
    assert sql_reads_only(text)


@pytest.mark.parametrize("text", OTHERS, ids=lambda text: text[:60])
def test_what_may_be_no_read_in_some_database(text, caplog):
    assert not sql_reads_only(text)
    assert not caplog.records


def test_sqlite_does_nothing_but_read_for_any_generated_text_that_passes():
    seeded, passed, actions = random.Random(3), 0, set()
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (a)")
    database.set_authorizer(lambda action, *_: actions.add(action) or sqlite3.SQLITE_OK)
    parts = [*"''\"`[]\\;;\n\r #", "--", "-- ", "/*", "*/", "''", "'a'", "a", "1", " FROM t ", "; DELETE FROM t;", "$$"]
    for _ in range(4000):
        text = "SELECT " + seeded.choice(["1 ", ""]) + "".join(seeded.choices(parts, k=seeded.randint(1, 6)))
        if sql_reads_only(text):
            passed += 1
            with contextlib.suppress(sqlite3.Error):
                database.executescript(text)
            assert actions <= {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ}, text
    assert passed > 100
