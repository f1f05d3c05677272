"""Tries a Snowflake account for `callisto doctor`: the login, the warehouse and each view's grant."""

from collections.abc import Iterator
from contextlib import suppress

from callisto_dagster.model.admin import Check
from callisto_dagster.model.config.snowflake import SnowflakeAccount
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.warehouses.snowflake import information_schema, live, views
from callisto_dagster.sources.warehouses.snowflake.exports import read_exports
from callisto_dagster.sources.warehouses.snowflake.grants import remedy
from callisto_dagster.sources.warehouses.snowflake.session import QUERY_TAG, Refused, SnowflakeSession
from callisto_dagster.sources.warehouses.snowflake.views import UsageView

_WAREHOUSES_TRIED = 10
_BUSY_WAREHOUSES = f"""
    select warehouse_name, max_by(query_id, end_time) as query_id
    from {live.account_usage(views.QUERY_HISTORY)}
    where end_time > dateadd(day, -1, current_timestamp()) and bytes_scanned > 0
        and upper(execution_status) = 'SUCCESS' and coalesce(query_tag, '') <> '{QUERY_TAG}'
    group by warehouse_name order by count(*) desc limit {_WAREHOUSES_TRIED}"""


def check_account(workspace: Workspace, account: SnowflakeAccount) -> Iterator[Check]:
    """Raises the error that ends the checks, such as a failed login."""
    if account.exports:
        exports = read_exports([workspace.config.path(account.exports)], whole=True)
        yield Check(account.namespace, "exports", "ok", ", ".join(view.title for view in exports.frames))
        for error in exports.problems:
            yield Check(account.namespace, error.place or "exports", "failed", error.problem, error.next_step)
        return
    with workspace.connections.snowflake(account) as session:
        yield Check(account.namespace, "login", "ok", f"as {account.user}")
        yield _warehouse(session, account)
        for view in (*views.OBJECTS, *views.HISTORIES, *views.SHOWN):
            yield _view(session, account, view)
        yield from _operator_stats(session, account)


def _warehouse(session: SnowflakeSession, account: SnowflakeAccount) -> Check:
    """A login to a warehouse that the role may not use succeeds, and leaves the session with none."""
    (name,) = session.first_page("select current_warehouse() as name")["name"]
    if name:
        return Check(account.namespace, "warehouse", "ok", name)
    grant = f"GRANT USAGE ON WAREHOUSE {account.warehouse or '<name>'} TO ROLE {account.role or '<role>'};"
    fix = grant if account.warehouse else f"Set `warehouse` under [[snowflake]], and {grant}"
    return Check(account.namespace, "warehouse", "failed", "none is in use", fix)


def _view(session: SnowflakeSession, account: SnowflakeAccount, view: UsageView) -> Check:
    try:
        if view in views.SHOWN:
            return Check(
                account.namespace, view.title, "ok", f"{live.show(session, view, ()).height:,} visible"
            )
        live.columns_in(session, view, live.account_usage(view))
        return Check(account.namespace, view.title, "ok")
    except Refused as error:
        if not error.denied:
            return Check(account.namespace, view.title, "failed", error.problem)
    cost = information_schema.cost_of(view)
    detail = f"comes from INFORMATION_SCHEMA, so {cost}" if cost else f"cannot be read, so {view.cost}"
    return Check(account.namespace, view.title, "limited", detail, remedy(view, account))


def _operator_stats(session: SnowflakeSession, account: SnowflakeAccount) -> Iterator[Check]:
    """Asks about one recent query on each of the busiest warehouses."""
    subject, recent = views.OPERATOR_STATS.title, []
    if account.operator_stats:
        with suppress(Refused):
            recent = list(zip(*session.first_page(_BUSY_WAREHOUSES).values(), strict=True))
    if not recent:
        why = "no recent query to try them on" if account.operator_stats else "`operator_stats` is 0"
        yield Check(account.namespace, subject, "skipped", why)
    for warehouse, query_id in recent:
        try:
            live.read_operator_stats(session, query_id)
            yield Check(account.namespace, subject, "ok", f"on {warehouse}")
        except Refused:
            fix = remedy(views.OPERATOR_STATS, account).replace("<job warehouse>", str(warehouse))
            yield Check(
                account.namespace, subject, "limited", f"on {warehouse}, {views.OPERATOR_STATS.cost}", fix
            )
