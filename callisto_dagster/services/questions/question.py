"""How a question is declared, and what the front ends read from the declaration."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from inspect import Parameter, cleandoc
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Literal, TypeVar

from msgspec import Meta, Struct, inspect

from callisto_dagster.model.errors import InputError
from callisto_dagster.render.blocks.document import Block
from callisto_dagster.services.questions.context import QueryContext

Answer = TypeVar("Answer")


def about(description: str, **hints: object) -> Meta:
    """Describes a parameter. The hints are the fields of `QuestionParameter` that have a default."""
    return Meta(description=description, extra=hints)


Text = Annotated[str, Meta(min_length=1, max_length=4000)]
Number = Annotated[int, Meta(ge=1, le=10**10)]
Limit = Annotated[int, Meta(ge=0, le=10**10), about("How many; 0 for all.")]
DatasetName = Annotated[Text, about("A dataset: any unambiguous end of its dotted name, or namespace/name.")]
JobName = Annotated[Text, about("A job's name or its end, or the table that it fills.")]
AnyName = Annotated[Text, about("A dataset or a job: any unambiguous end of its name.")]
MeansJob = Annotated[bool, about("The job, where a dataset has the same name.")]
# Python callers may pass a datetime, but msgspec cannot decode a union of that with text.
if TYPE_CHECKING:
    Time = str | datetime
else:
    Time = Text


@dataclass(frozen=True)
class QuestionParameter:
    name: str
    kind: Any
    default: Any
    description: str
    least: int | None
    most: int | None
    longest: int | None
    # An argument in the CLI and in Python, where the others are options. Required parameters always are.
    positional: bool = False
    # For the CLI: a one-letter flag, the value's name in the help, and whether it takes unquoted words.
    short: str | None = None
    metavar: str | None = None
    words: bool = False
    # A lower limit than `most`, for HTTP only.
    most_over_http: int | None = None

    def in_signature(self, annotation: Any) -> Parameter:
        how = Parameter.POSITIONAL_OR_KEYWORD if self.positional else Parameter.KEYWORD_ONLY
        return Parameter(self.name, how, default=self.default, annotation=annotation)


class Question(Struct, Generic[Answer], frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A subclass's fields are its parameters, and its docstring is its help on every front end."""

    # The name of its route, method, command and tool.
    called: ClassVar[str]
    # Set only where MCP and chat know it by another name.
    called_as_tool: ClassVar[str | None] = None
    # It reads the caller's own files, so it is not offered over the network.
    local: ClassVar[bool] = False
    # `callisto --help` lists it under "Review a change" instead of "Explore".
    reviews_a_change: ClassVar[bool] = False

    def answer(self, context: QueryContext) -> Answer:
        """Computes the answer. Front ends call `ask`, which adds the rules for remote readers."""
        raise NotImplementedError

    def blocks(self, answer: Answer, context: QueryContext) -> Iterable[Block]:
        """The answer in words, for the terminal, chat and Slack."""
        raise NotImplementedError

    def ask(self, context: QueryContext) -> Answer:
        if self.local and context.remote:
            raise InputError(
                "your working tree cannot be seen from here", next_step="Run `callisto impact` in it."
            )
        return context.for_reader(self.answer(context))

    @classmethod
    def tool_name(cls) -> str:
        return cls.called_as_tool or cls.called

    @classmethod
    def paragraphs(cls) -> list[str]:
        """The docstring's paragraphs, each on one line. The first is the summary."""
        return [" ".join(part.split()) for part in cleandoc(cls.__doc__ or "").split("\n\n")]

    @classmethod
    def answer_type(cls) -> Any:
        return cls.answer.__annotations__["return"]

    @classmethod
    def parameters(cls) -> list[QuestionParameter]:
        declared = inspect.type_info(cls)
        assert isinstance(declared, inspect.StructType)
        return [_parameter(field) for field in declared.fields]


def _parameter(field: inspect.Field) -> QuestionParameter:
    assert isinstance(field.type, inspect.Metadata), f"describe `{field.name}` with about()"
    value, hints = field.type.type, field.type.extra or {}
    if isinstance(value, inspect.UnionType):
        value = value.types[0]
    kinds: dict[type, type] = {inspect.StrType: str, inspect.IntType: int, inspect.BoolType: bool}
    kind: Any = Literal[value.values] if isinstance(value, inspect.LiteralType) else kinds[type(value)]
    return QuestionParameter(
        field.name,
        kind | None if field.default is None else kind,
        Parameter.empty if field.required else field.default,
        (field.type.extra_json_schema or {})["description"],
        getattr(value, "ge", None),
        getattr(value, "le", None),
        getattr(value, "max_length", None),
        **{"positional": field.required, **hints},
    )
