"""Blocks of words as a Slack message, within Slack's limits. Outside text stays text, and notifies nobody."""

import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from callisto_dagster.model.code_spans import code, spans, unmarked
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    Fold,
    Grid,
    Paragraph,
    Strong,
    Words,
    lead,
    text_of,
)
from callisto_dagster.render.formats.document_json import Json
from callisto_dagster.render.formats.markdown import one_line

_MOST_BLOCKS = 50
_LONGEST_SECTION = 3000
_MOST_ROWS, _MOST_COLUMNS = 100, 20
# Slack refuses a message at about 13,000 characters, whatever its blocks are.
_LONGEST_MESSAGE = 12_000
_LONGEST_TABLE = 7000
_LONGEST_TEXT = 3000
# Escaping can make a line five times as long, and it must still fit a section.
_LONGEST_LINE = 590
_CUT = "The rest does not fit a message. `callisto ask` prints all of it."


def slack_message(blocks: Sequence[Block]) -> Json:
    """`text` is what notifications show, and what stands in where blocks cannot be shown."""
    drawn, size = list[Json](), 0
    for block in _blocks(blocks):
        size += len(json.dumps(block))
        if size > _LONGEST_MESSAGE or len(drawn) == _MOST_BLOCKS - 1:
            drawn.append({"type": "context", "elements": [_mrkdwn(_CUT)]})
            break
        drawn.append(block)
    lines = (line for block in _opened(blocks) for line in _lines(block))
    return {"text": next(_packed(lines, _LONGEST_TEXT), ""), "blocks": drawn}


def _blocks(blocks: Sequence[Block]) -> Iterator[Json]:
    has_table = False
    for block in _opened(blocks):
        # A message may have one table. Further ones, and one too large, are written as lines.
        if isinstance(block, Grid) and not has_table and (table := _table(block)):
            has_table = True
            yield table
        else:
            for text in _packed(_lines(block), _LONGEST_SECTION):
                yield {"type": "section", "text": _mrkdwn(text)}


def _opened(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Fold):
            yield lead(block.title)
            yield from _opened(block.blocks)
        else:
            yield block


def _table(grid: Grid) -> Json | None:
    rows = [
        # Raw text is never read as markup, and may not be empty.
        [{"type": "raw_text", "text": one_line(unmarked(_bare(cell)), _LONGEST_LINE) or "–"} for cell in row]
        for row in [[[header] for header in grid.headers], *grid.rows]
    ]
    worded = grid.worded or len(grid.headers)
    settings: list[Json] = [
        {"is_wrapped": True} if at < worded else {"align": "right"} for at in range(len(grid.headers))
    ]
    fits = (
        len(json.dumps(rows)) <= _LONGEST_TABLE
        and len(rows) <= _MOST_ROWS
        and len(grid.headers) <= _MOST_COLUMNS
    )
    return {"type": "table", "rows": rows, "column_settings": settings} if fits else None


def _lines(block: Block) -> list[str]:
    if isinstance(block, Paragraph):
        return [_line(block.words)]
    if isinstance(block, Bullets):
        return [f"• {_line(item)}" for item in block.items]
    if isinstance(block, Grid):
        return [f"• {_line(_row(block.headers, row))}" for row in block.rows]
    return []


def _row(headers: Sequence[str], row: Sequence[Words]) -> Words:
    labelled = zip(headers[1:], map(_bare, row[1:]), strict=True)
    return [*row[0], *(f" · {header}: {cell}" for header, cell in labelled if cell)]


def _line(words: Words) -> str:
    marked = "".join(f"*{piece.text}*" if isinstance(piece, Strong) else text_of(piece) for piece in words)
    # Slack has no way to escape a backtick.
    parts = ((part.replace("`", "'"), is_code) for part, is_code in spans(marked))
    marked = "".join(code(part) if is_code else part for part, is_code in parts)
    line = escape(one_line(marked, _LONGEST_SECTION - 2), quote=False)
    return line if len(line) <= _LONGEST_SECTION - 2 else escape(one_line(marked, _LONGEST_LINE), quote=False)


def _bare(words: Words) -> str:
    return "".join(map(text_of, words))


def _packed(lines: Iterable[str], longest: int) -> Iterator[str]:
    text = ""
    for line in filter(str.strip, lines):
        if text and len(text) + 1 + len(line) > longest:
            yield text
            text = ""
        text += f"\n{line}" if text else line
    if text:
        yield text


def _mrkdwn(text: str) -> Json:
    return {"type": "mrkdwn", "text": text, "verbatim": True}
