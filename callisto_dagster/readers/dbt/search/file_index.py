"""Finds the files that have a term of `outline`. It may give a few more, and never misses one."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cache, cached_property, partial
from zlib import crc32

from msgspec import Struct

from callisto_dagster.model.cache import Cache, cache_key
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dbt.search.outline import terms_of
from callisto_dagster.readers.part import skim

# A posting is a number: three bytes of a term's hash, then one for the file's place in its shard.
_HASH, _PLACE = 0xFFFFFF00, 0xFF
_USUAL_SHARD = 128


class _Shard(Struct):
    """The terms of some neighbouring files. It is cached as one, so an edit costs one shard."""

    postings: bytes  # sorted
    patterns: dict[str, list[int]]  # the terms with a `*`, each with the places of its files


class TermPatterns:
    """Terms such as `ref=dex_*_trades`, each with what has it."""

    def __init__(self, holders: Iterable[tuple[str, str]]) -> None:
        self._by_kind: dict[str, dict[tuple[str, ...], set[str]]] = defaultdict(lambda: defaultdict(set))
        for term, holder in holders:
            kind, _, pattern = term.partition("=")
            self._by_kind[kind][pattern.partition("*")].add(holder)

    def matching(self, kind: str, name: str) -> set[str]:
        return set().union(*self.holders(kind, name))

    def holders(self, kind: str, name: str) -> list[set[str]]:
        """Those of each term that fits. Do not edit them."""
        return [
            holders
            for (start, star, end), holders in self._by_kind[kind].items()
            if ((name.startswith(start) and name.endswith(end)) if star else name == start)
        ]


class FileIndex:
    def __init__(self, tree: Tree, folders: Iterable[Sequence[str]], kept: Cache, *, is_yaml: bool) -> None:
        """`folders` has the paths of each folder. Projects that share a folder share its shards."""
        self._tree, self._folders, self._cache, self._is_yaml = tree, folders, kept, is_yaml
        self.holding = cache(self._holding)
        self._holders = cache(self._find_holders)

    def holding_any(self, terms: Iterable[str]) -> set[str]:
        return {path for term in terms for path in self.holding(term)}

    def matching(self, kind: str, name: str) -> set[str]:
        """The files with the term `kind=name`, written out or as a pattern."""
        return set().union(*self._holders(kind, name))

    def matching_among(self, paths: set[str], kind: str, names: Iterable[str]) -> set[str]:
        """Those of a few files that match any of the names. Thousands of others may match too."""
        return {path for name in names for holders in self._holders(kind, name) for path in paths & holders}

    def _find_holders(self, kind: str, name: str) -> list[Set[str]]:
        return [*self._patterns.holders(kind, name.lower()), self.holding(f"{kind}={name}")]

    def _holding(self, term: str) -> frozenset[str]:
        first = crc32(term.lower().encode(errors="replace")) & _HASH
        found: list[str] = []
        for paths, postings, _ in self._shards:
            start = bisect_left(postings, first)
            if start < len(postings) and postings[start] & _HASH == first:
                end = bisect_left(postings, first + _PLACE + 1, start)
                found += (paths[posting & _PLACE] for posting in postings[start:end])
        return frozenset(found)

    @cached_property
    def _patterns(self) -> TermPatterns:
        return TermPatterns(
            (term, paths[place])
            for paths, _, patterns in self._shards
            for term, places in patterns.items()
            for place in places
        )

    @cached_property
    def _shards(self) -> list[tuple[list[str], Sequence[int], dict[str, list[int]]]]:
        found: list[tuple[list[str], Sequence[int], dict[str, list[int]]]] = []
        for paths in (paths for folder in self._folders for paths in _split(folder)):
            key = cache_key("dbt terms", self._is_yaml, [self._tree.files[path] for path in paths])
            if (shard := self._cache.get(key, _Shard)) is None:
                # If a file turns out to be missing, the cache may have the shard without it.
                texts = [skim(self._tree, path) for path in paths]
                shard = self._cache.remember(key, _Shard, partial(self._index, texts))
            found.append((paths, array("I", shard.postings), shard.patterns))
        return found

    def _index(self, texts: list[str]) -> _Shard:
        postings: list[int] = []
        patterns = defaultdict(list)
        for place, text in enumerate(texts):
            words, terms = terms_of(text, is_yaml=self._is_yaml)
            for term in terms:
                if "*" in term:
                    patterns[term].append(place)
                else:
                    words.add(term.encode(errors="replace"))
            postings += [hashed & _HASH | place for hashed in map(crc32, words)]
        return _Shard(array("I", sorted(postings)).tobytes(), patterns)


def _split(paths: Sequence[str]) -> Iterator[list[str]]:
    """Ends each shard at a path chosen by its hash, so that a new file does not shift the other shards."""
    shard: list[str] = []
    for path in paths:
        shard.append(path)
        if len(shard) > _PLACE or crc32(path.encode(errors="replace")) % _USUAL_SHARD == 0:
            yield shard
            shard = []
    if shard:
        yield shard
