"""Scores reports against what running the SQL showed, as `shop/README.md` describes."""

from collections import Counter
from dataclasses import dataclass, field


class Files:
    """A tree in memory."""

    def __init__(self, texts):
        self.texts = {path: text for path, text in texts.items() if text is not None}
        self.files = {path: str(hash(text)) for path, text in self.texts.items()}

    def read(self, path):
        text = self.texts[path]
        return text if isinstance(text, bytes) else text.encode()


@dataclass
class Outcome:
    failing: set[str] = field(default_factory=set)
    affected: set[tuple[str, str]] = field(default_factory=set)


def claimed(report, columns):
    """What the report says, in terms of the base's models and `columns`."""
    outcome = Outcome()
    for impact in report.impacts:
        name = impact.dataset.name.rpartition(".")[2]
        if impact.effect == "fails":
            outcome.failing.add(name)
        if impact.effect != "added":
            named = [impact.column] if impact.column else columns.get(name, ())
            outcome.affected |= {(name, column) for column in named if column in columns.get(name, ())}
    return outcome


@dataclass
class Score:
    counts: Counter = field(default_factory=Counter)
    # Everything but a column that could have changed and happened not to.
    mistakes: list[str] = field(default_factory=list)

    def add(self, case, truth, report, columns, must_be_safe):
        said = claimed(report, columns)
        self.counts.update(
            cases=1,
            failing=len(truth.failing),
            harmless=must_be_safe,
            found=len(truth.affected & said.affected),
            affected=len(truth.affected),
            claimed=len(said.affected),
        )
        wrong = {
            "missed failure": sorted(truth.failing - said.failing),
            "false failure": sorted(said.failing - truth.failing),
            "missed change": sorted(truth.affected - said.affected),
            "unanalysed": [item.reason for item in report.unanalysed],
            "false alarm": must_be_safe and report.verdict != "safe" and report.impacts[:1],
        }
        self.mistakes += [f"{case}: {kind}: {found}" for kind, found in wrong.items() if found]

    @property
    def precision(self):
        return self.counts["found"] / self.counts["claimed"]

    def __str__(self):
        counts = self.counts
        return (
            f"{counts['cases']} changes, {counts['harmless']} harmless; {counts['failing']} failing; "
            f"{len(self.mistakes)} mistakes; columns: recall {counts['found'] / counts['affected']:.3f}, "
            f"precision {self.precision:.3f}"
        )
