"""Small changes with their whole expected report, in `cases/*.yaml`.

A file's `base` is shared by its cases. A case may have:

    base, head   files to add or replace; null deletes one
    jobs         runs to ingest: name, sql, path, and inputs and outputs as {"namespace name": columns}
    snowflake    export files to ingest
    avro         files to ingest as s3://lake
    config       callisto.toml
    repository   the name of its entry there
    manifest     dbt's, compiled from the head
    impacts      every impact, as "effect table[.column] [evidence unless parsed] [:line]"
    first        the dataset that ranks first
    says         pieces of text that the report must hold; `never` those that it must not
"""

import json
import uuid
from pathlib import Path

import msgspec
import pytest
import yaml

from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.impact.scoring import Files

ACCOUNT = "snowflake://acme-prod"


def load_cases():
    for path in sorted((Path(__file__).parent / "cases").glob("*.yaml")):
        document = yaml.safe_load(path.read_text())
        for name, case in document.pop("cases").items():
            base = document.get("base", {}) | case.get("base", {})
            yield pytest.param(document | case | {"base": base}, id=f"{path.stem}: {name}")


def dataset(written, columns):
    namespace, _, name = written.rpartition(" ")
    fields = [{"name": column} for column in (columns or "").split()]
    return {
        "namespace": namespace or ACCOUNT,
        "name": name,
        "facets": {"schema": {"fields": fields}} if fields else {},
    }


def event(job):
    facets = {"sql": {"query": job["sql"]}} if "sql" in job else {}
    if "path" in job:
        facets["sourceCodeLocation"] = {
            "type": "git",
            "url": "https://example.com/acme/pipes",
            "path": job["path"],
        }
    ends = {side: [dataset(*item) for item in job.get(side, {}).items()] for side in ("inputs", "outputs")}
    for output in ends["outputs"] if "lineage" in job else ():
        source = {key: ends["inputs"][0][key] for key in ("namespace", "name")}
        fields = {to: {"inputFields": [source | {"field": name}]} for to, name in job["lineage"].items()}
        output["facets"]["columnLineage"] = {"fields": fields}
    return {
        "eventType": "COMPLETE",
        "eventTime": "2026-01-05T02:00:00Z",
        "producer": "https://example.com/scheduler",
        "run": {"runId": str(uuid.uuid5(uuid.NAMESPACE_URL, job["name"]))},
        "job": {"namespace": "etl", "name": job["name"], "facets": facets},
        **ends,
    }


def prepared(case):
    Path("callisto.toml").write_text(case.get("config", ""))
    workspace = open_workspace()
    for kind, namespace in (("avro", "s3://lake"), ("snowflake", ACCOUNT)):
        for name, text in case.get(kind, {}).items():
            Path(kind, name).parent.mkdir(parents=True, exist_ok=True)
            Path(kind, name).write_text(text)
        if kind in case:
            ingest(workspace, [Path(kind)], kind, namespace)
    if case.get("jobs"):
        Path("events.jsonl").write_text("\n".join(json.dumps(event(job)) for job in case["jobs"]))
        ingest(workspace, [Path("events.jsonl")])
    return workspace


def spelled(impact):
    name = ".".join(filter(None, [impact.dataset.name.rpartition(".")[2], impact.column]))
    line = f":{impact.line}" if impact.line and impact.effect == "fails" and not impact.column else ""
    return " ".join(filter(None, [impact.effect, name, impact.evidence.replace("parsed", ""), line]))


@pytest.mark.parametrize("case", list(load_cases()))
def test_case(case):
    base, head = Files(case["base"]), Files(case["base"] | case["head"])
    manifests = (json.dumps(case["manifest"]).encode(),) if "manifest" in case else ()
    proposal = Proposal(base=base, head=head, manifests=manifests, repository=case.get("repository"))
    report = review(prepared(case), proposal)
    text = comment(report) + msgspec.json.encode(report).decode()
    print(comment(report))
    assert sorted(map(spelled, report.impacts)) == sorted(case.get("impacts", []))
    assert report.verdict == case["verdict"]
    assert [piece for piece in case.get("says", []) if piece not in text] == []
    assert [piece for piece in case.get("never", []) if piece in text] == []
    assert "first" not in case or report.impacts[0].dataset.name == case["first"]
    assert all(impact.path[-1].node == impact.node for impact in report.impacts)
