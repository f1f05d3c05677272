"""The sample's OpenLineage events, in the shapes that each producer sends."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from callisto_dagster.model.names import Dataset
from callisto_dagster.sample import jobs
from callisto_dagster.sample.history import REPOSITORY
from callisto_dagster.sample.runs import SampleQuery, SampleRun, stable_id

Json = dict[str, Any]

_SPEC = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"
_PRODUCERS = {
    "airflow": "https://github.com/apache/airflow/tree/providers-openlineage/2.20.3",
    "spark": "https://github.com/OpenLineage/OpenLineage/tree/1.52.0/integration/spark",
    "sql": "https://github.com/OpenLineage/OpenLineage/tree/1.56.0/client/python",
    "tableau": "https://github.com/OpenLineage/OpenLineage/tree/1.56.0/client/python",
}
_DATASET_TYPES = {jobs.DASHBOARD: "DASHBOARD", jobs.CHURN_MODEL: "MODEL"}


@dataclass(frozen=True)
class _ReportedRun:
    """An OpenLineage run: a sample job's own, its parent DAG or Spark application, or one of its queries."""

    runner: str
    name: str
    id: str
    start: datetime
    end: datetime
    error: str | None = None
    job_facets: Json = field(default_factory=dict)
    run_facets: Json = field(default_factory=dict)
    inputs: list[Json] = field(default_factory=list)
    outputs: list[Json] = field(default_factory=list)

    @property
    def as_parent(self) -> Json:
        job = {"namespace": f"{self.runner}-prod", "name": self.name}
        return {"parent": {"job": job, "run": {"runId": self.id}}}


def write_events(folder: Path, runs: list[SampleRun]) -> None:
    """One JSON lines file per producer."""
    folder.mkdir()
    by_runner: dict[str, list[Json]] = defaultdict(list)
    for reported in _reported(runs):
        by_runner[reported.runner] += _events(reported)
    for runner, events in by_runner.items():
        lines = (json.dumps(event) + "\n" for event in sorted(events, key=lambda event: event["eventTime"]))
        (folder / f"{runner}.jsonl").write_text("".join(lines), encoding="utf-8")


def _reported(runs: list[SampleRun]) -> Iterator[_ReportedRun]:
    dag_runs: dict[tuple[str, int], list[SampleRun]] = defaultdict(list)
    for run in runs:
        if run.job.runner == "airflow":
            dag_runs[run.job.name.partition(".")[0], (run.start - runs[0].start).days].append(run)
        elif run.job.runner == "spark":
            application = _parent_run("spark", run.job.name, "APPLICATION", [run])
            action = f"{run.job.name}.save_into_data_source_command.{run.writes.name.replace('/', '_')}"
            yield from (application, _job_run(run, action, "SQL_JOB", application.as_parent))
        else:
            yield _job_run(run, run.job.name, "JOB", {})
    for (name, _), tasks in dag_runs.items():
        dag = _parent_run("airflow", name, "DAG", tasks)
        yield dag
        for run in tasks:
            task = _job_run(run, run.job.name, "TASK", dag.as_parent)
            yield from (
                task,
                *(_query_run(task, number, query) for number, query in enumerate(run.queries, 1)),
            )


def _parent_run(runner: str, name: str, kind: str, runs: list[SampleRun]) -> _ReportedRun:
    start, end = runs[0].start - timedelta(seconds=4), runs[-1].end + timedelta(seconds=2)
    error = next((run.error for run in runs if run.error), None)
    return _ReportedRun(runner, name, stable_id(name, start), start, end, error, _job_type(runner, kind))


def _job_run(run: SampleRun, name: str, kind: str, parent: Json) -> _ReportedRun:
    job, queries = run.job, run.queries
    job_facets = _job_type(job.runner, kind) | {"ownership": {"owners": [{"name": job.owner}]}}
    if run.sql:
        job_facets |= {"sql": {"query": run.sql}, "sourceCodeLocation": _location(run)}
    run_facets = parent | (_external_query(queries[0]) if len(queries) == 1 else {})
    output = _dataset(run.writes, job.runner)
    if job.writes.namespace == jobs.LAKE:
        statistics = {"rowCount": run.cost.rows, "size": run.cost.bytes_written}
        output["outputFacets"] = _facets({"outputStatistics": statistics}, job.runner)
    inputs = [_dataset(source, job.runner) for source in job.reads]
    return _ReportedRun(
        job.runner, name, run.id, run.start, run.end, run.error, job_facets, run_facets, inputs, [output]
    )


def _query_run(task: _ReportedRun, number: int, query: SampleQuery) -> _ReportedRun:
    job_facets = _job_type("snowflake", "QUERY") | {"sql": {"query": query.text}}
    name, run_facets = f"{task.name}.query.{number}", task.as_parent | _external_query(query)
    return _ReportedRun(
        task.runner, name, stable_id(query.id), query.start, query.end, None, job_facets, run_facets
    )


def _job_type(integration: str, kind: str) -> Json:
    return {"jobType": {"processingType": "BATCH", "integration": integration.upper(), "jobType": kind}}


def _external_query(query: SampleQuery) -> Json:
    return {"externalQuery": {"externalQueryId": query.id, "source": jobs.ACCOUNT}}


def _location(run: SampleRun) -> Json:
    url = f"https://github.com/{REPOSITORY}"
    location = {"type": "git", "url": url, "repoUrl": url, "version": run.commit.sha}
    # Airflow knows the commit, but not which file a task's SQL came from.
    path = {"path": run.job.file} if run.job.runner == "sql" else {}
    return location | path | ({"pullRequestNumber": str(run.pull_request)} if run.pull_request else {})


def _dataset(dataset: Dataset, runner: str) -> Json:
    facets: Json = {}
    if dataset in jobs.COLUMNS and runner != "sql":
        fields = [{"name": name, "type": kind} for name, kind in jobs.COLUMNS[dataset].items()]
        facets["schema"] = {"fields": fields}
    if dataset in _DATASET_TYPES:
        facets["datasetType"] = {"datasetType": _DATASET_TYPES[dataset]}
    return {"namespace": dataset.namespace, "name": dataset.name, "facets": _facets(facets, runner)}


def _facets(facets: Json, runner: str) -> Json:
    origin = {"_producer": _PRODUCERS[runner], "_schemaURL": f"{_SPEC}BaseFacet"}
    return {name: origin | facet for name, facet in facets.items()}


def _events(run: _ReportedRun) -> list[Json]:
    def event(kind: str, at: datetime, run_facets: Json, outputs: list[Json]) -> Json:
        return {
            "eventType": kind,
            "eventTime": at.isoformat(timespec="milliseconds"),
            "producer": _PRODUCERS[run.runner],
            "schemaURL": f"{_SPEC}RunEvent",
            "job": run.as_parent["parent"]["job"] | {"facets": _facets(run.job_facets, run.runner)},
            "run": {"runId": run.id, "facets": _facets(run_facets, run.runner)},
            "inputs": run.inputs,
            "outputs": outputs,
        }

    start = event("START", run.start, run.run_facets, run.outputs)
    if not run.error:
        return [start, event("COMPLETE", run.end, run.run_facets, run.outputs)]
    failure = {"errorMessage": {"message": run.error, "programmingLanguage": "python"}}
    return [start, event("FAIL", run.end, run.run_facets | failure, [])]
