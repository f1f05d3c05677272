"""What a stage and a file format do to the files that a statement reads or writes through them."""

from collections.abc import Mapping

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_name
from callisto_dagster.sql.objects.statement import use_object
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.records import Location
from callisto_dagster.sql.session import BindSession

FileFormat = exp.Expr | Mapping[str, str]
"""A file format's name, or the hashes of its options where they are written out."""

FILE_FORMAT = "file_format"
# Spelling out one of these changes nothing.
_DEFAULTS = {
    "type": "CSV", "field_delimiter": ",", "record_delimiter": "\n", "skip_header": "0",
    **dict.fromkeys(("compression", "date_format", "time_format", "timestamp_format"), "AUTO"),
    **dict.fromkeys(("escape", "field_optionally_enclosed_by", "file_extension"), "NONE"),
    **dict.fromkeys(("empty_field_as_null", "error_on_column_count_mismatch"), "TRUE"),
    **dict.fromkeys(
        ("trim_space", "parse_header", "skip_blank_lines", "replace_invalid_characters", "enable_octal",
         "allow_duplicate", "strip_outer_array", "strip_null_values", "ignore_utf8_errors"),
        "FALSE",
    ),
}  # fmt: skip
_DEFAULT_HASHES = {name: digest(value) for name, value in _DEFAULTS.items()}


def without_defaults(options: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in options.items() if _DEFAULT_HASHES.get(name) != value}


def options_digest(options: Mapping[str, str]) -> str:
    return digest(*(f"{name} {value}" for name, value in sorted(options.items())))


def format_digest(given: FileFormat | None, session: BindSession) -> str:
    """The same for a named format and for its options written out. Empty if none is given."""
    if given is None:
        return ""
    if not isinstance(given, exp.Expr):
        return options_digest(without_defaults(given))
    name = table_named(given, session) or ""
    known = use_object(object_name("file format", name), session, given) if name else None
    return known.rows if known else digest(name)


def through_stage(location: Location, session: BindSession, file_format: str = "") -> str:
    """A hash of where the files are and how they are read; empty if only their name is known.

    `file_format` is the statement's own, which takes the place of the stage's.
    """
    is_named = location.name.startswith("@") and "%" not in location.name and location.name != "@~"
    stage = use_object(object_name("stage", location.name[1:]), session) if is_named else None
    if stage is None:
        return file_format
    return digest(stage.rows, file_format or stage.option(FILE_FORMAT) or options_digest({}))
