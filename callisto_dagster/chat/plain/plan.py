"""Turns a parsed question into the tool calls that answer it, a choice for the user, or a refusal."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from callisto_dagster.chat.plain.details import Details
from callisto_dagster.chat.plain.intents import (
    ABOUT_JOBS,
    CHANGES,
    DIRECTIONS,
    Intent,
    changed_name,
    direction_of,
    is_order,
)
from callisto_dagster.chat.plain.lexicon import Subject, lexicon_of
from callisto_dagster.chat.plain.mentions import Confidence, Mention, datasets_of
from callisto_dagster.chat.plain.parsing import ParsedQuestion, about_the_same, parse_question
from callisto_dagster.chat.plain.requests import about_no_dataset, about_subject, name_of
from callisto_dagster.chat.reply import Choice
from callisto_dagster.chat.tools import Tool
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.render.blocks.document import code
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.registry.changes import DescribePull
from callisto_dagster.services.questions.registry.route import FindRoute
from callisto_dagster.services.questions.reports import reviews
from callisto_dagster.services.questions.trace import trace

MOST_CHOICES = 10
_MOST_SUBJECTS = 4
_NOT_UNDERSTOOD = "I did not understand that, and would rather not guess."
_ONLY_A_NAME = re.compile(
    r"(?:(?:and|now|ok|what about|how about|same for|same|for|of|in|i mean|i meant|no) )*@"
    r"(?: instead| then| too)?"
)
_WRITES = re.compile(r"does @ (?:write|produce|output|build|create|load|populate)")
_DATA_NOUNS = re.compile(
    r"\b(?:tables?|columns?|data\w*|jobs?|models?|pipelines?|systems?|lineage|namespaces?|estate|warehouse"
    r"|we|our)\b"
)


@dataclass(frozen=True)
class ToolPlan:
    """The tools to run; with none, `said` explains why. A follow-up inherits the last three fields."""

    calls: Sequence[Tool] = ()
    said: Sequence[str] = ()
    choices: Sequence[Choice] = ()
    intent: Intent | None = None
    subject: Subject | None = None
    details: Details = field(default_factory=lambda: Details(""))


class _UndecidedError(Exception):
    def __init__(self, said: str, choices: Sequence[Choice] = ()) -> None:
        self.said, self.choices = said, choices


def plan(question: str, context: QueryContext, earlier: ToolPlan) -> ToolPlan:
    parsed = parse_question(question, lexicon_of(context))
    if not parsed.mentions and not parsed.unknown_words and (earlier.subject or not parsed.intent):
        follow_up = about_the_same(parsed)
        refers = re.search(r"\b(?:it|its|this|that|them|these|those)\b", question.lower())
        parsed = follow_up if refers or parsed.intent in (None, Intent.compare) else parsed
    if not parsed.intent and _ONLY_A_NAME.fullmatch(parsed.outline) and parsed.mentions:
        details = replace(
            earlier.details, new_name=None, versions=() if earlier.subject else earlier.details.versions
        )
        parsed = replace(parsed, intent=earlier.intent or Intent.show, details=details)
    try:
        return _Planner(parsed, context, earlier).plan()
    except InputError as error:
        return ToolPlan((), [sentence(error)], (), parsed.intent, earlier.subject, parsed.details)
    except _UndecidedError as undecided:
        return ToolPlan(
            (), [undecided.said], undecided.choices, parsed.intent, earlier.subject, parsed.details
        )


class _Planner:
    def __init__(self, parsed: ParsedQuestion, context: QueryContext, earlier: ToolPlan) -> None:
        self._parsed, self._context, self._earlier = parsed, context, earlier
        self._lexicon = lexicon_of(context)
        self._said: list[str] = []

    def plan(self) -> ToolPlan:
        parsed, intent = self._parsed, self._parsed.intent
        if whole := about_no_dataset(parsed, self._context):
            return ToolPlan([whole], subject=self._earlier.subject)
        if intent in (Intent.unsupported, None) or is_order(parsed.outline):
            raise self._refusal()
        if intent == Intent.pull_request:
            return self._pull_request()
        assert intent
        self._refuse_unknown_names()
        if intent in DIRECTIONS and (route := self._route()):
            return route
        subjects = [self._resolve(mention) for mention in self._asked_about()] or self._implied()
        if not subjects:
            return ToolPlan(about_subject(intent, None, parsed.details, self._context), intent=intent)
        if intent in CHANGES:
            self._check_change(subjects[0])
        if isinstance(subjects[0].of, Job) and _WRITES.search(parsed.outline):
            intent = Intent.show
        if intent == Intent.compare and subjects[1:]:
            raise _UndecidedError("I compare two versions of one job, and not two jobs or tables.")
        found = [
            tool for one in subjects for tool in about_subject(intent, one, parsed.details, self._context)
        ]
        return ToolPlan(found, self._said, (), intent, subjects[-1], parsed.details)

    def _refusal(self) -> _UndecidedError:
        if self._parsed.intent is None:
            return _UndecidedError(_NOT_UNDERSTOOD)
        return _UndecidedError("I cannot do that: I only read lineage, runs and reports, and change nothing.")

    def _refuse_unknown_names(self) -> None:
        parsed = self._parsed
        unknown = (parsed.text_of(one) for one in parsed.mentions if not (one.subjects or one.columns))
        if name := next(unknown, None) or parsed.unknown_name():
            # The catalog's own error names the nearest names.
            trace(self._context.catalog, name.strip("`\"'"), depth=1)
            raise _UndecidedError(_NOT_UNDERSTOOD)

    def _asked_about(self) -> list[Mention]:
        """Every name of a list; else the name that is being changed; else the most confident match."""
        mentions, outline = self._parsed.mentions, self._parsed.outline
        if len(mentions) < 2:
            return list(mentions)
        if re.search(rf"@(?: (?:and |or |with |to |vs )?@){{{len(mentions) - 1}}}", outline):
            return list(mentions[:_MOST_SUBJECTS])
        if (changed := changed_name(outline)) is not None and changed < len(mentions):
            return [mentions[changed]]
        surest = max(one.confidence for one in mentions)
        sure = [one for one in mentions if one.confidence == surest]
        if sure[1:] and len({self._resolve(one) for one in sure}) > 1:
            raise _UndecidedError("That names several things. Ask about one at a time.")
        return sure[:1]

    def _implied(self) -> list[Subject]:
        """For a question with no name: the previous subject, or none if it can be about everything."""
        parsed = self._parsed
        if "@" in parsed.outline or parsed.intent == Intent.compare:
            if self._earlier.subject and not parsed.unknown_words:
                return [self._earlier.subject]
            raise _UndecidedError(
                "Which job do you mean?"
                if parsed.intent in ABOUT_JOBS
                else "Which dataset or column do you mean?"
            )
        # "Why is my laptop slow?" has the right word, and is about something else.
        unknown = [parsed.tokens[at].text for at in parsed.unknown_words]
        unknown = [word for word in unknown if word not in self._lexicon.context_words]
        if unknown and (parsed.intent == Intent.regressions or not _DATA_NOUNS.search(parsed.outline)):
            raise _UndecidedError(f"I know nothing called {code(unknown[0])}.")
        return []

    def _resolve(self, mention: Mention) -> Subject:
        candidates, text = self._candidates(mention), code(self._parsed.text_of(mention).strip("`"))
        if not candidates:
            raise _UndecidedError(f"I know nothing called {text}.")
        names = [name_of(one, self._context) for one in candidates[:MOST_CHOICES]]
        if candidates[1:]:
            more = f" These are {MOST_CHOICES} of them." if candidates[MOST_CHOICES:] else ""
            choices = [Choice(name, self._parsed.naming(mention, name)) for name in names]
            raise _UndecidedError(
                f"{text} fits {len(candidates):,} things. Which do you mean?{more}", choices
            )
        if (column := candidates[0].column) and isinstance(candidates[0].of, Dataset):
            self._context.catalog.find_column(candidates[0].of, column)
        if mention.loose:
            self._said.append(f"Taking {text} to mean {code(names[0])}.")
        return candidates[0]

    def _candidates(self, mention: Mention) -> list[Subject]:
        lexicon, earlier = self._lexicon, self._earlier.subject
        wholes, columns = list(mention.subjects), mention.columns
        if self._parsed.intent in ABOUT_JOBS and (wholes or mention.partly):
            return self._one_of_each(wholes or list(mention.partly))
        needs_column = self._parsed.intent == Intent.retype or self._parsed.details.new_name
        if (
            wholes
            and not (needs_column and columns)
            and (mention.confidence > Confidence.PART or not columns)
        ):
            return self._one_of_each(wholes)
        nearby = lexicon.holders(columns, datasets_of([earlier], lexicon)) if earlier else []
        if nearby:
            return nearby
        held = lexicon.holders(columns)
        # A word that is some column's whole name means that column, unless there is a choice to make anyway.
        return held + self._one_of_each([*wholes, *(mention.partly if held[1:] else ())])

    def _one_of_each(self, subjects: list[Subject]) -> list[Subject]:
        """Keeps only one of a job and the table that it fills, so the user need not choose between them."""
        outputs = self._lexicon.outputs
        datasets = {one.of for one in subjects if isinstance(one.of, Dataset)}
        jobs = [one for one in subjects if isinstance(one.of, Job)]
        if self._parsed.intent in ABOUT_JOBS and jobs:
            written = set(datasets_of(jobs, self._lexicon))
            return [one for one in subjects if one.of not in written]
        return [
            one
            for one in subjects
            if not (isinstance(one.of, Job) and datasets.intersection(outputs[one.of]))
        ]

    def _route(self) -> ToolPlan | None:
        """ "Does A feed B?" is about the way between two names."""
        parsed = self._parsed
        listed = re.search(r"@ (?:and |or )?@", parsed.outline) and not re.search(
            "between|connected|related|linked", parsed.outline
        )
        if len(parsed.mentions) != 2 or listed or changed_name(parsed.outline) is not None:
            return None
        first, second = (self._resolve(mention) for mention in parsed.mentions)
        if first == second:
            return None
        names = [name_of(one, self._context, as_dataset=True) for one in (first, second)]
        before, _, after = parsed.outline.rpartition("@")
        direction = direction_of(f"{before}that{after}")
        ways = {Intent.downstream: [names], Intent.upstream: [names[::-1]]}.get(
            direction or Intent.lineage, [names, names[::-1]]
        )
        return ToolPlan([FindRoute(*way) for way in ways], self._said, (), Intent.downstream, second)

    def _check_change(self, subject: Subject) -> None:
        parsed, name = self._parsed, name_of(subject, self._context, as_dataset=True)
        if parsed.intent == Intent.retype and not subject.column:
            raise _UndecidedError(f"Which column of {code(name)} would change its type?")
        if parsed.intent == Intent.retype and not parsed.details.new_type:
            kinds = ("varchar", "integer", "float", "boolean", "timestamp")
            choices = [Choice(kind, f"What if I change `{name}` to {kind}?") for kind in kinds]
            raise _UndecidedError(f"Which type would {code(name)} get? What breaks depends on it.", choices)
        if not subject.column and re.search(
            r"\b(?:a|any|one|some) (?:column|field)", parsed.question.lower()
        ):
            raise _UndecidedError(f"Which column of {code(name)} do you mean?")

    def _pull_request(self) -> ToolPlan:
        details = self._parsed.details if self._parsed.details.pull else self._earlier.details
        if details.pull:
            found = DescribePull(details.pull, details.repository)
            return ToolPlan([found], subject=self._earlier.subject, details=details)
        pulls = reviews(self._context.workspace, MOST_CHOICES).reports
        if not pulls:
            raise _UndecidedError("No pull request has a stored report. `callisto impact --pr` makes one.")
        names = [f"{one.repository}#{one.number}" for one in pulls]
        if pulls[1:] and not re.search(r"\b(?:latest|last|newest|most recent)\b", self._parsed.outline):
            choices = [Choice(name, f"What does {name} do?") for name in names]
            raise _UndecidedError("Which pull request do you mean?", choices)
        said = [f"Taking that to mean {code(names[0])}, the last one reviewed."]
        details = Details("", pulls[0].number, pulls[0].repository)
        return ToolPlan([DescribePull(pulls[0].number, pulls[0].repository)], said, details=details)


def sentence(error: InputError) -> str:
    return str(error)[0].upper() + str(error)[1:]
