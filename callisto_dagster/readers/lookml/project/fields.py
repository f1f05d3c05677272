"""A view's fields, with each timeframe and interval of a dimension group as a field of its own."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from callisto_dagster.readers.lookml.project.parameters import HARMLESS
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter

_KINDS = ("dimension", "dimension_group", "measure", "filter", "parameter")
_DEFAULT_TIMEFRAMES = (
    "raw", "time", "date", "week", "month", "quarter", "year", "minute", "hour", "time_of_day", "hour_of_day",
    "day_of_week", "day_of_week_index", "day_of_month", "day_of_year", "week_of_year", "month_name",
    "month_num", "quarter_of_year",
)  # fmt: skip
_DEFAULT_INTERVALS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")
_FURTHER_TIMEFRAMES = ("fiscal_", "second", "milli", "micro", "minute", "hour")
_LIQUID_VALUE = re.compile(r"(?<![\w.])([\w.]+)\._(?:rendered_|linked_|filterable_)?value\b")


@dataclass(frozen=True, eq=False)
class LookmlField:
    name: str
    block: LookmlParameter
    # The timeframe or the interval, in a dimension group.
    part: str = ""

    @property
    def is_measure(self) -> bool:
        return self.block.key == "measure"

    @property
    def type(self) -> str:
        return self.block.text("type", "time" if self.part else "string")

    @property
    def has_logic(self) -> bool:
        return any(child.key not in HARMLESS for child in self.block.children)

    @property
    def also_selected(self) -> list[str]:
        """The fields that Looker adds to a query of this one, to sort it or to fill in its links."""
        links = (one.value for link in self.block.all("link") for one in link.children)
        texts = " ".join((self.block.text("html"), *links))
        return [*self.block.listed("order_by_field"), *_LIQUID_VALUE.findall(texts)]

    @property
    def allowed_values(self) -> list[str]:
        """A parameter's values, its default first."""
        values = (
            self.block.text("default_value"),
            *(one.text("value") for one in self.block.all("allowed_value")),
        )
        return list(dict.fromkeys(plain_value(value) for value in values if value))


def plain_value(written: str) -> str:
    """A parameter's value without its quotes, and without the `^` that escapes `_` in a filter."""
    return written.strip("'\"").replace("^", "")


@lru_cache(maxsize=16_384)
def fields_of(view: LookmlParameter) -> dict[str, LookmlField]:
    """By name, the earlier names that `alias` keeps included."""
    fields: dict[str, LookmlField] = {}
    for block in (child for child in view.children if child.key in _KINDS and child.is_block):
        own = _named(block.value, block)
        fields |= {one.name: one for one in own}
        for alias in block.listed("alias"):
            fields |= {one.name: one for one in _named(alias, block) if one.name not in fields}
    return fields


def _named(name: str, block: LookmlParameter) -> list[LookmlField]:
    if block.key != "dimension_group":
        return [LookmlField(name, block)]
    if block.text("type") == "duration":
        intervals = block.listed("intervals") or _DEFAULT_INTERVALS
        return [LookmlField(f"{part}s_{name}", block, part) for part in intervals]
    return [
        LookmlField(f"{name}_{part}", block, part)
        for part in block.listed("timeframes") or _DEFAULT_TIMEFRAMES
    ]


def field_in(view: LookmlParameter, name: str) -> LookmlField | None:
    """A group with no `timeframes` has them all. The `yesno` timeframe goes by the group's own name."""
    if found := fields_of(view).get(name):
        return found
    for group in view.all("dimension_group"):
        has_all = group.text("type") != "duration" and not group.get("timeframes")
        if name == group.value and (has_all or "yesno" in group.listed("timeframes")):
            return LookmlField(f"{name}_yesno", group, "yesno")
        part = name.removeprefix(f"{group.value}_")
        if has_all and part != name and part.startswith(_FURTHER_TIMEFRAMES):
            return LookmlField(name, group, part)
    return None


@lru_cache(maxsize=16_384)
def declared_twice(view: LookmlParameter) -> set[str]:
    """The names that two fields of one block have. A dimension group's name is only a prefix."""
    fields = (child for child in view.children if child.key in _KINDS and child.key != "dimension_group")
    return {name for name, times in Counter(one.value for one in fields).items() if times > 1}


def filter_pairs(block: LookmlParameter | None) -> list[tuple[str, str]]:
    """Each field of its `filters` with the filter's expression, in either spelling."""
    pairs = []
    for given in block.all("filters") if block else ():
        if given.is_block:
            pairs.append((given.text("field"), given.text("value")))
        else:
            pairs += [(pair.key, pair.value) for pair in given.children]
    return pairs
