"""Group commit for received events: those that arrive during one disk sync are written by the next."""

import asyncio
import logging
from collections.abc import Sequence

from callisto_dagster.model.errors import StoreError
from callisto_dagster.model.tables.events import EventRow
from callisto_dagster.services.ingest.receive import Checked, keep
from callisto_dagster.store.spool import Spool

RETRY_AFTER_SECONDS = 5

_MAX_QUEUED_BYTES = 256_000_000
_log = logging.getLogger(__name__)


class BehindError(Exception):
    """Nothing of this request was stored. The sender should retry later."""


class Intake:
    def __init__(self, spool: Spool, max_backlog_bytes: int) -> None:
        self._spool, self._max_backlog_bytes = spool, max_backlog_bytes
        self._queued: list[Checked] = []
        self._queued_bytes = 0
        self._senders: list[asyncio.Future[str | None]] = []
        self._writer: asyncio.Task[None] | None = None

    async def store(self, rows: Sequence[Checked]) -> None:
        """Returns once the rows are on disk."""
        if self._queued_bytes > _MAX_QUEUED_BYTES:
            raise BehindError("Events are arriving faster than the disk takes them.")
        self._queued += rows
        self._queued_bytes += sum(len(r.event_json if isinstance(r, EventRow) else r.content) for r in rows)
        done = asyncio.get_running_loop().create_future()
        self._senders.append(done)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_groups())
        if refusal := await done:
            raise BehindError(refusal)

    async def _write_groups(self) -> None:
        while self._senders:
            rows, senders = self._queued, self._senders
            self._queued, self._senders, self._queued_bytes = [], [], 0
            refusal: str | None = "The server failed while storing the events."
            try:
                refusal = await asyncio.to_thread(self._write, rows)
            finally:
                for sender in senders:
                    if not sender.done():
                        sender.set_result(refusal)

    def _write(self, rows: list[Checked]) -> str | None:
        try:
            if self._spool.holds_more_than(self._max_backlog_bytes):
                return "Too many events wait for a refresh. Check that the Dagster sensor or a schedule runs."
            keep(self._spool, rows)
        except StoreError as error:
            _log.error("Events cannot be stored: %s", error)
            return "The server cannot write to its disk."
        return None
