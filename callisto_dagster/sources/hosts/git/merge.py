"""A change as it will be once merged into its target. The merge is made in memory, from any kind of tree."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tree import Tree, changed_paths
from callisto_dagster.sources.hosts.git.files import MergeSides, content_id
from callisto_dagster.sources.hosts.git.process import find_renames, merge_text


@dataclass(frozen=True)
class _Stored:
    """A file that one of the trees holds."""

    tree: Tree
    path: str

    @property
    def id(self) -> str:
        return self.tree.files[self.path]

    def read(self) -> bytes:
        return self.tree.read(self.path)


@dataclass(frozen=True)
class _Merged:
    """A file that holds the edits of both sides."""

    content: bytes

    @property
    def id(self) -> str:
        return content_id(self.content)

    def read(self) -> bytes:
        return self.content


_File = _Stored | _Merged


class _Overlay:
    """A tree with some files replaced. None deletes one."""

    def __init__(self, under: Tree, replaced: Mapping[str, _File | None]) -> None:
        self._under, self._replaced = under, replaced
        kept = {path: id for path, id in under.files.items() if path not in replaced}
        self.files = dict(sorted((kept | {path: file.id for path, file in replaced.items() if file}).items()))

    def read(self, path: str) -> bytes:
        file = self._replaced.get(path)
        return file.read() if file else self._under.read(path)


class _ConflictError(Exception):
    pass


def merge_sides(
    tree_at: Callable[[str], Tree], merge_base: str, target: str, head: Tree, head_commit: str | None
) -> MergeSides:
    """The tree at the `target` commit, and that tree with `head` merged into it."""
    change = MergeSides(
        base=tree_at(merge_base),
        head=head,
        base_commit=merge_base,
        head_commit=head_commit,
        target_commit=merge_base,
    )
    # No merge is needed if the target has not moved, or holds the head already.
    return change if merge_base in (target, head_commit) else _merged(change, tree_at(target), target)


def _merged(change: MergeSides, target: Tree, target_commit: str) -> MergeSides:
    """Replays a `change`, which runs from the merge base to the head, on top of the target.

    A file that conflicts is taken from the merge base on one side, and from the head on the other.
    """
    start, head = change.base, change.head
    before: dict[str, _File | None] = {}
    after: dict[str, _File | None] = {}
    conflicts = []
    for path, in_target, in_head in _changed_files(start, target, head):
        original, theirs, ours = _at(start, path), _at(target, in_target), _at(head, in_head)
        final = in_target if in_head == path else in_head
        try:
            renamed = {in_target, in_head} - {path}
            if len(renamed) > 1 or (renamed and not (theirs and ours)):
                raise _ConflictError
            result = _merge_file(original, theirs, ours)
        except _ConflictError:
            conflicts.append(in_head)
            # SQL in the target refers to the file by the name that the target gave it.
            earlier = in_target if in_head in (path, in_target) else path
            before |= {in_target: None, earlier: original}
            result = ours
        after |= {in_target: None, final: result}
    merged = _Overlay(target, after)
    authored = {path: head if path in head.files else target for path, file in after.items() if file}
    return replace(
        change,
        base=_Overlay(target, before),
        head=merged,
        before_merging=change,
        target_commit=target_commit,
        conflicts=tuple(sorted(conflicts)),
        unmerged={path: tree for path, tree in authored.items() if tree.files[path] != merged.files[path]},
        from_target=frozenset(
            path
            for path, id in merged.files.items()
            if head.files.get(path) != id and authored.get(path) is not head
        ),
    )


def _changed_files(start: Tree, target: Tree, head: Tree) -> Iterator[tuple[str, str, str]]:
    """Each file that the head changes, as its paths at the merge base, in the target and in the head."""
    by_target, by_head = _renames(start, target, head), _renames(start, head, target)
    for renames, other, others in ((by_target, head, by_head), (by_head, target, by_target)):
        # If the other side has put a different file at the new path, the two conflict there.
        for old, new in list(renames.items()):
            if new in other.files and others.get(old) != new:
                del renames[old]
    new_paths = set(by_head.values())
    for path in changed_paths(start, head):
        if path not in new_paths:
            yield path, by_target.get(path, path), by_head.get(path, path)


def _renames(start: Tree, side: Tree, other: Tree) -> dict[str, str]:
    """Where `side` has moved the files that `other` changes. No other rename bears on the merge."""
    deleted = start.files.keys() - side.files.keys()
    contested = {path for path in deleted if other.files.get(path) != start.files[path]}
    if not contested:
        return {}
    # Reading a file may cost a request, so one is compared only if it keeps the name or the extension.
    names = [PurePosixPath(path) for path in contested]
    stems, suffixes = {name.stem for name in names}, {name.suffix for name in names}

    def alike(paths: set[str]) -> list[str]:
        return sorted(
            p for p in paths if PurePosixPath(p).stem in stems or PurePosixPath(p).suffix in suffixes
        )

    added = alike(side.files.keys() - start.files.keys())
    found = find_renames(start, alike(deleted), side, added) if added else {}
    return {old: new for old, new in found.items() if old in contested}


def _at(tree: Tree, path: str) -> _Stored | None:
    return _Stored(tree, path) if path in tree.files else None


def _merge_file(original: _Stored | None, theirs: _Stored | None, ours: _Stored | None) -> _File | None:
    """A three-way merge of one file. None stands for a file that is absent."""
    original_id, their_id, our_id = (file and file.id for file in (original, theirs, ours))
    if our_id in (original_id, their_id):
        return theirs
    if their_id == original_id:
        return ours
    if not (original and theirs and ours):
        raise _ConflictError
    try:
        content = merge_text(original.read(), theirs.read(), ours.read())
    except InputError as error:
        raise _ConflictError from error
    if content is None:
        raise _ConflictError
    # The target may hold all of the head's edits already, and then the file is not part of the change.
    return theirs if content == theirs.read() else _Merged(content)
