"""`[server] withhold_sql`: takes SQL text and literals out of an answer before a reader gets it."""

import re
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from callisto_dagster.model.answers import ShownJob, Suspect
from callisto_dagster.model.code_spans import SPAN
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.coverage import UnreadSql
from callisto_dagster.model.fix import Fix
from callisto_dagster.model.report import Unanalysed
from callisto_dagster.model.runtime import VersionEntry
from callisto_dagster.model.tables.catalog import JobRow, ScriptRow
from callisto_dagster.model.tables.reports import ImpactReportRow

Answer = TypeVar("Answer")

WITHHELD = "(withheld)"
_UNREAD = "could not be read; the details are withheld"

# SQL itself, and messages of engines and templates, which can quote any part of it.
_REPLACED: dict[type, dict[str, object]] = {
    Fix: {"patch": ""},
    ShownJob: {"sql": []},
    ScriptRow: {"sql": WITHHELD, "problem": _UNREAD},
    VersionEntry: {"difference": None},
    Suspect: {"error": None},
    JobRow: {"problem": _UNREAD},
    UnreadSql: {"reason": _UNREAD},
    Unanalysed: {"reason": _UNREAD},
    ImpactReportRow: {"comment": WITHHELD, "report_json": WITHHELD},
}
# Fields with these names hold Callisto's own sentences, with names and expressions between backticks.
_SENTENCES = frozenset({"reason", "words", "summary", "headline", "notes", "hints"})
_QUOTED = re.compile(rf"{SPAN.pattern}|`[^`]*`|(?<!\w)'(?:[^']|'')*'(?!\w)", re.DOTALL)
_NAME = re.compile(r'`(?![\d.:/-]+`)(?:[\w$./:@#-]|"[^"]*")+`|`--pr \d+`')


def for_readers(config: Config, answer: Answer) -> Answer:
    """Applies the setting to a typed answer, before it is encoded, rendered or sent to a model."""
    return cast(Answer, _without_sql(answer, worded=False)) if config.server.withhold_sql else answer


def _without_sql(value: Any, *, worded: bool) -> Any:
    if isinstance(value, str):
        return _names_only(value) if worded else value
    if isinstance(value, list | tuple):
        return type(value)(_without_sql(item, worded=worded) for item in value)
    if isinstance(value, dict):
        return {key: _without_sql(item, worded=worded) for key, item in value.items()}
    if isinstance(value, Struct):
        fields = {
            name: _without_sql(getattr(value, name), worded=name in _SENTENCES)
            for name in value.__struct_fields__
        }
        fields |= {name: put for name, put in _REPLACED.get(type(value), {}).items() if fields[name]}
        return replace(value, **fields)
    return value


def _names_only(sentence: str) -> str:
    """
    >>> _names_only("`mart.orders`: its job's filter changed to `status IN (?, ?)`, for 'DE'")
    "`mart.orders`: its job's filter changed to (withheld), for (withheld)"
    """
    return _QUOTED.sub(lambda quoted: quoted[0] if _NAME.fullmatch(quoted[0]) else WITHHELD, sentence)
