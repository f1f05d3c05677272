"""Mends the `ref` and `source` calls for a renamed model or source."""

import re
from collections.abc import Iterable, Iterator, Mapping

from callisto_dagster.fix.formats.dbt_projects import DbtProjects
from callisto_dagster.fix.mentions import kept_qualifier, ref_mentions
from callisto_dagster.fix.patch import TextEdit, exact_text
from callisto_dagster.fix.text import blank, blank_comments
from callisto_dagster.model.code import Definition
from callisto_dagster.model.tree import Tree

_CALL = re.compile(r"\b(ref|source|resolve)\s*\(([^()]*)\)")
_ARGUMENT = re.compile(r"(?<!=)\\?['\"]([\w.-]+)\\?['\"]")
_INSTALLED = re.compile(r"(?:^|/)(?:dbt_packages|dbt_modules|node_modules|target)/")
_JINJA_COMMENT = re.compile(r"(?s)\{#.*?(?:#\}|\Z)")
_COMMENT_OR_DESCRIPTION = re.compile(r"(?m)(?<!\S)#.*$|^( *)description:.*(?:\s*\n\1 .*)*")
_MAY_CALL = (".sql", ".sqlx", ".py", ".yml", ".yaml", ".js")


def renamed_calls(tree: Tree, old: Definition, new: Definition) -> Iterator[TextEdit]:
    projects = DbtProjects(tree)
    package, *before = old.unique_id.split(".")[1:] if old.unique_id else ("", old.name)
    after = new.unique_id.split(".")[2:] if new.unique_id else [new.name]
    renamed = dict(zip(before, after, strict=False)) if old.kind == "source" else {old.name: new.name}
    for file in tree.files:
        is_code = file.endswith(_MAY_CALL) and not _INSTALLED.search(file)
        text = exact_text(tree, file) if is_code else ""
        if old.name in text:
            is_own = projects.of(file) == projects.of(old.file)
            yield from _calls(file, text, renamed, old.kind == "source", None if is_own else package)


def model_arguments(
    file: str, text: str, renamed: Iterable[tuple[Definition, Definition]]
) -> Iterator[TextEdit]:
    """Renames a model in each string that a loop or a macro may pass to `ref`."""
    code = blank_comments(text)
    for old, new in renamed:
        for found in re.finditer(rf"(\bref\s*\([^()]*)?['\"]({re.escape(old.name)})['\"]", code):
            if old.kind != "source" and not found[1] and _is_in_tag(code, found.start()):
                yield TextEdit(file, *found.span(2), new.name)


def _calls(
    file: str, text: str, renamed: Mapping[str, str], is_source: bool, package: str | None
) -> Iterator[TextEdit]:
    """In another project, a `ref` counts only if it names the `package`."""
    is_sql = file.endswith((".sql", ".sqlx"))
    code = (_JINJA_COMMENT if is_sql else _COMMENT_OR_DESCRIPTION).sub(lambda found: blank(found[0]), text)
    without_comments = blank_comments(text)
    for call in _CALL.finditer(code):
        if is_sql and _is_prose(code, without_comments, call.start()):
            continue
        arguments = list(_ARGUMENT.finditer(code, *call.span(2)))[:2]
        words = [argument[1] for argument in arguments]
        is_named = words[-len(renamed) :] == list(renamed) and (call[1] == "source") == is_source
        if is_named and (package is None or words[0] == package):
            for argument in arguments[-len(renamed) :]:
                yield TextEdit(file, *argument.span(1), renamed[argument[1]])
    old = list(renamed)[-1]
    for mention in ref_mentions(without_comments, old) if is_sql and package is None else ():
        yield from kept_qualifier(file, mention, old) if renamed[old] != old else ()


def _is_in_tag(code: str, at: int) -> bool:
    tags = (("{{", "}}"), ("{%", "%}"), ("${", "}"))
    return any(code.rfind(opening, 0, at) > code.rfind(closing, 0, at) for opening, closing in tags)


def _is_prose(code: str, without_comments: str, at: int) -> bool:
    """Whether the position is in a comment or a string of SQL. A tag is code even there."""
    is_quoted = code.count("'", code.rfind("\n", 0, at) + 1, at) % 2 == 1
    return (is_quoted or without_comments[at] == " ") and not _is_in_tag(code, at)
