"""A copy of the readers' files that has a marker at each site."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from callisto_dagster.fix.columns.roles import MARKER, marker
from callisto_dagster.fix.columns.sites import ReferenceSite, sql_sites
from callisto_dagster.fix.formats import lookml, tableau
from callisto_dagster.fix.formats.notebooks import notebook_sites
from callisto_dagster.fix.formats.python import python_sites
from callisto_dagster.fix.patch import exact_text, with_edits
from callisto_dagster.fix.text import NewName, bare
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.codebase import Codebase


class MarkedFiles:
    """Sites go by their numbers. A copy is read only when a reader needs it."""

    def __init__(
        self, tree: Tree, files: Iterable[str], names: Sequence[NewName], read: Callable[[Tree], Codebase]
    ) -> None:
        self._tree, self._read = tree, read
        words = {bare(word) for name in names for word in (name.old, name.new)}
        self.sites: list[ReferenceSite] = []
        self._by_file: dict[str, dict[int, ReferenceSite]] = {}
        for file in sorted(files):
            found = dict(enumerate(_sites_in(file, exact_text(tree, file), words), len(self.sites)))
            self.sites += found.values()
            self._by_file[file] = found
        by_word = {bare(name.old).lower(): name for name in names}
        # The new name for each string that may steer a template, as in `star(except=["amount"])`.
        self.steering = {
            number: name.in_place_of(site.word)
            for number, site in enumerate(self.sites)
            if site.may_steer and (name := by_word.get(site.word.lower()))
        }

    def sites_in(self, files: Iterable[str]) -> dict[int, ReferenceSite]:
        """LookML writes a view's SQL into all that uses the view, so its files count as one."""
        own = set(files)
        if any(file.endswith(lookml.SUFFIXES) for file in own):
            own.update(file for file in self._by_file if file.endswith(lookml.SUFFIXES))
        return {number: site for file in own for number, site in self._by_file.get(file, {}).items()}

    @cached_property
    def codebase(self) -> Codebase:
        return self._marked({})

    @cached_property
    def steered(self) -> Codebase:
        """With the new names in the strings that may steer a template, which a marker would mislead."""
        return self._marked(self.steering)

    def _marked(self, written: dict[int, str]) -> Codebase:
        edits = (
            site.edit(written[number]) if number in written else site.marked(marker(number, site.word))
            for number, site in enumerate(self.sites)
        )
        return self._read(with_edits(self._tree, edits))


def _sites_in(file: str, text: str, words: set[str]) -> Iterable[ReferenceSite]:
    lowered = text.lower()
    if not any(word.lower() in lowered for word in words) or MARKER.search(text):
        return ()
    if file.endswith(".py"):
        return python_sites(file, text, words)
    if file.endswith(".ipynb"):
        return notebook_sites(file, text, words)
    if file.endswith(lookml.SUFFIXES):
        return lookml.lookml_sites(file, text, words)
    if file.endswith(tableau.SUFFIXES):
        return tableau.tableau_sites(file, text, words)
    return sql_sites(file, text, words)
