"""Design-time lineage: what each repository's default branch defines, tied to the jobs that run it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from callisto_dagster.catalog.build.draft import CatalogDraft, latest
from callisto_dagster.catalog.build.job_spec import JobSpec, JobSql
from callisto_dagster.catalog.build.schemas import Schema, SchemaField
from callisto_dagster.catalog.lineage.resolver import Resolver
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


class _Runners:
    """Finds the job that runs a definition: by dbt's id, by its file, then by what it writes."""

    def __init__(self, estate: CatalogDraft) -> None:
        self._estate = estate
        self._by_id = {facts.unique_id: job for job, facts in estate.jobs.items() if facts.unique_id}
        self._by_file: dict[str, list[Job]] = defaultdict(list)
        for job, facts in estate.jobs.items():
            if facts.code_path and not facts.unique_id:
                self._by_file[facts.code_path.rpartition("/")[2]].append(job)
        self.activities: dict[Job, JobSpec] = {}
        self.writers: dict[Dataset, set[Job]] = defaultdict(set)
        for activity in estate.activities:
            if not activity.ended_at and activity.kind == "job":
                self.activities[activity.job] = activity
                for dataset in activity.outputs:
                    self.writers[dataset].add(activity.job)

    def of(self, definition: CodeDefinitionRow) -> Job | None:
        if definition.unique_id in self._by_id:
            return self._by_id[definition.unique_id]
        found = [
            job
            for job in self._by_file.get(definition.file.rpartition("/")[2], ())
            if f"/{self._estate.jobs[job].code_path}".endswith(f"/{definition.file}")
            and (self._estate.jobs[job].repository or definition.repository)
            .lower()
            .endswith(_label(definition))
        ]
        return found[0] if len(found) == 1 else None


def _label(definition: CodeDefinitionRow) -> str:
    """A local clone's name is only a label, so it says nothing about which repository a job names."""
    return definition.repository.lower() if "/" in definition.repository else ""


def add_code(estate: CatalogDraft, code: DesignTimeRows, resolver: Resolver) -> dict[str, dict[str, Dataset]]:
    """Returns, by repository, the dataset behind each relation that its code names."""
    runners, names = _Runners(estate), {}
    for branch in code.branches:
        own = [one for one in code.definitions if one.repository == branch.repository]
        repository = _Repository(estate, resolver, runners, sorted(own, key=lambda one: one.id))
        names[branch.repository] = repository.add()
        _mark_deleted(estate, runners, own, branch)
    return names


