"""A list that several conditions narrow, such as "the dashboards downstream of X, except Y"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from callisto_dagster.chat.plain.answers.results import ListItem, described, results_of
from callisto_dagster.chat.plain.names.lexicon import CatalogEntry, Lexicon, Subject, lexicon_of
from callisto_dagster.chat.plain.text.vocabulary import KINDS
from callisto_dagster.chat.tools import Call, Tool, run
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Job
from callisto_dagster.render.blocks.document import listed
from callisto_dagster.services.questions.context import QueryContext

_Level = Literal["dataset", "column", "job"]


@dataclass(frozen=True)
class Condition:
    """It holds for the results of any of `tools`, for those `among` some names, or where `test` says so."""

    # To follow "that are".
    words: str
    tools: Sequence[Tool] = ()
    # Which of the tools' results count.
    keep: Callable[[ListItem], bool] | None = None
    among: Sequence[Subject] = ()
    test: Callable[[CatalogEntry], bool] | None = None
    negated: bool = False
    # If it removes nothing, it was likely meant in another way, and the question is refused.
    must_matter: bool = False

    @property
    def wording(self) -> str:
        if self.negated and self.tools[1:]:
            return f"neither {self.words.replace(' or ', ' nor ')}"
        return f"not {self.words}" if self.negated else self.words


def results_condition(tools: Sequence[Tool], *, negated: bool = False) -> Condition:
    return Condition(" or ".join(filter(None, map(described, tools))), tools, negated=negated)


def kind_condition(kinds: Sequence[str], *, negated: bool = False) -> Condition:
    covered = frozenset[str]().union(*(KINDS[kind] for kind in kinds))
    return Condition(f"among the {nouns(kinds)}", test=lambda entry: entry.kind in covered, negated=negated)


def nouns(kinds: Sequence[str]) -> str:
    return listed([f"{kind}s" for kind in kinds], len(kinds))


@dataclass(frozen=True)
class ListSelection:
    conditions: Sequence[Condition]
    # Keys of `KINDS`. With none, it lists what the first condition's own answer would.
    kinds: Sequence[str] = ()

    @property
    def criteria(self) -> str:
        return " and ".join(one.wording for one in self.conditions)

    @property
    def words(self) -> str:
        if not self.kinds:
            return f"everything that is {self.criteria}"
        return f"the {nouns(self.kinds)}" + (f" that are {self.criteria}" if self.conditions else "")


@dataclass
class Selected:
    results: list[ListItem] = field(default_factory=list)
    # These may or may not meet the conditions.
    uncertain: list[Subject] = field(default_factory=list)
    # How many meet them, and are of another kind than was asked for.
    of_other_kinds: int = 0
    calls: list[Call] = field(default_factory=list)


def select(selection: ListSelection, context: QueryContext, only: Subject | None = None) -> Selected:
    """With `only`, nothing else is considered."""
    lexicon, selected = lexicon_of(context), Selected()
    ran = {tool: run(tool, context) for one in selection.conditions for tool in one.tools}
    selected.calls = list(ran.values())
    tests = [_Test(one, [ran[tool] for tool in one.tools], context) for one in selection.conditions]
    kinds = frozenset[str]().union(*(KINDS[kind] for kind in selection.kinds))
    for result in [ListItem(only)] if only else _candidates(tests, kinds, lexicon):
        if result.subject.of not in lexicon.entries:
            continue
        is_of_kind = entry_of(result.subject, lexicon).kind in kinds if kinds else result.shown
        verdicts = [test.holds(result.subject) for test in tests] if is_of_kind or result.shown else [False]
        if False in verdicts:
            continue
        if not is_of_kind:
            selected.of_other_kinds += None not in verdicts
        elif None in verdicts:
            selected.uncertain.append(result.subject)
        else:
            members = [member for test in tests if (member := test.member(result.subject))]
            facts = {name: cell for member in members for name, cell in member.facts.items()}
            possible = any(member.possible for member in members)
            selected.results.append(replace(result, facts=facts, possible=possible))
    for test in tests:
        if test.condition.must_matter and not test.has_refused:
            next_step = "Say in full what to leave out, such as `except what depends on` and a name."
            raise InputError(f"I could not use “{test.condition.wording}”", next_step=next_step)
    return selected


def entry_of(subject: Subject, lexicon: Lexicon) -> CatalogEntry:
    entry = lexicon.entries[subject.of]
    return replace(entry, kind="column") if subject.column else entry


def _candidates(tests: Sequence["_Test"], kinds: frozenset[str], lexicon: Lexicon) -> list[ListItem]:
    """The results of the first condition that has some to give, or else the whole catalog."""
    giving = [test for test in tests if test.condition.test is None and not test.condition.negated]
    if "column" in kinds:
        giving = [test for test in giving if "column" in test.levels or test.lists_columns]
        if not giving:
            next_step = "Name one column, as in `orders.amount`, or ask for tables."
            raise InputError("I cannot list columns for that", next_step=next_step)
    if not giving:
        return [
            ListItem(Subject(named), shown=not (kinds or isinstance(named, Job))) for named in lexicon.entries
        ]
    found = list(giving[0].members.values())
    # A job and the table that it fills stand for each other, where an answer lists only one of them.
    if "job" in kinds and "job" not in giving[0].levels:
        jobs = (job for job, outputs in lexicon.outputs.items() if outputs and giving[0].holds(Subject(job)))
        found += [ListItem(Subject(job), shown=False) for job in jobs]
    if kinds and giving[0].levels == {"job"}:
        outputs = (
            one
            for job in lexicon.outputs
            if Subject(job) in giving[0].members
            for one in lexicon.outputs[job]
        )
        found += [ListItem(Subject(dataset), shown=False) for dataset in dict.fromkeys(outputs)]
    return found


class _Test:
    """A condition, with its tools' results."""

    def __init__(self, condition: Condition, calls: Sequence[Call], context: QueryContext) -> None:
        self.condition, self._lexicon = condition, lexicon_of(context)
        self.members = {subject: ListItem(subject) for subject in condition.among}
        seen = set[Subject]()
        for result in (one for call in calls for one in results_of(call, context)):
            if result.subject not in seen and (
                condition.keep is None or (result.certain and condition.keep(result))
            ):
                self.members[result.subject] = result
            seen.add(result.subject)
        self.levels = {_level(subject) for subject in (*seen, *condition.among)}
        self.lists_columns = any(tool.called in ("unused", "tagged", "search") for tool in condition.tools)
        self.has_refused = False

    def holds(self, subject: Subject) -> bool | None:
        """None if it is not known."""
        if self.condition.test:
            is_in = self.condition.test(entry_of(subject, self._lexicon))
        elif (member := self.member(subject)) and (
            not member.certain or (member.possible and self.condition.negated)
        ):
            return None
        else:
            is_in = member is not None
        self.has_refused |= is_in == self.condition.negated
        return is_in != self.condition.negated

    def member(self, subject: Subject) -> ListItem | None:
        level = _level(subject)
        if level in self.levels or (level == "column" and self.lists_columns):
            return self.members.get(subject)
        if isinstance(subject.of, Job):
            others = [Subject(dataset) for dataset in self._lexicon.outputs[subject.of]]
        elif subject.column:
            others = [Subject(subject.of)]
        else:
            others = [Subject(job) for job in self._lexicon.writers.get(subject.of, ())]
        return next((self.members[one] for one in others if one in self.members), None)


def _level(subject: Subject) -> _Level:
    return "job" if isinstance(subject.of, Job) else "column" if subject.column else "dataset"
