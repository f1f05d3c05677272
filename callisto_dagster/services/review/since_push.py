"""Tells what a push has broken and mended.

A workflow has no store, so the comment itself keeps what fails, in an HTML comment at its end.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Report, SincePush
from callisto_dagster.model.secrets.addresses import without_addresses
from callisto_dagster.model.spelling import last_part
from callisto_dagster.render.blocks.findings import names_in

_NOTE = re.compile(r"<!-- callisto:failing ([A-Za-z0-9+/=]{1,20000}) -->\s*\Z")
# These keep the note within the room that the comment leaves for it.
_MOST_FAILURES = 50
_NAME_BYTES = 40


class _Failure(Struct, frozen=True, array_like=True):
    key: str
    name: str
    is_in_repository: bool


class _Failures(Struct, frozen=True, array_like=True):
    commit: Annotated[str, Meta(pattern="^[0-9a-f]{7,64}$")]
    had_lineage: bool
    # False if more may have failed than are listed.
    is_complete: bool
    failures: tuple[_Failure, ...]


class _Note(Struct, frozen=True, array_like=True):
    now: _Failures
    # Kept so that a second review of the same commit says the same.
    before: _Failures | None


def compared_with(earlier_comment: str, report: Report) -> tuple[Report, str]:
    """The report with its `since_push`, and the note to end its comment with."""
    now, earlier = _failures(report), _note_in(earlier_comment)
    before = None
    if earlier:
        before = earlier.before if earlier.now.commit == now.commit else earlier.now
    encoded = b64encode(msgspec.msgpack.encode(_Note(now, before))).decode()
    since = SincePush(before.commit, _broken(before, report), _mended(before, report)) if before else None
    return replace(report, since_push=since), f"<!-- callisto:failing {encoded} -->\n"


def commit_of(comment: str) -> str | None:
    """The commit that a comment judges."""
    note = _note_in(comment)
    return note.now.commit if note else None


def _note_in(comment: str) -> _Note | None:
    found = _NOTE.search(comment)
    try:
        return msgspec.msgpack.decode(b64decode(found[1]), type=_Note) if found else None
    except ValueError:  # Someone has edited it.
        return None


def _key(dataset: Dataset, file: str | None) -> str:
    """Leaves out the database and the schema, which a writer with no store may spell otherwise."""
    return digest(file or "", last_part(dataset.name) if file else dataset.name)[:8]


def _failing(report: Report) -> list[_Failure]:
    names = names_in(report)
    found = (one for one in report.impacts if one.effect == "fails" and not one.may_break)
    first = {one.dataset: one for one in reversed(list(found))}
    return [
        _Failure(_key(one.dataset, one.file), without_addresses(names.of(one.dataset)), bool(one.file))
        for one in reversed(first.values())
    ]


def _failures(report: Report) -> _Failures:
    assert report.head_commit
    failing = _failing(report)
    kept = tuple(replace(one, name=_end_of(one.name)) for one in failing[:_MOST_FAILURES])
    return _Failures(report.head_commit, _has_lineage(report), len(kept) == len(failing), kept)


def _end_of(name: str) -> str:
    end = name.encode(errors="replace")[-_NAME_BYTES:].decode(errors="ignore")
    return end if end == name else f"…{end}"


def _has_lineage(report: Report) -> bool:
    return report.lineage_age_seconds is not None


def _broken(before: _Failures, report: Report) -> tuple[str, ...]:
    """A review with no stored lineage could not have seen a failure outside the repository."""
    known = {one.key for one in before.failures}
    new = (one for one in _failing(report) if one.key not in known and before.is_complete)
    return _names(one for one in new if one.is_in_repository or before.had_lineage)


def _mended(before: _Failures, report: Report) -> tuple[str, ...]:
    """What no longer fails. It is not mended if it is only blocked, or can no longer be checked."""
    stuck = (one for one in report.impacts if one.effect in ("fails", "blocked"))
    still = {_key(one.dataset, one.file) for one in stuck}
    gone = [one for one in before.failures if one.key not in still]
    if report.unanalysed or (before.had_lineage and not _has_lineage(report)):
        updated = {_key(one.dataset, one.file) for one in report.fixed}
        return _names(one for one in gone if one.key in updated)
    return _names(gone)


def _names(failures: Iterable[_Failure]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.name for one in failures))
