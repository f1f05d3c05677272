"""What becomes of a table that the base's jobs write and the head's do not."""

from collections.abc import Iterator, Sequence

from callisto_dagster.model.code import Rendering, Unreadable
from callisto_dagster.readers.dataframe.job import REMEDY, Job, JobSql
from callisto_dagster.readers.dataframe.python.sources import Sources


def failing_writes(base: Sequence[Job], head: Sequence[Job]) -> Iterator[tuple[Job, JobSql, Rendering]]:
    """The writes of each job that now imports a name which its module no longer defines."""
    earlier = {(job.path, job.function): job for job in base}
    for job in (job for job in head if job.missing):
        old = earlier.get((job.path, job.function))
        for sql in old.sql if old and not old.missing else ():
            if sql.kind == "write" and sql.target:
                yield job, sql, Rendering(broken=job.missing)


def doubtful_writes(
    base: Sequence[Job], head: Sequence[Job], sources: Sources
) -> Iterator[tuple[Job, JobSql, Rendering]]:
    """The writes that may only have moved into code that is not followed. Any other lost write is deleted."""
    written = {sql.target for job in head for sql in job.sql if sql.kind == "write"}
    known = {call for job in base for call in job.calls}
    for old in (job for job in base if job.path in sources.tree.files):
        lost = [sql for sql in old.sql if sql.kind == "write" and sql.target and sql.target not in written]
        now = [job for job in head if job.path == old.path] if lost else []
        is_followed = now and all(job.calls <= known and not job.refusal for job in now)

        why = Unreadable(old.path, "it may still write this table, in a way that cannot be followed", REMEDY)
        yield from ((old, sql, Rendering(unreadable=why)) for sql in lost if not is_followed)
