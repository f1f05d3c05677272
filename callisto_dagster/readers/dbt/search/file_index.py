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
from callisto_dagster.readers.part import WORD, skim

# A posting is a number: three bytes of a term's hash, then one for the file's place in its shard.
_HASH, _PLACE = 0xFFFFFF00, 0xFF
_LOWEST_BYTE = array("I", [1]).tobytes().index(1)
_USUAL_SHARD = 128


class _Shard(Struct):
    """The terms of some neighbouring files. It is cached as one, so an edit costs one shard."""

    postings: bytes  # sorted
    patterns: dict[str, list[int]]  # the terms with a `*`, each with the places of its files


class TermPatterns:
    """Terms such as `ref=dex_*_trades`, each with what has it."""

    def __init__(self, holders: Iterable[tuple[str, str]]) -> None:
        self._exact: dict[str, set[str]] = defaultdict(set)
        self._by_kind: dict[str, dict[tuple[str, ...], set[str]]] = defaultdict(lambda: defaultdict(set))
        for term, holder in holders:
            kind, _, pattern = term.partition("=")
            pieces = tuple(pattern.split("*"))
            (self._by_kind[kind][pieces] if pieces[1:] else self._exact[term]).add(holder)

    def matching(self, kind: str, name: str) -> set[str]:
        return set().union(self._exact.get(f"{kind}={name}", ()), *self.holders(kind, name))

    def holders(self, kind: str, name: str) -> list[set[str]]:
        """Those of each term with a `*` that fits. Do not edit them."""
        return [
            holders
            for pieces, holders in self._by_kind[kind].items()
            if name.startswith(pieces[0])
            and name.endswith(pieces[-1])
            and all(map(name.__contains__, pieces))
        ]


class FileIndex:
    """Searches the templates or the YAML files of one package."""

    def __init__(self, folders: Sequence["FolderIndex"]) -> None:
        self._folders = folders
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
        fitting = (holders for one in self._folders for holders in one.patterns.holders(kind, name.lower()))
        return [*fitting, self.holding(f"{kind}={name}")]

    def _holding(self, term: str) -> frozenset[str]:
        return frozenset(path for folder in self._folders for path in folder.holding(term))


class FolderIndex:
    """The files of one folder. The projects that use the folder share it, on both sides if it is the same."""

    def __init__(self, tree: Tree, paths: Sequence[str], kept: Cache, *, is_yaml: bool) -> None:
        self._tree, self._paths, self._cache, self._is_yaml = tree, paths, kept, is_yaml
        self.holding = cache(self._holding)

    def _holding(self, term: str) -> list[str]:
        may_follow_dot = not self._is_yaml and WORD.fullmatch(term)
        found: list[str] = []
        for spelling in (term, f".{term}") if may_follow_dot else (term,):
            first = crc32(spelling.lower().encode(errors="replace")) & _HASH
            for paths, postings, _ in self._shards:
                start = bisect_left(postings, first)
                if start < len(postings) and postings[start] & _HASH == first:
                    end = bisect_left(postings, first + _PLACE + 1, start)
                    found += (paths[posting & _PLACE] for posting in postings[start:end])
        return found

    @cached_property
    def patterns(self) -> TermPatterns:
        return TermPatterns(
            (term, paths[place])
            for paths, _, patterns in self._shards
            for term, places in patterns.items()
            for place in places
        )

    @cached_property
    def _shards(self) -> list[tuple[list[str], Sequence[int], dict[str, list[int]]]]:
        found: list[tuple[list[str], Sequence[int], dict[str, list[int]]]] = []
        for paths in _split(self._paths):
            key = cache_key("dbt terms", self._is_yaml, list(map(self._tree.files.get, paths)))
            if (shard := self._cache.get(key, _Shard)) is None:
                # If a file turns out to be missing, the cache may have the shard without it.
                texts = [skim(self._tree, path) for path in paths]
                shard = self._cache.remember(key, _Shard, partial(self._index, texts))
            found.append((paths, array("I", shard.postings), shard.patterns))
        return found

    def _index(self, texts: list[str]) -> _Shard:
        hashes, places = array("I"), bytearray()
        patterns = defaultdict(list)
        for place, text in enumerate(texts):
            words, terms = terms_of(text, is_yaml=self._is_yaml)
            for term in terms:
                if "*" in term:
                    patterns[term].append(place)
                else:
                    words.add(term.encode(errors="replace"))
            hashes.fromlist(list(map(crc32, words)))
            places += bytes([place]) * len(words)
        memoryview(hashes).cast("B")[_LOWEST_BYTE :: hashes.itemsize] = places
        return _Shard(array("I", sorted(hashes)).tobytes(), patterns)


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