class _Repository:
    def __init__(
        self,
        estate: CatalogDraft,
        resolver: Resolver,
        runners: _Runners,
        definitions: Sequence[CodeDefinitionRow],
    ) -> None:
        self._estate, self._resolver, self._runners = estate, resolver, runners
        self._definitions = [one for one in definitions if one.kind not in ("avro", "migration")]
        self._ephemeral = {one.target: one for one in definitions if one.materialization == "ephemeral"}
        self._jobs = {one.id: runners.of(one) for one in self._definitions}
        self._names: dict[str, Dataset] = {}
        for one in self._definitions:
            if (
                one.target
                and (ran := runners.activities.get(self._jobs[one.id] or Job("", "")))
                and ran.outputs
            ):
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
                self._add_activity(one)
        return self._names

    def _home(self, definition: CodeDefinitionRow) -> str:
        """The namespace where the repository's tables are: that of most of those that are known."""
        if definition.dialect not in self._homes:
            known = Counter(dataset.namespace for dataset in self._names.values())
            named = (name for one in self._definitions for name in (one.target, *one.depends_on) if name)
            known = known or Counter(
                one.namespace for name in named for one in self._resolver.index.ending_in(name)
            )
            known = known or Counter(
                one.namespace
                for one in self._resolver.known
                if self._estate.dialect(one.namespace) == definition.dialect
            )
            fallback = f"{IN_CODE}{definition.repository.lower()}"
            self._homes[definition.dialect] = max(sorted(known), key=known.__getitem__, default=fallback)
        return self._homes[definition.dialect]

    def _dataset(self, name: str, namespace: str) -> Dataset:
        found = self._resolver.index.ending_in(name, namespace)
        return found[0] if len(found) == 1 else self._estate.identities.merged(Dataset(namespace, name))

    def _describe(self, definition: CodeDefinitionRow, dataset: Dataset) -> None:
        facts = self._estate.datasets[dataset]
        facts.in_code, facts.owners = True, facts.owners or tuple(definition.owners)
        if definition.columns and definition.kind != "model":
            fields = [SchemaField(column.name, column.type) for column in definition.columns]
            self._estate.schemas.offer(
                dataset, Schema(packed_digest(fields), "code", definition.kind == "seed", fields.copy)
            )

    def _add_activity(self, definition: CodeDefinitionRow) -> None:
        ran = self._runners.activities.get(self._jobs[definition.id] or Job("", ""))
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
        own = Job(definition.repository, definition.unique_id or definition.id)
        activity = JobSpec(
            job=self._jobs[definition.id] or own,
            kind="code",
            reason="declared in code",
            inputs=tuple(sorted({names.get(name) or self._dataset(name, namespace) for name in declared})),
            outputs=outputs,
            sql=JobSql(text, definition.dialect, namespace, *defaults) if text else None,
            names=names,
            evidence="inferred" if definition.opaque else "parsed",
            problem=definition.problem,
            in_code=True,
        )
        self._estate.activities.append(activity)
        facts = self._estate.jobs[activity.job]
        facts.owners = facts.owners or tuple(definition.owners)
        facts.unique_id = facts.unique_id or definition.unique_id
        facts.repository, facts.code_path = (
            facts.repository or definition.repository,
            facts.code_path or definition.file,
        )

    def _inlined(self, definition: CodeDefinitionRow) -> tuple[list[str], list[str]]:
        """Its ephemeral models as temporary tables, in order, and the lasting relations that are read."""
        ephemeral = self._ephemeral
        names = list(
            postorder(
                definition.depends_on[::-1],
                lambda name: ephemeral[name].depends_on[::-1] if name in ephemeral else (),
            )
        )
        quote = "`" if definition.dialect in ("bigquery", "databricks", "spark") else '"'
        statements = [
            f"CREATE TEMPORARY TABLE {_in_sql(name, quote)} AS {ephemeral[name].sql}"
            for name in names
            if name in ephemeral and ephemeral[name].sql
        ]
        return statements, sorted(name for name in names if name not in ephemeral)


def _in_sql(name: str, quote: str) -> str:
    parts = split_name(name)
    return ".".join(
        f"{quote}{text}{quote}" if quoted or not text.isidentifier() else text for text, quoted in parts
    )


def _mark_deleted(
    estate: CatalogDraft, runners: _Runners, definitions: Sequence[CodeDefinitionRow], branch: CodeBranchRow
) -> None:
    """A job is deleted if its dbt node or its SQL file is gone from the branch, and it has not run since.

    The project or the folder must still be there: otherwise it may only be one that is not read.
    """
    ids = {one.unique_id for one in definitions if one.unique_id and one.kind == "model"}
    projects = {unique_id.split(".")[1] for unique_id in ids}
    files = {PurePosixPath(one.file) for one in definitions}
    folders = {file.parent for file in files}
    for job, activity in runners.activities.items():
        facts = estate.jobs[job]
        if facts.unique_id:
            kind, project, *_ = [*facts.unique_id.split("."), ""]
            missing = kind in ("model", "snapshot") and project in projects and facts.unique_id not in ids
        else:
            file = PurePosixPath(facts.code_path or "")
            ours = (facts.repository or "").lower() == branch.repository.lower() and file.suffix == ".sql"
            missing = ours and file.parent in folders and file not in files
        if missing and latest(activity.last_seen, branch.read_at) == branch.read_at:
            facts.deleted_at = branch.read_at


def tie_by_output(estate: CatalogDraft) -> None:
    """Gives code that no job claims by id or file to the one job that writes the same tables."""
    writers: dict[frozenset[Dataset], set[Job]] = defaultdict(set)
    for activity, reading in estate.readings:
        if not (activity.in_code or activity.ended_at) and activity.kind == "job":
            writers[frozenset(reading.writes)].add(activity.job)
    running = set().union(*writers.values())
    for activity, reading in estate.readings:
        jobs = writers.get(frozenset(reading.writes), set())
        if activity.kind == "code" and activity.job not in running and reading.writes and len(jobs) == 1:
            (job,) = jobs
            coded, facts = estate.jobs[activity.job], estate.jobs[job]
            facts.owners, facts.unique_id = facts.owners or coded.owners, facts.unique_id or coded.unique_id
            if not facts.code_path:
                facts.repository, facts.code_path = coded.repository, coded.code_path
            activity.job = job
