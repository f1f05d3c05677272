"""Takes credentials out of a table's rows, whatever its columns."""

from typing import Any

import polars as pl

from callisto_dagster.model.secrets import SECRET_HINT, scrub, scrub_document

# These name a file, which is looked up by that very text.
_FILES = ("origin", "path", "file", "files")
_ROW = "(row)"


def scrubbed_rows(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that hold no credential, and the others without theirs."""
    texts = [name for name, kind in rows.schema.items() if kind == pl.String]
    nested = [pl.struct(name).struct.json_encode() for name, kind in rows.schema.items() if kind.is_nested()]
    hinted = pl.concat_str(*texts, *nested, separator="\n", ignore_nulls=True).str.contains(SECRET_HINT)
    numbered = rows.with_row_index(_ROW)
    changed = []
    for row in numbered.filter(hinted).iter_rows(named=True):
        if (clean := _scrubbed("", row)) != row:
            changed.append(clean)
    others = pl.DataFrame(changed, numbered.schema)
    return numbered.join(others, on=_ROW, how="anti", maintain_order="left").drop(_ROW), others.drop(_ROW)


def _scrubbed(name: str, value: Any) -> Any:
    if name in _FILES:
        return value
    if isinstance(value, str):
        return scrub_document(value) if name.endswith("_json") else scrub(value)
    if isinstance(value, list):
        return [_scrubbed(name, item) for item in value]
    if isinstance(value, dict):
        return {key: _scrubbed(key, item) for key, item in value.items()}
    return value
