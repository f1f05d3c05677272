"""Decides whether an edit to a file that no reader covers in full is unread, or ignored by a rule."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.readers.part import REVIEW_OR_EXCLUDE, WORD, skim
from callisto_dagster.readers.scripts.python_code import Piece, python_logic
from callisto_dagster.readers.sql_text import without_comments
from callisto_dagster.readers.unread import kinds, signs
from callisto_dagster.readers.unread.files import UnreadFiles
from callisto_dagster.readers.unread.settings import first_difference
from callisto_dagster.readers.unread.signs import Sign

NO_SIGN = "it shows no sign of data work"
_NO_LOGIC = "only comments, layout or descriptions change"

_COMMENTS = {
    "#": (".py", ".ipynb", ".r", ".rb", ".sh", ".lkml", ".lookml", ".tf", ".tfvars",
          ".yml", ".yaml", ".toml"),
    "//": (".scala", ".java", ".kt", ".go", ".js", ".ts", ".tsx", ".cs", ".rs", ".php", ".tf", ".sqlx"),
}  # fmt: skip
_STRING = re.compile(
    r'(?s)""".*?"""|\'\'\'.*?\'\'\'|`[^`]*+`|"(?:[^"\\\n]|\\.)*+"|\'(?:[^\'\\\n]|\\.)*+\'|<<[~-]*\W?([A-Z]+)\b.*?\n\s*\1\b'
)
_SQL_FRAGMENT = re.compile(r"""["'`]\s*(?:AND|OR|WHERE|JOIN|LEFT JOIN|ORDER BY|GROUP BY|HAVING|LIMIT)\s""")
_MOST_COMPARED_LINES = 20_000

Sides = tuple[UnreadFiles, UnreadFiles]
# The lines of a file, at the base and at the head, whose edits a reader accounts for.
Covered = Sequence[Collection[int]]
_UNDO = re.compile(r"(?ms)^[ \t]*def down\b.*?(?=^[ \t]*def |\Z)")
_OPERATION = re.compile(
    r"^[ \t]*((?:add|create|remove|drop|rename|change)_\w+|execute|t\.(?:remove|rename|change)\w*)\b",
    re.MULTILINE,
)
_ADDING = frozenset(
    {"create_table", "add_column", "add_index", "remove_index", "add_reference", "create_join_table"}
)
_REQUIRED_COLUMN = re.compile(r"add_(?:column|reference) (?![^\n]*default)[^\n]*null: false")
# An application's own calls on its models may rewrite any row.
_OTHER_WORK = re.compile(r"\.(?:update|delete|destroy|save|execute|find_each|insert)\w*\b")


def classify_edit(
    path: str, sides: Sides, table_folders: tuple[Collection[str], Collection[str]], covered: Covered
) -> Unreadable | str:
    """Why the edit is unread, or else, as a string, why it is harmless."""
    before, after = (side.text(path) for side in sides)
    is_edit = all(path in side.tree.files for side in sides)
    if is_edit and before and _code_lines(path, before) == _code_lines(path, after):
        return _NO_LOGIC
    if kinds.is_migration(path, before or after):
        return _migration(path, before, after)
    if path.endswith(".py"):
        return _python(path, sides, before, after, covered)
    folder = path.rpartition("/")[0]
    inside = folder + "/"
    is_settings = kinds.syntax_of(path) == "settings" and not any(signs.sql_in(before + after))
    for lacking, folders, fate in zip(sides, table_folders[::-1], ("new", "deleted"), strict=True):
        holds_tables = any(f"{other}/".startswith(inside) for other in folders)
        if is_settings and holds_tables and not any(other.startswith(inside) for other in lacking.tree.files):
            return f"it describes tables that are {fate}"
    if folder in table_folders[0] or folder in table_folders[1]:
        return _settings(path, sides, Sign("lies in the folder of a table"), of_table=True)
    sign = sides[1].sign(path, after) or sides[0].sign(path, before)
    if sign is None and kinds.syntax_of(path) == "program" and (found := _near_data(path, sides, covered)):
        return found
    if sign is None and (job := sides[path in sides[1].tree.files].used_by(path)):
        sign = Sign(f"is named by {code(job)}")
    return _settings(path, sides, sign, of_table=False) if sign else NO_SIGN


