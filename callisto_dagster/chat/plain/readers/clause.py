"""A question's terms while a reader tries to use them all, and what earlier turns left to refer to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from callisto_dagster.chat.plain.answers.request import AskRequest
from callisto_dagster.chat.plain.answers.selection import ListSelection
from callisto_dagster.chat.plain.names.lexicon import Subject, lexicon_of
from callisto_dagster.chat.plain.text.grammar import GRAMMAR
from callisto_dagster.chat.plain.text.senses import Sense as S
from callisto_dagster.chat.plain.text.term import Term
from callisto_dagster.chat.reply import Choice
from callisto_dagster.chat.tools import Tool
from callisto_dagster.services.questions.context import QueryContext


@dataclass(frozen=True)
class Memory:
    # The last question, which a fragment such as "only dashboards" amends, and what came before it.
    terms: Sequence[Term] = ()
    before: "Memory | None" = None
    request: AskRequest | None = None
    # What "it" and "those" mean.
    subjects: Sequence[Subject] = ()
    listed: ListSelection | None = None
    choices: Sequence[Choice] = ()

    @property
    def tools(self) -> list[Tool]:
        """Those that the last answer came from."""
        if self.request and self.request.selection:
            return [tool for condition in self.request.selection.conditions for tool in condition.tools]
        return list(self.request.tools) if self.request else []


@dataclass(frozen=True)
class Undecided:
    """Why a question gets no answer. With choices, the user can settle it."""

    said: str
    choices: Sequence[Choice] = ()


class AskClause:
    def __init__(self, terms: Sequence[Term], memory: Memory, context: QueryContext) -> None:
        self.terms, self.memory, self.context = terms, memory, context
        self.lexicon = lexicon_of(context)
        self._used: set[Term] = set()
        # A reader goes on after it meets a problem, since the problem counts only if all terms get used.
        self.problem: Undecided | None = None
        # Sentences that say which name a loose one was taken for.
        self.assumed: list[str] = []
        # It refers to an earlier turn, and whether it does so with no word such as "it".
        self.refers_back = self.borrows = False

    def has(self, *senses: S) -> bool:
        """Whether any term, used or not, has one of these senses."""
        return any(term.means(*senses) for term in self.terms)

    def free(self, *senses: S) -> list[Term]:
        """The terms with one of these senses that are not used yet."""
        return [term for term in self.terms if term.means(*senses) and term not in self._used]

    def first(self, *senses: S) -> Term | None:
        return next(iter(self.free(*senses)), None)

    def take_words(self, *words: str) -> list[Term]:
        """For single words whose other uses the reader cannot honour, such as "than" but not "compare"."""
        return self.use(term for term in self.terms if term.words in words)

    def take(self, *senses: S) -> list[Term]:
        return self.use(self.free(*senses))

    def take_kind(self, *kinds: str) -> list[Term]:
        return self.use(term for term in self.free(S.KIND) if term.value in kinds)

    def use(self, terms: Iterable[Term | None]) -> list[Term]:
        found = [term for term in terms if term]
        self._used.update(found)
        return found

    def give_back(self, *senses: S) -> None:
        """Makes terms unused again, where the answer that was chosen turns out not to honour them."""
        self._used -= {term for term in self.terms if term.means(*senses)}

    def earlier(self, term: Term) -> Sequence[Term]:
        """The terms before it, the nearest first."""
        return self.terms[: self.terms.index(term)][::-1]

    def later(self, term: Term) -> Sequence[Term]:
        return self.terms[self.terms.index(term) + 1 :]

    def before(self, term: Term, *senses: S, past: Sequence[S] = ()) -> Term | None:
        """The term just before it, if that has one of these senses. Those that mean `past` are skipped."""
        return _nearest(self.earlier(term), senses, past)

    def after(self, term: Term, *senses: S, past: Sequence[S] = ()) -> Term | None:
        return _nearest(self.later(term), senses, past)

    def opens_with(self, *senses: S) -> bool:
        return _nearest(self.terms, senses, (S.AND, S.PAUSE, S.SHOW, S.FILLER, S.WE)) is not None

    @property
    def is_yes_or_no(self) -> bool:
        return self.opens_with(S.BE, S.DO, S.HAVE, S.WILL)

    @property
    def has_question_mark(self) -> bool:
        return "?" in self.terms[-1].message

    @property
    def left_over(self) -> list[Term]:
        """The terms that carry meaning and were not used."""
        return [term for term in self.terms if term not in self._used and not term.means(*GRAMMAR)]

    def cannot(self, said: str, choices: Sequence[Choice] = ()) -> None:
        self.problem = self.problem or Undecided(said, choices)


def _nearest(terms: Sequence[Term], senses: Sequence[S], past: Sequence[S]) -> Term | None:
    for term in terms:
        if term.means(*senses):
            return term
        if not term.means(*past):
            break
    return None
