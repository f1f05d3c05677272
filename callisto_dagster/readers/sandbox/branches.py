"""Records the branches of a template that other variables, targets or days would take, and forces them.

`tracking` follows which values come from outside the repository. A condition on constants needs no second
look.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from callisto_dagster.readers.sandbox.messages import Conditional, RenderResult, Untaken

# What a variable with no value, or an empty list, holds in a branch that is forced.
PLACEHOLDER = "unknown_value"
# What a condition reads when it asks about a parameter that only the scheduler knows.
UNDECIDED = "an unknown parameter"


class ValueOrigin(NamedTuple):
    """The expression by which a value depends on settings outside the repository, and those settings."""

    text: str
    settings: tuple[str, ...]
    can_force: bool = True


# A value that is passed to a call.
Argument = tuple[object, ValueOrigin]


class Branches:
    """The settings that one rendering reads, and the branches that it skips."""

    def __init__(self, forced: Mapping[str, bool], reply: RenderResult, outside: Iterable[str] = ()) -> None:
        """`outside` has the global names whose values come from outside the repository."""
        self.forced = forced
        self.outside = set(outside)
        self.reads: list[ValueOrigin] = []  # the text is empty unless `decide` gave one
        self.arguments: list[Argument] = []  # since a macro was last entered
        self.taken: set[str] = set()  # the code of the arms that ran
        self._reply = reply
        self._seen: set[tuple[str, str, bool]] = set()

    @contextmanager
    def recording(self) -> Iterator[None]:
        try:
            yield
        finally:
            untaken = self._reply.untaken
            self._reply.untaken = [one for one in untaken if one.can_force or one.code not in self.taken]
            self._reply.settings = list(dict.fromkeys(read.settings[0] for read in self.reads))

    def unrecorded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The settings that the function reads do not count for the expression that calls it."""

        def call(*args: Any, **kwargs: Any) -> Any:
            start = len(self.reads)
            try:
                return function(*args, **kwargs)
            finally:
                del self.reads[start:]

        return call

    def read(self, setting: str) -> None:
        self.reads.append(ValueOrigin("", (setting,)))

    def decide(self, setting: str, question: str, *, can_force: bool = True) -> None:
        """Like `read`, for a condition that is known by its question, however the template spells that."""
        self.reads.append(ValueOrigin(question, (setting,), can_force))

    def offer(self, key: str, setting: str, code: str) -> None:
        """Records a choice that no `if` makes, such as that of a macro for another adapter."""
        self.record(Untaken(key, True, (setting,), code))

    def is_forced(self, setting: str) -> bool:
        """Whether to make the unusual choice that only this setting decides. It may affect all the code."""
        self.offer(setting, setting, "")
        return setting in self.forced

    def record(self, branch: Untaken) -> None:
        if (seen := (branch.key, branch.code, branch.value)) not in self._seen:
            self._seen.add(seen)
            self._reply.untaken.append(branch)

    def note_conditional(self, setting: str, conditional: Conditional) -> None:
        self._reply.conditional[setting] = conditional
