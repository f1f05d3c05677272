"""The schema in one file: a schema file's text, or the header of a container."""

import json
import re
from io import BytesIO

import msgspec

from callisto_dagster.model.avro.schema import SchemaFiles
from callisto_dagster.model.errors import InputError
from callisto_dagster.sources.avro.layout import File, Role

FIRST_RANGE = 65_536
MAX_SCHEMA_BYTES = 16_777_216

MAGIC = b"Obj\x01"
CUT_SHORT = "so it is cut short or still being written"

_SCHEMA_START = re.compile(r""""type"\s*:\s*"record"|"schema"\s*:\s*"\{""")
_NOT_CONTAINERS = {
    b"Obj\x00": "it is in the container format from before Avro 1.3. Write it again with a current release.",
    b"\xc3\x01": "it is a single-object message, which holds only its schema's fingerprint. Load the .avsc.",
}
_OTHER_FORMATS = {
    b"\x1f\x8b": "the whole file is gzipped, which hides its header. Use one of Avro's own codecs instead.",
    b"PAR1": "it is a Parquet file.",
    b"\x00": "it has no header; a schema registry's message holds only an id. Load the registry's export.",
}
_HEADER = {
    "type": "record",
    "name": "Header",
    "fields": [
        {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
        {"name": "meta", "type": {"type": "map", "values": "bytes"}},
        {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": 16}},
    ],
}


def read_schema(file: File, role: Role, *, expected: bool = False) -> str | None:
    """The file's schema; None if it is not Avro and not named as such. Raises InputError if unreadable.

    `expected` is for a file that had a schema before: its absence is then an error.
    """
    if file.archived:
        raise InputError("it is archived, and Callisto never restores an object")
    if role in ("schema", "json"):
        text = _schema_text(file, role, expected)
    else:
        text = _header_text(file, "container" if expected else role)
    if text is not None:
        for entry in registry_entries(text):
            SchemaFiles({file.place: entry}).read(file.place)
    return text


def registry_entries(text: str) -> list[str]:
    """A registry's list of all its schemas, split into one export each; any other text as it is."""
    values = _loads(text)
    if isinstance(values, list) and values and all(map(_is_export, values)):
        return [json.dumps(entry) for entry in values if entry.get("schemaType") in (None, "AVRO")]
    return [text]


def _loads(text: str) -> object:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def _ends_early(text: str) -> bool:
    """Whether the text is valid JSON that is cut off."""
    try:
        msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def _is_export(values: object) -> bool:
    return isinstance(values, dict) and isinstance(values.get("schema"), str) and "type" not in values


def _schema_text(file: File, role: Role, expected: bool) -> str | None:
    if file.path.lower().endswith(".avdl"):
        raise InputError(
            "it is Avro IDL, not a schema", next_step="Convert it with `avro-tools idl2schemata`."
        )
    if file.size > MAX_SCHEMA_BYTES:
        raise InputError(f"it is larger than {MAX_SCHEMA_BYTES:,} bytes")
    try:
        text = file.read_start(MAX_SCHEMA_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        if role == "json" and not expected:
            return None
        raise InputError("its encoding is not UTF-8", next_step="Save it as UTF-8.") from None
    values = _loads(text)
    if values is None and (role == "schema" or expected or _SCHEMA_START.search(text)) and _ends_early(text):
        raise InputError(f"it is not valid JSON: it stops early, {CUT_SHORT}")
    if role == "schema" or (expected and values is None):
        return text
    first = values[0] if isinstance(values, list) and values else values
    is_record = isinstance(first, dict) and first.get("type") == "record" and "fields" in first
    return text if is_record or _is_export(first) else None


def _header_text(file: File, role: Role) -> str | None:
    size = FIRST_RANGE
    start = file.read_start(size)
    if not start.startswith(MAGIC) and not (role == "container" and MAGIC.startswith(start)):
        known = _NOT_CONTAINERS | (_OTHER_FORMATS if role == "container" else {})
        reason = next((reason for magic, reason in known.items() if start.startswith(magic)), None)
        if reason or role == "container":
            raise InputError(reason or "it does not start as an Avro container does")
        return None
    while (metadata := _metadata(start)) is None:
        if len(start) < size:
            raise InputError(f"it ends inside its header, {CUT_SHORT}")
        if size >= MAX_SCHEMA_BYTES:
            raise InputError(f"its header is larger than {MAX_SCHEMA_BYTES:,} bytes")
        size *= 16
        start = file.read_start(size)
    if "avro.schema" not in metadata:
        raise InputError("its header holds no schema")
    return metadata["avro.schema"].decode(errors="replace")


def _metadata(start: bytes) -> dict[str, bytes] | None:
    """None if the header goes on past these bytes. Read as a record, it needs no codec and no data block."""
    from fastavro import schemaless_reader

    try:
        return schemaless_reader(BytesIO(start), _HEADER)["meta"]  # type: ignore[call-overload,index,return-value]
    except (EOFError, IndexError):
        return None
    except (ValueError, OverflowError, MemoryError):
        raise InputError("its header is damaged") from None
