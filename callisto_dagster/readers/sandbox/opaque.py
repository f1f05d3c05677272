"""A call of a macro whose source we lack, written as a SQL function of its arguments."""

import re
from typing import Any, NoReturn

from callisto_dagster.readers.sandbox.dbt_objects import DbtRelation
from callisto_dagster.readers.sandbox.environment import StopError
from callisto_dagster.readers.sandbox.messages import PROVIDE_PACKAGE, opaque_function

# Macro arguments are usually SQL. These are the common exceptions: date parts, types, zones, formats.
_SETTING = re.compile(
    r"""(?ix) (?:(?:nano|micro|milli)?second|minute|hour|day|dayofweek|(?:iso)?week|month|quarter|year)s?
    | string|text|varchar|int|integer|bigint|float|double|numeric|decimal|boolean|date|timestamp\w*
    | utc|gmt|asc|desc|(?-i:[A-Z][a-z]+/[A-Z]\w+) | [ymd]+(?:[-/][ymd]+)+.* | [^\w'"(*-].* | -?"""
)


class Opaque:
    """An unknown macro's result. It can be printed, concatenated or passed on; any other use stops."""

    def __init__(self, macro: str, version: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._macro = macro
        arguments = [sql for value in args for sql in self._as_sql(value)]
        for key, value in sorted(kwargs.items()):
            arguments += [_literal(key), *self._as_sql(value)]
        if version:  # another release of the package may compute something else
            arguments.append(_literal(version))
        self._sql = f"{opaque_function(macro)}({', '.join(arguments)})"

    def __str__(self) -> str:
        return self._sql

    __repr__ = __str__

    def __add__(self, other: object) -> str:
        return f"{self}{other}"

    def __radd__(self, other: object) -> str:
        return f"{other}{self}"

    def _refuse(self, *_: object) -> NoReturn:
        raise StopError(f"it needs the result of the unknown macro `{self._macro}`", PROVIDE_PACKAGE)

    __bool__ = __iter__ = __len__ = __getitem__ = __contains__ = __eq__ = __lt__ = __gt__ = __int__ = _refuse

    def _as_sql(self, value: object) -> list[str]:
        match value:
            case DbtRelation():
                raise StopError(f"the unknown macro `{self._macro}` reads a whole table", PROVIDE_PACKAGE)
            case None:
                return ["null"]
            case list() | tuple():
                return [sql for item in value for sql in self._as_sql(item)]
            case dict():
                return [sql for key, item in value.items() for sql in (_literal(key), *self._as_sql(item))]
            case str() if _SETTING.fullmatch(value.strip()):
                return [_literal(value)]
        return [str(value)]


def _literal(value: object) -> str:
    return "'" + re.sub(r"['\\]", "_", str(value)) + "'"
