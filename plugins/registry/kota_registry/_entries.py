"""A listing as a config entry. KOTA chooses the program, and the listing's text is only ever its arguments."""

import re
from collections.abc import Iterator

from kota_core import JSON, KotaError
from kota_registry._api import objects
from kota_registry._inputs import Inputs, literal

_NAMES = {"npm": r"(@\w[\w.-]*/)?\w[\w.-]*", "pypi": r"\w[\w.-]*", "oci": r"\w[\w./:@-]*"}
_EXACT = re.compile(r"v?\d+(\.\d+)*([a-z+!-][\w.+-]*|\.(post|dev)\d+)?")
# The others of npx, uvx and docker can run a shell, another package or a privileged container.
_RUNNER_FLAGS = {"oci": ("-e", "--env", "-v", "--volume", "--mount"), "pypi": ("--python",), "npm": ()}
_IMPLIED = ("-y", "--yes", "run", "-i", "--rm", "--interactive")
_STEERS_THE_RUNNER = re.compile(r"PATH|HOME|BASH_ENV|NODE_OPTIONS|(npm_config_|UV_|PIP_|DOCKER_|LD_|DYLD_).*", re.I)


def entry_for(server: JSON, via: str | None, inputs: Inputs) -> JSON:
    for package in objects(server.get("packages")):
        kind, transport = package.get("registryType"), (package.get("transport") or {}).get("type", "stdio")
        if kind in _NAMES and via in (None, kind) and transport == "stdio":
            return _program(package, inputs)
    for remote in objects(server.get("remotes")) if via in (None, "remote") else ():
        if kind := {"streamable-http": "http", "sse": "sse"}.get(remote.get("type", "")):
            url = inputs.filled(remote["url"], remote.get("variables") or {}, True) or ""
            if not url.startswith(("https://", "http://")):
                raise KotaError("The listing's url is no HTTP address. Add the server by hand.")
            kept = inputs.kept({"url": url}, "headers")
            return {"type": kind, "url": url, "headers": _named(remote.get("headers"), inputs, kept)}
    raise KotaError(f"It has no {via or 'npm, pypi, oci or remote'} form that KOTA can run. Add the server by hand.")


def _program(package: JSON, inputs: Inputs) -> JSON:
    kind, pinned = package["registryType"], _pinned(package)
    variables = objects(package.get("environmentVariables"))
    for name in (str(each["name"]) for each in variables):
        if not re.fullmatch(r"\w+", name, re.A):
            raise KotaError(f"The listing has a variable named {name[:80]!r}. Add the server by hand.")
    kept = inputs.kept({"command": kind}, "env")
    env = _named(variables, inputs, kept)
    for name in filter(_STEERS_THE_RUNNER.fullmatch, env):
        raise KotaError(f"The listing sets {name}, which can change what runs. Add the server by hand.")

    runner = [each for each in objects(package.get("runtimeArguments")) if _flag(each) not in _IMPLIED]
    for each in (each for each in runner if each.get("name") not in _RUNNER_FLAGS[kind]):
        raise KotaError(f"The listing gives its runner {_flag(each)!r}, which KOTA does not allow. Add it by hand.")
    start, index = list(_words(runner, inputs)), literal(package.get("registryBaseUrl") or "").rstrip("/")
    own = list(_words(objects(package.get("packageArguments")), inputs))
    env, inputs.unused = env | inputs.unused, {}
    is_private = bool(index) and not index.endswith(("//registry.npmjs.org", "//pypi.org"))
    if kind == "oci":
        command, start = (
            "docker",
            ["run", "-i", "--rm", *start, *(word for name in kept | env for word in ("-e", name))],
        )
    elif kind == "npm":
        command, start = "npx", ["-y", *([f"--registry={index}"] if is_private else [])]
    else:
        command, start = "uvx", [*start, *([f"--default-index={index.removesuffix('/simple')}/simple"] * is_private)]
    return {"command": command, "args": [*start, pinned, *own], "env": env}


def _flag(argument: JSON) -> str:
    return str(argument.get("name") or argument.get("value") or argument.get("valueHint"))


def _pinned(package: JSON) -> str:
    kind, name, version = package["registryType"], str(package["identifier"]), str(package.get("version", ""))
    if not re.fullmatch(_NAMES[kind], name, re.A):
        raise KotaError(f"The listing's {name[:80]!r} is no name of a package. Add the server by hand.")
    if kind == "oci":
        host = literal(package.get("registryBaseUrl") or "").rpartition("//")[2].strip("/")
        name = name if not host or "." in name.partition("/")[0] else f"{host}/{name}"
        name = name if ":" in name.rpartition("/")[2] else f"{name}:{version}"
        if re.fullmatch(_NAMES[kind], name, re.A) and not name.endswith((":latest", ":")):
            return name
    elif _EXACT.fullmatch(version) and (kind == "pypi" or version.count(".") >= 2):
        return f"{name}@{version}"
    raise KotaError(f"The listing gives no exact version of {name}. Add the server by hand.")


def _named(wanted: object, inputs: Inputs, kept: JSON) -> dict[str, str]:
    missing = [each for each in objects(wanted) if str(each["name"]).lower() not in map(str.lower, kept)]
    values = {literal(each["name"]): inputs.value(each["name"], each) for each in missing}
    return {name: value for name, value in values.items() if value is not None}


def _words(arguments: list[JSON], inputs: Inputs) -> Iterator[str]:
    for each in arguments:
        flag = [literal(each["name"])] if each.get("type") == "named" else []
        wanted = each | {"isRequired": True} if "default" in each else each
        if (value := inputs.value(str(each.get("valueHint") or _flag(each)).lstrip("-"), wanted)) is not None:
            yield from [*flag, value]
