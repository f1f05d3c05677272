import pytest

from callisto_dagster.model.errors import InputError
from callisto_dagster.model.tree import changed_paths
from callisto_dagster.sources.hosts.git import files as git_files
from callisto_dagster.sources.hosts.git.files import FolderTree
from callisto_dagster.sources.hosts.git.repository import GitRepository
from callisto_dagster_tests.doubles.git import Git


@pytest.fixture
def origin(tmp_path):
    git = Git(tmp_path / "origin.git")
    git.commit("main", {"models/a.sql": "select 1", "models/b.sql": "select 2", ".gitignore": "target/\n"})
    git.commit(
        "feature", {"models/a.sql": "select 10", "models/größe (neu).sql": b"\x00\n\xff"}, start="main"
    )
    git.commit("main", {"models/b.sql": "select 20"})
    return git


def clone(origin, *options):
    folder = origin.folder.parent / "clone"
    origin("clone", "--quiet", *options, f"file://{origin.folder}", folder)
    return Git(folder)


def test_a_change_is_merged_into_its_target_in_a_bare_repository(origin):
    with GitRepository(origin.folder) as git:
        sides = git.sides("main", "feature")
        assert changed_paths(sides.base, sides.head) == ["models/a.sql", "models/größe (neu).sql"]
        assert sides.head.read("models/größe (neu).sql") == b"\x00\n\xff"
        assert sides.base.read("models/b.sql") == sides.head.read("models/b.sql") == b"select 20"
        assert sides.target_commit == origin("rev-parse", "main")
        assert sides.base_commit == origin("rev-parse", "main~1")


def test_the_working_folder_holds_what_is_not_committed(origin):
    work = clone(origin)
    (work.folder / "models/a.sql").write_text("select 'edited'")
    (work.folder / "models/b.sql").unlink()
    (work.folder / "models/staged.sql").write_text("select 'staged'")
    work("add", "models/staged.sql")
    (work.folder / "new.sql").write_text("select 'new'")
    (work.folder / "link.sql").symlink_to("new.sql")
    (work.folder / "target").mkdir()
    (work.folder / "target/ignored.sql").write_text("select 'ignored'")
    (work.folder / ".gitignore").touch()
    with GitRepository(work.folder / "models") as git:
        sides = git.sides("main", None)
        changed = changed_paths(sides.base, sides.head)
        assert changed == ["models/a.sql", "models/b.sql", "models/staged.sql", "new.sql"]
        contents = [sides.head.read(path) for path in changed if path in sides.head.files]
    assert contents == [b"select 'edited'", b"select 'staged'", b"select 'new'"]
    assert sides.head_commit is None


def test_a_folder_gives_the_ids_that_git_does(origin):
    work = clone(origin)
    with GitRepository(work.folder) as git:
        assert FolderTree(work.folder).files == git.tree("HEAD").files


def test_a_hook_s_own_repository_does_not_replace_the_one_named(origin, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(Git(tmp_path / "other.git").folder))
    with GitRepository(origin.folder) as git:
        assert git.default_branch() == "main"


@pytest.mark.parametrize(
    ("options", "base", "head", "said"),
    [
        ([], "mian", "main", "no branch, tag or commit `mian`. Did you mean main"),
        ([], "main", "feature", "Did you mean origin/feature"),
        ([], "--output=x", "main", "no branch, tag or commit"),
        (["--depth=1"], "main", "other", "fetch-depth: 0"),
        (
            ["--depth=1", "--no-single-branch"],
            "main",
            "origin/feature",
            "in this shallow clone. Run `git fetch",
        ),
    ],
)
def test_a_revision_that_cannot_be_used_says_what_to_do(origin, options, base, head, said):
    with GitRepository(clone(origin, *options).folder) as git, pytest.raises(InputError, match=said):
        git.sides(base, head)


def test_other_mistakes_are_named(origin, tmp_path):
    origin.commit("orphan", {"x": "y"})
    with GitRepository(origin.folder) as git:
        with pytest.raises(InputError, match="no commit in common"):
            git.sides("main", "orphan")
        with pytest.raises(InputError, match="bare repository has no uncommitted"):
            git.sides("main", None)
    with pytest.raises(InputError, match="not a git repository"):
        GitRepository(tmp_path)
    with pytest.raises(InputError, match="no such folder"):
        GitRepository(tmp_path / "absent")


def test_a_file_past_the_limit_is_refused_and_the_next_is_read(origin, monkeypatch):
    monkeypatch.setattr(git_files, "MAX_FILE_BYTES", 8)
    with GitRepository(origin.folder) as git:
        tree = git.tree("main")
        with pytest.raises(InputError, match=r"models/b.sql: it holds 9 B"):
            tree.read("models/b.sql")
        assert tree.read("models/a.sql") == b"select 1"


def test_files_read_in_order_are_whole_around_a_large_one(origin):
    files = {f"many/{n:03}.sql": f"select {n}\n" * (200_000 if n == 70 else n % 3 + 1) for n in range(130)}
    origin.commit("main", files)
    with GitRepository(origin.folder) as git:
        tree = git.tree("main")
        for order in (sorted(files), sorted(files, reverse=True)):
            assert {path: tree.read(path).decode() for path in order} == files
