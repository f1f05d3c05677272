"""An applied migration is never edited. A new one creates its views and routines again, mended."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from callisto_dagster.fix.patch import PatchedTree, exact_text, newline_of
from callisto_dagster.fix.text import blank, blank_comments, line_at, word_pattern
from callisto_dagster.impact import Analysis
from callisto_dagster.impact.units.script_units import BodyUnit, MigrationView
from callisto_dagster.model.code import Definition
from callisto_dagster.model.objects import plain_name
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.reader import Change
from callisto_dagster.readers.scripts.migrations import forward_part

_QUOTED = re.compile(r"(\$\w*\$).*?\1|'(?:[^'\\]|\\.)*+'", re.DOTALL)
_CREATE = re.compile(
    r"(?i)create\s+(?:or\s+(?:replace|alter)\s+)?(?P<kind>(?:\w+\s+){0,3}?"
    r"(?:view|function|procedure|proc|task|alert|dynamic\s+table|search\s+service)\s+)(?:if\s+not\s+exists\s+)?"
)
_USE = re.compile(r"(?i)use\s|set\s+search_path\b")
_VERSION = re.compile(
    r"(?P<before>(?:.*/)?[VBvb]?(?:\d+[._-])*?)(?P<last>\d+)(?P<joint>__|[_-](?!\d))[^/]*?(?P<end>(?:\.up)?\.sql|/.*)"
)
_UP_AND_DOWN = re.compile(r"(?im)^--\s*(?:migrate:|\+goose |\+migrate )(?:up|down)\b")
_REPLACE_ANY_VIEW = ("snowflake", "bigquery", "databricks")
_TITLE = "mend_readers_of_renames"


@dataclass(frozen=True)
class _Copy:
    """One statement, as a migration of its own until it is known whether it needs an edit."""

    path: str
    text: str
    # The migration that it comes after.
    after: str


class NewMigrations:
    def __init__(self, change: Change, analysis: Analysis) -> None:
        self._head = change.head
        self._copies: list[_Copy] = []
        latest: dict[str, str] = {}
        for definition, line, word in _outdated(change, analysis):
            after = self._last_beside(definition)
            path = next_name(latest.get(after, after))
            text = _statement_at(exact_text(self._head.tree, definition.file), line, word, definition.dialect)
            if path and text and path not in self._head.tree.files:
                text = newline_of(text).join([text, *self._resumption(word)])
                latest[after] = path
                self._copies.append(_Copy(path, text, after))

    @property
    def copies(self) -> dict[str, str]:
        return {copy.path: copy.text for copy in self._copies}

    def joined(self, tree: PatchedTree) -> PatchedTree:
        """The tree with one new migration for the copies that have been edited, and without the others."""
        copies = self.copies
        texts = {path: text for path, text in tree.texts.items() if path not in copies}
        for after in dict.fromkeys(copy.after for copy in self._copies):
            own = [copy for copy in self._copies if copy.after == after]
            if mended := [tree.texts[copy.path] for copy in own if tree.texts[copy.path] != copy.text]:
                model = exact_text(self._head.tree, after)
                up, down = [*_UP_AND_DOWN.findall(model), "", ""][:2]
                newline = newline_of(model)
                texts[own[0].path] = (newline * 2).join(filter(None, [up, *mended, down])) + newline
        return PatchedTree(tree.under, texts)

    def _resumption(self, name: str) -> list[str]:
        """Snowflake suspends a task or an alert that is replaced. This starts it again, if it was running."""
        switch = re.compile(
            rf"(?i)\balter\s+(?:task|alert)\s[^;]*?{word_pattern(name)}\"?\s+(resume|suspend)\b"
        )
        migrations = sorted(self._migrations, key=lambda one: one.sequence or 0)
        texts = (blank_comments(exact_text(self._head.tree, one.file)) for one in migrations)
        last = [found for text in texts for found in switch.finditer(text)][-1:]
        return [f"{found[0]};" for found in last if found[1].lower() == "resume"]

    @property
    def _migrations(self) -> list[Definition]:
        found = self._head.definitions.values()
        return [one for one in found if one.sequence is not None and one.file.endswith(".sql")]

    def _last_beside(self, definition: Definition) -> str:
        folder = re.split(r"/[VBvb]?\d", f"/{definition.file}")[0]
        beside = [one for one in self._migrations if f"/{one.file}".startswith(f"{folder}/")]
        return max(beside, key=lambda one: one.sequence or 0, default=definition).file


def _outdated(change: Change, analysis: Analysis) -> list[tuple[Definition, int, str]]:
    """The migration, line and name of each lasting object that fails, or whose columns would change."""
    found = set()
    for pair in analysis.propagation.pairs.values():
        reshaped = pair.head.outputs if pair.reshaped and not pair.edited else ()
        for unit in {output.unit for output in (*reshaped, *(output for output, _ in pair.faults))}:
            if isinstance(unit, MigrationView | BodyUnit) and unit.definition.id in change.base.definitions:
                own = unit.reads[0] if isinstance(unit, BodyUnit) else unit.writes[0]
                name = last_part(plain_name(analysis.index.names.name(own)))
                found.add((unit.definition.id, unit.last_line, name))
    definitions = ((change.base.definitions[id], line, name) for id, line, name in found)
    applied = (one for one in definitions if one[0].kind == "migration" and one[0].file.endswith(".sql"))
    return sorted(applied, key=lambda one: (one[0].sequence or 0, *one[1:]))


def next_name(path: str) -> str:
    """
    >>> [next_name(path) for path in ("db/V1.9__a.sql", "migrations/007_a.up.sql")]
    ['db/V1.10__mend_readers_of_renames.sql', 'migrations/008_mend_readers_of_renames.up.sql']
    """
    found = _VERSION.fullmatch(path)
    if found is None:
        return ""
    number = str(int(found["last"]) + 1).zfill(len(found["last"]))
    return f"{found['before']}{number}{found['joint']}{_TITLE}{found['end']}"


def _statement_at(text: str, line: int, name: str, dialect: str) -> str:
    """The CREATE at this line as one that replaces its object, after the USE statements before it."""
    text = forward_part(text)
    code = _QUOTED.sub(lambda found: "'" + blank(found[0][2:]) + "'", blank_comments(text))
    settings = []
    for start, end in _statements(code):
        if _USE.match(code, start):
            settings.append(text[start:end] + ";")
        create = _CREATE.match(code, start)
        is_replaceable = create and (dialect in _REPLACE_ANY_VIEW or "materialized" not in create[0].lower())
        if create and is_replaceable and line_at(text, start) <= line <= line_at(text, end):
            rest = slice(create.end(), end)
            if re.match(rf"(?:\{{\{{.*?\}}\}}|\S)*?{word_pattern(name)}", code[rest]):
                statement = _replacing(text[rest], code[rest], create["kind"], dialect)
                return newline_of(text).join([*settings, statement + ";"])
    return ""


def _statements(code: str) -> Iterator[tuple[int, int]]:
    """The span of each. A block that is not quoted holds semicolons of its own."""
    start: int | None = None
    depth = 0
    for token in re.finditer(
        r"(?i)\bend\s+(?:if|loop|while|for|repeat)\b|\bend\s+case\b|\w+|[^\s\ufeff]", code
    ):
        word = token[0].lower()
        if word == ";" and depth <= 0:
            yield from [(start, token.start())] if start is not None else ()
            start, depth = None, 0
        elif start is None:
            start = token.start()
        else:
            depth += (word in ("begin", "case")) - (word == "end" or word.split() == ["end", "case"])
    yield from [(start, len(code.rstrip()))] if start is not None else ()


def _replacing(rest: str, code: str, kind: str, dialect: str) -> str:
    """`rest` is the statement from the object's name on, and `code` the same without comments and strings."""
    spell = str.upper if kind.isupper() else str.lower
    verb = "create or alter" if dialect in ("tsql", "fabric") else "create or replace"
    if dialect == "snowflake" and (place := _place_for_grants(kind.lower(), code)):
        rest = f"{rest[:place]} {spell('copy grants')}{rest[place:]}"
    return f"{spell(verb)} {kind}{rest}"


def _place_for_grants(kind: str, code: str) -> int | None:
    """Where COPY GRANTS goes. Without it, Snowflake takes the grants off the object that is replaced."""
    if re.search(r"(?i)\bcopy\s+grants\b", code) or re.search("task|alert|service", kind):
        return None
    if "semantic" in kind:
        return len(code.rstrip())
    following = re.finditer(r"(?i)\s+returns\b" if re.search("func|proc", kind) else r"(?i)\s+as\b", code)
    starts = (found.start() for found in following)
    return next((at for at in starts if code.count("(", 0, at) == code.count(")", 0, at)), None)
