"""A listing as a config entry. KOTA chooses the program, and the listing's text is only ever its arguments."""

import re
from collections.abc import Iterator

from kota_core import JSON
from kota_registry._api import objects
from kota_registry._inputs import Inputs, Unfit, literal

_NAMES = {"npm": r"(@\w[\w.-]*/)?\w[\w.-]*", "pypi": r"\w[\w.-]*", "oci": r"\w[\w./:@-]*"}
_RUNNERS = {"npm": "npx", "pypi": "uvx", "oci": "docker"}
_EXACT = re.compile(r"v?\d+(\.\d+)*([a-z+!-][\w.+-]*|\.(post|dev)\d+)?")
# The others of npx, uvx and docker can run a shell, another package or a privileged container.
_RUNNER_FLAGS = {"oci": ("-v", "--volume", "--mount"), "pypi": ("-p", "--python"), "npm": ()}
_NAMES_THE_PACKAGE = {"oci": (), "pypi": ("--from",), "npm": ("-p", "--package")}
_SETS_A_VARIABLE = ("-e", "--env")
_IMPLIED = ("-y", "--yes", "run", "-i", "--rm", "--interactive")
_STEERS_THE_RUNNER = re.compile(r"PATH|HOME|BASH_ENV|NODE_OPTIONS|(npm_config_|UV_|PIP_|DOCKER_|LD_|DYLD_).*", re.I)
_SAYS_WHAT_IT_TAKES = {"value", "default", "valueHint", "placeholder", "choices", "format", "variables"}
_CHOOSES_STDIO = re.compile(r"--?(stdio|mcp|mcp-server|mcp-stdio|serve)|--[\w-]+=.+")


def remote_entry(remote: JSON, inputs: Inputs) -> JSON:
    if not (kind := {"streamable-http": "http", "sse": "sse"}.get(remote.get("type", ""))):
        raise Unfit(f"its transport is {str(remote.get('type'))[:40]!r}")
    url = inputs.filled(remote["url"], {"variables": remote.get("variables"), "isRequired": True}) or ""
    if not url.startswith(("https://", "http://")):
        raise Unfit("its url is no HTTP address")
    kept = inputs.kept({"url": url}, "headers")
    return {"type": kind, "url": url, "headers": _named(objects(remote.get("headers")), inputs, kept)}


def program_entry(package: JSON, inputs: Inputs) -> JSON:
    kind, transport = package.get("registryType"), (package.get("transport") or {}).get("type", "stdio")
    if kind not in _NAMES or transport != "stdio":
        raise Unfit("KOTA has no runner for it" if kind not in _NAMES else "it does not speak on stdio")
    runner = [each for each in _paired(objects(package.get("runtimeArguments")), kind) if _flag(each) not in _IMPLIED]
    setting = [each for each in runner if kind == "oci" and each.get("name") in _SETS_A_VARIABLE]
    allowed = [each for each in runner if each.get("name") in _RUNNER_FLAGS[kind]]
    command = _RUNNERS[kind]
    kept = inputs.kept({"command": command, "args": [package["identifier"]]}, "env")
    env = _variables([*map(_as_variable, setting), *objects(package.get("environmentVariables"))], inputs, kept)
    others = [each for each in runner if each not in (*setting, *allowed)]
    target, own = _target(package, others, objects(package.get("packageArguments")))
    start, words = list(_words(allowed, inputs)), list(_words(own, inputs))
    if kind == "pypi" and not all(re.fullmatch(r"[\d.<>=,~]+", word) for word in start[1::2]):
        raise Unfit("it names a Python by more than its version")
    env |= inputs.rest()
    index = literal(package.get("registryBaseUrl") or "").rstrip("/")
    is_private = bool(index) and not index.endswith(("//registry.npmjs.org", "//pypi.org"))
    if kind == "oci":  # docker takes each value from its own environment, so none is on its command line
        passed = [word for name in kept | env for word in ("-e", name)]
        start = ["run", "-i", "--rm", *start, *passed]
    elif kind == "npm":
        start = ["-y", *([f"--registry={index}"] if is_private else [])]
    else:
        start = [*start, *([f"--default-index={index.removesuffix('/simple')}/simple"] * is_private)]
    return {"command": command, "args": [*start, *target, *words], "env": env}


def _flag(argument: JSON) -> str:
    return str(argument.get("name") or argument.get("value") or argument.get("valueHint"))


def _paired(arguments: list[JSON], kind: str) -> Iterator[JSON]:
    """Some listings write a runner's flag and its value as two positional arguments."""
    rest, flags = iter(arguments), (*_RUNNER_FLAGS[kind], *_NAMES_THE_PACKAGE[kind], *_SETS_A_VARIABLE)
    for each in rest:
        is_half = _flag(each) in flags and (each.get("type") != "named" or not each.keys() & {"value", "default"})
        is_half = is_half and not each.get("valueHint")
        yield next(rest, {}) | {"type": "named", "name": _flag(each)} if is_half else each


def _as_variable(argument: JSON) -> JSON:
    name, has_value, value = str(argument.get("value", argument.get("default", ""))).partition("=")
    wanted = {key: each for key, each in argument.items() if key not in ("value", "default")}
    return wanted | {"name": name} | ({"value": value} if has_value else {})


