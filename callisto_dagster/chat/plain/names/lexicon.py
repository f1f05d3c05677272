"""The names of datasets, jobs, columns, owners, tags and platforms, indexed by their words."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import polars as pl

from callisto_dagster.chat.plain.text.senses import Sense
from callisto_dagster.chat.plain.text.vocabulary import one_slip_from, singular
from callisto_dagster.chat.plain.text.words import name_words
from callisto_dagster.identity.search import parts_of
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.catalog import COLUMNS, TAGS
from callisto_dagster.services.questions.context import QueryContext

# What people call each kind and platform, besides its own name.
_ALSO_CALLED = {
    "table": "model warehouse",
    "view": "model table",
    "files": "lake avro bucket folder feed",
    "topic": "stream",
    "dashboard": "report dash workbook",
    "ml_model": "machine learning",
    "spreadsheet": "sheet",
    "application": "app",
    "agent": "bot",
    "job": "task dag pipeline",
    "load": "job pipe",
}
_PERSONAL_TAGS = ("pii", "personal", "sensitiv", "gdpr", "privacy")


@dataclass(frozen=True)
class Subject:
    """What a question is about."""

    of: Dataset | Job
    column: str | None = None


@dataclass(frozen=True)
class CatalogEntry:
    """What lists say about a dataset or a job, and are filtered by."""

    kind: str
    owners: Sequence[str]
    # Its platform, and the schema that it is in.
    places: Collection[str]


@dataclass(frozen=True)
class Listed:
    """An owner, a tag, a platform or a schema, as the catalog spells it."""

    sense: Sense
    name: str


@dataclass(frozen=True)
class _IndexedName:
    """`own` are the words of the name's last part; `context` those of its other parts, kind and platform."""

    named: Dataset | Job
    own: frozenset[str]
    context: frozenset[str]


