"""Turns evaluated jobs into definitions, and says how much of each file they cover."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from callisto_dagster.model.code import ChosenDialect, Definition, KnownFile, ReadOptions, Rendering
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import last_part, respell
from callisto_dagster.readers.dataframe.jobs.comparison import doubtful_writes, failing_writes
from callisto_dagster.readers.dataframe.jobs.job import FrameJob, FrameSql
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Evaluated, Item, prerendered


class JobItems:
    def __init__(self, options: ReadOptions, dialects: Dialects) -> None:
        self._options, self._dialects = options, dialects

    def of(self, jobs: Sequence[FrameJob], edited: Sequence[FrameJob], sources: PythonSources) -> list[Item]:
        """`edited` are the base's versions of changed jobs. Of two items with one id, the later counts."""
        created = {sql.target for job in jobs for sql in job.sql if sql.created} if edited else set()
        built = {
            sql.target: sql for job in edited for sql in job.sql if sql.created and sql.target not in created
        }
        items = [self._item(job, _still_there(sql, built)) for job in jobs for sql in job.sql]
        for job, sql, rendering in (*doubtful_writes(edited, jobs, sources), *failing_writes(edited, jobs)):
            definition = self._item(job, sql).definition
            definition = structs.replace(definition, target=sql.target, fingerprint=repr_digest(rendering))
            items.append(Item(definition, prerendered(rendering)))
        return list({item.definition.id: item for item in items}.values())

    def _item(self, job: FrameJob, sql: FrameSql) -> Item:
        options, known = self._options, self._options.known_files.get(job.path, KnownFile())
        chosen = self._dialects.of(job.path)
        if chosen.dialect != sql.dialect or sql.states_dialect:
            chosen = ChosenDialect(sql.dialect, "sql")  # the library states it
        name = job.function or job.path.rpartition("/")[2].rpartition(".")[0]
        if sql.kind == "result" and sql.target != "0":
            name += f"_{int(sql.target) + 1}"
        definition = Definition(
            id=f"{job.path}::{job.function}::{sql.kind} {sql.target}",
            kind="test" if sql.kind == "check" else "script",
            name=name.replace(".", "_"),
            file=job.path,
            line=sql.place.line,
            fingerprint=repr_digest([variant.sql for variant in sql.variants]),
            dialect=sql.dialect,
            dialect_source=chosen.source,
            default_db=respell(options.default_db, sql.dialect) if options.default_db else known.default_db,
            default_schema=respell(options.default_schema, sql.dialect)
            if options.default_schema
            else known.default_schema,
            enabled_by="a parameter" if sql.kind == "check" and sql.is_conditional else None,
        )
        text = " ".join(variant.sql for variant in sql.variants)
        if sql.kind == "write" and "/" in sql.target:
            text += f' into "{last_part(sql.target)}"'
        return Item(definition, prerendered(Rendering(sql.variants, guessed_reads=sql.guessed_reads)), text)


def _still_there(sql: FrameSql, built: dict[str, FrameSql]) -> FrameSql:
    """A table that the base replaced on each run does not go when the head adds to it instead."""
    if sql.kind != "write" or sql.created or sql.target not in built:
        return sql
    opening = f"{built[sql.target].created}; "
    return replace(sql, variants=tuple(structs.replace(one, sql=opening + one.sql) for one in sql.variants))


def evaluated_files(jobs: Sequence[FrameJob]) -> dict[str, Evaluated]:
    """A file that a refused job reaches is left out, so that it counts as unread."""
    refused = {path for job in jobs if job.refusal for path in job.files}
    lines, users = defaultdict(set), defaultdict(list)
    for job in jobs:
        for place in job.covered:
            lines[place.file].add(place.line)
        for path in job.files - refused:
            users[path].append(job)
    return {
        path: Evaluated(frozenset(lines[path]), partial(_follows, using)) for path, using in users.items()
    }


def _follows(jobs: Sequence[FrameJob], table: str) -> bool:
    """False if these jobs may hand the table's name to code that is not followed."""
    if any(job.hands_on(table) for job in jobs):
        return False
    texts = (variant.sql for job in jobs for sql in job.sql for variant in sql.variants)
    return not any(job.calls_out for job in jobs) or any(table in text.lower() for text in texts)
