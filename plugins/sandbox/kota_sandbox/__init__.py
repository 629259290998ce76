"""The `sandbox` key of a server's entry, on Anthropic's sandbox runtime."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from attrs import frozen

from kota_core import Bundle, Gateway, hookimpl
from kota_sandbox._sandbox import Sandbox

__all__: list[str] = []


@frozen
class SandboxSettings:
    default: Annotated[bool, 'Confine every program whose entry does not say "sandbox": false.'] = False
    engine: Annotated[str, "The sandbox runtime's program, by name or path."] = "srt"


@hookimpl
def kota_register(bundle: Bundle) -> None:
    settings = bundle.settings(SandboxSettings)
    bundle.provide(Sandbox, Sandbox(bundle.gateway, settings.engine, by_default=settings.default))


@hookimpl
def kota_server_keys(bundle: Bundle) -> list[Sandbox]:
    return [bundle.gateway.service(Sandbox)]


@hookimpl
def kota_confinements(bundle: Bundle) -> list[Callable[[Any], bool]]:
    return [bundle.gateway.service(Sandbox).confines]


@hookimpl
def kota_checks() -> list[Callable[[Gateway], Iterable[object]]]:
    from kota_sandbox._checks import check_reach

    return [check_reach]
