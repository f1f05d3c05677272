import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from callisto_dagster.cli.common import EXPLORE, Format, FormatOption, report, warn
from callisto_dagster.model.errors import InputError

if TYPE_CHECKING:
    from callisto_dagster.services.questions.sql_lineage import Lineage

PANEL = EXPLORE


def command(
    file: Annotated[Path | None, typer.Argument(help="A file of SQL.", show_default=False)] = None,
    batch: Annotated[Path | None, typer.Option(help="JSON lines in, JSON lines out.")] = None,
    dialect: Annotated[str, typer.Option(help="A sqlglot dialect, or ansi.")] = "snowflake",
    schemas: Annotated[Path | None, typer.Option(help='JSON: {"table": {"column": "type"}}.')] = None,
    default_db: Annotated[str | None, typer.Option(help="Database of names that give none.")] = None,
    default_schema: Annotated[str | None, typer.Option(help="Schema of names that give none.")] = None,
    output: FormatOption = Format.text,
) -> None:
    """Show the column lineage of SQL, with no store."""
    from callisto_dagster.services.questions.sql_lineage import batch_lineage, file_lineage

    if batch and not file:
        gc.freeze()  # What has been imported stays, so the collector need not go through it again.
        for line in batch_lineage(batch, dialect):
            print(msgspec.json.encode(line).decode())
        gc.unfreeze()
        return
    if batch or not file:
        raise InputError(
            "give either a file of SQL or --batch", next_step="Try: callisto sql-lineage model.sql"
        )
    lineage = file_lineage(file, dialect, schemas, default_db, default_schema)
    report(lineage, output, _as_text)
    for message in filter(None, [lineage.error, *lineage.notes] if output == Format.text else []):
        warn(f"{file}: {message}")


def _as_text(lineage: "Lineage") -> str:
    lines: dict[str, list[str]] = {}
    for edge in lineage.edges:
        target = f"{edge.to.dataset or '(result)'}{f'.{edge.to.column}' if edge.to.column else ', every row'}"
        source = f"{edge.source.dataset}.{edge.source.column}{edge.path and f':{edge.path}'}"
        how = f"{edge.type}, {edge.subtype}{', masked' if edge.masked else ''}".lower().replace("_", " ")
        lines.setdefault(target, []).append(f"  <- {source}  ({how})  {edge.expression}".rstrip())
    return (
        "\n".join("\n".join([target, *sources]) for target, sources in lines.items()) or "No column lineage."
    )
