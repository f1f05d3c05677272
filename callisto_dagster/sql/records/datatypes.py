"""Type names, as SQL and metadata spell them, to our coarse types."""

import re
from functools import lru_cache

from callisto_dagster.sql.records import CoarseType

_FAMILIES: dict[CoarseType, str] = {
    "number": r"u?(tiny|small|medium|big|huge|byte)?int(eger|\d*)|long|short|byte|(big)?(decimal|numeric)\d*"
    r"|dec|number|fixed|(dec)?float\d*|double|real|(small|big)?serial",
    "text": r"n?(var)?char2?|character|bpchar|string|(tiny|medium|long|n)?text",
    "time": r"date(32)?|time(tz)?|(small)?datetime\w*|timestamp\w*",
    "boolean": r"bool(ean)?",
    "semi-structured": r"variant|object|array|list|map|struct|record|row|jsonb?|super",
}
_PATTERNS = {coarse: re.compile(rf"(?:{names})\b") for coarse, names in _FAMILIES.items()}
_SNOWFLAKE_SYNONYMS: dict[str | None, str] = {
    **dict.fromkeys(("bigint", "smallint", "tinyint", "decimal(38,0)", "decimal(38)"), "int"),
    "text": "varchar",
    "datetime": "timestampntz",
}


def plainest_name(name: str | None, dialect: str) -> str | None:
    """One name for the types that Snowflake does not tell apart."""
    return _SNOWFLAKE_SYNONYMS.get(name, name) if dialect == "snowflake" else name


@lru_cache(maxsize=4096)
def read_type(text: str | None) -> tuple[CoarseType, str | None]:
    """The coarse type and the tidied name.

    >>> read_type("DECIMAL(12, 2)"), read_type("int[]"), read_type("unknown")
    (('number', 'decimal(12,2)'), ('semi-structured', 'int[]'), ('unknown', None))
    """
    name = " ".join((text or "").lower().split()).replace(", ", ",")
    if name in ("", "unknown"):
        return "unknown", None
    if name.endswith("]"):
        return "semi-structured", name
    return next((coarse for coarse, pattern in _PATTERNS.items() if pattern.match(name)), "unknown"), name
