"""What runs in every gateway. It loads the rest only in a home where a client has been set up."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator
from functools import cached_property
from typing import TYPE_CHECKING

from kota_core import JSON, Bundle, Call, ConfigError, Handler, Tool

if TYPE_CHECKING:
    from kota_clients._keeping_rules.keeper import Keeper


class Watch:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._record = str(bundle.gateway.home / "installs.json")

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

    async def intercept(self, call: Call, proceed: Handler) -> JSON:
        is_the_owners = call.from_client and call.caller.user is None
        if is_the_owners and isinstance(call.entry, Tool) and os.path.exists(self._record):
            await self._keeper.check(call, call.entry)
        return await proceed(call)
