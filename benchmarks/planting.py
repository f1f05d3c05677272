"""Small edits that change what pipeline code does, chosen from its text alone."""

import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from callisto_dagster.model.tree import Tree

PIPELINE_FILE = re.compile(r"\.(sql|lkml|lookml)$|/query\.py$|(^|/)seeds/.*\.csv$")
NOT_PRODUCTION = re.compile(r"(^|/)(tests?|docs?|analyses|analysis|\.\w+)/|/checks\.sql$")
PROSE = re.compile(
    r"--[^\n]*|/\*.*?\*/|\{#.*?#\}|(?<!\S)#[^\n]*|\"\"\".*?\"\"\"|\b(?:description|label|help)\s*[:=]\s*\"[^\"]*\"",
    re.DOTALL,
)
SWAPS: dict[str, Callable[[str], str]] = {
    r"(?<=\s)(?:=|==|>=|<=|>|<)(?=\s)": lambda text: "!=" if "=" in text else "<=",
    r"(?i)\band\b": lambda text: "or",
    r"(?i)\bleft(?= join)": lambda text: "inner",
    r"(?i)\b(?:sum|min|count)(?=\((?!\*))": lambda text: "max",
    r"(?i)\bunion all\b": lambda text: "union distinct",
    r"(?i)\bdesc\b": lambda text: "asc",
    r"(?<![\w.'\"-])\d{1,9}(?![\w.'\"-])": lambda text: str(int(text) + 1),
    r"(?<=')\w[\w -]*(?=')": lambda text: f"{text}x",
    r"(?i)(?<=\bas )[a-z]\w*_\w+(?=\s*,)": lambda text: f"{text}_x",
    r"(?<=\$\{)\w+": lambda text: f"{text}_x",
}


@dataclass(frozen=True)
class Planted:
    path: str
    line: int
    old: str
    new: str
    text: str  # the whole file, edited

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.old!r} to {self.new!r}"


class Edited:
    """A tree with some files replaced."""

    def __init__(self, tree: Tree, texts: dict[str, str]) -> None:
        self.files = {**tree.files, **{path: f"edited {hash(text)}" for path, text in texts.items()}}
        self._tree, self._texts = tree, texts

    def read(self, path: str) -> bytes:
        return self._texts[path].encode() if path in self._texts else self._tree.read(path)


def plant(tree: Tree, seed: int) -> Iterator[Planted]:
    """One edit in each pipeline file, in a random order."""
    chance = random.Random(seed)
    paths = sorted(
        path for path in tree.files if PIPELINE_FILE.search(path) and not NOT_PRODUCTION.search(path)
    )
    for path in chance.sample(paths, len(paths)):
        text = tree.read(path).decode(errors="replace")
        code = PROSE.sub(lambda found: re.sub(r"\S", " ", found[0]), text)
        kinds = [
            (swap, places) for pattern, swap in SWAPS.items() if (places := list(re.finditer(pattern, code)))
        ]
        if kinds:
            swap, places = chance.choice(kinds)
            start, end = chance.choice(places).span()
            new = swap(text[start:end])
            yield Planted(
                path, text.count("\n", 0, start) + 1, text[start:end], new, text[:start] + new + text[end:]
            )
