"""Finds the branches of a template that other variables, targets or days would take, and forces them.

Each condition, loop, assignment and argument is wrapped in a filter as the template is compiled. The
filters track which values come from outside the repository. A condition on constants needs no second look.
"""

from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from jinja2 import pass_context

from callisto_dagster.readers.sandbox.messages import Conditional, RenderResult, Untaken
from callisto_dagster.readers.sandbox.tracking import LOADED_NAME, SITES, Site, text_digest

# What a variable with no value, or an empty list, holds in a branch that is forced.
PLACEHOLDER = "unknown_value"
# What a condition reads when it asks about a parameter that only the scheduler knows.
UNDECIDED = "an unknown parameter"


@dataclass(frozen=True)
class _Origin:
    """The expression by which a value depends on settings outside the repository, and those settings."""

    text: str
    settings: tuple[str, ...]
    can_force: bool = True


class Branches:
    """Records the settings that one rendering reads and the branches that it skips, and forces others."""

    def __init__(self, forced: Mapping[str, bool], reply: RenderResult, outside: Iterable[str] = ()) -> None:
        """`outside` has the global names whose values come from outside the repository."""
        self.forced = forced
        self._reply = reply
        self._outside = {name: _Origin(name, (name,)) for name in outside}
        self._reads: list[_Origin] = []  # the text is empty unless `decide` gave one
        self._origins: dict[tuple[int, str], _Origin | None] = {}
        self._arguments: list[tuple[object, _Origin]] = []
        self._loop_names: set[tuple[int, str]] = set()
        self._taken: set[str] = set()  # the arms that ran
        self._seen: set[tuple[str, bool]] = set()
        self._index: _Origin | None = None  # of the key that was last looked up

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)
            untaken = self._reply.untaken
            self._reply.untaken = [one for one in untaken if one.can_force or one.code not in self._taken]
            self._reply.settings = list(dict.fromkeys(read.settings[0] for read in self._reads))

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """Settings read inside this block do not count as dependencies of the enclosing expression."""
        start = len(self._reads)
        try:
            yield
        finally:
            del self._reads[start:]

    def read(self, setting: str) -> None:
        self._reads.append(_Origin("", (setting,)))

    def decide(self, setting: str, question: str, *, can_force: bool = True) -> None:
        """Like `read`, for a condition that is known by its question, however the template spells that."""
        self._reads.append(_Origin(question, (setting,), can_force))

    def offer(self, key: str, setting: str, code: str) -> None:
        """Records a choice that no `if` makes, such as that of a macro for another adapter."""
        self._record(Untaken(key, True, (setting,), code))

    def is_forced(self, setting: str, code: str) -> bool:
        """Whether to make the unusual choice that only this setting decides."""
        self.offer(setting, setting, code)
        return setting in self.forced

    def _record(self, branch: Untaken) -> None:
        if (branch.key + branch.code, branch.value) not in self._seen:
            self._seen.add((branch.key + branch.code, branch.value))
            self._reply.untaken.append(branch)

    def _origin(self, site: Site, start: int) -> _Origin | None:
        known = {
            name: origin
            for name in site.names
            if (origin := self._origins.get((site.template, name), self._outside.get(name)))
        }
        if not known and start >= len(self._reads):
            return None
        # A name stands for the expression that it was set to, so that naming a condition changes nothing.
        text = LOADED_NAME.sub(
            lambda found: known[found[1]].text if found[1] in known else found[0], site.text
        )
        text = " ".join(dict.fromkeys(read.text for read in self._reads[start:] if read.text)) or text
        origins = (*self._reads[start:], *known.values())
        settings = tuple(dict.fromkeys(name for origin in origins for name in origin.settings))
        can_force = all(origin.can_force for origin in origins)
        return _Origin(text if len(text) < 2_000 else text_digest(text), settings, can_force)

    def _choose(self, site: Site, origin: _Origin, taken: bool, kind: str) -> bool:
        key = text_digest(kind + origin.text)
        # A condition on a loop variable is not forced: it would hold for every item, as no real setting does.
        can_force = kind == "for" or not any((site.template, name) in self._loop_names for name in site.names)
        can_force &= origin.can_force
        self._taken.add(site.arms[taken])
        if key in self.forced and can_force:
            return self.forced[key] != site.is_negated
        other = not taken
        self._record(
            Untaken(
                key,
                other != site.is_negated,
                origin.settings,
                site.arms[other],
                site.line,
                UNDECIDED in origin.settings,
                can_force,
            )
        )
        return taken

    def test(self, start: int, site: Site, value: Any) -> Any:
        taken = bool(value)
        origin = self._origin(site, start)
        return taken if origin is None else self._choose(site, origin, taken, "if")

    def loop(self, start: int, site: Site, value: Any) -> Any:
        origin = self._origin(site, start)
        # A condition on an item stays the same condition when the list is edited.
        self._bind(site, origin and _Origin("an item", origin.settings, origin.can_force))
        self._loop_names.update((site.template, name) for name in site.targets)
        value = [] if value is None and origin and self.forced else value
        if isinstance(value, str) and value.startswith(PLACEHOLDER):  # it stands for a list
            return [value]
        if origin and isinstance(value, Sized) and not value and self._choose(site, origin, False, "for"):
            return [(PLACEHOLDER,) * len(site.targets) if site.targets[1:] else PLACEHOLDER]
        return value

    def assign(self, start: int, site: Site, value: Any) -> Any:
        self._bind(site, self._origin(site, start))
        return value

    def argument(self, start: int, site: Site, value: Any) -> Any:
        if origin := self._origin(site, start):
            self._arguments.append((value, origin))
        return value

    def index(self, start: int, site: Site, value: Any) -> Any:
        self._index = self._origin(site, start)
        return value

    def look_up(self, _: int, site: Site, values: list[Any]) -> Any:
        """For a dictionary indexed by a setting, records its other entries as untaken branches."""
        entries, key = values
        if self._index and type(entries) is dict:
            for name, value in entries.items():
                code = text_digest(repr((name, value)))
                if name == key:
                    self._taken.add(code)
                else:
                    choice = text_digest("entry" + self._index.text)
                    self._record(Untaken(choice, True, self._index.settings, code, site.line, False, False))
        return key

    def enter(self, _: int, site: Site, values: list[Any]) -> None:
        """Gives a macro's parameters the origins of the arguments that were last evaluated."""
        for name, value in zip(site.targets, values, strict=True):
            found = (origin for given, origin in reversed(self._arguments) if given is value)
            self._origins[site.template, name] = next(found, None)
        self._arguments.clear()

    def config(self, start: int, site: Site, value: Any) -> Any:
        if origin := self._origin(site, start):
            self._reply.conditional[site.targets[0]] = Conditional(text_digest(origin.text), origin.settings)
        return value

    def _bind(self, site: Site, origin: _Origin | None) -> None:
        for name in site.targets:
            self._origins[site.template, name] = origin


_CURRENT: ContextVar[Branches] = ContextVar("branches")


def note_undecided() -> None:
    _CURRENT.get().read(UNDECIDED)


def _filter(method: Any) -> Any:
    # Taking the context keeps Jinja from running the filter while it compiles.
    return pass_context(lambda _, start, site, value: method(_CURRENT.get(), start, SITES[site], value))


# No template can spell a filter whose name holds a space.
FILTERS = {
    "branch start": pass_context(lambda *_: len(_CURRENT.get()._reads)),
    **{
        f"branch {name}": _filter(getattr(Branches, name))
        for name in ("test", "loop", "assign", "argument", "index", "look_up", "enter", "config")
    },
}
