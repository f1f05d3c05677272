"""The patch for a review: made on the head that its author has, and fit to be shown."""

import logging
import re

from msgspec.structs import replace

from callisto_dagster.fix.left import still_failing, without_patch
from callisto_dagster.fix.mend import Mended, mend
from callisto_dagster.fix.patch import diff, exact_text
from callisto_dagster.impact import Analysis, RepositoryContext, analyse
from callisto_dagster.model.fix import Fix
from callisto_dagster.model.secrets import scrub
from callisto_dagster.model.secrets.literals import suspect_lines
from callisto_dagster.readers.reader import Change, RepositoryReader
from callisto_dagster.sources.hosts.git.files import MergeSides

MAX_SHOWN_CHARS = 30_000

_ADDRESS = re.compile(r"\w@[\w-]+\.[A-Za-z]")
_ON_TARGET = " The target branch has this version of it: merge that in, and run `callisto fix` again."
_log = logging.getLogger(__name__)


def whole_fix(
    reader: RepositoryReader,
    sides: MergeSides,
    change: Change,
    analysis: Analysis,
    context: RepositoryContext,
) -> Fix:
    """With no rename there is no patch, and all that fails is left."""
    mended = _on_own_head(reader, sides, change, analysis, context)
    return mended.fix if mended else without_patch(analysis)


def shown_fix(
    reader: RepositoryReader,
    sides: MergeSides,
    change: Change,
    analysis: Analysis,
    context: RepositoryContext,
) -> Fix | None:
    """For a report, which is stored and posted. None if there is nothing to mend and nothing left."""
    try:
        mended = _on_own_head(reader, sides, change, analysis, context)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        # The report is worth more than the patch.
        _log.warning("No patch could be made (%s). `callisto fix` says more.", type(error).__name__)
        return None
    if mended is None or not (mended.fix.patch or mended.fix.left):
        return None
    hidden = _lines_with_secrets(mended)
    for patch in (mended.fix.patch, diff(mended.tree, context=1)):
        lines = {line[1:] for line in patch.split("\n")}
        if len(patch) <= MAX_SHOWN_CHARS and lines.isdisjoint(hidden) and not _ADDRESS.search(patch):
            return replace(mended.fix, patch=patch)
    return replace(mended.fix, patch="", is_withheld=True)


def _lines_with_secrets(mended: Mended) -> set[str]:
    """Whole files are searched, since a hunk may show the middle of a key and not what gives it away."""
    tree = mended.tree
    texts = (text for path in tree.texts for text in (tree.texts[path], exact_text(tree.under, path)))
    hidden: set[str] = set()
    for text in texts:
        lines = text.split("\n")
        hidden.update(set(lines).difference(scrub(text).split("\n")), suspect_lines(lines))
    return hidden


def _on_own_head(
    reader: RepositoryReader,
    sides: MergeSides,
    change: Change,
    analysis: Analysis,
    context: RepositoryContext,
) -> Mended | None:
    """A review judges the change as merged into its target, but the patch must apply to the head itself."""
    merged, own = mend(reader, change, analysis, context), sides.before_merging
    if merged is None or own is None:
        return merged
    behind = [path for path in merged.tree.texts if own.head.files.get(path) != sides.head.files.get(path)]
    if not behind:
        return merged
    change = reader.compare(own.base, own.head)
    mended = mend(reader, change, analyse(change, context), context)
    if mended is None:
        return None
    unmended = set(behind).difference(mended.tree.texts)
    left = [
        replace(one, reason=one.reason.rstrip(".") + "." + _ON_TARGET)
        for one in still_failing(analysis)
        if one.file in unmended
    ]
    return Mended(replace(mended.fix, left=(*merged.fix.left, *left)), mended.tree)
