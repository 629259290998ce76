"""Kinds of reference and server keys that another plugin adds."""

import asyncio
import json

from support.servers import scripted, write_config

from kota_core import hookimpl, new_gateway
from kota_toolbox import Toolboxes


class Shouting:
    kind, key = "loud", "greeting"

    def get(self, name):
        return name.upper()

    def apply(self, server, options):
        return {**options, "env": {**options["env"], "GREETING": f"{options['greeting']}, {server.name}"}}

    @hookimpl
    def kota_reference_kinds(self):
        return [self]

    @hookimpl
    def kota_server_keys(self):
        return [self]


def test_they_act_at_the_start_and_are_not_reported_as_unknown(kota_home):
    async def start():
        async with new_gateway(only=["toolbox", "stdio"], plugins={"shouting": Shouting()}) as gateway:
            return gateway.service(Toolboxes).read_config()[0], await gateway.call("up__facts")

    write_config(kota_home, {"up": scripted({"greeting": "${loud:hello}", "env": {"SLICE": "${word:0:2}"}})})
    server, result = asyncio.run(start())
    env = json.loads(result["content"][0]["text"])["env"]
    assert (env["GREETING"], env["SLICE"], server.options["greeting"]) == ("HELLO, up", "${word:0:2}", "${loud:hello}")
    assert [each.partition(":")[0] for each in server.ignored] == ["env.SLICE"]
