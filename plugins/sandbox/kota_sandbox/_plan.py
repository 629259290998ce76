"""What `launch.mjs` is to do for one server: its runs, and what each may reach."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from kota_core import JSON, ConfigError, Gateway, current_user, user_folder
from kota_resident import folder_of_sockets
from kota_sandbox._engine import Engine, is_macos
from kota_sandbox._guarding import guard_needs, guard_words, unwritable
from kota_sandbox._needs import needed_to_start
from kota_sandbox._policy import LOOPBACK, Policy, address
from kota_sandbox._runners import runner_for
from kota_sandbox._view import view

if TYPE_CHECKING:
    from kota_toolbox import ServerConfig

_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


class Planner:
    def __init__(self, gateway: Gateway, config_path: Path) -> None:
        self._gateway = gateway
        self._config_path = config_path

    def plan(self, server: "ServerConfig", policy: Policy, options: JSON, engine: Engine) -> JSON:
        runs = self._runs(server.environ, policy, options, engine, self._folder_of(server))
        return {"engine": str(engine.package), "programs": engine.programs, **runs}

    def _runs(self, clients: Mapping[str, str], policy: Policy, options: JSON, engine: Engine, folder: Path) -> JSON:
        environ, arguments = {**clients, **options.get("env", {})}, list(options.get("args", ()))
        cwd, search_path = Path(options.get("cwd") or os.getcwd()), environ.get("PATH", os.defpath)
        program, cache = _find(options.get("command", ""), cwd, search_path), folder / "cache"
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        needs = [*needed_to_start(program, arguments, search_path, cwd), engine.package / "vendor"]
        needs += [Path(engine.programs[name]) for name in ("bash", "socat") if name in engine.programs]
        needs += [Path(environ[name]).absolute() for name in _CERTIFICATES if environ.get(name)]
        variables = {f"XDG_{kind}_HOME": str(cache / kind.lower()) for kind in ("CACHE", "DATA", "STATE")}
        hosts = [address(*each) for each in policy.network]
        runs: JSON = {"forbidden": self._own_addresses(policy)}
        if runner := runner_for(program, arguments, environ, cache):
            if companion := shutil.which(runner.companion, path=search_path):
                needs += needed_to_start(Path(companion).absolute(), [], search_path, cwd)
            needs, variables = [*needs, *runner.reads], variables | runner.variables
            logins = [path for path in policy.read if path.name in (".npmrc", ".netrc", "uv.toml", "uv")]
            runs["fetch"] = {
                "words": [str(program), *runner.fetch],
                "cwd": str(cache),
                "env": variables | {"PATH": search_path},
                "hosts": [*runner.hosts, *hosts],
                "ports": [],
                "stamp": str(folder / f"fetched-{_digest([runner.fetch, variables])}"),
                **view(self._private(), [*needs, *logins], [cache]),
            }
            variables = variables | runner.offline
        ports = sorted({port for host, port in policy.network if port and host in LOOPBACK})
        guard, denied = [], []
        if is_macos():  # there a listed port is reached directly, and not through the proxy that refuses KOTA's own
            ports = [port for port in ports if address("127.0.0.1", port) not in runs["forbidden"]]
            denied = unwritable(policy.write, [*self._kotas(), engine.package], clients) if policy.write else []
        elif policy.write:
            guard = guard_words(policy.write, cache, [*self._kotas(), engine.package], clients)
            needs = [*needs, *guard_needs()]
        runs["server"] = {
            "guard": guard,
            "unwritable": denied,
            "words": [str(program), *arguments],
            "cwd": str(cwd.resolve()),
            "env": variables | options.get("env", {}),
            "hosts": [*hosts, *(address(host, port) for host in LOOPBACK for port in ports)],
            "ports": ports,
            **view(self._private(), [*needs, *policy.read], [cache, *policy.write]),
        }
        return runs

    def _private(self) -> list[Path]:
        # Named apart, so that the resident's socket stays hidden from a server that may read the home.
        return [Path.home(), *self._kotas(), Path(folder_of_sockets(str(self._gateway.home)))]

    def _kotas(self) -> list[Path]:
        return [self._gateway.home, self._gateway.cache_dir, self._gateway.log_dir, self._config_path]

    def _folder_of(self, server: "ServerConfig") -> Path:
        name = re.sub(r"[^A-Za-z0-9]+", "-", server.name)[:40]
        return user_folder(self._gateway.cache_dir, current_user()) / "sandboxes" / f"{name}-{_digest(server.place)}"

    def _own_addresses(self, policy: Policy) -> list[str]:
        """Where this gateway listens, and where `kota serve` would, unless that port is listed for another program."""
        usual = self._gateway.environ.get("PORT", "").strip() or "8084"
        ports = {int(usual)} - {port for _, port in policy.network} if usual.isdecimal() else set()
        ports |= {urlsplit(self._gateway.process.address or "").port or 0}
        sessions = list(self._gateway.process.sessions.values())  # a resident listens for `kota ui`
        ports |= {each.kept.get("http_port", 0) for session in sessions for each in list(session.connections)}
        hosts = {*LOOPBACK, *(host for host, _ in policy.network if re.fullmatch(r"[\d.]+|\[.*\]|.*\.localhost", host))}
        return [address(host, port) for host in sorted(hosts) for port in ports if 0 < port < 65536]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _find(command: str, cwd: Path, search_path: str) -> Path:
    command = os.path.expanduser(command)
    if not (found := shutil.which(cwd / command if os.path.dirname(command) else command, path=search_path)):
        raise ConfigError(f"command: {command} was not found. Install it, or give its full path.")
    return Path(os.path.abspath(found))
