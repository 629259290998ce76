"""For `kota doctor`: whether the clients that were pointed at KOTA can still start it."""

import shlex
import shutil
from collections.abc import Iterator

from kota_clients._catalog import known_clients, recorded_client
from kota_clients._clients import UNKNOWN
from kota_clients._configured import configured_servers
from kota_clients._documents import read_document
from kota_clients._entries import own_keys
from kota_clients._record import INSTALLS, SETUPS, Records
from kota_clients._setup.plan import Plan
from kota_clients._survey import survey
from kota_core import Gateway
from kota_projects import Projects
from kota_toolbox import Toolboxes


def check_clients(gateway: Gateway) -> Iterator[object]:
    from kota_doctor import Finding  # only the doctor calls this, so it need not be a dependency

    config = gateway.service(Toolboxes).config_path
    for ledger in (SETUPS, INSTALLS):
        for path, record in Records(gateway, ledger).all().items():
            client = recorded_client(known_clients(gateway.home), record["client"], path)
            if client is None:
                continue
            chosen = f"--file {shlex.quote(str(path))}" if client.key == UNKNOWN else f"--client {client.key}"
            again = f"Run `kota setup {chosen}`." if ledger == SETUPS else f"Run `kota install {client.key}`."
            subject = f"client {client.key}"
            ours = [found for found in survey(path, client, [], verbatim=True).found if found.is_kota]
            programs = [own_keys(found.entry).get("command") for found in ours]
            known = {server.name for server in configured_servers(read_document(config))}
            known |= gateway.service(Projects).server_names().keys()
            if missing := [each for each in programs if isinstance(each, str) and not shutil.which(each)]:
                yield Finding("error", subject, f"{path} starts {missing[0]}, which does not exist.", again)
            elif gone := [each.alone for each in ours if each.alone and each.alone not in known]:
                fix = f"Add it again, or run `kota setup {chosen} --undo`."
                yield Finding("error", subject, f"{path} starts {gone[0]}, which is not in {config}.", fix)
            elif ours:
                yield Finding("ok", subject, f"{path} starts KOTA.")
                for changed in Plan(gateway, [client]).outdated if client.key == "claude-code" else ():
                    yield Finding("warning", subject, f"{changed} has changed since setup copied it.", again)
            elif path == client.path:
                yield Finding("warning", subject, f"{path} no longer names KOTA.", again)