def _variables(wanted: list[JSON], inputs: Inputs, kept: JSON) -> dict[str, str]:
    for name in (str(each["name"]) for each in wanted):
        if not re.fullmatch(r"\w+", name, re.A):
            raise Unfit(f"it has a variable named {name[:80]!r}")
    env = _named(wanted, inputs, kept)
    for name in filter(_STEERS_THE_RUNNER.fullmatch, env):
        raise Unfit(f"it sets {name}, which can change what runs")
    return env


def _target(package: JSON, runner: list[JSON], own: list[JSON]) -> tuple[list[str], list[JSON]]:
    """The words that say what to run, and the server's own arguments."""
    kind, name, pinned = package["registryType"], package["identifier"], _pinned(package)
    naming = next((each for each in runner if each.get("name") in _NAMES_THE_PACKAGE[kind]), None)
    commands = [each for each in runner if naming and each.get("type") != "named"][:1]
    # Flags without a value of the listing's are the server's own, as with Supabase, and go after the package.
    misplaced = [each for each in runner if each is not naming and each not in commands]
    for each in misplaced:
        if kind == "oci" or each.get("type") != "named" or _is_bare(each) or each.keys() & {"value", "default"}:
            raise Unfit(f"it gives its runner {_flag(each)[:80]!r}, which KOTA does not allow")
    if naming is None:
        return [pinned], [*own, *misplaced]
    same = re.fullmatch(rf"{re.escape(name)}(\[[\w,.-]+\])?((==|@)[\w.+!-]+)?", str(naming.get("value")), re.I)
    if not same:
        raise Unfit(f"its {naming['name']} names another package than {name}")
    if not commands and own and _is_a_command(own[0], name):
        commands, own = own[:1], own[1:]
    command = str(commands[0].get("value")) if commands else name.rpartition("/")[2]
    if not re.fullmatch(r"\w[\w.-]*", command, re.A):
        raise Unfit(f"{command[:80]!r} is no name of a command")
    source = f"{name}{same[1] or ''}=={package['version']}" if kind == "pypi" else pinned
    return ["--from" if kind == "pypi" else "--package", source, command], [*own, *misplaced]


def _is_a_command(argument: JSON, package: str) -> bool:
    """After --from, some listings name the package's command first, and others begin with a subcommand."""
    words = re.split("[-_]", str(argument.get("value", "")).lower())
    is_alike = words[0] == re.split("[-_]", package.lower().rpartition("/")[2])[0] or words[1:] == ["mcp"]
    return argument.get("type") != "named" and is_alike


def _pinned(package: JSON) -> str:
    kind, name, version = package["registryType"], str(package["identifier"]), str(package.get("version", ""))
    if not re.fullmatch(_NAMES[kind], name, re.A):
        raise Unfit(f"{name[:80]!r} is no name of a package")
    if kind == "oci":
        host = literal(package.get("registryBaseUrl") or "").rpartition("//")[2].strip("/")
        name = name if not host or "." in name.partition("/")[0] else f"{host}/{name}"
        name = name if ":" in name.rpartition("/")[2] else f"{name}:{version}"
        if re.fullmatch(_NAMES[kind], name, re.A) and not name.endswith((":latest", ":")):
            return name
    elif _EXACT.fullmatch(version) and (kind == "pypi" or version.count(".") >= 2):
        return f"{name}@{version}"
    raise Unfit(f"it gives no exact version of {name}")


def _named(wanted: list[JSON], inputs: Inputs, kept: JSON) -> dict[str, str]:
    missing = [each for each in wanted if str(each["name"]).lower() not in map(str.lower, kept)]
    values = {literal(each["name"]): inputs.value(each["name"], each) for each in missing}
    return {name: value for name, value in values.items() if value is not None}


def _may_be_bare(argument: JSON) -> bool:
    return argument.get("type") == "named" and not (argument.keys() & _SAYS_WHAT_IT_TAKES or argument.get("isSecret"))


def _is_bare(argument: JSON) -> bool:
    """The format cannot tell a flag that is always given from one whose value is left to the user."""
    if argument.get("type") != "named" or "value" in argument:
        return False
    is_unexplained = _may_be_bare(argument) and not argument.get("description") and "isRequired" not in argument
    is_needed = argument.get("format") == "boolean" and argument.get("isRequired") and "default" not in argument
    return bool(is_unexplained or is_needed or _CHOOSES_STDIO.fullmatch(argument["name"]))


def _words(arguments: list[JSON], inputs: Inputs) -> Iterator[str]:
    for each in arguments:
        flag = [literal(each["name"])] if each.get("type") == "named" else []
        name = str(each.get("valueHint") or _flag(each)).lstrip("-")
        is_a_switch = bool(flag) and each.get("format") == "boolean" and "value" not in each
        is_open = _may_be_bare(each) and each.get("isRequired") and not inputs.is_given(name)
        if not inputs.is_given(name) and (_is_bare(each) or (is_open and not inputs.takes_a_value(flag[0], each))):
            yield from flag
        elif (value := inputs.or_default(name, each)) is None:
            continue
        elif (is_a_switch or _may_be_bare(each)) and value.lower() in ("true", "false"):
            yield from flag * (value.lower() == "true")
        else:
            yield from [*flag, inputs.as_argument(name, value)]
