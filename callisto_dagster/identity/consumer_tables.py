"""Matches a table that a dashboard names in production to the model that builds it.

Without production's profile, the database and the schema that we give a dbt model are guesses.
"""

import re

from callisto_dagster.model.spelling import name_parts

# A parameter with no value, or the database of a dbt project that has no profile.
_UNKNOWN = re.compile(r"__\w+__|^default_database$")


def loose_name(name: str) -> str:
    """A dashboard's name as it stands in a title, a file's name and an address alike.

    >>> loose_name("Finance Weekly") == loose_name("finance_weekly")
    True
    """
    return "".join(filter(str.isalnum, name.casefold()))


def is_same_place(written: str, built: str, file: str = "") -> bool:
    """Whether nothing speaks against `written` being the table `built`, which the model in `file` builds.

    Its schema may be the model's custom schema, or be named like one of the model's folders.

    >>> is_same_place("dw.marts.t", "dw.dbt_ana_marts.t"), is_same_place("old.marts.t", "dw.marts.t")
    (True, False)
    """
    (database, schema), (own_database, own_schema) = map(_place, (written, built))
    if database and own_database and database != own_database:
        return False
    if not (schema and own_schema):
        return True
    folders, custom = file.lower().split("/")[:-1], schema.rpartition("_")[2]
    return f"_{own_schema}".endswith((f"_{schema}", f"_{custom}")) or schema in folders or custom in folders


def _place(name: str) -> tuple[str, str]:
    """The database and the schema. One that is left out, or that stands for a parameter, is empty."""
    parts = ("" if _UNKNOWN.search(part) else part for part in name_parts(name.lower()))
    *_, database, schema, _ = "", "", *parts
    return database, schema
