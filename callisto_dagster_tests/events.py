"""Small OpenLineage events of our own."""

import json


def event(
    kind="COMPLETE", at="2026-01-05T10:00:00Z", job="load", run="r1", run_facets=None, job_facets=None, **more
):
    return {
        "eventType": kind,
        "eventTime": at,
        "run": {"runId": run, "facets": run_facets or {}},
        "job": {"namespace": "etl", "name": job, "facets": job_facets or {}},
        **more,
    }


def dataset(name, namespace="postgres://db:5432", **facets):
    return {"namespace": namespace, "name": name, **facets}


def write_lines(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(one) + "\n" for one in events))
    return path
