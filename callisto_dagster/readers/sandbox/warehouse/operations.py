"""What filters, tests, methods and operators do to placeholders, so that no edit to one of them is lost.

A step that makes text of text is hashed into the placeholder. One that picks among rows is recorded on the
query. A test is answered by `Fetches`.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from callisto_dagster.model.fetched import COLUMN_NAME, FETCHED, PLACEHOLDER, SINGLE, Placeholder
from callisto_dagster.readers.sandbox.environment import COMPARISONS
from callisto_dagster.readers.sandbox.messages import FETCHED_VALUE
from callisto_dagster.readers.sandbox.warehouse.fetches import CURRENT, Fetches, derived, described
from callisto_dagster.readers.sandbox.warehouse.results import Cell, Count, Items, ResultTable

_OPPOSITE = {"ne": "eq", "notin": "in"}
_MIRRORED = {"gt": "lt", "gteq": "lteq", "lt": "gt", "lteq": "gteq"}
_ASKS_FOR_ROWS = {("gt", 0): True, ("gteq", 1): True, ("eq", 0): False, ("lt", 1): False, ("lteq", 0): False}
_CASES = frozenset({"lower", "upper", "casefold"})
# These lay text out, or hand each item on.
_PLAIN_FOR_TEXT = frozenset({"string", "as_text", "safe", "indent", "format", "join", "is_list"})
_TRIMS = frozenset({"trim", "strip", "lstrip", "rstrip"})
_PLAIN_FOR_ITEMS = _PLAIN_FOR_TEXT | frozenset(
    "list map items keys values append extend insert update setdefault get copy add tojson attr".split()  # noqa: SIM905
)
_PICKERS = frozenset({"select", "reject", "selectattr", "rejectattr"})
_SUMMARIES = frozenset({"min", "max", "sum"})


def active() -> Fetches | None:
    fetches = CURRENT.get(None)
    return fetches if fetches and fetches.all else None


def placeholder_in(value: object) -> Placeholder | None:
    """The first placeholder in a value, or in what it holds."""
    if (fetches := active()) is None:
        return None
    if not isinstance(value, str) and not type(value).__module__.startswith(("builtins", "callisto_dagster")):
        return None
    text = value if isinstance(value, str) else repr(value)
    match = PLACEHOLDER.search(text) if FETCHED in text else None
    return Placeholder.of(match) if match and int(match[1]) < len(fetches.all) else None


def is_many(value: object) -> bool:
    return isinstance(value, ResultTable) or (isinstance(value, Collection) and not isinstance(value, str))


def apply(name: str, subject: Any, arguments: object, run: Callable[[], Any]) -> Any:
    """Runs a filter, a method or a function on its subject."""
    fetches, one = active(), placeholder_in(subject)
    if fetches is None or one is None:
        return _kept(run()) if fetches else run()
    if isinstance(subject, Count):
        return subject if name in ("int", "string", "abs") else Cell(derived(subject.text, name, arguments))
    if isinstance(subject, str):
        return _on_text(fetches, one, name, subject, arguments, run)
    if not is_many(subject):
        return run()
    fetch = fetches.of(one)
    if name in ("length", "count") and not arguments:
        return Count.of(len(subject), fetch)
    if isinstance(subject, Items | ResultTable):
        items = subject.rows if isinstance(subject, ResultTable) else subject
        if name in ("list", "first", "last"):
            return items.values(is_tuple=False) if name == "list" else items[-(name == "last")]
        if name in _SUMMARIES:
            return Cell(derived(str(items[0]), name, arguments))
    is_tested = name in _PICKERS and isinstance(arguments, tuple) and len(arguments) > name.endswith("attr")
    if name not in _PLAIN_FOR_ITEMS and not is_tested:
        fetch.use(name, arguments)
    return _kept(run())


def _kept(result: object) -> object:
    """A generator cannot be searched for placeholders without using it up."""
    return list(result) if isinstance(result, Iterator) else result


def _on_text(
    fetches: Fetches, one: Placeholder, name: str, text: str, arguments: object, run: Callable[[], Any]
) -> Any:
    is_escaping = name == "replace" and isinstance(arguments, tuple) and arguments[:1] == ("'",)
    if name in _PLAIN_FOR_TEXT or is_escaping or (name in _TRIMS and not arguments):
        return run()
    if name in _CASES and one.column == COLUMN_NAME:
        return derived(run())
    found = [match[0] for match in PLACEHOLDER.finditer(text)]
    whole = Cell(derived("".join(found), name, arguments, PLACEHOLDER.sub("?", text)))
    try:
        result = run()
    except (TypeError, ValueError, AttributeError):  # it takes a number or a date
        return whole
    if name in ("startswith", "endswith") and result and not PLACEHOLDER.fullmatch(text):
        return True
    if (isinstance(result, bool) and not name.startswith("as_")) or name in ("match", "search", "fullmatch"):
        return fetches.answer(one, name, arguments, PLACEHOLDER.sub("?", text))
    if isinstance(result, list | tuple):
        return Items(2, lambda row, index: Cell(derived(whole, row, index)))
    if not isinstance(result, str) or len(PLACEHOLDER.findall(result)) != len(found):
        return whole
    result = derived(result, name, arguments)
    return Cell(result) if PLACEHOLDER.fullmatch(result) else result


def compare(left: Any, how: str, right: Any) -> Any:
    fetches = active()
    if fetches is None or not placeholder_in((left, right)):
        return COMPARISONS[how](left, right)
    if how in _OPPOSITE:
        return not compare(left, _OPPOSITE[how], right)
    one, other = placeholder_in(left), placeholder_in(right)
    if one and other and one.query == other.query:
        # Two rows of one result are taken to differ.
        fetches.branches.decide(FETCHED_VALUE, how, can_force=False)
        return COMPARISONS[how](left, right)
    if one is None:
        assert other
        if how != "in":
            return compare(right, _MIRRORED.get(how, how), left)
        return _contains(fetches, other, right, left)
    if isinstance(left, Count):
        return _compare_count(fetches, one, left, how, right)
    if is_many(left) and not right:
        fetches.has_rows(fetches.of(one), "no rows")
        return False
    names = list(right) if how == "in" and is_many(right) else [right]
    if how in ("eq", "in") and _is_column_name(left) and not (how == "in" and isinstance(right, str)):
        fetches.look_for(fetches.of(one), _plain_names(names))
        if other is None:
            return False
    tested = sorted(map(described, names)) if how != "eq" else [described(right)]
    around = PLACEHOLDER.sub("?", left) if isinstance(left, str) else ""
    how = "in" if how == "eq" else "in text" if how == "in" and isinstance(right, str) else how
    return fetches.answer(one, how, tested, around, usually=how in ("gt", "gteq"))


def _plain_names(names: Collection[object]) -> list[str]:
    return [name for name in names if isinstance(name, str) and name and not placeholder_in(name)]


def _is_column_name(value: object) -> bool:
    match = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
    return match is not None and match[2] == COLUMN_NAME and not match[4]


def _contains(fetches: Fetches, one: Placeholder, holder: Any, item: Any) -> bool:
    if isinstance(holder, str):
        is_around = str(item) in PLACEHOLDER.sub("\0", holder)
        return is_around or fetches.answer(one, "contains", item)
    if item in holder:
        return True
    if any(map(_is_column_name, holder)):
        fetches.look_for(fetches.of(one), _plain_names([item]))
        return False
    if isinstance(holder, Mapping) and not placeholder_in(list(holder)):
        return False
    return fetches.answer(Placeholder(one.query, one.column, SINGLE, one.steps), "has", item, usually=True)


def _compare_count(fetches: Fetches, one: Placeholder, count: Count, how: str, other: Any) -> bool:
    usually = bool(COMPARISONS[how](int(count), other)) if isinstance(other, int | float) else False
    is_first_row = one.row != SINGLE and other in (0, 1)
    if one.row == SINGLE and not one.steps and isinstance(other, int) and (how, other) in _ASKS_FOR_ROWS:
        fetches.has_rows(fetches.of(one), "rows" if _ASKS_FOR_ROWS[how, other] else "no rows")
    elif not is_first_row:
        fetches.of(one).use(one.steps, how, other)
        fetches.branches.decide(FETCHED_VALUE, described((how, other)), can_force=one.row == SINGLE)
    return usually


def truth(value: Any) -> Any:
    fetches = active()
    one = fetches and placeholder_in(value)
    if not (fetches and one):
        return value
    is_single = one.row == SINGLE
    if is_many(value) or (is_single and isinstance(value, Count)):
        fetches.has_rows(fetches.of(one), "rows")
    elif isinstance(value, str) and PLACEHOLDER.fullmatch(value) and one.column != COLUMN_NAME:
        return not fetches.answer(one, "is empty")
    return value


def test(name: str, value: Any, arguments: tuple[object, ...], run: Callable[[], Any]) -> Any:
    """A Jinja test that depends on the value, such as `is none`."""
    fetches = active()
    one = placeholder_in(value) if fetches and isinstance(value, str | Count) else None
    is_whole = isinstance(value, Count) or (one and PLACEHOLDER.fullmatch(value))
    if not (fetches and one and is_whole) or (name == "none" and one.column == COLUMN_NAME):
        return run()
    return fetches.answer(one, name, arguments)


def calculate(left: Any, sign: str, right: Any, run: Callable[[], Any]) -> Any:
    if not active() or not placeholder_in([one for one in (left, right) if isinstance(one, str | Count)]):
        return run()
    if isinstance(left, int) and isinstance(right, int):
        count = left if isinstance(left, Count) else right
        assert isinstance(count, Count)
        text = derived(count.text, left, sign, right)
        return Count(int(run()), text, is_written_plainly=count.is_written_plainly)
    is_text = isinstance(left, str) and (isinstance(right, str) if sign == "+" else sign == "%")
    if is_text and not (sign == "%" and isinstance(left, Cell)):
        return run()
    found = "".join(match[0] for match in re.finditer(PLACEHOLDER, repr((left, right))))
    return Cell(derived(found, left, sign, right))


def look_up(
    entries: Mapping[Any, Any], key: Any, run: Callable[[], Any], *, has_default: bool = False
) -> Any:
    """An entry of one of the template's own dictionaries, chosen by a placeholder."""
    fetches = active()
    one = fetches and isinstance(key, str) and placeholder_in(key)
    if not (fetches and one) or not entries or placeholder_in(list(entries)):
        return run()
    if _is_column_name(key):
        fetches.look_for(fetches.of(one), _plain_names(list(entries)))
        return run()
    # Each entry is given to one row of the loop.
    for name, value in entries.items():
        if fetches.answer(one, "in", [described(name)], "?", usually=True):
            fetches.of(one).use(entries)
            return value
    return run() if has_default else next(iter(entries.values()))
