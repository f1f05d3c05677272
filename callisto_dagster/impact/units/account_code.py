"""The account's own objects as a body of code, so that a review binds them as it binds a repository's."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.model.account_scripts import ATTACHMENT, AccountScript, in_sql
from callisto_dagster.model.code import Definition, ReadOptions, Rendering, Variant
from callisto_dagster.model.objects import plain_name
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.part import Item, Part, prerendered

# What exists in the account is like a migration that was applied before all of the repository's.
_BEFORE_ALL_MIGRATIONS = -1


class _NoFiles:
    files: Mapping[str, str] = MappingProxyType({})

    def read(self, path: str) -> bytes:
        raise KeyError(path)


class AccountCode:
    """Its definitions have no file. Each is parsed only when a table that it mentions is asked about."""

    def __init__(self, scripts: Sequence[AccountScript]) -> None:
        # With one overload hidden, a call that fits none of the others proves nothing.
        hidden = {one.dataset for one in scripts if one.kind == "function" and not one.sql}
        self.scripts = {
            f"{one.dataset.namespace}/{one.dataset.name} {one.part}": one
            for one in scripts
            if one.sql and one.dataset not in hidden
        }
        items = [_item(id, script) for id, script in self.scripts.items()]
        self.index = CodeIndex(Codebase(_NoFiles(), [Part(items)], {}, ReadOptions()))

    def defines(self, name: str) -> bool:
        return any(written == name for written, _ in self.index.writers(name))


def _item(id: str, script: AccountScript) -> Item:
    sql, name = script.sql or "", plain_name(script.dataset.name)
    if script.kind in ("task", "alert") and not script.suspended:
        # Snowflake creates these suspended.
        sql += f"\n;\nalter {script.kind} {in_sql(name)} resume"
    # A policy stays on a table that a script or a model builds again, or else something sets it again.
    is_repeated = script.kind == ATTACHMENT
    definition = Definition(
        id=id,
        kind="script" if is_repeated else "migration",
        name=plain_name(script.policy) if script.policy else name,
        file="",
        fingerprint=id,
        dialect="snowflake",
        default_db=script.database,
        default_schema=script.schema,
        sequence=None if is_repeated else _BEFORE_ALL_MIGRATIONS,
        owners=(script.owner,) if script.owner else (),
    )
    return Item(definition, prerendered(Rendering((Variant("full", sql),))), sql)
