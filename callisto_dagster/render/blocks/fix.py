"""What a patch mends and what it leaves, in words."""

from collections.abc import Iterator

from callisto_dagster.model.fix import Fix, LeftReader, Rename
from callisto_dagster.render.blocks.document import Block, Bullets, Paragraph, Words, code, lead, listed

_MOST_NAMED = 3


def fix_blocks(fix: Fix) -> Iterator[Block]:
    """All but the patch itself."""
    renames = listed([_renamed(one) for one in fix.renames], _MOST_NAMED)
    if fix.fixed:
        files = f"{len(fix.fixed):,} file{'s' * (len(fix.fixed) > 1)}"
        yield lead(f"The patch mends {files} for the rename of {renames}.")
    elif fix.left:
        yield lead(f"No patch mends the rename of {renames}." if renames else "No patch: nothing is renamed.")
    else:
        yield lead("There is nothing to mend.")
    if fix.is_withheld:
        yield Paragraph(["It is too long to show, or holds a credential or an address. Run `callisto fix`."])
    yield from (Paragraph([sentence]) for sentence in fix.warnings)
    if fix.left:
        yield Paragraph(["Left for you:"])
        yield Bullets([_left(one) for one in fix.left])
    if fix.alternatives:
        yield Paragraph(["The other way out:"])
        yield Bullets([[sentence] for sentence in fix.alternatives])


def _renamed(rename: Rename) -> str:
    table = rename.dataset.name.rpartition(".")[2]
    old = f"{table}.{rename.column}" if rename.column else rename.dataset.name
    return f"{code(old)} to {code(rename.to)}"


def _left(reader: LeftReader) -> Words:
    place = f"{reader.file}:{reader.line}" if reader.line else reader.file
    where = f"{code(place)}{f' in {code(reader.repository)}' if reader.repository else ''}: " if place else ""
    owners = f" ({', '.join(reader.owners)})" if reader.owners else ""
    return [f"{where}{reader.reason.rstrip('.')}{owners}."]
