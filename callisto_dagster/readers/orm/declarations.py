"""The edits to an ORM's model classes that only follow a migration, or only describe a field."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.sources import parse_source
from callisto_dagster.readers.part import WORD, skim

_DECLARES = re.compile(r"Column|mapped_column|relationship|Index|\w*(?:ForeignKey|Field|Constraint)")
_OF_THE_TABLE = ("__tablename__", "__table_args__", "db_table", "indexes", "constraints", "unique_together")
_ONLY_DESCRIBE = (
    "help_text",
    "verbose_name",
    "comment",
    "db_comment",
    "doc",
    "index",
    "db_index",
    "related_name",
)
_UNDO = re.compile(r"(?ms)^def downgrade\b.*?(?=^\S|\Z)")
_ORM = re.compile(r"\b(?:sqlalchemy|sqlmodel|django\.db|flask_sqlalchemy|__tablename__|db\.Model)\b")


class Declaration(NamedTuple):
    """A statement of a model's class that declares a column, or something about its table."""

    lines: range
    logic: str
    owner: str
    names: frozenset[str]  # of its attribute and column, or of what it lists, in lower case
    owner_names: frozenset[str]  # of its class and table
    columns: tuple[str, ...] = ()  # what the database may call its column


def declarations_covered(
    trees: tuple[Tree, Tree], migrations: Sequence[str], path: str
) -> tuple[set[int], set[int]]:
    """The lines of the file, at the base and at the head, whose edits need no review.

    A class does not change the database. So a declaration is covered if a new migration names it, since that
    migration is read. Without one, the application and its table would no longer agree.
    """
    texts = [skim(tree, path).removeprefix("\ufeff") if path in tree.files else "" for tree in trees]
    if not path.endswith(".py") or not any(map(_ORM.search, texts)):
        return set(), set()
    forward = (_UNDO.sub("", skim(trees[1], one)) for one in migrations)
    words = {word.removesuffix("_id") for text in forward for word in WORD.findall(text.lower())}
    before, after = (list(_declarations(text)) for text in texts)

    def covered(own: list[Declaration], other: list[Declaration]) -> set[int]:
        kept, owners = {(one.owner, one.logic) for one in other}, {one.owner for one in other}
        return {
            line
            for one in own
            if (one.owner, one.logic) in kept
            or not words.isdisjoint(one.names if one.owner in owners else one.owner_names)
            for line in one.lines
        }

    return covered(before, after), covered(after, before)


def declared_names(text: str, table: str) -> set[str]:
    """The columns that the file's model of this table declares. Empty if it has none."""
    return {name for one in _declarations(text) if table in one.owner_names for name in one.columns}


def _declarations(text: str) -> Iterator[Declaration]:
    module = parse_source(text)
    for model in (node for node in (module.body if module else ()) if isinstance(node, ast.ClassDef)):
        meta = [one for node in model.body if isinstance(node, ast.ClassDef) for one in node.body]
        statements = [
            one
            for one in (*model.body, *meta)
            if isinstance(one, ast.Assign | ast.AnnAssign) and _declares(one)
        ]
        tables = [one for one in statements if _target(one) in ("__tablename__", "db_table")]
        owner_names = frozenset({model.name.lower(), *(name for one in tables for name in _strings(one))})
        if statements:
            yield Declaration(range(model.lineno, model.lineno + 1), "", model.name, frozenset(), owner_names)
        for one in statements:
            is_column = _target(one) not in _OF_THE_TABLE
            names = {_target(one).lower(), *_strings(one)} if is_column else {*_strings(one), *owner_names}
            lines = range(one.lineno, (one.end_lineno or one.lineno) + 1)
            yield Declaration(
                lines,
                _logic(one),
                model.name,
                frozenset(name.removesuffix("_id") for name in names),
                owner_names,
                _columns(one) if is_column else (),
            )


def _columns(statement: ast.Assign | ast.AnnAssign) -> tuple[str, ...]:
    call, own = statement.value, _target(statement).lower()
    if not isinstance(call, ast.Call):
        return (own,)
    is_positional = ast.unparse(call.func).lower().endswith("column")
    given = [
        *call.args[:is_positional],
        *(one.value for one in call.keywords if one.arg in ("name", "db_column")),
    ]
    return tuple(str(one.value).lower() for one in given if isinstance(one, ast.Constant)) or (
        own,
        f"{own}_id",
    )


def _target(statement: ast.Assign | ast.AnnAssign) -> str:
    return ast.unparse(statement.targets[0] if isinstance(statement, ast.Assign) else statement.target)


def _declares(statement: ast.Assign | ast.AnnAssign) -> bool:
    called = (
        ast.unparse(statement.value.func).rpartition(".")[2] if isinstance(statement.value, ast.Call) else ""
    )
    is_mapped = isinstance(statement, ast.AnnAssign) and "Mapped" in ast.unparse(statement.annotation)
    return is_mapped or _target(statement) in _OF_THE_TABLE or _DECLARES.fullmatch(called) is not None


def _strings(statement: ast.AST) -> Iterator[str]:
    constants = (one.value for one in ast.walk(statement) if isinstance(one, ast.Constant))
    return (text.lower() for text in constants if isinstance(text, str) and text.isidentifier())


def _logic(statement: ast.Assign | ast.AnnAssign) -> str:
    value = statement.value
    if not isinstance(value, ast.Call):
        return ast.dump(statement)
    keywords = sorted(ast.dump(one) for one in value.keywords if one.arg not in _ONLY_DESCRIBE)
    annotation = [statement.annotation] if isinstance(statement, ast.AnnAssign) else []
    return repr([_target(statement), *map(ast.dump, (*annotation, value.func, *value.args)), keywords])
