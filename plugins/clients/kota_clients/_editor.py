"""Adding, editing and removing servers for a page, which has no terminal to be asked at."""

from argparse import Namespace

from kota_clients._configured import Configured, configured_servers
from kota_clients._documents import edit_as_seen, read_document, table
from kota_clients._editing import check_is_no_loop, check_name, remove_from_home, what_it_lacks
from kota_clients._in_step import give_entries
from kota_clients._lock import exclusively
from kota_core import JSON, Gateway, KotaError
from kota_toolbox import Toolboxes


class ServerEditor:
    """For the hook `kota_server_editors`. Its methods block, and those that write give notes for the user."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._path = gateway.service(Toolboxes).config_path

    def entry(self, name: str) -> JSON:
        return self._named(read_document(self._path), name).entry

    def add(self, name: str, entry: JSON, *, to_clients: bool) -> list[str]:
        check_is_no_loop(name, entry)
        with exclusively(self._gateway):
            self.check_is_free(name, document := read_document(self._path))
            section = "servers" if table(document, "servers") else "mcpServers"
            edit_as_seen(self._path, {(section, name): entry}, document)
            asked = Namespace(client=["all"] * to_clients, json=True)
            has_clients = bool(give_entries(self._gateway, name, Namespace(client=None, json=True)))
            return what_it_lacks(self._gateway, entry) + (
                give_entries(self._gateway, name, asked) if has_clients else []
            )

    def check_is_free(self, name: str, document: JSON | None = None) -> None:
        check_name(name)
        document = read_document(self._path) if document is None else document
        if name in (*table(document, "toolboxes"), *(each.name for each in configured_servers(document))):
            raise KotaError(f"There is a server or toolbox named {name} already. Choose another name.")

    def replace(self, name: str, seen: JSON, entry: JSON) -> list[str]:
        check_is_no_loop(name, entry)
        with exclusively(self._gateway):
            if (server := self._named(document := read_document(self._path), name)).entry != seen:
                raise KotaError(f"{name} was edited meanwhile, so nothing was saved. Reload the page.")
            edit_as_seen(self._path, {server.place: entry}, document)
        return what_it_lacks(self._gateway, entry)

    def remove(self, name: str) -> list[str]:
        with exclusively(self._gateway):
            self.entry(name)  # by its full name only
            return list(remove_from_home(self._gateway, name, keep_entries=False)["notes"])

    def _named(self, document: JSON, name: str) -> Configured:
        if server := next((each for each in configured_servers(document) if each.name == name), None):
            return server
        raise KotaError(f"{self._path} has no server named {name[:200]}.")
