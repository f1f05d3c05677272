"""Classifies a file by its path: prose, a test, a BI format, a program, settings."""

import re
from typing import Literal

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import skim

Syntax = Literal["python", "program", "settings", "notebook", "other"]

_PROSE, _PICTURE = "it is prose", "it is a picture, a font or a style sheet"
_VENDORED = "it is someone else's code"
_RULES = {
    _VENDORED: r"(^|/)(node_modules|site-packages|dbt_packages|dbt_modules|\.venv|vendor)/",
    _PROSE: r"\.(md|mdx|markdown|rst|adoc|pdf|docx?|pptx?|pot?|mo)$|^docs?/|/docs?/(?!.*\.py$)"
    r"|(^|/)(readme|license|licence|notice|changelog|changes|authors|contributing|codeowners)(\.txt)?$",
    _PICTURE: r"\.(png|jpe?g|gif|svg|ico|webp|avif|bmp|drawio|excalidraw"
    r"|mp[34]|webm|woff2?|ttf|otf|eot|css|s[ac]ss|less|map)$|\.min\.js$",
    "it is a test": r"(^|/)(tests?|testdata|fixtures|__tests__|__snapshots__|__mocks__|spec|e2e|cypress)/"
    r"|(^|/)(test_[^/]*|[^/]*_test|tests|conftest)\.py$|_test\.go$|_spec\.rb$|\.(test|spec)\.[jt]sx?$",
    "it sets up CI or a developer's tools": r"^\.(github|circleci|buildkite|devcontainer|vscode|idea|husky"
    r"|claude|cursor|ci)/|(^|/)(\.gitlab-ci\.yml|\.travis\.yml|azure-pipelines\.yml|\.pre-commit-config\.yaml"
    r"|\.[\w.-]*(ignore|keep|attributes)|\.editorconfig|\.sqlfluff|\.flake8|\.(eslint|prettier)rc[\w.]*"
    r"|\.yamllint[\w.]*|mkdocs\.yml|tox\.ini|\.(python|node|ruby)-version|\.git-blame-ignore-revs)$",
    "it lists dependencies": r"(^|/)((requirements|constraints)[\w.-]*\.(txt|in)|requirements/[^/]+|pipfile"
    r"|pyproject\.toml|setup\.(py|cfg)|package(-lock)?\.json|pnpm-lock\.yaml|go\.(mod|sum)|gemfile|cargo\.toml"
    r"|pom\.xml|build\.(gradle(\.kts)?|sbt)|\.terraform\.lock\.hcl|[\w.-]*\.lock)$",
}
_NAMED_AS_TEST = re.compile(r"(^|/)(?:test_[^/]*|[^/]*_test)\.py$")
_TESTS = re.compile(r"\bdef test|\bclass \w*Test|\b(?:pytest|unittest|absltest|mock)\b")
_IGNORED = [(reason, re.compile(pattern)) for reason, pattern in _RULES.items()]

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
    lowered = path.lower()
    if tree and _NAMED_AS_TEST.search(lowered) and not _TESTS.search(skim(tree, path)):
        lowered = _NAMED_AS_TEST.sub(r"\1job.py", lowered)
    return next((reason for reason, pattern in _IGNORED if pattern.search(lowered)), None)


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
