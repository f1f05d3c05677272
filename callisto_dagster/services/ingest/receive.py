"""Events that producers send to the server: checked at once, spooled, and moved into Delta by a refresh."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec
from xxhash import xxh3_64_hexdigest

from callisto_dagster.model.tables.events import KAFKA_OFFSETS, EventRow, RejectRow
from callisto_dagster.services.ingest.events import EventLoad
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.events.accept import accept, accept_all, accept_as_sent, reject
from callisto_dagster.sources.events.split import JsonItem, split_json
from callisto_dagster.store.spool import Spool

ORIGIN = "callisto serve"

Checked = EventRow | RejectRow


def check_body(body: bytes) -> list[Checked]:
    """Checks a request's body, which holds one event or an array of them."""
    now = datetime.now(UTC)
    if row := accept_as_sent(body, ORIGIN, now):
        return [row]
    try:
        parsed = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        # The file reader accepts nearly valid JSON, and explains what is wrong with the rest.
        return list(accept_all(split_json(io.BytesIO(body)), ORIGIN, now))
    return check_values(parsed if isinstance(parsed, list) else [parsed])


def check_values(values: Sequence[object]) -> list[Checked]:
    now = datetime.now(UTC)
    return [accept(JsonItem(None, value), ORIGIN, now) for value in values]


def keep(spool: Spool, rows: Sequence[Checked]) -> None:
    """Writes the rows to the spool, and returns once they are durable."""
    # In valid JSON a line feed is only ever white space, so each event can be put on one line.
    lines = [row.event_json.replace("\n", " ") for row in rows if isinstance(row, EventRow)]
    rejects = [row for row in rows if isinstance(row, RejectRow)]
    spool.put("\n".join(lines).encode(), msgspec.json.encode(rejects))


def arrivals(workspace: Workspace) -> str | None:
    """A hash that changes when more events wait in the spool or on Kafka. None if none wait."""
    newest, ends = Spool(workspace.store.folder).newest(), []
    if settings := workspace.config.events.kafka:
        from callisto_dagster.sources.events.kafka import open_topics

        with open_topics(settings, workspace.store.rows(KAFKA_OFFSETS)) as topics:
            ends = sorted(topics.ends.items())
    return xxh3_64_hexdigest(msgspec.json.encode([newest, ends])) if newest or ends else None


def drain(spool: Spool, load: EventLoad) -> None:
    """Stores the spooled events, then discards them. After a kill, storing them again is harmless."""
    newest, done = spool.newest() or 0, 0
    while done < newest and (group := spool.after(done)):
        load.add(split_json(io.BytesIO(group.events)), ORIGIN)
        # A server on an earlier release may have hidden fewer credentials, so rejects are scrubbed again.
        rejects = msgspec.json.decode(group.rejects, type=list[RejectRow])
        load.set_aside(
            [reject(one.origin, one.line, one.reason, one.content) if one.content else one for one in rejects]
        )
        done = group.id
    if done:
        load.flush()
        spool.discard_through(done)
