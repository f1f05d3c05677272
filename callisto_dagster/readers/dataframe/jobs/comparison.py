"""Finds the differences between two sides' jobs that no SQL shows, and the writes that a change loses."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

from msgspec.structs import replace

from callisto_dagster.model.code import Rendering, Skipped, Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.accounting import unmatched
from callisto_dagster.readers.dataframe.jobs.entry_points import functions_in
from callisto_dagster.readers.dataframe.jobs.job import FrameJob, FrameSql
from callisto_dagster.readers.dataframe.jobs.runs import Subject
from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.part import REVIEW_OR_EXCLUDE

_MOST_ORDERED = 300


def unread_differences(
    base: Sequence[FrameJob], head: Sequence[FrameJob], changed: Collection[str]
) -> list[Unreadable]:
    """Each is filed under a changed file, since only those are accounted for."""
    before, after = ([job for job in side if not job.files.isdisjoint(changed)] for side in (base, head))
    # A job may be reached by the change on one side only, as when it first imports a new module.
    keys = {(job.path, job.function) for job in (*before, *after)}
    before, after = ([job for job in side if (job.path, job.function) in keys] for side in (base, head))
    tables = set.intersection(*({sql.target for job in side for sql in job.sql} for side in (before, after)))
    pieces = [[one for job in side for one in _pieces(job, tables, changed)] for side in (before, after)]
    # If both sides are past a limit, the rules for unread Python judge an edit to what the job imports.
    refusals = Counter((job.path, job.function) for job in (*before, *after) if job.refusal)
    found = [
        Unreadable(_changed_file(job, changed), f"it {job.refusal}, so it is not read", REVIEW_OR_EXCLUDE)
        for job in (*after, *before)
        if job.refusal and (job.path in changed or refusals[job.path, job.function] == 1)
    ]
    found += unmatched(*pieces)
    earlier = {(job.path, job.function): job for job in before}
    for job in after:
        if (old := earlier.get((job.path, job.function))) and _is_reordered(old, job):
            reason = "it does things in another order, and what that does cannot be followed"
            found.append(Unreadable(_changed_file(job, changed), reason, REVIEW_OR_EXCLUDE))
    return list(dict.fromkeys(found))


def no_longer_called(
    base: Sequence[FrameJob], head: Sequence[FrameJob], sources: PythonSources, changed: Collection[str]
) -> Iterator[Unreadable]:
    """A function that nothing calls is read as a job, so losing its last call would change no SQL.

    `sources` are the base's.
    """
    starts = {(job.path, job.function) for job in base}
    for job in (job for job in head if job.function and (job.path, job.function) not in starts):
        if any(sql.kind == "write" for sql in job.sql):
            earlier = functions_in(sources.module(job.path))
            places = {Place(job.path, node.lineno) for name, node in earlier if name == job.function}
            for caller in (old for old in base if not old.called.isdisjoint(places)):
                reason = f"it no longer calls {code(job.function)}, which writes data"
                yield Unreadable(_changed_file(caller, changed), reason, "Check that something else runs it.")


def _changed_file(job: FrameJob, changed: Collection[str]) -> str:
    return job.path if job.path in changed else min(job.files.intersection(changed), default=job.path)


def _pieces(job: FrameJob, tables: set[str], changed: Collection[str]) -> Iterator[Skipped]:
    for piece in job.skipped:
        if piece.table is not None and piece.table not in tables:
            continue
        if piece.file in changed:
            yield piece
        else:
            what = f"{piece.what} in `{piece.file}`"
            yield replace(piece, what=what, file=_changed_file(job, changed), line=None)


def _is_reordered(old: FrameJob, new: FrameJob) -> bool:
    places = {subject: at for at, subject in enumerate(new.order)}
    kept = [subject for subject in old.order if subject in places and subject[0] in ("write", "effect")]
    if kept == sorted(kept, key=places.__getitem__):
        return False
    if len(kept) > _MOST_ORDERED:
        return True
    swapped = ((one, other) for one, other in combinations(kept, 2) if places[one] > places[other])
    return any(_depends(new, one, other) or _depends(new, other, one) for one, other in swapped)


def _depends(job: FrameJob, one: Subject, other: Subject) -> bool:
    """Two writes may change places, unless one reads the other's table."""
    if "effect" in (one[0], other[0]):
        return not any(subject[1] in job.unordered for subject in (one, other))
    texts = (variant.sql for sql in job.sql if (sql.kind, sql.target) == one for variant in sql.variants)
    return any(last_part(other[1]) in text.lower() for text in texts)


def failing_writes(
    base: Sequence[FrameJob], head: Sequence[FrameJob]
) -> Iterator[tuple[FrameJob, FrameSql, Rendering]]:
    """The writes of each job that now imports a name which its module no longer defines."""
    earlier = {(job.path, job.function): job for job in base}
    for job in (job for job in head if job.missing):
        old = earlier.get((job.path, job.function))
        for sql in old.sql if old and not old.missing else ():
            if sql.kind == "write" and sql.target:
                yield job, sql, Rendering(broken=job.missing)


def doubtful_writes(
    base: Sequence[FrameJob], head: Sequence[FrameJob], sources: PythonSources
) -> Iterator[tuple[FrameJob, FrameSql, Rendering]]:
    """The writes that may only have moved into code that is not followed. Any other lost write is deleted."""
    written = {sql.target for job in head for sql in job.sql if sql.kind == "write"}
    known = {call for job in base for call in job.calls}
    for old in (job for job in base if job.path in sources.tree.files):
        lost = [sql for sql in old.sql if sql.kind == "write" and sql.target and sql.target not in written]
        now = [job for job in head if job.path == old.path] if lost else []
        is_followed = now and all(job.calls <= known and not job.refusal for job in now)

        why = Unreadable(
            old.path, "it may still write this table, in a way that cannot be followed", REVIEW_OR_EXCLUDE
        )
        yield from ((old, sql, Rendering(unreadable=why)) for sql in lost if not is_followed)
