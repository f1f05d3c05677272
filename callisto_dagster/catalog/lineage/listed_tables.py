"""Binds in one pass a statement that names only its run's own datasets, and names them in full.

Other SQL takes two: one to find its tables, whose names are resolved together, and one to bind it.
"""

from collections.abc import Callable

from callisto_dagster.catalog.build.job_spec import JobSpec, JobSql
from callisto_dagster.catalog.lineage.lookups import Lookups
from callisto_dagster.model.names import Dataset
from callisto_dagster.sql import Bound, Relation, Script, Tables, bind


class _NotListedError(Exception):
    pass


def bind_listed(
    script: Script,
    spec: JobSpec,
    sql: JobSql,
    lookups: Lookups,
    is_table: Callable[[str], bool],
    declared: Callable[[str, Dataset], Relation],
) -> tuple[Bound, Tables] | None:
    """None for any other SQL. `declared` gives the relation of a dataset under a name."""
    if len(script.statements) != 1 or not spec.inputs or spec.names:
        return None
    own = {one.name: one for one in spec.inputs + spec.outputs if one.namespace == sql.namespace}

    def relation(name: str) -> Relation:
        if not (name in own and is_table(name) and lookups.is_identity(own[name])):
            raise _NotListedError
        return declared(name, own[name])

    try:
        bound = bind(script, relation, database=sql.default_db, schema=sql.default_schema)
    except _NotListedError:
        return None
    if bound.errors or bound.blind_spots:
        return bound, script.tables(database=sql.default_db, schema=sql.default_schema)
    return bound, Tables(tuple(sorted(bound.reads)), tuple(bound.relations))
