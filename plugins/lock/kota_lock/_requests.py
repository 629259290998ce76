"""What an entry asks of `npx`, `uvx` or `docker run`."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any, Literal

from attrs import evolve, frozen

from kota_core import KotaError

Kind = Literal["npm", "pypi", "docker"]

_NPM_PACKAGE = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@([\w.^~<>=|*+ -]*))?", re.ASCII)
_PYPI_PACKAGE = re.compile(r"(\w[\w.-]*(?:\[[\w,. -]*\])?)\s*(@[\w.!+]+|[<>=!~][\w.,<>=!~*+ ]*)?", re.ASCII)
_IMAGE = re.compile(r"(\w[\w.-]*(?::\d+(?=/))?(?:/[\w.-]+)*)(?::(\w[\w.-]*))?(?:@(sha256:[0-9a-f]{64}))?", re.ASCII)
EXACT = {"npm": re.compile(r"\d+\.\d+\.\d+([-+][\w.+-]+)?"), "pypi": re.compile(r"\d[\w.!+]*")}
EXACT["docker"] = re.compile(r"\w[\w.-]*")
# Each flag is dropped, or handed to the installer, or stands for more packages.
_NPX_DROPPED = {"-y", "--yes", "-q", "--quiet", "-s", "--silent", "--prefer-online", "--prefer-offline", "--loglevel"}
_NPX_VALUED = {"-p", "--package", "--registry", "--userconfig", "--loglevel"}
_UVX_DROPPED = {"-q", "--quiet", "-n", "--no-cache", "--isolated", "--refresh", "-U", "--upgrade", "--no-progress"}
_UVX_HANDED = {"--index", "--default-index", "-i", "--index-url", "--extra-index-url", "--index-strategy", "-f"}
_UVX_HANDED |= {"--find-links", "--prerelease", "--keyring-provider"}
_UVX_SWITCHES = {"--native-tls", "--system-certs", "--no-index", "--no-build"}
_UVX_VALUED = {"--from", "--with", "-w", "--python", "-p", *_UVX_HANDED}
_DOCKER_SWITCHES = re.compile(
    r"-[itdqP]+|--(rm|init|interactive|tty|detach|privileged|read-only|publish-all|quiet|no-healthcheck|sig-proxy"
    r"|oom-kill-disable|disable-content-trust|use-api-socket|replace|no-hosts)"
)


class NotLockable(KotaError):
    """The entry uses a runner in a way that a lock could not repeat. The text says how."""


@frozen(kw_only=True)
class Request:
    kind: Kind
    package: str
    """With its extras, or an image without its tag."""
    wanted: str = ""
    """The version, range or tag that the entry names."""
    word: str
    """The argument that says both."""
    others: tuple[str, ...] = ()
    """Packages to install beside it."""
    python: str = ""
    program: str = ""
    """Empty where the package says which."""
    flags: tuple[str, ...] = ()
    """For the installer, such as an index. They may hold credentials, so no lock has them."""
    before: tuple[str, ...] = ()
    """Docker's arguments before the image."""
    arguments: tuple[str, ...] = ()

    @property
    def is_exact(self) -> bool:
        return bool(EXACT[self.kind].fullmatch(self.wanted))

    def word_for(self, version: str) -> str:
        """`word`, for another version."""
        if self.kind == "docker":
            return f"{self.package}:{version}"
        return f"{self.package}{'==' if '==' in self.word else '@'}{version}"


def request_of(options: Mapping[str, Any]) -> Request | None:
    """None for an entry that uses no runner. Raises `NotLockable`."""
    words = [str(options.get("command", "")), *options.get("args", ())]
    if _program(words[0]) == "cmd" and [each.lower() for each in words[1:2]] == ["/c"] and words[2:]:
        words = words[2:]
    program, rest = _program(words[0]), words[1:]
    if program == "npx":
        return _npx(rest, options.get("cwd"))
    if program == "uvx" or (program == "uv" and rest[:2] == ["tool", "run"]):
        return _uvx(rest if program == "uvx" else rest[2:])
    if program in ("docker", "podman") and "run" in (rest[:1] if rest[:1] != ["container"] else rest[1:2]):
        return _docker(rest)
    return None


def _program(word: str) -> str:
    return PureWindowsPath(word).stem.lower()


