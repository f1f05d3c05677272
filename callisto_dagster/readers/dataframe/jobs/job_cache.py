"""Keeps each evaluated job for later reviews."""

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.readers.dataframe.jobs.job import FrameJob, read_job
from callisto_dagster.readers.dataframe.jobs.runs import Entry
from callisto_dagster.readers.dataframe.python.evaluator import JobEnvironment
from callisto_dagster.readers.dataframe.python.kept_results import KeptResult
from callisto_dagster.readers.dataframe.python.marks import Place


def cached_job(
    cache: Cache, environment: JobEnvironment, place: Place, function: str, entry: Entry
) -> FrameJob:
    """`entry` must follow from `place`, which is that of the function, or line 0 for a module."""
    sources, settings, path = environment.sources, repr(environment.settings), place.file
    start = cache_key("job", place, sources.tree.files[path], function, environment.dialect, settings)
    kept = KeptResult(cache, sources, start, FrameJob)
    if (job := kept.find()) is None:
        job = read_job(environment, path, function, entry)
        if not job.ran_out_of_stack:
            kept.keep(job, settings, *map(sources.text, job.files))
    return job
