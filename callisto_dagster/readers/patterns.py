"""Path patterns as in .gitignore."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from posixpath import commonpath


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether a path, or a folder above it, matches. The last matching pattern decides; `!` negates."""
    rules = [
        (not line.startswith("!"), _steps(line.removeprefix("!")))
        for line in map(str.strip, patterns)
        if line and not line.startswith("#")
    ]

    def matches(path: str) -> bool:
        parts = path.split("/")
        return next((verdict for verdict, steps in reversed(rules) if _walks(steps, parts)), False)

    return matches


def nearness(path: str, other: str) -> int:
    """The length of the folder that holds both."""
    return len(commonpath([path, other]))


def _steps(pattern: str) -> list[str]:
    steps = pattern.strip("/").split("/")
    return steps if "/" in pattern.rstrip("/") else ["**", *steps]


def _walks(steps: list[str], parts: list[str]) -> bool:
    """Whether the pattern matches. No regular expression is built: an untrusted one could run for ever."""
    reached = {0}
    for step in steps:
        if step == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], step)}
        if not reached:
            return False
    return True


class PathFilter:
    """A repository's `include` and `exclude`."""

    def __init__(self, include: Sequence[str], exclude: Sequence[str]) -> None:
        self.includes: Callable[[str], bool] = matcher(include) if include else lambda _: True
        self.excludes: Callable[[str], bool] = matcher(exclude) if exclude else lambda _: False

    def __call__(self, path: str) -> bool:
        return self.includes(path) and not self.excludes(path)


def module_path(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__")
