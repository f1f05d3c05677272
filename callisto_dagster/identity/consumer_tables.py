"""Matches a table that a dashboard names in production to the model that builds it.

Without production's profile, the database and the schema that we give a dbt model are guesses.
"""

from callisto_dagster.model.spelling import name_parts


def loose_name(name: str) -> str:
    """A dashboard's name as it stands in a title, a file's name and an address alike.

    >>> loose_name("Finance Weekly") == loose_name("finance_weekly")
    True
    """
    return "".join(filter(str.isalnum, name.casefold()))


def has_same_schema(written: str, built: str, file: str = "") -> bool:
    """Whether a model's schema, its custom schema or one of its folders is the schema in `written`.

    >>> has_same_schema("prod.marts.orders", "dev.dbt_ana_marts.orders"), has_same_schema("raw.t", "a.b.t")
    (True, False)
    """
    wanted, given = (["", *name_parts(name.lower())][-2] for name in (written, built))
    if not (wanted and given):
        return True
    folders = file.lower().split("/")[:-1]
    custom = wanted.rpartition("_")[2]
    return f"_{given}".endswith((f"_{wanted}", f"_{custom}")) or wanted in folders or custom in folders
