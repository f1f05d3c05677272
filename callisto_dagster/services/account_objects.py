"""Reads an account's objects from the raw tables, for the catalog's build and for a review alike."""

import polars as pl

from callisto_dagster.catalog.build.account_objects import AccountRows, account_scripts
from callisto_dagster.identity.identities import Identities
from callisto_dagster.model.account_scripts import AccountScript
from callisto_dagster.model.tables import snowflake
from callisto_dagster.model.tables.declare import Row, Table
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.reader import StoreReader


def sorted_rows(store: StoreReader, table: Table[Row], *where: pl.Expr) -> list[Row]:
    return to_rows(table, store.frame(table, *where).sort(table.key))


def read_account_scripts(store: StoreReader, identities: Identities) -> list[AccountScript]:
    rows = AccountRows(
        definitions=sorted_rows(store, snowflake.DEFINITIONS),
        policy_references=sorted_rows(store, snowflake.POLICY_REFERENCES),
        pipes=sorted_rows(store, snowflake.PIPES),
        dependencies=sorted_rows(store, snowflake.DEPENDENCIES, pl.col("downstream_domain") == "stream"),
    )
    return account_scripts(rows, identities)
