"""All that one entry point does, over all of its runs: its SQL, and what else may shape data."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod

from callisto_dagster.model.code import Skipped, Unreadable, Variant
from callisto_dagster.model.fingerprint import digest, repr_digest
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dataframe.jobs.runs import MOST_COMBINATIONS, Entry, JobRun, Subject, all_runs
from callisto_dagster.readers.dataframe.lowering import finished
from callisto_dagster.readers.dataframe.python.code_digest import code_digest
from callisto_dagster.readers.dataframe.python.evaluator import JobEnvironment
from callisto_dagster.readers.dataframe.python.harmless import only_logs, only_raises
from callisto_dagster.readers.dataframe.python.limits import EvaluationLimitError
from callisto_dagster.readers.dataframe.python.marks import Place
from callisto_dagster.readers.dataframe.python.trace import Action, Effect
from callisto_dagster.readers.part import REVIEW_OR_EXCLUDE, WORD
from callisto_dagster.sql import bind, parse

_CREATES = re.compile(r"(?i)\bcreate\s+(?:or\s+replace\s+)?table\s+(?:if\s+not\s+exists\s+)?[^\s(;]+")


@dataclass(frozen=True)
class FrameSql:
    """What a job does to one table, or one query whose result it uses."""

    kind: str  # as in `Action`
    target: str
    dialect: str
    place: Place
    variants: tuple[Variant, ...]
    is_conditional: bool
    statements: frozenset[Place]  # where the code runs each of them
    guessed_reads: tuple[str, ...]  # see `Rendering.guessed_reads`
    states_dialect: bool  # it is made from frames of Spark or Snowpark, so `dialect` is certain

    @property
    def created(self) -> str:
        """The opening words of the statement that creates the table, if there is one."""
        found = (_CREATES.search(variant.sql) for variant in self.variants)
        return next((one[0] for one in found if one), "")


@dataclass
class FrameJob:
    path: str
    function: str  # empty for the module's own statements
    sql: list[FrameSql] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    order: list[Subject] = field(default_factory=list)  # of its writes, and of the digests of its effects
    unordered: set[str] = field(default_factory=set)  # the effects that do nothing at the time
    covered: set[Place] = field(default_factory=set)
    called: set[Place] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    sql_lines: set[Place] = field(default_factory=set)
    # The words of its effects, which may name tables. They are digests, since one may be a credential.
    unfollowed: set[str] = field(default_factory=set)
    uses_frames: bool = False  # it reads or writes data through a library that we know
    calls: set[str] = field(default_factory=set)  # the digests of its calls to unknown code
    calls_out: bool = False  # it calls unknown code, other than the methods of its own arguments
    missing: Unreadable | None = None  # a name that every run imports from the repository in vain
    steps: int = 0
    refusal: str | None = None  # the limit that it is past
    ran_out_of_stack: bool = False  # so the refusal may not hold next time

    def hands_on(self, table: str) -> bool:
        """Whether code that is not followed may get the table's name, or columns that the job never names."""
        results = ((one.sql, sql.dialect) for sql in self.sql if sql.kind == "result" for one in sql.variants)
        return _word_digests(table) <= self.unfollowed or any(
            table in text.lower() and _passes_every_column(text, dialect) for text, dialect in results
        )


def read_job(environment: JobEnvironment, path: str, function: str, entry: Entry) -> FrameJob:
    job = FrameJob(path, function, files={path})
    try:
        runs = all_runs(environment, entry)
    except EvaluationLimitError as error:
        job.refusal, job.ran_out_of_stack = str(error), isinstance(error.__cause__, RecursionError)
        job.files |= environment.opened
        return job
    finally:
        job.steps = environment.steps
    for run in runs:
        trace = run.trace
        job.covered |= trace.covered
        job.called |= trace.called
        job.files |= trace.files
        job.sql_lines |= trace.sql_lines
        job.uses_frames |= bool(trace.reads) or any(kind == "write" for kind, _ in run.events)
    longest = max(runs, key=lambda run: len(run.events))
    job.order = [(kind, digest(text) if kind == "effect" else text) for kind, text in longest.events]
    for subject in dict.fromkeys(subject for run in runs for subject in run.events):
        _add(job, subject, runs)
    job.skipped += [*_untaken(runs), *_uncombined(runs)]
    for reason, place in runs[0].trace.missing.items():
        if all(reason in run.trace.missing for run in runs):
            line = place.line if place.file == path else None
            job.missing = Unreadable(path, reason, "Restore it, or change the import.", line)
    details = {key: place for run in runs for key, place in run.trace.details.items()}
    for (what, value), place in details.items():
        line, content = (
            place.line if place.file == path else None,
            "" if value is None else repr_digest(value),
        )
        job.skipped.append(
            Skipped(
                what=what,
                digest=content,
                file=path,
                line=line,
                remedy=REVIEW_OR_EXCLUDE,
                only_if_changed=True,
            )
        )
    return job


