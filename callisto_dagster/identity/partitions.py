"""Gives the new partitions of known folders their identity, without merging all names again."""

from collections.abc import Iterable

import polars as pl

from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.naming import holds_files, is_data_file
from callisto_dagster.identity.per_run import run_pattern
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import DatasetIdentityRow


def partition_rows(
    reported: Iterable[Dataset], spelling: Identities, known: pl.DataFrame
) -> list[DatasetIdentityRow] | None:
    """None if any of the names may be more than that. `known` has the rows of `dataset_identities`."""
    by_spelling = pl.col("reason").is_in(["same", "spelling"]).all()
    folders = known.group_by("namespace", "name").agg(
        pl.col("reported_namespace").unique(), plain=by_spelling
    )
    folders = folders.filter("plain").explode("reported_namespace").drop("plain")
    known_folders, rows = set(folders.iter_rows()), []
    for one in reported:
        folder = spelling.spelled(one.namespace, one.name)
        is_known = (folder.namespace, folder.name, one.namespace) in known_folders
        is_partition = holds_files(folder.namespace) and not (is_data_file(one.name) or run_pattern(folder))
        # A name that is a whole URL may spell its bucket in a new way.
        names_bucket = holds_files(one.name)
        if not (is_known and is_partition) or names_bucket or folder == one:
            return None
        rows.append(DatasetIdentityRow(one.namespace, one.name, folder.namespace, folder.name, "spelling"))
    return rows
