"""`df.columns` where only the binder knows the columns: a list with one item that stands for each of them."""

import re
from collections.abc import Callable
from copy import copy
from itertools import product
from typing import Any

from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.frame import EACH_COLUMN, Frame, each_column
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.natives import UnknownItems, is_known
from callisto_dagster.readers.dataframe.python.values import Builtin, CannotFollowError, Unknown, describe
from callisto_dagster.readers.sandbox.messages import HOLE

_MOST_TESTS = 2


class _Probe:
    """Answers the tests that a comprehension makes of a name, and notes which those were."""

    def __init__(self) -> None:
        self.constants: dict[str, None] = {}  # the name is taken to be none of these
        self.patterns: dict[str, bool] = {}


class EachName(UnknownItems):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame.py, f"each column of {frame}", is_inert=True)
        self.frame_named = frame
        self.excluding: tuple[str, ...] = ()
        self.pattern = ""
        self.renaming: tuple[tuple[str, ...], ...] = ()
        self._probe: _Probe | None = None
        self.is_in_loop = False

    def looped(self) -> "EachName":
        return self.changed(is_in_loop=True)

    def changed(self, **changes: Any) -> "EachName":
        other = copy(self)
        vars(other).update(changes)
        other.text = (
            f"each column of {other.frame_named} {describe([other.excluding, other.pattern, other.renaming])}"
        )
        return other

    @property
    def is_single(self) -> bool:
        """Whether the code has one name in hand, in a loop or a comprehension, and not the whole list."""
        return self._probe is not None or self.is_in_loop

    @staticmethod
    def named(py: Evaluator, value: Any) -> "EachName | None":
        """The value itself, or the name that an f-string puts between a prefix and a suffix."""
        if isinstance(value, str) and len(parts := HOLE.split(value)) == 3:
            found = py.holes.get(parts[1])
            if isinstance(found, EachName):
                return found.changed(renaming=(*found.renaming, ("affix", parts[0], parts[2])))
        return value if isinstance(value, EachName) else None

    def selection(self, frame: Frame) -> dict[str, Any]:
        """The arguments of `each_column` that pick these columns from `frame`."""
        excluding = [fragments.name(name) for name in self.excluding]
        other = None if self.frame_named is frame else self.frame_named
        return {"excluding": excluding, "pattern": self.pattern, "of": other}

    def item(self, frame: Frame, template: str = EACH_COLUMN, alias: "EachName | None" = None) -> str:
        return each_column(template, renaming=alias.renaming if alias else (), **self.selection(frame))

    def get_attribute(self, name: str) -> Any:
        def rename(*args: Any) -> "EachName":
            if not is_known(args) or len(args) != 2 * (name == "replace"):
                raise CannotFollowError
            return self.changed(renaming=(*self.renaming, (name, *args)))

        if name in ("lower", "upper", "strip", "replace"):
            return Builtin(self.py, f"{self.text}.{name}", rename)
        if name in ("startswith", "endswith") and self._probe:
            form = "(?:{})" if name == "startswith" else ".*(?:{})$"
            return Builtin(self.py, f"{self.text}.{name}", lambda given: self._matches(form, given))
        return Unknown(self.py, self.text, is_inert=True).get_attribute(name)

    def _matches(self, form: str, given: Any) -> bool:
        texts = given if isinstance(given, tuple) else (given,)
        if self._probe is None or not is_known(texts) or self._is_renamed:
            raise CannotFollowError
        return self._probe.patterns.setdefault(form.format("|".join(map(re.escape, texts))), False)

    @property
    def _is_renamed(self) -> bool:
        return any(step[0] not in ("lower", "upper") for step in self.renaming)

    def contains(self, item: Any) -> Any:
        can_tell = self._probe and isinstance(item, str) and is_known(item) and not self._is_renamed
        return self._matches(".*(?:{})", item) if can_tell else super().contains(item)

    def is_among(self, holder: Any) -> Any:
        names = self.py.items(holder)
        if self._probe is None or names is None or self._is_renamed or not is_known(names):
            return Unknown(self.py, f"{self.text} in {describe(holder)}")
        self._probe.constants.update(dict.fromkeys(name for name in names if isinstance(name, str)))
        return False

    def binary(self, symbol: str, other: Any, reflected: bool) -> Any:
        if symbol in ("==", "!=") and isinstance(other, str) and self.is_among([other]) is False:
            return symbol == "!="
        return NotImplemented

    def comprehension(self, apply: Callable[[Any], list[Any]]) -> list[Any] | None:
        """Applies it once for each way in which a name can pass its tests, and to each name that it lists."""
        if self.renaming:
            return None
        probe = _Probe()
        probing = self.changed(_probe=probe)
        apply(probing)
        patterns, cases = list(probe.patterns), []
        for outcomes in product((True, False), repeat=min(len(patterns), _MOST_TESTS)):
            probe.patterns = dict(zip(patterns, outcomes, strict=False))
            cases.append((outcomes, apply(probing)))
            if len(probe.patterns) > len(outcomes):
                return None
        results = []
        for outcomes, produced in cases:
            tests = "".join(
                f"(?{'=' if ok else '!'}{one})" for one, ok in zip(patterns, outcomes, strict=True)
            )
            pattern = (self.pattern or "^") + tests if tests else self.pattern
            chosen = self.changed(pattern=pattern, excluding=(*self.excluding, *probe.constants))
            results += [_for_each(one, chosen) for one in produced]
        for name in (name for name in probe.constants if name not in self.excluding):
            chosen = self.changed(pattern=f"{self.pattern or '^'}{re.escape(name)}$")
            results += [_if_present(one, name, chosen) for one in apply(name)]
        return None if any(one is None for one in results) else results


def _for_each(result: Any, chosen: EachName) -> Any:
    if isinstance(result, tuple) and len(result) == 2:  # an entry of a dict
        key = _for_each(result[0], chosen)
        return (key, result[1]) if isinstance(key, EachName) else None
    if found := EachName.named(chosen.py, result):
        return chosen.changed(renaming=found.renaming)
    if not hasattr(result, "each"):
        return None
    column = copy(result)
    column.each = chosen
    return column


def _if_present(result: Any, name: str, chosen: EachName) -> Any:
    """What the comprehension gives for a name that it singles out, which the frame need not have."""
    if isinstance(result, tuple):
        return result
    return chosen if result == name else result if hasattr(result, "each") else None
