"""Blocks of words as JSON, for a page or a script to draw. No string in it is markup."""

from collections.abc import Iterable, Iterator
from typing import Any

from callisto_dagster.model.code_spans import spans, unmarked
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    Code,
    Fold,
    Grid,
    Link,
    Paragraph,
    Strong,
    Words,
    text_of,
)

Json = dict[str, Any]


def blocks_json(blocks: Iterable[Block]) -> list[Json]:
    """A `Picture` is left out."""
    return list(filter(None, map(_block, blocks)))


def _block(block: Block) -> Json | None:
    if isinstance(block, Paragraph):
        return {"type": "paragraph", "words": list(_spans(block.words))}
    if isinstance(block, Bullets):
        return {"type": "bullets", "items": [list(_spans(item)) for item in block.items]}
    if isinstance(block, Grid):
        headers = [unmarked(header) for header in block.headers]
        rows = [[list(_spans(cell)) for cell in row] for row in block.rows]
        return {"type": "grid", "headers": headers, "rows": rows, "worded": block.worded}
    if isinstance(block, Fold):
        return {"type": "fold", "title": block.title, "blocks": blocks_json(block.blocks)}
    if isinstance(block, Code):
        return {"type": "code", "text": block.text, "language": block.language}
    return None


def _spans(words: Words) -> Iterator[Json]:
    for piece in words:
        strong, url = isinstance(piece, Strong), piece.url if isinstance(piece, Link) else None
        for part, is_code in spans(text_of(piece)):
            yield {"text": part, "code": is_code, "strong": strong, "url": url}
