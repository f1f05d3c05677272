"""The least that Callisto's role needs. None of it lets the role read a row of data."""

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.sources.warehouses.snowflake import definition_views, views
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

# What the role needs on the objects themselves, for a view that shows only those it has a privilege on.
# SELECT on a stream lists it. Reading its rows would also take SELECT on its table.
_ON_OBJECTS = {
    views.DYNAMIC_TABLES: "MONITOR ON ALL DYNAMIC TABLES IN DATABASE <database>",
    views.EXTERNAL_TABLES: "REFERENCES ON ALL EXTERNAL TABLES IN DATABASE <database>",
    views.PIPES: "MONITOR ON PIPE <pipe>",
    views.COPY_HISTORY: "REFERENCES ON ALL TABLES IN DATABASE <database>",
    views.OPERATOR_STATS: "MONITOR ON WAREHOUSE <job warehouse>",
    definition_views.STREAMS: "SELECT ON ALL STREAMS IN DATABASE <database>",
    definition_views.ALERTS: "MONITOR ON ALL ALERTS IN DATABASE <database>",
    definition_views.SEARCH_SERVICES: "MONITOR ON CORTEX SEARCH SERVICE <service>",
}
_ENTERPRISE = (
    views.ACCESS_HISTORY,
    views.TAG_REFERENCES,
    definition_views.MASKING_POLICIES,
    definition_views.ROW_ACCESS_POLICIES,
    definition_views.POLICY_REFERENCES,
)
_WITH_A_TOKEN = """\
-- Only to log in with an access token in place of a key. Snowflake refuses one without a network policy.
-- CREATE NETWORK POLICY CALLISTO ALLOWED_IP_LIST = ('<the addresses that Callisto connects from>');
-- ALTER USER CALLISTO SET NETWORK_POLICY = CALLISTO;
-- ALTER USER CALLISTO ADD PROGRAMMATIC ACCESS TOKEN CALLISTO ROLE_RESTRICTION = 'CALLISTO';"""


def grant(view: UsageView, role: str) -> str:
    granted = f"DATABASE ROLE SNOWFLAKE.{view.role}" if view.role else _ON_OBJECTS[view]
    return f"GRANT {granted} TO ROLE {role};"


def remedy(view: UsageView, account: SnowflakeAccount) -> str:
    needs = ""
    if view in _ENTERPRISE:
        needs = "Enterprise Edition and "
    elif view in views.SHOWN:
        needs = "USAGE on their database and schema, and "
    return f"It needs {needs}{grant(view, account.role or '<role>')}"


def remedy_for_hidden(view: UsageView, account: SnowflakeAccount) -> str:
    """For a view that can be read, and may leave rows out."""
    if view not in _ON_OBJECTS:
        return "Add the repository that defines them to [[repositories]]."
    granted = f"GRANT {_ON_OBJECTS[view]} TO ROLE {account.role or '<role>'};"
    return f"Any that are hidden need USAGE on their database and schema, and {granted}"


def setup_script() -> str:
    """A role and a service user, with what each optional grant would add."""
    role = "CALLISTO"
    lines = [
        f"CREATE ROLE {role};",
        f"CREATE USER CALLISTO TYPE = SERVICE DEFAULT_ROLE = {role} RSA_PUBLIC_KEY = '<public key>';",
        f"GRANT ROLE {role} TO USER CALLISTO;",
        "-- An X-Small warehouse with AUTO_SUSPEND = 60 costs least; `callisto doctor` estimates it.",
        f"GRANT USAGE ON WAREHOUSE <small warehouse> TO ROLE {role};",
        "-- The first shows tables, tasks, routines and the like; the second, queries, tags and policies.",
        *dict.fromkeys(grant(view, role) for view in views.ESSENTIAL),
    ]
    optional: dict[str, list[str]] = {}
    for view in (
        *(views.OPERATOR_STATS, views.COPY_HISTORY),
        *(view for view in views.SHOWN if view is not definition_views.STREAMS),
        *(views.SESSIONS, definition_views.GRANTS_TO_ROLES),
    ):
        optional.setdefault(grant(view, role), []).append(view.cost)
    for statement, costs in optional.items():
        lines += [f"-- Optional. Without it, {'; and '.join(costs)}.", f"-- {statement}"]
    lines += [
        "-- SHOW lists only objects in a database and schema on which the role has USAGE.",
        "-- Streams are known from OBJECT_DEPENDENCIES. To list them takes SELECT, so that is left out here.",
        _WITH_A_TOKEN,
    ]
    return "\n".join(lines)
