"""Writes LookML fields as SQL expressions, with constants, Liquid and `${...}` worked out."""

import re
from abc import ABC, abstractmethod
from functools import lru_cache

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.lookml.project.fields import LookmlField, field_in, fields_of, filter_pairs
from callisto_dagster.readers.lookml.project.parameters import (
    CALENDAR_SETTINGS,
    FIELD_SETTINGS,
    logic,
    settings_of,
)
from callisto_dagster.readers.lookml.project.scope import ModelScope, Resolved
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.lookml.queries import liquid
from callisto_dagster.readers.lookml.queries.liquid_values import FieldContext, TileSelection
from callisto_dagster.readers.lookml.queries.writer import Draft
from callisto_dagster.readers.stand_ins import stand_in

REFERENCE = re.compile(r"\$\{\s*([\w.]+)(?:::\w+)?\s*\}")

_AGGREGATES = {
    "sum": "sum({})", "average": "avg({})", "avg": "avg({})", "min": "min({})", "max": "max({})",
    "count_distinct": "count(distinct {})",
}  # fmt: skip
_OTHER_AGGREGATES = ("median", "percentile", "list", "sum_", "average_", "median_", "percentile_")
_PLAIN_TYPES = ("string", "number", "yesno", "zipcode", "int")
_FIELD_KEYS = ("list_field", "based_on", "based_on_time", "start_location_field", "end_location_field")
_SQL_KEYS = ("sql_start", "sql_end", "sql_latitude", "sql_longitude", "sql_distinct_key")
_RESERVED = frozenset(
    {"order", "group", "table", "select", "from", "to", "case", "all", "user", "values", "end"}
)
_COMMENT = re.compile(r"""('(?:[^'\\]|\\.)*+'|"[^"\n]*+"|`[^`\n]*+`)|--[^\n]*+|/\*.*?(?:\*/|\Z)""", re.DOTALL)
_ATOM = re.compile(r'\$\{[\w.]+\}(?:\.(?:\w+|"[^"]+"))?')
_WORDS = re.compile(r"[A-Za-z][A-Za-z\d ]*")
_PRODUCTION_ONLY = re.compile(r"--\s*if prod\s*--")
_NO_ALIAS = re.compile(
    r"(?i)\s*+(?:$|[),]|(?:where|group|order|limit|having|qualify|union|left|right|inner|full|cross|join|on)\b)"
)


@lru_cache(maxsize=4096)
def _without_comments(sql: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), sql)


def sql_name(alias: str) -> str:
    return f"{alias}_view" if alias.lower() in _RESERVED or alias[:1].isdigit() else alias


