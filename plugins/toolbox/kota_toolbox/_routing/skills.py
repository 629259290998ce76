"""The list of the skills extension. A caller is shown the skills whose `SKILL.md` it may read.

It is not cached, since a client checks each file against the digest that the list gives.
"""

import asyncio
from collections.abc import Iterable

from kota_core import JSON, Call, Entry, KotaError
from kota_toolbox._routing.tasks import leading_on
from kota_toolbox._routing.uris import is_skill
from kota_toolbox._routing.workbench import Workbench
from kota_toolbox._upstream.persona import SKILLS
from kota_toolbox._upstream.relay import relay
from kota_toolbox._upstream.server import Server

_LIST_SECONDS = 10
_MOST_SKILLS = 5000


def extension(servers: Iterable[Server]) -> JSON:
    """What to advertise. The handshake waits for no server, so one that is not known yet may have skills."""
    offers = [each.offer for each in servers if each.offer.listing is None or each.offer.serves("skills/list")]
    if not offers:
        return {}
    return {SKILLS: {"directoryRead": True} if all(each.serves("resources/directory/read") for each in offers) else {}}


def servers_with_skills(workbench: Workbench, call: Call) -> list[Server]:
    offered = workbench.offered_to(call.caller)
    return [each for each in offered if workbench.is_open(each) and each.offer.serves("skills/list")]


def list_alone(workbench: Workbench, server: Server) -> Entry:
    async def list_skills(call: Call) -> JSON:
        page = await relay(await workbench.run_for(server, call), call, dict(call.params))
        if not isinstance(skills := page.get("skills"), list):
            return page
        readable = (each for each in filter(is_skill, skills) if workbench.entries.may_read(server, each["uri"], call))
        return {**page, "skills": list(readable)}

    return leading_on("skills", list_skills)


async def list_all(workbench: Workbench, call: Call) -> list[JSON]:
    """In the order of the config, which also says who keeps a URI that two have."""
    servers, listed = servers_with_skills(workbench, call), []
    fetched = await asyncio.gather(*(_fetch(workbench.host_of(each), each, call) for each in servers))
    for server, skills in zip(servers, fetched, strict=True):
        entries = workbench.host_of(server).entries
        for skill in skills:
            exposed = entries.uris.expose_skill(server, skill)
            if call.gateway.gate.permits(entries.resource(server, skill["uri"], {"uri": exposed["uri"]}), call.caller):
                listed.append(exposed)
    return listed


async def _fetch(workbench: Workbench, server: Server, call: Call) -> list[JSON]:
    """A server that fails or is late costs the list only its own skills."""
    skills: dict[str, JSON] = {}
    cursors: list[str] = []
    listing = call.nested("skills/list", {}, call.caller)
    try:
        async with asyncio.timeout(_LIST_SECONDS):
            while len(skills) < _MOST_SKILLS:
                params = {"cursor": cursors[-1]} if cursors else {}
                page = await relay(await workbench.run_for(server, call), listing, params)
                found = page["skills"] if isinstance(page.get("skills"), list) else []
                skills |= {each["uri"]: each for each in filter(is_skill, found)}
                if not isinstance(cursor := page.get("nextCursor"), str) or cursor in cursors:
                    break
                cursors.append(cursor)
    except (KotaError, TimeoutError) as error:
        server.log.write(f"Listing its skills failed: {str(error) or 'it timed out.'}")
    return list(skills.values())
