"""An estimate of what a query would scan, from an account that has opted in to EXPLAIN."""

from callisto_dagster.model.errors import ConfigError, SourceError
from callisto_dagster.model.tables.snowflake import ACCOUNTS
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.warehouses.snowflake.explain import bytes_assigned, explainable


def estimated_bytes(workspace: Workspace, sql: str, namespace: str | None = None) -> int | None:
    """For a SELECT, or the one inside a CREATE or INSERT. None where there can be no estimate.

    Without a namespace, the only account that has opted in is asked.
    """
    accounts = [account for account in workspace.config.snowflake if account.explain and not account.exports]
    if accounts and namespace:
        known = workspace.store.snapshot().rows(ACCOUNTS)
        meant = {namespace, *(row.namespace for row in known if namespace in row.aliases)}
        accounts = [account for account in accounts if account.namespace in meant]
    query = explainable(sql) if len(accounts) == 1 else None
    if query is None:
        return None
    try:
        with workspace.connections.snowflake(accounts[0]) as session:
            return bytes_assigned(session, query)
    except (ConfigError, SourceError):
        return None
