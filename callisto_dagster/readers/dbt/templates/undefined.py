"""Macros and filters that a change starts to use, and that nothing defines."""

import re

from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.sandbox.messages import Failure, RenderResult
from callisto_dagster.readers.sandbox.templates import USE_MANIFEST

# The adapters whose macros were surveyed, and the first word of each name that they or dbt 1.11 define.
_SURVEYED = (
    "athena",
    "bigquery",
    "databricks",
    "duckdb",
    "postgres",
    "redshift",
    "snowflake",
    "spark",
    "trino",
)
_FIRST_WORDS = """
adapter add after alter any apply array assert backup batch before bigframes bigquery bool bq build cache
call can cast check clone cluster clustered collect column columns comment concat convert copy create
current databricks date dateadd datediff dates dbt ddl declare default delete describe diff dist dml drop
duckdb dynamic end enforced env equals escape except execute existing external fetch file flight format
formatted function generate get grant handle has hash hive iceberg in incremental information insert
interactive intersect is last length liquid list listagg load location log make materialized may merge
metric noop normalize on optimize optional options parse partition persist position post postgres predicate
process properties py qualify quote refresh register relation remove rename render replace reset resolve
restore right row run safe safely scalar set should show snapshot snowflake sort source spark split sql
stage statement store strategy streaming string submit support sync table tblproperties truncate try type
unique unset unsupported update use validate validation wrap write
""".split()  # noqa: SIM905
_UNKNOWN_FILTER = re.compile(r"No filter named '(\w+)'")


def newly_undefined(project: DbtProject, reply: RenderResult) -> Failure | None:
    """A name that the base uses too is defined somewhere that we cannot see."""
    earlier = project.earlier
    if earlier is None:
        return None
    failure = reply.failure
    if failure and (found := _UNKNOWN_FILTER.search(failure.reason)) and not earlier.symbols.uses(found[1]):
        reason = f"it uses the filter `{found[1]}`, which dbt does not have"
        return Failure(reason, "Fix the template.", failure.line, certain=True)
    for name in reply.opaque:
        # The macro of a package is called with the package's name.
        if "." not in name and not earlier.symbols.uses(name):
            reason = f"it calls the macro `{name}`, which the project does not define"
            if _may_be_defined_elsewhere(project, name):
                return Failure(reason, f"If dbt or its adapter does: {USE_MANIFEST}")
            return Failure(reason, "Define it, or fix the name.", certain=True)
    return None


def _may_be_defined_elsewhere(project: DbtProject, name: str) -> bool:
    return (
        "__" in name
        or name.strip("_").partition("_")[0].lower() in _FIRST_WORDS
        or project.target.values["type"] not in _SURVEYED
        or bool(project.scope.package_versions)
        or any(package.problems for package in project.packages.values())
        or ".gitmodules" in project.root.tree.files
    )
