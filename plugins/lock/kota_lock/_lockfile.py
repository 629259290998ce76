"""The text of `kota.lock`. A project's may be a stranger's, so nothing in it is used unchecked."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cached_property, lru_cache

from attrs import asdict, field, frozen, validators

from kota_core import JSON, ConfigError, decode_json
from kota_lock._requests import Request

_FORMAT = 1
_MOST_NAMED = 8
_REQUIREMENT = re.compile(r"""\w[\w.-]*==[\w.!+]+( ; [\w .'"<>=!~*()-]+)?""", re.ASCII)
_SHA256 = re.compile(r"sha256:[0-9a-f]{64}")
_TEXT = validators.instance_of(str)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@frozen(kw_only=True)
class Locked:
    """One server's part."""

    kind: str = field(validator=validators.in_(("npm", "pypi", "docker")))
    package: str = field(validator=_TEXT)
    wanted: str = field(default="", validator=_TEXT)
    """What its entry asked for."""
    version: str = field(validator=validators.matches_re(r"\w[\w.!+@:-]*"))
    others: list[str] = field(factory=list, validator=validators.deep_iterable(_TEXT, validators.instance_of(list)))
    python: str = field(default="", validator=validators.matches_re(r"((>=)?3\.\d+)?"))
    program: str = field(default="", validator=validators.matches_re(r"(\w[\w.-]*)?"))
    tools: str = field(default="", validator=_TEXT)
    """The digest of their definitions. Empty if it could not be started."""
    packages: JSON = field(repr=False, validator=validators.instance_of(dict))
    """As npm has them; or each requirement with its hashes; or the image with its digest."""

    def __attrs_post_init__(self) -> None:
        for name, facts in self.packages.items():
            if not _is_hashed(self.kind, name, facts):
                raise ValueError(f"{name[:80]!a} has no hash")
        if not self._has_its_package():
            raise ValueError("its packages lack that version")

    def _has_its_package(self) -> bool:
        if self.kind == "docker":
            return self.version.endswith("@" + str(self.packages.get(self.package))[7:19])
        if self.kind == "npm":
            own = self.packages.get(f"node_modules/{self.package}", {})
            return bool(own.get("version") == self.version and not own.keys() & {"name", "resolved"})
        return f"{canonical(self.package)}=={self.version}" in (each.partition(" ")[0] for each in self.packages)

    @cached_property
    def identity(self) -> str:
        """The same for two that install the same."""
        return digest([self.kind, self.package, self.others, self.python, self.program, self.packages])[:16]

    @property
    def releases(self) -> set[str]:
        """Each package's name and version, with its address if that is no registry."""
        if self.kind != "npm":
            return {each.partition(" ")[0].replace("==", " ") for each in self.packages}
        return {
            f"{facts.get('name') or path.rpartition('node_modules/')[2]} {facts.get('version')}"
            + (f" from {facts['resolved']}" if "resolved" in facts else "")
            for path, facts in self.packages.items()
            if path
        }

    def answers(self, request: Request) -> bool:
        """Whether the entry still asks for this. During a switch, it may name the old version or the new."""
        is_same = (self.kind, self.package, self.others) == (request.kind, request.package, list(request.others))
        has_python = request.python == ("" if self.python.startswith(">") else self.python)
        versions = (self.wanted, self.version.partition("@")[0])
        return is_same and has_python and request.program in ("", self.program) and request.wanted in versions

    def as_json(self) -> JSON:
        return {key: value for key, value in asdict(self).items() if value}


def canonical(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package.partition("[")[0]).lower()


def _is_hashed(kind: str, name: str, facts: object) -> bool:
    if kind == "docker":
        return bool(_SHA256.fullmatch(str(facts)))
    if kind == "pypi":
        has_hashes = isinstance(facts, list) and bool(facts) and all(_SHA256.fullmatch(str(each)) for each in facts)
        return has_hashes and bool(_REQUIREMENT.fullmatch(name))
    if not isinstance(facts, dict) or facts.get("link") or ".." in re.split(r"[/\\]", name):
        return False
    is_a_commit = re.fullmatch(r"git\+\S+#[0-9a-f]{40}", str(facts.get("resolved")))
    is_fixed = facts.get("integrity") or facts.get("inBundle") or is_a_commit
    return not name or bool(name.startswith("node_modules/") and is_fixed)


@lru_cache(16)
def parse(text: str | None) -> Mapping[str, Locked]:
    """Raises a `ConfigError` that needs the file's name before it."""
    if text is None:
        return {}
    fix = "Restore it from git or a backup, or delete it and run `kota lock`."
    try:
        document = decode_json(text.encode())
        is_newer, servers = document["format"] > _FORMAT, dict(document["servers"])
    except (ValueError, KeyError, TypeError):
        problem = "has a merge conflict" if "\n=======" in text else "is not a lock that KOTA has written"
        raise ConfigError(f"{problem}. {fix}") from None
    if is_newer:
        raise ConfigError("comes from a newer release. Run `kota upgrade`.")
    locked = {}
    for name, facts in servers.items():
        try:
            locked[name] = Locked(**facts)
        except (ValueError, TypeError) as error:
            problem = str(error) if len(error.args) == 1 and isinstance(error, ValueError) else "it is damaged"
            raise ConfigError(f"servers.{name[:80]!a}: {problem}. {fix}") from None
    return locked


def text_of(servers: Mapping[str, Locked]) -> str:
    document = {"format": _FORMAT, "servers": {name: servers[name].as_json() for name in sorted(servers)}}
    return json.dumps(document, indent=2) + "\n"


def summary(old: str | None, new: str | None) -> list[str]:
    """How two locks differ, for someone who is to trust the second."""
    try:
        after = parse(new)
    except ConfigError as error:
        return [f"Fault: it {error}"]
    try:
        before = parse(old)
    except ConfigError:
        before = {}
    lines = [f"{name} is no longer locked, and would run any release." for name in before if name not in after]
    for name, now in after.items():
        if (was := before.get(name)) and was.identity == now.identity:
            lines += [f"{name}: the digest of its tools has changed."] * (was.tools != now.tools)
            continue
        version = f"{was.version} -> {now.version}" if was and was.version != now.version else now.version
        lines.append(f"{name}: {now.package} {version}, {len(now.releases)} packages in all")
        if was and (added := sorted(now.releases - was.releases)):
            more = f", and {len(added) - _MOST_NAMED} more" * (len(added) > _MOST_NAMED)
            lines.append(f"  New: {', '.join(added[:_MOST_NAMED])}{more}")
        elif was:
            lines.append("  No release is new, but hashes or other facts of them have changed.")
        lines += [f"  Not from a registry: {each}" for each in sorted(now.releases) if " from " in each]
    return lines or ["It installs the same as before."]
