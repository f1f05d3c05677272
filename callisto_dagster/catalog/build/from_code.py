"""Design-time lineage: what each repository's default branch defines, matched to the jobs that run it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from callisto_dagster.catalog.build.draft import CatalogDraft, latest
from callisto_dagster.catalog.build.job_spec import JobDetails, JobSpec, JobSql
from callisto_dagster.catalog.build.schemas import Schema, SchemaField
from callisto_dagster.catalog.lineage.resolver import Resolver
from callisto_dagster.identity.job_matching import home_namespaces, jobs_by_code, jobs_by_output
from callisto_dagster.identity.naming import IN_CODE
from callisto_dagster.model.fingerprint import packed_digest
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.spelling import split_name
from callisto_dagster.model.tables.code import CodeBranchRow, CodeDefinitionRow, CodeExposureRow
from callisto_dagster.model.traversal import postorder

_BUILDERS = ("model", "script")


@dataclass(frozen=True)
class DesignTimeRows:
    definitions: Sequence[CodeDefinitionRow]
    exposures: Sequence[CodeExposureRow]
    branches: Sequence[CodeBranchRow]


def add_code(draft: CatalogDraft, code: DesignTimeRows, resolver: Resolver) -> dict[str, dict[str, Dataset]]:
    """Returns, by repository, the dataset behind each relation that its code names."""
    # Taken first, so that one repository's definitions are not matched to those of another.
    reported = dict(draft.jobs)
    running = {one.job: one for one in draft.specs if not one.ended_at and one.kind == "job"}
    names, definitions = {}, sorted(code.definitions, key=lambda one: one.id)
    for branch in code.branches:
        own = [one for one in definitions if one.repository == branch.repository]
        jobs = _matching_jobs(own, reported, branch.repository)
        names[branch.repository] = _Repository(draft, resolver, own, jobs, running).add()
        _mark_deleted(draft, running.values(), own, branch)
    return names


def _matching_jobs(
    definitions: Sequence[CodeDefinitionRow], reported: Mapping[Job, JobDetails], repository: str
) -> dict[str, Job]:
    """By definition id, the job that runs it, or else a job of its own."""
    # A local clone's name is only a label, so it cannot be compared with the repository that a job names.
    name = repository if "/" in repository else None
    by_id, by_file = jobs_by_code(reported.items(), (one.file for one in definitions), name)
    jobs = {}
    for one in definitions:
        scripts = [job for job in by_file.get(one.file, ()) if not reported[job].unique_id]
        found = by_id.get(one.unique_id or "", [])[-1:] or scripts
        jobs[one.id] = found[0] if len(found) == 1 else Job(repository, one.unique_id or _job_name(one))
    return jobs


def _job_name(definition: CodeDefinitionRow) -> str:
    """The writes of one DataFrame job share its name: its file, and the function if it starts in one."""
    file, *others = definition.id.split("::")
    return "::".join(filter(None, (file, others[0]))) if definition.places and others[1:] else definition.id


class _Repository:
    """Adds one repository's definitions to the draft. `jobs` is by definition id."""

    def __init__(
        self,
        draft: CatalogDraft,
        resolver: Resolver,
        definitions: Sequence[CodeDefinitionRow],
        jobs: Mapping[str, Job],
        running: Mapping[Job, JobSpec],
    ) -> None:
        self._draft, self._resolver, self._jobs, self._running = draft, resolver, jobs, running
        self._definitions = [one for one in definitions if one.kind not in ("avro", "migration")]
        self._ephemeral = {one.target: one for one in definitions if one.materialization == "ephemeral"}
        self._names: dict[str, Dataset] = {}
        for one in self._definitions:
            if one.target and (ran := running.get(jobs[one.id])) and ran.outputs:
                self._names[one.target] = ran.outputs[0]
        self._homes: dict[str, str] = {}

    def add(self) -> dict[str, Dataset]:
        lasting = [one for one in self._definitions if one.materialization != "ephemeral"]
        for one in lasting:
            if one.target and one.target not in self._names and one.kind != "script":
                self._names[one.target] = self._dataset(one.target, self._home(one))
        for one in lasting:
            if one.kind != "script" and one.target:
                self._describe(one, self._names[one.target])
            if one.kind in _BUILDERS:
                self._add_spec(one)
        return self._names

    def _home(self, definition: CodeDefinitionRow) -> str:
        """The namespace that the repository's tables are most likely in."""
        if (dialect := definition.dialect) not in self._homes:
            named = (name for one in self._definitions for name in (one.target, *one.depends_on) if name)
            known = (one.namespace for one in self._resolver.known)
            self._homes[dialect] = home_namespaces(
                (one.namespace for one in self._names.values()),
                (one.namespace for name in named for one in self._resolver.index.ending_in(name)),
                (namespace for namespace in known if self._draft.dialect(namespace) == dialect),
                [f"{IN_CODE}{definition.repository.lower()}"],
            )[0]
        return self._homes[dialect]

    def _dataset(self, name: str, namespace: str) -> Dataset:
        found = self._resolver.index.tables_called(name, namespace)
        return found[0] if len(found) == 1 else self._draft.identities.merged(Dataset(namespace, name))

    def _describe(self, definition: CodeDefinitionRow, dataset: Dataset) -> None:
        facts = self._draft.datasets[dataset]
        facts.in_code, facts.owners = True, facts.owners or tuple(definition.owners)
        if definition.columns and definition.kind != "model":
            fields = [SchemaField(column.name, column.type) for column in definition.columns]
            self._draft.schemas.offer(
                dataset, Schema(packed_digest(fields), "code", definition.kind == "seed", fields.copy)
            )

    def _add_spec(self, definition: CodeDefinitionRow) -> None:
        ran = self._running.get(self._jobs[definition.id])
        namespace = ran.sql.namespace if ran and ran.sql else self._home(definition)
        inlined, reads = self._inlined(definition)
        names = {name: self._names[name] for name in [*reads, definition.target] if name in self._names}
        outputs: tuple[Dataset, ...] = (names[definition.target],) if definition.target in names else ()
        if definition.kind == "script" and not outputs and definition.target:
            outputs = tuple(self._resolver.index.ending_in(definition.target, namespace)[:1])
        defaults = (definition.default_db, definition.default_schema)
        if ran and ran.sql and not any(defaults):
            defaults = (ran.sql.default_db, ran.sql.default_schema)
        text = definition.sql and "\n;\n".join([*inlined, definition.sql])
        declared = () if definition.kind == "script" and text else reads
        places = () if inlined else tuple(definition.places or ())
        spec = JobSpec(
            job=self._jobs[definition.id],
            kind="code",
            reason="declared in code",
            inputs=tuple(sorted({names.get(name) or self._dataset(name, namespace) for name in declared})),
            outputs=outputs,
            sql=JobSql(text, definition.dialect, namespace, *defaults, places) if text else None,
            names=names,
            evidence="inferred" if definition.opaque else "parsed",
            problem=definition.problem,
            in_code=True,
        )
        self._draft.specs.append(spec)
        facts = self._draft.jobs[spec.job]
        facts.owners = facts.owners or tuple(definition.owners)
        facts.unique_id = facts.unique_id or definition.unique_id
        facts.repository = facts.repository or definition.repository
        facts.code_path = facts.code_path or definition.file

    def _inlined(self, definition: CodeDefinitionRow) -> tuple[list[str], list[str]]:
        """SQL that creates its ephemeral models as temporary tables, and the real tables that all read."""
        ephemeral = self._ephemeral
        names = list(postorder(reversed(definition.depends_on), self._inlined_inputs))
        quote = "`" if definition.dialect in ("bigquery", "databricks", "spark") else '"'
        statements = [
            f"CREATE TEMPORARY TABLE {_in_sql(name, quote)} AS {ephemeral[name].sql}"
            for name in names
            if name in ephemeral and ephemeral[name].sql
        ]
        return statements, sorted(name for name in names if name not in ephemeral)

    def _inlined_inputs(self, name: str) -> Iterable[str]:
        return reversed(self._ephemeral[name].depends_on) if name in self._ephemeral else ()