def _unread(path: str, words: str, line: int | None, what: str = "the change") -> Unreadable:
    return Unreadable(path, f"it {words}, and {what} cannot be followed", REVIEW_OR_EXCLUDE, line)


def _code_lines(path: str, text: str) -> list[str]:
    """The lines without blank and comment-only ones. A Databricks notebook's MAGIC comments are code."""
    marks = tuple(mark for mark, suffixes in _COMMENTS.items() if path.lower().endswith(suffixes))
    lines = (line.rstrip() for line in text.split("\n"))
    return [line for line in lines if line and (" MAGIC " in line or not line.lstrip().startswith(marks))]


def _migration(path: str, before: str, after: str) -> Unreadable | str:
    if not before and _only_adds(after):
        return "it is a migration that only adds tables, optional columns or indexes"
    if path.endswith(".py") and before and after and python_logic(before) == python_logic(after):
        return _NO_LOGIC
    return Unreadable(
        path, "it is a migration whose operations are not read", "Check the readers of its tables."
    )


def _settings(path: str, sides: Sides, sign: Sign, *, of_table: bool) -> Unreadable | str:
    before, after = (side.text(path) for side in sides)

    def left_the_query(field: str) -> bool:
        was, is_still = (field.lower() in _words_beside(side, path) for side in sides)
        return was and not is_still

    try:
        found = first_difference(path, before, after, left_the_query if of_table else None)
    except ValueError:
        return _unread(path, sign.words, next((new for _, new in _changed_lines(before, after) if new), None))
    if found is None:
        return "only descriptions, owners and the like change" + (", or fields are added" if of_table else "")
    return _unread(
        path,
        sign.words,
        found.line,
        f"the change to {code(found.key)}" if found.key and before and after else "the change",
    )


def _words_beside(side: UnreadFiles, path: str) -> set[str]:
    folder = path.rpartition("/")[0] + "/"
    queries = (other for other in side.tree.files if other.startswith(folder) and other.endswith(".sql"))
    return {
        word for other in queries for word in WORD.findall(without_comments(skim(side.tree, other)).lower())
    }


def _python(path: str, sides: Sides, before: str, after: str, covered: Covered) -> Unreadable | str:
    pieces = [side.python.program(path).pieces for side in sides]
    magic = [[line for line in _code_lines(path, text) if " MAGIC " in line] for text in (before, after)]
    is_unparsed = any(text.strip() and not found for text, found in zip((before, after), pieces, strict=True))
    whole = sides[1].python.whole(path) or sides[0].python.whole(path)
    is_evaluated = all(side.python.evaluated(path) or path not in side.tree.files for side in sides)
    if (
        whole
        and not is_evaluated
        and (magic[0] != magic[1] or (is_unparsed and python_logic(before) != python_logic(after)))
    ):
        return _unread(path, whole, next((new for _, new in _changed_lines(before, after) if new), None))
    changed = list(_changed_pieces(*pieces))
    if is_evaluated:  # its callers are checked, so a function's parameters may be renamed too
        shapes = {piece.shape for piece in changed[0]} & {piece.shape for piece in changed[1]} - {""}
        changed = [[piece for piece in side if piece.shape not in shapes] for side in changed]
    if not any(changed):
        return _NO_LOGIC
    changed = [
        [
            piece
            for piece in changed[at]
            if piece.line not in covered[at] and not (piece.is_import and covered[at])
        ]
        for at in (0, 1)
    ]
    if not any(changed):
        return "its models follow a migration that is read, or only their descriptions change"
    for find in ("own_pieces", "imported_pieces"):
        for at in (1, 0):
            counted = getattr(sides[at].python, find)(path) if changed[at] else {}
            if piece := next((piece for piece in changed[at] if piece in counted), None):
                return _unread(path, counted[piece], piece.line if at else None, "the change to its logic")
    if all(sides[at].python.is_evaluated(path, piece) for at in (0, 1) for piece in changed[at]):
        return NO_SIGN
    return _near_data(path, sides, covered, sql=False) or NO_SIGN