class Lexicon:
    """Its names are those that the reader may see, as in the tools' answers: some names are SQL."""

    def __init__(self, context: QueryContext) -> None:
        self.catalog = catalog = context.catalog
        self._by_word: dict[str, list[_IndexedName]] = defaultdict(list)
        self._context: dict[Dataset | Job, frozenset[str]] = {}
        self.outputs: dict[Job, list[Dataset]] = {}
        self.writers: dict[Dataset, list[Job]] = defaultdict(list)
        self.entries: dict[Dataset | Job, CatalogEntry] = {}
        for row in context.for_reader(catalog.datasets()):
            self.entries[row.dataset] = CatalogEntry(
                row.kind, row.owners, {row.platform, *row.name.lower().split(".")[-2:-1]}
            )
            for spelling in (row.dataset, *row.aliases):
                self._add(row.dataset, spelling.name, f"{row.platform} {_kind_words(row.kind)}")
        for job in context.for_reader(catalog.jobs(pl.col("kind").is_in(["job", "load"]))):
            self.outputs[job.job] = job.outputs
            self.entries[job.job] = CatalogEntry("job", job.owners, {job.integration or ""})
            for dataset in job.outputs:
                self.writers[dataset].append(job.job)
            described = f"{job.integration or ''} {_kind_words(job.kind)}"
            self._add(job.job, job.name, described)
            # A Spark application or an Airflow DAG comes first in the names of its jobs.
            if "." in job.name and job.kind == "job" and job.integration != "dbt":
                self._add(job.job, job.name.partition(".")[0], described)
        self._columns = catalog.snapshot.scan(COLUMNS).select("namespace", "name", "column").collect()
        self._column_names: dict[frozenset[str], list[str]] = defaultdict(list)
        for name in self._columns["column"].unique().sort():
            for spelling in {name, name.rpartition(".")[2]}:
                self._column_names[frozenset(name_words(spelling))].append(name)
        self.words = {*self._by_word, *(word for key in self._column_names for word in key)}
        self.context_words = {word for words in self._context.values() for word in words}

    def _add(self, named: Dataset | Job, spelling: str, context: str) -> None:
        *before, last = parts_of(spelling) or ("",)
        entry = _IndexedName(
            named, frozenset(name_words(last)), frozenset(name_words(" ".join([*before, context])))
        )
        self._context[named] = self._context.get(named, frozenset()) | entry.context
        for word in entry.own:
            self._by_word[word].append(entry)

    @cached_property
    def _listed(self) -> dict[tuple[str, ...], Listed]:
        found = {
            place: Listed(Sense.PLATFORM, place) for entry in self.entries.values() for place in entry.places
        }
        for tag, value in self.catalog.snapshot.scan(TAGS).select("tag", "value").unique().collect().rows():
            found |= {name: Listed(Sense.TAG, name) for name in (tag.lower(), f"{tag}={value}".lower())}
        for owner in sorted({owner for entry in self.entries.values() for owner in entry.owners}):
            team = owner.rpartition("/")[2].rpartition(":")[2]
            found |= dict.fromkeys((owner, team), Listed(Sense.OWNER, owner))
        return {tuple(name_words(name)): listed for name, listed in found.items() if name_words(name)}

    def listed_as(self, text: str) -> Listed | None:
        return self._listed.get(tuple(name_words(text)))

    @cached_property
    def personal_tag(self) -> str:
        """The tag that this estate puts on personal data."""
        tags = sorted(one.name for one in self._listed.values() if one.sense == Sense.TAG)
        return next((tag for word in _PERSONAL_TAGS for tag in tags if word in tag), "pii")

    def exactly(self, text: str) -> list[Dataset | Job]:
        """The datasets and jobs that `text` names, matched as on the command line."""
        jobs = [job for job in self.catalog.job_names.matches(text) if job in self.outputs]
        return [*self.catalog.dataset_names.matches(text), *jobs]

    def loosely(self, words: Sequence[str], *, whole: bool = True) -> list[Dataset | Job]:
        """The datasets and jobs that all these words describe. With `whole`, they cover its name."""
        given = frozenset(words)
        entries = [entry for word in given for entry in self._by_word.get(word, ())]
        found = [
            entry.named
            for entry in entries
            if given <= entry.own | entry.context and (entry.own - {"by"} <= given or not whole)
        ]
        return sorted(set(found), key=lambda named: (isinstance(named, Job), named.name, named.namespace))

    def fits(self, named: Dataset | Job, word: str) -> bool:
        return word in self._context.get(named, ())

    def columns(self, words: Iterable[str], *, whole: bool = True) -> list[str]:
        """The column names that are made of these words, or that hold them."""
        given = frozenset(words)
        if whole:
            return self._column_names.get(given, [])
        return [name for key, names in self._column_names.items() if given <= key for name in names]

    def holders(self, columns: Collection[str], among: Collection[Dataset] | None = None) -> list[Subject]:
        found = self._columns.filter(pl.col("column").is_in(list(columns)))
        if among is not None:
            found = found.filter(pl.col("name").is_in([dataset.name for dataset in among]))
        rows = ((Dataset(space, name), column) for space, name, column in found.sort(pl.all()).iter_rows())
        return [Subject(*row) for row in rows if row[0] in (self._context if among is None else among)]

    def corrected(self, text: str) -> list[str]:
        """A name's words, with typos corrected and run-together words split."""
        words = []
        for written in name_words(text):
            if written in self.words or written in self.context_words:
                words.append(written)
            else:
                slip = _mistyped(written, self.words) or _mistyped(written, self.context_words)
                words += [slip] if slip else self._apart(written)
        return words

    def _apart(self, word: str) -> list[str]:
        halves = (name_words(f"{word[:at]} {word[at:]}") for at in range(3, min(len(word), 40) - 2))
        return next((pair for pair in halves if self.loosely(pair) or self.columns(pair)), [word])


_LEXICONS = WeakKeyDictionary[QueryContext, Lexicon]()


def lexicon_of(context: QueryContext) -> Lexicon:
    """Built on first use, and kept for as long as the context lives."""
    if context not in _LEXICONS:
        _LEXICONS[context] = Lexicon(context)
    return _LEXICONS[context]


def name_of(subject: Subject, context: QueryContext) -> str:
    return context.spell(subject.of) + (f".{subject.column}" if subject.column else "")


def _mistyped(word: str, known: Collection[str]) -> str | None:
    """The only known word that is one typo away. Known words are singular, and the typo may be in an "s"."""
    near = {*one_slip_from(word, known), *map(singular, one_slip_from(word, [f"{one}s" for one in known]))}
    return near.pop() if len(near) == 1 and len(word) > 3 else None


def _kind_words(kind: str) -> str:
    return f"{kind} {_ALSO_CALLED.get(kind, '')}"
