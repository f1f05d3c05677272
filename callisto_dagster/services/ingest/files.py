"""Loads files that the user names, then brings the derived tables up to date."""

from collections.abc import Sequence
from pathlib import Path

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tables.control import INGESTED_NAMESPACES, IngestedNamespaceRow
from callisto_dagster.services.derive.damage import refuse_lost
from callisto_dagster.services.derive.merged_batches import merging_batches
from callisto_dagster.services.derive.refresh import all_steps, snapshot_tables, take_snapshot
from callisto_dagster.services.derive.step import rare_collections, run_step, scrubbed_states
from callisto_dagster.services.workspace import Workspace

# For a --namespace that gives only the account's or the bucket's name.
_SCHEMES = {"snowflake": "snowflake://", "avro": "s3://"}


@rare_collections()
def ingest(
    workspace: Workspace, paths: Sequence[Path], kind: str = "events", namespace: str | None = None
) -> Outcome:
    loaders = {step.name: step.load for step in all_steps() if step.load}
    if kind not in loaders:
        raise InputError(
            f"there is no kind `{kind}`", next_step=f"Choose one of: {', '.join(sorted(loaders))}."
        )
    for path in paths:
        if not path.exists():
            raise InputError("no such file or folder", place=str(path), next_step=_about_missing(path))
    if namespace and "://" not in namespace and namespace != "file":
        namespace = _SCHEMES.get(kind, "") + namespace
    with workspace.writing(), merging_batches(workspace) as workspace:
        refuse_lost(workspace.store, scrubbed_states(workspace), snapshot_tables())
        outcome = loaders[kind](workspace, paths, namespace)
        if namespace:
            workspace.store.add(INGESTED_NAMESPACES, [IngestedNamespaceRow(scrub(namespace), kind)])
        for step in all_steps():
            if step.precedes_snapshot:
                done = run_step(workspace, step)
                outcome.notes.extend(done.problems + done.notes)
        take_snapshot(workspace)
    return outcome


def _about_missing(path: Path) -> str:
    if path.parts[0] == "s3:":
        return "To read from S3, list the URL in callisto.toml and run `callisto refresh`."
    return "Check the path."
