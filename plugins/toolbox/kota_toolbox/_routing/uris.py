"""Resource URIs across servers.

A URI stays as it is for the server that owns it, so results and apps that mention it keep working. For any other
server that has the same URI, it is qualified: `demo://a/1` becomes `demo://kota-SERVER/demo://a/1`.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeGuard

from kota_core import JSON
from kota_toolbox._names import slug
from kota_toolbox._upstream.server import Server

_MOST_LINKS = 10_000
_LONGEST_URI = 4096
_QUALIFIED = re.compile(r"[\w+.-]+://kota-([a-z0-9-]+)/(.*)", re.S)
_APP_KEYS = ("ui/resourceUri", "openai/outputTemplate")


class Uris:
    """The owner of a URI is the first server to list it, have a template for it, link to it, or have it in a skill."""

    def __init__(self) -> None:
        self._by_slug: dict[str, Server] = {}
        self._listed: dict[str, Server] = {}
        self._template_heads: dict[str, Server] = {}
        self._linked: dict[str, Server] = {}
        self._skills: dict[str, Server] = {}
        """By a skill's folder, all of which is one server's."""
        self._shown = self._listed, self._template_heads

    def survey(self, servers: Iterable[Server]) -> None:
        self._by_slug = {slug(server.config.name): server for server in servers}
        by_name = {server.config.name: server for server in self._by_slug.values()}
        uris = {
            each: [item["uri"] for item in each.offer.items("resources")] + app_uris(each) for each in by_name.values()
        }
        heads = {each: [_head(item["uriTemplate"]) for item in each.offer.items("resourceTemplates")] for each in uris}
        self._listed = _owners(uris, self._shown[0])
        self._template_heads = dict(sorted(_owners(heads, self._shown[1]).items(), key=lambda pair: -len(pair[0])))
        self._linked, self._skills = (
            {uri: by_name[server.config.name] for uri, server in claims.items() if server.config.name in by_name}
            for claims in (self._linked, self._skills)
        )

    def shown(self) -> None:
        """Clients may now hold these URIs, so a server that turns up later cannot take them over."""
        self._shown = self._listed, self._template_heads

    def expose(self, server: Server, uri: str) -> str:
        """What clients call this server's URI."""
        owner = self.owner(uri)
        if owner is None and len(uri) < _LONGEST_URI:
            if len(self._linked) >= _MOST_LINKS:
                del self._linked[next(iter(self._linked))]
            self._linked[uri] = server
        return uri if owner in (None, server) else _qualified(server, uri)

    def expose_skill(self, server: Server, skill: JSON) -> JSON:
        """Its files must stay in its folder, so all are qualified if any is another server's."""
        files = skill["resources"] if isinstance(skill.get("resources"), list) else []
        uris = [skill["uri"], *(each["uri"] for each in files)]
        if all(self.owner(uri) in (None, server) for uri in uris) and len(self._skills) < _MOST_LINKS:
            if not (folder := skill["uri"].rpartition("/")[0]).endswith("/"):  # a whole scheme is no skill's
                self._skills.setdefault(folder, server)
            return skill
        renamed = {"resources": [{**each, "uri": _qualified(server, each["uri"])} for each in files]} if files else {}
        return {**skill, "uri": _qualified(server, skill["uri"]), **renamed}

    def expose_in(self, server: Server, uri: str, own_folder: str, folder: str) -> str:
        """For a child of a directory that a client knows as `folder`."""
        return self.expose(server, uri) if folder == own_folder else _qualified(server, uri)

    def name_of(self, server: Server, uri: str) -> str:
        """The same for a URI that a client has typed, which gives the server no claim to it."""
        return uri if self.owner(uri) in (None, server) else _qualified(server, uri)

    def expose_template(self, server: Server, template: str) -> str:
        return template if self._template_heads.get(_head(template)) is server else _qualified(server, template)

    def route(self, uri: str) -> tuple[Server, str] | None:
        """The server behind a client's URI, and its own name for it."""
        if (qualified := _QUALIFIED.fullmatch(uri)) and qualified[1] in self._by_slug:
            server, own = self._by_slug[qualified[1]], qualified[2]
            # Only as KOTA writes it: a free choice of scheme would fit any glob of a caller's scope.
            if uri == _qualified(server, own):
                return server, own
        return (owner, uri) if (owner := self.owner(uri)) else None

    def expose_in_result(self, server: Server, result: JSON) -> None:
        """Change, in place, the URIs in a result's links and embedded resources."""
        blocks = result.get("content")
        if blocks is None:
            blocks = [message.get("content") for message in _objects(result.get("messages"))]
        for block in blocks if type(blocks) is list else ():
            if type(block) is dict and (kind := block.get("type")) != "text":
                holder = block if kind == "resource_link" else block.get("resource")
                if isinstance(holder, dict) and isinstance(holder.get("uri"), str):
                    holder["uri"] = self.expose(server, holder["uri"])

    def expose_in_contents(self, server: Server, result: JSON, own: str, asked: str) -> None:
        for contents in _objects(result.get("contents")):
            if isinstance(uri := contents.get("uri"), str):
                contents["uri"] = asked if uri == own else self.expose(server, uri)

    def owner(self, uri: str) -> Server | None:
        by_template = (server for head, server in self._template_heads.items() if uri.startswith(head))
        return self._linked.get(uri) or self._listed.get(uri) or next(by_template, None) or self._skill_owner(uri)

    def _skill_owner(self, uri: str) -> Server | None:
        folder = uri[:_LONGEST_URI] if self._skills else ""
        while folder and folder not in self._skills:
            folder = folder.rpartition("/")[0]
        return self._skills.get(folder)


