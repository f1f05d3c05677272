"""What Liquid's variables stand for in one query."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.lookml.project.fields import LookmlField, plain_value
from callisto_dagster.readers.lookml.queries.liquid import LiquidError, Position
from callisto_dagster.readers.stand_ins import stand_in

if TYPE_CHECKING:
    from callisto_dagster.readers.lookml.queries.expressions import FieldExpressions

_STATE = re.compile(r"([\w.]+)\._(in_query|is_selected|is_filtered)")
_PARAMETER_IS = re.compile(r"""([\w.]+)\._parameter_value ?== ?("[^"]*"|'[^']*'|[\w.-]+)""")
_PLAIN = re.compile(r"[\w. ]*|\w+(?:[.-]\w+)*")


@dataclass
class TileSelection:
    """What a tile asks for, by `alias.field`. For any other query it is not known."""

    is_known: bool = False
    fields: set[str] = field(default_factory=set)
    # Each filter's value, or None where the person who opens the dashboard sets it.
    filters: dict[str, str | None] = field(default_factory=dict)


class FieldContext:
    """The `LiquidContext` for SQL in the view that the query knows as `alias`."""

    def __init__(self, query: "FieldExpressions", alias: str, *, is_table_name: bool) -> None:
        self._query, self._alias, self._is_table_name = query, alias, is_table_name
        self._choices, self._selection = query.draft.choices, query.selection

    def _full(self, name: str) -> str:
        return name if "." in name else f"{self._alias}.{name}"

    def _field(self, name: str) -> LookmlField | None:
        return self._query.find_if_there(name, self._alias)

    def holds(self, test: str, place: tuple[str, int]) -> bool:
        test = test.strip()
        if "!=" in test:
            return not self.holds(test.replace("!=", "==", 1), place)
        if test in ("true", "false"):
            return test == "true"
        if (found := _PARAMETER_IS.fullmatch(test)) and (values := self._values(found[1], place)):
            return self._choices.pick(self._full(found[1]), values, place) == plain_value(found[2])
        if (found := _STATE.fullmatch(test)) and (known := self._state(*found.groups())) is not None:
            return known
        return self._choices.pick(test.replace('"', "'").replace(" ", ""), ("no", "yes"), place) == "yes"

    def _state(self, name: str, state: str) -> bool | None:
        selection, full = self._selection, self._full(name)
        if not selection.is_known or ("." not in name and self._query.scope.view(name)):
            return None
        if state != "is_filtered" and full in selection.fields:
            return True
        if state == "is_selected" or full not in selection.filters:
            return False
        return None if selection.filters[full] is None else bool(selection.filters[full])

    def _values(self, name: str, place: tuple[str, int]) -> list[str]:
        """The values that a parameter can have here. Empty if they are not listed."""
        parameter, selection = self._field(name), self._selection
        default = plain_value(parameter.block.text("default_value")) if parameter else ""
        given = selection.filters.get(self._full(name), default)
        if selection.is_known and given:
            return [plain_value(given)]
        if parameter is None or not parameter.block.get("allowed_value"):
            return []
        # With no default it may be unset, which only an `else` provides for.
        return parameter.allowed_values + ([""] if "else" in place[0] and not default else [])

    def value(self, tag: str, argument: str, place: tuple[str, int], position: Position) -> str:
        in_name = position != "value" or self._is_table_name
        if tag == "parameter" or (not tag and re.fullmatch(r"[\w.]+\._parameter_value", argument)):
            return self._parameter(argument.removesuffix("._parameter_value"), place, position)
        if tag in ("date_start", "date_end"):
            self._field(argument)
            return stand_in(f"{tag} {argument}")
        if tag:
            raise LiquidError(f"Liquid's {code(tag)} is not followed")
        if re.fullmatch(r"[\w.]+\._sql", argument):
            return f"${{{argument.removesuffix('._sql')}}}"
        if argument == "_view._name":
            return self._alias
        if not argument.startswith(("_user_attributes", "_filters", "_access_filters", "_model", "_explore")):
            raise LiquidError("it writes a Liquid variable into its SQL")
        # A part of a name that is not known is written as the other readers write a parameter.
        self._query.draft.settings.add(argument)
        return f"__{'_'.join(re.findall('[A-Za-z0-9]+', argument))}__" if in_name else stand_in(argument)

    def _parameter(self, name: str, place: tuple[str, int], position: Position) -> str:
        parameter = self._field(name)
        default = parameter.block.text("default_value") if parameter else ""
        if parameter and parameter.type == "unquoted":
            values = [one for one in self._values(name, place) or [default] if one]
            if values and all(map(_PLAIN.fullmatch, values)):
                return self._choices.pick(self._full(name), values, place) or values[0]
            if not (position == "quoted" or self._is_table_name):
                raise LiquidError(f"the parameter {code(name)} writes any name into its SQL")
        self._query.draft.settings.add(f"{name} {default}")
        if position != "value" or self._is_table_name:
            return f"__{name.replace('.', '_')}__"
        is_interval = re.search(rf"(?i)interval\s+\{{[%{{]-?\s*(parameter\s+)?{re.escape(name)}\b", place[0])
        return "1" if is_interval or (parameter and parameter.type == "number") else stand_in(name)

    def filtered(self, name: str) -> tuple[str, str]:
        found = self._field(name) if name else None
        default = found.block.text("default_value") if found else ""
        self._query.note_calendar(default)
        opening, _, closing = stand_in(f"{name} {default}", "@").partition("@")
        return opening, closing
