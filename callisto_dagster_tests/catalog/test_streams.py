"""A streaming job writes for as long as it runs."""

from callisto_dagster_tests.catalog.estates import at, run, table

KAFKA = "kafka://broker:9092"
STREAMING = {"processingType": "STREAMING", "integration": "FLINK", "jobType": "JOB"}


def stream(job, source, sink, *later, day=0, sql=None, job_type=STREAMING):
    """A START, then the later events as (type, day). Flink 2 leaves the datasets and facets out of those."""
    (start,) = run(
        job, [table(source, None, KAFKA)], [table(sink, None, KAFKA)], sql, day, None, jobType=job_type
    )
    bare = start | {"inputs": [], "outputs": [], "job": {"namespace": "jobs", "name": job}}
    return [start, *(bare | {"eventType": kind, "eventTime": at(when)} for kind, when in later)]


def test_a_stream_has_written_its_outputs(estate):
    estate.events(
        stream("a", "scans", "running", ("COMPLETE", 1)),
        stream("a", "scans", "running", ("RUNNING", 3), ("RUNNING", 40), day=2),
        stream("b", "scans", "cancelled", ("RUNNING", 1), ("ABORT", 5)),
        stream("c", "scans", "failed_late", ("RUNNING", 1), ("FAIL", 6)),
        stream("d", "scans", "failed_at_once", ("FAIL", 0.0001)),
        stream("e", "scans", "batch", ("RUNNING", 1), job_type=STREAMING | {"processingType": "BATCH"}),
    )
    written = {
        row.name: row.last_written_at and row.last_written_at.isoformat() for row in estate.catalog.datasets()
    }
    assert written == {"running": at(40), "cancelled": at(5), "failed_late": at(6)} | dict.fromkeys(
        ("scans", "failed_at_once", "batch")
    )
    assert estate.callisto("freshness", "running", "--format", "json").json["updated_at"][:10] == at(40)[:10]


def test_a_new_version_of_a_stream_replaces_the_old_while_it_runs(estate):
    estate.events(
        stream("a", "old", "sink", ("COMPLETE", 1), sql="insert into sink select id from old"),
        stream("a", "new", "sink", ("RUNNING", 3), day=2, sql="insert into sink select id from new"),
    )
    assert estate.lines("sink", "--upstream") == {"new > sink"}
