"""A record is in the journal before its call is answered, and reaches the database with the next batch."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from kota_audit._journal import Journal
from kota_audit._masks import Masks
from kota_audit._store import AuditStore
from kota_core import Bundle, KotaError
from kota_storage import Row

log = logging.getLogger("kota")

MOST_UNWRITTEN = 10_000
# A transaction costs as much as a hundred records.
BATCH_SECONDS = 0.25
_RETRY_SECONDS = 0.5
_PRUNE_SECONDS = 3600


class Writer:
    def __init__(self, bundle: Bundle, store: AuditStore, journal: Journal, masks: Masks, retention: timedelta) -> None:
        self._bundle = bundle
        self._store = store
        self._journal = journal
        self._masks = masks
        self._retention = retention
        self._unwritten = 0
        self._has_failed = False
        self._in_memory: list[Row] = []
        """Those that the journal could not take."""
        self._writing = asyncio.Lock()
        self._waiting = asyncio.Event()
        self._closing = asyncio.Event()
        self._prune_at = 0.0
        self._has_old_values = True

    def check_room(self) -> None:
        if self._has_failed and self._unwritten >= MOST_UNWRITTEN:
            raise KotaError("Calls are refused while the audit record cannot be written. Check the database.")

    async def add(self, record: Row) -> None:
        if not self.put(record) and not self._has_failed:
            await asyncio.shield(self._write())

    def put(self, record: Row) -> bool:
        """False if it is only in memory."""
        self._unwritten += 1
        self._waiting.set()
        try:
            self._journal.append(record)
        except OSError:  # as in a home that is read-only, with the database elsewhere
            self._in_memory.append(record)
            return False
        return True

    async def flush(self) -> None:
        await asyncio.sleep(0)  # the calls that were just cancelled leave their records
        if self._unwritten:
            await self._write()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        writer = asyncio.create_task(self._keep_writing())
        try:
            yield
        finally:
            await asyncio.sleep(0)  # the calls that shutdown has cancelled leave their records
            self._closing.set()
            self._waiting.set()
            await writer
            if self._unwritten or self._journal.has_leftovers():
                await self._write()
            if self._in_memory:
                log.error("%d audit records could not be written, and are lost.", len(self._in_memory))

    async def _keep_writing(self) -> None:
        while await self._waiting.wait() and not self._closing.is_set():
            self._waiting.clear()
            if self._unwritten or self._has_failed or self._has_old_values:
                await self._write()
            if self._has_failed or self._has_old_values:
                self._waiting.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _RETRY_SECONDS if self._has_failed else BATCH_SECONDS)

    async def _write(self) -> None:
        async with self._writing:
            self._journal.close()
            count = self._unwritten
            try:
                await self._bundle.run(self._write_batch)
            except Exception as error:
                self._has_failed = True
                self._bundle.gateway.warn(f"The audit record cannot be written to the database, and waits. {error}")
                return
            self._has_failed = False
            self._unwritten -= count
            self._bundle.mark_configured()

    def _write_batch(self) -> None:
        if batch := list(self._in_memory):
            self._store.add(batch)
            del self._in_memory[: len(batch)]
        self._journal.settle()
        if self._retention and time.monotonic() >= self._prune_at:
            self._store.delete_before(datetime.now(UTC) - self._retention)
            self._prune_at = time.monotonic() + _PRUNE_SECONDS
        self._has_old_values = self._has_old_values and self._masks.mask_old_records(self._store)
