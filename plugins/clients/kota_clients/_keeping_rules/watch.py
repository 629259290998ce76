"""What runs in every gateway. It loads the rest only in a home where a client has been set up."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator, Awaitable
from functools import cached_property
from typing import TYPE_CHECKING

from kota_core import JSON, Bundle, Call, ConfigError, Handler, Tool

if TYPE_CHECKING:
    from kota_clients._keeping_rules.keeper import Keeper


class Watch:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._record = bundle.gateway.home / "installs.json"
        bundle.watch(self._record, self._follow_record)
        self._follow_record()

    @cached_property
    def _keeper(self) -> "Keeper":
        from kota_clients._keeping_rules.keeper import Keeper

        return Keeper(self._bundle)

    @contextlib.asynccontextmanager
    async def noting_names(self) -> AsyncIterator[None]:
        """A user can write a rule for a name that they have only seen in a list."""
        try:
            if os.path.exists(self._record):
                self._keeper.names()
        except ConfigError as error:
            logging.getLogger("kota.clients").warning("%s", error)
        yield

    def intercept(self, call: Call, proceed: Handler) -> Awaitable[JSON]:
        if self._is_set_up and call.from_client and call.caller.user is None and isinstance(call.entry, Tool):
            return self._checked(call, call.entry, proceed)
        return proceed(call)

    async def _checked(self, call: Call, tool: Tool, proceed: Handler) -> JSON:
        await self._keeper.check(call, tool)
        return await proceed(call)

    def _follow_record(self) -> None:
        self._is_set_up = os.path.exists(self._record)
