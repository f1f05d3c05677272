"""What is known of English words: their senses, their endings, and which of them are everyday ones."""

import re
import tomllib
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, get_args

import snowballstemmer
from rapidfuzz import process
from rapidfuzz.distance import OSA

from callisto_dagster.chat.plain.text.senses import Sense
from callisto_dagster.model.graph import DatasetKind

# The kinds in the catalog that each word for a kind covers. A dataset is anything but a job or a column.
KINDS: dict[str, frozenset[str]] = {
    "table": frozenset({"table", "view", "stream"}),
    "view": frozenset({"view", "semantic_view", "lookml_view"}),
    "model": frozenset({"table", "view", "ml_model"}),
    "dataset": frozenset(get_args(DatasetKind)) - {"job"},
    "dashboard": frozenset({"dashboard", "workbook"}),
    "spreadsheet": frozenset({"spreadsheet"}),
    "ML model": frozenset({"ml_model"}),
    "agent": frozenset({"agent"}),
    "topic": frozenset({"topic"}),
    "folder": frozenset({"files"}),
    "job": frozenset({"job"}),
    "column": frozenset({"column"}),
}
LONGEST_PHRASE = 6


class Meaning(NamedTuple):
    senses: frozenset[Sense]
    # The key in `KINDS`, for a word that names a kind of thing.
    kind: str = ""


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    # A stemmer keeps state while it works, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def singular(word: str) -> str:
    if len(word) < 4 or word.endswith(("ss", "us", "is")):
        return word
    return re.sub(r"(?<=ss)es$|s$", "", re.sub("ies$", "y", word))


def _entries() -> Iterator[tuple[list[str], Sense, str]]:
    table = tomllib.loads(Path(__file__).with_name("senses.toml").read_text(encoding="utf-8"))
    for sense, phrases in table["senses"].items():
        yield from ((phrase.split(), Sense(sense), "") for phrase in phrases.split(","))
    for kind, phrases in table["kinds"].items():
        yield from ((phrase.split(), Sense.KIND, kind) for phrase in phrases.split(","))


class _Dictionary:
    def __init__(self) -> None:
        lines = Path(__file__).with_name("vocabulary.txt").read_text(encoding="utf-8").splitlines()
        # A single word is kept as it is written, and a phrase by its stems.
        self.meanings: dict[str, Meaning] = {}
        self.spellings: set[str] = set()
        for words, sense, kind in _entries():
            key = " ".join(map(stem, words)) if words[1:] else words[0]
            known = self.meanings.get(key, Meaning(frozenset()))
            self.meanings[key] = Meaning(known.senses | {sense}, known.kind or kind)
            self.spellings.update(words)
        # "Depends" is a form of "depend", and not of the longer "dependency", which has the same stem.
        longest_first = sorted((key for key in self.meanings if " " not in key), key=len, reverse=True)
        # "Total" is no form of "totally".
        self.by_stem = {
            stem(word): word for word in longest_first if word[-2:] != "ly" or stem(word)[-2:] == "li"
        }
        everyday = (word for line in lines if not line.startswith("#") for word in line.split())
        self.stems = {stem(word) for word in (*everyday, *self.spellings)}


_dictionary = cache(_Dictionary)


def meaning(words: Sequence[str]) -> Meaning | None:
    """
    >>> [min(meaning([word]).senses).value for word in ("depends", "dependents", "dependencies")]
    ['uses', 'downstream', 'upstream']
    """
    known = _dictionary()
    if words[1:]:
        return known.meanings.get(" ".join(map(stem, words)))
    forms = (words[0], singular(words[0]), known.by_stem.get(stem(words[0]), ""))
    return next((known.meanings[form] for form in forms if form in known.meanings), None)


def is_common(word: str) -> bool:
    """
    >>> [is_common(word) for word in ("dropping", "queries", "renamed", "invoices", "4x")]
    [True, True, True, False, True]
    """
    return not word[:1].isalpha() or stem(word) in _dictionary().stems


def one_slip_from(word: str, known: Collection[str]) -> list[str]:
    """The known words that are one typo away. Digits and first letters are never taken for typos."""
    if not (3 <= len(word) <= 30 and word.isalpha()):
        return []
    near = process.extract(word, list(known), scorer=OSA.distance, score_cutoff=1, limit=None)
    return sorted(other for other, _, _ in near if other[0] == word[0])


@lru_cache(maxsize=4096)
def respelled(word: str) -> str:
    """The word with a sense that this is a typo of, if there is just one. Else the word itself.

    >>> [respelled(word) for word in ("depnds", "braeks", "teh", "state", "slate")]
    ['depend', 'break', 'the', 'state', 'slate']
    """
    if is_common(word):
        return word
    known = _dictionary()
    if meaning([undoubled := re.sub(r"(.)\1+$", r"\1", word)]) and len(undoubled) > 3:
        return undoubled
    for written in (word, singular(word), stem(word)):
        is_stem = written not in (word, singular(word))
        spellings: Collection[str] = known.by_stem if is_stem else known.spellings
        near = [other for other in one_slip_from(written, spellings) if _is_likely_slip(written, other)]
        if len({stem(other) for other in near}) == 1:
            found = near[0] if near[0] in known.spellings else known.by_stem[near[0]]
            return f"{stem(found)}ed" if word.endswith("ed") and not found.endswith("ed") else found
    return word


def _is_likely_slip(written: str, meant: str) -> bool:
    """In a short word, a replaced or an added letter too often makes another real word."""
    if sorted(written) == sorted(meant):
        return True
    return len(written) >= (7 if len(written) == len(meant) else 4 if len(written) < len(meant) else 5)
