"""Recognises the staging tables that loaders such as Fivetran, Stitch and Segment make for each sync."""

import re
from functools import lru_cache

# Stands in a table's name for the part that differs from run to run.
EACH_RUN = "<run>"
UUID = r"[0-9a-fA-F]{8}(?:[-_]?[0-9a-fA-F]{4}){3}[-_]?[0-9a-fA-F]{12}"

_WORD = re.compile(r"(?i)(?<![a-z])(?:staging|te?mp)(?![a-z])|^\"?segment_")
_FIVETRAN = re.compile(r"(?i)(?:^|\.)\"?fivetran_\w+_staging\"?$")
_ID = re.compile(rf"(?i){UUID}|(?<![0-9a-z])(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{{8,}}(?![0-9a-z])")
_DAY = r"(?<!\d)(?:19|20)\d\d[-_]?[01]\d[-_]?[0-3]\d"
_DATE = re.compile(rf"{_DAY}(?!\d)")
_TIME = re.compile(rf"{_DAY}(?:[Tt_-]?\d{{2,}}+)++|\d{{9,}}")
_ANY_SUFFIX = re.compile(r"(?i)(?<=.[-_]staging[-_])[^\"]+")


@lru_cache(maxsize=65_536)
def staging_name(name: str, *, by_date: bool = False) -> str | None:
    """The one name shared by all syncs' copies of a staging table. None for any other table.

    People date their own tables too, so a date alone counts only with `by_date` or in Fivetran's schema.

    >>> staging_name("db.s.orders_staging_20261102_0300"), staging_name("db.s.orders_20261102_0300")
    ('db.s.orders_staging_<run>', None)
    """
    schema, dot, table = name.rpartition(".")
    word, by_fivetran = _WORD.search(table), _FIVETRAN.search(schema)
    if not (word or by_fivetran):
        return None
    folded = _ID.sub(EACH_RUN, table)
    # `temp` may be a temperature, and `segment` a group of customers, each with a table for every day.
    if by_fivetran or (word and word[0].lower() in ("staging", "tmp")):
        folded = _TIME.sub(EACH_RUN, folded)
        folded = _DATE.sub(EACH_RUN, folded) if by_date or by_fivetran else folded
    if by_fivetran and folded == table:
        folded = _ANY_SUFFIX.sub(EACH_RUN, table)
    return f"{schema}{dot}{folded}" if EACH_RUN in folded else None


def has_generated_id(name: str) -> bool:
    """Whether it is a staging table with a random id in its name, which only its own run can know."""
    return staging_name(name) is not None and bool(_ID.search(name.rpartition(".")[2]))


def folded_staging(name: str) -> str:
    """The shared name of a table's staging copies, or `name` if it is only an id, like `segment_<id>`."""
    folded = staging_name(name)
    rest = _WORD.sub("", folded.rpartition(".")[2]).replace(EACH_RUN, "") if folded else ""
    return folded if folded and any(map(str.isalnum, rest)) else name
