"""Counts the statements of a repository's SQL files that Callisto reads.

    python benchmarks/statements.py PATH... [--under FOLDER] [--list]

Each file is rendered as a review would render it, and cut at its semicolons; a block counts once.
A statement is *read* if it is parsed and bound with no note that it is not understood. Of those, one is
*compared* if no part of it is skipped either, so that an edit to it never gives `unknown`.
A file that cannot be rendered counts as one unread statement for each semicolon in it.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from callisto_dagster.model.code import Definition, ReadOptions, Variant
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster.sql import bind, parse
from callisto_dagster.sql.dialects import tokenizer_of
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.routines.scripting.structure import joined


def statement_lines(sql: str, dialect: str) -> list[range]:
    tokenizer = tokenizer_of(dialect)
    tokens = tokenizer.tokenize(sql)
    whole = joined(cut.split(tokens), tokens, dialect, lambda chunk: cut.opened(chunk, sql, tokenizer))
    return [range(one[0].line, sql.count("\n", 0, one[-1].end) + 2) for one in whole if one]


def outcomes(definition: Definition, variant: Variant) -> Iterator[tuple[str, int, str]]:
    """For each statement: `compared`, `skipped` or `unread`, with its line and the reason."""
    bound = bind(parse(variant.sql, definition.dialect), lambda name: None)
    problems = [*bound.blind_spots, *(error for error in bound.errors if error.kind == "syntax")]
    pieces = [piece for piece in bound.skipped if not (piece.is_access or piece.only_if_lost)]
    for lines in statement_lines(variant.sql, definition.dialect):
        found = [("unread", one.message) for one in problems if one.line in lines]
        found += [("skipped", one.what) for one in pieces if one.line in lines]
        outcome, why = found[0] if found else ("compared", "")
        yield outcome, variant.file_line(lines[0]), why


def measure(path: Path, under: str, lists: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    with GitRepository(path) as git, RepositoryReader(ReadOptions()) as reader:
        codebase = reader.read(git.tree("HEAD"))
        for definition in codebase.definitions.values():
            if not (definition.file.startswith(under) and definition.file.lower().endswith(".sql")):
                continue
            rendering = codebase.render(definition, lambda name: None)
            found = [one for variant in rendering.variants[:1] for one in outcomes(definition, variant)]
            if rendering.unreadable:
                found = [("unread", 1, rendering.unreadable.reason)] * max(
                    codebase.text(definition).count(";"), 1
                )
            counts.update(outcome for outcome, _, _ in found)
            for outcome, line, why in dict.fromkeys(found) if lists else ():
                if outcome != "compared":
                    print(f"  {outcome} {definition.file}:{line}: {why}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--under", default="", help="count only the files in this folder")
    parser.add_argument("--list", action="store_true", help="print each statement that is not compared")
    arguments = parser.parse_args()
    for path in arguments.paths:
        counts = measure(path, arguments.under, arguments.list)
        total, read = counts.total(), counts["compared"] + counts["skipped"]
        print(f"{path}: {read} of {total} read ({read / max(total, 1):.1%}), {counts['compared']} compared")


if __name__ == "__main__":
    main()
