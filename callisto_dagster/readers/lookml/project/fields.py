"""A view's fields, with each timeframe and interval of a dimension group as a field of its own."""

from dataclasses import dataclass
from functools import lru_cache

from callisto_dagster.readers.lookml.project.parameters import HARMLESS
from callisto_dagster.readers.lookml.project.syntax import Parameter

_KINDS = ("dimension", "dimension_group", "measure", "filter", "parameter")
_DEFAULT_TIMEFRAMES = (
    "raw", "time", "date", "week", "month", "quarter", "year", "minute", "hour", "time_of_day", "hour_of_day",
    "day_of_week", "day_of_week_index", "day_of_month", "day_of_year", "week_of_year", "month_name",
    "month_num", "quarter_of_year",
)  # fmt: skip
_DEFAULT_INTERVALS = ("second", "minute", "hour", "day", "week", "month", "quarter", "year")


@dataclass(frozen=True, eq=False)
class LookmlField:
    name: str
    block: Parameter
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
def fields_of(view: Parameter) -> dict[str, LookmlField]:
    """By name, the earlier names that `alias` keeps included."""
    fields: dict[str, LookmlField] = {}
    for block in (child for child in view.children if child.key in _KINDS and child.is_block):
        own = _named(block.value, block)
        fields |= {one.name: one for one in own}
        for alias in block.listed("alias"):
            fields |= {one.name: one for one in _named(alias, block) if one.name not in fields}
    return fields


def _named(name: str, block: Parameter) -> list[LookmlField]:
    if block.key != "dimension_group":
        return [LookmlField(name, block)]
    if block.text("type") == "duration":
        intervals = block.listed("intervals") or _DEFAULT_INTERVALS
        return [LookmlField(f"{part}s_{name}", block, part) for part in intervals]
    return [
        LookmlField(f"{name}_{part}", block, part)
        for part in block.listed("timeframes") or _DEFAULT_TIMEFRAMES
    ]


def field_in(view: Parameter, name: str) -> LookmlField | None:
    """A group that lists no timeframes is taken to have any that is asked for, such as a fiscal one."""
    if found := fields_of(view).get(name):
        return found
    for group in view.all("dimension_group"):
        has_all = group.text("type") != "duration" and not group.get("timeframes")
        part = name.removeprefix(f"{group.value}_")
        if (
            has_all
            and part != name
            and part.startswith(("fiscal_", "second", "milli", "micro", "minute", "hour"))
        ):
            return LookmlField(name, group, part)
    return None


def filter_pairs(block: Parameter | None) -> list[tuple[str, str]]:
    """Each field of its `filters` with the filter's expression, in either spelling."""
    pairs = []
    for given in block.all("filters") if block else ():
        if given.is_block:
            pairs.append((given.text("field"), given.text("value")))
        else:
            pairs += [(pair.key, pair.value) for pair in given.children]
    return pairs
