"""Every service bundle at once, in a real process."""

import subprocess
import sys
from types import SimpleNamespace

from support.processes import StdioClient

from kota_auth import CredentialStore
from kota_core import hookimpl

SERVICES = {"gmail", "calendar", "slack", "github", "spotify", "whoop", "stripe", "kraken", "rize", "kasa"}
LOCAL = {"toolkit", "memory", "daily", "context_snapshot", "kwc", "content_calendar", "workspace", "webhooks", "tasks"}
LOAD = """
import asyncio, sys, kota_core
async def main():
    async with kota_core.new_gateway(only=sys.argv[1:]):
        print(*sys.modules)
asyncio.run(main())
"""


def test_every_bundle_is_listed_and_a_service_without_credentials_costs_no_tool():
    with StdioClient() as client:
        bundles = {bundle["key"]: bundle for bundle in client.value("toolkit_list_bundles")["bundles"]}
        assert bundles.keys() >= SERVICES | LOCAL and all(bundles[key]["unavailable"] for key in SERVICES)
        assert not {name.partition("_")[0] for name in client.tools()} & SERVICES


def test_starting_them_imports_no_heavy_library():
    modules = set(subprocess.check_output([sys.executable, "-c", LOAD, *SERVICES], text=True).split())
    assert "kota_kasa" in modules and not modules & {"httpx2", "authlib", "kasa", "aiohttp", "kota_gmail._mailbox"}


def test_a_store_from_a_plugin_that_loads_later_is_read_before_the_first_list(kota):
    @hookimpl
    def kota_register(bundle):
        assert "rize" in bundle.gateway.bundles.settings_classes(), "rize has loaded already"
        bundle.provide(CredentialStore, {"service/rize": '{"api_key": "kept-elsewhere"}'})

    assert "rize_current_user" in kota("rize", plugins={"vault": SimpleNamespace(kota_register=kota_register)}).tools()
