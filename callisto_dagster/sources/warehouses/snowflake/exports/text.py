"""One exported file as columns of text, whichever program saved it."""

import csv
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import polars as pl

from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView

MAX_FILE_CHARACTERS = 2_000_000_000
MAX_PARQUET_ROWS = 10_000_000
# Snowflake's own limit on a value is 16 MB, which quoting may double.
MAX_LINE_CHARACTERS = 40_000_000
HEADER_WITHIN_LINES = 100

LINE, REASON = "(line)", "(reason)"
# How the reason ends for a row that, as the last one, shows a cut.
CUT_SHORT = "so the file may be cut short"

_CHUNK_ROWS = 20_000
_SEPARATORS = ",;\t|"
_SNOWSQL_CHATTER = re.compile(r"\d+ Row\(s\) produced|Goodbye!")
# The first cell of a line that a person or a program put under the table.
_FOOTER = re.compile(r"(?i)(sub)?totals?:?$|[^\s\d]+ \S|\d+ [a-z]|[#*(`-]")
_AS_UTF8 = "Save it as CSV UTF-8."


def read_text(file: Path, view: UsageView) -> pl.DataFrame:
    """The view's columns that the file has, each row's line, and a reason on rows that cannot be used."""
    try:
        return _parquet(file, view) if file.suffix.lower() in (".parquet", ".pq") else _csv(file, view)
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data":
            raise InputError(
                f"it ends inside a character, {CUT_SHORT}", next_step="Export it again."
            ) from None
        raise InputError("its encoding is not UTF-8", next_step=_AS_UTF8) from None
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot be read: {reason}", next_step="Export it again.") from None


def ends_line(file: Path) -> bool | None:
    """Whether a line break ends it; None unless it is plain text."""
    if file.suffix.lower() in (".parquet", ".pq", ".gz"):
        return None
    with file.open("rb") as stream:
        stream.seek(-1, os.SEEK_END)
        return stream.read() in b"\r\n"


def _column_named(header: str, view: UsageView) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", header.lower()).strip("_")
    return view.synonyms.get(name, name)


def _positions(headers: list[str], view: UsageView) -> dict[str, int]:
    """Where each of the view's columns is; the first of two with one name."""
    names = [_column_named(header, view) for header in headers]
    return {name: names.index(name) for name in view.columns if name in names}


def _lacking(headers: list[str], view: UsageView) -> InputError:
    found = _positions(headers, view)
    missing = [key.upper() for key in view.keys if key not in found]
    others = [header for header in headers if _column_named(header, view) not in found and len(header) < 80]
    return InputError(
        f"it has no header row with {', '.join(missing)}, which {view.title} needs",
        next_step=did_you_mean(missing[0], others) or "Export it with those columns and with headers.",
    )


def _parquet(file: Path, view: UsageView) -> pl.DataFrame:
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    headers = schema.names()
    found = _positions(headers, view)
    if not found.keys() >= set(view.keys):
        raise _lacking(headers, view)
    if scan.select(pl.len()).collect().item() > MAX_PARQUET_ROWS:
        raise InputError(f"it has more than {MAX_PARQUET_ROWS:,} rows", next_step="Export it in parts.")
    columns = (_as_text(headers[at], schema[headers[at]]).alias(name) for name, at in found.items())
    rows = scan.select(columns).with_row_index(LINE, 1)
    return rows.with_columns(pl.col(LINE).cast(pl.Int64), pl.lit(None, pl.String).alias(REASON)).collect()


def _as_text(name: str, kind: pl.DataType) -> pl.Expr:
    column = pl.selectors.by_name(name).as_expr()
    if kind.is_nested():
        return pl.struct(column.alias("v")).struct.json_encode().str.slice(len('{"v":')).str.head(-1)
    if isinstance(kind, pl.Decimal):
        column = column.cast(pl.Float64) if kind.scale else column
    return column.cast(pl.String)


def _csv(file: Path, view: UsageView) -> pl.DataFrame:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    lines = _lines(file)
    start = list(islice(lines, HEADER_WITHIN_LINES))
    at, separator, headers = _header(start, view)
    found = _positions(headers, view)
    rows = _rows(chain(start[at + 1 :], lines), at + 1, separator, headers, list(found.values()))
    schema = pl.Schema({LINE: pl.Int64, REASON: pl.String} | dict.fromkeys(found, pl.String))
    chunks = iter(lambda: list(islice(rows, _CHUNK_ROWS)), [])
    return pl.concat([schema.to_frame(), *(pl.DataFrame(chunk, schema, orient="row") for chunk in chunks)])


def _lines(file: Path) -> Iterator[str]:
    read = 0
    with (gzip.open if file.suffix.lower() == ".gz" else open)(file, "rt", encoding="utf-8-sig") as stream:
        while line := stream.readline(MAX_LINE_CHARACTERS):
            read += len(line)
            if len(line) == MAX_LINE_CHARACTERS or read > MAX_FILE_CHARACTERS:
                limits = f"{MAX_FILE_CHARACTERS:,} characters a file and {MAX_LINE_CHARACTERS:,} a line"
                raise InputError(f"it is past the limits of {limits}", next_step="Export it in parts.")
            yield line


def _header(lines: list[str], view: UsageView) -> tuple[int, str, list[str]]:
    """The header is the first line that names the columns; titles and SnowSQL's banner come before it."""
    closest: list[str] = []
    for at, line in enumerate(lines):
        splits = {
            mark: next(csv.reader([line[:100_000]], delimiter=mark, skipinitialspace=True), [])
            for mark in _SEPARATORS
        }
        separator, cells = max(splits.items(), key=lambda split: len(_positions(split[1], view)))
        if _positions(cells, view).keys() >= set(view.keys):
            if line.startswith("|"):
                next_step = "Export it with `snowsql -o output_format=csv`."
                raise InputError("it is a table drawn for the screen, not CSV", next_step=next_step)
            return at, separator, cells
        closest = max(closest, cells, key=lambda cells: len(_positions(cells, view)))
    if any("\0" in line for line in lines):
        raise InputError("its encoding is not UTF-8", next_step=_AS_UTF8)
    raise _lacking(closest, view)


def _rows(
    lines: Iterator[str], offset: int, separator: str, headers: list[str], wanted: list[int]
) -> Iterator[tuple[int | str | None, ...]]:
    # The sentinel ends up inside the last cell if the file stops between quotes.
    reader = csv.reader(chain(lines, ["\n", "\0"]), delimiter=separator, skipinitialspace=True)
    width = max(at for at, header in enumerate(headers) if header.strip()) + 1
    line = offset + 1
    try:
        for cells in reader:
            if cells != headers and cells != ["\0"] and any(map(str.strip, cells)):
                reason = None if len(cells) == width and cells[-1][-1:] != "\0" else _misfit(cells, width)
                if not _SNOWSQL_CHATTER.match(cells[0]):
                    cells += [""] * (width - len(cells))
                    yield line, reason, *(cells[at] for at in wanted)
            line = offset + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"not CSV from line {line}: {error}", next_step="Look for a stray quote.") from None


def _misfit(cells: list[str], width: int) -> str | None:
    if cells[-1].endswith("\0"):
        return f"a quote is never closed, {CUT_SHORT}"
    if len(cells) < width or any(map(str.strip, cells[width:])):
        is_short = len(cells) < width and not _FOOTER.match(cells[0].strip())
        return f"it has {len(cells)} cells where the header has {width}" + f", {CUT_SHORT}" * is_short
    return None
