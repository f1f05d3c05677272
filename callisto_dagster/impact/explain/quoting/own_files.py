"""The text of the repository's files. A report shows a literal only if it stands in one of them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import PurePosixPath as Path

from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import skim

_WORD = re.compile(r"\w+")
# These hold rows and results, not the code that a literal comes from.
_DATA_FILES = (".csv", ".ipynb")
_SETTINGS = ("dbt_project.yml", "vars.yml", "workflow_settings.yaml")
_MOST_OTHER_FILES = 100


class _FileText:
    def __init__(self, text: str) -> None:
        self.text = text

    def has(self, literal: str) -> bool:
        """As a whole: `42` does not stand in `1425`."""
        spellings = {literal, f"0x{literal}", literal.replace("'", "''"), literal.replace("\\", "\\\\")}
        start = r"(?<!\w)" if _WORD.match(literal[:1]) else ""
        end = r"(?!\w)" if _WORD.match(literal[-1:]) else ""
        return any(
            one in self.text and re.search(start + re.escape(one) + end, self.text) for one in spellings
        )

    @cached_property
    def secret_words(self) -> set[str]:
        """The words of its credentials, which may also stand where nothing marks them as one."""
        scrubbed = scrub(self.text)
        if scrubbed == self.text:
            return set()
        return set(Counter(_WORD.findall(self.text)) - Counter(_WORD.findall(scrubbed)))


class OwnFiles:
    def __init__(self, base: Tree, head: Tree, changed: Sequence[str]) -> None:
        self._trees = (base, head)
        self._changed = [path for path in changed if not path.endswith(_DATA_FILES)][:_MOST_OTHER_FILES]
        self._sides = cache(self._read)
        self._shared_with = cache(self._find_shared)
        self.may_show = cache(self._may_show)

    def texts(self, path: str) -> list[str]:
        """The file at the base and at the head. Empty where a side lacks it."""
        return [side.text for side in self._sides(path)]

    def _may_show(self, own: tuple[str, ...], literal: str) -> bool:
        """Whether it stands in the `own` files or in one that feeds them, and is no credential there."""
        paths = chain(own, self._changed, chain.from_iterable(map(self._shared_with, own)))
        holder = next((path for path in paths if self._holds(path, literal)), None)
        return holder is not None and not self._is_secret(literal, (*own, holder))

    def _find_shared(self, path: str) -> list[str]:
        """The settings and the macros of the project that the file is in."""
        roots = ["" if folder == Path() else f"{folder}/" for folder in Path(path).parents]
        files = self._trees[-1].files
        settings = [root + name for root in roots for name in _SETTINGS if root + name in files]
        folders = tuple(f"{root}macros/" for root in roots)
        macros = (one for one in self._macros if one.startswith(folders))
        return [*settings, *islice(macros, _MOST_OTHER_FILES)]

    @cached_property
    def _macros(self) -> list[str]:
        return [path for path in self._trees[-1].files if "macros/" in path]

    def _holds(self, path: str, literal: str) -> bool:
        return any(side.has(literal) for side in self._sides(path))

    def _is_secret(self, literal: str, paths: Iterable[str]) -> bool:
        words = _WORD.findall(literal)
        return any(not side.secret_words.isdisjoint(words) for path in paths for side in self._sides(path))

    def _read(self, path: str) -> list[_FileText]:
        return [_FileText(skim(tree, path) if path in tree.files else "") for tree in self._trees]
