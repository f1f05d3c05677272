"""Design-time lineage: what the default branch of each configured repository defines.

These tables are read from the tree and the config alone, never from the catalog. So a dbt model's `target`,
and the names in its SQL, are dbt's own. The catalog matches them by `unique_id`, path, then name.
"""

from datetime import datetime
from typing import Annotated

from msgspec import Struct, json

from callisto_dagster.model.code import ConsumerSql, Kind
from callisto_dagster.model.graph import ConsumerKind
from callisto_dagster.model.tables.declare import Table
from callisto_dagster.model.tables.schema_history import TypedName


class CodeDefinitionRow(Struct, kw_only=True):
    """One model, script, migration, seed, source or Avro schema on a repository's default branch."""

    repository: Annotated[str, "The repository's name in the config."]
    id: Annotated[str, "What identifies the definition within the repository."]
    kind: Annotated[Kind, "script, migration, model, seed, source or avro."]
    name: Annotated[str, "Its name in the repository, such as a dbt model's."]
    file: Annotated[str, "The file that defines it, from the repository root."]
    line: Annotated[int, "Where it starts in that file."]
    dialect: Annotated[str, "The SQL dialect that it is read in."]
    target: Annotated[str | None, "The relation that a bare SELECT builds; other statements name their own."]
    default_db: Annotated[str | None, "The database of names that give none."]
    default_schema: Annotated[str | None, "The schema of names that give none."]
    unique_id: Annotated[str | None, "dbt's id, which run events carry too."]
    materialization: Annotated[str | None, "table, view, incremental, ephemeral, snapshot or a custom one."]
    sequence: Annotated[int | None, "A migration's place among the repository's migrations."]
    depends_on: Annotated[list[str], "The relations that it declares it reads, known even without `sql`."]
    columns: Annotated[list[TypedName], "A seed's columns, or the documented ones of a source or model."]
    owners: Annotated[list[str], "From the definition itself, else from CODEOWNERS."]
    sql: Annotated[str | None, "The rendered SQL of a full build; null for seeds, sources and Avro schemas."]
    opaque: Annotated[list[str], "Unknown macros, written as functions: edges through them are inferred."]
    problem: Annotated[str | None, "Why it could not be rendered."]
    places: Annotated[
        list[str] | None, "For DataFrame code, the file and line behind each line of `sql`."
    ] = None


class CodeExposureRow(Struct, kw_only=True):
    """A consumer outside the warehouse that a repository's default branch declares, such as a dashboard."""

    repository: Annotated[str, "The repository's name in the config."]
    id: Annotated[str, "What identifies the exposure within the repository."]
    name: Annotated[str, "Its name."]
    kind: Annotated[str, "dashboard, notebook, analysis, ml or application."]
    file: Annotated[str, "The file that declares it."]
    depends_on: Annotated[list[str], "The relations that it reads."]
    owners: Annotated[list[str], "Its owners."]
    url: Annotated[str | None, "Where it can be seen."]


class CodeConsumerRow(Struct, kw_only=True):
    """A consumer whose fields are read from code: a LookML view or dashboard, a workbook or a metric."""

    repository: Annotated[str, "The repository's name in the config, or the folder of workbooks."]
    id: Annotated[str, "What identifies the consumer there."]
    name: Annotated[str, "Its name."]
    other_names: Annotated[list[str], "What else query history or the registry may call it."]
    signatures: Annotated[list[str], "The columns of each query that it sends, to find those in history."]
    tool: Annotated[str, "Such as looker, tableau or dbt."]
    kind: Annotated[ConsumerKind, "Such as dashboard, lookml_view, workbook or metric."]
    file: Annotated[str, "The file that defines it."]
    line: Annotated[int, "Where it starts in that file."]
    connection: Annotated[str | None, "The tool's name for the warehouse that it reads."]
    namespace: Annotated[str | None, "That warehouse's namespace, if the config or the file states it."]
    dialect: Annotated[str, "The SQL dialect that it is read in."]
    is_dialect_stated: Annotated[bool, "If not, the dialect of the namespace that it reads is used."]
    default_db: Annotated[str | None, "The database of names that give none."]
    default_schema: Annotated[str | None, "The schema of names that give none."]
    depends_on: Annotated[list[str], "The relations that it reads."]
    owners: Annotated[list[str], "From the definition itself, else from CODEOWNERS."]
    url: Annotated[str | None, "Where it can be seen."]
    fields: Annotated[str, "Each field's name, place and SQL, as JSON."]
    problem: Annotated[str | None, "Why it could not be read."]

    @property
    def sql(self) -> ConsumerSql:
        return json.decode(self.fields, type=ConsumerSql)


class WorkbookRow(CodeConsumerRow, kw_only=True):
    """A Tableau workbook or data source in a folder that the config names, or that `ingest` was given."""

    is_configured: Annotated[bool, "The config names its folder, so it goes when its file does."]


class CodeBranchRow(Struct, kw_only=True):
    """The commit at which a repository was last read."""

    repository: Annotated[str, "The repository's name in the config."]
    branch: Annotated[str, "Its default branch."]
    commit: Annotated[str, "The commit that was read."]
    read_at: Annotated[datetime, "When that commit was first read."]


CODE_DEFINITIONS = Table("raw_code_definitions", CodeDefinitionRow, key=("repository", "id"), raw=True)
CODE_EXPOSURES = Table("raw_code_exposures", CodeExposureRow, key=("repository", "id"), raw=True)
CODE_CONSUMERS = Table("raw_code_consumers", CodeConsumerRow, key=("repository", "id"), raw=True)
WORKBOOKS = Table("raw_workbooks", WorkbookRow, key=("repository", "id"), raw=True)
CODE_BRANCHES = Table("raw_code_branches", CodeBranchRow, key=("repository",), raw=True)
