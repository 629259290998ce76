"""A session's marks: where they are kept besides the session itself, and when they are read and given."""

from collections.abc import Collection

from kota_core import Bundle, Call, Caller, Refusal, Session
from kota_rules._mark_files import MarkFile
from kota_rules._mark_table import MarkTable


class _Kept:
    """A session's state."""

    def __init__(self) -> None:
        self.has_looked = False
        self.file: MarkFile | None = None
        self.saved: set[str] = set()
        self.by_caller: dict[str, set[str]] = {}
        """For the gateway's own session, in which every caller's routes run."""


class Marks:
    def __init__(self, bundle: Bundle, table: MarkTable) -> None:
        self._bundle = bundle
        self._gateway = bundle.gateway
        self._table = table

    def of(self, session: Session | None, caller: Caller) -> Collection[str]:
        if session is None:
            return ()
        kept = self._kept(session)
        if kept.file:
            session.marks.update(kept.file.news())
        return session.marks.union(kept.by_caller.get(caller.identity, ())) if kept.by_caller else session.marks

    def is_by_caller(self, call: Call) -> bool:
        """Whether it comes over HTTP, and in no session of the protocol's."""
        origin = call.connection.origin
        if not call.session.connections:
            return self._gateway.process.address is not None
        return origin.client is not None and origin.pid is None

    async def fetch(self, call: Call) -> None:
        """Learn what other replicas, and gateways before this one, know of its caller."""
        stored = await self._bundle.run(self._table.visit, call.caller)
        if call.session.connections:
            call.session.marks |= stored
        else:
            call.session.state(_Kept).by_caller[call.caller.identity] = stored

    def has_all(self, call: Call, marks: set[str]) -> bool:
        return marks <= self._kept(call.session).saved

    async def give(self, call: Call, marks: set[str]) -> None:
        """Before the call runs, so that nothing of its answer can reach a session that does not bear them."""
        session, kept, is_by_caller = call.session, self._kept(call.session), self.is_by_caller(call)
        if is_by_caller and not session.connections:
            await self._bundle.run(self._table.add, call.caller, marks)
            kept.by_caller.setdefault(call.caller.identity, set()).update(marks)
            return
        if new := marks - session.marks:
            self._gateway.process.happened("marked", f"{', '.join(sorted(new))}, by {call.entry.name}", session)
        session.marks |= marks
        if is_by_caller:
            await self._bundle.run(self._table.add, call.caller, marks)
        elif kept.file:
            try:
                kept.file.add(marks)
            except OSError as error:
                problem = f"the session's marks cannot be saved in {self._gateway.home} ({error.strerror})"
                raise Refusal(f"{call.entry.name} was not run: {problem}.") from None
        kept.saved |= marks
        self._gateway.process.changed()

    def _kept(self, session: Session) -> _Kept:
        if not (kept := session.state(_Kept)).has_looked:
            kept.has_looked = True
            # Each `kota call --shared` is a session of its own, though one shell starts them all.
            if session.client_info.get("name") != "kota call":
                stubs = (each.origin.pid for each in session.connections if each.origin.pid)
                kept.file = next((MarkFile.of(self._gateway.home, pid, session) for pid in stubs), None)
        return kept
