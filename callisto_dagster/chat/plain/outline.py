"""A question's outline is its words, with `@` for each name and no articles. Each asks for one intent."""

import re
from enum import StrEnum, auto


class Intent(StrEnum):
    drop = auto()
    rename = auto()
    retype = auto()
    downstream = auto()
    upstream = auto()
    lineage = auto()
    why = auto()
    freshness = auto()
    regressions = auto()
    compare = auto()
    history = auto()
    owner = auto()
    tagged = auto()
    unused = auto()
    coverage = auto()
    pull_request = auto()
    pull_requests = auto()
    working_tree = auto()
    show = auto()
    # Understood, and not something that Callisto can say or do.
    unsupported = auto()


CHANGES = (Intent.drop, Intent.rename, Intent.retype)
DIRECTIONS = (Intent.downstream, Intent.upstream, Intent.lineage)
ABOUT_JOBS = (Intent.regressions, Intent.compare, Intent.history)


def cues(*patterns: str) -> re.Pattern[str]:
    """Matches whole words only."""
    return re.compile(rf"(?<!\S)(?:{'|'.join(patterns)})(?!\S)")


BE = r"(?:(?:is|are|was|were|be|being|been|gets?|got|getting|has|have|had|to|will|would|should) )*"
