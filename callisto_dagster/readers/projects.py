"""What the readers of SQLMesh, Dataform and migrations share: checks, hooks, and what the tools refuse."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from callisto_dagster.model.code import Mode, Rendering, Skipped, Unreadable, Variant
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.traversal import postorder
from callisto_dagster.readers.lines import at_line, concatenated
from callisto_dagster.readers.part import Item, grouped, refused
from callisto_dagster.readers.sql_text import without_layout

BETWEEN_STATEMENTS = "\n;\n"
_PREPARES = re.compile(r"(?i)(?:declare|set|cache|create (?:or replace )?temp(?:orary)?)\b")
_OPENS_BLOCK = re.compile(r"(?i)(?:begin(?! transaction|$)|if|loop|while|for|repeat|case)\b")


def refusals(items: Sequence[Item], tool: str) -> Iterator[Item]:
    """Checks that fail for two models of one name, and for models that depend on each other."""
    built = (item.definition for item in items if item.definition.kind in ("model", "seed"))
    by_target = grouped((one.target or "", one) for one in built if not one.enabled_by)

    def needs(target: str) -> list[str]:
        return [name for name in by_target[target][0].depends_on if name in by_target and name != target]

    order = {target: place for place, target in enumerate(postorder(sorted(by_target), needs))}
    for target, (first, *others) in by_target.items():
        reasons = [(one, f"{code(first.file)} builds {code(target)} too") for one in others]
        if loop := next((name for name in needs(target) if order[name] > order[target]), None):
            reasons.append((first, f"it and {code(loop)} depend on each other"))
        for one, reason in reasons:
            why = Unreadable(one.file, f"{reason}, which {tool} refuses", "Change one of the two.", one.line)
            yield refused(f"{one.id}::refused", one.name, why, one.dialect, one.line)


def column_check(table: str, expressions: Iterable[str], line: int) -> Variant:
    """A query that binds only if the table has the columns that these expressions name."""
    return at_line(
        f"select 1 from {table} where {' and '.join(f'({one}) is null' for one in expressions)}",
        line,
        "check",
    )


def column_test(table: str, expressions: Iterable[str], line: int) -> Rendering:
    return Rendering((replace(column_check(table, expressions, line), mode="full"),))


def with_operations(
    query: Variant, before: Sequence[Variant], after: Sequence[Variant]
) -> tuple[list[Variant], list[Skipped]]:
    """A model's query and its hooks. They share a session, so each sees what earlier ones declare."""
    texts = [without_layout(one.sql) for one in before]
    block_at = next((at for at, text in enumerate(texts) if _OPENS_BLOCK.match(text)), len(texts))
    prepared = [one for one, text in zip(before[:block_at], texts, strict=False) if _PREPARES.match(text)]
    variants = [concatenated([*prepared, query], query.mode, BETWEEN_STATEMENTS)]
    hooks: dict[Mode, Sequence[Variant]] = {
        "hook": [one for one in before if one not in prepared],
        "post_hook": after,
    }
    variants += [
        concatenated([*prepared, *found], mode, BETWEEN_STATEMENTS) for mode, found in hooks.items() if found
    ]
    # A block may set a variable that the query reads.
    blocks = [
        Skipped(
            what="a block that runs before it", digest=repr_digest(texts[block_at:]), line=one.file_line(1)
        )
        for one in before[block_at:][:1]
    ]
    return variants, blocks


def unknown_setting(name: str, value: object, line: int | None = None) -> Skipped:
    return Skipped(what=f"the setting {code(name)}", digest=repr_digest(name, value), line=line)


def content_of(rendering: Rendering) -> str:
    """A hash of all that a rendering says, apart from its lines, comments and layout."""
    return repr_digest(
        [(variant.mode, without_layout(variant.sql)) for variant in rendering.variants],
        [why and why.reason for why in (rendering.unreadable, rendering.broken)],
        [piece.digest for piece in rendering.skipped],
        rendering.logic,
        rendering.rules,
        rendering.branches,
    )
