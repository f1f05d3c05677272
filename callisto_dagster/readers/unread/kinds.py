"""Classifies a file by its path: prose, a test, a BI format, a program, settings."""

import re
from functools import lru_cache
from typing import Literal

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import skim

Syntax = Literal["python", "program", "settings", "notebook", "other"]

_PROSE, _PICTURE = "it is prose", "it is a picture, a font or a style sheet"
_VENDORED = "it is someone else's code"
_TEST, _TOOLS = "it is a test", "it sets up CI or a developer's tools"
_DEPENDENCIES = "it lists dependencies"
# The first rule that a file falls under counts.
_RULES = (_VENDORED, _PROSE, _PICTURE, _TEST, _TOOLS, _DEPENDENCIES)
_BY_FOLDER = {
    **dict.fromkeys(
        ("node_modules", "site-packages", "dbt_packages", "dbt_modules", ".venv", "vendor"), _VENDORED
    ),
    **dict.fromkeys(("test", "tests", "testdata", "fixtures", "spec", "e2e", "cypress"), _TEST),
    **dict.fromkeys(("__tests__", "__snapshots__", "__mocks__"), _TEST),
}
_BY_TOP_FOLDER = {
    **dict.fromkeys(("doc", "docs"), _PROSE),
    **dict.fromkeys((".github", ".circleci", ".buildkite", ".ci", ".husky"), _TOOLS),
    **dict.fromkeys((".devcontainer", ".vscode", ".idea", ".claude", ".cursor"), _TOOLS),
}
# Each matches a file's whole name.
_BY_NAME = {
    _PROSE: r".*\.(md|mdx|markdown|rst|adoc|pdf|docx?|pptx?|pot?|mo)"
    r"|(readme|license|licence|notice|changelog|changes|authors|contributing|codeowners)(\.txt)?",
    _PICTURE: r".*\.(png|jpe?g|gif|svg|ico|webp|avif|bmp|drawio|excalidraw"
    r"|mp[34]|webm|woff2?|ttf|otf|eot|css|s[ac]ss|less|map|min\.js)",
    _TEST: r"(test_.*|.*_test|tests|conftest)\.py|.*(_test\.go|_spec\.rb|\.(test|spec)\.[jt]sx?)",
    _TOOLS: r"\.gitlab-ci\.yml|\.travis\.yml|azure-pipelines\.yml|\.pre-commit-config\.yaml"
    r"|\.[\w.-]*(ignore|keep|attributes)|\.editorconfig|\.sqlfluff|\.flake8|\.(eslint|prettier)rc[\w.]*"
    r"|\.yamllint[\w.]*|mkdocs\.yml|tox\.ini|\.(python|node|ruby)-version|\.git-blame-ignore-revs",
    _DEPENDENCIES: r"(requirements|constraints)[\w.-]*\.(txt|in)|pipfile"
    r"|pyproject\.toml|setup\.(py|cfg)|package(-lock)?\.json|pnpm-lock\.yaml|go\.(mod|sum)|gemfile|cargo\.toml"
    r"|pom\.xml|build\.(gradle(\.kts)?|sbt)|\.terraform\.lock\.hcl|[\w.-]*\.lock",
}
_NAME_PATTERNS = {rule: re.compile(pattern, re.DOTALL) for rule, pattern in _BY_NAME.items()}
_NAMED_AS_TEST = re.compile(r"(?:test_.*|.*_test)\.py", re.DOTALL)
_TESTS = re.compile(r"\bdef test|\bclass \w*Test|\b(?:pytest|unittest|absltest|mock)\b")

