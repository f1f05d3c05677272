"""Small edits that change what pipeline code does, chosen from its text alone."""

import json
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.libraries import USES_FRAMES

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
PYTHON_PROSE = re.compile(
    r'(?m)^\s*"""(?s:.*?)"""|(?<!\S)#(?! MAGIC).*|^\s*(?:print|raise|import|from|\w*\.?log\w*\.)\b.*|help=.*'
)
PYTHON_SWAPS = SWAPS | {
    r'(?<=[(\[ =]")\w[\w -]*(?=")': lambda text: f"{text}x",
    r"(?<=\) )&(?= \()": lambda text: "|",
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
        if edit := plant_in(path, tree.read(path).decode(errors="replace"), chance):
            yield edit


def plant_in(path: str, text: str, chance: random.Random) -> Planted | None:
    code = PROSE.sub(lambda found: re.sub(r"\S", " ", found[0]), text)
    kinds = [
        (swap, places) for pattern, swap in SWAPS.items() if (places := list(re.finditer(pattern, code)))
    ]
    if not kinds:
        return None
    swap, places = chance.choice(kinds)
    start, end = chance.choice(places).span()
    new = swap(text[start:end])
    return Planted(
        path, text.count("\n", 0, start) + 1, text[start:end], new, text[:start] + new + text[end:]
    )


def plant_in_python(tree: Tree, seed: int, count: int) -> list[Planted]:
    """Edits among all that are possible in the files that use DataFrames. Each stands alone."""
    edits: list[Planted] = []
    for path in sorted(path for path in tree.files if path.endswith((".py", ".ipynb"))):
        text = tree.read(path).decode(errors="replace")
        if USES_FRAMES.search(text) and not NOT_PRODUCTION.search(path):
            edits += _python_edits(path, text) if path.endswith(".py") else _notebook_edits(path, text)
    return random.Random(seed).sample(edits, min(count, len(edits)))


def _python_edits(path: str, text: str) -> Iterator[Planted]:
    code = PYTHON_PROSE.sub(lambda found: re.sub(r"\S", " ", found[0]), text)
    for pattern, swap in PYTHON_SWAPS.items():
        for found in re.finditer(pattern, code):
            (start, end), new = found.span(), swap(found[0])
            if found[0] != "=":  # an assignment
                line = text.count("\n", 0, start) + 1
                yield Planted(path, line, found[0], new, text[:start] + new + text[end:])


def _notebook_edits(path: str, text: str) -> Iterator[Planted]:
    """Each edit's line counts from the top of its cell."""
    notebook = json.loads(text)
    for cell in (cell for cell in notebook["cells"] if cell["cell_type"] == "code"):
        source = cell["source"]
        for edit in _python_edits(path, "".join(source)):
            cell["source"] = edit.text.splitlines(keepends=True)
            yield replace(edit, text=json.dumps(notebook, indent=1))
        cell["source"] = source
