"""Who gets the keys in a server's entry."""

import re
from collections.abc import Collection, Iterable

__all__ = ["hosts_in", "programs_in"]

_ORIGIN = re.compile(r"(\w{1,32}://)(?:[^/\s]*@)?([^/?#\s]*)")
_HOST_SETTING = re.compile(r"(?:host|hostname|domain|endpoint|url|uri)=(/.*|[^/\s]+)", re.I)  # a path names a socket
_VERSION = re.compile(r"(?<=\w)(@|==)[\w.^~+-]+$")
_TAG = re.compile(r"(:[\w.-]+)?(@sha256:\w+)?$")
_CONTAINERS = re.compile(r"(.*[/\\])?(docker|podman|nerdctl)(\.exe)?", re.I)
# What these run is named after them.
_RUNNERS = re.compile(
    r"(.*[/\\])?(npx|uvx?|pipx|p?npm|yarn|bunx?|deno|node|python[\d.]*|env|tsx)(\.exe|\.cmd)?"
    r"|run|exec|dlx|tool|x|container|compose|/c",
    re.I,
)
_SWITCHES = re.compile(r"-[citdlmqy]+|--(yes|quiet|rm|init|interactive|tty|read-only|privileged)|-.*=.*")
_CONTAINER_SETTINGS = re.compile(r"-[epuvw]|--(env|env-file|mount|volume|name|network|publish|pull|user|workdir)")
_NAMES_A_PROGRAM = re.compile(r"^--(from|package|with|entrypoint)=")


def hosts_in(texts: Iterable[tuple[tuple[str, ...], str]]) -> set[str]:
    """Of an entry's texts, each with the keys or the flag under which it stands."""
    found: set[str] = set()
    for path, text in texts:
        found.update("".join(origin).lower() for origin in _ORIGIN.findall(text))
        if "://" not in text:  # as in PGHOST, or a url of ${BASE}/mcp
            found.update(_HOST_SETTING.findall(f"{path[-1]}={text}"))
    return found


def programs_in(words: list[str], keys: Collection[str]) -> set[str]:
    """The command, and the package, script or image which that runs, in any version. If in doubt, a word counts."""
    found, is_container = set[str](), False
    for before, word in zip(["", *words], words, strict=False):
        name = _NAMES_A_PROGRAM.sub("", word)
        if re.match(r"-|\w+=(?!=)|\w+://", name) or any(key in name for key in keys):
            continue
        if is_container and _CONTAINER_SETTINGS.fullmatch(before):
            continue
        found.add((_TAG if is_container else _VERSION).sub("", name))
        may_be_a_value = name != word or (before.startswith("-") and not _SWITCHES.fullmatch(before))
        if _CONTAINERS.fullmatch(word):
            is_container = True
        elif before and not may_be_a_value and not _RUNNERS.fullmatch(word):
            break
    return found