class FieldExpressions(ABC):
    """A query's fields. An alias is the name by which the query knows a view."""

    # How many fields are being written when one is named by the very field or tile that is reported.
    own_depth = 0

    def __init__(self, draft: Draft, scope: ModelScope) -> None:
        self.draft, self.scope = draft, scope
        self.selection = TileSelection()
        # The aliases whose tables the SQL so far reads, and those whose rows it aggregates.
        self.needed: dict[str, None] = {}
        self.aggregated: dict[str, None] = {}
        self._writing: list[tuple[str, str]] = []

    @abstractmethod
    def view(self, alias: str) -> Resolved | None:
        """None if it is in a project that we do not have, or missing, which is then noted."""

    @abstractmethod
    def table(self, view: str) -> str:
        """What follows FROM for a view of this name."""

    def find(self, name: str, alias: str) -> tuple[str, LookmlField | None]:
        """The alias and the field that `field` or `alias.field` means. None for one that we cannot see."""
        alias, name = name.split(".", 1) if "." in name else (alias, name)
        view = self.view(alias)
        found = field_in(view.block, name) if view else None
        if view and (found is None or (view.is_open and not found.has_logic)):
            earlier = self.scope.earlier and self.scope.earlier.view(view.name)
            was = earlier and field_in(earlier.block, name)
            if not view.is_open or (was and was.has_logic and not found):
                self.missing(view, alias, name)
            return alias, None
        return alias, found

    def find_if_there(self, name: str, alias: str) -> LookmlField | None:
        """For a name that Looker may let pass though no field has it. Only losing the field is a failure."""
        owner, _, own = name.rpartition(".")
        owner, scope = owner or alias, self.scope
        view = self.view(owner) if owner == alias else scope.view(scope.view_behind(owner) or owner)
        found = field_in(view.block, own) if view else None
        earlier = scope.earlier.view(view.name) if scope.earlier and view and not found else None
        if view and earlier and field_in(earlier.block, own):
            self.missing(view, owner, own)
        return found

    def note_calendar(self, text: str) -> None:
        """Notes the model's start of the week or of the fiscal year, if a timeframe or a filter needs it."""
        for setting in settings_of(self.scope.root, CALENDAR_SETTINGS):
            if setting.partition("_")[0] in text.lower():
                self.draft.settings.add(setting)

    def missing(self, view: Resolved, alias: str, name: str) -> None:
        self.draft.use(self.scope, ("view", view.name), name)
        self.draft.refuse(
            f"names {code(f'{alias}.{name}')}, which does not exist", is_certain=not view.is_open
        )

    def reference(self, name: str, alias: str, *, is_shown: bool = True) -> str:
        alias, found = self.find(name, alias)
        view = self.view(alias)
        if not (found and view):
            self.needed[alias] = None
            return stand_in(f"{view.name if view else alias}.{name.rpartition('.')[2]}")
        if len(self._writing) <= self.own_depth:
            self.draft.use(self.scope, ("view", view.name), found.name, is_shown=is_shown)
        return self.value(found, alias)

    def value(self, field: LookmlField, alias: str) -> str:
        if (alias, field.name) in self._writing:
            self.draft.refuse(f"refers to itself through {code(f'{alias}.{field.name}')}")
            return "null"
        self._writing.append((alias, field.name))
        sql = self._measure(field, alias) if field.is_measure else self._dimension(field, alias)
        self._writing.pop()
        settings = settings_of(field.block, FIELD_SETTINGS)
        if field.part == "raw":
            settings = [one for one in settings if not one.startswith("convert_tz")]
        return self.draft.spend(stand_in(" ".join(settings), sql) if settings else sql)

    def _dimension(self, field: LookmlField, alias: str) -> str:
        block = field.block
        if block.key == "parameter" or (block.key == "filter" and not block.get("sql")):
            return stand_in(f"{field.name} {field.type} {block.text('default_value')}")
        if case := block.get("case"):
            whens = case.all("when")
            labels = repr([*(when.text("label") for when in whens), case.text("else")])
            return stand_in(labels, *(self.wrapped(sql, alias) for when in whens for sql in when.all("sql")))
        inputs = self._inputs(field, alias)
        if field.part == "raw" or (not field.part and field.type in (*_PLAIN_TYPES, "date_raw")):
            return inputs[0]
        timeframe = field.part or field.type.removeprefix("date_").removeprefix("duration_")
        self.note_calendar(timeframe)
        return stand_in(timeframe, *inputs)

    def _inputs(self, field: LookmlField, alias: str) -> list[str]:
        """Its `sql` and the like. With none, it reads the column of its own name."""
        block, view = field.block, self.view(alias)
        own = [self.wrapped(sql, alias) for sql in block.all("sql")[-1:]]
        own += [self.reference(name, alias) for key in _FIELD_KEYS for name in block.listed(key)]
        others = [self.wrapped(sql, alias) for key in _SQL_KEYS for sql in block.all(key)[-1:]]
        if own or (others and not block.get("sql_distinct_key")):
            return own + others
        self.needed[alias] = None
        if view and view.is_open:
            return [stand_in(f"{view.name}.{block.value}"), *others]
        return [f"{sql_name(alias)}.{block.value}", *others]

    def _measure(self, field: LookmlField, alias: str) -> str:
        kind = field.type
        if kind != "count" and kind not in _AGGREGATES and not kind.startswith(_OTHER_AGGREGATES):
            inputs = self._inputs(field, alias)
            filters = [logic(one) for one in field.block.all("filters")]
            is_plain = kind in _PLAIN_TYPES and not filters
            return inputs[0] if is_plain else stand_in(" ".join([kind, *filters]), *inputs)
        self.needed[alias] = None
        if kind in ("count", "sum", "average", "avg"):
            self.aggregated[alias] = None
        if kind != "count":
            self._refuse_inner_measures(field, alias)
        first, *others = ["1"] if kind == "count" else self._inputs(field, alias)
        conditions = sorted(self.condition(name, text, alias) for name, text in filter_pairs(field.block))
        if conditions:
            first = f"case when {' and '.join(conditions)} then {first} end"
        if kind == "count":
            return f"count({first if conditions else '*'})"
        if kind in _AGGREGATES and not others:
            return _AGGREGATES[kind].format(first)
        return f"max({stand_in(kind, first, *others)})"

    def _refuse_inner_measures(self, field: LookmlField, alias: str) -> None:
        for name in REFERENCE.findall(_without_comments(field.block.text("sql"))):
            if (inner := self.find_if_there(name, alias)) and inner.is_measure:
                self.draft.refuse(f"aggregates {code(name)}, which is a measure itself")

    def condition(self, name: str, expression: str, alias: str) -> str:
        """The SQL for a filter on a field. One that Looker writes plainly is written the same way here."""
        _, found = self.find(name, alias)
        sql = self.reference(name, alias, is_shown=False)
        expression = self.scope.project.with_constants(expression).strip()
        self.note_calendar(expression)
        is_plain = found and found.block.key == "dimension" and not found.block.get("case")
        kind = found.type if found and is_plain else ""
        if kind == "yesno" and expression.lower() in ("yes", "no"):
            return sql if expression.lower() == "yes" else f"(not coalesce({sql}, false))"
        # Words in capitals, such as NULL and EMPTY, may be Looker's own.
        if kind == "string" and _WORDS.fullmatch(expression) and not expression.isupper():
            return f"({sql} = '{expression}')"
        return stand_in(re.sub(r"\s*,\s*", ",", expression), sql)

    def primary_key(self, alias: str) -> str:
        view = self.view(alias)
        fields = fields_of(view.block).values() if view else ()
        key = next((one for one in fields if one.block.text("primary_key") == "yes"), None)
        return self.reference(key.name, alias, is_shown=False) if key else "null"

    def wrapped(self, parameter: LookmlParameter, alias: str) -> str:
        """An expression in parentheses. The line break ends any comment that we did not recognise."""
        sql = self.expand(parameter, alias).strip() or "null"
        return sql if _ATOM.fullmatch(parameter.value) else f"({sql}\n)"

    def expand(self, parameter: LookmlParameter, alias: str) -> str:
        draft, project, missing = self.draft, self.scope.project, list[str]()
        text = _PRODUCTION_ONLY.sub("", project.with_constants(parameter.value, missing))
        if missing and project.constants is not None and not self.scope.is_open:
            draft.refuse(f"names the constant {code(missing[0])}, which does not exist")
        draft.texts[text] = None
        draft.is_templated |= bool(missing) or "{%" in text or "{{" in text
        try:
            text = liquid.render(
                text, FieldContext(self, alias, is_table_name=parameter.key == "sql_table_name")
            )
        except liquid.LiquidError as error:
            draft.cannot_read(str(error), parameter)
            text = liquid.without_tags(text)
        return draft.spend(
            REFERENCE.sub(lambda found: self._substituted(found, alias), _without_comments(text))
        )

    def _substituted(self, found: re.Match[str], alias: str) -> str:
        name = found[1]
        owner, _, last = name.rpartition(".")
        if last == "TABLE":
            self.needed[owner or alias] = None
            return sql_name(owner or alias)
        if last == "SQL_TABLE_NAME":
            return self._table_in(found, owner or alias)
        if last == "EXTENDED":
            return stand_in(f"{alias} extended")
        return self.reference(name, alias)

    def _table_in(self, found: re.Match[str], view: str) -> str:
        """Looker calls a derived table by its view's name, and SQL around it may do so too."""
        table, text = self.table(view), found.string
        is_bare = _NO_ALIAS.match(text, found.end()) and re.search(rf"(?<![\w{{.]){view}\.\w", text)
        return f"{table} as {view}" if is_bare else table
