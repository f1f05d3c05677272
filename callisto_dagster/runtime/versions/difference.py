"""The difference between two versions' code, less what differs from run to run anyway."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from callisto_dagster.model.tables.runtime import JobVariantRow, JobVersionRow
from callisto_dagster.runtime.versions.outline import outlines
from callisto_dagster.runtime.versions.volatile_literals import split_volatile

_MAX_LINES, _CONTEXT_LINES = 5000, 2
_DBT_COMMENT = re.compile(r'/\* \{"app".*?\*/', re.DOTALL)
_SCHEMAS = re.compile(r'(?:"?\w+"?\.)+')


class VersionCode(NamedTuple):
    version: JobVersionRow
    variant: JobVariantRow

    def lines(self) -> list[str]:
        variant = self.variant
        texts = [_DBT_COMMENT.sub("", each.text) for each in variant.statements if _does_work(each.text)]
        lines = [line.rstrip() for text in texts for line in text.splitlines() if line.strip()]
        if variant.materialization:
            lines.insert(0, f"-- materialized: {variant.materialization}")
        return lines[:_MAX_LINES] or [
            f"{variant.code_path or 'code'} at {self.version.commit or 'an unknown commit'}"
        ]


def _does_work(text: str) -> bool:
    return not all(statement.is_housekeeping for statement in outlines(text, "snowflake"))


def difference(old: VersionCode, new: VersionCode) -> str | None:
    """A unified diff. Dates, and a preview's schemas, count only where nothing else differs."""
    sides = old.lines(), new.lines()
    exact = [[line.strip() for line in lines] for lines in sides]
    loose = [[template.lower() for template, _ in split_volatile(lines)] for lines in exact]
    if {old.variant.environment, new.variant.environment} != {"production"}:
        loose = [[_SCHEMAS.sub("", line) for line in lines] for lines in loose]
    for keys in (loose, exact):
        if hunks := list(_hunks(SequenceMatcher(None, keys[0], keys[1]), *sides)):
            return "\n".join([f"--- v{old.version.version}", f"+++ v{new.version.version}", *hunks])
    return None


def _hunks(matcher: "SequenceMatcher[str]", old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    for group in matcher.get_grouped_opcodes(_CONTEXT_LINES):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        yield f"@@ -{old_start + 1},{old_end - old_start} +{new_start + 1},{new_end - new_start} @@"
        for action, old_from, old_to, new_from, new_to in group:
            if action != "equal":
                yield from (f"-{line}" for line in old[old_from:old_to])
            yield from (f"{' ' if action == 'equal' else '+'}{line}" for line in new[new_from:new_to])
