"""The least that Callisto's role needs. None of it lets the role read a row of data."""

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.views import UsageView

_BESIDES_USAGE = {
    views.DYNAMIC_TABLES: "GRANT MONITOR ON ALL DYNAMIC TABLES IN DATABASE <database> TO ROLE {role};",
    views.EXTERNAL_TABLES: "GRANT REFERENCES ON ALL EXTERNAL TABLES IN DATABASE <database> TO ROLE {role};",
    views.OPERATOR_STATS: "GRANT MONITOR ON WAREHOUSE <job warehouse> TO ROLE {role};",
}


def grant(view: UsageView, role: str) -> str:
    if view.role:
        return f"GRANT DATABASE ROLE SNOWFLAKE.{view.role} TO ROLE {role};"
    return _BESIDES_USAGE[view].format(role=role)


def remedy(view: UsageView, account: SnowflakeAccount) -> str:
    needs = ""
    if view in (views.ACCESS_HISTORY, views.TAG_REFERENCES):
        needs = "Enterprise Edition and "
    elif view in views.SHOWN:
        needs = "USAGE on their database and schema, and "
    return f"It needs {needs}{grant(view, account.role or '<role>')}"


def setup_script() -> str:
    """A role and a service user, with what each optional grant would add."""
    role = "CALLISTO"
    needed = dict.fromkeys(grant(view, role) for view in views.ESSENTIAL)
    optional = (views.OPERATOR_STATS, views.COPY_HISTORY, *views.SHOWN, views.SESSIONS)
    return "\n".join(
        [
            f"CREATE ROLE {role};",
            f"CREATE USER CALLISTO TYPE = SERVICE DEFAULT_ROLE = {role} RSA_PUBLIC_KEY = '<public key>';",
            f"GRANT ROLE {role} TO USER CALLISTO;",
            f"GRANT USAGE ON WAREHOUSE <small warehouse> TO ROLE {role};",
            *needed,
            *(f"-- Optional. Without it, {view.cost}.\n-- {grant(view, role)}" for view in optional),
        ]
    )
