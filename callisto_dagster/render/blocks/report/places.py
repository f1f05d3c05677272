"""How a report names datasets, files and owners."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import quote

from callisto_dagster.model.names import Dataset, Node
from callisto_dagster.model.report import Report, column_words
from callisto_dagster.render.blocks.document import Link, Owner, Piece, Words, code, joined
from callisto_dagster.render.blocks.findings import names_in

_LONGEST_NAME = 90


class Places:
    """`files_url` is the address under which the head's files can be seen. It ends in that commit."""

    def __init__(self, report: Report, files_url: str | None = None) -> None:
        self._report, self._files_url = report, files_url
        self.names = names_in(report)

    def dataset(self, dataset: Dataset) -> str:
        return _short(self.names.of(dataset))

    def node(self, node: Node) -> str:
        return _short(column_words(self.names.of_node(node)))

    def linked(self, text: str, file: str | None, line: int | None = None) -> Piece:
        if not (file and self._files_url):
            return text
        files_url = self._files_url
        if file in self._report.target_files:
            files_url = f"{files_url.rpartition('/')[0]}/{self._report.target_commit}"
        return Link(text, f"{files_url}/{quote(file)}" + (f"#L{line}" if line else ""))

    def path(self, file: str, line: int | None = None) -> Piece:
        return self.linked(code(f"{file}:{line}" if line else file), file, line)

    def in_brackets(self, file: str | None, line: int | None = None) -> Words:
        """The file's own name, to follow what is said of it."""
        if not file:
            return []
        name = PurePosixPath(file).name
        return [" (", self.linked(_short(f"{name}:{line}" if line else name), file, line), ")"]


def owners(names: Sequence[str], most: int) -> Words:
    names = list(dict.fromkeys(names))
    more = [f" and {len(names) - most:,} more"] if len(names) > most else []
    return [*joined(([Owner(name)] for name in names[:most]), ", "), *more]


def _short(name: str) -> str:
    """The end of a long name tells more than its start."""
    return code(name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :].lstrip("."))
