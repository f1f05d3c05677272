"""Names those who read a table lately with a grant that the change takes away."""

from collections.abc import Iterable
from datetime import timedelta

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.propagate.catalog_reader import CatalogReader
from callisto_dagster.impact.units.unit import LostGrant
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import ConsumerRow
from callisto_dagster.sql.records import Grant

_LATELY = timedelta(days=30)
# A table that is replaced loses all its grants, and then the privilege is not named.
_READING = ("select", "all", "usage", "ownership", "")
_NO_ROLE_IN_PARTICULAR = ("", Grant.EVERYONE)


def recent_readers(lost: Iterable[LostGrant], table: Dataset, catalog: CatalogReader) -> str | None:
    """A clause for the finding, with the busiest reader first. None if query history shows no such reader."""
    grantees = {one.grantee.lower() for one in lost if one.privilege.lower().partition(" ")[0] in _READING}
    jobs = (job for job in catalog.readers(table) if job.kind == "consumer") if grantees else ()
    consumers = filter(None, (catalog.consumer(output) for job in jobs for output in job.outputs))
    found = [one for one in consumers if _holds_any(one, grantees) and _read_lately(one, table, catalog)]
    found.sort(key=lambda one: (-(one.uses or 0), one.name))
    return (
        f"it was read lately by {words.listed([words.code(one.name) for one in found], 5)}" if found else None
    )


def _holds_any(consumer: ConsumerRow, grantees: set[str]) -> bool:
    """True also where history does not say which role it used."""
    if not consumer.roles or not grantees.isdisjoint(_NO_ROLE_IN_PARTICULAR):
        return True
    # A grantee is `role looker` or `user ann` in SQL, and only the name in a dbt project.
    names = {grantee.rpartition("role ")[2].strip('"') for grantee in grantees}
    return not names.isdisjoint([*consumer.roles, consumer.name.lower()])


def _read_lately(consumer: ConsumerRow, table: Dataset, catalog: CatalogReader) -> bool:
    if "query_history" not in consumer.found_in or not (consumer.uses and consumer.last_used_at):
        return False
    since = consumer.last_used_at - _LATELY
    return any(
        Dataset(edge.from_namespace, edge.from_name) == table and edge.last_seen and edge.last_seen >= since
        for edge in catalog.table_edges_into(consumer.dataset)
    )
