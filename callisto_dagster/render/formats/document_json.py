"""Blocks of words as JSON, for a page or a script to draw. No string in it is markup."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import asdict

from callisto_dagster.model.code_spans import spans, unmarked
from callisto_dagster.render.blocks.document import (
    Block,
    Bullets,
    CodeBlock,
    Fold,
    Grid,
    Link,
    Paragraph,
    Strong,
    Words,
    text_of,
    uncut,
)
from callisto_dagster.render.formats.name_links import NameLinks

Json = dict[str, Any]


def blocks_json(blocks: Iterable[Block], links: NameLinks | None = None) -> list[Json]:
    """Tables are whole, and a `Picture` is left out. With `links`, a name says what it stands for."""
    links = links or NameLinks(None)
    return [drawn for block in uncut(blocks) if (drawn := _block(block, links))]


def _block(block: Block, links: NameLinks) -> Json | None:
    if isinstance(block, Paragraph):
        return {"type": "paragraph", "words": list(_spans(block.words, links))}
    if isinstance(block, Bullets):
        return {"type": "bullets", "items": [list(_spans(item, links)) for item in block.items]}
    if isinstance(block, Grid):
        headers = [unmarked(header) for header in block.headers]
        rows = [
            [
                list(_spans(cell, links, job=header == "Job"))
                for header, cell in zip(headers, row, strict=False)
            ]
            for row in block.rows
        ]
        return {"type": "grid", "headers": headers, "rows": rows, "worded": block.worded}
    if isinstance(block, Fold):
        return {"type": "fold", "title": block.title, "blocks": blocks_json(block.blocks, links)}
    if isinstance(block, CodeBlock):
        return {"type": "code", "text": block.text, "language": block.language}
    return None


def _spans(words: Words, links: NameLinks, *, job: bool = False) -> Iterator[Json]:
    for piece in words:
        strong, url = isinstance(piece, Strong), piece.url if isinstance(piece, Link) else None
        for part, is_code in spans(text_of(piece)):
            span: Json = {"text": part, "code": is_code, "strong": strong, "url": url}
            if is_code and (named := links.find(part, job=job)):
                span["names"] = asdict(named)
            yield span
