"""Finds datasets and jobs by the names that people and SQL use for them."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from callisto_dagster.identity.naming import namespace_key, split_location, tidy_name
from callisto_dagster.identity.per_run import other_names
from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.spelling import ends_with, name_parts, name_tail

Named = TypeVar("Named", Dataset, Job)

_SEPARATOR = re.compile(r"[./]")
_QUOTES = str.maketrans("", "", '"`')
_LISTED = 8


def parts_of(name: str) -> tuple[str, ...]:
    """A name's parts for loose matching: without case or quotes, split at dots and slashes."""
    return tuple(filter(None, _SEPARATOR.split(name.translate(_QUOTES).casefold())))


def full_name(named: Dataset | Job) -> str:
    """A spelling that `NameIndex.find` never finds ambiguous."""
    return f"{named.namespace}/{named.name.lstrip('/')}"


def starting_with(ordered: Sequence[Dataset], namespace: str, prefix: str) -> Sequence[Dataset]:
    start, end = (bisect_left(ordered, Dataset(namespace, prefix + last)) for last in ("", chr(0x10FFFF)))
    return ordered[start:end]


class NameIndex(Generic[Named]):
    def __init__(self, names: Iterable[Named] = (), aliases: Iterable[tuple[Named, Named]] = ()) -> None:
        self._by_last: dict[str, list[tuple[tuple[str, ...], Named, Named]]] = defaultdict(list)
        self._by_full_name: dict[str, Named] = {}
        for name in names:
            self.add(name, name)
        for alias, name in aliases:
            self.add(alias, name)

    def add(self, spelling: Named, meaning: Named) -> None:
        self._by_full_name[full_name(spelling)] = meaning
        parts = parts_of(spelling.name)
        self._by_last[parts[-1] if parts else ""].append((parts, spelling, meaning))

    def ending_in(self, name: str, namespace: str | None = None) -> list[Named]:
        """The entries whose name ends with these parts. Exact spellings win over loose ones."""
        last = parts_of(name)
        found = [
            (spelling, meaning)
            for parts, spelling, meaning in self._by_last.get(last[-1] if last else "", ())
            if parts[-len(last) :] == last
            if namespace is None or namespace_key(namespace) == namespace_key(spelling.namespace)
        ]
        for wanted in (name, name.lower()):
            endings = (f".{wanted}", f"/{wanted}")
            if exact := {meaning for spelling, meaning in found if f".{spelling.name}".endswith(endings)}:
                return sorted(exact)
        return sorted({meaning for _, meaning in found})

    def tables_called(
        self, name: str, namespace: str | None = None, keep: Callable[[Named], bool] = lambda _: True
    ) -> list[Named]:
        """What a name in code may mean. The code, or else the producer, may have left out the database."""
        found = list(filter(keep, self.ending_in(name, namespace)))
        if found or len(name_parts(name)) < 3:
            return found
        shorter = self.ending_in(name_tail(name, 2), namespace)
        return [one for one in shorter if ends_with(name, one.name) and keep(one)]

    def matches(self, text: str) -> list[Named]:
        """What a person may mean: a dotted suffix in any letter case, perhaps after `namespace/`."""
        if text in self._by_full_name:
            return [self._by_full_name[text]]
        text = text.strip()
        found = self._in_namespace(None, text)
        for slash in re.finditer(r"(?<![:/])/", text):
            found = found or self._in_namespace(text[: slash.start()], text[slash.end() :])
        return found

    def _in_namespace(self, namespace: str | None, name: str) -> list[Named]:
        found = self.ending_in(name, namespace)
        if namespace and not found:
            found = self.ending_in(tidy_name(*split_location(namespace, name)), namespace)
            for other in other_names(namespace, name):
                found = found or self.ending_in(other, namespace)
        return [one for one in found if parts_of(one.name) == parts_of(name)] or found

    def find(self, text: str, what: str) -> Named:
        """The one match, or an error that lists the candidates or the nearest names."""
        found = self.matches(text)
        if len(found) == 1:
            return found[0]
        if found:
            names = [one.name for one in found]
            short = len(set(names)) == len(names)
            listed = ", ".join(one.name if short else full_name(one) for one in found[:_LISTED])
            more = f" and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
            raise InputError(f"`{text}` fits {len(found)} {what}s", next_step=f"Name one of: {listed}{more}.")
        raise InputError(f"no {what} is called `{text}`", next_step=self._advice(text, what))

    def _advice(self, text: str, what: str) -> str:
        entries = [entry for group in self._by_last.values() for entry in group]
        if not entries:
            return f"The store has no {what}s yet: run `callisto ingest` or `callisto refresh`."
        width = max(len(parts_of(text)), 1)
        suffixes = sorted({".".join(parts[-width:]) for parts, _, _ in entries})
        if close := did_you_mean(text, suffixes):
            return close
        last = (parts_of(text) or ("",))[-1]
        holding = sorted(
            {meaning.name for _, spelling, meaning in entries if last in spelling.name.casefold()}
        )
        if last and holding:
            return f"Did you mean {' or '.join(holding[:3])}?"
        return "`callisto coverage` shows what the store knows."
