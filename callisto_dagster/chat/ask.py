"""Answers a question in words: through the model where one is configured, else by the rules in `plain/`."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from callisto_dagster.chat.plain.answers.request import answer
from callisto_dagster.chat.plain.conversation import understand
from callisto_dagster.chat.reply import Reply, Turn, sentence
from callisto_dagster.chat.tools import typed_call
from callisto_dagster.chat.wording import opening
from callisto_dagster.model.errors import CallistoError, InputError
from callisto_dagster.model.extras import needs_extra
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import COLUMN_LINEAGE, DATASETS, JOBS
from callisto_dagster.model.tables.runtime import JOB_VERSIONS
from callisto_dagster.render.blocks.answers import LOAD_EVENTS
from callisto_dagster.render.blocks.document import Paragraph
from callisto_dagster.services.questions.context import QueryContext

LONGEST_QUESTION = 2000
# How many earlier questions a follow-up can refer to.
REMEMBERED = 8
_EXAMPLES_IN_A_REFUSAL = 4
_GREETINGS = ("", "help", "hi", "hello", "hey", "what can you do", "what can i ask")


def ask(
    context: QueryContext, question: str, history: Sequence[Turn] = (), *, use_model: bool = True
) -> Reply:
    question, history = " ".join(question.split()), history[-REMEMBERED:]
    if any(len(text) > LONGEST_QUESTION for text in (question, *(turn.question for turn in history))):
        raise InputError(
            f"a question may have {LONGEST_QUESTION:,} characters", next_step="Ask more briefly."
        )
    if question.lower().strip("?!. ") in _GREETINGS:
        said = "I answer questions about your data's lineage, its jobs and the changes to them."
        blocks = [Paragraph([words]) for words in (said, _next_step(context)) if words]
        return Reply("refused", blocks, examples=examples(context))
    if not (use_model and context.workspace.config.ask.model) or _is_typed_call(question):
        return _plainly(context, question, history)
    try:
        with needs_extra("llm"):
            from callisto_dagster.chat.llm import ask_model
        return ask_model(context, question, history)
    except CallistoError as error:
        plain = _plainly(context, question, history)
        return replace(plain, blocks=[*plain.blocks, Paragraph([f"Answered without the model: {error}"])])


def _is_typed_call(question: str) -> bool:
    """A message that spells out a call is run as it stands."""
    try:
        return typed_call(question) is not None
    except InputError:
        return True


def _plainly(context: QueryContext, question: str, history: Sequence[Turn]) -> Reply:
    understood = understand(question, [turn.question for turn in history], context)
    if not (understood.requests or understood.undecided):
        return Reply("refused", [Paragraph(["Ask me more whenever you like."])])
    # Only a review can be answered from an empty store. Any other answer would read as an all-clear.
    tools = [tool for request in understood.requests for tool in request.tools]
    if (advice := _next_step(context)) and not (tools and all(tool.reviews_a_change for tool in tools)):
        return Reply("refused", [Paragraph([advice])])
    if undecided := understood.undecided:
        said = [Paragraph([undecided.said])]
        if undecided.choices:
            return Reply("ambiguous", said, choices=undecided.choices)
        return Reply("refused", said, examples=examples(context)[:_EXAMPLES_IN_A_REFUSAL])
    try:
        answers = [answer(request, context) for request in understood.requests]
        words = "; and ".join(request.words(context) for request in understood.requests)
    except InputError as error:
        return Reply("refused", [Paragraph([sentence(error)])])
    return Reply(
        "answered",
        [opening(words, understood.notes), *(block for one in answers for block in one.blocks)],
        [call for one in answers for call in one.calls],
        understood=words,
        listed=[named for one in answers for named in one.listed],
    )


def _next_step(context: QueryContext) -> str | None:
    """What to do first, if the store has nothing to ask about."""
    if context.snapshot.row is not None and context.snapshot.count(DATASETS) + context.snapshot.count(JOBS):
        return None
    return (
        f"There is nothing to ask about yet. {LOAD_EVENTS} `callisto refresh` reads the configured sources."
    )


def examples(context: QueryContext) -> list[str]:
    """Questions that this store can answer: about its most read column, and its most changed job."""
    if _next_step(context):
        return []
    edges = context.snapshot.scan(COLUMN_LINEAGE).filter(
        pl.col("type") == "DIRECT", pl.col("ended_at").is_null()
    )
    read = _commonest(
        edges.filter(pl.col("evidence") == "parsed"), "from_namespace", "from_name", "from_column"
    )
    made = _commonest(edges, "to_namespace", "to_name")
    changed = _commonest(context.snapshot.scan(JOB_VERSIONS), "job_name")
    column = f"{context.spell(Dataset(*read[:2]))}.{read[2]}" if read else "orders.amount"
    table, job = context.spell(Dataset(*made)) if made else "orders", changed[0] if changed else "load_orders"
    return [
        f"What breaks if I drop {column}?",
        f"What depends on {column}?",
        f"Where does {table} come from?",
        f"Why is {table} stale?",
        f"Which change made {job} slower?",
        f"Who owns {table}?",
        "Where does PII go?",
        "What is unused?",
        "What is not mapped?",
    ]


def _commonest(rows: pl.LazyFrame, *columns: str) -> tuple[str, ...]:
    counted = rows.drop_nulls(columns).group_by(columns).len().sort("len", *columns, descending=True)
    return next(counted.head(1).select(columns).collect().iter_rows(), ())
