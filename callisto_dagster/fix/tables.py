"""Mends the readers of a renamed table, model or source."""

import re
from collections.abc import Collection, Iterator
from enum import IntEnum

from callisto_dagster.fix.formats import lookml
from callisto_dagster.fix.formats.dbt_yaml import repointed_source
from callisto_dagster.fix.formats.yaml_text import YamlText
from callisto_dagster.fix.mentions import (
    Mention,
    code_of,
    kept_qualifier,
    plain_strings,
    variable_mentions,
    written_mentions,
)
from callisto_dagster.fix.patch import TextEdit, exact_text
from callisto_dagster.fix.readers import AffectedReader, Goal, head_table, reached_readers
from callisto_dagster.fix.refs import model_arguments, renamed_calls
from callisto_dagster.fix.renames import Renames, as_written, edited_text
from callisto_dagster.fix.text import word_pattern
from callisto_dagster.impact import Analysis
from callisto_dagster.impact.propagate.writer_index import HEAD
from callisto_dagster.model.code import Rendering
from callisto_dagster.model.spelling import last_part, split_name
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.reader import Change
from callisto_dagster.sql import Relation


class _Doubt(IntEnum):
    """Why a mention of the table's name may be no reference to it."""

    NONE = 0
    # It is a whole string that is assigned to a variable.
    VARIABLE = 1
    WHOLE_STRING = 2
    PART_OF_STRING = 3


class TableMending:
    def __init__(
        self, change: Change, analysis: Analysis, renames: Renames, authored: Collection[str]
    ) -> None:
        """`authored` has the files that the change itself edits."""
        self._authored = authored
        self._change, self._analysis, self._renames = change, analysis, renames
        self._names = analysis.index.names
        readers = reached_readers(analysis) if renames.tables else []
        # For each reader, the sets of edits that have not been refused, the smallest first.
        self._options = {one: self._options_for(one) for one in readers if self._may_edit(one)}
        self._declared = {
            edit for old, new in renames.definitions for edit in renamed_calls(change.head.tree, old, new)
        }
        self._declared.update(self._repointed_sources())

    @property
    def edits(self) -> set[TextEdit]:
        return self._declared.union(*(options[0] for options in self._options.values() if options))

    def prove(self, patched: Codebase) -> bool:
        """False if a reader gives something else with its edits. It then gets its next ones, or none."""
        refused = [
            one for one, options in self._options.items() if options and not self._is_proved(one, patched)
        ]
        for reader in refused:
            del self._options[reader][0]
        return not refused

    def _is_proved(self, reader: AffectedReader, patched: Codebase) -> bool:
        def tables(key: str) -> Relation | None:
            return head_table(self._analysis, key)

        def as_if_kept(key: str) -> Relation | None:
            return tables(self._renames.tables.get(key, key))

        def with_new_names(key: str) -> Relation | None:
            # A file's name gives its table no schema until something reads it by one.
            fitting = (new for new in self._renames.tables.values() if key.endswith(f".{new}"))
            return tables(next(fitting, key))

        before = reader.render(self._change.head, as_if_kept)
        arguments = set(self._model_arguments(reader))
        if before.broken and not arguments:  # by a `ref`, which says exactly what it means
            return True
        after = reader.render(patched, with_new_names)
        if arguments and not _is_rendered(before):
            if not _is_rendered(after) or arguments.isdisjoint(self._options[reader][0]):
                return _is_rendered(after)
            before = reader.render(self._change.base, as_if_kept)
        wanted = reader.bind(before, as_if_kept)
        return Goal(wanted, wanted).is_met(reader.bind(after, with_new_names))

    def _may_edit(self, reader: AffectedReader) -> bool:
        return not reader.is_applied and (reader.fails or reader.file not in self._authored)

    def _new_name(self, old: str) -> str:
        """In the letter case of the file that creates it, which counts in MySQL, for one."""
        new = self._renames.tables[old]
        text = edited_text(self._change.head.tree, self._analysis.propagation.head.state(new))
        qualifiers, dot, own = self._names.name(new).rpartition(".")
        return qualifiers + dot + (own if '"' in own or own != own.lower() else as_written(own, text))

    def _options_for(self, reader: AffectedReader) -> list[frozenset[TextEdit]]:
        """A string that holds no SQL may be a message or a value, so it is edited only if need be."""
        found = list(self._in_reader(reader))
        options = (frozenset(edit for doubt, edit in found if doubt <= most) for most in _Doubt)
        written = list(dict.fromkeys(filter(None, options)))
        if arguments := frozenset(self._model_arguments(reader)):
            first = written[0] if written else frozenset()
            return [first, first | arguments]
        return written

    def _model_arguments(self, reader: AffectedReader) -> Iterator[TextEdit]:
        text = exact_text(self._change.head.tree, reader.file) if reader.definition.unique_id else ""
        return model_arguments(reader.file, text, self._renames.definitions)

    def _in_reader(self, reader: AffectedReader) -> Iterator[tuple[_Doubt, TextEdit]]:
        for old in reader.tables & self._renames.tables.keys():
            names = self._names.name(old), self._new_name(old)
            for file in reader.files:
                text = exact_text(self._change.head.tree, file)
                code, word = code_of(file, text), last_part(names[0])
                if file.endswith(lookml.SUFFIXES):
                    edits = lookml.named_table(file, text, *map(last_part, names))
                    yield from ((_Doubt.NONE, edit) for edit in edits)
                strings = list(plain_strings(file, code))
                for mention in (one for one in written_mentions(code, word) if one.may_mean(old, reader)):
                    doubt = _doubt_about(mention, text, strings)
                    yield from ((doubt, edit) for edit in _renamed(file, mention, *names))
                for use in variable_mentions(code, text, word):
                    edits = _renamed(file, Mention(code, *use.word, use.word), word, last_part(names[1]))
                    yield from (
                        (_Doubt.VARIABLE, edit) for edit in (*edits, *kept_qualifier(file, use, word))
                    )

    def _repointed_sources(self) -> Iterator[TextEdit]:
        """For dbt's sources on a table that a script, a migration or another project renames."""
        for old, new in self._renames.tables.items():
            # Only a whole source can move to another schema.
            is_renamed = last_part(old) != last_part(new)
            for source in self._analysis.index.repository.sources(HEAD, old) if is_renamed else ():
                *_, group, name = ["", "", *(source.unique_id or "").split(".")]
                file = YamlText(source.file, exact_text(self._change.head.tree, source.file))
                yield from repointed_source(file, group, name, split_name(self._names.name(new))[-1][0])


def _is_rendered(rendering: Rendering) -> bool:
    return bool(rendering.variants) and not rendering.broken


def _doubt_about(mention: Mention, text: str, strings: list[tuple[int, int]]) -> _Doubt:
    for start, end in strings:
        if start <= mention.word[0] < end:
            if re.search(r"\s", text[start:end]):
                return _Doubt.PART_OF_STRING
            is_assigned = re.search(r" = f?.$", text[max(start - 5, 0) : start])
            return _Doubt.VARIABLE if is_assigned else _Doubt.WHOLE_STRING
    return _Doubt.NONE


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
        yield from kept_qualifier(file, mention, mention.code[slice(*mention.word)])


def _in_case_of(word: str, new: str) -> str:
    return new.upper() if word.isupper() else new.lower() if new.isupper() else new
