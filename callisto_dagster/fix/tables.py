"""Mends the readers of a renamed table, and the `ref` and `source` calls for a renamed model or source."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from callisto_dagster.fix.formats import lookml
from callisto_dagster.fix.formats.dbt_projects import Projects
from callisto_dagster.fix.formats.dbt_yaml import repointed_source
from callisto_dagster.fix.formats.yaml_text import YamlText
from callisto_dagster.fix.mentions import Mention, code_of, ref_mentions, written_mentions
from callisto_dagster.fix.patch import TextEdit, exact_text
from callisto_dagster.fix.readers import Goal, Reader, head_table, reached_readers
from callisto_dagster.fix.renames import Renames, as_written, edited_text
from callisto_dagster.fix.text import blank, blank_comments, keyword, word_pattern
from callisto_dagster.impact import Analysis
from callisto_dagster.impact.propagate.writer_index import HEAD
from callisto_dagster.model.code import Definition
from callisto_dagster.model.spelling import last_part, split_name
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.reader import Change
from callisto_dagster.sql import Relation

_CALL = re.compile(r"\b(ref|source|resolve)\s*\(([^()]*)\)")
_ARGUMENT = re.compile(r"(?<!=)\\?['\"]([\w.-]+)\\?['\"]")
_INSTALLED = re.compile(r"(?:^|/)(?:dbt_packages|dbt_modules|node_modules|target)/")
_MAY_CALL = (".sql", ".sqlx", ".py", ".yml", ".yaml", ".js")


@dataclass(frozen=True)
class _Edited:
    reader: Reader
    edits: frozenset[TextEdit]


class TableMending:
    def __init__(
        self, change: Change, analysis: Analysis, renames: Renames, authored: Collection[str]
    ) -> None:
        """`authored` has the files that the change itself edits."""
        self._authored = authored
        self._change, self._analysis, self._renames = change, analysis, renames
        self._names = analysis.index.names
        readers = reached_readers(analysis) if renames.tables else []
        found = (_Edited(one, frozenset(self._in_reader(one))) for one in readers if self._may_edit(one))
        self._readers = [one for one in found if one.edits]
        self._declared = {edit for old, new in renames.definitions for edit in self._renamed_calls(old, new)}
        self._declared.update(self._repointed_sources())

    @property
    def edits(self) -> set[TextEdit]:
        return self._declared.union(*(one.edits for one in self._readers))

    def prove(self, patched: Codebase) -> None:
        """Drops the edits after which a reader gives something else, as when a CTE has the new name."""
        self._readers = [one for one in self._readers if self._is_proved(one.reader, patched)]

    def _is_proved(self, reader: Reader, patched: Codebase) -> bool:
        def tables(key: str) -> Relation | None:
            return head_table(self._analysis, key)

        def as_if_kept(key: str) -> Relation | None:
            return tables(self._renames.tables.get(key, key))

        def with_new_names(key: str) -> Relation | None:
            # A file's name gives its table no schema until something reads it by one.
            fitting = (new for new in self._renames.tables.values() if key.endswith(f".{new}"))
            return tables(next(fitting, key))

        before = reader.render(self._change.head, as_if_kept)
        if before.broken:  # by a `ref`, which says exactly what it means
            return True
        wanted = reader.bind(before, as_if_kept)
        return Goal(wanted, wanted).is_met(
            reader.bind(reader.render(patched, with_new_names), with_new_names)
        )

    def _may_edit(self, reader: Reader) -> bool:
        return not reader.is_applied and (reader.fails or reader.file not in self._authored)

    def _new_name(self, old: str) -> str:
        """In the letter case of the file that creates it, which counts in MySQL, for one."""
        new = self._renames.tables[old]
        text = edited_text(self._change.head.tree, self._analysis.propagation.head.state(new))
        qualifiers, dot, own = self._names.name(new).rpartition(".")
        return qualifiers + dot + (own if '"' in own or own != own.lower() else as_written(own, text))

    def _in_reader(self, reader: Reader) -> Iterator[TextEdit]:
        for old in reader.tables & self._renames.tables.keys():
            names = self._names.name(old), self._new_name(old)
            for file in reader.files:
                text = exact_text(self._change.head.tree, file)
                if file.endswith(lookml.SUFFIXES):
                    yield from lookml.named_table(file, text, *map(last_part, names))
                for mention in written_mentions(code_of(file, text), last_part(names[0])):
                    if mention.may_mean(old, reader):
                        yield from _renamed(file, mention, *names)

    def _repointed_sources(self) -> Iterator[TextEdit]:
        """For dbt's sources on a table that a script, a migration or another project renames."""
        for old, new in self._renames.tables.items():
            # Only a whole source can move to another schema.
            is_renamed = last_part(old) != last_part(new)
            for source in self._analysis.index.repository.sources(HEAD, old) if is_renamed else ():
                *_, group, name = ["", "", *(source.unique_id or "").split(".")]
                file = YamlText(source.file, exact_text(self._change.head.tree, source.file))
                yield from repointed_source(file, group, name, split_name(self._names.name(new))[-1][0])

    def _renamed_calls(self, old: Definition, new: Definition) -> Iterator[TextEdit]:
        tree = self._change.head.tree
        projects = Projects(tree)
        package, *before = old.unique_id.split(".")[1:] if old.unique_id else ("", old.name)
        after = new.unique_id.split(".")[2:] if new.unique_id else [new.name]
        renamed = dict(zip(before, after, strict=False)) if old.kind == "source" else {old.name: new.name}
        for file in tree.files:
            is_code = file.endswith(_MAY_CALL) and not _INSTALLED.search(file)
            text = exact_text(tree, file) if is_code else ""
            if old.name in text:
                is_own = projects.of(file) == projects.of(old.file)
                yield from _calls(file, text, renamed, old.kind == "source", None if is_own else package)


