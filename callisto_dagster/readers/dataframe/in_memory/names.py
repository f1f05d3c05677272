"""What the code itself shows of a frame's column names.

The binder ignores letter case, and these libraries do not. So the reader keeps each name's spelling.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.python.natives import is_known, plain_value
from callisto_dagster.readers.dataframe.python.values import CannotFollowError

# pandas also names columns with numbers, and with tuples after several aggregates of one column.
Label = str | int | tuple[str, ...]


def label_of(value: Any) -> Label:
    value = plain_value(value)
    if isinstance(value, str | int | tuple) and not isinstance(value, bool) and is_known(value):
        return value
    raise CannotFollowError


def labels_of(value: Any) -> list[Label]:
    """One name, or a list of them."""
    many = sorted(value) if isinstance(value, set) else value
    return [label_of(one) for one in many] if isinstance(many, list | tuple) else [label_of(value)]


def text_of(label: Label) -> str:
    return str(label[0] if isinstance(label, tuple) and not any(label[1:]) else label)


def folded(label: Label) -> str:
    return text_of(label).lower()


def sql_name(label: Label) -> str:
    return fragments.name(text_of(label))


@dataclass(frozen=True)
class ColumnNames:
    order: tuple[Label, ...] | None = None  # all columns, if the code lists them
    spelled: dict[str, str] = field(
        default_factory=dict
    )  # those that it made or has read, by their folded names
    case: str = ""  # `lower` or `upper`, if it gave that case to all the others

    @staticmethod
    def of(labels: Iterable[Label]) -> "ColumnNames":
        return ColumnNames(()).adding(labels)

    def copy(self) -> "ColumnNames":
        return replace(self, spelled=dict(self.spelled))

    def is_misspelled(self, label: Label) -> bool:
        """Whether a column that has this name, ignoring case, has it in another case."""
        text = text_of(label)
        return text != self.spelled.get(text.lower(), self._usual(text))

    def _usual(self, text: str) -> str:
        return {"lower": text.lower(), "upper": text.upper()}.get(self.case, text)

    def adding(self, labels: Iterable[Label]) -> "ColumnNames":
        """Declines two names that differ only in case, which the binder would take for one."""
        spelled, order = dict(self.spelled), dict.fromkeys(self.order or ())
        for label in labels:
            if spelled.setdefault(folded(label), text_of(label)) != text_of(label):
                raise CannotFollowError
            order[label] = None
        return ColumnNames(None if self.order is None else tuple(order), spelled, self.case)

    def without(self, labels: Collection[Label]) -> "ColumnNames":
        gone = set(map(folded, labels))
        order = self.order and tuple(label for label in self.order if folded(label) not in gone)
        return ColumnNames(
            order, {key: text for key, text in self.spelled.items() if key not in gone}, self.case
        )

    def renaming(self, new: Mapping[Label, Label]) -> "ColumnNames":
        if self.order is not None:
            return ColumnNames.of(new.get(label, label) for label in self.order)
        return self.without(new).adding(new.values())

    def unlisted(self) -> "ColumnNames":
        """After a step that keeps columns which the reader cannot name."""
        is_uniform = all(text == self._usual(text) for text in self.spelled.values())
        return ColumnNames(case=self.case if is_uniform else "")

    def recased(self, steps: Iterable[Sequence[str]]) -> "ColumnNames":
        """After all columns are renamed by these steps of `each_column`."""
        case = self.unlisted().case
        for step, *texts in steps:
            is_kept = all(text == ColumnNames(case=case)._usual(text) for text in texts)
            case = step if step in ("lower", "upper") else case if is_kept else ""
        return ColumnNames(case=case)

    def beside(self, other: "ColumnNames") -> "ColumnNames":
        """The names of two frames that are stacked, or joined with no name in common."""
        names = self.adding(other.spelled.values() if other.order is None else other.order)
        cases = {one.case for one in (self, other) if one.order is None}
        order = None if other.order is None else names.order
        return ColumnNames(order, names.spelled, cases.pop() if len(cases) == 1 else "")

    def joined(
        self, other: "ColumnNames", merged: Collection[Label], suffixes: tuple[str, str]
    ) -> "ColumnNames":
        """`merged` are the right side's columns that the join leaves out."""
        right = other.without(merged)
        both = self.beside(right)
        if self.order is None or right.order is None:
            # Any name may have been given a suffix, so none is sure to be there.
            return both.recased([("affix", *suffixes)])
        shared = set(self.order) & set(right.order)
        sides = zip((self.order, right.order), suffixes, strict=True)
        return ColumnNames.of(
            f"{one}{suffix}" if one in shared else one for side, suffix in sides for one in side
        )
