"""What a name, an "it" or "the first one" stands for."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Literal

from callisto_dagster.chat.plain.answers.results import results_of
from callisto_dagster.chat.plain.answers.selection import ListSelection, entry_of, select
from callisto_dagster.chat.plain.names.lexicon import Subject, name_of
from callisto_dagster.chat.plain.names.mentions import Confidence, Mention, datasets_of
from callisto_dagster.chat.plain.readers.clause import AskClause
from callisto_dagster.chat.plain.text.grammar import ORDINALS, SUBJECTS
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.plain.text.vocabulary import KINDS
from callisto_dagster.chat.reply import Choice, sentence
from callisto_dagster.chat.tools import run
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.render.blocks.document import code
from callisto_dagster.services.questions.registry.changes import DescribePull, WhatIf, WorkingTree
from callisto_dagster.services.questions.registry.datasets import Why
from callisto_dagster.services.questions.trace import trace

MOST_CHOICES = 10
_MOST_SUBJECTS = 4
REFERENCES = (*SUBJECTS, *ORDINALS)
_PLACES = {S.FIRST: 0, S.SECOND: 1, S.THIRD: 2, S.LAST: -1}

Wanted = Literal["dataset", "column", "job"]


def group_at(clause: AskClause, term: Term | None, sense: S = S.NAME) -> list[Term]:
    """The term with all the names, or kinds, that are listed with it, as in "A, B and C"."""
    if term is None:
        return []
    group, joins = [term], (S.AND, S.PAUSE)
    while clause.before(group[0], *joins) and (other := clause.before(group[0], sense, past=joins)):
        group.insert(0, other)
    while clause.after(group[-1], *joins) and (other := clause.after(group[-1], sense, past=joins)):
        group.append(other)
    return [one for one in group if one is term or one in clause.free(sense)]


def take_subjects(clause: AskClause, wanted: Wanted = "dataset") -> list[Subject]:
    """Those that the question names first, or else those of the last question."""
    first = clause.first(*REFERENCES) or clause.first(S.THOSE)
    return resolve(clause, group_at(clause, first), wanted)


def resolve(clause: AskClause, terms: Sequence[Term], wanted: Wanted = "dataset") -> list[Subject]:
    """Uses the terms up. With none, the last question's subject is borrowed."""
    clause.use(terms)
    mentions = [term.mention for term in terms]
    clause.use(term for term in clause.free(S.NAME) if any(term.mention is one for one in mentions))
    try:
        found = [one for term in terms for one in _resolve(clause, term, wanted)]
        found = list(dict.fromkeys(found if terms else _borrow(clause, wanted)))
    except InputError as error:
        clause.cannot(sentence(error))
        return []
    if len(found) > _MOST_SUBJECTS:
        clause.cannot(f"That is {len(found):,} things. Ask about at most {_MOST_SUBJECTS} at a time.")
    return found[:_MOST_SUBJECTS]


def _borrow(clause: AskClause, wanted: Wanted) -> Sequence[Subject]:
    clause.refers_back = clause.borrows = True
    # After a cause was found, "what else is affected?" is about that cause.
    if clause.has(S.FEEDS) and clause.has(S.BREAK) and (culprits := _culprits(clause, "")):
        return culprits
    found = clause.memory.subjects or _results(clause)
    if not found or (found[1:] and not clause.memory.subjects):
        clause.cannot(f"Which {'job' if wanted == 'job' else 'dataset or column'} do you mean?")
        return []
    return found


def _resolve(clause: AskClause, term: Term, wanted: Wanted) -> Sequence[Subject]:
    if term.mention:
        return _named(clause, term, term.mention, "job" if term.value == "job" else wanted)
    clause.refers_back = True
    if term.means(S.THOSE):
        found = _results(clause) or clause.memory.subjects
        if 0 < len(found) <= _MOST_SUBJECTS:
            return found
    else:
        found = _referred_to(clause, term, wanted)
    if not found:
        clause.cannot(f"I do not know what {code(term.text)} stands for. Which do you mean?")
    return _only(clause, term, found)


def _named(clause: AskClause, term: Term, mention: Mention, wanted: Wanted) -> Sequence[Subject]:
    text, catalog = term.text.strip("`\"'"), clause.context.catalog
    if not (candidates := _candidates(clause, mention, wanted)):
        # The catalog's own error names the nearest names.
        trace(catalog, text, depth=0)
        clause.cannot(f"I know nothing called {code(text)}.")
    found = _only(clause, term, candidates)
    for subject in found:
        if subject.column and isinstance(subject.of, Dataset):
            catalog.find_column(subject.of, subject.column)
        if mention.loose:
            clause.assumed.append(f"Taking {code(text)} to mean {code(name_of(subject, clause.context))}.")
    return found


def _only(clause: AskClause, term: Term, found: Sequence[Subject]) -> Sequence[Subject]:
    """Offers a choice where there are several."""
    if not found[1:]:
        return found
    names = [name_of(one, clause.context) for one in found[:MOST_CHOICES]]
    more = f" These are {MOST_CHOICES} of them." if found[MOST_CHOICES:] else ""
    said = f"{code(term.text.strip('`'))} fits {len(found):,} things. Which do you mean?{more}"
    clause.cannot(said, [Choice(name, _naming(term, name)) for name in names])
    return []