def _add(job: FrameJob, subject: Subject, runs: list[JobRun]) -> None:
    deciding = _deciding(subject, runs)
    # Sorted by their conditions, the variants keep their order when `if` and `else` change places.
    labelled = sorted(((_conditions(run, deciding), run) for run in runs), key=lambda pair: pair[0])
    distinct: dict[tuple[str, ...], JobRun] = {}
    for _, run in labelled:
        if subject in run.events:
            distinct.setdefault(run.outcome(subject), run)
    numbers = {outcome: at for at, outcome in enumerate(distinct)}
    table = sorted(
        {(labels, numbers[run.outcome(subject)]) for labels, run in labelled if subject in run.events}
    )
    first = next(iter(distinct.values())).events[subject][0]
    if isinstance(first, Effect):
        content = repr_digest(first.text, table, list(distinct))
        job.skipped.append(_skipped(first.what, content, first.place, only_if_lost=first.only_if_lost))
        is_setting = first.only_if_lost and not first.takes_rows  # such as a checkpoint's path
        job.unfollowed.update(() if is_setting else _word_digests(first.text))
        job.unordered.update([digest(first.text)] if first.only_if_lost or not first.takes_rows else [])
        job.calls.update([content] if first.is_call else [])
        job.calls_out |= first.is_call and not first.text.startswith("argument ")
        return
    scripts = [[one for one in run.events[subject] if isinstance(one, Action)] for run in distinct.values()]
    if first.kind == "check":
        scripts = [list({one.sql: one for script in scripts for one in script}.values())]
    elif deciding:
        place = next(
            run.decisions[key].place for run in runs for key in sorted(deciding) if key in run.decisions
        )
        what = "a condition that only a run can settle"
        job.skipped.append(_skipped(what, repr_digest(table), place, table=first.target))
    guessed = tuple(sorted({word for script in scripts for one in script for word in one.guessed_reads}))
    place = first.place if first.place.file == job.path else Place(job.path, 1)
    variants = tuple(dict.fromkeys(_variants(scripts, first.dialect, place)))
    job.sql.append(
        FrameSql(
            kind=first.kind,
            target=first.target,
            dialect=first.dialect,
            place=place,
            variants=variants,
            is_conditional=bool(deciding),
            statements=frozenset(one.place for script in scripts for one in script),
            guessed_reads=guessed,
            states_dialect=any(one.states_dialect for one in scripts[0]),
        )
    )


def _word_digests(text: str) -> set[str]:
    return set(map(digest, set(WORD.findall(text.lower().replace("\\n", " ")))))


def _deciding(subject: Subject, runs: list[JobRun]) -> set[str]:
    """The conditions that change what happens to the subject, and those that lead to such a condition."""
    if len({run.outcome(subject) for run in runs}) == 1:
        return set()
    direct = {run.flipped for run in runs if subject in run.differs}
    # With none, it takes several conditions together.
    direct = direct or {key for run in runs if subject in run.events for key in run.decisions}
    return set(reachable(direct, lambda key: (run.flipped for run in runs if key in run.leads_to)))


def _untaken(runs: list[JobRun]) -> Iterator[Skipped]:
    """Not every combination of conditions is evaluated, so a branch that no run took may still be live."""
    if len({key for run in runs for key in run.decisions}) < 2:
        return
    taken = {place for run in runs for place in run.trace.taken}
    for place, body in {place: body for run in runs for place, body in run.trace.untaken.items()}.items():
        if place not in taken and not (only_logs(body) or only_raises(body)):
            yield _skipped("a branch that was not taken", code_digest(ast.Module(body, [])).hash, place)


def _uncombined(runs: list[JobRun]) -> Iterator[Skipped]:
    """With too many conditions to combine, one that changes nothing alone may still matter with others."""
    decisions = [(key, one) for run in runs for key, one in run.decisions.items()]
    if prod(len(one.outcomes) for one in dict(decisions).values()) > MOST_COMBINATIONS:
        for text, place in {one.text: one.place for _, one in decisions}.items():
            yield _skipped(
                "a condition that only a run can settle", repr_digest(text), place, only_if_lost=True
            )


def _passes_every_column(query: str, dialect: str) -> bool:
    """Whether a table's columns go to unknown code without being named, so that it may need any of them."""
    return any(result.open for result in bind(parse(query, dialect), lambda name: None).results)


def _conditions(run: JobRun, keys: set[str]) -> tuple[tuple[str, str], ...]:
    decided = (decision for key, decision in run.decisions.items() if key in keys)
    return tuple(sorted((decision.text, decision.outcomes[decision.chosen]) for decision in decided))


def _variants(scripts: list[list[Action]], dialect: str, place: Place) -> Iterator[Variant]:
    for script in scripts:
        yield finished(";\n".join(action.sql for action in script), dialect, place)


def _skipped(
    what: str, content: str, place: Place, *, only_if_lost: bool = False, table: str | None = None
) -> Skipped:
    return Skipped(
        what=what,
        digest=content,
        file=place.file,
        line=place.line,
        remedy=REVIEW_OR_EXCLUDE,
        only_if_lost=only_if_lost,
        table=table,
    )
