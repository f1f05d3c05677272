"""Lets an ALTER work on the columns that it names, so that a chain of them on one table stays quick."""

from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.sql.records import Column, Relation
from callisto_dagster.sql.session import BindSession

# No column of a real table starts with this.
_STAND_IN = "\0"


class UntouchedColumns:
    """Replaces each run of columns that the actions do not name with one stand-in, and puts them back."""

    def __init__(self, actions: Sequence[exp.Expr], session: BindSession) -> None:
        identifiers = (node for action in actions for node in action.find_all(exp.Identifier, exp.Var))
        self._named = set(map(session.name, identifiers))
        self._runs: dict[str, tuple[Column, ...]] = {}

    def taken_from(self, relation: Relation) -> Relation:
        columns, needed = relation.columns, self._named.union(*relation.keys)
        kept, start = [], 0
        for at in [*(at for at, column in enumerate(columns) if column.name in needed), len(columns)]:
            if start < at:
                kept.append(Column(f"{_STAND_IN}{start}", ""))
                self._runs[kept[-1].name] = columns[start:at]
            kept += columns[at : at + 1]
            start = at + 1
        return replace(relation, columns=tuple(kept))

    def put_back(self, relation: Relation) -> Relation:
        columns: list[Column] = []
        for column in relation.columns:
            columns += self._runs.get(column.name, (column,))
        return replace(relation, columns=tuple(columns))
