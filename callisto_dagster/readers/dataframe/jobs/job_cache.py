"""Keeps each evaluated job under all that its evaluation asked about the tree.

What a job will ask is known only once it has been evaluated. So the cache also holds, for each entry point,
the lists of questions that were asked lately. The job is kept under one such list and its answers.
"""

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.readers.dataframe.jobs.job import FrameJob, read_job
from callisto_dagster.readers.dataframe.jobs.runs import Entry
from callisto_dagster.readers.dataframe.python.evaluator import JobEnvironment
from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.sources import SourceQuery

_MOST_LISTS = 4


def cached_job(
    cache: Cache, environment: JobEnvironment, place: Place, function: str, entry: Entry
) -> FrameJob:
    """`entry` must follow from `place`, which is that of the function, or line 0 for a module."""
    sources, settings, path = environment.sources, repr(environment.settings), place.file
    start = cache_key("job", place, sources.tree.files[path], function, environment.dialect, settings)

    def key_of(queries: list[SourceQuery]) -> bytes:
        return cache_key("job's result", start, queries, list(map(sources.answer, queries)))

    earlier = cache.get(start, list[list[SourceQuery]]) or []
    for queries in earlier:
        if job := cache.get(key_of(queries), FrameJob):
            return job
    sources.asked.clear()
    job = read_job(environment, path, function, entry)
    queries = sorted(sources.asked)
    if not job.ran_out_of_stack:
        cache.put(key_of(queries), job, settings, *map(sources.text, job.files))
        if queries not in earlier:
            cache.put(start, [queries, *earlier][:_MOST_LISTS])
    return job