class UsersUris(Uris):
    """Those of one user's own servers. A server that all share keeps what it has, under the names that all know."""

    def __init__(self, common: Uris) -> None:
        super().__init__()
        self._common = common

    def route(self, uri: str) -> tuple[Server, str] | None:
        found = self._common.route(uri)
        return found if found and not found[0].config.is_personal else super().route(uri)

    def expose_template(self, server: Server, template: str) -> str:
        is_taken = self._shared_owner(_head(template)) is not None
        return _qualified(server, template) if is_taken else super().expose_template(server, template)

    def owner(self, uri: str) -> Server | None:
        return self._shared_owner(uri) or super().owner(uri)

    def _shared_owner(self, uri: str) -> Server | None:
        owner = self._common.owner(uri)
        return None if owner is None or owner.config.is_personal else owner


def _owners(claims: dict[Server, list[str]], shown: dict[str, Server]) -> dict[str, Server]:
    """First a server with an empty prefix, which must keep its URIs; then the owner so far; then the config's order."""
    best: dict[str, tuple[tuple[bool, bool], Server]] = {}
    for server, uris in claims.items():
        for uri in uris:
            rank = not server.config.prefix, uri in shown and shown[uri].config.name == server.config.name
            if uri not in best or rank > best[uri][0]:
                best[uri] = rank, server
    # A reconfigured server keeps what it had until it is known again.
    unknown = {server.config.name: server for server in claims if server.offer.listing is None}
    kept = {uri: unknown[owner.config.name] for uri, owner in shown.items() if owner.config.name in unknown}
    return {uri: server for uri, (_, server) in best.items()} | kept


def is_skill(skill: Any) -> TypeGuard[JSON]:
    files = skill.get("resources") if isinstance(skill, dict) else None
    parts = [skill, *files] if isinstance(files, list) else [skill]
    return all(isinstance(each, dict) and isinstance(each.get("uri"), str) for each in parts)


def app_uris(server: Server) -> list[str]:
    """The `ui://` resources that its tools point to. A server need not list them."""
    found: list[str] = []

    def collect(uri: str) -> str:
        found.append(uri)
        return uri

    for tool in server.offer.items("tools"):
        with_app_uris(tool, collect)
    return found


def with_app_uris(tool: JSON, change: Callable[[str], str]) -> JSON:
    if not (meta := tool.get("_meta")):
        return tool
    meta = {key: change(value) if key in _APP_KEYS and isinstance(value, str) else value for key, value in meta.items()}
    if isinstance(app := meta.get("ui"), dict) and isinstance(app.get("resourceUri"), str):
        meta["ui"] = {**app, "resourceUri": change(app["resourceUri"])}
    return {**tool, "_meta": meta}


def _qualified(server: Server, uri: str) -> str:
    if not server.config.prefix:
        return uri
    scheme = re.match(r"[A-Za-z][\w+.-]*(?=:)", uri)
    # The scheme stays, since hosts know an app by it; but a web scheme would make a client fetch the made-up host.
    kept = scheme[0] if scheme and scheme[0].lower() not in ("http", "https") else "kota"
    return f"{kept}://kota-{slug(server.config.name)}/{uri}"


def _head(template: str) -> str:
    return template.partition("{")[0]


def _objects(items: Any) -> list[JSON]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
