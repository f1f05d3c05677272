"""Adds an account's tasks, routines, streams, policies and semantic views as datasets and jobs."""

from collections import defaultdict
from collections.abc import Iterable

from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.job_spec import JobSpec, JobSql
from callisto_dagster.model.account_scripts import ATTACHMENT, MASKING_TAG, AccountScript
from callisto_dagster.model.graph import DatasetKind
from callisto_dagster.model.names import Job
from callisto_dagster.model.objects import plain_name
from callisto_dagster.model.tables.catalog import JobKind, TagRow
from callisto_dagster.model.tables.snowflake import GrantRow
from callisto_dagster.model.traversal import reachable

_DATASET_KINDS: dict[str, DatasetKind] = {
    "stream": "stream",
    "semantic view": "semantic_view",
    "alert": "alert",
    "search service": "search_service",
}
_JOB_KINDS: dict[str, JobKind] = {
    "stream": "view",
    "semantic view": "view",
    "alert": "consumer",
    "search service": "consumer",
}


def add_account_objects(draft: CatalogDraft, scripts: Iterable[AccountScript]) -> None:
    for script in scripts:
        dataset = script.dataset
        if script.kind == ATTACHMENT:
            if script.column and script.policy:
                policy = plain_name(script.policy)
                draft.tags.add(
                    TagRow(dataset.namespace, dataset.name, script.column, MASKING_TAG, policy, "snowflake")
                )
        # A pipe's job is made from its COPY statement, together with its loads.
        elif script.kind != "pipe":
            _add_object(draft, script)


def _add_object(draft: CatalogDraft, script: AccountScript) -> None:
    dataset, kind = script.dataset, _DATASET_KINDS.get(script.kind)
    job = Job(dataset.namespace, dataset.name)
    draft.jobs[job].integration = "snowflake"
    spec = JobSpec(job=job, kind=_JOB_KINDS.get(script.kind, "job"), reason=f"defined in the {script.kind}")
    facts = draft.datasets[dataset]
    facts.exists, facts.listed, facts.platform_owner = True, True, script.owner
    facts.kind, facts.tool = kind, "snowflake"
    facts.found_in.add("account")
    spec.outputs = (dataset,) if kind else ()
    if script.sql:
        spec.sql = JobSql(script.sql, "snowflake", dataset.namespace, script.database, script.schema)
    else:
        spec.problem = "Snowflake hides its definition from our role"
    draft.specs.append(spec)


class RoleHierarchy:
    """Which roles each role inherits from. Without GRANTS_TO_ROLES, only PUBLIC is known."""

    def __init__(self, grants: Iterable[GrantRow]) -> None:
        self._granted: dict[str, list[str]] = defaultdict(list)
        for grant in grants:
            self._granted[grant.grantee.lower()].append(grant.name.lower())

    def held_by(self, roles: Iterable[str]) -> set[str]:
        """In lower case: the roles, and all whose privileges come with them."""
        own = {"public", *(role.lower() for role in roles)}
        return own.union(reachable(sorted(own), lambda role: self._granted.get(role, ())))
