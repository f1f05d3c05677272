"""Edits to the text of a tree's files, and the unified diff that `git apply` takes."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import grouped

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_PLAIN_PATH = re.compile(r"[ !#-\[\]-~]*")


@dataclass(frozen=True, order=True)
class TextEdit:
    """Replaces the characters from `start` to `end` of a file's `exact_text`."""

    file: str
    start: int
    end: int
    text: str


def exact_text(tree: Tree, path: str) -> str:
    """With its byte-order mark and its own line endings. Empty for a file that is missing or not UTF-8."""
    try:
        return tree.read(path).decode() if path in tree.files else ""
    except (InputError, UnicodeDecodeError):
        return ""


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


class PatchedTree:
    """A tree in which some files have another text, or are new."""

    def __init__(self, under: Tree, texts: Mapping[str, str]) -> None:
        self.under: Tree = under.under if isinstance(under, PatchedTree) else under
        self.texts: dict[str, str] = {**under.texts, **texts} if isinstance(under, PatchedTree) else {**texts}
        ids = {path: _blob_id(text.encode()) for path, text in self.texts.items()}
        self.files = dict(sorted({**self.under.files, **ids}.items()))

    def read(self, path: str) -> bytes:
        return self.texts[path].encode() if path in self.texts else self.under.read(path)


def _blob_id(content: bytes) -> str:
    """Git's, so that what is cached for a patched file serves again once it is committed."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def with_edits(tree: Tree, edits: Iterable[TextEdit]) -> PatchedTree:
    """Of two edits that overlap, the first in the file is made."""
    texts = {}
    for path, own in grouped((edit.file, edit) for edit in set(edits)).items():
        text, pieces, done = exact_text(tree, path), [], 0
        for edit in sorted(own):
            if edit.start >= done:
                pieces += [text[done : edit.start], edit.text]
                done = edit.end
        texts[path] = "".join([*pieces, text[done:]])
    return PatchedTree(tree, texts)


def diff(tree: PatchedTree, context: int = 3) -> str:
    return "".join(_file_diff(tree.under, path, tree.texts[path], context) for path in sorted(tree.texts))


def _file_diff(tree: Tree, path: str, text: str, context: int) -> str:
    before, after = _LINE.findall(exact_text(tree, path)), _LINE.findall(text)
    if before == after:
        return ""
    old, new = _header_path(f"a/{path}"), _header_path(f"b/{path}")
    # Git ends a name that has a space with a tab.
    end = "\t\n" if " " in path else "\n"
    origin = f"--- {old}{end}" if path in tree.files else "new file mode 100644\n--- /dev/null\n"
    hunks = islice(unified_diff(before, after, n=context), 2, None)
    lines = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in hunks)
    return f"diff --git {old} {new}\n{origin}+++ {new}{end}{''.join(lines)}"


def _header_path(path: str) -> str:
    r"""
    >>> print(_header_path("a/b c.sql"), _header_path('a/"é".sql'))
    a/b c.sql "a/\042\303\251\042.sql"
    """
    if _PLAIN_PATH.fullmatch(path):
        return path
    escaped = (chr(byte) if _PLAIN_PATH.fullmatch(chr(byte)) else f"\\{byte:03o}" for byte in path.encode())
    return f'"{"".join(escaped)}"'