# Whatever such a file holds is data logic.
_FORMATS = {
    "LookML": (".lkml", ".lookml"),
    "a Tableau file": (".twb", ".twbx", ".tds", ".tdsx", ".tfl", ".tflx"),
    "a Power BI file": (".pbix", ".pbit", ".bim", ".tmdl", ".dax", ".pq", ".rdl"),
    "a Qlik script": (".qvs",),
    "Dataform's SQLX": (".sqlx",),
    "an ETL tool's job": (".dtsx", ".ktr", ".kjb", ".hpl", ".hwf", ".yxmd"),
    "a schema that is not read": (".avdl", ".avpr", ".prisma", ".dbml"),
    "a query that is not read": (
        ".prql", ".malloy", ".pig", ".sas", ".kql", ".ksql", ".cql", ".usql", ".cypher", ".bteq", ".btq",
        ".bq", ".bqsql", ".psql", ".pgsql", ".plsql", ".pls", ".pks", ".pkb", ".prc", ".tsql", ".dml", ".dbc",
    ),
}  # fmt: skip
_DASHBOARDS = ("LookML", "a Tableau file", "a Power BI file")
_PROGRAMS = (
    ".scala", ".sc", ".java", ".kt", ".groovy", ".r", ".rmd", ".qmd", ".jl", ".go", ".rs", ".rb", ".php",
    ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".vue", ".svelte", ".c", ".cc", ".cpp", ".h", ".ex", ".exs",
    ".clj", ".pl", ".lua", ".swift", ".dart", ".cs", ".html", ".erb",
)  # fmt: skip
_SETTINGS = (
    ".yml", ".yaml", ".json", ".toml", ".ini", ".cfg", ".conf", ".properties", ".xml", ".tf", ".tfvars",
    ".hcl", ".env", ".sh", ".bash", ".ps1", ".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".jsonnet",
    ".bicep",
)  # fmt: skip
_MIGRATION_IMPORT = re.compile(r"^from (alembic import op|django\.db import migrations)\b", re.MULTILINE)
_MIGRATION = re.compile(r"(^|/)(migrations?|migrate|alembic/versions|changelogs?)/([^/]+/)*[^/]*\d[^/]*$")


def why_ignored(path: str, tree: Tree | None = None) -> str | None:
    """The rule by which a file of this kind cannot hold data logic.

    With the tree, a Python file is not taken for a test by its name alone: `ab_test.py` may be a job.
    """
    if tree and "test" in path.lower():
        folder, slash, name = path.lower().rpartition("/")
        if _NAMED_AS_TEST.fullmatch(name) and not _TESTS.search(skim(tree, path)):
            return _rule_for(f"{folder}{slash}job.py")
    return _rule_for(path)


@lru_cache(maxsize=1 << 17)
def _rule_for(path: str) -> str | None:
    *folders, name = path.lower().split("/")
    rules = {_rule_for_name(name), *map(_BY_FOLDER.get, folders), *map(_BY_TOP_FOLDER.get, folders[:1])}
    if not name.endswith(".py") and ("doc" in folders or "docs" in folders):
        rules.add(_PROSE)
    if folders[-1:] == ["requirements"]:
        rules.add(_DEPENDENCIES)
    return min(filter(None, rules), key=_RULES.index, default=None)


@lru_cache(maxsize=4096)
def _rule_for_name(name: str) -> str | None:
    return next((rule for rule, pattern in _NAME_PATTERNS.items() if pattern.fullmatch(name)), None)


def is_vendored(path: str) -> bool:
    return why_ignored(path) == _VENDORED


def is_prose_or_picture(path: str) -> bool:
    """Whether it is prose or a picture. Unlike a test, such a file is not read even if `include` names it."""
    return why_ignored(path.rpartition("/")[2]) in (_PROSE, _PICTURE)


def data_format(path: str) -> str | None:
    lowered = path.lower()
    named = (name for name, suffixes in _FORMATS.items() if lowered.endswith(suffixes))
    return next(named, "a template of SQL" if ".sql." in lowered.rpartition("/")[2] else None)


def is_dashboard(path: str) -> bool:
    """Whether it is a BI file, which names every column that it reads."""
    return data_format(path) in _DASHBOARDS


def is_migration(path: str, text: str) -> bool:
    if path.endswith(".py") and _MIGRATION_IMPORT.search(text):
        return True
    is_code = syntax_of(path) in ("python", "program") or path.endswith((".xml", ".yml", ".yaml", ".json"))
    return is_code and _MIGRATION.search(path.lower()) is not None


def syntax_of(path: str) -> Syntax:
    name = path.rpartition("/")[2].lower()
    if name.endswith((".py", ".ipynb")):
        return "python" if name.endswith(".py") else "notebook"
    if name.endswith(_PROGRAMS):
        return "program"
    return "settings" if name.endswith(_SETTINGS) or "." not in name else "other"
