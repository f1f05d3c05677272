"""Finds a tree's migrations, and what each says must run before it. No operation is read here."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from posixpath import basename, dirname
from typing import Literal, NamedTuple

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.sources import parse_source
from callisto_dagster.readers.part import skim

_PLACE = re.compile(
    r"(?:^|/)(?:\w*migrations?|migrate|alembic\w*|versions|revisions)/(?:[^/]+/)*[^/_][^/]*\.py$"
)
_ALEMBIC = re.compile(r"(?m)^(?:from alembic\b|import alembic\b|down_revision\b)")
_UPGRADE = re.compile(r"(?m)^def upgrade\w*\(")
_DJANGO = re.compile(r"(?m)^class Migration\(")
_PAIR = re.compile(r"""[(\[]\s*['"](\w+)['"]\s*,\s*['"]([\w.-]+)['"]""")
_LABEL = re.compile(r"""(?m)^[ \t]+label\s*=\s*['"](\w+)['"]""")


class Revision(NamedTuple):
    tool: Literal["Alembic", "Django"]
    path: str
    scope: str  # Django's app, or the folder of Alembic's environment
    name: str
    after: tuple[tuple[str, str], ...] = ()  # each a scope and a name
    before: tuple[tuple[str, str], ...] = ()
    replaces: tuple[tuple[str, str], ...] = ()
    is_labelled: bool = False  # it starts a branch that is meant to stay apart

    @property
    def key(self) -> tuple[str, str]:
        return self.scope, self.name


def may_be_migration(path: str) -> bool:
    return path.endswith(".py") and _PLACE.search(path) is not None


def app_file(path: str) -> str:
    """The file in which Django may give a label to the app of this migration."""
    return f"{dirname(dirname(path))}/apps.py"


def revision_in(tree: Tree, path: str) -> Revision | None:
    text = skim(tree, path).removeprefix("\ufeff")
    if _DJANGO.search(text) and "django" in text:
        return _django(tree, path, text)
    return _alembic(path, text) if _ALEMBIC.search(text) and _UPGRADE.search(text) else None


def _django(tree: Tree, path: str, text: str) -> Revision:
    def pairs(name: str) -> tuple[tuple[str, str], ...]:
        found = re.search(rf"(?ms)^[ \t]+{name}\b[^=\n]*=(.*?)(?=^[ \t]+\w+\s*[:=]|\Z)", text)
        return tuple(_PAIR.findall(re.sub(r"#[^\n]*", "", found[1]))) if found else ()

    label = _LABEL.search(skim(tree, app_file(path))) if app_file(path) in tree.files else None
    app = label[1] if label else basename(dirname(dirname(path)))
    return Revision(
        "Django",
        path,
        app,
        basename(path)[:-3],
        pairs("dependencies"),
        pairs("run_before"),
        pairs("replaces"),
    )


def _alembic(path: str, text: str) -> Revision:
    # The identifiers nearly always stand before the functions, which are slow to parse.
    start = text.partition("\ndef ")[0]
    given = dict(_constants(parse_source(start if "down_revision" in start else text)))
    scope = f"/{path}".rpartition("/versions/")[0] if "/versions/" in f"/{path}" else dirname(path)
    parents = [one for key in ("down_revision", "depends_on") for one in _names(given.get(key))]
    name = str(given.get("revision") or basename(path)[:-3])
    return Revision(
        "Alembic",
        path,
        scope,
        name,
        tuple((scope, one) for one in parents),
        is_labelled=bool(given.get("branch_labels")),
    )


def _names(value: object) -> list[str]:
    return [str(one) for one in (value if isinstance(value, list | tuple) else [value]) if one]


def _constants(module: ast.Module | None) -> Iterator[tuple[str, object]]:
    for node in module.body if module else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            with suppress(ValueError, TypeError):
                value = ast.literal_eval(node.value)
                pairs = (
                    zip(target.elts, value, strict=True)
                    if isinstance(target, ast.Tuple)
                    else [(target, value)]
                )
                yield from ((ast.unparse(name), one) for name, one in pairs)
