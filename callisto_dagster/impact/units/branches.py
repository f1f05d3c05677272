"""Compares what a model's default rendering hides: the Jinja branches that it skips, and its build rules."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace as changed
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from msgspec.structs import replace

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.propagate.relation_diff import RelationDiff, by_name, compare
from callisto_dagster.impact.units.unit import Fault, Output, Rendered, TableLookup, rehashed
from callisto_dagster.model.code import Rendering, Skipped, TemplateBranch
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sql_text import without_layout

MAX_RENDERINGS = 64
_OTHER_DIALECTS = ("duckdb", "bigquery", "spark", "tsql")
_REMEDY = "Set production's `variables` and `dbt_target` for this repository, or review the branch yourself."

Forced = tuple[TemplateBranch, ...]


def with_branches(output: Output, lookup: TableLookup) -> Output:
    """Adds to the head's output what differs or fails only in a branch that was not taken."""
    base_state = lookup.base_state(output.table)
    if base_state is None or output.rendered is None:
        return output
    before = next((one for one in base_state.outputs if one.rendered and one.unit.differs), None)
    if output.unit.differs and before:
        output = _with_differences(before, output)
    return _with_failures(output, lookup) if output.rendered and output.rendered.rendering.force else output


def render_alike(before: Rendering, after: Rendering) -> bool:
    """Whether the two give the very same SQL, in every branch."""

    def content(side: Rendering) -> object:
        sql = [(variant.mode, variant.sql.strip()) for variant in side.variants]
        return sql, side.rules, [piece.digest for piece in side.skipped], side.logic, side.broken is None

    if not before.variants or content(before) != content(after):
        return False
    if before.branches != after.branches or before.settings != after.settings:
        return False
    forced = (sides for _, sides in _renderings(before, after) if sides)
    return all(content(old) == content(new) and old.branches == new.branches for old, new in forced)


def _renderings(*sides: Rendering) -> Iterator[tuple[Forced, list[Rendering] | None]]:
    """Renders each side with each branch forced, nested ones too. None if a branch cannot be forced."""
    seen = {(branch.key, branch.value): branch for side in sides for branch in side.branches}
    waiting: deque[Forced] = deque((branch,) for branch in seen.values())
    for _ in range(MAX_RENDERINGS):
        if not waiting:
            return
        forced = waiting.popleft()
        if not forced[-1].can_force:
            yield forced, None
            continue
        found = [side.force(forced) if side.force else side for side in sides]
        yield forced, found
        for branch in (branch for side in found for branch in side.branches):
            if (branch.key, branch.value) not in seen:
                seen[branch.key, branch.value] = branch
                waiting.append((*forced, branch))
    yield from ((forced, None) for forced in waiting)


def _with_differences(before: Output, after: Output) -> Output:
    assert before.rendered and after.rendered
    defaults = before.rendered.rendering, after.rendered.rendering
    known = compare(before.relation, after.relation)
    if known.rows:  # every column is reported already
        return after
    rules = sorted({said for said, _ in defaults[0].rules.items() ^ defaults[1].rules.items()})
    reasons: dict[str | None, str] = {None: "; ".join(rules)} if rules else {}
    unread, codes = [], [set(side.branches) for side in defaults]
    for forced, sides in _renderings(*defaults):
        for code, side in zip(codes, sides or (), strict=False):
            code.update(side.branches)
        diff = _in_some_dialect(before.rendered, after.rendered, sides, forced) if sides else None
        branch = f"a branch that depends on {_settings(forced)}"
        if diff is None and sides and all(side.variants for side in sides):
            is_unread = _own_text(defaults[0], sides[0]) != _own_text(defaults[1], sides[1])
        elif diff is None:
            is_unread = (
                len({frozenset(one for one in code if one.key == forced[-1].key) for code in codes}) > 1
            )
        else:
            listed = by_name(after.relation)
            # A new switch for a column that the usual rendering keeps.
            is_new = all(name not in defaults[0].settings for name in forced[0].settings)
            optional = [name for name in diff.removed if is_new and name in listed]
            reasons |= dict.fromkeys(optional, f"is left out in {branch}")
            is_unread = not set(diff.removed) <= {*known.removed, *optional}
            differing = [
                name if name in listed else None for name in diff.changed if name not in known.changed
            ]
            for name in (
                *differing,
                *([None] if diff.rows or (diff.unlisted and not known.unlisted) else ()),
            ):
                reasons.setdefault(name, f"changes in {branch}")
        if is_unread:
            unread.append(Skipped(what=branch, digest=forced[-1].key, remedy=_REMEDY, table=after.table))
    if not (reasons or unread or known.changed or known.removed):
        unread += _dropped_variables(*defaults, after.table)
    if not (reasons or unread):
        return after
    relation = rehashed(after.relation, "branch", filter(None, reasons), rows=None in reasons)
    return changed(
        after,
        relation=relation if reasons else after.relation,
        code=f"{after.code}\n{reasons}",
        in_branches=reasons,
        unread_branches=tuple(unread),
    )