def _flags(words: list[str], valued: set[str]) -> Iterator[tuple[str, str]]:
    """Takes them off the front of `words`."""
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        flag, equals, value = word.partition("=")
        yield flag, words.pop(0) if flag in valued and not equals and words else value


def _npx(words: list[str], cwd: str | None) -> Request:
    packages, flags = [], []
    for flag, value in _flags(words, _NPX_VALUED):
        if flag in ("-p", "--package"):
            packages.append(value)
        elif flag in ("--registry", "--userconfig", "--ignore-scripts", "--legacy-peer-deps"):
            flags.append(f"{flag}={value}" if value else flag)
        elif flag not in _NPX_DROPPED:
            raise NotLockable(f"KOTA does not know npx's {flag}")
    if not words:
        raise NotLockable("it names no package")
    first, *others = packages or [words[0]]
    found = [_from_a_registry(_NPM_PACKAGE, each) for each in (first, *others)]
    name, wanted = found[0][1], found[0][2] or ""
    # npx would run that one, and the registry's package of the same name may be a stranger's.
    if cwd and not wanted and any(os.path.lexists(os.path.join(cwd, "node_modules", e, name)) for e in ("", ".bin")):
        raise NotLockable("it is installed in its folder's own node_modules")
    return Request(
        kind="npm",
        package=name,
        wanted="" if wanted == "latest" else wanted,
        word=first,
        others=tuple(others),
        program=words[0] if packages else "",
        flags=tuple(flags),
        arguments=tuple(words[1:]),
    )


def _uvx(words: list[str]) -> Request:
    source, python, others, flags = "", "", [], []
    for flag, value in _flags(words, _UVX_VALUED):
        if flag == "--from":
            source = value
        elif flag in ("--with", "-w"):
            others += [each.strip() for each in re.split(r",(?![^\[]*\])(?=\s*[A-Za-z])", value)]
        elif flag in ("--python", "-p"):
            if not (found := re.fullmatch(r"(?:c?python@?)?(3\.\d+)(\.\d+)?", value)):
                raise NotLockable("its --python is no version, such as 3.12")
            python = found[1]
        elif flag in _UVX_HANDED or flag in _UVX_SWITCHES:
            flags += [flag, value] if value else [flag]
        elif flag not in _UVX_DROPPED:
            raise NotLockable(f"KOTA does not know uvx's {flag}")
    if not words:
        raise NotLockable("it names no package")
    name, wanted = _from_a_registry(_PYPI_PACKAGE, source or words[0]).groups("")
    for each in others:
        _from_a_registry(_PYPI_PACKAGE, each)
    exact = re.fullmatch(r"(?:@|==)\s*([\w.!+]+)", wanted)
    request = Request(kind="pypi", package=name, word=source or words[0], others=tuple(others), python=python)
    return evolve(
        request,
        wanted=wanted if not exact else "" if exact[1] == "latest" else exact[1],
        program=words[0] if source else name.partition("[")[0],
        flags=tuple(flags),
        arguments=tuple(words[1:]),
    )


def _docker(words: list[str]) -> Request:
    at, before = words.index("run") + 1, words[: words.index("run") + 1]
    while at < len(words) and (flag := words[at]).startswith("-"):
        has_value = "=" in flag or _DOCKER_SWITCHES.fullmatch(flag) or (len(flag) > 2 and flag[1] != "-")
        width = 1 if has_value else 2
        before += [] if flag.partition("=")[0] == "--pull" else words[at : at + width]
        at += width
    if at >= len(words) or not (found := _IMAGE.fullmatch(words[at])):
        raise NotLockable("KOTA cannot tell which of its arguments is the image")
    if found[3]:
        raise NotLockable("it names its image's digest itself")
    return Request(
        kind="docker",
        package=found[1],
        wanted=found[2] or "latest",
        word=words[at],
        before=tuple(before),
        arguments=tuple(words[at + 1 :]),
    )


def _from_a_registry(pattern: re.Pattern[str], word: str) -> re.Match[str]:
    if not (found := pattern.fullmatch(word)) or word.endswith((".tgz", ".whl", ".tar.gz", ".zip", ".py")):
        raise NotLockable("it comes from a path, an address or git, and not from a registry")
    return found
