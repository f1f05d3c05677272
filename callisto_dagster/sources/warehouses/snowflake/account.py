"""A live Snowflake account as a `Warehouse`, with the checks of its login and grants."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from callisto_dagster.model.admin import Check
from callisto_dagster.model.config.sources import SnowflakeAccount, account_namespace
from callisto_dagster.sources.warehouses.snowflake import information_schema, live, views
from callisto_dagster.sources.warehouses.snowflake.cost import check_cost
from callisto_dagster.sources.warehouses.snowflake.grants import remedy, remedy_for_hidden
from callisto_dagster.sources.warehouses.snowflake.hidden import MAY_HIDE_ALL, shows_nothing
from callisto_dagster.sources.warehouses.snowflake.refresh import LiveRead
from callisto_dagster.sources.warehouses.snowflake.session import (
    QUERY_TAG,
    Refused,
    SnowflakeSession,
    login_arguments,
    login_errors,
)
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView
from callisto_dagster.sources.warehouses.warehouse import AccountRead, ReadJob

_WAREHOUSES_TRIED = 10
_BUSY_WAREHOUSES = f"""
    select warehouse_name, max_by(query_id, end_time) as query_id
    from {live.account_usage(views.QUERY_HISTORY)}
    where end_time > dateadd(day, -1, current_timestamp()) and bytes_scanned > 0
        and upper(execution_status) = 'SUCCESS' and coalesce(query_tag, '') <> '{QUERY_TAG}'
    group by warehouse_name order by count(*) desc limit {_WAREHOUSES_TRIED}"""


@dataclass(frozen=True)
class SnowflakeWarehouse:
    account: SnowflakeAccount
    # Takes the keyword arguments of Snowflake's connector, and opens a connection.
    connect: Callable[[dict[str, Any]], AbstractContextManager[Any]]

    def read(self, job: ReadJob) -> AccountRead:
        with self._session() as session:
            job.logged_in()
            read = LiveRead(self.account, session, job)
            read.run()
        return AccountRead(list(map(account_namespace, job.state.aliases)), read.log.gaps, read.log.problems)

    def checks(self) -> Iterator[Check]:
        with self._session() as session:
            yield Check(self.account.namespace, "login", "ok", f"as {self.account.user}")
            yield (warehouse := _check_warehouse(session, self.account))
            if warehouse.status == "ok":
                yield check_cost(session, self.account, warehouse.detail)
            for view in (*views.OBJECTS, *views.HISTORIES, *views.SHOWN):
                yield _check_view(session, self.account, view)
            yield from _check_operator_stats(session, self.account)

    def estimate_bytes(self, sql: str) -> int | None:
        from callisto_dagster.sources.warehouses.snowflake.explain import bytes_assigned, explainable

        if (query := explainable(sql)) is None:
            return None
        with self._session() as session:
            return bytes_assigned(session, query)

    @contextmanager
    def _session(self) -> Iterator[SnowflakeSession]:
        arguments, namespace = login_arguments(self.account), self.account.namespace
        with login_errors(namespace), self.connect(arguments) as connection:
            yield SnowflakeSession(connection, namespace)


def _check_warehouse(session: SnowflakeSession, account: SnowflakeAccount) -> Check:
    """Needed since a login succeeds even if the role may not use its warehouse: the session has none."""
    (name,) = session.first_page("select current_warehouse() as name")["name"]
    if name:
        return Check(account.namespace, "warehouse", "ok", name)
    grant = f"GRANT USAGE ON WAREHOUSE {account.warehouse or '<name>'} TO ROLE {account.role or '<role>'};"
    fix = grant if account.warehouse else f"Set `warehouse` under [[snowflake]], and {grant}"
    return Check(account.namespace, "warehouse", "failed", "none is in use", fix)


def _check_view(session: SnowflakeSession, account: SnowflakeAccount, view: UsageView) -> Check:
    try:
        if view in views.SHOWN:
            visible = live.show(session, view, ()).height
            fix = None if visible else remedy_for_hidden(view, account)
            return Check(account.namespace, view.title, "ok", f"{visible:,} visible", fix)
        limit = int(view in MAY_HIDE_ALL)
        found = session.first_page(f"select 1 as one from {live.account_usage(view)} limit {limit}")["one"]
        if limit and not found:
            fix = remedy_for_hidden(view, account)
            return Check(account.namespace, view.title, "limited", shows_nothing(view), fix)
        return Check(account.namespace, view.title, "ok")
    except Refused as error:
        if not error.denied:
            return Check(account.namespace, view.title, "failed", error.problem)
    cost = information_schema.cost_of(view)
    detail = f"comes from INFORMATION_SCHEMA, so {cost}" if cost else f"cannot be read, so {view.cost}"
    return Check(account.namespace, view.title, "limited", detail, remedy(view, account))


def _check_operator_stats(session: SnowflakeSession, account: SnowflakeAccount) -> Iterator[Check]:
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
