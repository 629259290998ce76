"""`npx` and `uvx`, which download a server before they run it.

The download is a run of its own, which reaches the registry and none of the user's data. The server then runs offline.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from attrs import frozen

from kota_core import TextFile

_NPX_VALUE_FLAGS = {"-p", "--package", "--registry", "--loglevel", "--userconfig", "--node-options"}
_UVX_SWITCHES = re.compile(
    r"-[qvnU]+|--(no-[\w-]+|isolated|quiet|verbose|refresh|reinstall|upgrade|offline|native-tls|system-certs|pre"
    r"|managed-python|compile-bytecode|lfs)"
)
_UV_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
_UV_TRUST = ("UV_NATIVE_TLS", "UV_SYSTEM_CERTS")
_URL = re.compile(r"https?://[^\s\"',#]+")


@frozen
class Runner:
    fetch: list[str]
    """The arguments with which it only downloads."""
    hosts: list[str]
    variables: dict[str, str]
    """For both runs."""
    offline: dict[str, str]
    """For the server's run."""
    companion: str
    """The program that runs what it has downloaded."""
    reads: list[Path]


def runner_for(program: Path, arguments: list[str], environ: Mapping[str, str], cache: Path) -> Runner | None:
    if program.name == "npx":
        return _npx(arguments, environ, cache)
    if program.name == "uvx":
        return _uvx([], arguments, environ, cache)
    if program.name == "uv" and arguments[:2] == ["tool", "run"]:
        return _uvx(arguments[:2], arguments[2:], environ, cache)
    return None


def _npx(arguments: list[str], environ: Mapping[str, str], cache: Path) -> Runner:
    count = 0
    while count < len(arguments) and arguments[count].startswith("-"):
        count += 1 + (arguments[count] in _NPX_VALUE_FLAGS)
    flags = [flag for flag in arguments[:count] if flag != "--"]
    is_named = any(flag.partition("=")[0] in ("-p", "--package") for flag in flags)
    packages = [] if is_named else [f"--package={name}" for name in arguments[count : count + 1]]
    # Only the addresses are taken from .npmrc, since it holds tokens too.
    npmrc = TextFile(Path.home() / ".npmrc", errors="replace").read_text() or ""
    settings = re.findall(r"^\s*((?:@[\w.-]+:)?registry)\s*=\s*[\"']?(https?://[^\s\"']+)", npmrc, re.M)
    variables = {f"npm_config_{name}": url for name, url in settings}
    variables |= {name.lower(): url for name, url in environ.items() if name.lower() == "npm_config_registry"}
    hosts = ["registry.npmjs.org:443", *_hosts_in([*variables.values(), *flags])]
    variables |= {"npm_config_cache": str(cache / "npm"), "npm_config_yes": "true"}
    variables |= {"npm_config_update_notifier": "false", "npm_config_audit": "false"}
    return Runner([*flags, *packages, "--call", "true"], hosts, variables, {"npm_config_offline": "true"}, "node", [])


def _uvx(words: list[str], arguments: list[str], environ: Mapping[str, str], cache: Path) -> Runner:
    count = 0
    while count < len(arguments) and (flag := arguments[count]).startswith("-"):
        count += 1 + ("=" not in flag and flag != "--" and not _UVX_SWITCHES.fullmatch(flag))
    flags = [flag for flag in arguments[:count] if flag != "--"]
    is_named = any(flag.partition("=")[0] == "--from" for flag in flags)
    package = [] if is_named else [f"--from={name}" for name in arguments[count : count + 1]]
    variables = {name: environ[name] for name in (*_UV_INDEXES, *_UV_TRUST) if name in environ}
    hosts = ["pypi.org:443", "files.pythonhosted.org:443", *_hosts_in([*variables.values(), *flags])]
    data = Path(environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    pythons = Path(environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python")
    variables |= {"UV_CACHE_DIR": str(cache / "uv"), "UV_TOOL_DIR": str(cache / "uv-tools")}
    variables |= {"UV_PYTHON_INSTALL_DIR": str(pythons), "UV_PYTHON_DOWNLOADS": "never"}
    fetch = [*words, *flags, *package, "python", "-c", "pass"]
    return Runner(fetch, hosts, variables, {"UV_OFFLINE": "1"}, "python3", [pythons])


def _hosts_in(texts: list[str]) -> Iterator[str]:
    for url in (urlsplit(found) for text in texts for found in _URL.findall(text)):
        yield url.netloc.rpartition("@")[2]
