"""Finds the unread data code, such as a dashboard or a Spark job, that names a given table."""

import re
from collections.abc import Callable, Collection, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cache
from itertools import tee

from callisto_dagster.readers.orm.declarations import declared_names
from callisto_dagster.readers.part import WORD, grouped
from callisto_dagster.readers.unread import kinds
from callisto_dagster.readers.unread.files import UnreadFiles
from callisto_dagster.readers.unread.signs import Sign
from callisto_dagster.readers.word_hashes import unpacked, word_hash

_QUALIFIER = re.compile(r"""(\w+)[`"\]}\\]*\s*\.\s*[`"\[\\]*$""")
_TABLE_PLACE = re.compile(
    r"""(?:\b(?:from|join|into|table|update|using)\s+|["'`\[/]"""
    r"""|(?:table|name|view|model)\w*\s*[:=]\s*|^\s*- )$"""
)
_STAR = re.compile(r"select\s+(?:distinct\s+)?\*|\w\.\*|,\s*\*")


@dataclass(frozen=True)
class TableMention:
    table: str  # as it was asked for
    file: str
    line: int
    words: str  # why the file is data code; they complete "it ..."
    names: Collection[str]  # the words in it, in lower case
    takes_all: bool  # it may pass on columns that it does not name
    only_declares: bool = False  # it is an ORM's model of the table, which a new type does not stop


def mentions(
    files: UnreadFiles, tables: Collection[str], is_other: Callable[[str, str], bool]
) -> Iterator[TableMention]:
    """`is_other` says whether `schema.table` is known to be another table than the one asked for."""
    by_word = grouped((table.rpartition(".")[2].strip('"').lower(), table) for table in tables)
    # A name such as `daily sales` is several words, and a text that holds it holds the last.
    by_hash = grouped((word_hash(last), word) for word in by_word for last in WORD.findall(word)[-1:])
    wanted, order = set(by_hash), {word: place for place, word in enumerate(by_word)}
    for path in files.paths if tables else ():
        if kinds.syntax_of(path) == "other" and not kinds.data_format(path):
            continue
        if not (held := wanted.intersection(unpacked(files.word_hashes(path)))):
            continue
        text = files.text(path)
        lowered, sign_for = text.lower(), _signs(files, path, text)
        for word in sorted((word for one in held for word in by_hash[one]), key=order.__getitem__):
            for table in by_word[word] if word in lowered else ():
                if found := _mention(files, path, text, table, word, is_other, sign_for):
                    yield found


def _signs(files: UnreadFiles, path: str, text: str) -> Callable[[str], Sign | None]:
    """Gives the sign that the file does data work with a table. It is searched once, for all tables."""
    of_file = cache(lambda: files.sign(path, text))
    (found,) = tee(files.local_signs(text, sql=not path.endswith(".py")), 1)

    def sign_for(word: str) -> Sign | None:
        local = (sign for sign in copy(found) if "SQL" in sign.words or word in sign.words.lower())
        return of_file() or next(local, None)

    return sign_for


def _mention(
    files: UnreadFiles,
    path: str,
    text: str,
    table: str,
    word: str,
    is_other: Callable[[str, str], bool],
    sign_for: Callable[[str], Sign | None],
) -> TableMention | None:
    lowered, places = text.lower(), []
    for found in re.finditer(rf"(?<![\w-]){re.escape(word)}(?![\w(-])", lowered):
        before = lowered[max(found.start() - 200, 0) : found.start()].rpartition("\n")[2]
        qualifier = _QUALIFIER.search(before)
        is_comment = before.lstrip().startswith(("#", "//")) and " magic " not in before
        if not is_comment and (
            not is_other(f"{qualifier[1]}.{word}", table)
            if qualifier
            else _TABLE_PLACE.search(before) or not before.strip()
        ):
            places.append(found.start())
    # A migration ran once, and reads nothing now.
    if not places or kinds.is_migration(path, text) or files.python.follows(path, word):
        return None
    is_python = path.endswith(".py")
    sign = sign_for(word)
    if sign is None:
        return None
    is_frame = sign.words.startswith("uses") and kinds.syntax_of(path) != "settings"
    is_quoted = re.search(rf"""["'][^\s"']*\b{re.escape(word)}/?["']""", lowered) is not None
    takes_all = not kinds.is_dashboard(path) and (
        _STAR.search(lowered) is not None or (is_frame and is_quoted)
    )
    if is_python and sign.words.startswith("names") and (declared := declared_names(text, word)):
        return TableMention(
            table, path, lowered.count("\n", 0, places[0]) + 1, sign.words, declared, False, True
        )
    names = set(WORD.findall(lowered))
    return TableMention(table, path, lowered.count("\n", 0, places[0]) + 1, sign.words, names, takes_all)
