"""The resident's part of `kota ui`: it serves the console for as long as that command's connection lasts."""

from kota_console._announcement import announce, console_url, folder_of, forget
from kota_core import JSON, Connection, Gateway, KotaError
from kota_serve import serve_pages
from kota_toolbox import Toolboxes

METHOD = "kota/console"


async def serve_console(gateway: Gateway, secret: str, connection: Connection, params: JSON) -> JSON:
    if type(port := params.get("port", 0)) is not int or not 0 <= port < 65536:
        raise KotaError("--port: expected a number from 0 to 65535.")
    gateway.service(Toolboxes).borrow_listings()
    url = await serve_pages(gateway, connection, port, lambda path: path.split("/")[1:2] in ([""], ["ui"]))
    # Its name sorts after that of any `kota serve`, and is the same under the next resident.
    announce(gateway, path := folder_of(gateway) / f"gateway-ui-{url.rpartition(':')[2]}.json", url, secret)
    connection.on_close(lambda: forget(path))
    return {"url": console_url(url)}