def _dropped_variables(before: Rendering, after: Rendering, table: str) -> Iterator[Skipped]:
    """Each variable that the head stops reading and that has no value here, so a run may set it."""
    compared = {name for branch in before.branches for name in branch.settings}
    for name, has_value in before.settings.items():
        if not (has_value or name in after.settings or name in compared) and name.isidentifier():
            yield Skipped(what=f"its use of `{name}`", digest=name, remedy=_REMEDY, table=table)


def _in_some_dialect(
    base: Rendered, head: Rendered, sides: Sequence[Rendering], forced: Forced
) -> RelationDiff | None:
    """A branch for another adapter may be SQL that only another dialect reads."""
    is_foreign = any("target.type" in branch.settings for branch in forced)
    for dialect in (None, *(_OTHER_DIALECTS if is_foreign else ())):
        if diff := _difference(base, head, [replace(side, dialect=dialect) for side in sides]):
            return diff
    return None


def _difference(base: Rendered, head: Rendered, sides: Sequence[Rendering]) -> RelationDiff | None:
    """How the two sides differ under one forced branch. None if they cannot be compared."""
    if any(side.unreadable or side.broken for side in sides):
        return None
    # Without variants, the branch raises an error and so builds nothing.
    is_same = (sides[0].variants, sides[0].skipped) == (sides[1].variants, sides[1].skipped)
    if is_same or not all(side.variants for side in sides) or _text(sides[0]) == _text(sides[1]):
        return RelationDiff()
    before, after = base.build(sides[0]), head.build(sides[1])
    usual = [_skipped(one.build(one.rendering)) for one in (base, head)]
    if any(one.unreadable or one.faults for one in (before, after)):
        return None
    if _skipped(before) - usual[0] != _skipped(after) - usual[1]:
        return None
    return compare(before.relation, after.relation)


def _skipped(output: Output) -> set[str]:
    return {piece.digest for piece in output.skipped}


def _text(rendering: Rendering) -> list[str]:
    sql = [without_layout(variant.sql) for variant in rendering.variants if variant.mode != "check"]
    return sql + [piece.digest for piece in rendering.skipped]


def _own_text(usual: Rendering, forced: Rendering) -> list[tuple[list[str], list[str]]]:
    """What the branch takes out of the usual SQL and puts into it."""
    old, new = (" ".join(_text(side)).split(" , ") for side in (usual, forced))
    edits = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [
        _trimmed(" , ".join(old[a:b]).split(), " , ".join(new[c:d]).split())
        for kind, a, b, c, d in edits
        if kind != "equal"
    ]


def _trimmed(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Strips the tokens that both lists start or end with."""
    for _ in range(2):
        same = sum(takewhile(bool, map(eq, old, new)))
        old, new = old[same:][::-1], new[same:][::-1]
    return old, new


def _with_failures(output: Output, lookup: TableLookup) -> Output:
    """Adds faults that occur only in an untaken branch. They are inferred: production may never take it."""
    assert output.rendered
    diffs = {table: lookup.diff(table) for table in output.reads}
    lost = {name for diff in diffs.values() for name in diff.removed}
    is_gone = any(diff.gone for diff in diffs.values())
    if output.faults or not (lost or is_gone):
        return output
    named = {word for name in lost for word in WORD.findall(name.lower())}
    faults: dict[tuple[str, str, str | None], Fault] = {}
    for forced, sides in _renderings(output.rendered.rendering):
        for side in sides or ():
            text = " ".join(variant.sql for variant in side.variants).lower()
            if not (is_gone or not named.isdisjoint(WORD.findall(text))):
                continue
            for fault in output.rendered.build(side).faults:
                is_lost = fault.kind == "unknown_column" and fault.name.rpartition(".")[2] in lost
                if is_lost or (is_gone and fault.kind in ("missing_table", "broken")):
                    doubt = f"it fails only in a branch that depends on {_settings(forced)}"
                    faults.setdefault(fault.key, fault.doubted(doubt, _REMEDY))
    return changed(output, faults=tuple(faults.values()))


def _settings(forced: Forced) -> str:
    names = dict.fromkeys(name for branch in forced for name in branch.settings)
    return words.listed([words.code(name) for name in names], 3)
