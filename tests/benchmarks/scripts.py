"""Five chained tasks on real servers, by single calls and by script, and the cost of a script's call: nox -s scripts

Both ways were written beforehand, so this measures what crosses the model's context, and not what a model would do.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from clients import Piped, launch_ms
from running import launched, table
from support.processes import KOTA
from support.servers import ROOT, node_server, python_server, scripted, write_config
from tokenizers import Tokenizer

# The tasks work on this repository as it was at its first release.
RELEASE = "bdc4bf70429cff8aaa7701404f515a8e25c94728"
CALLS, ROUNDS = 900, 9

TASKS = {
    "The longest page of the manual": """
listing = (await call("files__list_directory", path=f"{REPO}/docs"))["content"]
names = [line[7:] for line in listing.splitlines() if line.endswith(".md")]
pages = {name: await call("files__read_text_file", path=f"{REPO}/docs/{name}") for name in names}
max(pages, key=lambda name: len(pages[name]["content"].split()))
""",
    "The plugins that need storage": """
found = (await call("files__search_files", path=f"{REPO}/plugins", pattern="*/pyproject.toml"))["content"].splitlines()
texts = [(path, (await call("files__read_text_file", path=path))["content"]) for path in found]
sorted(path.split("/")[-2] for path, text in texts if '"kota-storage"' in text.split("[project.entry")[0])
""",
    "The folders that the last ten commits changed": r"""
import re
commits = re.findall(r"Commit: '?(\w{40})", await call("git__git_log", repo_path=REPO, max_count=10))
counts = {}
for commit in commits:
    diff = await call("git__git_show", repo_path=REPO, revision=commit)
    for folder in set(re.findall(r"(?m)^\+\+\+ (?:b/)?(\w+)/", diff)):
        counts[folder] = counts.get(folder, 0) + 1
sorted(counts.items())
""",
    "Each bundle's page into the knowledge graph": """
listing = (await call("files__list_directory", path=f"{REPO}/docs/handlers"))["content"]
entities = []
for name in [line[7:] for line in listing.splitlines()]:
    text = (await call("files__read_text_file", path=f"{REPO}/docs/handlers/{name}"))["content"]
    entities.append({"name": name, "entityType": "page", "observations": text.split("\\n\\n")[1:4]})
len((await call("graph__create_entities", entities=entities))["entities"])
""",
    "The stored pages on webhooks, and their sizes": """
pages = (await call("graph__search_nodes", query="webhook"))["entities"]
names = [page["name"] for page in pages]
facts = [(name, await call("files__get_file_info", path=f"{REPO}/docs/handlers/{name}")) for name in names]
sorted([name, int(info["content"].split()[1])] for name, info in facts)
""",
}


class Model:
    """Counts the tokens of each call that a model would write, and of each result that it would read."""

    def __init__(self, client, tokenizer):
        self.client, self.tokenizer, self.spent = client, tokenizer, Counter()

    def call(self, name, /, **arguments):
        result = self.client.request("tools/call", name=name, arguments=arguments)
        text = "\n".join(block["text"] for block in result["content"])
        assert not result.get("isError"), text
        written = json.dumps({"name": name, "arguments": arguments}, separators=(",", ":"))
        self.spent.update(calls=1, tokens=len(self.tokenizer.encode(written + text, padding=None, truncation=None).ids))
        return result.get("structuredContent", text)

    def by_script(self, code):
        return self.call("kota_run", code=code)["result"]

    def by_single_calls(self, code):
        """The same steps, with each call made by the client."""
        *steps, last = re.sub(r"await ", "", code).strip().splitlines()
        exec("\n".join(steps), variables := {"call": self.call})
        return json.loads(json.dumps(eval(last, variables)))


def run_tasks(folder, repository, way, tokenizer):
    (home := folder / way.__name__).mkdir()
    graph = node_server("memory", env={"MEMORY_FILE_PATH": str(home / "graph.jsonl")})
    write_config(
        home, {"files": node_server("filesystem", repository), "git": python_server("mcp-server-git"), "graph": graph}
    )
    with launched([KOTA, "stdio", "--view", "code"], home) as gateway:
        client = Piped(gateway).greet()
        for code in TASKS.values():
            model = Model(client, tokenizer)
            yield way(model, f"REPO = {str(repository)!r}{code}"), model.spent


def time_calls(home):
    write_config(home, {"up": scripted(forgetful=True)})
    with launched([KOTA, "stdio"], home) as gateway:
        client, code = Piped(gateway).greet(), f"for n in range({CALLS}): await call('up__echo', n=n)"
        for _ in range(ROUNDS):
            began = time.perf_counter()
            for n in range(CALLS):
                client.request("tools/call", name="up__echo", arguments={"n": n})
            middle = time.perf_counter()
            assert not client.request("tools/call", name="kota_run", arguments={"code": code}).get("isError")
            yield (middle - began) / CALLS * 1000, (time.perf_counter() - middle) / CALLS * 1000


def time_launches(home):
    for _ in range(3 * ROUNDS):
        pair = []
        for disabled in (["scripts"], []):
            (home / "context.json").write_text(json.dumps({"disabled_bundles": disabled}))
            pair.append(launch_ms([KOTA, "stdio"], home))
        yield pair


def main():
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2").compile()
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, repository := folder / "kota"], check=True)
        subprocess.run(["git", "-C", repository, "checkout", "--quiet", RELEASE], check=True)
        ways = [list(run_tasks(folder, repository, way, tokenizer)) for way in (Model.by_single_calls, Model.by_script)]
        for task, (answer, single), (scripted_answer, script) in zip(TASKS, *ways, strict=True):
            assert answer and answer == scripted_answer, (task, answer, scripted_answer)
            rows.append([task, single["calls"], single["tokens"], script["tokens"]])
        rows.append(["All five", *(sum(row[n] for row in rows) for n in (1, 2, 3))])
        print(table(["Task", "Calls", "Tokens by single calls", "Tokens by script"], rows))
        direct, from_script = map(statistics.median, zip(*time_calls(folder), strict=True))
        print(f"\nA call takes {direct:.2f} ms from the client, and {from_script:.2f} ms from a script.")
        without, with_it = map(statistics.median, zip(*time_launches(folder), strict=True))
        print(f"A cold launch takes {without:.0f} ms with the plugin disabled, and {with_it:.0f} ms with it.")


if __name__ == "__main__":
    main()
