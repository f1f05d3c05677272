"""`[server] withhold_sql`: takes SQL text and literals out of an answer before a reader gets it."""

import re
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.model.answers import RunSummary, ShownJob, Suspect
from callisto_dagster.model.code_spans import SPAN, unmarked
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.coverage import UnreadSql
from callisto_dagster.model.fix import Fix
from callisto_dagster.model.report import RowEffect, Unanalysed
from callisto_dagster.model.runtime import Comparison, VersionEntry
from callisto_dagster.model.tables.catalog import JobRow, ScriptRow
from callisto_dagster.model.tables.reports import ImpactReportRow
from callisto_dagster.render.formats.name_links import NameLinks
from callisto_dagster.services.questions.sql_names import NAME_FIELDS, without_sql

Answer = TypeVar("Answer")

WITHHELD = "(withheld)"
_UNREAD = "could not be read; the details are withheld"

# SQL itself, and messages of engines and templates, which can quote any part of it.
_REPLACED: dict[type, dict[str, object]] = {
    Fix: {"patch": ""},
    ShownJob: {"sql": []},
    ScriptRow: {"sql": WITHHELD, "problem": _UNREAD},
    VersionEntry: {"difference": None},
    Comparison: {"difference": None},
    Suspect: {"error": None},
    RunSummary: {"error": None},
    JobRow: {"problem": _UNREAD},
    UnreadSql: {"reason": _UNREAD},
    RowEffect: {"cause": ""},
    Unanalysed: {"reason": _UNREAD},
    ImpactReportRow: {"comment": WITHHELD, "report_json": WITHHELD},
}
# Fields with these names hold Callisto's own sentences, with names and expressions between backticks.
_SENTENCES = frozenset({"reason", "words", "summary", "headline", "notes", "hints", "alternatives"})
_QUOTED = re.compile(rf"{SPAN.pattern}|`[^`]*`|(?<!\w)'(?:[^']|'')*'(?!\w)", re.DOTALL)
_NAME = re.compile(r'`(?![\d.:/-]+`)(?:[\w$./:@#-]|"[^"]*")+`|`--pr \d+`|`callisto [a-z]+`')
_SIZE = re.compile(r"(?<=\w) ?\(\d{1,9}(, ?\d{1,3})?\)|\[\d*\]")
_TYPE = re.compile(
    r"\w+( (precision|varying|unsigned|with(out)?( local)? time zone))*"
    r"|(array|list|map|struct|row|record|object)[<(](?!.*\b(select|\d+)\b)[\w ,:<>()]+[>)]",
    re.IGNORECASE,
)
_OTHER_TYPES = re.compile(r"(var)?(binary|bit)|bytes|interval|geo(graphy|metry)|uuid|vector", re.IGNORECASE)


def for_readers(config: Config, answer: Answer) -> Answer:
    """Applies the setting to a typed answer, before it is encoded, rendered or sent to a model."""
    if not config.server.withhold_sql:
        return answer
    return cast(Answer, _without_sql(answer, "", NameLinks(answer)))


def _without_sql(value: Any, field: str, names: NameLinks) -> Any:
    if isinstance(value, str):
        if field in _SENTENCES:
            return _QUOTED.sub(lambda quoted: quoted[0] if _may_show(quoted[0], names) else WITHHELD, value)
        return without_sql(value) if field in NAME_FIELDS else value
    if isinstance(value, list | tuple):
        return type(value)(_without_sql(item, field, names) for item in value)
    if isinstance(value, dict):
        return {without_sql(key): _without_sql(item, field, names) for key, item in value.items()}
    if isinstance(value, Struct):
        fields = {name: _without_sql(getattr(value, name), name, names) for name in value.__struct_fields__}
        fields |= {name: put for name, put in _REPLACED.get(type(value), {}).items() if fields[name]}
        if isinstance(value, Fix) and value.patch:
            fields |= {"patch": "", "is_withheld": True}
        return replace(value, **fields)
    return value


def _may_show(quoted: str, names: NameLinks) -> bool:
    """Whether something between backticks or quotes is only a name or a type.

    >>> found = ("`mart.a`", "`NUMBER(38, 2)`", "`array<struct<a:int>>`", "`date(at)`", "`a > ?`", "'DE'")
    >>> [_may_show(one, NameLinks(None)) for one in found]
    [True, True, True, False, False, False]
    """
    text = unmarked(quoted)
    if without_sql(text) == text and (_NAME.fullmatch(quoted) or names.find(text)):
        return True
    # The package `sql` loads sqlglot, which most questions do without.
    from callisto_dagster.sql.records.datatypes import read_type

    bare = _SIZE.sub("", text)
    return bool(_TYPE.fullmatch(bare) and (read_type(bare)[0] != "unknown" or _OTHER_TYPES.fullmatch(bare)))
