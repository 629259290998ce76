"""Generated conversations go the same under `--server` as they do directly, as both ends see them."""

import random

import pytest
from support.processes import HANDSHAKE, META, STATELESS, StdioClient, eventually
from support.servers import puppet, received_by_puppet, write_config

pytestmark = pytest.mark.plugins()

WORDS = ["acme", "frob", "x-1", "é", "$", "sync", "名"]
KEYS = [*WORDS, "name", "uri", "arguments", "cursor", "id", "method", "status"]
PLAIN = [None, True, False, 0, -1, 2**70, 0.5, "", "text", "line\n\u2028", "😀", [], {}]
LISTS = {"tools/list": "tools", "prompts/list": "prompts", "resources/list": "resources"}
ASKED_FOR_THE_CACHE = {*LISTS, "resources/templates/list", "server/discover"}


class Author:
    def __init__(self, seed, version):
        self.random, self.is_stateless = random.Random(seed), version == STATELESS
        self.questions = [self.method() for _ in range(3)]

    def value(self, depth=0):
        kind = self.random.random() * (depth < 3)
        if kind > 0.8:
            return self.fields(KEYS, depth + 1)
        return [self.value(depth + 1) for _ in range(2)] if kind > 0.65 else self.random.choice(PLAIN)

    def fields(self, keys=WORDS, depth=0):
        return {key: self.value(depth) for key in self.random.sample(keys, self.random.randint(1, 3))}

    def method(self, *heads):
        head = self.random.choice(heads or WORDS)
        return f"{head}/{self.random.choice([*WORDS, 'list_changed'])}"

    def result(self, known, keys=WORDS):
        era = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if self.is_stateless else {}
        return {**self.fields(keys), **known, **era, "_meta": self.fields()}

    def server(self):
        items = {"tools": {"inputSchema": {"type": "object"}}, "prompts": {}, "resources": {"uri": "a://one"}}
        capabilities = {key: self.fields() for key in (*items, "logging", "experimental")} | self.fields()
        results = {
            method: self.result({key: [{**self.fields(), **items[key], "name": "one"}]})
            for method, key in LISTS.items()
        }
        hello = self.result({"capabilities": capabilities})
        if self.is_stateless:
            hello["_meta"][f"{META}serverInfo"] = {"name": "puppet", "version": "1"}
        opening = [{"method": self.method("notifications"), "params": self.fields(KEYS)} for _ in range(2)]
        return {"hello": hello, "results": results, "opening": opening, "stateless": self.is_stateless}

    def from_server(self, number):
        choices = [
            {"method": self.method("notifications", "acme"), "params": self.fields(KEYS)},
            {"method": "notifications/progress", "params": {**self.fields(), "progress": number}},
            {"id": f"q{number}", "method": self.random.choice(self.questions), "params": self.fields(KEYS)},
            {"method": "notifications/message", "params": {**self.fields(), "level": "error", "data": self.value()}},
        ]
        return self.random.choice(choices[:2] if self.is_stateless else choices)

    def turn(self):
        """A method, its params, and whether it is a request."""
        if (kind := self.random.random()) < 0.2:
            return self.method("notifications", "acme"), self.fields(KEYS), False
        if kind < 0.3:
            return self.random.choice(list(LISTS)), {}, True
        method, params, result = self.random.choice(
            [
                ("tools/call", {"name": "one", "arguments": self.fields(KEYS)}, {"content": [self.fields()]}),
                ("prompts/get", {"name": "one"}, {"messages": []}),
                ("resources/read", {"uri": f"a://{self.random.choice(['one', 'unlisted'])}"}, {"contents": []}),
                *[(self.method(*WORDS, "tools", "resources", "tasks"), self.fields(KEYS), self.fields(KEYS))] * 3,
            ]
        )
        error = {"code": self.random.choice([-32601, -32602, 7]), "message": "No.", "data": self.fields()}
        answer = {"error": error} if self.random.random() < 0.2 else {"result": self.result(result)}
        cue = {"first": [self.from_server(number) for number in range(self.random.randint(0, 3))], "answer": answer}
        return method, {**self.fields(), **params, "cue": cue, "_meta": {**self.fields(), "progressToken": "p"}}, True


def without_numbering(message):
    """Each side chooses its own ids, and its own progress tokens."""
    params = dict(message.get("params", {}))
    if "progressToken" in params.get("_meta", {}):
        params["_meta"] = {**params["_meta"], "progressToken": "any"}
    return {**message, "params": params, "id": "id" in message}


def play(seed, version, home, log, *, directly, env):
    author = Author(seed, version)
    entry = puppet(**author.server(), log=log)
    write_config(home, {"s": entry})
    answers = {method: lambda params: {"got": params} for method in author.questions[:2]}
    start = {"command": [entry["command"], *entry["args"]]} if directly else {"env": env}
    client = StdioClient(*([] if directly else ["--server", "s"]), version=version, answers=answers, **start)
    client.capabilities |= author.fields()
    client.greeting |= author.fields()
    with client:
        responses = []
        if version == HANDSHAKE:
            eventually(lambda: len(client.heard) == 2)
        for method, params, is_request in [author.turn() for _ in range(60)] + [("acme/last", {}, True)]:
            params |= {"_meta": {**params.get("_meta", {}), f"{META}clientInfo": {"name": "t", "version": "1"}}}
            if is_request:
                responses.append(client.request(method, **params))
            else:
                client.notify(method, **params)
    hello = {key: value for key, value in client.hello.items() if not (version == STATELESS and key == "serverInfo")}
    received = [each for each in received_by_puppet(log) if each.get("method") not in ASKED_FOR_THE_CACHE]
    log.unlink()
    return hello, responses, list(map(without_numbering, client.heard)), list(map(without_numbering, received))


def compare(seed, version, resident, home, log):
    direct = play(seed, version, home, log, directly=True, env={})
    assert min(map(len, direct[1:])) > 20
    for _ in ("learning the server", "from the cache"):
        through = play(seed, version, home, log, directly=False, env={"KOTA_RESIDENT": resident})
        for got, expected in zip(through, direct, strict=True):
            assert got == expected


@pytest.mark.parametrize(("seed", "version", "resident"), [(0, HANDSHAKE, "1"), (1, STATELESS, "0")])
def test_both_ends_see_the_same(kota_home, tmp_path, seed, version, resident):
    compare(seed, version, resident, kota_home, tmp_path / "log")


@pytest.mark.slow
@pytest.mark.parametrize("resident", ["1", "0"])
@pytest.mark.parametrize("seed", range(2, 7))
def test_they_do_with_more_seeds(kota_home, tmp_path, seed, version, resident):
    compare(seed, version, resident, kota_home, tmp_path / "log")
