"""The choices that `uv tool install` recorded. It forgets whichever are not given again."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kota_core import JSON

# KOTA always gives the first two. The others have no flag, so they came from a uv.toml, which uv reads again.
_NOT_REPEATED = (
    "compile-bytecode",
    "no-sources",
    "dependency-metadata",
    "extra-build-dependencies",
    "extra-build-variables",
)
LISTS = {
    "constraints": "--constraints",
    "overrides": "--overrides",
    "excludes": "--excludes",
    "build-constraint-dependencies": "--build-constraints",
}


def option_flags(options: JSON) -> Iterator[str]:
    options = dict(options)
    if span := options.pop("exclude-newer-span", None):
        options["exclude-newer"] = span
    for name, value in options.items():
        if name == "index":
            yield from _index_flags(value)
        elif name == "build-isolation":
            yield from ["--no-build-isolation"] * (value == "shared")
            packages = value.get("shared-package", ()) if isinstance(value, dict) else ()
            yield from (f"--no-build-isolation-package={package}" for package in packages)
        elif name in _NOT_REPEATED or value is False:
            continue
        elif value is True:
            yield f"--{name}"
        else:
            yield from (f"--{name}={word}" for word in _words(value))


def requirement_line(recorded: JSON | str) -> str:
    if isinstance(recorded, str):
        return recorded
    line: str = recorded["name"] + (f"[{','.join(recorded['extras'])}]" if recorded.get("extras") else "")
    if path := recorded.get("path") or recorded.get("directory"):
        line += f" @ {Path(path).absolute().as_uri()}"
    elif git := recorded.get("git"):
        line += f" @ {_git_url(git)}"
    else:
        line += f" @ {recorded['url']}" if "url" in recorded else recorded.get("specifier", "")
    return line + (f" ; {recorded['marker']}" if "marker" in recorded else "")


def _git_url(recorded: str) -> str:
    from urllib.parse import parse_qsl

    address, _, query = recorded.partition("#")[0].partition("?")
    fields = dict(parse_qsl(query))
    revision = "".join(f"@{fields[name]}" for name in ("rev", "tag", "branch") if name in fields)
    return f"git+{address}{revision}" + (f"#subdirectory={fields['subdirectory']}" if "subdirectory" in fields else "")


def _index_flags(indexes: list[JSON]) -> Iterator[str]:
    # An explicit index serves only the packages that name it. As a flag it would serve all.
    for index in (each for each in indexes if not each.get("explicit")):
        if index.get("format") == "flat":
            yield f"--find-links={index['url']}"
        else:
            name = f"{index['name']}=" if "name" in index else ""
            yield f"--{'default-' * index.get('default', False)}index={name}{index['url']}"


def _words(value: Any) -> list[str]:
    if isinstance(value, list):
        return [word for each in value for word in _words(each)]
    if not isinstance(value, dict):
        return [str(value).lower() if isinstance(value, bool) else str(value)]
    if "timestamp" in value:
        return [str(value.get("span", value["timestamp"]))]
    return [
        f"{key}{':' if isinstance(inner, dict) and 'timestamp' not in inner else '='}{word}"
        for key, inner in value.items()
        for word in _words(inner)
    ]
