"""What the full gateway's instructions say of the servers.

Clients cut long instructions, or repeat them for each tool, so a server's own are given here only while they are short.
"""

from collections.abc import Iterable

from kota_core import Caller
from kota_toolbox._routing.workbench import Workbench
from kota_toolbox._upstream.server import Server

_NAMES_CHARACTERS = 400
_DESCRIPTION_CHARACTERS = 60
_SERVERS_OWN_CHARACTERS = 1000


def instructions(workbench: Workbench, caller: Caller) -> str:
    if not (servers := workbench.usable_servers(workbench.servers.values(), caller)):
        return ""
    in_view = set(workbench.gateway.gate.list_active_tools(caller))
    shown = [each for each in servers if any(tool.name in in_view for tool in workbench.tools[each.config.name])]
    if len(servers) == 1 and shown and not shown[0].config.prefix:
        return shown[0].instructions  # it stands for the whole gateway
    paragraphs = [f"Behind KOTA: {_names(workbench, servers)}."]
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


def _names(workbench: Workbench, servers: list[Server]) -> str:
    """With descriptions, if there is room for them."""
    about = {each.config.toolbox: workbench.config.toolboxes[each.config.toolbox].description for each in servers}
    short = {name: " ".join(text.split())[:_DESCRIPTION_CHARACTERS].rstrip(". ") for name, text in about.items()}
    described = ", ".join(f"{name} ({text})" if text else name for name, text in short.items())
    return described if len(described) <= _NAMES_CHARACTERS else _list(about)


def _list(names: Iterable[str]) -> str:
    distinct, kept, room = list(dict.fromkeys(names)), [], _NAMES_CHARACTERS
    for name in distinct:
        if (room := room - len(name) - 2) < 0:
            break
        kept.append(name)
    return ", ".join(kept) + (f" and {len(distinct) - len(kept)} more" if len(kept) < len(distinct) else "")
