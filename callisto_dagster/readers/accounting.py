"""Gives each changed file its status: read, unread, or ignored by a named rule."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from callisto_dagster.model.code import ReadOptions, Skipped, Unreadable
from callisto_dagster.model.report import ChangedFile
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.part import UnreadableError
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.unread import kinds
from callisto_dagster.readers.unread.edits import classify_edit
from callisto_dagster.readers.yaml_file import read_yaml

_PROSE = frozenset({"description", "docs", "+docs", "persist_docs", "+persist_docs"})


def account(
    base: Codebase, head: Codebase, differing: Collection[str], options: ReadOptions
) -> tuple[list[ChangedFile], list[Unreadable]]:
    """The statuses, and the reasons for `unread`. Binding may later find more of a `read` file unread."""
    sides = (base, head)
    paths = changed_paths(base.tree, head.tree)
    taken = [path for path in paths if path in base.files or path in head.files]
    unread = [
        problem for problem in dict.fromkeys(head.problems) if problem.file in taken or problem.file in paths
    ]
    unread += unmatched(
        *([replace(one, file=one.file or p) for p in taken for one in s.skipped(p)] for s in sides)
    )
    unread += _settings(base, head)
    edited = {one.file for id in differing for side in sides if (one := side.definitions.get(id))}
    files, is_taken, selection = [], set(taken), PathFilter(options.include, options.exclude)
    for path in paths:
        is_read = path in is_taken or path in edited
        rule = None if is_read else _rule(path, sides, selection, path in options.known_files)
        # A reader takes only the SQL of a Python file.
        is_program = path in base.programs or path in head.programs
        if rule is None and (is_program or not is_read):
            found = classify_edit(
                path,
                (base.unread, head.unread),
                (base.table_folders, head.table_folders),
                head.covered_lines(path),
            )
            if isinstance(found, Unreadable):
                unread += [] if any(one.file == path for one in unread) else [found]
            elif path not in edited and not (
                path in is_taken and base.programs.get(path) != head.programs.get(path)
            ):
                rule = found
        elif rule is None and path not in edited and _only_descriptions_change(path, (base.tree, head.tree)):
            rule = "only descriptions change"
        files.append(ChangedFile(path, "ignored" if rule else "read", rule))
    return with_unread(files, ((found.file, str(found)) for found in unread)), unread


def with_unread(files: Iterable[ChangedFile], unread: Iterable[tuple[str | None, str]]) -> list[ChangedFile]:
    """Marks as unread each file that `unread`, a list of files and reasons, names."""
    reasons = dict(reversed(list(unread)))
    return [
        ChangedFile(one.file, "unread", reasons[one.file]) if one.file in reasons else one for one in files
    ]


def unmatched(before: Sequence[Skipped], after: Sequence[Skipped]) -> Iterator[Unreadable]:
    """The skipped pieces that only one side has. A piece that only moved to another file is the same."""
    yield from _changed(*([one for one in side if one.only_if_changed] for side in (before, after)))
    before, after = ([one for one in side if not one.only_if_changed] for side in (before, after))
    old, new = (Counter((one.digest, one.table) for one in side) for side in (before, after))
    lost = {
        (one.file, one.what): one for one in before if old[one.digest, one.table] > new[one.digest, one.table]
    }
    gained = {
        (one.file, one.what): one for one in after if new[one.digest, one.table] > old[one.digest, one.table]
    }
    for place, one in (lost | gained).items():
        if place in lost or not one.only_if_lost:
            verb = "is removed" if place not in gained else "changes" if place in lost else "is added"
            reason = f"{one.what} {verb}, and what that does cannot be followed"
            yield Unreadable(one.file, reason, one.remedy, one.line if place in gained else None)


def _changed(before: Sequence[Skipped], after: Sequence[Skipped]) -> Iterator[Unreadable]:
    """An empty digest in the head says that any value would do there."""
    places = {(one.file, one.what) for one in before}
    known = {(one.file, one.what, one.digest) for one in before}
    for one in after:
        if one.digest and (one.file, one.what) in places and (one.file, one.what, one.digest) not in known:
            reason = f"{one.what} changes, and what that does cannot be followed"
            yield Unreadable(one.file, reason, one.remedy, one.line)


def _settings(base: Codebase, head: Codebase) -> Iterator[Unreadable]:
    for id, after in head.definitions.items():
        before = base.definitions.get(id)
        if before and before.skipped != after.skipped:
            yield from unmatched(
                *([replace(one, file=one.file or after.file) for one in d.skipped] for d in (before, after))
            )


def _rule(path: str, sides: Sequence[Codebase], selection: PathFilter, is_run: bool) -> str | None:
    if not selection(path):
        return "`exclude` names it" if selection.excludes(path) else "`include` does not name it"
    side = sides[path in sides[1].tree.files]
    return side.why_ignored(path) or (None if is_run else kinds.why_ignored(path, side.tree))


def _only_descriptions_change(path: str, trees: tuple[Tree, Tree]) -> bool:
    if not path.endswith((".yml", ".yaml")):
        return False
    with suppress(UnreadableError):
        before, after = (
            _without_prose(read_yaml(tree, path) if path in tree.files else {}) for tree in trees
        )
        return before == after
    return False


def _without_prose(value: object, *, in_vars: bool = False) -> object:
    """Strips descriptions, and the entries for models and columns that hold nothing else."""
    if isinstance(value, list):
        return [_without_prose(item, in_vars=in_vars) for item in value]
    if not isinstance(value, dict) or in_vars:
        return value
    kept = {}
    for key, item in value.items():
        if key in _PROSE or key == "version":
            continue
        inner = _without_prose(item, in_vars=key in ("vars", "meta", "packages"))
        if key in ("models", "columns", "seeds", "snapshots", "macros", "arguments") and isinstance(
            inner, list
        ):
            inner = [found for found in inner if not (isinstance(found, dict) and found.keys() == {"name"})]
        if inner != []:
            kept[key] = inner
    return kept