def _in_sql(name: str, quote: str) -> str:
    parts = split_name(name)
    return ".".join(
        f"{quote}{text}{quote}" if quoted or not text.isidentifier() else text for text, quoted in parts
    )


def _mark_deleted(
    draft: CatalogDraft,
    running: Iterable[JobSpec],
    definitions: Sequence[CodeDefinitionRow],
    branch: CodeBranchRow,
) -> None:
    """A job is deleted if its dbt node or its SQL file is gone from the branch, and it has not run since.

    Its project or folder must still be there. Otherwise the code may just be somewhere that we do not read.
    """
    ids = {one.unique_id for one in definitions if one.unique_id and one.kind == "model"}
    projects = {unique_id.split(".")[1] for unique_id in ids}
    files = {PurePosixPath(one.file) for one in definitions}
    folders = {file.parent for file in files}
    for spec in running:
        facts = draft.jobs[spec.job]
        if facts.unique_id:
            kind, project, *_ = [*facts.unique_id.split("."), ""]
            missing = kind in ("model", "snapshot") and project in projects and facts.unique_id not in ids
        else:
            file = PurePosixPath(facts.code_path or "")
            ours = (facts.repository or "").lower() == branch.repository.lower() and file.suffix == ".sql"
            missing = ours and file.parent in folders and file not in files
        if missing and latest(spec.last_seen, branch.read_at) == branch.read_at:
            facts.deleted_at = branch.read_at


def merge_code_by_output(draft: CatalogDraft) -> None:
    """Gives a definition that matched no job by id or by file to the one job that writes the same tables."""
    if not any(spec.kind == "code" for spec, _ in draft.lineages):
        return
    running = [
        (spec.job, lineage.writes)
        for spec, lineage in draft.lineages
        if spec.kind == "job" and not (spec.in_code or spec.ended_at)
    ]
    writers, matched = jobs_by_output(running), dict(running)
    by_table = jobs_by_output((job, [table]) for job, writes in running for table in writes)
    for spec, lineage in draft.lineages:
        # A Python job has one definition for each table, so it need not write all that the job does.
        is_part = spec.sql is not None and bool(spec.sql.places)
        job = (by_table if is_part else writers).get(frozenset(lineage.writes))
        if job and spec.kind == "code" and spec.job not in matched:
            coded, facts = draft.jobs[spec.job], draft.jobs[job]
            facts.owners, facts.unique_id = facts.owners or coded.owners, facts.unique_id or coded.unique_id
            if not facts.code_path:
                facts.repository, facts.code_path = coded.repository, coded.code_path
            draft.dependencies.merged[spec.job].append((spec, lineage))
            spec.job = job
