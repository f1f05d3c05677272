"""The patch that mends the readers of a rename: one line on the first screen, and the rest folded."""

from callisto_dagster.model.fix import Fix, LeftReader
from callisto_dagster.model.units import plural
from callisto_dagster.render.blocks.document import Block, CodeBlock, Fold, Paragraph, Strong, Words, code
from callisto_dagster.render.blocks.report.layout import DisplayLimits, ReportSection, left_out, titled
from callisto_dagster.render.blocks.report.places import Places, owners


def patch_section(fix: Fix | None, places: Places, limits: DisplayLimits, command: str) -> ReportSection:
    """`command` prints the patch."""
    if fix is None or not (fix.fixed or fix.left):
        return ReportSection(0, lambda _: ())
    left = f"{plural(len(fix.left), 'reader')} {'is' if len(fix.left) == 1 else 'are'} left to mend by hand"
    run = code(f"{command} | git apply")
    said = f" {run} mends {plural(len(fix.fixed), 'file')}" + (f"; {left}." if fix.left else ".")
    inside: list[Block] = [CodeBlock(fix.patch, "diff")] if fix.patch and limits.patch else []
    has_patch = bool(inside)
    inside += titled(
        "Left to mend:" if has_patch else None,
        [_left(reader, places) for reader in fix.left[: limits.folded]],
    )
    inside += left_out(len(fix.left) - limits.folded, "reader")
    inside += [
        Paragraph([sentence]) for sentence in (*fix.alternatives, *fix.warnings)[: limits.folded // 10]
    ]
    title = (
        ("The patch, and what it leaves" if fix.left else "The patch")
        if has_patch
        else "Left to mend by hand"
    )
    return ReportSection(
        bool(fix.fixed),
        lambda count: [Paragraph([Strong("To fix it:"), said])] * count,
        lambda _: [Fold(title, inside)] if inside else [],
    )


def _left(reader: LeftReader, places: Places) -> Words:
    if reader.file and reader.repository:
        file = f"{reader.file}:{reader.line}" if reader.line else reader.file
        place: Words = [f"{code(file)} in {code(reader.repository)}"]
    elif reader.file:
        place = [places.path(reader.file, reader.line)]
    else:
        place = [places.dataset(reader.dataset)] if reader.dataset else []
    owned = [" (", *owners(reader.owners, 3), ")"] if reader.owners else []
    return [*place, *owned, ": " if place else "", reader.reason.rstrip(".") + "."]
