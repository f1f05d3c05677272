"""Finds one tree's items by the names in them. Each index is built when it is first needed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.code import SCRIPT_KINDS
from callisto_dagster.readers.part import WORD, Item
from callisto_dagster.readers.sql_text import WRITING_WORDS, table_word
from callisto_dagster.readers.word_hashes import unpacked, word_hash

_WRITING = frozenset(map(word_hash, WRITING_WORDS))


class ItemIndex:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.by_id: dict[str, Item] = {}
        self._added: list[Item] = []
        self._by_word = _Grouping(self, lambda item: unpacked(item.word_hashes))
        self._by_declared_read = _Grouping(self, lambda item: map(table_word, item.definition.depends_on))
        self._by_target = _Grouping(
            self, lambda item: map(table_word, filter(None, [item.definition.target]))
        )
        self._by_table = _Grouping(self, lambda item: {word for _, word in _tables(item)})

    def add(self, items: Iterable[Item], taken_lines: set[tuple[str, int]]) -> None:
        """Also drops the items whose SQL starts from those lines. Of two with one id, the later counts."""
        items = list(items)
        self._added += items
        self.by_id.update((item.definition.id, item) for item in items)
        if taken_lines:
            self.by_id = {
                id: one for id, one in self.by_id.items() if taken_lines.isdisjoint(one.source_lines)
            }

    def holding(self, word: str) -> list[Item]:
        likely = self.likely_holding(word)
        # A common word is in hundreds of files, which a later review need not read again.
        keyed = [item for item in likely if item.key]
        known: set[str] = set()
        if keyed:
            known = self._cache.remember(
                cache_key("holds a word", word, [item.key for item in keyed]),
                set[str],
                lambda: {item.definition.id for item in keyed if word in item.words},
            )
        return [one for one in likely if (one.definition.id in known if one.key else word in one.words)]

    def likely_holding(self, word: str) -> list[Item]:
        """Also those with the word in a comment, and a few without it. No text is read for this."""
        return self._by_word.get(word_hash(word))

    def writing(self, word: str) -> list[Item]:
        """The scripts whose text may create, fill or alter a table with this last word."""
        return [
            item
            for item in self.likely_holding(word)
            if item.definition.kind in SCRIPT_KINDS
            and not _WRITING.isdisjoint(unpacked(item.word_hashes))
            and item.may_write(word)
        ]

    def declared_readers(self, word: str) -> list[Item]:
        return self._by_declared_read.get(word)

    def named_after(self, word: str) -> list[Item]:
        return self._by_target.get(word)

    def schemas_with(self, word: str) -> set[str]:
        """The schemas in which a table of this name is built or declared; an empty one if none is given."""
        return {schema for item in self._by_table.get(word) for schema, own in _tables(item) if own == word}

    def table_words(self) -> list[str]:
        return [str(word) for word in self._by_table.groups()]


class _Grouping:
    """Groups the items of an index by keys, catching up with those that were added since it last did."""

    def __init__(self, index: ItemIndex, keys: Callable[[Item], Iterable[Hashable]]) -> None:
        self._index, self._keys = index, keys
        self._groups: dict[Hashable, list[Item]] = defaultdict(list)
        self._done = 0

    def get(self, key: Hashable) -> list[Item]:
        current = self._index.by_id
        found = {item.definition.id: item for item in self.groups().get(key, ())}
        return [item for id, item in found.items() if current.get(id) is item]

    def groups(self) -> dict[Hashable, list[Item]]:
        added, groups = self._index._added, self._groups
        for item in added[self._done :]:
            for key in self._keys(item):
                groups[key].append(item)
        self._done = len(added)
        return groups


def _tables(item: Item) -> Iterable[tuple[str, str]]:
    """The schema and the last word of each table that it clearly builds or declares."""
    kind, target = item.definition.kind, item.definition.target
    names = item.created_names if kind in SCRIPT_KINDS else ()
    for name in names or ([target] if target and kind not in ("test", "consumer") else ()):
        *_, schema, word = "", "", *WORD.findall(name.lower())
        yield schema, word
