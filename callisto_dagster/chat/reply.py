"""What every channel gets back for a question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec import Struct

from callisto_dagster.chat.tools import Call
from callisto_dagster.model.errors import CallistoError
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.render.blocks.document import Block, Bullets, Paragraph
from callisto_dagster.render.formats.document_json import blocks_json
from callisto_dagster.render.formats.markdown import Markdown
from callisto_dagster.render.formats.name_links import NameLinks

Status = Literal["answered", "ambiguous", "refused"]


class Turn(Struct, frozen=True):
    question: str
    answer: str = ""


class Choice(Struct, frozen=True):
    label: str
    # The question again, with this choice made.
    question: str


@dataclass(frozen=True)
class Reply:
    status: Status
    blocks: Sequence[Block]
    calls: Sequence[Call] = ()
    choices: Sequence[Choice] = ()
    examples: Sequence[str] = ()
    # The model that chose the tools, if one did.
    model: str | None = None
    # What the question was taken to be, which the first block says too.
    understood: str | None = None
    # What its own table lists, which need not be among the calls' results.
    listed: Sequence[Dataset | Job] = ()

    def whole(self) -> list[Block]:
        """With its choices and examples as lists, for a channel that has no buttons."""
        blocks = list(self.blocks)
        if self.choices:
            blocks.append(Bullets([[f"({n}) {one.question}"] for n, one in enumerate(self.choices, 1)]))
        if self.examples:
            blocks += [Paragraph(["You can ask, for example:"]), Bullets([[one] for one in self.examples])]
        return blocks

    @property
    def text(self) -> str:
        return as_markdown(self.whole())

    def as_json(self, *, results: bool) -> dict[str, Any]:
        calls = [
            {"tool": call.tool.tool_name(), "arguments": msgspec.to_builtins(call.tool)}
            | ({"result": msgspec.to_builtins(call.result)} if results else {})
            for call in self.calls
        ]
        return {
            "status": self.status,
            "text": self.text,
            "blocks": blocks_json(
                self.blocks, NameLinks([*self.listed, *(call.result for call in self.calls)])
            ),
            "choices": msgspec.to_builtins(list(self.choices)),
            "examples": list(self.examples),
            "calls": calls,
            "model": self.model,
            "understood": self.understood,
        }


def sentence(error: CallistoError) -> str:
    return str(error)[0].upper() + str(error)[1:]


def as_markdown(blocks: Sequence[Block]) -> str:
    return Markdown(folds=False).blocks(blocks)
