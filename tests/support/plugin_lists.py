"""Writes the lists of plugins from the packages: uv run python tests/support/plugin_lists.py

Those are docs/reference/plugins.md, and the extras, sources and packages in the root pyproject.toml. A plugin gives
its kind as the keyword `kota:kind:KIND`. Under `[tool.kota]`, `in-extras` names the extras that it joins besides `all`,
and `own-extras-in-all` those of its own that `all` asks for.
"""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
KINDS = {
    "bundle": "A bundle gives you tools, and needs no account anywhere.",
    "service": "A service bundle reaches an outside service or device. It lists its tools once you have "
    "[set it up](../services.md).",
    "connector": "A connector lets KOTA reach other MCP servers. `toolbox` runs them; the others add transports.",
    "filter": "A filter changes which tools a model sees, in what order, or how much of a result.",
    "guard": "A guard checks or records calls. It cannot be disabled, and KOTA does not start if it fails to load.",
    "monitor": "A monitor reports on calls to your own systems for metrics, logs or traces. It changes none.",
    "command": "A command plugin adds to the `kota` command.",
    "library": "A library does nothing by itself. Other plugins build on it, and so can yours.",
}


class Package:
    def __init__(self, path):
        document = tomllib.loads(path.read_text("utf-8"))
        project, facts = document["project"], document.get("tool", {}).get("kota", {})
        self.key, self.name, self.description = path.parent.name, project["name"], project["description"]
        self.extras, self.own_extras = facts.get("in-extras", []), facts.get("own-extras-in-all", [])
        kinds = [word.removeprefix("kota:kind:") for word in project["keywords"] if word.startswith("kota:kind:")]
        if len(kinds) != 1 or kinds[0] not in KINDS:
            raise ValueError(f"{path}: keywords: give one kota:kind:KIND, of {', '.join(KINDS)}.")
        self.kind = kinds[0]


def plugin_folders():
    """Not the empty packages that stand for plugins of the past."""
    return sorted(path.parent for path in ROOT.glob("plugins/*/pyproject.toml") if b"entry-points" in path.read_bytes())


def generate():
    """The text of each file, by its path in the repository."""
    packages = [Package(folder / "pyproject.toml") for folder in plugin_folders()]
    root = with_lists((ROOT / "pyproject.toml").read_text("utf-8"), packages)
    return {"docs/reference/plugins.md": "\n".join([*index(packages), ""]), "pyproject.toml": root}


def index(packages):
    yield "<!-- Written by tests/support/plugin_lists.py. Change a package, and run that again. -->"
    yield "\n# Plugins by kind"
    yield "\nTo install one of these, run `kota plugins add KEY`. The last column names the extras of `kota-core` that"
    yield "bring it along, as in `kota-core[standard]`. The extra `all` brings every one."
    for kind, meaning in KINDS.items():
        yield f"\n## {kind.title()}\n\n{meaning}\n\n| Key | What it is for | Comes with |\n| --- | --- | --- |"
        for each in (package for package in packages if package.kind == kind):
            page = f"handlers/{each.key.upper()}.md"
            key = f"[`{each.key}`](../{page})" if (ROOT / "docs" / page).exists() else f"`{each.key}`"
            yield f"| {key} | {each.description} | {', '.join(each.extras)} |"


def with_lists(text, packages):
    extras = {"all": [each.name + (f"[{','.join(each.own_extras)}]" if each.own_extras else "") for each in packages]}
    for each in packages:
        for extra in each.extras:
            extras.setdefault(extra, []).append(each.name)
    for extra in extras.keys() ^ tomllib.loads(text)["project"]["optional-dependencies"].keys():
        raise ValueError(f"The extra {extra} must be in the root pyproject.toml, and in some plugin's in-extras.")
    for extra, names in extras.items():
        lines = "".join(f'    "{name}",\n' for name in names)
        text = re.sub(rf"(?ms)^{extra} = \[.*?\]$", f"{extra} = [\n{lines}]", text, count=1)
    modules = "".join(
        f'    "kota_{key}",\n' for key in ["core", "resident", "sdk", "serve", *(each.key for each in packages)]
    )
    text = re.sub(r"(?ms)^root_packages = \[.*?\]$", f"root_packages = [\n{modules}]", text, count=1)
    sources = "".join(f"{each.name} = {{ workspace = true }}\n" for each in packages)
    return re.sub(r"(?m)^(\[tool\.uv\.sources\]\n)(.+\n)*", rf"\1{sources}", text)


if __name__ == "__main__":
    for name, text in generate().items():
        (ROOT / name).write_text(text, "utf-8")
