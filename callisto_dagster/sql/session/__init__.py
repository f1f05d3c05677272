"""The state that the statements of one script share while they are bound."""

# ruff: noqa: F401
from callisto_dagster.sql.session.findings import Findings
from callisto_dagster.sql.session.state import SETTINGS, BindSession
from callisto_dagster.sql.session.tables import WrittenTable
