"""Scores `ask`, with no model, on a file of labelled phrasings. docs/ask.md describes the file.

Run it where `callisto` finds its store: python benchmarks/phrasings.py FILE.jsonl [-v]
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from callisto_dagster.chat.ask import ask
from callisto_dagster.chat.reply import Reply, Turn, as_markdown
from callisto_dagster.chat.tools import Tool
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.workspace import open_workspace

Outcome = Literal["right", "rightly refused", "refused", "wrong"]


class Phrasing(msgspec.Struct):
    # The messages of one conversation. Only the last is scored.
    say: list[str]
    question: str | list[str] = []
    arguments: dict[str, Any] = {}
    has: list[str] = []
    lacks: list[str] = []


def read_phrasings(path: Path) -> list[Phrasing]:
    return msgspec.json.Decoder(Phrasing).decode_lines(path.read_text(encoding="utf-8-sig"))


def reply_to(phrasing: Phrasing, context: QueryContext) -> Reply:
    *earlier, last = phrasing.say
    return ask(context, last, [Turn(said) for said in earlier], use_model=False)


def outcome(phrasing: Phrasing, reply: Reply) -> Outcome:
    if reply.status != "answered":
        return "rightly refused" if phrasing.question == "refuse" else "refused"
    return "wrong" if any(faults(phrasing, reply)) else "right"


def faults(phrasing: Phrasing, reply: Reply) -> Iterator[str]:
    if phrasing.question == "refuse":
        yield "it should have been refused"
        return
    allowed = [phrasing.question] if isinstance(phrasing.question, str) else phrasing.question
    tools = [call.tool for call in reply.calls]
    # A list that comes straight from the catalog calls no tool, and is judged by its names alone.
    if allowed and tools and not any(tool.called in allowed and _fits(tool, phrasing) for tool in tools):
        yield f"it called {tools[:3]}"
    text = as_markdown(reply.blocks[1:]).replace("\\", "")
    yield from (f"it lacks {name}" for name in phrasing.has if not _holds(text, name))
    yield from (f"it has {name}" for name in phrasing.lacks if _holds(text, name))


def _fits(tool: Tool, phrasing: Phrasing) -> bool:
    given = msgspec.structs.asdict(tool)
    return all(_is_same(given[name], value) for name, value in phrasing.arguments.items() if name in given)


def _is_same(given: object, labelled: object) -> bool:
    if labelled == "*":
        return given is not None
    if isinstance(given, str) and isinstance(labelled, str):
        shorter, longer = sorted((given.lower(), labelled.lower()), key=len)
        return longer == shorter or longer.endswith((f".{shorter}", f"/{shorter}"))
    return given == labelled


def _holds(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w)(?<!\d[,.:]){re.escape(name)}(?!\w|[,.:]\d)", text, re.IGNORECASE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("-v", "--verbose", action="store_true", help="show each wrong answer and refusal")
    options = parser.parse_args()
    context, counts = QueryContext(open_workspace(), remote=False), Counter[Outcome]()
    for phrasing in read_phrasings(options.file):
        reply = reply_to(phrasing, context)
        counts[found := outcome(phrasing, reply)] += 1
        if options.verbose and found in ("wrong", "refused"):
            why = "; ".join(faults(phrasing, reply)) if found == "wrong" else ""
            print(f"{found}: {' >> '.join(phrasing.say)}\n    {as_markdown(reply.blocks[:1]).strip()} {why}")
    names: tuple[Outcome, ...] = ("right", "rightly refused", "refused", "wrong")
    print(f"{counts.total()} phrasings: {', '.join(f'{counts[name]} {name}' for name in names)}")


if __name__ == "__main__":
    main()
