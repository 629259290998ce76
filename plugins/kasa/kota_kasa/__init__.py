"""TP-Link Kasa plugs and lights, on the local network. It uses python-kasa, which is under the GPL, version 3."""

from typing import Annotated

import attrs

import kota_core


@attrs.frozen(eq=False, repr=False, slots=False)
class _Settings:
    hosts: Annotated[tuple[str, ...], "The devices' addresses, each as HOST or HOST:PORT."] = ()
    broadcast: Annotated[str | None, "An address to look for devices at, such as 255.255.255.255."] = None
    username: Annotated[str | None, "The TP-Link account, which newer devices ask for."] = None
    password: Annotated[str | None, "Its password."] = None
    timeout: Annotated[float, "Seconds for a device to answer.", {"exclusiveMinimum": 0}] = 5


@kota_core.hookimpl
def kota_register(bundle: kota_core.Bundle) -> None:
    settings = bundle.settings(_Settings)
    bundle.reserve_for_owner()
    if not settings.hosts and not settings.broadcast:
        bundle.mark_unavailable(
            'Kasa has no devices yet. Under [kasa] in kota.toml, name them, as in hosts = ["192.168.1.20"], '
            'or set broadcast = "255.255.255.255" to look for them. Then restart.'
        )
        return
    from ._home import Home
    from ._network import Network

    network = Network(settings.hosts, settings.broadcast, settings.username, settings.password, settings.timeout)
    home = Home(network)
    bundle.add_tool(home.list_devices, read_only=True, open_world=False)
    for setter in (home.control_device, home.set_brightness, home.set_color, home.set_color_temp):
        bundle.add_tool(setter, destructive=False, idempotent=True, open_world=False)
