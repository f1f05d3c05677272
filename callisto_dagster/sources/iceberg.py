"""An Iceberg catalog that tables are published to."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from callisto_dagster.model.config.interfaces import Iceberg
from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.extras import needs_extra
from callisto_dagster.model.secrets import scrub

with needs_extra("iceberg"):
    from pyiceberg.catalog import load_catalog

_MARK = "callisto.source"


class IcebergTarget:
    def __init__(self, settings: Iceberg) -> None:
        self._settings = settings
        with self._errors():
            self._catalog = load_catalog(settings.catalog, **settings.properties)
            self._catalog.create_namespace_if_not_exists(settings.namespace)

    def mark_of(self, name: str) -> str | None:
        """The store and version that the table was last copied from. Refuses a table that is not ours."""
        with self._errors():
            if not self._catalog.table_exists(self._identifier(name)):
                return None
            mark: str | None = self._catalog.load_table(self._identifier(name)).properties.get(_MARK)
        if mark is None:
            problem = f"Callisto did not make the table `{self._identifier(name)}`, and will not overwrite it"
            raise SourceError(problem, next_step="Give [iceberg] a `namespace` of its own.")
        return mark

    def overwrite(self, name: str, frame: pl.DataFrame, mark: str) -> None:
        """The columns, the rows and the mark change in one commit."""
        rows = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        with self._errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Delete operation did not match")
            table = self._catalog.create_table_if_not_exists(
                self._identifier(name), rows.schema, properties={_MARK: ""}
            )
            with table.transaction() as change:
                change.update_schema().union_by_name(rows.schema).commit()
                change.overwrite(rows)
                change.set_properties({_MARK: mark})

    def _identifier(self, name: str) -> str:
        return f"{self._settings.namespace}.{name}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        # Each kind of catalog raises its own client's errors, and they share no base.
        except Exception as error:
            place = f"Iceberg catalog `{self._settings.catalog}`"
            raise SourceError(scrub(str(error)), place=place, next_step="Check [iceberg].") from None