def _changed_pieces(old: tuple[Piece, ...], new: tuple[Piece, ...]) -> tuple[list[Piece], list[Piece]]:
    """The pieces that the edit removes; and those that it adds or moves and that may have an effect."""
    before, after = (Counter(piece.digest for piece in side) for side in (old, new))
    lost = [piece for piece in old if before[piece.digest] > after[piece.digest]]
    lost_names = {name for piece in lost for name in piece.defines}
    used = {name for piece in new for name in piece.uses}
    kept_names = {name for piece in old for name in piece.defines}
    gained = [
        piece
        for piece in new
        if after[piece.digest] > before[piece.digest]
        and (
            not piece.is_inert or (piece.defines & (lost_names | (kept_names & used)) and not piece.is_column)
        )
    ]
    # An import that nothing used can go.
    lost = [piece for piece in lost if not piece.is_import or not piece.defines.isdisjoint(used)]
    orders = [[piece for piece in side if not piece.is_inert and not piece.is_member] for side in (old, new)]
    moved = (one for other, one in zip(*orders, strict=False) if one.digest != other.digest)
    return lost, gained or ([] if lost else list(moved))


def _near_data(path: str, sides: Sides, covered: Covered, *, sql: bool = True) -> Unreadable | None:
    """Reports an edit in the same paragraph or string as some SQL or a table's name."""
    texts = [side.text(path) for side in sides]
    places = [list(_places(side, text, sql)) for side, text in zip(sides, texts, strict=True)]
    if any(places):
        for old, new in _changed_lines(*texts):
            if old in covered[0] or new in covered[1]:
                continue
            for line, found in ((new, places[1]), (old, places[0])):
                if sign := next((sign for lines, sign in found if line in lines), None):
                    return _unread(path, sign.words, new)
    return None


def _places(side: UnreadFiles, text: str, sql: bool) -> Iterator[tuple[range, Sign]]:
    found = list(side.local_signs(text, sql=sql))
    if sql and any("SQL" in sign.words for sign in found):
        found += [Sign("holds SQL that is not read", part.start()) for part in _SQL_FRAGMENT.finditer(text)]
    strings = [string.span() for string in _STRING.finditer(text)] if found else []
    for sign in found:
        start, end = next((span for span in strings if span[0] <= sign.start < span[1]), (sign.start,) * 2)
        first, last = text.rfind("\n\n", 0, start) + 2, text.find("\n\n", end) % (len(text) + 1)
        yield range(text.count("\n", 0, first) + 1, text.count("\n", 0, last) + 2), sign


def _changed_lines(before: str, after: str) -> Iterator[tuple[int | None, int | None]]:
    """The number at the base or at the head of each line that differs, white space aside."""
    old, new = ([line.strip() for line in text.split("\n")] for text in (before, after))
    edits = [("replace", 0, len(old), 0, len(new))]
    if len(old) + len(new) <= _MOST_COMPARED_LINES:
        edits = list(SequenceMatcher(None, old, new).get_opcodes())
    for kind, old_start, old_end, start, end in edits:
        if kind != "equal":
            yield from ((None, at + 1) for at in range(start, end) if new[at])
            yield from ((at + 1, None) for at in range(old_start, old_end) if old[at])


def _only_adds(text: str) -> bool:
    """Whether a Rails migration only adds tables, optional columns or indexes."""
    forward = _UNDO.sub("", text)
    operations = set(_OPERATION.findall(forward))
    is_plain = not (_REQUIRED_COLUMN.search(forward) or _OTHER_WORK.search(forward))
    return bool(operations) and operations <= _ADDING and is_plain
