"""Collects one consumer's fields and derived tables, and all that is found while each is written as SQL."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from callisto_dagster.model.code import ConsumerField, ConsumerSql, FieldUse, Unreadable, shared_table
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.lookml.project.scope import Key, ModelScope
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.lookml.queries.liquid import Choices, LiquidError, renderings
from callisto_dagster.readers.stand_ins import (
    MAX_SQL_CHARACTERS,
    TOO_LARGE,
    TooLargeError,
    side_by_side,
    stand_in,
    unique_name,
)

# The name under which a view or an explore of a scope is reported, if it is.
ConsumerNames = Callable[[ModelScope, Key], str | None]

_VALIDATE = "Check it with Looker's validator."


class ConsumerWriter:
    def __init__(self, names: ConsumerNames) -> None:
        self.names = names
        self._fields: dict[str, ConsumerField] = {}
        self._shared: dict[str, ConsumerField] = {}

    @property
    def sql(self) -> ConsumerSql:
        return ConsumerSql(tuple(self._fields.values()), tuple(self._shared.values()))

    def share(self, view: str, sql: str, place: LookmlParameter) -> str:
        """The name by which fields read a derived table."""
        if sql not in self._shared:
            taken = {query.name for query in self._shared.values()}
            names = (shared_table(f"{view}__{number}" if number else view) for number in count())
            lines = range(place.line, place.line + sql.count("\n") + 1) if place.key == "sql" else ()
            self._shared[sql] = ConsumerField(
                name=next(name for name in names if name not in taken),
                file=place.file,
                line=place.line,
                sql=sql,
                lines=tuple(lines),
            )
        return self._shared[sql].name

    def add(
        self,
        name: str,
        place: LookmlParameter,
        write: Callable[["Draft"], str],
        *,
        is_check: bool = False,
        may_override: bool = False,
    ) -> None:
        """`write` gives the field's SELECT. It is called once for each way in which Liquid can turn out."""
        draft, variants = Draft(self, place), dict[str, Choices]()
        try:
            for choices, sql in renderings(lambda choices: write(draft.starting(choices))):
                variants.setdefault(sql, choices)
        except LiquidError as error:
            draft.cannot_read(str(error))
        except (TooLargeError, RecursionError):
            draft.cannot_read(TOO_LARGE)
        queries = list(variants) if len(variants) == 1 else [_tagged(*one) for one in variants.items()]
        unique = unique_name(name, self._fields)
        self._fields[unique] = ConsumerField(
            name=unique,
            file=place.file,
            line=place.line,
            sql=side_by_side(queries) + (draft.everything_read if draft.unreadable else ""),
            uses=tuple(draft.uses),
            settings=digest(*sorted(draft.settings)) if draft.settings else "",
            broken=draft.broken,
            unreadable=draft.unreadable,
            guess=draft.guess,
            is_templated=draft.is_templated,
            is_check=is_check,
            may_override=may_override,
        )


def _tagged(sql: str, choices: Choices) -> str:
    """Ties a rendering's rows and values to the choices behind it, so that swapped branches differ."""
    return f"select distinct {stand_in(repr(sorted(choices.chosen.items())))} as chosen, * from ({sql}) q"


@dataclass
class Draft:
    """One field while it is being written."""

    writer: ConsumerWriter
    place: LookmlParameter
    choices: Choices = field(default_factory=Choices)
    uses: dict[FieldUse, None] = field(default_factory=dict)
    settings: set[str] = field(default_factory=set)
    broken: Unreadable | None = None
    unreadable: Unreadable | None = None
    guess: Unreadable | None = None
    is_templated: bool = False
    # The derived tables of this rendering, by scope and view. One that is being written is empty.
    tables: dict[object, str] = field(default_factory=dict)
    # Every piece of LookML's SQL that was looked at.
    texts: dict[str, None] = field(default_factory=dict)
    _characters: int = 0

    def starting(self, choices: Choices) -> "Draft":
        self.choices, self.tables, self._characters = choices, {}, 0
        return self

    @property
    def everything_read(self) -> str:
        return "".join(f"\n{text}" for text in self.texts)

    def spend(self, sql: str) -> str:
        self._characters += len(sql) + 1
        if self._characters > MAX_SQL_CHARACTERS:
            raise TooLargeError
        return sql

    def use(self, scope: ModelScope, key: Key, name: str, *, is_shown: bool = True) -> None:
        if consumer := self.writer.names(scope, key):
            self.uses[FieldUse(consumer, name, is_shown)] = None

    def refuse(self, reason: str, *, is_certain: bool = True) -> None:
        """Notes that Looker would refuse the field. A certain reason replaces one that is not."""
        if self.broken is None or (is_certain and self.guess):
            self.broken = Unreadable(self.place.file, reason, _VALIDATE, self.place.line)
            doubt = f"it {reason}, unless an imported project has it"
            self.guess = None if is_certain else Unreadable("", doubt, _VALIDATE)

    def cannot_read(self, reason: str, place: LookmlParameter | None = None) -> None:
        place = place or self.place
        self.unreadable = self.unreadable or Unreadable(place.file, reason, "Review it yourself.", place.line)
