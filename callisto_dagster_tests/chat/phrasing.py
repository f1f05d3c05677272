"""Reads a file of phrasings, and says in one line how a question was taken."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from callisto_dagster.chat.ask import ask
from callisto_dagster.chat.reply import Turn


def phrasings(name):
    expected = None
    for line in Path(__file__).with_name(name).read_text().splitlines():
        if line.startswith("= "):
            expected = line[2:]
        elif line and not line.startswith("# "):
            yield line, expected


def yesterday():
    return datetime.now(UTC).date() - timedelta(days=1)


def reply_to(context, conversation):
    """`>>` separates the turns."""
    *earlier, question = conversation.split(" >> ")
    return ask(context, question, [Turn(one) for one in earlier])


def taken(context, conversation):
    """Such as `trace raw.orders amount upstream`, or the status where no tool ran."""
    reply = reply_to(context, conversation)
    return "; ".join(_call(call.tool) for call in reply.calls) or reply.status


def _call(tool):
    arguments = msgspec.to_builtins(tool).items()
    return " ".join([tool.tool_name(), *(key if value is True else str(value) for key, value in arguments)])
