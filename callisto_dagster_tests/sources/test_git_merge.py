import random
import subprocess

import pytest

from callisto_dagster.model.tree import changed_paths
from callisto_dagster.sources.hosts.git import files as git_files
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster_tests.doubles.git import Git


def text(name="a", **edits):
    """Twelve lines, of which `line_3="x"` replaces the third."""
    return "".join(edits.get(f"line_{n}", f"{name * 20} {n}") + "\n" for n in range(1, 13))


A, TOP, END, BOTH = text(), text(line_1="top"), text(line_12="end"), text(line_1="top", line_12="end")
CLASH = text(line_1="clash")


def contents(tree):
    return {path: tree.read(path).decode() for path in tree.files}


@pytest.fixture
def merged(tmp_path):
    """The base, the head and the conflicts, when each branch makes its edits to `start`."""
    origin = Git(tmp_path / "origin.git")

    def merge(target, head, start=None):
        origin.commit("main", start or {"a.sql": A})
        origin.commit("feature", head, start="main")
        origin.commit("main", target)
        with GitRepository(origin.folder) as git:
            sides = git.sides("main", "feature")
            return contents(sides.base), contents(sides.head), list(sides.conflicts)

    return merge


def renamed(path, content=A):
    return {"a.sql": None, path: content}


CLEAN = {
    "other files": ({"t.sql": "t"}, {"a.sql": END}, {"a.sql": END, "t.sql": "t"}),
    "one file": ({"a.sql": TOP}, {"a.sql": END}, {"a.sql": BOTH}),
    "the same edit": ({"a.sql": TOP}, {"a.sql": TOP}, {"a.sql": TOP}),
    "the same new file": ({"n.sql": "n"}, {"n.sql": "n"}, {"a.sql": A, "n.sql": "n"}),
    "both delete": ({"a.sql": None}, {"a.sql": None}, {}),
    "the target deletes": ({"a.sql": None}, {"n.sql": "n"}, {"n.sql": "n"}),
    "the head deletes": ({"t.sql": "t"}, {"a.sql": None}, {"t.sql": "t"}),
    "the target renames": (renamed("x/größe (2).sql"), {"a.sql": END}, {"x/größe (2).sql": END}),
    "the target renames and edits": (renamed("b.sql", TOP), {"a.sql": END}, {"b.sql": BOTH}),
    "the target moves": (renamed("x/a.sql", TOP), {"a.sql": END}, {"x/a.sql": BOTH}),
    "the head renames": ({"a.sql": TOP}, renamed("b.sql"), {"b.sql": TOP}),
    "the head changes the extension": ({"a.sql": TOP}, renamed("a.ddl", END), {"a.ddl": BOTH}),
    "both rename alike": (renamed("b.sql", TOP), renamed("b.sql", END), {"b.sql": BOTH}),
}


@pytest.mark.parametrize(("target", "head", "result"), CLEAN.values(), ids=CLEAN)
def test_a_clean_merge_runs_from_the_target_s_tip(merged, target, head, result):
    tip = {path: content for path, content in ({"a.sql": A} | target).items() if content}
    assert merged(target, head) == (tip, result, [])


CONFLICTS = {
    "one line": ({"a.sql": TOP}, {"a.sql": CLASH}, {"a.sql": A}, {"a.sql": CLASH}, ["a.sql"]),
    "the target deletes": ({"a.sql": None}, {"a.sql": END}, {"a.sql": A}, {"a.sql": END}, ["a.sql"]),
    "the head deletes": ({"a.sql": TOP}, {"a.sql": None}, {"a.sql": A}, {}, ["a.sql"]),
    "both add": ({"n.sql": "t"}, {"n.sql": "h"}, {"a.sql": A}, {"a.sql": A, "n.sql": "h"}, ["n.sql"]),
    "in a renamed file": (renamed("b.sql", TOP), {"a.sql": CLASH}, {"b.sql": A}, {"b.sql": CLASH}, ["a.sql"]),
    "renamed and deleted": (renamed("b.sql"), {"a.sql": None}, {"b.sql": A}, {}, ["a.sql"]),
    "deleted and renamed": ({"a.sql": None}, renamed("b.sql"), {"a.sql": A}, {"b.sql": A}, ["b.sql"]),
    "two new names": (renamed("b.sql"), renamed("c.sql"), {"a.sql": A}, {"c.sql": A}, ["c.sql"]),
    "a name that is taken": (
        {"a.sql": TOP, "b.sql": "t"},
        renamed("b.sql"),
        {"a.sql": A},
        {"b.sql": A},
        ["a.sql", "b.sql"],
    ),
}


@pytest.mark.parametrize(("target", "head", "before", "after", "named"), CONFLICTS.values(), ids=CONFLICTS)
def test_only_a_conflicting_file_runs_from_the_merge_base(merged, target, head, before, after, named):
    other = {"other.sql": "other"}
    assert merged(target | other, head) == (before | other, after | other, named)


def test_a_binary_file_merges_only_if_one_side_changes_it(merged):
    start = {"both.bin": "\0" + A, "ours.bin": "\0o", "theirs.bin": "\0t"}
    target, head = {"both.bin": "\0" + TOP, "theirs.bin": "\0T"}, {"both.bin": "\0" + END, "ours.bin": "\0O"}
    assert merged(target, head, start) == (start | {"theirs.bin": "\0T"}, target | head, ["both.bin"])


def test_a_file_too_large_to_merge_is_a_conflict(merged, tmp_path, monkeypatch):
    merged({"a.sql": TOP}, {"a.sql": END})
    monkeypatch.setattr(git_files, "MAX_FILE_BYTES", 8)
    with GitRepository(tmp_path / "origin.git") as git:
        assert git.sides("main", "feature").conflicts == ("a.sql",)


def test_an_edit_that_the_target_has_too_is_no_change(merged, tmp_path):
    merged({"a.sql": BOTH}, {"a.sql": END})
    with GitRepository(tmp_path / "origin.git") as git:
        sides = git.sides("main", "feature")
    assert changed_paths(sides.base, sides.head) == []


def random_edits(chance, side):
    edits = {}
    for name in chance.sample("abcdef", 3):
        edited = text(name, **{f"line_{chance.choice([1, 4, 8, 12])}": side})
        moved = f"{name}{chance.choice(['_new', side])}.sql"
        edits |= chance.choice(
            [
                {f"{name}.sql": edited},
                {f"{name}.sql": edited},
                {f"{name}.sql": None},
                {f"{name}.sql": None, moved: chance.choice([edited, text(name)])},
            ]
        )
    return edits


def test_random_merges_agree_with_git_s_own(tmp_path):
    origin, chance, clean = Git(tmp_path / "origin.git"), random.Random(0), 0
    if (
        "--write-tree"
        not in subprocess.run(["git", "merge-tree", "-h"], capture_output=True, text=True).stdout
    ):
        pytest.skip("this git is older than 2.38")
    origin.commit("main", {f"{name}.sql": text(name) for name in "abcdef"})
    for _ in range(40):
        target, head = (
            origin.commit(side, random_edits(chance, side), "main") for side in ("target", "head")
        )
        with GitRepository(origin.folder) as git:
            sides = git.sides(target, head)
            try:
                truth = origin.combined(target, head, [target])
            except subprocess.CalledProcessError:
                assert sides.conflicts
            else:
                assert (sides.conflicts, sides.head.files) == ((), git.tree(truth).files)
                clean += 1
    assert 10 <= clean <= 30