def _calls(
    file: str, text: str, renamed: Mapping[str, str], is_source: bool, package: str | None
) -> Iterator[TextEdit]:
    """In another project, a `ref` counts only if it names the `package`."""
    is_sql = file.endswith((".sql", ".sqlx"))
    # dbt follows a `ref` in a comment of SQL too.
    code = re.sub(
        r"(?s)\{#.*?(?:#\}|\Z)" if is_sql else r"(?m)(?<!\S)#.*$", lambda found: blank(found[0]), text
    )
    for call in _CALL.finditer(code):
        arguments = list(_ARGUMENT.finditer(code, *call.span(2)))[:2]
        words = [argument[1] for argument in arguments]
        is_named = words[-len(renamed) :] == list(renamed) and (call[1] == "source") == is_source
        if is_named and (package is None or words[0] == package):
            for argument in arguments[-len(renamed) :]:
                yield TextEdit(file, *argument.span(1), renamed[argument[1]])
    old = list(renamed)[-1]
    for mention in ref_mentions(blank_comments(text), old) if is_sql and package is None else ():
        yield from _kept_qualifier(file, mention, old) if renamed[old] != old else ()


def _renamed(file: str, mention: Mention, old: str, new: str) -> Iterator[TextEdit]:
    """Replaces each part of the name that differs."""
    olds, news = split_name(old), split_name(new)
    start, end = mention.start, mention.word[1]
    for (before, _), (after, is_quoted) in zip(reversed(olds), reversed(news), strict=False):
        places = list(re.compile(word_pattern(before)).finditer(mention.code, start, end))
        is_other = before != after and (is_quoted or before != after.lower())
        if places and is_other:
            word, has_quotes = places[-1][0], mention.code[places[-1].start() - 1] in '"`['
            text = after if is_quoted else _in_case_of(word, after)
            yield TextEdit(file, *places[-1].span(), f'"{text}"' if is_quoted and not has_quotes else text)
        elif is_other and end == mention.word[0]:  # It moves out of the default schema.
            yield TextEdit(file, mention.start, mention.start, f"{after}.")
        end = places[-1].start() if places else -1
    if last_part(old) != last_part(new) and not mention.code.startswith(".", mention.end):
        yield from _kept_qualifier(file, mention, mention.code[slice(*mention.word)])


def _in_case_of(word: str, new: str) -> str:
    return new.upper() if word.isupper() else new.lower() if new.isupper() else new


def _kept_qualifier(file: str, mention: Mention, old: str) -> Iterator[TextEdit]:
    """Where a query's columns are qualified by the table's old name, that becomes its alias."""
    start, end = mention.query()
    query = mention.code[start : mention.start] + mention.code[mention.end : end]
    if mention.takes_alias and re.search(rf'(?<![.{{]){word_pattern(old)}["`]?\.[\w"`*]', query):
        yield TextEdit(file, mention.end, mention.end, f" {keyword('as', query)} {old}")
