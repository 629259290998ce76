"""How often `kota_search` finds a right tool, what the search view costs in tokens, and how its time scales.

The data folder holds `catalog.json`, as {server: {description, tools}}, and `queries.jsonl`, with a line
{set, query, answers} for each query. An answer is `{server}__{tool}`.
"""

import argparse
import asyncio
import itertools
import json
import os
import statistics
import tempfile
import time
import zlib
from collections import defaultdict
from pathlib import Path

from tokenizers import Tokenizer

import kota_core


class Catalog:
    def __init__(self, tools):
        self.tools = tools

    @kota_core.hookimpl
    def kota_register(self, bundle):
        bundle.publish("catalog", self.tools)


def tools_of(servers):
    """The catalog, then copies under other names, without end. The model embeds a copy's text only once."""
    for copy in itertools.count():
        for key, server in servers.items():
            source = f"{key}-{copy}" if copy else key
            for definition in server["tools"]:
                name = f"{source}__{definition['name']}"
                yield kota_core.Tool(
                    name=name,
                    definition={**definition, "name": name},
                    handler=None,
                    source=key,
                    source_description=server["description"],
                    original_name=definition["name"],
                )


async def measure(plugin, home, tools, queries, view="search"):
    """The view's list, how long indexing took, and each query's result and time."""
    environ = {**os.environ, "KOTA_HOME": home}
    async with kota_core.new_gateway(
        environ=environ, only=[plugin, "scripts"], plugins={"catalog": Catalog(tools)}
    ) as gateway:
        listed = await gateway.gate.get_available_tools(kota_core.FilterContext(view=view))
        caller = kota_core.Caller(endpoint=kota_core.Endpoint(view=view))
        start = time.perf_counter()
        while notices := (await gateway.call("kota_search", {"query": "get"}))["structuredContent"].get("notices"):
            if "still being built" not in notices[0]:
                raise SystemExit(notices[0])
            await asyncio.sleep(0.2)
        indexing, results, times = f"{time.perf_counter() - start:.1f} s", [], []
        for row in queries:
            start = time.perf_counter()
            results.append(await gateway.call("kota_search", {"query": row["query"]}, caller=caller))
            times.append(time.perf_counter() - start)
    return list(listed.tools.values()), indexing, results, times


def recall(queries, results, keys):
    hits = defaultdict(list)
    for row, result in zip(queries, results, strict=True):
        hit = any(tool["name"] in row["answers"] for key in keys for tool in result["structuredContent"][key])
        # Halved by the tool asked for, so that the two halves share none.
        for group in ("all", row["set"], f"half {1 + zlib.crc32(row['answers'][0].encode()) % 2}"):
            hits[group].append(hit)
    return ", ".join(f"{group} {sum(of) / len(of):.1%} ({sum(of)}/{len(of)})" for group, of in sorted(hits.items()))


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--plugins", nargs="+", default=["search", "embeddings"], help="one run for each")
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="a repository on the Hugging Face hub")
    options = parser.parse_args()
    servers = json.loads((options.data / "catalog.json").read_text(encoding="utf-8"))
    queries = [json.loads(line) for line in (options.data / "queries.jsonl").read_bytes().splitlines() if line.strip()]
    tokenizer = Tokenizer.from_pretrained(options.tokenizer).compile()

    def first(count):
        return list(itertools.islice(tools_of(servers), count))

    def tokens(text):
        return len(tokenizer.encode(text, padding=None, truncation=None).ids)

    def list_tokens(tools):
        return tokens(kota_core.encode_json([tool.definition for tool in tools]).decode())

    catalog = first(sum(len(server["tools"]) for server in servers.values()))
    print(f"{len(catalog):,} tools cost {list_tokens(catalog):,} tokens of {options.tokenizer}")
    for plugin in options.plugins:
        with tempfile.TemporaryDirectory() as home:
            for view in ("search", "code"):
                listed, indexing, results, _ = await measure(plugin, home, catalog, queries, view)
                texts = [result["content"][0]["text"] for result in results]
                named = [sum(len(result["structuredContent"][key]) for key in ("tools", "more")) for result in results]
                print(f"\n{plugin}, in the view {view}\n  in the top five: {recall(queries, results, ['tools'])}")
                print(f"  named in the answer: {recall(queries, results, ['tools', 'more'])}")
                characters = statistics.median(map(len, texts))
                print(f"  median answer: {statistics.median(named):.0f} tools, {characters:.0f} characters")
                print(
                    f"  tokens: list {list_tokens(listed)}, median answer {statistics.median(map(tokens, texts)):.0f}"
                )
                print(f"  index: {indexing}")
            medians = []
            for count in (2_000, 20_000):
                _, indexing, _, times = await measure(plugin, home, first(count), queries)
                medians.append(statistics.median(times))
                print(f"  {count:,} tools: median search {medians[-1] * 1000:.1f} ms, index {indexing}")
            print(f"  ten times the tools take {medians[1] / medians[0]:.1f} times as long")


if __name__ == "__main__":
    asyncio.run(main())
