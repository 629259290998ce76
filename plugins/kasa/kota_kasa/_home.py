"""The tools."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Literal

from kota_core import JSON, ToolError, did_you_mean

from ._network import Network

if TYPE_CHECKING:
    from kasa import Device, Light

DeviceId = Annotated[str, "Its id or name"]
Brightness = Annotated[int | None, {"minimum": 1, "maximum": 100}]


class Home:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._known: list[JSON] = []

    async def list_devices(self) -> JSON:
        """List the user's Kasa smart plugs, switches and lights, with their state."""
        hosts = await self._network.find_hosts()
        outcomes = await asyncio.gather(*map(self._look, hosts), return_exceptions=True)
        devices, unreachable = [], {}
        for host, outcome in zip(hosts, outcomes, strict=True):
            if isinstance(outcome, BaseException):
                unreachable[host] = self._explain(outcome)
            else:
                devices += outcome
        self._known = devices
        return {"devices": devices} | ({"unreachable": unreachable} if unreachable else {})

    async def control_device(self, device_id: DeviceId, action: Literal["on", "off"]) -> JSON:
        """Turn a Kasa plug, switch or light on or off."""
        return await self._change(device_id, lambda device: device.turn_on() if action == "on" else device.turn_off())

    async def set_brightness(
        self, device_id: DeviceId, brightness: Annotated[int, "Percent", {"minimum": 1, "maximum": 100}]
    ) -> JSON:
        """Dim or brighten a Kasa light."""
        return await self._change(device_id, lambda device: _light(device, "brightness").set_brightness(brightness))

    async def set_color(
        self,
        device_id: DeviceId,
        hue: Annotated[int, "0 red, 120 green, 240 blue", {"minimum": 0, "maximum": 360}],
        saturation: Annotated[int, {"minimum": 0, "maximum": 100}] = 100,
        brightness: Brightness = None,
    ) -> JSON:
        """Set the color of a Kasa light."""
        return await self._change(device_id, lambda device: _light(device, "hsv").set_hsv(hue, saturation, brightness))

    async def set_color_temp(
        self, device_id: DeviceId, kelvin: Annotated[int, "2700 is warm, 6500 cool"], brightness: Brightness = None
    ) -> JSON:
        """Set a Kasa light to a shade of white."""

        def change(device: "Device") -> Awaitable[object]:
            light = _light(device, "color_temp")
            bounds = light.get_feature("color_temp")
            if bounds and not bounds.minimum_value <= kelvin <= bounds.maximum_value:
                raise ToolError(f"kelvin: {device.alias} takes {bounds.minimum_value} to {bounds.maximum_value}.")
            return light.set_color_temp(kelvin, brightness=brightness)

        return await self._change(device_id, change)

    async def _look(self, host: str) -> list[JSON]:
        async with self._network.visit(host) as device:
            return [_describe(each, host) for each in (device, *device.children)]

    async def _change(self, wanted: str, change: Callable[["Device"], Awaitable[object]]) -> JSON:
        known = await self._find(wanted)
        try:
            async with self._network.visit(known["host"]) as parent:
                # Addresses move and names change: never switch whatever is there now.
                present = (each for each in (parent, *parent.children) if each.device_id == known["id"])
                if (device := next(present, None)) is None or not _matching([_describe(device, known["host"])], wanted):
                    raise ToolError(f"{wanted} has moved or been renamed. Look it up with kasa_list_devices.")
                await change(device)
                await parent.update()
                return _describe(device, known["host"])
        except ToolError:
            raise
        except Exception as error:
            self._known = []
            raise ToolError(f"{known['name']}: {self._explain(error)}") from None

    async def _find(self, wanted: str) -> JSON:
        listing = {} if _matching(self._known, wanted) else await self.list_devices()
        matches = _matching(self._known, wanted)
        if len(matches) > 1:
            ids = ", ".join(match["id"] for match in matches)
            raise ToolError(f"device_id: several devices answer to {wanted!r}. Give one of their ids: {ids}.")
        if not matches:
            hint = did_you_mean(wanted, [device["name"] for device in self._known]) or " See kasa_list_devices."
            silent = "".join(f" {host}: {cause}" for host, cause in listing.get("unreachable", {}).items())
            raise ToolError(f"device_id: no device answers to {wanted[:80]!r}.{hint}{silent}")
        return matches[0]

    def _explain(self, error: BaseException) -> str:
        from kasa import AuthenticationError

        if isinstance(error, AuthenticationError):
            return "It refused the account. Set username and password under [kasa] in kota.toml."
        if isinstance(error, TimeoutError):
            return f"No answer in {self._network.timeout:g} s. Check its power and its address."
        return f"It failed ({str(error)[:200] or type(error).__name__}). Check its power and its address."


def _matching(devices: list[JSON], wanted: str) -> list[JSON]:
    text = wanted.strip().casefold()
    return [device for device in devices if text in (device["id"].casefold(), device["name"].strip().casefold())]


def _light(device: "Device", feature: str) -> "Light":
    from kasa import Module

    light = device.modules.get(Module.Light)
    if light is None or not light.has_feature(feature):
        lacking = {"hsv": "color", "color_temp": "color temperature"}.get(feature, feature)
        raise ToolError(f"{device.alias} has no {lacking} to set. kasa_list_devices shows what each device has.")
    return light


def _describe(device: "Device", host: str) -> JSON:
    from kasa import Module

    shown: JSON = {"id": device.device_id, "name": device.alias or "", "model": device.model, "host": host}
    shown["on"] = device.is_on
    if light := device.modules.get(Module.Light):
        if light.has_feature("brightness"):
            shown["brightness"] = light.brightness
        if light.has_feature("color_temp"):
            shown["kelvin"] = light.color_temp or None  # 0 while it shows a color
        if light.has_feature("hsv"):
            shown |= {"hue": light.hsv.hue, "saturation": light.hsv.saturation}
    return shown