def _naming(term: Term, name: str) -> str:
    """The same message with an exact name in the term's place."""
    written = name if re.fullmatch(r"\w[\w:-]*[./_][\w./:-]*\w", name) else f"`{name}`"
    return term.message[: term.start] + written + term.message[term.end :]


def _candidates(clause: AskClause, mention: Mention, wanted: Wanted) -> list[Subject]:
    lexicon, wholes, columns = clause.lexicon, list(mention.subjects), mention.columns
    if wanted == "job" and (wholes or mention.partly):
        return _one_of_each(clause, wholes or list(mention.partly), wanted)
    if wholes and not (columns and (wanted == "column" or mention.confidence == Confidence.PART)):
        return _one_of_each(clause, wholes, wanted)
    if nearby := lexicon.holders(columns, datasets_of(clause.memory.subjects, lexicon)):
        return nearby
    held = lexicon.holders(columns)
    # A word that is some column's whole name means that column, unless there is a choice to make anyway.
    return held + _one_of_each(clause, [*wholes, *(mention.partly if held[1:] else ())], wanted)


def _one_of_each(clause: AskClause, subjects: list[Subject], wanted: Wanted) -> list[Subject]:
    """Keeps only one of a job and the table that it fills, so the user need not choose between them."""
    jobs = [one for one in subjects if isinstance(one.of, Job)]
    if wanted == "job" and jobs:
        written = set(datasets_of(jobs, clause.lexicon))
        return [one for one in subjects if one.of not in written]
    datasets = {one.of for one in subjects}
    return [
        one for one in subjects if one not in jobs or datasets.isdisjoint(datasets_of([one], clause.lexicon))
    ]


def _results(clause: AskClause, kind: str = "") -> list[Subject]:
    listed = clause.memory.listed
    if listed is None:
        return []
    selection = ListSelection(listed.conditions, [kind]) if kind and not listed.kinds else listed
    found = [one.subject for one in select(selection, clause.context).results]
    return [one for one in found if _is_a(clause, one, kind)]


def _is_a(clause: AskClause, subject: Subject, kind: str) -> bool:
    whole = subject if kind == "column" else Subject(subject.of)
    return not kind or (
        whole.of in clause.lexicon.entries and entry_of(whole, clause.lexicon).kind in KINDS[kind]
    )


def _referred_to(clause: AskClause, term: Term, wanted: Wanted) -> Sequence[Subject]:
    """An "it" is what the last question was about. A "that" may as well be what the answer singled out."""
    memory, kind = clause.memory, term.value or ("job" if "job" in term.words else "")
    if term.means(*ORDINALS):
        found, place = _results(clause, kind), next(at for sense, at in _PLACES.items() if term.means(sense))
        conditions = memory.listed.conditions if memory.listed else ()
        # A report orders its rows in its own way.
        if any(
            isinstance(tool, WhatIf | DescribePull | WorkingTree) for one in conditions for tool in one.tools
        ):
            return found
        return [found[place]] if place < len(found) and found else []
    subjects = [one for one in memory.subjects if _is_a(clause, one, kind)]
    if kind and kind != "column":
        subjects = [Subject(one.of) for one in subjects]
    if term.means(S.IT) and subjects:
        return subjects
    culprits = _culprits(clause, "job" if wanted == "job" else kind)
    if term.means(S.CULPRIT):
        return culprits
    if found := list(dict.fromkeys([*subjects, *culprits])) or _results(clause, kind):
        return found
    # "That job", after a question about a table, is the job that writes it.
    writers = (clause.lexicon.writers.get(one, ()) for one in datasets_of(memory.subjects, clause.lexicon))
    return [Subject(job) for jobs in writers for job in jobs] if kind == "job" else []


def _culprits(clause: AskClause, kind: str) -> list[Subject]:
    """The likeliest cause, if the last question asked for one."""
    for tool in clause.memory.tools:
        if isinstance(tool, Why):
            # The first suspect gives two results: its dataset, then its job.
            likeliest = islice(results_of(run(tool, clause.context), clause.context), 2)
            return [one.subject for one in likeliest if _is_a(clause, one.subject, kind or "dataset")][:1]
    return []


def refuse_viewers(clause: AskClause, subjects: Sequence[Subject]) -> None:
    """People open a dashboard, so that nothing lies downstream of it does not mean that nobody uses it."""
    for subject in subjects:
        if any(_is_a(clause, subject, kind) for kind in ("dashboard", "spreadsheet")):
            name = code(clause.context.spell(subject.of))
            clause.cannot(f"I do not know who opens {name}. I can say who owns it, and what feeds it.")


def dataset_name(clause: AskClause, subject: Subject) -> str:
    """A job stands for the one dataset that it writes."""
    written = datasets_of([subject], clause.lexicon)
    return clause.context.spell(written[0] if len(written) == 1 else subject.of)


def job_name(clause: AskClause, subject: Subject) -> str:
    """A dataset stands for the one job that writes it."""
    if isinstance(subject.of, Job):
        return clause.context.spell(subject.of)
    writers = [row.job for row in clause.context.catalog.writers(subject.of) if row.kind == "job"]
    return clause.context.spell(writers[0]) if len(writers) == 1 else subject.of.name
