"""The open sessions, as `kota status` shows them."""

import contextlib
from collections.abc import Iterable

from kota_core import JSON, Caller, Gateway, Session
from kota_toolbox._routing.benches import Benches
from kota_toolbox._upstream.sharing import instances_of

# Clients on HTTP often leave without ending theirs.
_MOST_SESSIONS = 500


def session_rows(gateway: Gateway, benches: Benches) -> list[JSON]:
    return [_row(session, benches) for session in list(gateway.process.sessions.values())[-_MOST_SESSIONS:]]


def _row(session: Session, benches: Benches) -> JSON:
    runs = []
    for connection in session.connections:
        if (bench := benches.of_connection(connection)) is None:
            continue
        for server in bench.offered_to(Caller(endpoint=connection.endpoint)):
            peers = [peer for run in benches.pool.runs_of(server) for peer in run.peers.values()]
            runs.append(
                {
                    "name": server.config.name,
                    "state": "running" if peers else server.state,
                    "instances": instances_of(server.config, bench.scope),
                    "pids": [pid for peer in peers if (pid := getattr(peer.link, "pid", None))],
                }
            )
    name = session.client_info.get("name")
    return {
        "id": session.id,
        "client": name[:200] if isinstance(name, str) else None,
        "folder": session.folder and str(session.folder),
        "started": session.started,
        "servers": sorted({run["name"] for run in runs}),
        "marks": sorted(session.marks),
        "runs": sorted(runs, key=lambda run: str(run["name"])),
        "pids": sorted(each.origin.pid for each in session.connections if each.origin.pid),
    }


def memory_of(pids: Iterable[int], children: dict[int, list[int]] | None) -> int:
    """The bytes of these processes, and with `children` of their descendants. Linux divides what processes share."""
    import psutil

    total, found = 0, list(dict.fromkeys(pids))
    for pid in found:
        found += [child for child in (children or {}).get(pid, ()) if child not in found]
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            total += process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return total


def children_by_parent() -> dict[int, list[int]]:
    import psutil

    children: dict[int, list[int]] = {}
    for process in psutil.process_iter(["ppid"]):
        children.setdefault(process.info["ppid"], []).append(process.pid)
    return children
