"""Follow-ups, answers to a choice, and several questions in one."""

import re
from collections.abc import Sequence
from dataclasses import replace

from callisto_dagster.chat.plain.plan import ToolPlan, plan
from callisto_dagster.chat.plain.words import name_words
from callisto_dagster.services.questions.context import QueryContext

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_PICKING = {"the", "one", "number", "option", "in", "please", "i", "mean", "meant"}
_NEXT_QUESTION = re.compile(
    r"(?:,? and (?:also )?|[?;] +(?:and )?)(?=(?:who|what|where|why|when|which|how)\b)", re.IGNORECASE
)
_MOST_QUESTIONS = 3
# In a longer question, some pattern would match by chance.
_MOST_WORDS = 80


def understand(question: str, history: Sequence[str], context: QueryContext) -> ToolPlan:
    """`history` holds the earlier questions, which are read again for what they were about."""
    state = ToolPlan()
    for asked in (*history, question):
        state = _turn(asked, context, state)
    return state


def _turn(question: str, context: QueryContext, earlier: ToolPlan) -> ToolPlan:
    if len(re.findall(r"[^\s,;]+", question)) > _MOST_WORDS:
        return ToolPlan(said=["That is too long for me to be sure of. Ask it in a sentence or two."])
    question = _chosen(question, earlier) or question
    parts = _NEXT_QUESTION.split(question)
    if 1 < len(parts) <= _MOST_QUESTIONS:
        plans = [earlier]
        for part in parts:
            plans.append(plan(part, context, plans[-1]))
        if all(one.calls for one in plans[1:]):
            found = dict.fromkeys(tool for one in plans[1:] for tool in one.calls)
            return replace(
                plans[-1], calls=list(found), said=[said for one in plans[1:] for said in one.said]
            )
    return plan(question, context, earlier)


def _chosen(answer: str, earlier: ToolPlan) -> str | None:
    """The question behind the offered choice that `answer` picks, by its number or by words of its label."""
    words = set(name_words(answer)) - _PICKING
    fitting = [
        choice
        for place, choice in enumerate(earlier.choices)
        if words in ({str(place + 1)}, {_ORDINALS[place]})
    ] or [choice for choice in earlier.choices if words and words <= set(name_words(choice.label))]
    return fitting[0].question if len(fitting) == 1 else None
