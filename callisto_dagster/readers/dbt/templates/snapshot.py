"""A snapshot's table: its query's columns, and those that dbt adds to track history."""

from typing import Any

from callisto_dagster.readers.yaml_file import entry, listed


def snapshot_sql(query: str, config: dict[str, Any]) -> str:
    """The query keeps its lines."""
    names = entry(config.get("snapshot_meta_column_names"))
    checked = [str(column) for column in listed(config.get("check_cols")) if column != "all"]
    changed_at = str(config.get("updated_at") or "current_timestamp")
    if config.get("strategy") == "check" and checked:
        # Not dbt's SQL, but it reads the same columns, which decide when a row's version ends.
        any_value = " or ".join(f"{column} is not null" for column in checked)
        changed_at = f"case when {any_value} then {changed_at} end"
    key = " || ".join(
        f"cast(({part}) as varchar)" for part in [*listed(config.get("unique_key")), changed_at]
    )
    added = {
        "dbt_scd_id": f"md5({key})",
        "dbt_updated_at": changed_at,
        "dbt_valid_from": changed_at,
        "dbt_valid_to": f"coalesce({changed_at}, {config.get('dbt_valid_to_current') or 'null'})",
    }
    if config.get("hard_deletes") == "new_record":
        added["dbt_is_deleted"] = "'False'"
    columns = ", ".join(f"{sql} as {names.get(name) or name}" for name, sql in added.items())
    return f"select *, {' '.join(columns.split())} from ({query}\n) as snapshot_query"
