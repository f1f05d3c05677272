"""Running statements on a connection, with the connector's errors turned into ours."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.secrets import scrub

PAGE_ROWS = 50_000

Page = dict[str, tuple[Any, ...]]

_NO_WAREHOUSE = 606
_DENIED = re.compile(
    r"not authorized|does not exist|insufficient privileges|unsupported feature", re.IGNORECASE
)
_PASSING = re.compile(r"timeout|cancel|cannot be resumed|internal error|too many|try again", re.IGNORECASE)
_LATER = "It is tried again on the next refresh."


class Refused(SourceError):
    """Snowflake turned one statement down, and the connection is still good."""

    @property
    def denied(self) -> bool:
        """A missing grant looks the same as a missing object."""
        return bool(_DENIED.search(self.problem))

    @property
    def lacks_privilege(self) -> bool:
        return bool(re.search("privilege|authoriz|permission", self.problem, re.IGNORECASE))

    @property
    def passing(self) -> bool:
        """It is about the moment and not about the statement, which may work later."""
        return bool(_PASSING.search(self.problem))

    @property
    def too_much_data(self) -> bool:
        return "too much data" in self.problem


class NoWarehouse(SourceError):
    """No statement that reads a view can run."""


class SnowflakeSession:
    def __init__(self, connection: Any, namespace: str) -> None:
        self._connection = connection
        self.namespace = namespace

    def pages(self, sql: str, values: Mapping[str, Any] | None = None) -> Iterator[Page]:
        """The result by column, with names in lower case. There is always a first page, if an empty one."""
        with self._errors(), closing(self._connection.cursor()) as cursor:
            cursor.execute(sql, values)
            names = [column.name.lower() for column in cursor.description]
            rows = cursor.fetchmany(PAGE_ROWS)
            if not rows:
                yield dict.fromkeys(names, ())
            while rows:
                yield dict(zip(names, zip(*rows, strict=True), strict=True))
                rows = cursor.fetchmany(PAGE_ROWS)

    def first_page(self, sql: str, values: Mapping[str, Any] | None = None) -> Page:
        return next(self.pages(sql, values))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from snowflake.connector.errors import Error, ProgrammingError

        try:
            yield
        except ProgrammingError as error:
            if error.errno == _NO_WAREHOUSE:
                next_step = "Set `warehouse` under [[snowflake]], and grant the role USAGE on it."
                raise NoWarehouse(
                    "no warehouse is in use", place=self.namespace, next_step=next_step
                ) from None
            raise Refused(_words(error), place=self.namespace) from None
        except (Error, OSError) as error:
            raise SourceError(_words(error), place=self.namespace, next_step=_LATER) from None


@contextmanager
def login_errors(namespace: str) -> Iterator[None]:
    from snowflake.connector.errors import Error

    try:
        yield
    except Error as error:
        words = _words(error)
        if "JWT" in words:
            next_step = "Check `user`, and that its RSA_PUBLIC_KEY belongs to this private key."
        elif "role" in words.lower():
            next_step = "Check `role`, and that it is granted to the user."
        else:
            next_step = "Check `account`, `user` and `url` under [[snowflake]], and the network."
        raise SourceError(f"cannot log in: {words}", place=namespace, next_step=next_step) from None


def quoted(name: str) -> str:
    """A stored name as an identifier."""
    return '"' + name.replace('"', '""') + '"'


def _words(error: Exception) -> str:
    return scrub(" ".join(str(getattr(error, "raw_msg", None) or error).split()))[:400]
