"""The tool calls that each intent stands for."""

import re

from callisto_dagster.chat.plain.details import Details
from callisto_dagster.chat.plain.intents import Intent
from callisto_dagster.chat.plain.lexicon import Subject, lexicon_of
from callisto_dagster.chat.plain.parsing import ParsedQuestion
from callisto_dagster.chat.tools import Tool
from callisto_dagster.model.names import Job
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.registry import changes, datasets, jobs, owners

_OWNED_BY = re.compile(
    r"^(?:what|which)\b.*?\b(?:does|do) (?:the )?(?:team )?(?P<first>\S+(?: \S+)??)(?: team)? "
    r"(?:own|maintain)\W*$"
    r"|\b(?:owned by|belongs? to) (?:the )?(?:team )?(?P<second>(?!who)\S+?(?: \S+?)??)(?: team)?\W*$"
)
_SEARCH = re.compile(
    r"^(?:search(?: for)?|(?:find|list|which|any|is there an?|are there(?: any)?) "
    r"(?:tables?|columns?|datasets?|jobs?)"
    r" (?:are |is )?(?:named|called|matching|about|like)) (.+?)\W*$"
    r"|^(?:which|what) (?:tables|datasets|models) (?:have|has|contain) (?:an? |the )?(?:column )?(?!pii)"
    r"(\S+)(?: column)?\W*$"
)
_TAG = re.compile(
    r"\btagged (?:as |with )?[`\"']?(?!data|columns|tables|fields)([\w=:-]+)|([\w=:-]+)[`\"']? tag\b"
)
_FLOWS = re.compile(
    r"\b(?:where|flows?|go|goes|reach\w*|end up|exposed?|sees?|has|have|contains?|holds?|trace|follow)\b"
)
_PERSONAL_TAGS = ("pii", "personal", "sensitiv", "gdpr", "privacy")


def about_no_dataset(parsed: ParsedQuestion, context: QueryContext) -> Tool | None:
    """The questions whose subject is a tag, an owner or a search, and no dataset."""
    question, known = parsed.question.lower().strip(), lexicon_of(context).tags
    if parsed.intent == Intent.unsupported:
        return None
    if (found := _SEARCH.search(question)) and parsed.intent in (None, Intent.show):
        return datasets.Search((found[1] or found[2]).strip("`'?"))
    is_written = any(one.subjects and parsed.tokens[one.first].is_name for one in parsed.mentions)
    if (found := _OWNED_BY.search(question)) and parsed.intent != Intent.unused and not is_written:
        return owners.OwnedBy(found["first"] or found["second"])
    spoken = [token.text for token in parsed.tokens if token.text.partition("=")[0] in known]
    if parsed.intent == Intent.tagged:
        personal = (tag for stem in _PERSONAL_TAGS for tag in sorted(known) if stem in tag)
        return datasets.FollowTag(spoken[0] if spoken else next(personal, "pii"))
    if spoken and (_TAG.search(question) or (_FLOWS.search(question) and not parsed.mentions)):
        return datasets.FollowTag(spoken[0])
    if (found := _TAG.search(question)) and not is_written:
        return datasets.FollowTag(found[1] or found[2])
    return None


def name_of(subject: Subject, context: QueryContext, *, as_dataset: bool = False) -> str:
    named = subject.of
    if as_dataset and isinstance(named, Job) and len(outputs := lexicon_of(context).outputs[named]) == 1:
        named = outputs[0]
    return context.spell(named) + (f".{subject.column}" if subject.column else "")


def about_subject(
    intent: Intent, subject: Subject | None, details: Details, context: QueryContext
) -> list[Tool]:
    days = details.days or datasets.DEFAULT_DAYS
    if subject is None or intent == Intent.coverage:
        of_all: dict[Intent, Tool] = {
            Intent.regressions: jobs.ExplainCosts(),
            Intent.unused: datasets.FindUnused(days),
            Intent.coverage: datasets.CheckCoverage(),
            Intent.pull_requests: changes.ListReports(),
            Intent.working_tree: changes.WorkingTree(),
        }
        return [of_all[intent]]
    name, column = name_of(Subject(subject.of), context, as_dataset=True), subject.column
    own_name, is_job, job = context.spell(subject.of), isinstance(subject.of, Job), _job(subject, context)
    downstream, upstream = datasets.Trace(name, column), datasets.Trace(name, column, upstream=True)
    before, after = (None, None, *sorted(details.versions))[-2:]
    compare = jobs.Compare(job, before, after, None if after else details.pull)
    of_one: dict[Intent, list[Tool]] = {
        Intent.drop: [changes.WhatIf("drop", name, column)],
        Intent.rename: [changes.WhatIf("rename", name, column, details.new_name)],
        Intent.retype: [changes.WhatIf("retype", name, column, details.new_type)],
        Intent.downstream: [downstream],
        Intent.upstream: [upstream],
        Intent.lineage: [upstream, downstream],
        Intent.why: [datasets.Why(name, column)],
        Intent.freshness: [datasets.HowFresh(name)],
        Intent.regressions: [compare if details.pull else jobs.ExplainCosts(job)],
        Intent.compare: [compare],
        Intent.history: [jobs.ListVersions(job)],
        Intent.owner: [owners.FindOwner(own_name, is_job)],
        Intent.unused: [downstream] if column else [datasets.FindUnused(days, name), downstream],
        Intent.show: [datasets.Show(own_name, is_job)],
    }
    return of_one[intent]


def _job(subject: Subject, context: QueryContext) -> str:
    """A dataset stands for the one job that writes it."""
    if isinstance(subject.of, Job):
        return context.spell(subject.of)
    writers = [row.job for row in context.catalog.writers(subject.of) if row.kind == "job"]
    return context.spell(writers[0]) if len(writers) == 1 else subject.of.name
