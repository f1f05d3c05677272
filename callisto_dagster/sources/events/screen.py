"""Reads a file as a whole: one that holds no events is refused once, and none of it is stored."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from callisto_dagster.model.tables.events import EventRow, RejectRow
from callisto_dagster.sources.events.accept import accept, reject
from callisto_dagster.sources.events.bookmark import Bookmark
from callisto_dagster.sources.events.split import JsonItem

# Among a file's events, this many items that are nothing like one are listed, and the rest are counted.
MAX_OTHER_ITEMS = 1_000
REFUSED = "it holds no OpenLineage event, so none of it is stored."


def accept_all(
    items: Iterable[JsonItem], origin: str, received_at: datetime, bookmark: Bookmark | None = None
) -> Iterator[EventRow | RejectRow]:
    """The items of one file, message or request as rows, in their order."""
    bookmark = bookmark or Bookmark()
    waiting: list[RejectRow] = []
    has_events, others, first_unlisted = False, 0, None
    for item in items:
        row = accept(item, origin, received_at)
        if isinstance(row, RejectRow) and not row.content:
            others += 1
            if others <= MAX_OTHER_ITEMS:
                waiting.append(row)
            first_unlisted = row.line if others == MAX_OTHER_ITEMS + 1 else first_unlisted
            continue
        has_events = True
        yield from waiting
        waiting.clear()
        yield row
    if not (has_events or bookmark.skipped_lines):
        # So a file has a bookmark only if there are events before it.
        bookmark.reset()
        yield from map(refusal, waiting[:1])
        return
    yield from waiting
    if (unlisted := others - MAX_OTHER_ITEMS) > 0:
        reason = f"from here on, {unlisted:,} more items are not events. Check what wrote them"
        yield reject(origin, first_unlisted, reason, "")


def refusal(first: RejectRow) -> RejectRow:
    """The one reject that stands for a whole file, given the first thing that is wrong in it."""
    where = f"Line {first.line}: " if first.line else ""
    return reject(first.origin, None, f"{REFUSED} {where}{first.reason}", "")
