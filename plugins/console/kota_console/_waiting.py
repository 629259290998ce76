"""The calls that wait for a yes, for the owner's page and for a user's. Each public method is an action."""

from collections.abc import Collection

from kota_approvals import WaitingCalls
from kota_console._rights import Rights
from kota_core import JSON, Bundle, Caller, KotaError


class Waiting:
    def __init__(self, bundle: Bundle, caller: Caller, lineage: Collection[int], rights: Rights) -> None:
        """`lineage` is that of the `kota ui` whose link has signed the page in."""
        self._run = bundle.run
        self._calls = bundle.gateway.service(WaitingCalls)
        self._caller = caller
        self._lineage = lineage
        self._rights = rights

    async def waiting_calls(self) -> JSON:
        calls = await self._run(self._calls.pending, self._caller)
        return {"calls": [{key: value for key, value in each.items() if key != "arguments"} for each in calls]}

    async def answer_call(self, id: str, allow: bool, for_session: bool, reason: str) -> JSON:
        if self._rights.why_not_approve:
            raise KotaError(self._rights.why_not_approve)
        return await self._run(
            self._calls.answer,
            id,
            allow=allow,
            by=self._caller.name,
            caller=self._caller,
            lineage=self._lineage,
            for_session=for_session,
            reason=reason,
        )
