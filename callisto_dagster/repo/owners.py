"""Who owns a file, by the tree's CODEOWNERS."""

import re
from contextlib import suppress
from functools import cached_property

import codeowners

from callisto_dagster.model.tree import Tree
from callisto_dagster.repo.part import UnreadableError, read_text

# In the order in which GitHub looks.
_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")


class CodeOwners:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def of(self, path: str) -> tuple[str, ...]:
        return tuple(handle(name) for _, name in self._rules.of(path))

    @cached_property
    def _rules(self) -> codeowners.CodeOwners:
        for place in _PLACES:
            if place in self._tree.files:
                with suppress(UnreadableError, ValueError):
                    return codeowners.CodeOwners(read_text(self._tree, place))
        return codeowners.CodeOwners("")


def handle(owner: str) -> str:
    """An e-mail address is cut at its `@`, since owners appear in comments."""
    return re.sub(r"(?<=[\w.+-])@[\w-]+\.[\w.-]+", "", owner)
