"""What the full gateway's instructions say of the servers.

Clients cut long instructions, or repeat them for each tool, so a server's own are given here only while they are short.
"""

import re
from collections.abc import Iterable
from itertools import islice

from kota_core import Caller
from kota_toolbox._routing.workbench import Workbench
from kota_toolbox._upstream.server import Server

_NAMES_CHARACTERS = 400
_PURPOSES_CHARACTERS = 600
_SHORTEST_PURPOSE, _LONGEST_PURPOSE = 24, 100
_SERVERS_OWN_CHARACTERS = 1000


def instructions(workbench: Workbench, caller: Caller) -> str:
    if not (servers := workbench.usable_servers(workbench.servers.values(), caller)):
        return ""
    in_view = set(workbench.gateway.gate.list_active_tools(caller))
    shown = [each for each in servers if any(tool.name in in_view for tool in workbench.tools[each.config.name])]
    if len(servers) == 1 and shown and not shown[0].config.prefix:
        return shown[0].instructions  # it stands for the whole gateway
    # Where no server's tools are listed, this is all that the model knows of them.
    room = _PURPOSES_CHARACTERS + (0 if shown else _SERVERS_OWN_CHARACTERS)
    paragraphs = [
        f"Behind KOTA: {_described(workbench, servers, caller, room)}.",
        *_namesakes(workbench, servers, caller),
    ]
    if workbench.config.proxy or not all(map(workbench.is_open, servers)):
        paragraphs.append("Toolboxes hold more tools: see workbench_list_toolboxes.")
    room, left_out = _SERVERS_OWN_CHARACTERS, []
    for server in (each for each in shown if each.instructions):
        prefix, text = server.config.prefix, server.instructions
        text = f"# {server.config.name} (its tools begin with {prefix})\n{text}" if prefix else text
        if len(text) <= room:
            paragraphs.append(text)
            room -= len(text)
        else:
            left_out.append(server.config.toolbox)
    if left_out:
        paragraphs.append(f"Before using these, get their instructions from workbench_open_toolbox: {_list(left_out)}.")
    return "\n\n".join(paragraphs)


def _described(workbench: Workbench, servers: list[Server], caller: Caller, room: int) -> str:
    """Each toolbox with what it is for, for as many as there is room."""
    boxes: dict[str, list[Server]] = {}
    for server in servers:
        boxes.setdefault(server.config.toolbox, []).append(server)
    share = min(_LONGEST_PURPOSE, max(_SHORTEST_PURPOSE, (room - sum(len(name) + 5 for name in boxes)) // len(boxes)))
    described = []
    for name, own in boxes.items():
        purpose = _beginning(_purpose(workbench, own, caller), share)
        described.append(f"{name} ({purpose})" if purpose else name)
        if (room := room - len(described[-1]) - 2) < 0:
            described.pop()
            break
    rest = list(boxes)[len(described) :]
    return ", ".join([*described, _list(rest)] if rest else described)


def _purpose(workbench: Workbench, servers: list[Server], caller: Caller) -> str:
    """What the config says, or else its tools' names. They are written as words, since a model cannot call them so."""
    configured = [each.config.options.get("description") for each in servers]
    if said := workbench.config.toolboxes[servers[0].config.toolbox].description or "; ".join(filter(None, configured)):
        return said
    known = (tool for server in servers for tool in workbench.tools.get(server.config.name, ()))
    usable = (tool for tool in known if tool.is_for("model") and workbench.gateway.gate.permits(tool, caller))
    own_name = re.compile(rf"^{re.escape(servers[0].config.server)} ", re.I)
    words = (re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", tool.own_name).strip().lower() for tool in usable)
    return ", ".join(own_name.sub("", each) for each in islice(words, _LONGEST_PURPOSE // 5))


def _beginning(text: str, most: int) -> str:
    if len(text := " ".join(text[: 4 * most].split()).rstrip(". ")) <= most:
        return text
    head = text[:most]
    return f"{head.rpartition(', ')[0] or head.rpartition(' ')[0] or head}…"


def _namesakes(workbench: Workbench, servers: list[Server], caller: Caller) -> list[str]:
    """Of a server and a bundle with one name, the tools differ by an underscore."""
    bundles = {tool.source for tool in workbench.gateway.tools(caller).values() if tool.original_name is None}
    return [
        f"{key}__* (two underscores) belongs to a server, and {key}_* to KOTA. They share no data."
        for server in servers
        if (key := server.config.prefix.removesuffix("__")) in bundles and key != server.config.prefix
    ]


def _list(names: Iterable[str]) -> str:
    distinct, kept, room = list(dict.fromkeys(names)), [], _NAMES_CHARACTERS
    for name in distinct:
        if (room := room - len(name) - 2) < 0:
            break
        kept.append(name)
    return ", ".join(kept) + (f" and {len(distinct) - len(kept)} more" if len(kept) < len(distinct) else "")
